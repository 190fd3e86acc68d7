//! Limits that a caller meets at the socket, over HTTP and over QUIC.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use futures_util::{StreamExt, stream};
use hivebus_client::{Attempt, Stream, Transport, UnixSocket};
use hivebus_protocol::Code;
use hivebus_quic::Hubs;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{Capped, KIB, MEMORY, MIB, capped, letters};
use crate::boardroom::{block_on, unread};
use crate::http::call;
use crate::world::{PATIENCE, Running, World, eventually};

impl Capped {
    fn token(&self) -> String {
        std::fs::read_to_string(self.path("secret")).unwrap().trim().into()
    }

    /// A connection to the HTTP door on which `head` has been sent, if the door took it all.
    fn request(&self, head: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head =
            format!("{head}\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n", self.token());
        _ = stream.write_all(head.as_bytes());
        stream
    }

    /// A machine that has joined the bus.
    fn machine(&self) -> World {
        let machine = World::new();
        machine.pipe("join", self.ok("invite far").to_string()).success();
        machine
    }
}

fn first_line(stream: impl Read) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn an_envelope_near_the_limit_passes_each_door_and_a_larger_one_none() {
    let world = Capped::new();
    let machine = world.machine();
    world.ok("inbox --agent dan --ack");
    let over_http = format!("--server {} --operator-token {}", world.url, world.token());
    for (from, flags) in [(&*world, ""), (&*world, &*over_http), (&machine, "")] {
        let say = format!("say --agent ann --to dan {flags}");
        from.pipe(&say, letters(MIB - KIB)).success();
        world.stores_nothing(|| _ = from.pipe(&say, letters(MIB)).fails("1048576"));
    }
    let sizes = Vec::from_iter(unread(&world, "dan").iter().map(String::len));
    assert_eq!(sizes, [MIB - KIB; 3]);
}

/// Sends one frame of 400 times the limit, and checks that the bus hangs up long before its end.
async fn is_cut_off(mut stream: impl Stream) {
    let piece = letters(MIB);
    for _ in 0..500 {
        if stream.write_all(piece.as_bytes()).await.is_err() {
            return;
        }
    }
    panic!("the bus took it all");
}

#[test]
fn a_frame_with_no_end_is_cut_off_at_each_door() {
    let world = Capped::new();
    let joined = world.machine();
    let machine = joined.home();
    world.stores_nothing(|| {
        block_on(async {
            let socket = UnixSocket(world.home().socket());
            is_cut_off(socket.connect(Attempt::First).await.unwrap()).await;
            let dialer = Hubs::of(&machine).unwrap().hubs[0].dialer(&machine).unwrap();
            is_cut_off(dialer.connect(Attempt::First).await.unwrap()).await;
            let http =
                world.request("GET /v0/stream HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: hivebus");
            assert!(first_line(&http).contains("101"));
            http.set_nonblocking(true).unwrap();
            is_cut_off(tokio::net::TcpStream::from_std(http).unwrap()).await;
        });
    });
}

#[test]
fn http_requests_just_under_their_limits_work_and_those_over_are_refused() {
    let world = Capped::new();
    let message = |text: String| {
        json!({
            "message_id": "large", "sender_session_id": "night", "sender_participant_id": "script",
            "target_participant_id": "script", "body": text,
        })
    };
    let session = |text: String| {
        json!({
            "agent_id": "large", "installation_id": "local", "session_id": "large",
            "participant_id": "large", "delivery_mode": "queued_delivery", "session_status": "online",
            "lease_expires_at": "2200-01-01T00:00:00Z", "capabilities": [text],
        })
    };
    let channel = |text: String| json!({"channel_id": "large", "display_name": "Large", "restricted": false, "description": text});
    for (route, body, limit) in [
        ("/v0/agents/messages/send", message as fn(String) -> Value, MIB),
        ("/v0/agents/sessions/register", session as fn(String) -> Value, 16 * KIB),
        ("/v0/channels", channel as fn(String) -> Value, 64 * KIB),
    ] {
        let post =
            |bytes| call(&world.url, route, &world.token(), &body(letters(bytes)).to_string());
        for over in [limit + 1, (100 * limit).min(2 * MIB)] {
            world.stores_nothing(|| {
                let (status, said) = post(over);
                assert!(
                    status / 100 == 4 && said.to_string().contains(&limit.to_string()),
                    "{said}"
                );
            });
        }
        let (status, said) = post(limit - KIB);
        assert_eq!(status / 100, 2, "{said}");
    }
    world.stores_nothing(|| {
        let huge =
            format!("POST /v0/agents/messages/send HTTP/1.1\r\nContent-Length: {}", 100_u64 << 30);
        assert!(first_line(world.request(&huge)).contains("413"));
        for (bytes, status) in [(63 * KIB, "200"), (128 * KIB, "431")] {
            let head = format!("GET /healthz HTTP/1.1\r\nPadding: {}", letters(bytes));
            assert!(first_line(world.request(&head)).contains(status), "{bytes}");
        }
        let deep = call(&world.url, "/v0/threads", &world.token(), &r#"{"a":"#.repeat(100_000));
        assert_eq!(deep.0, 400, "{}", deep.1);
    });
}

#[test]
#[ignore = "needs 5,000 open files; run tests/run"]
fn the_bus_takes_4096_connections_and_tells_the_next() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let world = World::new();
    let bus = Running::start(&mut capped(&world, "serve --no-ledger", MEMORY));
    bus.line();
    let knock = || first_line(UnixStream::connect(world.home().socket()).unwrap());
    block_on(async {
        let (home, mut clients) = (world.home(), Vec::new());
        for _ in 0..4096 {
            clients.push(home.connect("ann").await.unwrap());
        }
        (0..1000).for_each(|_| assert!(knock().contains("4096 connections")));
        clients[0].say(["ann"], "still served").await.unwrap();
    });
    eventually("there is room again", || (!knock().contains("4096 connections")).then_some(()));
}

#[test]
#[ignore = "needs half a minute; run tests/run"]
fn a_mailbox_takes_100_000_messages_and_refuses_the_next() {
    let world = World::new();
    let bus = Running::start(&mut capped(&world, "serve --rate-limit 100000", MEMORY));
    bus.line();
    world.ok("inbox --agent bob");
    // In several parts, since each has the harness's deadline.
    for _ in 0..10 {
        block_on(async {
            let ann = world.home().connect("ann").await.unwrap();
            let sends = stream::iter(0..10_000).map(|_| ann.say(["bob"], "more"));
            sends.buffer_unordered(256).for_each(|sent| async { _ = sent.unwrap() }).await;
        });
    }
    let refused = block_on(async { world.home().connect("ann").await?.say(["bob"], "full").await });
    let refused = refused.unwrap_err();
    assert_eq!(refused.code(), Some(Code::MailboxFull));
    assert!(refused.to_string().contains("100000"), "{refused}");
    world.ok("inbox --agent bob --limit 1 --ack");
    world.ok("say --agent ann --to bob Room again");
}

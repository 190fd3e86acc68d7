//! The door across restarts, and what strangers get.

use std::net::UdpSocket;

use hivebus_client::{Attempt, Transport};
use hivebus_protocol::SecretKey;
use hivebus_quic::{Dialer, Hubs, STRANGERS};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{accepting, linked, runtime, text};
use crate::world::{Running, World, eventually};

const ASK: &str = "ask --timeout 50s --to lab/app --type repo_status";

#[test]
fn a_machine_finds_its_hub_again_however_the_bus_stops_and_starts() {
    let (hub, lab) = linked();
    lab.repo("app");
    let _answerer = lab.answerer("app", "app");
    let answers = || assert_eq!(hub.ok(ASK)["response_status"], "answered");
    hub.ok("stop");
    eventually("the port is closed", || {
        lab.run("who").exits(1).stderr.contains("nothing listens there").then_some(())
    });
    answers();
    let server = hub.start("serve");
    answers();
    server.signal(Signal::KILL);
    server.finish();
    answers();
    hub.ok("audit verify");
}

#[test]
fn serve_opens_the_door_until_it_is_told_not_to() {
    let hub = World::new();
    let closed = hub.start("serve");
    hub.run("invite lab --quic 127.0.0.1:0").fails("serve --quic");
    drop(closed);
    let open = hub.start("serve --quic 127.0.0.1:0");
    let (line, invitation) = (open.line(), hub.ok("invite lab"));
    assert!(line.trim_end().ends_with(text(&invitation["address"])), "{line}");
    let lab = accepting(&invitation);
    assert_eq!(hub.ok("invite farm --address hub.invalid:9")["address"], "quic://hub.invalid:9");
    drop(open);
    let _closed = hub.start("serve --quic off");
    assert!(!hub.path(".hivebus/bus.quic").exists());
    lab.run("who").fails("cannot reach the bus");
}

#[test]
fn a_taken_port_is_an_error_when_asked_for_and_costs_the_local_agents_nothing() {
    let (hub, taken) = (World::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    hub.run(&format!("invite lab --quic {address}")).fails("cannot listen on UDP");
    hub.ok("stop");
    hub.write(".hivebus/bus.quic", format!("{address}\r\n"));
    hub.ok("who");
}

#[test]
fn strangers_get_few_connections_and_few_bytes_and_keep_no_machine_out() {
    let (hub, lab) = linked();
    let known = Hubs::of(&lab.home()).unwrap().hubs.remove(0);
    let stranger = Dialer::new(known.address, known.bus_key, &SecretKey::generate()).unwrap();
    runtime().block_on(async {
        let mut held = Vec::new();
        let turned_away = loop {
            match stranger.connect(Attempt::First).await {
                Ok(stream) => held.push(stream),
                Err(error) => break error,
            }
            assert!(held.len() <= STRANGERS);
        };
        assert!(turned_away.to_string().contains("not enrolled"), "{turned_away}");
        lab.ok("who");
        hub.ok("who");

        // Each of these lines gets a refusal, for as long as the bus goes on reading.
        let (line, mut replies) = (format!("\"{}\"\n", "x".repeat(1021)), Vec::new());
        held[0].write_all(line.repeat(64).as_bytes()).await.unwrap();
        _ = held[0].read_to_end(&mut replies).await;
        assert_eq!(replies.iter().filter(|byte| **byte == b'\n').count(), 1 + 16);
    });
}

#[test]
#[ignore = "needs a network namespace; run tests/run"]
fn an_invitation_that_has_no_address_to_give_opens_no_port() {
    let hub = World::new();
    let alone = format!("-rn {} invite lab", env!("CARGO_BIN_EXE_hivebus"));
    let mut invite = hub.program("unshare", &alone);
    Running::start(&mut invite).finish().fails("has no network address");
    assert!(hub.path(".hivebus/bus.db").exists() && !hub.path(".hivebus/bus.quic").exists());
}

//! Commands that were written for the Go hivebus, on our bus and on one that offers only v0.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use hivebus_server::{Bus, Config};
use hivebus_v0::{Auth, HttpDoor, Options};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{call, keys, register, serve};
use crate::world::{Running, World, eventually};

const SESSION: [&str; 9] = [
    "agent_id",
    "installation_id",
    "session_id",
    "participant_id",
    "delivery_mode",
    "session_status",
    "lease_expires_at",
    "registered_at",
    "last_seen_at",
];

/// A server with the Go hivebus's routes and no others. It ends with the runtime.
pub(super) fn v0_only(world: &World) -> (Runtime, String) {
    let runtime = Runtime::new().unwrap();
    let bus = Bus::open(Config::new(world.path("go/events.db"))).unwrap();
    let as_go = from_fn(async |mut request: Request, next: Next| {
        let path = request.uri().path().to_owned();
        if path.starts_with("/v0/stream") || path == "/v0/agents/sessions" {
            return (StatusCode::NOT_FOUND, "404 page not found\n").into_response();
        }
        *request.uri_mut() = path.parse().unwrap();
        next.run(request).await
    });
    let router = HttpDoor::new(bus, Auth::disabled(), Options::default()).router().layer(as_go);
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, router).into_future());
    (runtime, url)
}

/// The pretty JSON that a command prints once it is ready.
fn announcement(command: &Running) -> Value {
    let mut text = String::new();
    while !text.ends_with("\n}\n") {
        text += &command.line();
    }
    serde_json::from_str(&text).unwrap()
}

fn ask_and_answer(world: &World, server: &str) {
    world.repo(".");
    let answerer = world.spawn(&format!(
        "answer {server} --agent me/agent --session-id a1 --repo . --project demo"
    ));
    let ready = announcement(&answerer);
    let first = ["status", "agent_id", "session_id", "participant_id", "answer_public_key"];
    assert_eq!((&keys(&ready)[..5], &ready["session_id"]), (&first[..], &"a1".into()));

    let ask = format!(
        "ask {server} --to me/agent --from me/asker --type repo_status --repo . --session-id b1 --timeout 6s"
    );
    let asked = world.pipe(&ask, "which checkout is canonical and what is HEAD?\n").success();
    let report = asked.json();
    assert!(asked.stderr.starts_with("pinned agent_id=me/agent fingerprint="), "{asked:?}");
    assert_eq!(report["response_status"], "answered", "{report:#}");
    assert_eq!((&report["delivered"], &report["answers"]), (&true.into(), &1.into()));
    assert_eq!(report["binding_level"], "git_dir_inode");
    assert_eq!(report["answer_public_key"], ready["answer_public_key"]);
    let card = &report["answer"]["payload"];
    assert_eq!(
        (&card["project"], &card["git_head_sha"]),
        (&"demo".into(), &world.git(".", "rev-parse HEAD").into())
    );
}

fn talk(world: &World, server: &str) {
    let listener = world
        .spawn(&format!("listen {server} --session-id codex-1 --participant codex/hivebus --ack"));
    let say = format!(
        "say {server} --from architect/hivebus --session-id architect-1 --to codex/hivebus"
    );
    let said = world.pipe(&say, "please read and ack\n").success().json();
    assert_eq!(
        (&said["status"], &said["sender_session_id"]),
        (&"queued".into(), &"architect-1".into())
    );

    let heard = listener.finish().success().json();
    assert_eq!((&heard["status"], keys(&heard["session"])), (&"message".into(), SESSION.into()));
    let message = &heard["messages"][0]["message"];
    assert_eq!(
        (&message["message_id"], &message["body"]),
        (&said["message_id"], &"please read and ack".into())
    );
    assert_eq!(message["sender_participant_id"], "architect/hivebus");

    let again = world.pipe(&say, "and this").success().json();
    let inbox = format!("inbox {server} --session-id codex-1 --ack");
    let read = world.ok(&inbox);
    assert_eq!(read["session"]["participant_id"], "codex/hivebus");
    assert_eq!(read["delivered"], serde_json::json!([again["message_id"]]));
    assert_eq!(world.ok(&inbox)["messages"], serde_json::json!([]));
}

#[test]
fn the_go_guides_commands_run_as_written() {
    let world = World::new();
    let database = world.path(".hivebus/bus.db");
    let (_bus, url) = serve(&world, &format!("--auth-disabled --db {}", database.display()));
    let server = format!("--server {url} --insecure");
    ask_and_answer(&world, &server);
    talk(&world, &server);
    let signed = world.run("log --type boardroom.message").success().stdout;
    assert_eq!(signed.matches(r#""verified""#).count(), 2, "the stream carried them: {signed}");
}

#[test]
fn they_run_against_a_server_that_offers_only_v0() {
    let world = World::new();
    let (_server, url) = v0_only(&world);
    let server = format!("--server {url} --insecure");
    ask_and_answer(&world, &server);
    talk(&world, &server);
    world.run(&format!("log {server}")).fails("not possible over the v0 protocol");
}

#[test]
fn an_ask_with_tokens_uses_the_live_session_and_replaces_no_other() {
    let world = World::new();
    let (_server, url) = v0_only(&world);
    world.repo("app");
    let _answerer = world.start(&format!("answer --server {url} --agent me/app --repo app"));
    register(&url, "", "b1", "hivebus/asker");
    let before = call(&url, "/v0/agents/sessions/b1/inbox", "", "").1["session"].clone();
    let ask = format!(
        "ask --server {url} --operator-token o --worker-token w --to me/app --type repo_status --timeout 50s"
    );
    for from in ["", "--from hivebus/asker"] {
        let report = world.ok(&format!("{ask} --session-id b1 {from}"));
        assert_eq!(
            (&report["answers"], &report["query"]["from"]),
            (&1.into(), &"hivebus/asker".into())
        );
    }
    assert_eq!(call(&url, "/v0/agents/sessions/b1/inbox", "", "").1["session"], before);
    world.run(&format!("{ask} --session-id nobody")).fails("agent session not found");
}

#[test]
fn a_session_that_curl_registered_is_read_by_its_id() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    register(&url, "", "c1", "curl/reader");
    world.ok("say --to curl/reader hello");
    let read = world.ok(&format!("inbox --server {url} --insecure --session-id c1 --ack"));
    assert_eq!(read["messages"][0]["message"]["body"], "hello");
    assert_eq!(
        call(&url, "/v0/agents/sessions/c1/inbox", "", "").1["messages"],
        serde_json::json!([])
    );
    world.run("inbox --session-id c1").fails("add --agent NAME");
}

#[test]
fn listen_reports_a_timeout_and_a_bus_that_is_down_as_v0_does() {
    let world = World::new();
    let (bus, url) = serve(&world, "--auth-disabled");
    let listen = format!("listen --server {url} --insecure --session-id s --participant p");
    assert_eq!(world.ok(&format!("{listen} --timeout 1h --poll-interval 0"))["status"], "timeout");
    drop(bus);
    let down = world.run(&listen).exits(1).json();
    assert_eq!((&down["status"], keys(&down["session"])), (&"bus_down".into(), SESSION.into()));
    assert!(SESSION.iter().all(|field| down["session"][field] == ""), "{down}");
}

#[test]
fn an_answerer_comes_back_after_its_http_bus_restarts() {
    let world = World::new();
    world.repo("app");
    let (bus, url) = serve(&world, "--auth-disabled");
    let _answerer = world.start(&format!("answer --server {url} --agent me/app --repo app"));
    drop(bus);
    let address = url.trim_start_matches("http://");
    let _bus = world.start(&format!("serve --auth-disabled --listen {address}"));
    let ask = "ask --to me/app --type repo_status";
    eventually("it answers", || (world.ok(ask)["answers"] == 1).then_some(()));
}

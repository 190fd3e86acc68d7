//! Sending, reading and acknowledging by the v0 routes.

use std::path::Path;

use hivebus_client::Doubt;
use hivebus_protocol::frame::State;
use hivebus_server::Clock;
use hivebus_v0::Auth;
use serde_json::{Value, json};

use crate::support::*;

/// Registers at midnight, sends 30 s later, and renews and reads the inbox at 00:01.
async fn inbox_after_steps(day: &str, register: &Value, send: &Value, renew: &Value) -> Reply {
    let time = std::sync::Arc::new(std::sync::Mutex::new("00:00:00"));
    let (clock, day) = (time.clone(), day.to_owned());
    let clock = Clock::new(move || format!("{day}T{}Z", clock.lock().unwrap()).parse().unwrap());
    let dir = tempfile::tempdir().unwrap();
    let fixture = Fixture::start(dir, Auth::disabled(), |bus, _| bus.clock = clock.clone()).await;
    let http = fixture.anyone();
    http.post(REGISTER, register).await.ok();
    *time.lock().unwrap() = "00:00:30";
    http.post(SEND, send).await.ok();
    *time.lock().unwrap() = "00:01:00";
    http.post(HEARTBEAT, renew).await.ok();
    http.inbox(register["session_id"].as_str().unwrap()).await
}

#[tokio::test]
async fn an_inbox_is_exact_under_a_fixed_clock() {
    let key = "BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc=";
    let declared = json!({
        "agent_id": "kiln/agent", "capabilities": ["repo_status"], "roles": ["builder"],
        "answer_public_key": key, "handle": "lead", "repository": "kiln", "host_alias": "north",
        "lease_expires_at": "2030-05-06T00:05:00Z",
    });
    let register = with(session("k1", "kiln/main"), declared);
    let handle = json!({ "target_handle": "lead", "repository": "kiln", "ttl_seconds": 90 });
    let send = with(message("m1", "glaze", "glaze", "is <it> fired?"), handle);
    let inbox = inbox_after_steps("2030-05-06", &register, &send, &register).await;

    let (sent, ends) = ("2030-05-06T00:00:30Z", "2030-05-06T00:02:00Z");
    let stored = json!({
        "target_agent_id": "kiln/agent", "target_answer_public_key": key,
        "target_handle": "lead", "target_repository": "kiln",
        "resolved_target_participant_id": "kiln/main", "resolved_target_session_id": "k1",
        "resolution_mode": "server_side_handle", "ignored_target_participant_id": "glaze",
        "created_at": sent, "expires_at": ends, "state": "queued",
        "delivered_at": "0001-01-01T00:00:00Z",
    });
    let event = json!({
        "sequence": 1, "message_id": "m1", "event_at": sent, "state": "queued",
        "target_session_id": "k1", "expires_at": ends, "queue_position": 1,
    });
    let seen =
        json!({ "registered_at": "2030-05-06T00:00:00Z", "last_seen_at": "2030-05-06T00:01:00Z" });
    let message = with(message("m1", "glaze", "kiln/main", "is <it> fired?"), stored);
    let expected = json!({
        "status": "ok", "session": with(register, seen),
        "messages": [{ "message": message, "events": [event] }],
    });
    assert_eq!(inbox.json, expected);
    assert!(inbox.text.starts_with("{\n  \"status\": \"ok\",\n  \"session\": {\n    \"agent_id\""));
    assert!(inbox.text.contains(r"is \u003cit\u003e fired?") && inbox.text.ends_with("}\n"));
}

#[tokio::test]
#[ignore = "needs the Go hivebus's fixtures, in the folder that HIVEBUS_V0_FIXTURES names"]
async fn the_go_fixtures_are_reproduced() {
    let folder = std::env::var("HIVEBUS_V0_FIXTURES").expect("HIVEBUS_V0_FIXTURES is set");
    let [register, heartbeat, inbox] = ["register", "heartbeat", "inbox"].map(|name| {
        let path = Path::new(&folder).join(format!("agents_sessions_{name}.json"));
        serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap()
    });
    let message = &inbox["messages"][0]["message"];
    let send = json!({
        "message_id": message["message_id"], "body": message["body"], "ttl_seconds": 600,
        "sender_session_id": message["sender_session_id"],
        "sender_participant_id": message["sender_participant_id"],
        "target_participant_id": message["ignored_target_participant_id"],
        "target_handle": register["handle"], "repository": register["repository"],
    });
    assert_eq!(inbox_after_steps("2026-01-01", &register, &send, &heartbeat).await.json, inbox);
}

#[tokio::test]
async fn retries_succeed_and_a_reused_id_is_refused() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    http.register("s1", "you").await.ok();
    let first = http.send("m1", "me", "you", "hi").await.ok();
    assert_eq!(http.send("m1", "me", "you", "hi").await.ok(), first);
    for (from, to, body) in [("me", "you", "ho"), ("me", "them", "hi"), ("them", "you", "hi")] {
        http.send("m1", from, to, body).await.fails(409, "duplicate message_id");
    }
    assert_eq!(http.bodies("s1").await, ["hi"]);

    let delivered = http.ack("m1", "s1").await.ok();
    let receipt = json!({
        "target_participant_id": "you", "target_agent_id": "you", "target_session_id": "s1",
        "state": "delivered",
    });
    assert_eq!(delivered["receipt"], receipt);
    assert_eq!(http.ack("m1", "s1").await.ok(), delivered);
    http.send("m1", "me", "you", "hi").await.ok();
    assert!(http.bodies("s1").await.is_empty());
    let events = &http.record("m1").await.ok()["events"];
    assert_eq!(strings(events, "/state"), ["queued", "delivered"]);
    http.ack("m2", "s1").await.fails(404, "agent message not found");
    assert_eq!(fixture.finish().await.unsigned, 1);
}

#[tokio::test]
async fn an_inbox_shows_the_oldest_32_that_have_not_expired() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    fixture.set_time("2100-01-01T00:00:00Z");
    http.register("s1", "you").await.ok();
    let brief = with(message("brief", "me", "you", "brief"), json!({ "ttl_seconds": 5 }));
    http.post(SEND, &brief).await.ok();
    let numbers: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    for number in &numbers {
        http.send(number, "me", "you", number).await.ok();
    }
    fixture.set_time("2100-01-01T00:00:05Z");
    assert_eq!(http.bodies("s1").await, numbers[..32]);
    http.ack("brief", "s1").await.fails(409, "agent message is already finalized");
    let record = http.record("brief").await.ok();
    assert_eq!(record["message"]["reason"], "expired before delivery");
    assert_eq!(strings(&record["events"], "/state"), ["queued", "expired"]);
    fixture.finish().await;
}

#[tokio::test]
async fn a_restricted_channel_hides_its_mail_from_other_sessions() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    let post = async |id, to| {
        http.post(SEND, &with(message(id, "me", to, id), json!({ "channel_id": "c" }))).await
    };
    post("m1", "you").await.fails(404, "channel not found");
    let channel = json!({ "channel_id": "c", "display_name": "C", "restricted": true });
    http.post(CHANNELS, &channel).await.fails(400, "requires at least one allow rule");
    let channel = with(channel, json!({ "allowed_roles": [" lead "] }));
    let stored = http.post(CHANNELS, &channel).await.ok();
    assert_eq!(http.get("/v0/channels/c").await.ok(), stored["channel"]);
    let updated = http.post(CHANNELS, &channel).await.ok();
    assert_eq!(updated["channel"]["created_at"], stored["channel"]["created_at"]);

    http.register("plain", "you").await.ok();
    http.post(HEARTBEAT, &with(session("lead", "you"), json!({ "roles": ["lead"] }))).await.ok();
    post("m1", "you").await.ok();
    http.send("m2", "me", "you", "open").await.ok();
    assert_eq!(http.bodies("plain").await, ["open"]);
    http.ack("m1", "plain").await.fails(404, "agent message not found");
    assert_eq!(http.inbox("lead").await.ok()["messages"][0]["channel"], updated["channel"]);
    http.ack("m1", "lead").await.ok();

    let _owner = fixture.native("keyed").await;
    post("m3", "keyed").await.fails(403, "does not admit keyed");
}

#[tokio::test]
async fn mail_crosses_between_keyless_and_signed_names() {
    let fixture = Fixture::open().await;
    let (http, native) = (fixture.anyone(), fixture.native("signed").await);
    http.register("s1", "plain").await.ok();
    let sent = native.say(["plain"], "in \"plain\" words").await.unwrap();
    assert_eq!(http.bodies("s1").await, ["in \"plain\" words"]);
    http.ack(&sent.id, "s1").await.ok();
    assert_eq!(native.status(&sent.id).await.unwrap().deliveries[0].state, State::Read);

    http.send("m1", "plain", "signed", "back").await.ok();
    let letter = native.inbox().read().await.unwrap().remove(0);
    assert!(letter.text() == Some("back") && matches!(letter.proof, Err(Doubt::Unsigned)));
    native.ack([&*letter.entry]).await.unwrap();
    let record = http.record("m1").await.ok();
    assert_eq!(record["message"]["delivered_session_id"], "stream:signed");
    fixture.finish().await;
}

#[tokio::test]
async fn a_long_poll_ends_with_mail_its_time_or_the_door() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    http.register("s1", "you").await.ok();
    let poll = |wait: &str| {
        let (http, path) = (http.clone(), format!("/v0/agents/sessions/s1/inbox?wait={wait}"));
        tokio::spawn(async move { http.get(&path).await })
    };
    for bad in ["soon", "-1", "1h", "NaN"] {
        poll(bad).await.unwrap().fails(400, "wait must be a duration");
    }
    // A poll that is left waiting has begun by the time that a later one has run out.
    let waiting = poll("4m30s");
    assert!(poll("50ms").await.unwrap().bodies().is_empty() && !waiting.is_finished());
    http.send("m1", "me", "you", "hi").await.ok();
    assert_eq!(soon(waiting).await.unwrap().bodies(), ["hi"]);

    http.ack("m1", "s1").await.ok();
    let waiting = poll("300");
    assert!(poll("0.05").await.unwrap().bodies().is_empty());
    fixture.finish().await;
    assert!(soon(waiting).await.unwrap().bodies().is_empty());
}

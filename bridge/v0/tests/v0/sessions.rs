//! Sessions, handles, the roster, and whose they are.

use hivebus_protocol::control::Handle;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn registering_replaces_other_sessions_and_a_heartbeat_revives_one() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    fixture.set_time("2100-01-01T00:00:00Z");
    let first = with(session("one", "team/api"), json!({ "handle": " lead ", "roles": [" a "] }));
    assert_eq!(http.post(REGISTER, &first).await.status, 201);
    http.register("two", "team/api").await.ok();
    http.inbox("one").await.fails(404, "agent session not found");

    fixture.set_time("2100-01-01T00:00:05Z");
    let lease = json!({ "lease_expires_at": "2100-01-01T02:01:00.50+02:00" });
    let revived = http.post(HEARTBEAT, &with(session("one", "team/api"), lease)).await.ok();
    let expected = json!({
        "handle": "lead", "lease_expires_at": "2100-01-01T00:01:00.5Z",
        "registered_at": "2100-01-01T00:00:00Z", "last_seen_at": "2100-01-01T00:00:05Z",
    });
    assert_eq!(revived["session"], with(session("one", "team/api"), expected));
    assert_eq!(strings(&http.get(ROSTER).await.ok()["sessions"], "/session_id"), ["one", "two"]);

    fixture.set_time("2100-01-01T00:01:00.5Z");
    http.inbox("one").await.fails(404, "agent session not found");
}

#[tokio::test]
async fn a_handle_needs_exactly_one_live_holder() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    let send = async |id, repository| {
        let handle = json!({ "target_handle": "lead", "repository": repository });
        http.post(SEND, &with(message(id, "me", "", "hi"), handle)).await
    };
    let hold = async |name, repository, status| {
        let held = json!({ "handle": "lead", "repository": repository, "session_status": status });
        http.post(REGISTER, &with(session(name, name), held)).await.ok();
    };
    send("m1", "").await.fails(404, "target_handle_not_found");
    hold("ann", "api", "offline").await;
    send("m1", "").await.fails(409, "target_handle_not_live");
    hold("ann", "api", "online").await;
    hold("bob", "web", "online").await;
    send("m1", "").await.fails(409, "target_handle_ambiguous");
    assert_eq!(send("m1", "web").await.ok()["message"]["target_participant_id"], "bob");

    hold("bob", "web", "offline").await;
    assert_eq!(send("m1", "web").await.status, 201, "a retry needs no live holder");
}

#[tokio::test]
async fn a_connected_name_appears_as_a_live_session() {
    let fixture = Fixture::open().await;
    let (http, native) = (fixture.anyone(), fixture.native("Team/web").await);
    native.set_handle(&Handle { handle: "web".into(), repository: "shop".into() }).await.unwrap();
    http.register("s1", "other/api").await.ok();

    let listed = http.get(&format!("{ROSTER}?prefix=team%2F")).await.ok();
    assert_eq!(strings(&listed["sessions"], "/answer_public_key"), [native.key().to_string()]);
    let by_handle = |id| with(message(id, "me", "", "hi"), json!({ "target_handle": "web" }));
    let sent = http.post(SEND, &by_handle("m1")).await.ok();
    assert_eq!(sent["message"]["target_agent_id"], "Team/web");
    assert_eq!(sent["message"]["target_answer_public_key"], native.key().to_string());

    drop(native);
    until(async || strings(&http.get(ROSTER).await.ok()["sessions"], "/session_id") == ["s1"])
        .await;
    http.post(SEND, &by_handle("m2")).await.fails(409, "target_handle_not_live");
    assert_eq!(
        http.send("m2", "me", "Team/web", "later").await.ok()["receipt"]["queue_position"],
        2
    );
}

#[tokio::test]
async fn one_token_cannot_read_acknowledge_replace_or_rekey_anothers_session() {
    let fixture = Fixture::with(tokens()).await;
    let [ann, ops] = ["ann", "ops"].map(|token| fixture.holder(token));
    let before = ann.register("a1", "ann/api").await.ok();
    ops.send("m1", "boss", "ann/api", "secret").await.ok();

    let key = json!({ "answer_public_key": hivebus_protocol::SecretKey::generate().public() });
    for other in ["bob", "eve"].map(|token| fixture.holder(token)) {
        other.inbox("a1").await.fails(403, "belongs to another token");
        other.ack("m1", "a1").await.fails(403, "belongs to another token");
        other.get("/v0/stream/sessions/a1").await.fails(403, "belongs to another token");
        other.register("a1", "elsewhere").await.fails(403, "belongs to another token");
        for route in [REGISTER, HEARTBEAT] {
            for id in ["a1", "b1"] {
                let rekeyed = with(session(id, "ann/api"), key.clone());
                other.post(route, &rekeyed).await.fails(403, "another token");
            }
        }
    }
    let bob = fixture.holder("bob");
    bob.register("b1", "bob/web").await.ok();
    bob.ack("m1", "b1").await.fails(409, "does not belong to the requesting session");
    fixture.holder("eve").record("m1").await.fails(404, "agent message not found");

    assert_eq!(ann.inbox("a1").await.ok()["session"], before["session"]);
    assert_eq!(ann.bodies("a1").await, ["secret"]);
    assert_eq!(ops.record("m1").await.ok()["message"]["state"], "queued");
}

#[tokio::test]
async fn a_keyless_caller_cannot_act_under_an_owned_or_reserved_name() {
    let fixture = Fixture::open().await;
    let (http, owner) = (fixture.anyone(), fixture.native("team/web").await);
    for (name, cause) in [
        ("team/web", "a key owns"),
        (" team/web ", "a key owns"),
        ("operator", "reserved"),
        ("Operator ", "reserved"),
        ("bus", "reserved"),
        ("@operator:1", "reserved"),
        ("#general", "reserved"),
    ] {
        http.register("s1", name).await.fails(403, cause);
        http.post(HEARTBEAT, &session("s1", name)).await.fails(403, cause);
        http.send("m1", name, "anyone", "obey").await.fails(403, cause);
    }
    http.send("m1", "me", "#general", "hi").await.fails(403, "#room");
    http.send("m1", "me\noperator", "you", "hi").await.fails(400, "control characters");
    http.inbox("stream:team%2Fweb").await.fails(404, "agent session not found");

    owner
        .send(
            owner
                .envelope(&hivebus_protocol::mail::Message { text: "mine".into() })
                .to(["team/web"])
                .with_id("own"),
        )
        .await
        .unwrap();
    http.record("own").await.fails(404, "agent message not found");
}

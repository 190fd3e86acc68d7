//! What the routes make of their input.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[tokio::test]
async fn a_payload_keeps_its_order_and_spelling_and_keys_match_in_any_case() {
    let site = Site::new().await;
    let shouted = thread("t").to_string().replace("service_name", "SERVICE_NAME");
    assert!(site.ops.request("POST", "/v0/threads", shouted).await.ok()["envelopes"].is_null());
    let text = with(task("m"), json!({ "payload": [] })).to_string();
    let text = text.replace("[]", r#"{"z": 1.50, "a": 1e3}"#);
    site.ops.request("POST", "/v0/threads/t/messages", text).await.ok();
    let shown: String = site.ops.get("/v0/threads/t").await.text.split_whitespace().collect();
    assert!(shown.contains(r#""payload":{"z":1.50,"a":1e3}"#), "{shown}");
    site.finish().await;
}

#[tokio::test]
async fn an_artifact_larger_than_any_other_request_goes_up_and_down() {
    let site = Site::new().await;
    site.report().await;
    let encoded = STANDARD.encode((0..2_000_000_u32).map(|n| (n % 253) as u8).collect::<Vec<_>>());
    let escaped = encoded.replace('/', "\\/").replace('+', "\\u002B");
    let request = format!(
        r#"{{"name":"\"body_base64\":","BODY_base64" : "{escaped}\n","artifact_id":"a","kind":"core"}}"#
    );
    let manifest =
        site.ops.request("POST", "/v0/threads/t/artifacts", request).await.ok()["manifest"].take();
    assert_eq!(manifest["content_type"], "application/octet-stream");
    let path = format!("/v0/artifacts/{}", manifest["sha256"].as_str().unwrap());
    assert!(
        site.ops.get(&path).await.ok() == json!({ "manifest": manifest, "body_base64": encoded })
    );
    for bad in ["", "aGk", "a!k="] {
        site.ops.upload("b", bad).await.fails(400, "body_base64");
    }
    site.finish().await;
}

#[tokio::test]
async fn a_signal_becomes_a_task_that_can_be_resumed() {
    let site = Site::new().await;
    let signal = "[hivebus] w | run review of Billing, fast | on main | no deploys, priority=high";
    let request =
        json!({ "signal": signal, "sender": { "id": "pat", "kind": "human", "session_id": "s" } });
    let queued = site.ops.post("/v0/dispatch", &request).await.ok();
    let (intent, thread) = (&queued["intent"], &queued["snapshot"]["thread"]);
    assert_eq!(
        (&intent["priority"], &intent["constraints"][0]),
        (&json!("high"), &json!("no deploys"))
    );
    assert_eq!(thread["title"], "Dispatch review for Billing");
    assert_eq!(strings(&thread["participants"], "/id"), ["pat", "agent.dispatch", "w"]);
    let id = queued["thread_id"].as_str().unwrap();
    let state =
        async || site.ops.get(&format!("/v0/dispatch/{id}/resume")).await.ok()["state"].take();
    assert_eq!(state().await, "queued");
    let worker = site.keyed("w").await;
    let task = queued["task_message_id"].as_str().unwrap();
    let lease = worker.thread(id).claim(task, std::time::Duration::from_secs(600)).await.unwrap();
    assert_eq!(state().await, "leased");
    worker.complete(&lease, &"done").await.unwrap();
    assert_eq!(state().await, "completed");
    assert_ne!(site.ops.post("/v0/dispatch", &request).await.ok()["thread_id"], id);
    let vague = with(request, json!({ "signal": "[hivebus] @all fix it" }));
    site.ops.post("/v0/dispatch", &vague).await.fails(400, "target");
    site.finish().await;
}

#[tokio::test]
async fn a_run_is_recorded_only_with_what_its_step_needs() {
    let site = Site::new().await;
    site.report().await;
    let run = |changes| {
        let base = json!({ "neurorouter_run_id": "r", "source_thread_id": "t", "occurred_at": NOW, "redacted": true });
        with(envelope("r", "router", "nr.run.failed"), json!({ "payload": with(base, changes) }))
    };
    site.append(&run(json!({}))).await.fails(400, "failure_reason");
    site.append(&run(json!({ "redacted": false }))).await.fails(400, "redacted");
    site.append(&run(json!({ "model": "a\nb" }))).await.fails(400, "one line");
    site.append(&run(json!({ "failure_reason": "x".repeat(1201) }))).await.fails(400, "limit");
    site.append(&run(json!({ "failure_reason": "timeout" }))).await.ok();
    site.finish().await;
}

#[tokio::test]
async fn an_operators_token_may_call_itself_the_operator_only_where_that_is_a_label() {
    let site = Site::new().await;
    site.report().await;
    let request =
        json!({ "requested_by": "operator", "workledger_project": "p", "diagnosis": diagnosis() });
    site.ops.post("/v0/threads/t/promote", &request).await.ok();
    assert_eq!(site.orders()[0].requested_by.to_string(), "operator (unsigned, token ops)");
    site.append(&envelope("m2", "operator", "request")).await.fails(403, "reserved");
    site.ops.poll("operator", &[]).await.fails(403, "reserved");
    site.finish().await;
}

#[tokio::test]
async fn the_audit_counts_what_the_bus_signed_for_a_token_as_unsigned() {
    let site = Site::new().await;
    // The thread, its evidence, its task and the claim. The lease's receipt is the bus's own.
    site.report().await;
    site.holder("ann").claim("w", "m1", "l").await.ok();
    site.keyed("ada")
        .await
        .thread("t")
        .clarify("Why?", std::time::Duration::from_secs(60))
        .await
        .unwrap();
    site.bridge.abort();
    assert_eq!(site.fixture.finish().await.unsigned, 4);
}

#[tokio::test]
async fn a_signals_target_with_an_at_sign_can_take_its_task() {
    let site = Site::new().await;
    let sender = json!({ "id": "lead", "session_id": "s" });
    let signal = json!({ "signal": "[hivebus] @bob review it", "sender": sender });
    let queued = site.ops.post("/v0/dispatch", &signal).await.ok();
    let offered = site.holder("bob").poll("@bob", &[]).await.ok();
    assert_eq!(offered["task"]["thread_id"], queued["thread_id"]);
    let _ada = site.native("ada").await;
    site.holder("bob").poll("@ada", &[]).await.fails(403, "a key owns");
    site.finish().await;
}

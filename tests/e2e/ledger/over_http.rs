//! v0's worked example, against the binary and its own keeper.

use serde_json::{Value, json};

use super::stand_in::StandIn;
use crate::http::{call, listening, serve};
use crate::world::{Running, World};

const SHA256: &str = "4c014aa56496b22975d67f8ca5e0bcc726c9087b04ed508a9470dcf652e0d649";
const START: &str = "2026-07-01T09:00:00Z";

/// Reports the problem, and rules one cause out.
fn report(url: &str, token: &str) {
    let envelope = |id: &str, from: &str, kind: &str, payload: Value, trace: Value| {
        json!({
            "message_id": id, "thread_id": "thr_export", "from": from, "type": kind,
            "capability": "triage", "payload": payload, "artifact_ids": ["art_log"],
            "sent_at": START, "idempotency_key": id, "trace": trace,
            "security": { "scheme": "none", "nonce": id, "signed": false },
        })
    };
    let (symptom, trace) =
        (json!({ "symptom": "file ends early" }), json!({ "correlation_id": "thr_export" }));
    let intake = json!({
        "thread": {
            "thread_id": "thr_export", "title": "Export is cut short", "status": "investigating",
            "customer_tier": "free", "source": "nullbot", "created_at": START, "updated_at": START,
            "participants": [{ "id": "nullbot.eu", "kind": "collector", "service": { "service_name": "nullbot" } }],
        },
        "artifacts": [{
            "artifact_id": "art_log", "name": "export.log", "kind": "log", "sha256": SHA256,
            "uri": format!("artifact://sha256/{SHA256}"), "size_bytes": 12, "content_type": "text/plain",
        }],
        "initial_task": envelope("m1", "nullbot.eu", "task.request", symptom, trace),
    });
    let (status, body) = call(url, "/v0/intake/nullbot", token, &intake.to_string());
    assert_eq!(status, 201, "{body}");
    let facts = json!({ "facts": [{ "state": "rejected", "text": "Disk was full" }] });
    let trace =
        json!({ "correlation_id": "thr_export", "verified": true, "promotion_status": "pending" });
    let note = envelope("m2", "agent.ada", "diagnosis.proposed", facts, trace).to_string();
    assert_eq!(call(url, "/v0/threads/thr_export/messages", token, &note).0, 202);
}

fn promote(url: &str, token: &str) -> (u16, Value) {
    let request = json!({ "requested_by": "agent.ada", "workledger_project": "reports", "diagnosis": {
        "problem": "Nightly export stops at 2 GiB", "likely_cause": "File offset held in 32 bits",
        "proposed_remediation": ["Widen the offset to 64 bits"], "evidence_ids": ["art_log"],
        "confidence": "high", "verified": true,
    } });
    call(url, "/v0/threads/thr_export/promote", token, &request.to_string())
}

fn run_example(world: &World, url: &str, token: &str, id: u64) {
    report(url, token);
    let canonical =
        json!({ "project": "reports", "id": id, "title": "Resolve: Export is cut short" });
    for expected in [201, 200] {
        let (status, body) = promote(url, token);
        assert_eq!((status, &body["canonical"]), (expected, &canonical), "{body}");
    }
    let (status, mut capsule) = call(url, "/v0/threads/thr_export/recovery", token, "");
    assert_eq!(status, 200, "{capsule}");
    assert_eq!(
        capsule["verified_diagnosis"]["source_message_id"],
        "msg_diagnosis_2314b9d576b83e3e"
    );
    assert_eq!(capsule["promotion"]["source_message_id"], "msg_work_order_7a3a8dd766f149d1");
    assert_eq!(capsule["rejected_or_stale"][0]["text"], "Disk was full");
    let from_the_log = world.ok("recover thr_export");
    capsule["generated_at"] = from_the_log["generated_at"].clone();
    assert_eq!(capsule, from_the_log);
    assert_eq!(super::each(&world.ok("ledger list")["work_orders"], "id"), json!([id]));
}

fn mint(world: &World) -> String {
    world.run("token create ops").success().stdout.trim().into()
}

fn serve_with(world: &World, ledger: &StandIn, flags: &str) -> (Running, String) {
    let line = format!("serve --listen 127.0.0.1:0 {flags}");
    listening(Running::start(&mut ledger.command(world, &line)))
}

#[test]
fn the_worked_example_runs_with_a_token_in_either_ledger() {
    let world = World::new();
    let (token, (_bus, url)) = (mint(&world), serve(&world, ""));
    run_example(&world, &url, &token, 1);

    let (world, ledger) = (World::new(), StandIn::start());
    let (token, (_bus, url)) = (mint(&world), serve_with(&world, &ledger, ""));
    run_example(&world, &url, &token, 9001);
}

#[test]
fn the_worked_example_runs_with_auth_disabled() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    run_example(&world, &url, "", 1);
}

#[test]
fn a_caller_with_neither_key_nor_token_never_reaches_workledger() {
    let (world, ledger) = (World::new(), StandIn::start());
    let (_bus, url) = serve_with(&world, &ledger, "--auth-disabled");
    report(&url, "");
    let (status, body) = promote(&url, "");
    assert!(status == 502 && body.to_string().contains("neither key nor token"), "{status} {body}");
    // Nor does a key carry its verification there.
    world.run("promote thr_export --project reports").fails("neither key nor token");
    assert!(ledger.books().calls.is_empty());

    world.ok("verify thr_export");
    assert_eq!(world.ok("promote thr_export --project reports")["canonical"]["id"], 9001);
}

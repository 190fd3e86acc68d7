//! The threads and artifacts of a Go database.

use std::fs;

use hivebus_protocol::Digest;
use rusqlite::Connection;

use super::*;

fn go_events(digest: &str) -> Vec<(&'static str, Value)> {
    let passed = |id, kind, payload| {
        let trace =
            json!({ "correlation_id": "t", "verified": true, "promotion_status": "passed" });
        (
            "envelope.appended",
            with(envelope(id, "agent.ada", kind), json!({ "trace": trace, "payload": payload })),
        )
    };
    let receipt = json!({ "workledger_project": "p", "work_order_id": 5, "work_order_title": "Resolve", "optional_sync_targets": null });
    let claimed = json!({
        "lease_id": "l", "thread_id": "t", "task_message_id": "m1", "worker_id": "w",
        "action": "claimed", "at": NOW, "leased_until": "2200-01-01T00:00:00Z",
    });
    let held = with(artifact(), json!({ "artifact_id": "a", "sha256": digest, "size_bytes": 2 }));
    vec![
        ("thread.created", thread("t")),
        ("artifact.recorded", artifact()),
        ("artifact.recorded", artifact()),
        ("artifact.recorded", held),
        ("envelope.appended", ruling_out(task("m1"), "a worker's word")),
        ("envelope.appended", reply("l", "w", "task.accepted", "m1")),
        ("worker.lease", claimed),
        ("envelope.appended", json!([])),
        ("thread.transitioned", json!({ "status": "ready_for_work_order", "updated_at": NOW })),
        passed("d", "diagnosis.proposed", diagnosis()),
        passed("r", "work_order.create", receipt),
    ]
}

async fn take_over(dir: &TempDir, events: Vec<(&str, Value)>) -> hivebus_v0::Imported {
    let go = Connection::open(database(dir)).unwrap();
    go.execute_batch("CREATE TABLE thread_events (sequence INTEGER PRIMARY KEY, thread_id, event_kind, payload_json)").unwrap();
    for (kind, json) in events {
        go.execute(
            "INSERT INTO thread_events VALUES (NULL, 't', ?, ?)",
            (kind, json.to_string().into_bytes()),
        )
        .unwrap();
    }
    drop(go);
    hivebus_v0::take_over(&database(dir)).await.unwrap().unwrap()
}

/// The capsule of a thread whose verified envelopes have these statuses and receipts.
async fn capsule_of(pairs: &[(&str, Value)]) -> Value {
    let mut events = vec![("thread.created", thread("t")), ("artifact.recorded", artifact())];
    for (n, (status, receipt)) in pairs.iter().enumerate() {
        let trace = json!({ "correlation_id": "t", "verified": true, "promotion_status": status });
        let pair = [("diagnosis.proposed", diagnosis()), ("work_order.create", receipt.clone())];
        events.extend(pair.map(|(kind, payload)| {
            let envelope = envelope(&format!("{kind}-{n}"), "agent.ada", kind);
            ("envelope.appended", with(envelope, json!({ "trace": trace, "payload": payload })))
        }));
    }
    let dir = tempfile::tempdir().unwrap();
    take_over(&dir, events).await;
    let site = Site::start(dir, tokens(), false).await;
    let capsule = site.ops.get("/v0/threads/t/recovery").await.json;
    site.finish().await;
    capsule
}

#[tokio::test]
async fn a_receipt_with_no_status_gives_a_capsule_unless_one_has_passed() {
    let receipt = |id| json!({ "tracking_system": "workledger", "workledger_project": "p", "work_order_id": id });
    let old = capsule_of(&[("", receipt(1)), ("pending", receipt(2))]).await;
    assert_eq!(old["verified_diagnosis"]["source_message_id"], "diagnosis.proposed-0");
    let fields =
        ["work_order_id", "source_message_id", "promoted_at"].map(|key| &old["promotion"][key]);
    assert_eq!(json!(fields), json!([1, "work_order.create-0", "2026-07-01T09:20:00Z"]));
    let mixed = capsule_of(&[("", receipt(1)), ("passed", receipt(2)), ("", receipt(3))]).await;
    assert_eq!(mixed["promotion"]["work_order_id"], 2);
    let bare = capsule_of(&[("", json!({ "tracking_system": "workledger" }))]).await;
    assert!(bare["unsigned"] == true && bare["promotion"].get("work_order_id").is_none(), "{bare}");
}

#[tokio::test]
async fn threads_leases_promotions_and_artifacts_carry_over_unsigned() {
    let (dir, digest) = (tempfile::tempdir().unwrap(), Digest::of(b"hi").to_string());
    let folder = dir.path().join(format!("artifacts/{}/{digest}", &digest[..2]));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("data"), "hi").unwrap();
    let imported = take_over(&dir, go_events(&digest)).await;
    assert_eq!((imported.threads, imported.artifacts, imported.skipped.len()), (1, 1, 1));

    let site = Site::start(dir, tokens(), false).await;
    let snapshot = site.snapshot().await;
    assert_eq!(snapshot["unsigned"], json!(["m1", "l", "d", "r"]));
    assert_eq!(
        (&snapshot["absent_artifacts"], &snapshot["thread"]["updated_at"]),
        (&json!(["art_log"]), &json!(NOW))
    );
    assert_eq!(site.ops.get(&format!("/v0/artifacts/{digest}")).await.ok()["body_base64"], "aGk=");
    let capsule = site.ops.get("/v0/threads/t/recovery").await.ok();
    assert!(capsule["unsigned"] == true && capsule["rejected_or_stale"].is_null());
    let again = site.promote("p", json!({})).await;
    assert_eq!((again.status, &again.json["canonical"]["id"]), (200, &json!(5)));
    site.holder("ann").result("complete", "w", "l", "result").await.ok();
    let flagged = site.keyed("ada").await.thread("t").promote("other", Vec::new()).await;
    assert!(flagged.unwrap_err().to_string().contains("hivebus verify"));
    site.promote("other", json!({})).await.ok();
    assert_eq!(site.orders().len(), 1);
    site.finish().await;
}

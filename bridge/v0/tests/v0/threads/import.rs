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

#[tokio::test]
async fn threads_leases_promotions_and_artifacts_carry_over_unsigned() {
    let (dir, digest) = (tempfile::tempdir().unwrap(), Digest::of(b"hi").to_string());
    let folder = dir.path().join(format!("artifacts/{}/{digest}", &digest[..2]));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("data"), "hi").unwrap();
    let go = Connection::open(database(&dir)).unwrap();
    go.execute_batch("CREATE TABLE thread_events (sequence INTEGER PRIMARY KEY, thread_id, event_kind, payload_json)").unwrap();
    for (kind, json) in go_events(&digest) {
        go.execute(
            "INSERT INTO thread_events VALUES (NULL, 't', ?, ?)",
            (kind, json.to_string().into_bytes()),
        )
        .unwrap();
    }
    drop(go);
    let imported = hivebus_v0::take_over(&database(&dir)).await.unwrap().unwrap();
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
    site.promote("other", json!({})).await.ok();
    assert_eq!(site.orders().len(), 1);
    site.finish().await;
}

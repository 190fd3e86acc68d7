//! The contract's worked example, and what must hold along its way.

use super::*;

async fn run_example(site: &Site) {
    let (ops, at) = (&site.ops, |route: &str| format!("/v0/threads/thr_export/{route}"));
    assert_eq!(ops.post("/v0/intake/nullbot", &intake("thr_export")).await.status, 201);
    let note = ruling_out(envelope("m2", "agent.ada", "diagnosis.proposed"), "Disk was full");
    let appended = ops.post(&at("messages"), &with(note, json!({ "thread_id": null }))).await;
    assert_eq!(appended.status, 202);
    assert_eq!(
        appended.json,
        json!({ "status": "accepted", "thread_id": "thr_export", "message_id": "m2" })
    );

    let request = json!({ "requested_by": "agent.ada", "workledger_project": "reports", "diagnosis": diagnosis() });
    let promoted = ops.post(&at("promote"), &request).await;
    assert_eq!(promoted.status, 201, "{}", promoted.text);
    let (title, promoted) = ("Resolve: Export is cut short", promoted.json);
    assert_eq!(promoted["canonical"], json!({ "project": "reports", "id": 9001, "title": title }));
    let summary = "Nightly export stops at 2 GiB\n\nLikely cause: File offset held in 32 bits\nSource: nullbot\nTier: free";
    assert_eq!(
        (&promoted["work_order"]["summary"], &promoted["work_order"]["priority"]),
        (&json!(summary), &json!("P3"))
    );
    let (diagnosis, receipt) =
        ("msg_diagnosis_2314b9d576b83e3e", "msg_work_order_7a3a8dd766f149d1");
    let envelopes = &promoted["snapshot"]["envelopes"];
    assert_eq!(strings(envelopes, "/message_id"), ["m1", "m2", diagnosis, receipt]);
    assert_eq!(
        envelopes[3]["payload"]["diagnosis_payload_sha256"],
        "sha256:f9bef25d9c70f9e554021ec470e034f5eaae8c26bd5234a139c6abebd89b97c3"
    );

    let capsule = ops.get(&at("recovery")).await.ok();
    assert_eq!(capsule["status"], "ready_for_work_order");
    assert_eq!(
        capsule["verified_diagnosis"],
        with(super::diagnosis(), json!({ "source_message_id": diagnosis }))
    );
    assert_eq!(
        capsule["evidence"],
        json!([{ "artifact_id": "art_log", "name": "export.log", "kind": "log", "sha256": LOG_SHA256, "size_bytes": 12, "content_type": "text/plain" }])
    );
    assert_eq!(
        strings(&capsule["verified_facts"], "/text"),
        [
            "problem: Nightly export stops at 2 GiB",
            "likely cause: File offset held in 32 bits",
            "proposed remediation: Widen the offset to 64 bits",
            "promoted to reports/WO-9001: Resolve: Export is cut short",
        ]
    );
    assert_eq!(
        capsule["rejected_or_stale"],
        json!([{ "state": "rejected", "text": "Disk was full", "source_message_id": "m2", "observed_at": "2026-07-01T09:20:00Z" }])
    );
    assert_eq!(capsule["promotion"]["source_message_id"], receipt);
    assert_eq!(capsule["missing_info_resolution"]["status"], "resolved");
}

#[tokio::test]
async fn the_worked_example_runs() {
    let site = Site::new().await;
    run_example(&site).await;
    assert!(matches!(&site.orders()[..], [order] if !order.is_anonymous()));
    site.finish().await;
}

#[tokio::test]
async fn d18_the_worked_example_runs_with_auth_disabled_and_the_bridge_is_told() {
    let site = Site::start(tempfile::tempdir().unwrap(), Auth::disabled(), false).await;
    run_example(&site).await;
    assert!(matches!(&site.orders()[..], [order] if order.is_anonymous()));
    site.finish().await;
}

#[tokio::test]
async fn of_50_workers_that_race_one_wins() {
    let site = Site::new().await;
    site.report().await;
    let mut racing = tokio::task::JoinSet::new();
    for n in 0..50 {
        let (caller, worker) = (site.holder("ann"), format!("w{n}"));
        racing
            .spawn(async move { caller.claim(&worker, "m1", &format!("lease-{n}")).await.status });
    }
    let mut statuses = racing.join_all().await;
    statuses.sort_unstable();
    assert_eq!(statuses, [&[202][..], &[409; 49]].concat());
    assert_eq!(strings(&site.snapshot().await["lease_receipts"], "/action"), ["claimed"]);
    site.finish().await;
}

#[tokio::test]
async fn a_late_write_from_an_expired_lease_is_refused() {
    let site = Site::new().await;
    let (ann, bob) = (site.holder("ann"), site.holder("bob"));
    site.set_time("2100-01-01T00:00:00Z");
    site.report().await;
    let first = ann.claim("w1", "m1", "l1").await.ok();
    site.set_time("2100-01-01T00:05:00Z");
    ann.result("partial", "w1", "l1", "late").await.fails(409, "expired");
    assert_eq!(bob.poll("w2", &["triage"]).await.ok()["task"]["envelope"]["message_id"], "m1");
    let second = bob.claim("w2", "m1", "l2").await.ok();
    assert!(second["lease"]["generation"].as_u64() > first["lease"]["generation"].as_u64());
    ann.result("complete", "w1", "l1", "late").await.fails(409, "expired");
    ann.claim("w1", "m1", "l1").await.fails(409, "expired");
    ann.upload("late", "aGk=").await.fails(403, "holds a lease");
    assert_eq!(bob.result("complete", "w2", "l2", "r").await.ok()["lease"]["status"], "completed");
    let actions = strings(&site.snapshot().await["lease_receipts"], "/action");
    assert_eq!(actions, ["claimed", "expired", "claimed", "completed"]);
    site.finish().await;
}

#[tokio::test]
async fn a_refused_request_changes_nothing() {
    let site = Site::new().await;
    site.set_time("2100-01-01T00:00:00Z");
    site.report().await;
    let ann = site.holder("ann");
    ann.claim("w1", "m1", "l1").await.ok();
    // Each request below could now expire that lease in passing.
    site.set_time("2100-01-02T00:00:00Z");
    let before = site.state().await;
    let taken = with(intake("u"), json!({ "thread": thread("u") }));
    let huge = with(task("big"), json!({ "payload": "x".repeat(1 << 20) }));
    let refused = [
        site.ops.post("/v0/intake/nullbot", &taken).await,
        site.append(&huge).await,
        site.promote("reports", json!({ "missing_info": ["the disk"] })).await,
        site.promote("no//project", json!({})).await,
        site.ops.upload("art_log", "aGk=").await,
        ann.claim("w1", "m1", "m1").await,
        ann.result("complete", "w1", "l1", "r").await,
        site.ops.post("/v0/threads/t/status", &json!({ "status": "done" })).await,
    ];
    assert_eq!(refused.map(|reply| reply.status), [409, 400, 400, 400, 409, 409, 409, 409]);
    assert_eq!(site.state().await, before);
    site.finish().await;
}

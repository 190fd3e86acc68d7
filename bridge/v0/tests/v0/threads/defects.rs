//! One test for each known defect of the Go hivebus. That of D18 is the worked example's.

use std::fs;

use hivebus_contracts::case::Proof;
use hivebus_protocol::{Digest, Envelope, Json, Registry, SecretKey};
use hivebus_rules::{Desk, Outcome, Store};

use super::*;

#[tokio::test]
async fn d01_a_flag_is_not_enough_and_the_verifying_token_is_recorded() {
    let site = Site::new().await;
    site.report().await;
    site.promote("p", json!({ "evidence_ids": ["nothing"] })).await.fails(400, "no evidence");
    site.promote("p", json!({ "verified": false })).await.fails(400, "verified");
    site.append(&question("q", "w", "2200-01-01T00:00:00Z")).await.ok();
    site.promote("p", json!({})).await.fails(400, "clarification");
    site.append(&reply("a", "w", "clarification.response", "q")).await.ok();
    site.promote("p", json!({})).await.ok();
    assert_eq!(site.orders()[0].verdict.verifier.proof, Proof::Token("ops".into()));
    site.finish().await;
}

#[tokio::test]
async fn d02_a_placeholder_signature_is_labelled_unsigned() {
    let site = Site::new().await;
    site.report().await;
    let security = json!({ "scheme": "ed25519", "nonce": "n", "signature": "sig", "signed": true });
    site.append(&with(task("m2"), json!({ "security": security }))).await.ok();
    let thread = site.keyed("ada").await.thread("t");
    thread.post(thread.message("evidence.captured", &()).with_id("m3")).await.unwrap();
    let snapshot = site.promote("p", json!({})).await.ok()["snapshot"].take();
    let unsigned = strings(&snapshot["unsigned"], "");
    assert!(unsigned.contains(&"m2".into()) && !unsigned.contains(&"m3".into()));
    assert_eq!(snapshot["envelopes"][4]["security"]["signed"], false);
    site.finish().await;
}

#[tokio::test]
async fn d02_a_signature_counts_only_if_the_key_of_its_senders_session_made_it() {
    let site = Site::new().await;
    site.report().await;
    let (own, other) = (SecretKey::generate(), SecretKey::generate());
    let registration = with(session("s", "w"), json!({ "answer_public_key": own.public() }));
    site.holder("ann").post("/v0/agents/sessions/register", &registration).await.ok();
    let signed = |mut envelope: Value, key: &SecretKey| -> Value {
        envelope["security"]["scheme"] = json!("ed25519");
        Envelope::decode(&envelope.to_string()).unwrap().sign(key).unwrap().text().parse().unwrap()
    };
    let note = |id| envelope(id, "w", "request");
    site.append(&signed(note("good"), &own)).await.ok();
    site.append(&signed(note("foreign"), &other)).await.ok();
    site.append(&with(signed(note("changed"), &own), json!({ "payload": 1 }))).await.ok();
    let accepted =
        json!({ "accepted_envelope": signed(reply("l", "w", "task.accepted", "m1"), &own) });
    let ann = site.holder("ann");
    ann.post("/v0/workers/claim", &with(claim("w", "m1", "l"), accepted)).await.ok();
    let result = signed(reply("r", "w", "task.result.final", "m1"), &own);
    let request = json!({ "worker_id": "w", "result_envelope": result });
    ann.post("/v0/workers/leases/l/complete", &request).await.ok();
    assert_eq!(site.snapshot().await["unsigned"], json!(["m1", "foreign", "changed"]));
    site.finish().await;
}

#[tokio::test]
async fn d03_a_token_reaches_only_its_own_workers_and_threads() {
    let site = Site::new().await;
    let (ann, bob) = (site.holder("ann"), site.holder("bob"));
    site.report().await;
    let sha256 = site.ops.upload("a", "aGk=").await.ok()["manifest"]["sha256"].take();
    let download = format!("/v0/artifacts/{}", sha256.as_str().unwrap());
    ann.claim("w1", "m1", "l1").await.ok();
    assert_eq!(ann.get(&download).await.ok()["body_base64"], "aGk=");
    bob.poll("w1", &[]).await.fails(403, "another");
    bob.result("complete", "w1", "l1", "r").await.fails(403, "another");
    bob.get("/v0/threads/t/watch").await.fails(403, "worked in");
    bob.get(&download).await.fails(403, "worked in");
    bob.upload("b", "aGk=").await.fails(403, "worked in");
    let _ada = site.native("ada").await;
    site.append(&envelope("m2", "ada", "request")).await.fails(403, "a key owns");
    let door = transport(site.address, |settings| settings.worker_token = Some("bob".into()));
    let streamed = Client::connect(door, Identity::generate("sly")).await.unwrap();
    assert!(Threads::new(streamed.clone()).thread("t").case().await.is_err());
    assert!(Threads::new(streamed).watch(0).read().await.unwrap().is_empty());
    site.finish().await;
}

#[tokio::test]
async fn d04_promotions_at_once_and_a_caller_that_leaves_make_one_request() {
    let site = Site::new().await;
    site.report().await;
    let (one, other) = tokio::join!(site.promote("p", json!({})), site.promote("p", json!({})));
    assert_eq!(one.status + other.status, 201 + 200);
    tokio::select! {
        reply = site.promote("slow", json!({})) => panic!("{reply:?}"),
        () = until(async || site.orders().len() == 2) => {}
    }
    assert_eq!(site.snapshot().await["pending_promotions"][0]["status"], "pending");
    let work_order =
        WorkOrderRef { project: "slow".into(), id: 7, title: "t".into(), url: "".into() };
    let receipt = Receipt { promotion: site.orders()[1].promotion, work_order };
    let thread = Threads::new(site.operator.clone()).thread("t");
    assert!(!thread.submit(&receipt).await.unwrap().duplicate);
    assert!(thread.submit(&receipt).await.unwrap().duplicate);
    assert_eq!(site.promote("slow", json!({})).await.ok()["canonical"]["id"], 7);
    assert_eq!(site.orders().len(), 2);
    site.finish().await;
}

#[tokio::test]
async fn d05_any_open_thread_can_be_promoted_and_finished() {
    let site = Site::new().await;
    let reported = with(thread("t"), json!({ "status": "reported", "evidence": [artifact()] }));
    site.ops.post("/v0/threads", &reported).await.ok();
    site.promote("p", json!({ "missing_info": ["logs"] })).await.fails(400, "missing_info");
    site.promote("down", json!({})).await.fails(502, "it is down");
    let snapshot = site.snapshot().await;
    assert_eq!(
        (&snapshot["thread"]["status"], &snapshot["pending_promotions"][0]["status"]),
        (&json!("reported"), &json!("failed"))
    );
    assert_eq!(
        site.promote("p", json!({})).await.ok()["snapshot"]["thread"]["status"],
        "ready_for_work_order"
    );
    let done = site.ops.post("/v0/threads/t/status", &json!({ "status": "done" })).await;
    assert_eq!(done.ok()["status"], "done");
    site.finish().await;
}

#[tokio::test]
async fn d06_a_diagnosis_can_be_corrected_and_its_ids_cannot_be_taken() {
    let site = Site::new().await;
    site.report().await;
    site.append(&task("msg_diagnosis_2314b9d576b83e3e")).await.fails(400, "kept for promotions");
    assert_eq!(site.promote("loud", json!({})).await.status, 201);
    assert_eq!(site.promote("loud", json!({})).await.status, 200);
    let corrected = site.promote("loud", json!({ "likely_cause": "A cast" })).await;
    assert_eq!(corrected.status, 201);
    let ids = strings(&corrected.json["snapshot"]["envelopes"], "/message_id");
    assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), 5);
    assert_eq!(site.orders()[1].corrects.as_ref().map(|earlier| earlier.id), Some(9001));
    let capsule = site.ops.get("/v0/threads/t/recovery").await.ok();
    assert_eq!(capsule["verified_diagnosis"]["likely_cause"], "A cast");
    site.finish().await;
}

#[tokio::test]
async fn d07_nothing_unverified_reaches_the_capsule() {
    let site = Site::new().await;
    site.report().await;
    site.ops.upload("a", "U0VDUkVU").await.ok();
    let result = ruling_out(reply("r", "w", "task.result.final", "m1"), "SECRET of a worker");
    site.ops.claim("w", "m1", "l").await.ok();
    let request = json!({ "worker_id": "w", "result_envelope": result });
    site.ops.post("/v0/workers/leases/l/complete", &request).await.ok();
    let thread = site.keyed("ada").await.thread("t");
    let mut claim =
        thread.message("request", &json!({ "facts": [{ "state": "rejected", "text": "SECRET" }] }));
    claim.trace.verified = true;
    thread.post(claim).await.unwrap();
    site.append(&question("q", "w", "2026-07-01T09:21:00Z")).await.ok();
    site.promote("p", json!({ "evidence_ids": ["a"] })).await.ok();
    let guess = with(diagnosis(), json!({ "problem": "SECRET guess" }));
    thread.diagnose(serde_json::from_value(guess).unwrap()).await.unwrap();
    let capsule = site.ops.get("/v0/threads/t/recovery").await;
    for text in [&capsule.text, Json::of(&thread.recover().await.unwrap()).text()] {
        assert!(text.contains("Nightly export"));
        assert!(
            !["SECRET", "U0VDUkVU", "file ends early"].iter().any(|leak| text.contains(leak)),
            "{text}"
        );
    }
    assert_eq!(capsule.json["missing_info_resolution"]["status"], "unresolved");
    site.finish().await;
}

#[tokio::test]
async fn d08_a_claim_must_match_and_approval_restricts() {
    let site = Site::new().await;
    let ann = site.holder("ann");
    site.report().await;
    site.append(&with(task("own"), json!({ "to": ["w1"] }))).await.ok();
    ann.claim("w2", "own", "l0").await.fails(403, "is for w1");
    ann.claim("w1", "m1", "l1").await.ok();
    let result = with(
        reply("r", "w1", "task.result.final", "m1"),
        json!({ "payload": { "tools_used": ["Go Test", "gotest"] } }),
    );
    ann.post(
        "/v0/workers/leases/l1/complete",
        &json!({ "worker_id": "w1", "result_envelope": result }),
    )
    .await
    .ok();
    site.append(&with(task("m2"), json!({ "capability": "go-testing" }))).await.ok();
    assert_eq!(ann.poll("w2", &["go-testing"]).await.ok()["status"], "available");
    let approve = "/v0/workers/w1/capabilities/go-testing/approve";
    let capability =
        site.ops.post(approve, &json!({ "approved_by": "lead" })).await.ok()["capability"].take();
    assert_eq!(
        (&capability["trust_level"], &capability["observation_count"]),
        (&json!("trusted"), &json!(1))
    );
    assert_eq!(ann.poll("w2", &["go-testing"]).await.ok()["status"], "idle");
    ann.claim("w2", "m2", "l2").await.fails(403, "approved");
    ann.claim("w1", "m2", "l2").await.ok();
    site.finish().await;
}

#[tokio::test]
async fn d09_a_lease_is_fenced_bounded_and_can_be_released_or_cancelled() {
    let site = Site::new().await;
    let ann = site.holder("ann");
    site.report().await;
    let endless = with(claim("w", "m1", "l0"), json!({ "lease_seconds": 1_000_000 }));
    ann.post("/v0/workers/claim", &endless).await.fails(400, "lease_seconds");
    ann.claim("w", "m1", "l1").await.ok();
    let stale = json!({ "worker_id": "w", "generation": 1 });
    ann.post("/v0/workers/leases/l1/renew", &stale).await.fails(409, "generation");
    ann.post("/v0/workers/leases/l1/release", &json!({ "worker_id": "w" })).await.ok();
    ann.claim("w", "m1", "l2").await.ok();
    site.append(&reply("c", "nullbot.eu", "task.cancel", "m1")).await.ok();
    ann.result("complete", "w", "l2", "r").await.fails(409, "cancelled");
    site.append(&task("m2")).await.ok();
    for hour in 10..20 {
        site.set_time(&format!("2100-01-01T{hour}:00:00Z"));
        ann.claim("w", "m2", &format!("try-{hour}")).await.ok();
    }
    site.set_time("2100-01-01T20:00:00Z");
    assert_eq!(ann.poll("w", &["triage"]).await.ok()["status"], "idle");
    ann.claim("w", "m2", "again").await.fails(409, "too many");
    site.finish().await;
}

#[tokio::test]
async fn d10_an_overdue_or_malformed_clarification_blocks_nothing() {
    let site = Site::new().await;
    site.set_time("2100-01-01T00:00:00Z");
    site.report().await;
    site.append(&envelope("q0", "w", "clarification.request")).await.fails(400, "deadline");
    site.append(&reply("a0", "w", "clarification.response", "q0")).await.fails(409, "no open");
    site.ops.claim("w", "m1", "l").await.ok();
    let ask = async |id, deadline| {
        let request = json!({ "worker_id": "w", "request_envelope": question(id, "w", deadline) });
        site.ops.post("/v0/workers/leases/l/clarifications/request", &request).await
    };
    ask("q1", "2100-01-01T00:01:00Z").await.ok();
    ask("q2", "2100-01-01T00:02:00Z").await.fails(409, "still open");
    site.ops.result("complete", "w", "l", "r").await.fails(409, "unanswered");
    site.set_time("2100-01-01T00:01:01Z");
    ask("q2", "2100-01-01T00:02:00Z").await.ok();
    site.set_time("2100-01-01T00:02:01Z");
    site.ops.result("complete", "w", "l", "r").await.ok();
    let answer = json!({ "response_envelope": reply("a", "pat", "clarification.response", "q2") });
    site.ops.post("/v0/threads/t/clarifications/response", &answer).await.ok();
    site.finish().await;
}

#[tokio::test]
async fn d11_a_watch_outlasts_promotions_and_the_first_of_several_results() {
    let site = Site::new().await;
    site.report().await;
    site.append(&task("m2")).await.ok();
    let work = async {
        site.promote("p", json!({})).await.ok();
        site.ops.claim("w", "m1", "l").await.ok();
        site.ops.result("complete", "w", "l", "r").await.ok();
        site.ops.claim("w", "m2", "l2").await.ok();
        let request = json!({ "worker_id": "w", "result_envelope": reply("r2", "w", "task.result.final", "m2") });
        site.ops.post("/v0/workers/leases/l2/complete", &request).await.ok();
    };
    let (stream, ()) = tokio::join!(soon(site.ops.get("/v0/threads/t/watch")), work);
    let seen = events(&stream);
    assert!(
        seen.contains(&"thread.transitioned") && seen.contains(&"work_order.create"),
        "{seen:?}"
    );
    let task = ["task.accepted", "worker.lease", "task.result.final", "worker.lease"];
    assert!(seen.ends_with(&[task, task].concat()), "{seen:?}");
    let third_last = stream.text.lines().filter_map(|line| line.strip_prefix("id: ")).nth_back(2);
    let resumed = site.ops.clone().header("last-event-id", third_last.unwrap());
    assert_eq!(events(&soon(resumed.get("/v0/threads/t/watch")).await), task[2..]);
    site.finish().await;
}

#[tokio::test]
async fn d12_a_repeated_artifact_id_breaks_no_thread() {
    let site = Site::new().await;
    let twice = with(
        intake("t"),
        json!({ "thread": with(thread("t"), json!({ "evidence": [artifact()] })) }),
    );
    site.ops.post("/v0/intake/nullbot", &twice).await.fails(400, "duplicate");
    site.report().await;
    let (one, other) = tokio::join!(site.ops.upload("a", "b25l"), site.ops.upload("a", "dHdv"));
    assert_eq!(one.status + other.status, 201 + 409);
    assert_eq!(
        strings(&site.snapshot().await["thread"]["evidence"], "/artifact_id"),
        ["art_log", "a"]
    );
    site.finish().await;
}

/// The rules' rows in memory, counting the rows and the bytes that are read.
#[derive(Default)]
struct Counted(std::collections::BTreeMap<String, Json>, std::cell::Cell<(usize, usize)>, Registry);

impl Counted {
    fn count(&self, row: &Json) -> Json {
        self.1.update(|(rows, bytes)| (rows + 1, bytes + row.text().len()));
        row.clone()
    }
}

impl Store for Counted {
    fn get(&self, key: &str) -> Outcome<Option<Json>> {
        Ok(self.0.get(key).map(|row| self.count(row)))
    }

    fn between(&self, after: &str, before: &str, limit: usize) -> Outcome<Vec<(String, Json)>> {
        let rows = self.0.range(format!("{after}\0")..before.into()).take(limit);
        Ok(rows.map(|(key, row)| (key.clone(), self.count(row))).collect())
    }

    fn lease(&self, _: &str) -> Outcome<Option<hivebus_protocol::work::Lease>> {
        Ok(None)
    }

    fn registry(&self) -> &Registry {
        &self.2
    }
}

#[test]
fn d13_append_poll_claim_and_watch_read_as_much_of_a_long_thread_as_of_a_short_one() {
    use hivebus_contracts::case::{Actor, Opened, Posted};
    let (by, now) = (Actor::token("nullbot.eu", "ops", true), NOW.parse().unwrap());
    let posted = |envelope: Value, work: Value| -> Posted {
        serde_json::from_str(&json!({ "envelope": envelope, "work": work }).to_string()).unwrap()
    };
    let cost = |tasks: u64| {
        let mut store = Counted::default();
        let mut desk = Desk::new(&store, 10_000, now);
        desk.submit(&by, "t", Opened { thread: serde_json::from_value(thread("t")).unwrap() })
            .unwrap();
        for n in 1000..1000 + tasks {
            desk.submit(&by, "t", posted(task(&format!("m{n}")), Value::Null)).unwrap();
        }
        let rows = desk.finish().rows.into_iter().filter_map(|(key, row)| Some((key, row?)));
        store = Counted(rows.collect(), Default::default(), Registry::default());
        let mut desk = Desk::new(&store, 20_000, now);
        desk.submit(&by, "t", posted(task("new"), Value::Null)).unwrap();
        let mut desk = Desk::new(&store, 20_000, now);
        desk.poll(&by, &["triage".into()]).unwrap();
        assert_eq!(desk.entries("t", 10_000 + tasks).unwrap().len(), 1);
        let accepted = reply("l", "nullbot.eu", "task.accepted", "m1000");
        desk.submit(&by, "t", posted(accepted, json!({ "claim": { "seconds": 0 } }))).unwrap();
        store.1.get()
    };
    assert_eq!(cost(10), cost(1000));
}

#[tokio::test]
async fn d14_tiers_are_enforced_on_request_and_bodies_are_bounded() {
    let site = Site::start(tempfile::tempdir().unwrap(), tokens(), true).await;
    let big = with(artifact(), json!({ "size_bytes": (8 << 20) + 1 }));
    site.ops.post("/v0/threads", &with(thread("t"), json!({ "evidence": [big] }))).await.ok();
    site.append(&task("m")).await.fails(400, "security.signed");
    let flags = json!({ "trace": { "correlation_id": "t", "verified": true }, "security": { "scheme": "x", "nonce": "n", "signed": true } });
    let flagged = |changes| with(with(task("m"), flags.clone()), changes);
    site.append(&flagged(json!({ "to": ["a", "b", "c", "d", "e"] })))
        .await
        .fails(400, "recipients");
    site.append(&flagged(json!({ "artifact_ids": ["art_log"] })))
        .await
        .fails(400, "bytes of artifacts");
    site.append(&flagged(json!({ "payload": "x".repeat(1 << 20) }))).await.fails(400, "limit");
    site.append(&flagged(json!({ "to": ["a", "b", "c", "d"] }))).await.ok();
    site.finish().await;
}

#[tokio::test]
async fn d15_every_retry_gets_the_first_answer_and_stores_nothing() {
    let site = Site::new().await;
    let dispatch =
        json!({ "signal": "[hivebus] w9 fix it", "sender": { "id": "pat", "session_id": "s" } });
    let round = async || {
        let replies = [
            site.ops.post("/v0/threads", &thread("u")).await,
            site.ops.post("/v0/intake/nullbot", &intake("t")).await,
            site.append(&task("m2")).await,
            site.ops.claim("w", "m1", "l").await,
            site.ops.upload("a", "aGk=").await,
            site.ops.result("partial", "w", "l", "p").await,
            site.ops.result("complete", "w", "l", "r").await,
            site.ops.post("/v0/dispatch", &dispatch).await,
        ];
        (replies.map(|reply| reply.status), site.state().await)
    };
    let first = round().await;
    assert_eq!(first.0, [201, 201, 202, 202, 201, 202, 200, 201]);
    assert_eq!(round().await, first);
    site.append(&with(task("m2"), json!({ "payload": 1 }))).await.fails(409, "message_id");
    site.finish().await;
}

#[tokio::test]
async fn d16_bytes_are_kept_only_once_accepted_and_are_checked_on_read() {
    let site = Site::new().await;
    let (dir, digest) = (site.bus.layout().artifacts(), Digest::of(b"hi").to_string());
    let described = with(artifact(), json!({ "sha256": digest, "size_bytes": 2 }));
    site.ops.post("/v0/threads", &with(thread("t"), json!({ "evidence": [described] }))).await.ok();
    assert_eq!(site.snapshot().await["absent_artifacts"], json!(["art_log"]));
    site.ops.upload(" ", "aGk=").await.fails(400, "artifact_id");
    assert!(
        !dir.join(&digest).exists() && fs::read_dir(dir.join("incoming")).unwrap().count() == 0
    );
    site.ops.upload("art_log", "aGk=").await.ok();
    assert!(site.snapshot().await["absent_artifacts"].is_null());
    let wrong = with(artifact(), json!({ "sha256": digest }));
    site.ops
        .post("/v0/threads", &with(thread("u"), json!({ "evidence": [wrong] })))
        .await
        .fails(400, "size_bytes");
    fs::write(dir.join(&digest), "ho").unwrap();
    site.ops.get(&format!("/v0/artifacts/{digest}")).await.fails(500, "damaged");
    site.ops.upload("art_log", "aGk=").await.ok();
    site.ops.get(&format!("/v0/artifacts/{digest}")).await.ok();
    site.finish().await;
}

#[tokio::test]
async fn d17_bad_input_is_never_the_servers_fault() {
    let site = Site::new().await;
    site.report().await;
    let early = with(thread("u"), json!({ "updated_at": "2020-01-01T00:00:00Z" }));
    site.ops.post("/v0/threads", &early).await.fails(400, "updated_at");
    for (changes, cause) in [
        (json!({ "to": [" "] }), "empty"),
        (json!({ "artifact_ids": [""] }), "empty"),
        (json!({ "scope": "broadcast", "recipient": "x" }), "recipient"),
        (json!({ "reply_target": "x" }), "reply_target"),
        (json!({ "collection_policy": "first" }), "collection_policy"),
        (json!({ "type": "made.up" }), "unsupported"),
        (json!({ "type": "nr.run.failed" }), "unknown field"),
        (json!({ "trace": { "extra": 1 } }), "unknown field"),
        (json!({ "sent_at": "soon" }), "RFC 3339"),
    ] {
        site.append(&with(task("m2"), changes)).await.fails(400, cause);
    }
    site.ops.claim("w", "m1", "l").await.ok();
    site.ops.result("partial", "w", "l", "m1").await.fails(409, "message_id");
    site.finish().await;
}

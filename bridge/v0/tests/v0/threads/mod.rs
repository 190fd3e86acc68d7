//! Threads, over HTTP and for keyed clients.

mod defects;
mod example;
mod import;
mod keyed;
mod routes;

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use hivebus_client::{Client, Identity};
use hivebus_contracts::case::{Failure, Receipt, WorkOrderRef};
use hivebus_contracts::role;
use hivebus_rules::{Docket, Order};
use hivebus_threads::Threads;
use hivebus_v0::{Auth, ThreadRules};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::support::*;

const NOW: &str = "2026-07-01T09:30:00Z";
const LOG_SHA256: &str = "4c014aa56496b22975d67f8ca5e0bcc726c9087b04ed508a9470dcf652e0d649";

/// A bus with the rules of threads, its door, and a ledger's bridge.
struct Site {
    fixture: Fixture,
    /// An operator's token.
    ops: Caller,
    operator: Client,
    /// What the bridge was asked for. It fails the project `down`, and never answers for `slow`.
    orders: Arc<Mutex<Vec<Order>>>,
    bridge: JoinHandle<Option<()>>,
}

impl Site {
    async fn new() -> Self {
        Self::start(tempfile::tempdir().unwrap(), tokens(), false).await
    }

    async fn start(dir: TempDir, auth: Auth, enforce_tiers: bool) -> Self {
        let fixture = Fixture::start(dir, auth, |config, options| {
            options.threads = ThreadRules { enforce_tiers };
            config.judge = Some(Arc::new(options.threads));
        });
        let fixture = fixture.await;
        let identity = Identity::open(&fixture.bus.layout().operator_key()).unwrap().unwrap();
        let operator = Client::connect(fixture.bus.clone(), identity).await.unwrap();
        let ledger = fixture.native(&format!("ledger-{}", operator.bus().epoch)).await;
        operator.grant(ledger.key(), role::LEDGER, &[""; 0], &[""; 0]).await.unwrap();
        let orders = Arc::default();
        let bridge = tokio::spawn(bridge(Threads::new(ledger), Arc::clone(&orders)));
        Self { ops: fixture.holder("ops"), fixture, operator, orders, bridge }
    }

    async fn keyed(&self, name: &str) -> Threads {
        Threads::new(self.native(name).await)
    }

    async fn verifier(&self, name: &str) -> Threads {
        let client = self.native(name).await;
        self.operator.grant(client.key(), role::VERIFIER, &[""; 0], &[""; 0]).await.unwrap();
        Threads::new(client)
    }

    /// The thread `t`, with the evidence `art_log` and the task `m1` for the capability `triage`.
    async fn report(&self) {
        self.ops.post("/v0/intake/nullbot", &intake("t")).await.ok();
    }

    async fn append(&self, envelope: &Value) -> Reply {
        self.ops.post("/v0/threads/t/messages", envelope).await
    }

    async fn promote(&self, project: &str, changes: Value) -> Reply {
        let diagnosis = with(diagnosis(), changes);
        let request = json!({ "requested_by": "agent.ada", "workledger_project": project, "diagnosis": diagnosis });
        self.ops.post("/v0/threads/t/promote", &request).await
    }

    async fn snapshot(&self) -> Value {
        self.ops.get("/v0/threads/t").await.ok()
    }

    /// The length of the log, and every row that the rules keep.
    async fn state(&self) -> String {
        let state = self.bus.transact(|bus| Ok((bus.head(), bus.rows("", "~", usize::MAX)?)));
        format!("{:?}", state.await.unwrap())
    }

    fn orders(&self) -> Vec<Order> {
        self.orders.lock().unwrap().clone()
    }

    /// Shuts everything down, and audits the log.
    async fn finish(self) {
        self.bridge.abort();
        self.fixture.finish().await;
    }
}

impl Deref for Site {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

async fn bridge(threads: Threads, orders: Arc<Mutex<Vec<Order>>>) -> Option<()> {
    let (mut docket, mut watch) = (Docket::default(), threads.watch(0));
    loop {
        for record in watch.wait().await.ok()? {
            let Some(order) = docket.apply(&record).map(Result::unwrap) else { continue };
            orders.lock().unwrap().push(order.clone());
            let (thread, promotion) = (threads.thread(record.thread), order.promotion);
            let (project, title) = (order.draft.workledger_project, order.draft.title);
            // After a restore, the promotions that it reads again have had their reply.
            _ = match project.as_str() {
                "slow" => continue,
                "down" => thread.submit(&Failure { promotion, reason: "it is down".into() }).await,
                _ => {
                    let title = if project == "loud" { title.to_uppercase() } else { title };
                    let work_order = WorkOrderRef { project, id: 9001, title, url: String::new() };
                    thread.submit(&Receipt { promotion, work_order }).await
                }
            };
        }
    }
}

impl Caller {
    async fn poll(&self, worker: &str, capabilities: &[&str]) -> Reply {
        self.post("/v0/workers/poll", &json!({ "worker_id": worker, "capabilities": capabilities }))
            .await
    }

    async fn claim(&self, worker: &str, task: &str, lease: &str) -> Reply {
        self.post("/v0/workers/claim", &claim(worker, task, lease)).await
    }

    /// Sends the result `id` for the task `m1` by the route `partial` or `complete`.
    async fn result(&self, route: &str, worker: &str, lease: &str, id: &str) -> Reply {
        let kind = if route == "partial" { "task.result.partial" } else { "task.result.final" };
        let request =
            json!({ "worker_id": worker, "result_envelope": reply(id, worker, kind, "m1") });
        self.post(&format!("/v0/workers/leases/{lease}/{route}"), &request).await
    }

    async fn upload(&self, id: &str, base64: &str) -> Reply {
        let request =
            json!({ "artifact_id": id, "name": "a.txt", "kind": "log", "body_base64": base64 });
        self.post("/v0/threads/t/artifacts", &request).await
    }
}

fn thread(id: &str) -> Value {
    json!({
        "thread_id": id, "title": "Export is cut short", "status": "investigating",
        "customer_tier": "free", "source": "nullbot",
        "participants": [{ "id": "nullbot.eu", "kind": "collector", "service": { "service_name": "nullbot" } }],
        "created_at": "2026-07-01T09:00:00Z", "updated_at": "2026-07-01T09:00:00Z",
    })
}

fn artifact() -> Value {
    json!({
        "artifact_id": "art_log", "name": "export.log", "kind": "log",
        "uri": format!("artifact://sha256/{LOG_SHA256}"), "sha256": LOG_SHA256,
        "size_bytes": 12, "content_type": "text/plain", "redacted": false,
    })
}

fn intake(id: &str) -> Value {
    let task = with(task("m1"), json!({ "thread_id": id, "artifact_ids": ["art_log"] }));
    json!({ "thread": thread(id), "artifacts": [artifact()], "initial_task": task })
}

fn envelope(id: &str, from: &str, kind: &str) -> Value {
    json!({
        "message_id": id, "thread_id": "t", "from": from, "type": kind, "capability": "triage",
        "payload": { "symptom": "file ends early" }, "sent_at": "2026-07-01T09:20:00Z",
        "idempotency_key": format!("key-{id}"), "trace": { "correlation_id": "t", "verified": false },
        "security": { "scheme": "none", "nonce": "n", "signed": false },
    })
}

fn task(id: &str) -> Value {
    envelope(id, "nullbot.eu", "task.request")
}

fn reply(id: &str, from: &str, kind: &str, to: &str) -> Value {
    with(envelope(id, from, kind), json!({ "reply_to": to }))
}

fn question(id: &str, from: &str, deadline: &str) -> Value {
    with(reply(id, from, "clarification.request", "m1"), json!({ "deadline": deadline }))
}

fn claim(worker: &str, task: &str, lease: &str) -> Value {
    let accepted = reply(lease, worker, "task.accepted", task);
    json!({ "worker_id": worker, "task_message_id": task, "accepted_envelope": accepted })
}

/// `envelope`, flagged as verified, and ruling out `text`.
fn ruling_out(envelope: Value, text: &str) -> Value {
    let trace = json!({ "correlation_id": "t", "verified": true, "promotion_status": "pending" });
    with(
        envelope,
        json!({ "trace": trace, "payload": { "facts": [{ "state": "rejected", "text": text }] } }),
    )
}

fn diagnosis() -> Value {
    json!({
        "problem": "Nightly export stops at 2 GiB", "likely_cause": "File offset held in 32 bits",
        "proposed_remediation": ["Widen the offset to 64 bits"], "evidence_ids": ["art_log"],
        "confidence": "high", "verified": true,
    })
}

/// The names of the events in a stream that has ended.
fn events(stream: &Reply) -> Vec<&str> {
    stream.text.lines().filter_map(|line| line.strip_prefix("event: ")).collect()
}

//! Steps that the cases on threads share. A case has one thread, and in it one task.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::probe::Probe;
use super::reply::{Body, Reply};
use super::routes::Route;
use super::routes::threads::{APPEND, CLAIM, COMPLETE, CREATE, POLL, THREAD, UPLOAD};
use super::steps::Changed;
use super::{Checked, Stop};
use crate::report::difference;
use crate::shape::{items, text};

/// The type after which a case stops watching, since some servers then end the stream.
pub(super) const FINAL: &str = "task.result.final";

impl Probe {
    /// Posts to a route whose path holds the id of `name`.
    pub async fn post_to(&self, route: &'static Route, name: &str, body: &Value) -> Checked<Reply> {
        self.make(self.call(route, &self.id(name), Some(body))).await
    }

    /// The case's thread, with only the fields that it must have.
    pub fn thread(&self) -> Value {
        let collector = json!({"id": self.id("nullbot"), "kind": "collector", "service": {"service_name": "n"}});
        let began = self.now().whole_seconds() - std::time::Duration::from_secs(60);
        json!({
            "thread_id": self.id("thread"),
            "title": "Conformance check",
            "status": "investigating",
            "customer_tier": "free",
            "source": "nullbot",
            "participants": [collector],
            "created_at": began,
            "updated_at": began,
        })
    }

    /// An envelope from the collector to the worker `ann`. No worker of another's is offered it.
    pub fn envelope(&self, name: &str, kind: &str) -> Value {
        json!({
            "message_id": self.id(name),
            "thread_id": self.id("thread"),
            "from": self.id("nullbot"),
            "to": [self.id("ann")],
            "type": kind,
            "payload": {"note": name},
            "sent_at": self.now(),
            "idempotency_key": format!("key-{name}"),
            "trace": {"correlation_id": self.id("thread"), "verified": false},
            "security": {"scheme": "none", "nonce": name, "signed": false},
        })
    }

    /// A request from `worker` that holds, as `field`, an envelope about the task.
    pub fn by_worker(&self, worker: &str, field: &str, name: &str, kind: &str) -> Value {
        let (worker, to, task) = (self.id(worker), self.id("nullbot"), self.id("task"));
        let envelope =
            self.envelope(name, kind).with(json!({"from": worker, "to": [to], "reply_to": task}));
        json!({"worker_id": worker, field: envelope})
    }

    pub async fn open(&self) -> Checked<Body> {
        self.post(&CREATE, &self.thread()).await?.accepted()
    }

    pub async fn append(&self, envelope: &Value) -> Checked<Reply> {
        self.post_to(&APPEND, "thread", envelope).await
    }

    /// Opens the thread with a task for the workers `ann`, `bob`, `cy` and `di`.
    pub async fn open_task(&self) -> Checked {
        self.open().await?;
        let workers = ["ann", "bob", "cy", "di"].map(|worker| self.id(worker));
        let task = self.envelope("task", "task.request").with(json!({"to": workers}));
        self.append(&task).await?.accepted().map(drop)
    }

    /// A claim on the task. The lease is named after the worker: `ann-lease`.
    pub fn claim_by(&self, worker: &str) -> Value {
        self.by_worker(worker, "accepted_envelope", &format!("{worker}-lease"), "task.accepted")
            .with(json!({"task_message_id": self.id("task")}))
    }

    /// Opens the thread with a task that `ann` holds.
    pub async fn open_claimed(&self) -> Checked<Body> {
        self.open_task().await?;
        self.post(&CLAIM, &self.claim_by("ann")).await?.accepted()
    }

    /// Has `worker` end its lease with the envelope `result`.
    pub async fn complete(&self, worker: &str) -> Checked<Reply> {
        let result = self.by_worker(worker, "result_envelope", "result", FINAL);
        self.post_to(&COMPLETE, &format!("{worker}-lease"), &result).await
    }

    pub async fn poll(&self, worker: &str) -> Checked<Body> {
        self.post(&POLL, &json!({"worker_id": self.id(worker)})).await?.accepted()
    }

    /// Uploads `bytes` to the thread as the artifact `log`.
    pub async fn upload(&self, bytes: &[u8], changes: Value) -> Checked<Reply> {
        let body = STANDARD.encode(bytes);
        let request =
            json!({"artifact_id": "log", "name": "a.log", "kind": "log", "body_base64": body});
        self.post_to(&UPLOAD, "thread", &request.with(changes)).await
    }

    pub async fn snapshot(&self) -> Checked<Body> {
        self.get(&THREAD, &self.id("thread")).await?.accepted()
    }

    /// Requires the thread to hold just these envelopes, in this order.
    pub async fn thread_holds(&self, names: &[&str]) -> Checked {
        let (snapshot, prefix) = (self.snapshot().await?, self.id(""));
        let ids = items(&snapshot["envelopes"]).iter().map(|it| text(&it["message_id"]));
        let found: Vec<_> = ids.map(|id| id.strip_prefix(&prefix).unwrap_or(id)).collect();
        let problem = difference("the thread", &format!("{found:?}"), &format!("{names:?}"));
        problem.map_or(Ok(()), |problem| Err(Stop::Failed(problem)))
    }

    /// Requires the thread never to have been stored.
    pub async fn has_no_thread(&self) -> Checked {
        self.get(&THREAD, &self.id("thread")).await?.refused(404, "")
    }
}

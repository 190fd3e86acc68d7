//! A thread that is ready to promote, driven by a client that never starts a bus.

use hivebus_client::{Client, Identity, UnixSocket, now};
use hivebus_contracts::case::{Declared, Diagnosis, Opened, Promotion, Proposal, Verification};
use hivebus_protocol::{Digest, Filter, Payload};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::world::{World, eventually};

pub struct Case {
    thread: String,
    operator: Client,
    runtime: Runtime,
}

impl Case {
    /// Connects as the operator.
    pub fn join(world: &World, thread: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let key = Identity::open(&world.path(".hivebus/bus.operator.key")).unwrap().unwrap();
        let operator =
            runtime.block_on(Client::connect(UnixSocket(world.home().socket()), key)).unwrap();
        Self { thread: thread.into(), operator, runtime }
    }

    /// Opens a thread with one piece of evidence.
    pub fn open(world: &World, thread: &str) -> Self {
        let case = Self::join(world, thread);
        case.send(&Opened {
            thread: from(json!({
                "thread_id": thread, "title": "Export is cut short", "status": "reported",
                "customer_tier": "free", "source": "nullbot", "created_at": now(), "updated_at": now(),
                "participants": [{ "id": "nullbot", "kind": "collector", "service": { "service_name": "nullbot" } }],
            })),
        });
        case.send(&Declared(from(json!({
            "artifact_id": "art_log", "name": "export.log", "kind": "log", "uri": "file:///export.log",
            "sha256": Digest::of(b"log"), "size_bytes": 3, "content_type": "text/plain",
        }))));
        case
    }

    /// Proposes and verifies a diagnosis, and returns the request to promote it.
    pub fn diagnose(&self, remedy: &str) -> Promotion {
        let diagnosis: Diagnosis = from(json!({
            "problem": "Nightly export stops at 2 GiB", "likely_cause": "File offset held in 32 bits",
            "proposed_remediation": [remedy], "evidence_ids": ["art_log"], "confidence": "high",
        }));
        let sha256 = diagnosis.digest();
        let diagnosis = self.send(&Proposal { diagnosis });
        self.send(&Verification { diagnosis, sha256 });
        Promotion { diagnosis, workledger_project: "reports".into(), optional_sync_targets: vec![] }
    }

    /// Returns the entry.
    pub fn send(&self, event: &impl Payload) -> u64 {
        let envelope = self.operator.envelope(event).in_thread(&self.thread);
        self.runtime.block_on(self.operator.send(envelope)).unwrap().seq
    }

    /// Waits until the keeper has finished with every promotion, and returns the thread's replies.
    pub fn replies(&self) -> Vec<Value> {
        let all = |kind| self.read(Filter::types([kind])).len();
        eventually("every promotion has its outcome", || {
            let (promotions, intents) = (all("case.promotion"), all("participant.intent"));
            (intents >= promotions && all("participant.outcome") == intents).then_some(())
        });
        let types = Filter::types(["case.receipt", "case.failure"]);
        self.read(Filter { thread: Some(self.thread.clone()), ..types })
    }

    /// Checks that the thread's only reply is a receipt for this work order.
    #[track_caller]
    pub fn has_one_receipt(&self, id: u64) {
        let ids: Vec<_> =
            self.replies().iter().map(|reply| reply["work_order"]["id"].clone()).collect();
        assert_eq!(ids, [id], "{:?}", self.replies());
    }

    fn read(&self, filter: Filter) -> Vec<Value> {
        let (entries, _) = self.runtime.block_on(self.operator.tail(filter, usize::MAX)).unwrap();
        entries.iter().map(|entry| entry.verify().unwrap().payload.parse().unwrap()).collect()
    }
}

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

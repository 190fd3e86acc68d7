//! Reading a thread's records, a page to a transaction, and v0's snapshot of them.

use std::sync::Arc;

use hivebus_contracts::case::{Actor, Event, LeaseReceipt, Thread};
use hivebus_protocol::{Entry, Envelope, Refusal, Time, limits};
use hivebus_rules::{Attempt, Case, Record};
use hivebus_server::gateway::{Failure, Transaction};
use schemars::JsonSchema;
use serde::Serialize;

use super::sent::Sent;
use crate::ThreadRules;
use crate::door::call::Call;
use crate::door::problem::Problem;

/// A whole thread.
#[derive(Serialize, JsonSchema)]
pub(super) struct Snapshot {
    thread: Thread,
    /// In the order of the log, or null if there are none.
    envelopes: Option<Vec<Sent>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pending_promotions: Vec<Pending>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lease_receipts: Vec<LeaseReceipt>,
    /// The envelopes that no key of their sender's signed, whatever they say of themselves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unsigned: Vec<String>,
    /// The evidence that was only described, so that the bus cannot vouch for its digest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    absent_artifacts: Vec<String>,
}

/// A promotion that has no work order yet.
#[derive(Serialize, JsonSchema)]
struct Pending {
    pending_message_id: String,
    envelope: Sent,
    /// `pending` or `failed`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<String>,
    #[schemars(with = "String")]
    updated_at: Time,
}

/// Some entries of a thread, each with its author. They are decoded off the writer's thread.
pub(super) struct Page(Vec<(Arc<Entry>, Actor)>);

pub(super) async fn get(call: Call) -> Result<Snapshot, Problem> {
    call.snapshot(&call.id).await
}

impl Page {
    pub(super) fn read(bus: &Transaction<'_>, thread: &str, after: u64) -> Result<Self, Failure> {
        let places = ThreadRules::read(bus, |desk| desk.entries(thread, after))?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for (seq, by) in places {
            let entry = bus.entry(seq)?;
            bytes += entry.body.size();
            entries.push((entry, by));
            if bytes >= limits::PAGE_BYTES {
                break;
            }
        }
        Ok(Self(entries))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn records(self) -> Result<Vec<Record>, Refusal> {
        let record = |(entry, by): (Arc<Entry>, Actor)| {
            let envelope = Envelope::decode(entry.body.text().unwrap_or_default())?;
            let event = Event::of(&envelope)?;
            Ok(Record { seq: entry.seq, at: entry.at, thread: envelope.thread_id, by, event })
        };
        self.0.into_iter().map(record).collect()
    }
}

impl Call {
    /// The thread as it stands now, however fast it grows meanwhile.
    pub(super) async fn history(&self, thread: &str) -> Result<(Case, Vec<Record>), Problem> {
        let id = thread.to_owned();
        let standing = self.transact(move |bus, _| {
            Ok((ThreadRules::read(bus, |desk| desk.case(&id))?, bus.head()))
        });
        let ((case, head), mut records) = (standing.await?, Vec::<Record>::new());
        loop {
            let (id, after) = (thread.to_owned(), records.last().map_or(0, |last| last.seq));
            let page = self.transact(move |bus, _| Page::read(bus, &id, after)).await?;
            let known = records.len();
            records.extend(page.records()?.into_iter().filter(|record| record.seq <= head));
            if records.len() == known {
                return Ok((case, records));
            }
        }
    }

    pub(super) async fn snapshot(&self, thread: &str) -> Result<Snapshot, Problem> {
        let (case, records) = self.history(thread).await?;
        let (mut envelopes, mut lease_receipts, mut unsigned) =
            (Vec::new(), Vec::new(), Vec::new());
        for Record { by, event, .. } in records {
            match event {
                Event::Posted(posted) => {
                    let signed = by.has_key() || by.session_key.is_some();
                    unsigned.extend((!signed).then(|| posted.envelope.message_id.clone()));
                    envelopes.push(Sent(posted.envelope));
                }
                Event::LeaseReceipt(receipt) => lease_receipts.push(*receipt),
                _ => {}
            }
        }
        let evidence = case.thread.evidence.iter().map(|artifact| artifact.artifact_id.clone());
        Ok(Snapshot {
            absent_artifacts: evidence.filter(|id| !case.held.contains_key(id)).collect(),
            pending_promotions: case.attempts.values().map(|own| pending(thread, own)).collect(),
            thread: case.thread,
            envelopes: Some(envelopes).filter(|envelopes| !envelopes.is_empty()),
            lease_receipts,
            unsigned,
        })
    }
}

fn pending(thread: &str, attempt: &Attempt) -> Pending {
    let (failed_at, failure_reason) = attempt.failure.clone().unzip();
    let status = if failed_at.is_some() { "failed" } else { "pending" };
    let envelope = attempt.envelope(thread, status);
    Pending {
        pending_message_id: format!("pending_{}", envelope.message_id),
        envelope: Sent(envelope),
        status,
        failure_reason,
        updated_at: failed_at.unwrap_or(attempt.requested_at),
    }
}

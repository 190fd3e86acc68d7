//! Decides on requests: the state, an actor, a request and the time give events or a refusal.
//!
//! The state is a sorted map that the host keeps, and a decision reads only a few of its rows, so
//! that it costs the same however long the thread is. A desk writes nothing: it hands its
//! [`Changes`] back, and dropping it instead undoes them.

mod leases;
mod messages;
mod promotion;
mod rows;
mod skills;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;

use std::collections::BTreeMap;

use hivebus_contracts::case::{Actor, Event};
use hivebus_protocol::{Code, Json, Refusal, Registry, Time, work};

pub use self::leases::{Lease, LeaseStatus};
pub use self::skills::{Capability, WORKERS_THREAD};
pub use self::tasks::{Offer, Task, TaskState};
pub use self::threads::{Listed, Listing, Manifest};
use crate::{Case, Record};

/// The state, as it stands before a request.
pub trait Store {
    /// The row with this key.
    fn get(&self, key: &str) -> Outcome<Option<Json>>;

    /// The first `limit` rows whose keys lie strictly between these two, in order.
    fn between(&self, after: &str, before: &str, limit: usize) -> Outcome<Vec<(String, Json)>>;

    /// The bus's latest lease on this resource, unless a restore or a release has voided it.
    fn lease(&self, resource: &str) -> Outcome<Option<work::Lease>>;

    /// Who owns each name, and holds each role.
    fn registry(&self) -> &Registry;
}

/// Why a request came to nothing.
#[derive(Debug)]
pub enum Fault {
    /// The rules say no.
    Refused(Refusal),
    /// The state cannot be read.
    Storage(String),
    /// The file that holds the state is damaged.
    Damaged(String),
}

/// What a desk gives.
pub type Outcome<T> = Result<T, Fault>;

/// One transaction's decisions.
pub struct Desk<'a> {
    store: &'a dyn Store,
    now: Time,
    head: u64,
    enforce_tiers: bool,
    changes: Changes,
}

/// What the host must store, all of it or none.
#[derive(Debug, Default)]
pub struct Changes {
    /// The next entries of the log. A request comes before what follows from it.
    pub records: Vec<Record>,
    /// Rows to replace, or with `None` to remove.
    pub rows: BTreeMap<String, Option<Json>>,
    /// The bus's leases, as they now stand.
    pub leases: Vec<work::Lease>,
}

impl<'a> Desk<'a> {
    /// A desk for the moment `now`, when the log ends with entry `head`.
    pub fn new(store: &'a dyn Store, head: u64, now: Time) -> Self {
        Self { store, now, head, enforce_tiers: false, changes: Changes::default() }
    }

    /// Whether to hold threads to their tier's limits.
    #[must_use]
    pub fn enforcing_tiers(self, enforce_tiers: bool) -> Self {
        Self { enforce_tiers, ..self }
    }

    /// The time of this transaction.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Decides on a request, and returns its entry. A repeat adds none, and returns the first.
    pub fn submit(&mut self, by: &Actor, thread: &str, request: impl Into<Event>) -> Outcome<u64> {
        match request.into() {
            Event::Opened(opened) => self.open(by, thread, *opened),
            Event::Moved(moved) => self.move_on(by, thread, *moved),
            Event::Declared(declared) => self.add_evidence(by, thread, declared.0, false),
            Event::Attached(attached) => self.add_evidence(by, thread, attached.0, true),
            Event::Posted(posted) => self.post(by, thread, *posted),
            Event::Renewal(renewal) => self.renew(by, thread, *renewal),
            Event::Release(release) => self.release(by, thread, *release),
            Event::Approval(approval) => self.approve(by, thread, *approval),
            Event::Proposal(proposal) => self.propose(by, thread, *proposal),
            Event::Verification(verification) => self.verify(by, thread, *verification),
            Event::Promotion(promotion) => self.promote(by, thread, *promotion),
            Event::Receipt(receipt) => self.take_receipt(by, thread, *receipt),
            Event::Failure(failure) => self.take_failure(by, thread, *failure),
            Event::LeaseReceipt(_) => {
                Err(Code::Forbidden.because("only the bus says what became of a lease").into())
            }
        }
    }

    /// Adds an event without judging it, as the rules do once they have, and as an import does.
    pub fn record(&mut self, by: &Actor, thread: &str, event: impl Into<Event>) -> Outcome<u64> {
        let seq = self.head + self.changes.records.len() as u64 + 1;
        let record = Record {
            seq,
            at: self.now,
            thread: thread.into(),
            by: by.clone(),
            event: event.into(),
        };
        match &record.event {
            Event::Posted(posted) => self.index_message(&record, posted)?,
            Event::LeaseReceipt(receipt) => self.index_lease(seq, receipt)?,
            Event::Approval(approval) => self.index_approval(&record, approval)?,
            _ => {}
        }
        if !matches!(record.event, Event::Approval(_)) {
            self.index_thread(&record)?;
        }
        self.changes.records.push(record);
        Ok(seq)
    }

    /// Where a thread stands.
    pub fn case(&self, thread: &str) -> Outcome<Case> {
        let unknown = || format!("there is no thread {thread:?}; see `hivebus thread list`");
        Ok(self
            .get(rows::key("case", [thread]))?
            .ok_or_else(|| Code::NotFound.because(unknown()))?)
    }

    /// Whether any request so far was more than a repeat.
    pub fn has_changed(&self) -> bool {
        !self.changes.records.is_empty()
    }

    /// Ends the transaction.
    pub fn finish(self) -> Changes {
        self.changes
    }
}

impl std::fmt::Debug for Desk<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Desk").field("changes", &self.changes).finish_non_exhaustive()
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

//! The gate, run again by a participant from the entries that it reads.

use std::collections::BTreeMap;

use hivebus_contracts::case::{Actor, Artifact, Event, Promotion, Proof, Status, WorkOrderRef};
use hivebus_protocol::{Code, Refusal};
use serde::{Deserialize, Serialize};

use crate::{Case, Draft, Record, Verdict};

/// The threads that it was shown, while they can still be promoted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Docket {
    cases: BTreeMap<String, Case>,
}

/// A promotion that has passed the gate here too, with all that the ledger needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Order {
    /// The promotion's entry, which the reply names.
    pub promotion: u64,
    /// The work order. The reply goes in its source thread.
    pub draft: Draft,
    /// The artifacts that it cites, with their digests.
    pub evidence: Vec<Artifact>,
    /// Who asked.
    pub requested_by: Actor,
    /// The diagnosis and who verified it. [Check](Verdict::check_stands) that it still stands.
    pub verdict: Verdict,
    /// The thread's work order in this project, if it has one. Update that, and make no other.
    pub corrects: Option<WorkOrderRef>,
}

impl Order {
    /// Whether the caller or the verifier had neither key nor token. It then stays on this machine.
    pub fn is_anonymous(&self) -> bool {
        self.requested_by.is_anonymous() || self.verdict.verifier.is_anonymous()
    }
}

impl Docket {
    /// Takes the next record. For a promotion that needs a reply, it gives the gate's verdict.
    pub fn apply(&mut self, record: &Record) -> Option<Result<Order, Refusal>> {
        if let Some(case) = Case::open(record) {
            self.cases.entry(record.thread.clone()).or_insert(case);
        }
        // An imported promotion is history, and its receipt follows.
        let order = match &record.event {
            Event::Promotion(promotion) if record.by.proof != Proof::Import => {
                Some(self.order(record, promotion))
            }
            _ => None,
        };
        let over = |case: &mut Case| {
            case.apply(record) && matches!(case.thread.status, Status::Failed | Status::Cancelled)
        };
        if self.cases.get_mut(&record.thread).is_some_and(over) {
            self.cases.remove(&record.thread);
        }
        order
    }

    /// Where a thread stands, unless it has failed or was cancelled.
    pub fn case(&self, thread: &str) -> Option<&Case> {
        self.cases.get(thread)
    }

    fn order(&self, record: &Record, promotion: &Promotion) -> Result<Order, Refusal> {
        let case = self.case(&record.thread);
        let case = case.ok_or_else(|| Code::NotFound.because("the log has no such open thread"))?;
        let verified = case.gate(record.at)?;
        Code::Invalid.unless(
            verified.verdict().proposed.seq == promotion.diagnosis,
            || "that diagnosis is not the thread's verified one",
        )?;
        let earlier = case.promoted.get(&promotion.workledger_project);
        Ok(Order {
            promotion: record.seq,
            draft: Draft::new(verified, promotion),
            evidence: verified.evidence().cloned().collect(),
            requested_by: record.by.clone(),
            verdict: verified.verdict().clone(),
            corrects: earlier.map(|earlier| earlier.work_order.clone()),
        })
    }
}

//! What a thread's records add up to. Its size does not grow with the thread's messages.

use std::collections::BTreeMap;

use hivebus_contracts::case::{
    Actor, Artifact, Diagnosis, Event, Promotion, Receipt, Thread, Verification, WorkOrderRef,
};
use hivebus_protocol::{Envelope, Time};
use serde::{Deserialize, Serialize};

use crate::Record;
use crate::kind::{ANSWER, QUESTION};

/// Diagnoses that can still be verified: the latest few, as each message's check reads them.
const PROPOSALS: usize = 8;

/// Where a thread stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The thread, with its present status and evidence.
    pub thread: Thread,
    /// The entry that opened it.
    pub opened: u64,
    /// Who opened it.
    pub opened_by: Actor,
    /// The entry by which each artifact's bytes can be fetched. One that is missing was only described.
    pub held: BTreeMap<String, u64>,
    /// The last clarification, until it is answered. It is open only up to its deadline.
    pub question: Option<Question>,
    /// How many earlier clarifications lapsed without an answer.
    pub unanswered: u32,
    /// The latest diagnoses, oldest first.
    pub proposals: Vec<Proposed>,
    /// The diagnosis that was verified last, unless its author has since put another forward.
    pub verdict: Option<Verdict>,
    /// By project, the promotion that is pending or has failed.
    pub attempts: BTreeMap<String, Attempt>,
    /// By project, the last promotion that has its work order.
    pub promoted: BTreeMap<String, Promoted>,
}

/// A clarification that has no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Its message.
    pub message_id: String,
    /// Who asked.
    pub from: String,
    /// The task that it is about, if any.
    pub task: String,
    /// When it stops holding anything up.
    pub deadline: Time,
}

/// A diagnosis that was put forward.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposed {
    /// Its entry.
    pub seq: u64,
    /// Its author.
    pub author: Actor,
    /// What it says.
    pub diagnosis: Diagnosis,
}

/// A diagnosis and who verified it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The diagnosis.
    pub proposed: Proposed,
    /// The entry that verified it.
    pub seq: u64,
    /// Who did.
    pub verifier: Actor,
}

/// A promotion that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Its entry.
    pub seq: u64,
    /// Who asked.
    pub by: Actor,
    /// When.
    pub requested_at: Time,
    /// What was asked.
    pub promotion: Promotion,
    /// The diagnosis that it was asked for.
    pub verdict: Verdict,
    /// Its number among this thread's promotions to the project, from 1. Later ones correct.
    pub revision: u32,
    /// When and why the bridge gave up, if it did.
    pub failure: Option<(Time, String)>,
}

/// A promotion that has its work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promoted {
    /// The promotion.
    pub attempt: Attempt,
    /// The receipt's entry.
    pub seq: u64,
    /// The receipt's time.
    pub at: Time,
    /// The work order.
    pub work_order: WorkOrderRef,
}

impl Case {
    /// The case that `record` opens, if it opens one.
    pub fn open(record: &Record) -> Option<Self> {
        let Event::Opened(opened) = &record.event else { return None };
        Some(Self {
            thread: opened.thread.clone(),
            opened: record.seq,
            opened_by: record.by.clone(),
            held: BTreeMap::new(),
            question: None,
            unanswered: 0,
            proposals: Vec::new(),
            verdict: None,
            attempts: BTreeMap::new(),
            promoted: BTreeMap::new(),
        })
    }

    /// Takes the thread's next record, and says whether that may have changed anything.
    ///
    /// A verification or a reply counts only if its author was entitled to it, whatever the bus let in.
    pub fn apply(&mut self, record: &Record) -> bool {
        let (seq, by) = (record.seq, &record.by);
        match &record.event {
            Event::Moved(moved) => {
                self.thread.status = moved.status;
                let now = record.at.max(self.thread.updated_at);
                self.thread.updated_at = moved.updated_at.unwrap_or(now);
            }
            Event::Declared(declared) => self.add_evidence(&declared.0),
            Event::Attached(attached) => {
                self.add_evidence(&attached.0);
                self.held.insert(attached.0.artifact_id.clone(), seq);
            }
            Event::Posted(posted) => return self.note_clarification(&posted.envelope),
            Event::Proposal(proposal) => {
                let diagnosis = proposal.diagnosis.clone();
                self.verdict.take_if(|Verdict { proposed: earlier, .. }| {
                    by.is(&earlier.author) && earlier.diagnosis.digest() != diagnosis.digest()
                });
                self.proposals.push(Proposed { seq, author: by.clone(), diagnosis });
                self.proposals.drain(..self.proposals.len().saturating_sub(PROPOSALS));
            }
            Event::Verification(verification) => self.note_verification(verification, record),
            Event::Promotion(promotion) => self.note_promotion(promotion, record),
            Event::Receipt(receipt) if by.ledger => self.note_receipt(receipt, record),
            Event::Failure(failure) if by.ledger => {
                let own = self.attempts.values_mut().filter(|own| own.seq == failure.promotion);
                own.for_each(|own| own.failure = Some((record.at, failure.reason.clone())));
            }
            _ => return false,
        }
        true
    }

    /// The evidence with this id.
    pub fn artifact(&self, id: &str) -> Option<&Artifact> {
        self.thread.evidence.iter().find(|artifact| artifact.artifact_id == id.trim())
    }

    /// The clarification that is open at `now`.
    pub fn open_question(&self, now: Time) -> Option<&Question> {
        self.question.as_ref().filter(|question| now <= question.deadline)
    }

    /// The promotion that got its work order last.
    pub fn last_promoted(&self) -> Option<&Promoted> {
        self.promoted.values().max_by_key(|promoted| promoted.seq)
    }

    /// The promotion in entry `seq`, while it waits for the bridge.
    pub fn pending(&self, seq: u64) -> Option<&Attempt> {
        self.attempts.values().find(|attempt| attempt.seq == seq && attempt.failure.is_none())
    }

    fn add_evidence(&mut self, artifact: &Artifact) {
        if self.thread.evidence.iter().all(|known| known.artifact_id != artifact.artifact_id) {
            self.thread.evidence.push(artifact.clone());
        }
    }

    fn note_clarification(&mut self, envelope: &Envelope) -> bool {
        match envelope.kind.as_str() {
            QUESTION => {
                let earlier = self.question.replace(Question {
                    message_id: envelope.message_id.clone(),
                    from: envelope.from.clone(),
                    task: envelope.reply_to.clone(),
                    // Only an imported one can lack a deadline, and it must not block for ever.
                    deadline: envelope.deadline.unwrap_or(envelope.sent_at),
                });
                self.unanswered += u32::from(earlier.is_some());
                true
            }
            ANSWER => self.question.take_if(|open| open.message_id == envelope.reply_to).is_some(),
            _ => false,
        }
    }

    fn note_verification(&mut self, verification: &Verification, record: &Record) {
        if let Ok(proposed) = self.verifiable(verification, &record.by) {
            let (proposed, verifier) = (proposed.clone(), record.by.clone());
            self.verdict = Some(Verdict { proposed, seq: record.seq, verifier });
        }
    }

    fn note_promotion(&mut self, promotion: &Promotion, record: &Record) {
        let meant = |verdict: &Verdict| verdict.proposed.seq == promotion.diagnosis;
        let Some(verdict) = self.verdict.clone().filter(meant) else { return };
        let project = &promotion.workledger_project;
        let attempt = Attempt {
            seq: record.seq,
            by: record.by.clone(),
            requested_at: record.at,
            promotion: promotion.clone(),
            verdict,
            revision: self.promoted.get(project).map_or(1, |last| last.attempt.revision + 1),
            failure: None,
        };
        self.attempts.insert(project.clone(), attempt);
    }

    fn note_receipt(&mut self, receipt: &Receipt, &Record { seq, at, .. }: &Record) {
        let Some(attempt) = self.pending(receipt.promotion).cloned() else { return };
        let (project, work_order) =
            (attempt.promotion.workledger_project.clone(), receipt.work_order.clone());
        self.attempts.remove(&project);
        self.promoted.insert(project, Promoted { attempt, seq, at, work_order });
    }
}

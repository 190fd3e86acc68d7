//! A thread's messages, and what those about tasks and clarifications set off.

use hivebus_contracts::case::Status::{Collecting, Investigating, Reported, WaitingForInput};
use hivebus_contracts::case::{Action, Actor, Posted, Proof, Work};
use hivebus_protocol::{Code, Digest, Envelope, Refusal, json};
use serde::{Deserialize, Serialize};

use super::rows::key;
use super::{Desk, Lease, Outcome};
use crate::limit::TierLimits;
use crate::{Case, Record, kind, status, valid};

/// What is kept of every message, so that its id is unique and a retry is known as one.
#[derive(Serialize, Deserialize)]
pub(super) struct Known {
    seq: u64,
    digest: Digest,
    pub(super) proof: Proof,
}

impl Desk<'_> {
    pub(super) fn post(&mut self, by: &Actor, thread: &str, posted: Posted) -> Outcome<u64> {
        let envelope = &posted.envelope;
        let known = self.get::<Known>(key("message", [&envelope.message_id]))?;
        let same = |known: &&Known| known.proof == by.proof && known.digest == digest(&posted);
        if let Some(first) = known.as_ref().filter(same) {
            return Ok(first.seq);
        }
        let lease = self.check_work(by, &posted)?;
        valid::envelope(envelope)?;
        valid::rule(envelope.thread_id == thread, "the envelope's thread_id is another thread's")?;
        Code::Invalid.unless(envelope.from == by.name, || format!("from must be {:?}", by.name))?;
        let case = self.case(thread)?;
        let keyed = self.get::<u64>(key("idempotency", [thread, &envelope.idempotency_key]))?;
        Code::Conflict.unless(
            known.is_none() && keyed.is_none(),
            || "another message already has this message_id or idempotency_key; use new ones",
        )?;
        self.check_type(by, &case, envelope)?;
        if self.enforce_tiers {
            check_tier(by, &case, envelope)?;
        }
        let seq = self.record(by, thread, posted.clone())?;
        match (&posted.work, lease) {
            (Some(Work::Claim { seconds }), _) => self.grant(by, envelope, *seconds)?,
            (_, Some(lease)) if envelope.kind == kind::FINAL => self.complete(&lease, envelope)?,
            _ if envelope.kind == kind::CANCEL => self.cancel_task(thread, &envelope.reply_to)?,
            _ => {}
        }
        // v0's callers expect the status to stay as they set it.
        if by.has_key() {
            self.follow_with_status(&posted)?;
        }
        Ok(seq)
    }

    pub(super) fn index_message(&mut self, record: &Record, posted: &Posted) -> Outcome<()> {
        let (seq, envelope) = (record.seq, &posted.envelope);
        let known = Known { seq, digest: digest(posted), proof: record.by.proof.clone() };
        self.put(key("message", [&envelope.message_id]), &known);
        self.put(key("idempotency", [&record.thread, &envelope.idempotency_key]), &seq);
        if envelope.kind == kind::TASK {
            self.index_task(record, envelope)?;
        }
        Ok(())
    }

    /// Checks a message's part in a task, and returns the lease that it is written under.
    fn check_work(&self, by: &Actor, Posted { envelope, work }: &Posted) -> Outcome<Option<Lease>> {
        let held = match work {
            None => return Ok(None),
            Some(Work::Claim { seconds }) => {
                return self.check_claim(by, envelope, *seconds).map(|()| None);
            }
            Some(Work::Under(held)) => held,
        };
        let lease = self.held(by, held)?;
        let case = self.case(&lease.thread_id)?;
        let waits = case.open_question(self.now).filter(|open| open.task == lease.task_message_id);
        if let Some(open) = waits.filter(|_| envelope.kind == kind::FINAL) {
            let id = &open.message_id;
            let problem =
                format!("the clarification {id:?} is unanswered; wait for its answer or deadline");
            return Err(Code::Conflict.because(problem).into());
        }
        valid::required("type", &envelope.kind)?;
        valid::one_of("type", &envelope.kind, &[kind::PARTIAL, kind::FINAL, kind::QUESTION])?;
        let own =
            envelope.thread_id == lease.thread_id && envelope.reply_to == lease.task_message_id;
        valid::rule(own, "thread_id and reply_to must be the task's thread and message_id")?;
        Ok(Some(lease))
    }

    fn check_type(&self, by: &Actor, case: &Case, envelope: &Envelope) -> Outcome<()> {
        match envelope.kind.as_str() {
            kind::TASK => Code::Conflict.unless(!status::is_closed(case.thread.status), || {
                format!("the thread is {}, and takes no more tasks", case.thread.status)
            })?,
            kind::CANCEL => self.check_may_cancel(by, case, &envelope.reply_to)?,
            kind::QUESTION => {
                valid::rule(envelope.deadline.is_some(), "a clarification needs a deadline")?;
                if let Some(open) = case.open_question(self.now) {
                    let problem = format!(
                        "the clarification {:?} is still open; answer it first",
                        open.message_id
                    );
                    return Err(Code::Conflict.because(problem).into());
                }
            }
            kind::ANSWER => {
                let none = || Code::Conflict.because("the thread has no open clarification");
                let id = &case.question.as_ref().ok_or_else(none)?.message_id;
                Code::Invalid.unless(envelope.reply_to == *id, || {
                    format!("reply_to must be the open clarification, {id:?}")
                })?;
            }
            _ => {}
        }
        Ok(())
    }

    fn complete(&mut self, lease: &Lease, result: &Envelope) -> Outcome<()> {
        let mut receipt = lease.receipt(Action::Completed, self.now);
        receipt.result_message_id.clone_from(&result.message_id);
        self.record(&Actor::bus(), &lease.thread_id, receipt)?;
        self.learn(&lease.worker_id, &result.payload)?;
        self.sweep()
    }

    fn follow_with_status(&mut self, Posted { envelope, work }: &Posted) -> Outcome<()> {
        let thread = &envelope.thread_id;
        match (envelope.kind.as_str(), work) {
            (_, Some(Work::Claim { .. })) => {
                self.advance(thread, &[Reported, Collecting], Investigating)
            }
            (kind::QUESTION, _) => {
                self.advance(thread, &[Reported, Collecting, Investigating], WaitingForInput)
            }
            (kind::ANSWER, _) => self.advance(thread, &[WaitingForInput], Investigating),
            _ => Ok(()),
        }
    }
}

fn check_tier(by: &Actor, case: &Case, envelope: &Envelope) -> Result<(), Refusal> {
    let (tier, ids) = (case.thread.customer_tier, &envelope.artifact_ids);
    let (limits, what) = (TierLimits::of(tier), |what| format!("{what}, in the {tier} tier"));
    valid::at_most(&what("recipients"), envelope.to.len(), limits.max_recipients)?;
    valid::at_most(&what("artifacts"), ids.len(), limits.max_artifact_count)?;
    let sizes = ids.iter().filter_map(|id| case.artifact(id)).map(|artifact| artifact.size_bytes);
    let bytes = sizes.fold(0, u64::saturating_add);
    valid::at_most(&what("bytes of artifacts"), bytes, limits.max_artifact_bytes)?;
    Code::Invalid
        .unless(by.has_key() || (envelope.security.signed && envelope.trace.verified), || {
            format!("the {tier} tier needs security.signed and trace.verified to be true")
        })
}

/// The same however the sender spaced the payload.
fn digest(posted: &Posted) -> Digest {
    Digest::of(json::compact(posted).as_bytes())
}

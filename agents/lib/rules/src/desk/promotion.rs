//! From a diagnosis to its work order's receipt.

use hivebus_contracts::case::Status::{
    Cancelled, Collecting, Failed, Investigating, ReadyForWorkOrder, Reported, WaitingForInput,
};
use hivebus_contracts::case::{
    Actor, Diagnosis, Failure, Posted, Promotion, Proposal, Receipt, Verification,
};
use hivebus_protocol::{Code, Refusal};

use super::{Desk, Outcome};
use crate::{Attempt, Case, limit, valid};

impl Desk<'_> {
    /// Proposes, verifies and promotes in one step, for a caller whose token stands as the verifier.
    ///
    /// It returns the promotion's entry, which is an earlier one for a repeat.
    pub fn promote_vouched(
        &mut self,
        by: &Actor,
        thread: &str,
        diagnosis: Diagnosis,
        promotion: Promotion,
    ) -> Outcome<u64> {
        valid::id("requested_by", &by.name)?;
        valid::promotion(&promotion)?;
        valid::diagnosis(&diagnosis)?;
        let case = self.case(thread)?;
        valid::rule(diagnosis.verified, "diagnosis.verified must be true")?;
        if let Some(first) = repeat(&case, &diagnosis, &promotion) {
            return Ok(first);
        }
        let sha256 = diagnosis.digest();
        let diagnosis = self.propose(by, thread, Proposal { diagnosis })?;
        self.verify(by, thread, Verification { diagnosis, sha256 })?;
        self.promote(by, thread, Promotion { diagnosis, ..promotion })
    }

    pub(super) fn propose(&mut self, by: &Actor, thread: &str, proposal: Proposal) -> Outcome<u64> {
        let case = self.live_case(thread)?;
        valid::diagnosis(&proposal.diagnosis)?;
        case.check_evidence(&proposal.diagnosis)?;
        let last = case.proposals.last().filter(|last| last.author == *by);
        if let Some(same) = last.filter(|last| last.diagnosis == proposal.diagnosis) {
            return Ok(same.seq);
        }
        let seq = self.record(by, thread, proposal)?;
        if by.has_key() {
            self.advance(thread, &[Reported, Collecting], Investigating)?;
        }
        Ok(seq)
    }

    pub(super) fn verify(
        &mut self,
        by: &Actor,
        thread: &str,
        verification: Verification,
    ) -> Outcome<u64> {
        let case = self.live_case(thread)?;
        let proposed = case.verifiable(&verification, by)?;
        case.check_complete(&proposed.diagnosis, self.now)?;
        match &case.verdict {
            Some(same) if same.proposed.seq == proposed.seq && same.verifier == *by => Ok(same.seq),
            _ => self.record(by, thread, verification),
        }
    }

    pub(super) fn promote(
        &mut self,
        by: &Actor,
        thread: &str,
        promotion: Promotion,
    ) -> Outcome<u64> {
        valid::promotion(&promotion)?;
        let (case, project) = (self.live_case(thread)?, &promotion.workledger_project);
        let meant = case.verdict.as_ref().filter(|own| own.proposed.seq == promotion.diagnosis);
        if let Some(first) =
            meant.and_then(|own| repeat(&case, &own.proposed.diagnosis, &promotion))
        {
            return Ok(first);
        }
        case.gate(self.now)?.verdict().check_stands(self.store.registry())?;
        valid::rule(meant.is_some(), "that diagnosis is not the thread's verified one")?;
        let waiting = case.attempts.get(project).is_some_and(|other| other.failure.is_none());
        Code::Conflict.unless(!waiting, || {
            format!("another promotion to {project} waits for the ledger; try again once it has its receipt")
        })?;
        let projects: std::collections::BTreeSet<_> =
            case.attempts.keys().chain(case.promoted.keys()).chain([project]).collect();
        valid::at_most("the projects of one thread", projects.len(), limit::PROJECTS)?;
        self.record(by, thread, promotion)
    }

    pub(super) fn take_receipt(
        &mut self,
        by: &Actor,
        thread: &str,
        receipt: Receipt,
    ) -> Outcome<u64> {
        let case = self.case_for_ledger(by, thread)?;
        let Receipt { promotion, work_order } = receipt.clone();
        let mut done = case.promoted.values().filter(|done| done.attempt.seq == promotion);
        if let Some(first) = done.find(|done| done.work_order == work_order) {
            return Ok(first.seq);
        }
        awaited(&case, promotion)?;
        valid::rule(work_order.id > 0, "a work order's id must be above 0")?;
        valid::required("a work order's title", &work_order.title)?;
        valid::fits("the work order", &work_order, limit::TEXT_BYTES + limit::DESCRIPTION_BYTES)?;
        let seq = self.record(by, thread, receipt)?;
        let early = [Reported, Collecting, Investigating, WaitingForInput];
        self.advance(thread, &early, ReadyForWorkOrder)?;
        let case = self.case(thread)?;
        for envelope in case.last_promoted().into_iter().flat_map(|done| done.envelopes(thread)) {
            self.record(&Actor::bus(), thread, Posted { envelope, work: None })?;
        }
        Ok(seq)
    }

    pub(super) fn take_failure(
        &mut self,
        by: &Actor,
        thread: &str,
        failure: Failure,
    ) -> Outcome<u64> {
        let case = self.case_for_ledger(by, thread)?;
        let same = |attempt: &Attempt| {
            attempt.seq == failure.promotion
                && attempt.failure.as_ref().is_some_and(|(_, reason)| *reason == failure.reason)
        };
        if case.attempts.values().any(same) {
            return Ok(failure.promotion);
        }
        awaited(&case, failure.promotion)?;
        valid::fits("the reason", &failure.reason, limit::TEXT_BYTES)?;
        self.record(by, thread, failure)
    }

    /// A thread that is done can still have its work order corrected.
    fn live_case(&self, thread: &str) -> Outcome<Case> {
        let case = self.case(thread)?;
        Code::Invalid.unless(![Failed, Cancelled].contains(&case.thread.status), || {
            format!("the thread is {}; report the problem anew", case.thread.status)
        })?;
        Ok(case)
    }

    fn case_for_ledger(&self, by: &Actor, thread: &str) -> Outcome<Case> {
        Code::Forbidden.unless(by.ledger, || {
            let name = &by.name;
            format!("{name} is not the ledger; the operator can run `hivebus grant {name} --role ledger`")
        })?;
        self.case(thread)
    }
}

/// The entry of the same promotion, if that is pending or is the last to have gone through.
fn repeat(case: &Case, diagnosis: &Diagnosis, promotion: &Promotion) -> Option<u64> {
    let project = &promotion.workledger_project;
    let pending = case.attempts.get(project).filter(|attempt| attempt.failure.is_none());
    let first = pending.or(case.promoted.get(project).map(|done| &done.attempt))?;
    let same = first.verdict.proposed.diagnosis.digest() == diagnosis.digest()
        && first.promotion.optional_sync_targets == promotion.optional_sync_targets;
    same.then_some(first.seq)
}

fn awaited(case: &Case, promotion: u64) -> Result<(), Refusal> {
    Code::Conflict.unless(case.pending(promotion).is_some(), || {
        format!("entry {promotion} is no promotion that waits for a reply")
    })
}

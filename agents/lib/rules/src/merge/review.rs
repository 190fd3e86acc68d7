//! What the reviews of one subject add up to.

use hivebus_contracts::change::Subject;
use hivebus_contracts::request::{Opinion, Review};
use hivebus_contracts::work;
use hivebus_protocol::Json;

use super::{Change, Stated};

/// Review tasks for one subject: room for several reviewers, and for second tries.
pub const REVIEW_TASKS: u32 = 16;

/// The id of a subject's `n`th review task. An agent's verdict counts only from within one.
pub fn review_task(subject: &Subject, n: u32) -> String {
    work::id(&format!("review {n} of {}", Json::of(subject).text()))
}

/// The verdicts on a change that count.
#[derive(Debug)]
pub struct Reviews<'a> {
    /// Those that approve, each by another reviewer.
    pub approvals: Vec<&'a Stated<Review>>,
    /// Those that do not, the worst first. One is enough to stop the merge.
    pub objections: Vec<&'a Stated<Review>>,
}

impl<'a> Reviews<'a> {
    /// A person's approval overrides what agents objected before it, but never another person.
    pub fn of(change: &'a Change) -> Self {
        let others = change.round.reviews.iter().filter(|it| !change.is_written_by(&it.signer));
        let (approvals, mut objections): (Vec<_>, Vec<_>) =
            others.partition(|review| review.verdict == Opinion::Approve);
        objections.retain(|objection| {
            let overrides = |it: &&Stated<Review>| it.signer.maintainer && it.seq > objection.seq;
            objection.signer.maintainer || !approvals.iter().any(overrides)
        });
        objections.sort_by_key(|objection| std::cmp::Reverse(objection.verdict));
        Self { approvals, objections }
    }

    /// The worst objection.
    pub fn worst(&self) -> Option<Opinion> {
        self.objections.first().map(|review| review.verdict)
    }
}

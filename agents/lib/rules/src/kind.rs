//! The types of v0's envelopes, which a thread's messages have.

/// Offers work, to the names in `to` or else to a capability.
pub const TASK: &str = "task.request";
/// Claims a task.
pub const ACCEPTED: &str = "task.accepted";
/// Reports progress.
pub const PARTIAL: &str = "task.result.partial";
/// Completes a task.
pub const FINAL: &str = "task.result.final";
/// Calls off the task that it replies to.
pub const CANCEL: &str = "task.cancel";
/// Asks for a clarification, by a deadline.
pub const QUESTION: &str = "clarification.request";
/// Gives one.
pub const ANSWER: &str = "clarification.response";
/// A diagnosis.
pub const DIAGNOSIS: &str = "diagnosis.proposed";
/// A promotion's receipt.
pub const WORK_ORDER: &str = "work_order.create";

pub(crate) const WORK: [&str; 6] = [TASK, ACCEPTED, PARTIAL, FINAL, QUESTION, ANSWER];
pub(crate) const CASE: [&str; 4] = ["evidence.captured", DIAGNOSIS, WORK_ORDER, CANCEL];
pub(crate) const AGENT: [&str; 3] =
    ["agent.session.registered", "agent.session.heartbeat", "agent.delivery.receipt"];
pub(crate) const CAPABILITY: [&str; 9] = [
    "capability.install.requested",
    "capability.install.verified",
    "capability.doctor.passed",
    "capability.doctor.failed",
    "capability.active",
    "capability.task.completed",
    "capability.teardown.requested",
    "capability.teardown.completed",
    "capability.teardown.failed",
];
pub(crate) const RUN: [&str; 9] = [
    "nr.run.started",
    "nr.run.context_projected",
    "nr.run.approval_pending",
    "nr.run.tool_call",
    "nr.run.policy_denied",
    "nr.run.completed",
    "nr.run.failed",
    "nr.run.cancelled",
    "nr.run.audit_anchor",
];
const OTHER: [&str; 6] = [
    "clarification.receipt",
    "clarification.outcome",
    "query",
    "answer",
    "request",
    "authority_directive",
];

/// Every type that a thread takes.
pub fn all() -> impl Iterator<Item = &'static str> {
    [&WORK[..], &AGENT, &CAPABILITY, &CASE, &RUN, &OTHER].into_iter().flatten().copied()
}

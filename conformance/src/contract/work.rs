//! Tasks: dispatch, leases, clarifications and learned capabilities.

use super::has;
use super::threads::{POSTED, SNAPSHOT};
use crate::shape::Kind::{Any, AtLeast, Bool, Instant, List, Name, Object, OneOf, Text, Zoned};
use crate::shape::{Rule, Shape, always, opt};

static LEASE: Shape = Shape::new(
    "A worker's hold on a task.",
    &[
        always("lease_id", Name),
        always("thread_id", Name),
        always("task_message_id", Name),
        always("accepted_message_id", Name),
        always("worker_id", Name),
        always("claimed_at", Instant),
        always("leased_until", Instant),
        always("status", OneOf(&["active", "completed", "expired"])),
        opt("result_message_id", Name),
        opt("completed_at", Instant),
    ],
);

pub(super) static RECEIPT: Shape = Shape::new(
    "What happened to a lease.",
    &[
        always("lease_id", Name),
        always("thread_id", Name),
        always("task_message_id", Name),
        opt("accepted_message_id", Name),
        opt("result_message_id", Name),
        always("worker_id", Name),
        always("action", OneOf(&["claimed", "renewed", "completed", "expired"])),
        always("at", Instant),
        opt("leased_until", Instant),
    ],
);

pub(crate) static POLLED: Shape = Shape::new(
    "The answer to POST /v0/workers/poll.",
    &[
        always("status", OneOf(&["idle", "available", "busy"])),
        opt("task", Object(&TASK)),
        opt("lease", Object(&LEASE)),
    ],
)
.with_rules(&[Rule("a task goes with available, and a lease with busy", |poll| {
    has(poll, "task") == (poll["status"] == "available")
        && has(poll, "lease") == (poll["status"] == "busy")
})]);

static TASK: Shape = Shape::new(
    "A task on offer.",
    &[always("thread_id", Name), always("envelope", Object(&POSTED))],
);

pub(crate) static LEASED: Shape = Shape::new(
    "The answer to a claim, a renewal or a completion.",
    &[
        always("status", OneOf(&["claimed", "renewed", "completed"])),
        always("lease", Object(&LEASE)),
    ],
);

pub(crate) static NOTED: Shape = Shape::new(
    "The answer to a partial result, a question or its answer.",
    &[always("status", OneOf(&["streaming", "waiting_for_input", "resolved"]))],
);

static CAPABILITY: Shape = Shape::new(
    "What a worker was seen to do.",
    &[
        always("worker_id", Name),
        always("capability_id", Name),
        opt("requirements", List(&Name)),
        always("risk_level", OneOf(&["low", "medium", "high"])),
        always("trust_level", OneOf(&["observed", "validated", "trusted"])),
        always("observation_count", AtLeast(1)),
        always("success_count", AtLeast(0)),
        always("first_observed_at", Instant),
        always("last_observed_at", Instant),
        opt("approved_by", Name),
        opt("approved_at", Instant),
        always("pending_approval", Bool),
        always("decayed", Bool),
        opt("last_observed_tool", Text),
    ],
);

pub(crate) static CAPABILITIES: Shape = Shape::new(
    "The answer to GET /v0/workers/{id}/capabilities.",
    &[
        always("status", OneOf(&["ok"])),
        always("worker_id", Name),
        always("capabilities", List(&Object(&CAPABILITY))),
    ],
);

pub(crate) static APPROVED: Shape = Shape::new(
    "The answer to the approval of a capability.",
    &[always("status", OneOf(&["approved"])), always("capability", Object(&CAPABILITY))],
);

pub(crate) static DISPATCHED: Shape = Shape::new(
    "The answer to POST /v0/dispatch.",
    &[
        always("status", OneOf(&["queued"])),
        always("thread_id", Name),
        always("task_message_id", Name),
        opt("intent", Any),
        always("snapshot", Object(&SNAPSHOT)),
    ],
);

pub(crate) static RESUMED: Shape = Shape::new(
    "The answer to GET /v0/dispatch/{id}/resume.",
    &[
        always("thread_id", Name),
        always("task_message_id", Name),
        opt("intent", Any),
        opt("target_alias", Name),
        always("transport_kind", OneOf(&["agent"])),
        opt("project", Text),
        opt("repo", Text),
        always("state", OneOf(&["queued", "leased", "expired", "completed"])),
        opt("last_event_at", Zoned),
        always("next_step", Name),
        always("operator_action_required", Bool),
        always("sender_session_id", Name),
        opt("context_snapshot", Any),
    ],
);

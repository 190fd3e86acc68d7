//! Work orders, and the capsule from which promoted work is resumed.

use super::threads::{SNAPSHOT, STATUS, TIER};
use crate::shape::Kind::{Any, AtLeast, Instant, List, Name, Object, OneOf, True, Zoned};
use crate::shape::{Kind, Shape, always, opt};

const CONFIDENCE: Kind = OneOf(&["low", "medium", "high"]);

pub(crate) static PROMOTED: Shape = Shape::new(
    "The answer to POST /v0/threads/{id}/promote.",
    &[
        always("status", OneOf(&["promoted", "duplicate"])),
        always("work_order", Object(&DRAFT)),
        always("canonical", Object(&CANONICAL)),
        opt("sync", List(&Any)),
        always("snapshot", Object(&SNAPSHOT)),
    ],
);

static DRAFT: Shape = Shape::new(
    "A work order as it was drafted.",
    &[
        always("tracking_system", OneOf(&["workledger"])),
        always("workledger_project", Name),
        opt("optional_sync_targets", List(&Name)),
        always("title", Name),
        always("priority", OneOf(&["P1", "P2", "P3"])),
        always("summary", Name),
        always("scope", List(&Name)),
        always("acceptance_criteria", List(&Name)),
        always("evidence_ids", List(&Name)),
        always("source_thread_id", Name),
        always("customer_tier", TIER),
        always("confidence", CONFIDENCE),
    ],
);

static CANONICAL: Shape = Shape::new(
    "A work order as the ledger knows it.",
    &[always("project", Name), always("id", AtLeast(1)), always("title", Name), opt("url", Name)],
);

pub(crate) static CAPSULE: Shape = Shape::new(
    "The answer to GET /v0/threads/{id}/recovery.",
    &[
        always("type", OneOf(&["promoted_thread_recovery_capsule"])),
        always("thread_id", Name),
        always("thread_title", Name),
        always("status", STATUS),
        always("source", Name),
        always("customer_tier", TIER),
        always("generated_at", Instant),
        always("verified_diagnosis", Object(&DIAGNOSIS)),
        always("evidence", List(&Any)),
        always("verified_facts", List(&Object(&FACT))),
        opt("rejected_or_stale", List(&Object(&FACT))),
        always("missing_info_resolution", Any),
        always("promotion", Object(&PROMOTION)),
        always("next_recommended_handoff", Name),
    ],
);

static DIAGNOSIS: Shape = Shape::new(
    "A diagnosis that passed the gate.",
    &[
        always("problem", Name),
        always("likely_cause", Name),
        always("proposed_remediation", List(&Name)),
        always("evidence_ids", List(&Name)),
        always("confidence", CONFIDENCE),
        always("verified", True),
        always("source_message_id", Name),
    ],
);

static FACT: Shape = Shape::new(
    "One statement and its standing.",
    &[
        always(
            "state",
            OneOf(&["verified", "rejected", "superseded", "promoted_to_wo", "operator_confirmed"]),
        ),
        always("text", Name),
        opt("source_message_id", Name),
        opt("evidence_ids", List(&Name)),
        opt("observed_at", Zoned),
    ],
);

static PROMOTION: Shape = Shape::new(
    "The receipt of a promotion.",
    &[
        always("tracking_system", Name),
        opt("workledger_project", Name),
        opt("work_order_id", AtLeast(1)),
        opt("work_order_title", Name),
        always("source_thread_id", Name),
        opt("optional_sync_targets", List(&Name)),
        always("confidence", CONFIDENCE),
        always("evidence_ids", List(&Name)),
        always("source_message_id", Name),
        always("promoted_at", Instant),
    ],
);

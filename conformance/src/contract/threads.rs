//! Threads, what they hold, and the answers of the routes that fill them.

use super::envelopes::ENVELOPE;
use super::work::RECEIPT;
use crate::shape::Kind::{Any, AtLeast, Bool, List, Name, Object, OneOf, Text, Zoned};
use crate::shape::{Kind, Rule, Shape, always, opt, text, time};

pub(super) const TIER: Kind = OneOf(&["free", "pro", "teams", "enterprise"]);

pub(super) const STATUS: Kind = OneOf(&[
    "reported",
    "collecting",
    "investigating",
    "waiting_for_input",
    "ready_for_work_order",
    "done",
    "failed",
    "cancelled",
]);

static THREAD: Shape = Shape::new(
    "A thread.",
    &[
        always("thread_id", Name),
        always("title", Name),
        always("status", STATUS),
        always("customer_tier", TIER),
        always("source", Name),
        opt("summary", Text),
        always("participants", List(&Object(&PARTICIPANT))),
        opt("evidence", List(&Object(&ARTIFACT))),
        always("created_at", Zoned),
        always("updated_at", Zoned),
    ],
)
.with_rules(&[Rule("updated_at must not be before created_at", |thread| {
    time(&thread["created_at"]) <= time(&thread["updated_at"])
})]);

static PARTICIPANT: Shape = Shape::new(
    "Someone in a thread.",
    &[
        always("id", Name),
        opt("participant_type", OneOf(&["human", "agent", "service"])),
        opt("kind", OneOf(&["human", "agent", "collector", "service"])),
        opt("display_name", Text),
        opt("visibility", OneOf(&["thread", "internal"])),
        opt("capabilities", List(&Name)),
        opt("human", Any),
        opt("agent", Any),
        opt("service", Any),
    ],
);

static MANIFEST: Shape = Shape::new(
    "What is known of some bytes.",
    &[always("sha256", Name), always("size_bytes", AtLeast(0)), always("content_type", Name)],
)
.with_rules(&[Rule("sha256 must be 64 lower-case hex digits", |manifest| {
    let digest = text(&manifest["sha256"]);
    digest.len() == 64 && digest.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
})]);

static ARTIFACT: Shape = Shape::new(
    "A piece of evidence.",
    &[
        always("artifact_id", Name),
        always("name", Name),
        always("kind", Name),
        always("uri", Name),
        always("redacted", Bool),
    ],
)
.extending(&MANIFEST);

/// The thread routes check no signature, so one need not be there.
pub(super) static POSTED: Shape =
    Shape::new("An envelope in a thread.", &[always("security", Object(&CLAIMED_SECURITY))])
        .extending(&ENVELOPE);

static CLAIMED_SECURITY: Shape = Shape::new(
    "What the sender says about a signature.",
    &[
        always("scheme", Name),
        always("nonce", Name),
        opt("signature", Text),
        always("signed", Bool),
    ],
);

pub(crate) static SNAPSHOT: Shape = Shape::new(
    "A thread with all that it holds, and the answer to GET /v0/threads/{id}.",
    &[
        always("thread", Object(&THREAD)),
        always("envelopes", Kind::OrNull(&List(&Object(&POSTED)))),
        opt("pending_promotions", List(&Any)),
        opt("lease_receipts", List(&Object(&RECEIPT))),
    ],
);

pub(crate) static APPENDED: Shape = Shape::new(
    "The answer to POST /v0/threads/{id}/messages.",
    &[
        always("status", OneOf(&["accepted"])),
        always("thread_id", Name),
        always("message_id", Name),
    ],
);

pub(crate) static TAKEN_IN: Shape = Shape::new(
    "The answer to POST /v0/intake/nullbot.",
    &[
        always("status", OneOf(&["accepted"])),
        always("thread_id", Name),
        always("snapshot", Object(&SNAPSHOT)),
    ],
);

pub(crate) static UPLOADED: Shape = Shape::new(
    "The answer to POST /v0/threads/{id}/artifacts.",
    &[
        always("status", OneOf(&["stored"])),
        always("thread_id", Name),
        always("artifact", Object(&ARTIFACT)),
        always("manifest", Object(&MANIFEST)),
    ],
);

pub(crate) static DOWNLOADED: Shape = Shape::new(
    "The answer to GET /v0/artifacts/{sha256}.",
    &[always("manifest", Object(&MANIFEST)), always("body_base64", Text)],
);

pub(crate) static EVENT: Shape = Shape::new(
    "The data of one event of GET /v0/threads/{id}/watch.",
    &[
        always("sequence", AtLeast(1)),
        always("thread_id", Name),
        always("event_kind", Name),
        always("event_at", Zoned),
        opt("envelope", Object(&POSTED)),
        opt("thread", Object(&THREAD)),
        opt("artifact", Object(&ARTIFACT)),
        opt("lease_receipt", Object(&RECEIPT)),
    ],
);

//! Signed envelopes, and the three that make up the ask and answer exchange.
//!
//! The rules on routes and replies are not repeated here: `Envelope::validate` has them.

use hivebus_protocol::ask::{ANSWER, QUERY, REPO_STATUS, WORKTREE_STATUS};
use serde_json::Value;

use crate::shape::Kind::{
    Any, AtLeast, Bool, Instant, Key, List, Name, Object, OneOf, Signature, Text, Token, True,
    Zoned,
};
use crate::shape::{Rule, Shape, always, items, never, opt, text, time};

/// The most that an answer's payload may take, in compact form.
pub(crate) const ANSWER_PAYLOAD_BYTES: usize = 8192;

/// The types that a v0 peer accepts. Among themselves, hivebus peers take any dotted type.
pub(crate) const TYPES: &[&str] = &[
    "query",
    "answer",
    "request",
    "authority_directive",
    "task.request",
    "task.accepted",
    "task.result.partial",
    "task.result.final",
    "task.cancel",
    "clarification.request",
    "clarification.response",
    "clarification.receipt",
    "clarification.outcome",
    "agent.session.registered",
    "agent.session.heartbeat",
    "agent.delivery.receipt",
    "capability.install.requested",
    "capability.install.verified",
    "capability.doctor.passed",
    "capability.doctor.failed",
    "capability.active",
    "capability.task.completed",
    "capability.teardown.requested",
    "capability.teardown.completed",
    "capability.teardown.failed",
    "evidence.captured",
    "diagnosis.proposed",
    "work_order.create",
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

pub(crate) static ENVELOPE: Shape = Shape::new(
    "A signed envelope of any type.",
    &[
        always("message_id", Name),
        always("thread_id", Name),
        always("from", Name),
        opt("to", List(&Name)),
        opt("visibility", OneOf(&["inband", "offband"])),
        opt("scope", OneOf(&["targeted", "broadcast"])),
        opt("recipient", Text),
        always("type", OneOf(TYPES)),
        opt("capability", Text),
        always("payload", Any),
        opt("artifact_ids", List(&Name)),
        opt("reply_to", Text),
        opt("reply_policy", OneOf(&["none", "reply_to_sender", "reply_to_target", "collect"])),
        opt("reply_target", Text),
        opt(
            "collection_policy",
            OneOf(&["none", "first", "all_until_timeout", "quorum", "manual_review"]),
        ),
        opt("deadline", Zoned),
        always("sent_at", Zoned),
        always("idempotency_key", Name),
        always("trace", Object(&TRACE)),
        always("security", Object(&SECURITY)),
    ],
);

static TRACE: Shape = Shape::new(
    "The sender's notes on the exchange.",
    &[
        always("correlation_id", Name),
        opt("span_id", Text),
        opt("model", Text),
        always("verified", Bool),
        opt("promotion_status", OneOf(&["pending", "passed", "failed"])),
    ],
);

static SECURITY: Shape = Shape::new(
    "The signature.",
    &[
        always("scheme", OneOf(&["ed25519"])),
        always("nonce", Name),
        always("signature", Signature),
        always("signed", True),
    ],
);

static EXCHANGED: Shape = Shape::new(
    "What questions and answers have in common.",
    &[
        always("thread_id", Token("thread-")),
        opt("scope", OneOf(&["targeted"])),
        always("sent_at", Instant),
        always("trace", Object(&EXCHANGED_TRACE)),
        always("security", Object(&EXCHANGED_SECURITY)),
    ],
)
.extending(&ENVELOPE)
.with_rules(&[
    Rule("idempotency_key must be idem- and the message_id", |envelope| {
        text(&envelope["idempotency_key"]).strip_prefix("idem-") == envelope["message_id"].as_str()
    }),
    Rule("trace.correlation_id must end in the token of thread_id", |envelope| {
        let token = text(&envelope["thread_id"]).strip_prefix("thread-");
        text(&envelope["trace"]["correlation_id"]).strip_prefix("corr-") == token
    }),
    Rule("to and recipient must name exactly one participant", |envelope| {
        match (items(&envelope["to"]), &envelope["recipient"]) {
            ([to], recipient) => recipient.is_null() || recipient == to,
            ([], _) => envelope["scope"] == "targeted",
            _ => false,
        }
    }),
]);

static EXCHANGED_TRACE: Shape = Shape::new(
    "The notes on a question or an answer.",
    &[always("verified", True), always("promotion_status", OneOf(&["passed"]))],
)
.extending(&TRACE);

static EXCHANGED_SECURITY: Shape =
    Shape::new("The signature on a question or an answer.", &[always("nonce", Token("nonce-"))])
        .extending(&SECURITY);

pub(crate) static QUESTION: Shape = Shape::new(
    "A question, signed with the key that its payload holds.",
    &[
        always("message_id", Token("query-")),
        always("type", OneOf(&[QUERY])),
        always("payload", Object(&QUESTION_PAYLOAD)),
        never("reply_to"),
    ],
)
.extending(&EXCHANGED);

static QUESTION_PAYLOAD: Shape = Shape::new(
    "What is asked. It never asks for an action.",
    &[
        always("question", Name),
        always("question_type", Name),
        always("read_only", True),
        always("query_public_key", Key),
        never("requested_action"),
        never("executable"),
    ],
)
.open();

static REPLY: Shape = Shape::new(
    "What every answer has.",
    &[
        always("message_id", Token("answer-")),
        always("type", OneOf(&[ANSWER])),
        always("reply_to", Token("query-")),
        always("deadline", Instant),
    ],
)
.extending(&EXCHANGED)
.with_rules(&[
    Rule("payload.observed_at must equal sent_at", |it| mirrors(it, "observed_at", "sent_at")),
    Rule("payload.expires_at must equal deadline", |it| mirrors(it, "expires_at", "deadline")),
]);

static OBSERVATION: Shape = Shape::new(
    "What the payload of every answer has.",
    &[
        always("question_type", Name),
        always("read_only", True),
        always("observed_at", Instant),
        always("expires_at", Instant),
        always("nonce", Token("")),
    ],
);

pub(crate) static CARD: Shape =
    Shape::new("An answer about a checkout.", &[always("payload", Object(&CARD_PAYLOAD))])
        .extending(&REPLY);

static CARD_PAYLOAD: Shape = Shape::new(
    "What the answerer observed, and in which checkout.",
    &[
        always("question_type", OneOf(&[REPO_STATUS, WORKTREE_STATUS])),
        always("trust_class", OneOf(&["tool_asserted"])),
        always("agent_id", Text),
        always("project", Text),
        always("repo_id", Name),
        always("canonical_repo_path", Name),
        always("remote", Text),
        always("branch", Name),
        always("git_head_sha", Name),
        always("head", Object(&HEAD)),
        always("absolute_git_dir", Name),
        always("git_dir_dev", AtLeast(0)),
        always("git_dir_ino", AtLeast(0)),
        always("dirty", Bool),
        always("worktree_role", OneOf(&["bare", "primary_worktree", "linked_worktree"])),
        opt("lease", Text),
        opt("wo", Text),
    ],
)
.extending(&OBSERVATION)
.open()
.with_rules(&[
    Rule("canonical_repo_path must equal repo_id", |it| it["canonical_repo_path"] == it["repo_id"]),
    Rule("head.full must equal git_head_sha", |card| card["head"]["full"] == card["git_head_sha"]),
]);

static HEAD: Shape =
    Shape::new("The commit that is checked out.", &[always("short", Name), always("full", Name)])
        .with_rules(&[Rule("full must start with short", |head| {
            text(&head["full"]).starts_with(text(&head["short"]))
        })]);

pub(crate) static REFUSAL: Shape =
    Shape::new("An answer that declines.", &[always("payload", Object(&REFUSAL_PAYLOAD))])
        .extending(&REPLY);

static REFUSAL_PAYLOAD: Shape = Shape::new(
    "What the answerer will not or cannot answer.",
    &[always("unsupported_query_class", Name), always("answered_by", Name)],
)
.extending(&OBSERVATION)
.open()
.with_rules(&[Rule(
    "unsupported_query_class must be the question_type or repo_status_unavailable",
    |refusal| {
        let class = &refusal["unsupported_query_class"];
        *class == refusal["question_type"] || class == "repo_status_unavailable"
    },
)]);

fn mirrors(answer: &Value, in_payload: &str, in_envelope: &str) -> bool {
    time(&answer["payload"][in_payload]) == time(&answer[in_envelope])
}

//! Messages with their events and receipts, and the routes that carry them.

use std::collections::HashSet;

use hivebus_protocol::Time;
use serde_json::Value;

use super::channels::CHANNEL;
use super::has;
use super::sessions::LIVE_SESSION;
use crate::shape::Kind::{
    AtLeast, Instant, Integer, Key, Label, List, Name, Object, OneOf, Seconds, Sequence, Text,
};
use crate::shape::{Rule, Shape, always, items, opt, text, time};

/// The most messages that one read of an inbox returns.
pub(crate) const INBOX_MESSAGES: usize = 32;

const STATES: &[&str] = &["queued", "delivered", "expired", "refused"];

const REASON: Rule =
    Rule("reason must be \"expired before delivery\" exactly when expired", |it| {
        (it["reason"] == "expired before delivery") == (it["state"] == "expired")
            && (!has(it, "reason") || it["state"] == "expired" || it["state"] == "refused")
    });

const QUEUED_HAS_PLACE: Rule = Rule("expires_at and queue_position must be set if queued", |it| {
    it["state"] != "queued" || (has(it, "queue_position") && is_set(&it["expires_at"]))
});

const DELIVERED_HAS_SESSION: Rule = Rule("target_session_id must be set if delivered", |it| {
    it["state"] != "delivered" || has(it, "target_session_id")
});

const RECEIPT_FITS: Rule =
    Rule("the receipt and the message must agree on target and state", |it| {
        let (message, receipt) = (&it["message"], &it["receipt"]);
        message["target_participant_id"] == receipt["target_participant_id"]
            && message["state"] == receipt["state"]
            && message["state"] == it["status"]
    });

pub(crate) static SEND: Shape = Shape::new(
    "The body of POST /v0/agents/messages/send.",
    &[
        always("message_id", Name),
        always("sender_session_id", Name),
        always("sender_participant_id", Name),
        always("target_participant_id", Text),
        opt("target_handle", Label),
        opt("repository", Label),
        opt("channel_id", Text),
        always("body", Name),
        opt("ttl_seconds", Integer),
    ],
)
.with_rules(&[Rule(
    "target_participant_id is needed, or a target_handle and no channel",
    |send| {
        let given = |field: &str| !text(&send[field]).trim().is_empty();
        given("target_participant_id") || (given("target_handle") && !given("channel_id"))
    },
)]);

pub(crate) static SEND_BY_HANDLE: Shape = Shape::new(
    "The body of POST /v0/agents/messages/send, addressed to a handle.",
    &[always("target_handle", Name)],
)
.extending(&SEND);

pub(crate) static DELIVER: Shape =
    Shape::new("The body of POST /v0/agents/messages/{id}/deliver.", &[always("session_id", Name)]);

static MESSAGE: Shape = Shape::new(
    "A message as the server holds it.",
    &[
        always("message_id", Name),
        always("sender_session_id", Name),
        always("sender_participant_id", Name),
        always("target_participant_id", Name),
        opt("target_agent_id", Name),
        opt("target_answer_public_key", Key),
        opt("target_handle", Label),
        opt("target_repository", Label),
        opt("resolved_target_participant_id", Name),
        opt("resolved_target_session_id", Name),
        opt("resolution_mode", OneOf(&["server_side_handle"])),
        opt("ignored_target_participant_id", Label),
        opt("channel_id", Text),
        always("body", Name),
        always("created_at", Instant),
        always("expires_at", Instant),
        always("state", OneOf(STATES)),
        opt("delivered_session_id", Name),
        always("delivered_at", Instant),
        opt("reason", Text),
    ],
)
.with_rules(&[
    Rule("created_at must be set, and expires_at must be after it", |message| {
        is_set(&message["created_at"])
            && time(&message["created_at"]) < time(&message["expires_at"])
    }),
    Rule("delivered_at and delivered_session_id must be set exactly when delivered", |message| {
        let marks = [is_set(&message["delivered_at"]), has(message, "delivered_session_id")];
        marks == [message["state"] == "delivered"; 2]
    }),
    REASON,
    Rule("target_answer_public_key needs target_agent_id", |message| {
        !has(message, "target_answer_public_key") || has(message, "target_agent_id")
    }),
    Rule("target_handle, resolution_mode and the resolved fields must come together", |message| {
        ["resolution_mode", "resolved_target_participant_id", "resolved_target_session_id"]
            .iter()
            .all(|field| has(message, field) == has(message, "target_handle"))
    }),
    Rule("target_repository and ignored_target_participant_id need target_handle", |message| {
        has(message, "target_handle")
            || !(has(message, "target_repository") || has(message, "ignored_target_participant_id"))
    }),
    Rule("the target must be the resolved participant, not the ignored one", |message| {
        let target = &message["target_participant_id"];
        message.get("resolved_target_participant_id").is_none_or(|resolved| resolved == target)
            && message["ignored_target_participant_id"] != *target
    }),
]);

pub(crate) static RESOLVED_MESSAGE: Shape =
    Shape::new("A message that was sent to a handle.", &[always("target_handle", Label)])
        .extending(&MESSAGE);

static EVENT: Shape = Shape::new(
    "One change of a message's state.",
    &[
        always("sequence", Sequence),
        always("message_id", Name),
        always("event_at", Instant),
        always("state", OneOf(STATES)),
        opt("target_session_id", Name),
        opt("reason", Text),
        always("expires_at", Instant),
        opt("queue_position", AtLeast(1)),
    ],
)
.with_rules(&[
    QUEUED_HAS_PLACE,
    DELIVERED_HAS_SESSION,
    REASON,
    Rule("expires_at must be the zero time, with no queue_position, unless queued", |event| {
        event["state"] == "queued"
            || !(is_set(&event["expires_at"]) || has(event, "queue_position"))
    }),
]);

static RECEIPT: Shape = Shape::new(
    "Where a message stands.",
    &[
        always("target_participant_id", Name),
        always("target_agent_id", Text),
        opt("target_session_id", Name),
        always("state", OneOf(STATES)),
        opt("expires_at", Seconds),
        opt("queue_position", AtLeast(1)),
        opt("reason", Text),
    ],
)
.with_rules(&[QUEUED_HAS_PLACE, DELIVERED_HAS_SESSION]);

pub(crate) static RECORD: Shape = Shape::new(
    "A message with its history, and the answer to GET /v0/agents/messages/{id}.",
    &[
        always("message", Object(&MESSAGE)),
        opt("channel", Object(&CHANNEL)),
        always("events", List(&Object(&EVENT))),
    ],
)
.with_rules(&[
    Rule("channel must be there exactly when the message names it", |record| {
        record["channel"]["channel_id"] == record["message"]["channel_id"]
    }),
    Rule("events must be about this message", |record| {
        let id = &record["message"]["message_id"];
        items(&record["events"]).iter().all(|event| event["message_id"] == *id)
    }),
    Rule("events must have increasing sequences", |record| {
        items(&record["events"])
            .is_sorted_by(|a, b| a["sequence"].as_i64() < b["sequence"].as_i64())
    }),
    Rule("events must be queued, then the message's final state if it has one", |record| {
        let states: Vec<_> = items(&record["events"]).iter().map(|it| text(&it["state"])).collect();
        match text(&record["message"]["state"]) {
            "queued" => states == ["queued"],
            last => states == ["queued", last],
        }
    }),
    Rule("the queued event must carry the message's expires_at", |record| {
        record["events"][0]["expires_at"] == record["message"]["expires_at"]
    }),
]);

pub(crate) static QUEUED: Shape = Shape::new(
    "The answer to POST /v0/agents/messages/send.",
    &[
        always("status", OneOf(&["queued"])),
        always("message", Object(&MESSAGE)),
        always("receipt", Object(&RECEIPT)),
    ],
)
.with_rules(&[
    RECEIPT_FITS,
    Rule(
        "the receipt must have the message's target_agent_id, and its expiry in seconds",
        |sent| {
            let (message, receipt) = (&sent["message"], &sent["receipt"]);
            text(&receipt["target_agent_id"]) == text(&message["target_agent_id"])
                && time(&receipt["expires_at"]) == time(&message["expires_at"]).whole_seconds()
        },
    ),
]);

pub(crate) static QUEUED_BY_HANDLE: Shape = Shape::new(
    "The answer to POST /v0/agents/messages/send, when it was addressed to a handle.",
    &[always("message", Object(&RESOLVED_MESSAGE))],
)
.extending(&QUEUED);

pub(crate) static DELIVERED: Shape = Shape::new(
    "The answer to POST /v0/agents/messages/{id}/deliver.",
    &[
        always("status", OneOf(&["delivered"])),
        always("message", Object(&MESSAGE)),
        always("receipt", Object(&RECEIPT)),
    ],
)
.with_rules(&[
    RECEIPT_FITS,
    Rule("the receipt must name the session that acknowledged", |delivered| {
        delivered["receipt"]["target_session_id"] == delivered["message"]["delivered_session_id"]
    }),
]);

pub(crate) static INBOX: Shape = Shape::new(
    "The answer to GET /v0/agents/sessions/{id}/inbox.",
    &[
        always("status", OneOf(&["ok"])),
        always("session", Object(&LIVE_SESSION)),
        always("messages", List(&Object(&RECORD))),
    ],
)
.with_rules(&[
    Rule("there must be at most 32 messages", |inbox| listed(inbox).count() <= INBOX_MESSAGES),
    Rule("every message must be queued", |inbox| listed(inbox).all(|it| it["state"] == "queued")),
    Rule("every message must be for the session's participant", |inbox| {
        listed(inbox).all(|it| it["target_participant_id"] == inbox["session"]["participant_id"])
    }),
    Rule("no message may be listed twice", |inbox| {
        let mut seen = HashSet::new();
        listed(inbox).all(|message| seen.insert(text(&message["message_id"])))
    }),
    Rule("the oldest message must come first", |inbox| {
        // The Go server compares times as text, which puts .51Z before .5Z.
        listed(inbox).is_sorted_by_key(|message| time(&message["created_at"]))
            || listed(inbox).is_sorted_by_key(|message| text(&message["created_at"]))
    }),
]);

/// The messages in an inbox, without their histories.
pub(crate) fn listed(inbox: &Value) -> impl Iterator<Item = &Value> {
    items(&inbox["messages"]).iter().map(|record| &record["message"])
}

fn is_set(value: &Value) -> bool {
    time(value) != Time::ZERO
}

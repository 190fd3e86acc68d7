//! Channels, which limit who may read a message.

use super::has;
use crate::shape::Kind::{Bool, Instant, Labels, Name, Object, OneOf, Text};
use crate::shape::{Rule, Shape, always, opt, time};

pub(crate) static STORE: Shape = Shape::new(
    "The body of POST /v0/channels.",
    &[
        always("channel_id", Name),
        always("display_name", Name),
        opt("description", Text),
        always("restricted", Bool),
        opt("allowed_participants", Labels),
        opt("allowed_agents", Labels),
        opt("allowed_roles", Labels),
        opt("created_at", Instant),
        opt("updated_at", Instant),
    ],
)
.with_rules(&[Rule("a restricted channel must allow a participant, agent or role", |channel| {
    let lists = ["allowed_participants", "allowed_agents", "allowed_roles"];
    channel["restricted"] == false || lists.iter().any(|list| has(channel, list))
})]);

pub(crate) static CHANNEL: Shape = Shape::new(
    "A channel as the server holds it, and the answer to GET /v0/channels/{id}.",
    &[always("created_at", Instant), always("updated_at", Instant)],
)
.extending(&STORE)
.with_rules(&[Rule("updated_at must not be before created_at", |channel| {
    time(&channel["created_at"]) <= time(&channel["updated_at"])
})]);

pub(crate) static STORED: Shape = Shape::new(
    "The answer to POST /v0/channels.",
    &[always("status", OneOf(&["stored"])), always("channel", Object(&CHANNEL))],
);

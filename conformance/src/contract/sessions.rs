//! Sessions, and the routes that register and list them.

use std::cmp::Reverse;

use super::has;
use crate::shape::Kind::{Instant, Key, Label, Labels, List, Name, Object, OneOf, Text};
use crate::shape::{Rule, Shape, always, items, never, opt, text, time};

static DECLARED: Shape = Shape::new(
    "What an agent says about itself.",
    &[
        always("agent_id", Name),
        always("installation_id", Name),
        always("session_id", Name),
        always("participant_id", Name),
        opt("capabilities", Labels),
        opt("roles", Labels),
        opt("answer_public_key", Key),
        opt("handle", Label),
        opt("repository", Label),
        always("delivery_mode", OneOf(&["outbound_only", "queued_delivery"])),
        always("session_status", OneOf(&["online", "offline", "replaced"])),
        always("lease_expires_at", Instant),
        opt("host_alias", Text),
        opt("replaces_session_id", Text),
    ],
)
.with_rules(&[Rule("replaces_session_id needs session_status replaced", |session| {
    !has(session, "replaces_session_id") || session["session_status"] == "replaced"
})]);

pub(crate) static REGISTER: Shape =
    Shape::new("The body of POST /v0/agents/sessions/register.", &[]).extending(&DECLARED);

pub(crate) static HEARTBEAT: Shape =
    Shape::new("The body of POST /v0/agents/sessions/heartbeat.", &[never("replaces_session_id")])
        .extending(&DECLARED);

static SESSION: Shape = Shape::new(
    "A session as the server holds it.",
    &[always("registered_at", Instant), always("last_seen_at", Instant)],
)
.extending(&DECLARED)
.with_rules(&[Rule("last_seen_at must not be before registered_at", |session| {
    time(&session["registered_at"]) <= time(&session["last_seen_at"])
})]);

pub(super) static LIVE_SESSION: Shape =
    Shape::new("A session that is live.", &[always("session_status", OneOf(&["online"]))])
        .extending(&SESSION);

pub(crate) static REGISTERED: Shape = Shape::new(
    "The answer to POST /v0/agents/sessions/register.",
    &[always("status", OneOf(&["registered"])), always("session", Object(&SESSION))],
);

pub(crate) static RENEWED: Shape = Shape::new(
    "The answer to POST /v0/agents/sessions/heartbeat.",
    &[always("status", OneOf(&["heartbeat"])), always("session", Object(&SESSION))],
);

pub(crate) static ROSTER: Shape = Shape::new(
    "The answer to GET /v0/agents/sessions.",
    &[always("status", OneOf(&["ok"])), always("sessions", List(&Object(&LIVE_SESSION)))],
)
.with_rules(&[Rule("sessions must be in order of participant, latest seen first", |roster| {
    items(&roster["sessions"]).is_sorted_by_key(|session| {
        // Within a second the order is open: a server may compare its times as text.
        (text(&session["participant_id"]), Reverse(time(&session["last_seen_at"]).whole_seconds()))
    })
})]);

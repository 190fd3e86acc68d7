//! The JSON objects of the v0 routes. Fields are in v0's output order.

use hivebus_protocol::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most mail in one reading of an inbox.
pub const INBOX_MESSAGES: usize = 32;

/// The protocol that the `Upgrade` header names for the stream.
pub(crate) const STREAM_PROTOCOL: &str = "hivebus";

/// Carries the operator token of a stream whose `Authorization` is its worker token.
pub(crate) const SEND_AUTHORIZATION: &str = "hivebus-send-authorization";

/// The capability of a session that only exchanges mail.
pub(crate) const MAIL_CAPABILITY: &str = "boardroom_message";

/// The error for an acknowledgement that comes too late.
pub(crate) const FINALIZED: &str = "agent message is already finalized";

/// The error for a session that is unknown or not live.
pub(crate) const NO_SESSION: &str = "agent session not found";

/// What a caller says of itself when it registers or renews a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Registration {
    /// The agent's own label.
    pub agent_id: String,
    /// A label for where it is installed.
    pub installation_id: String,
    /// Unique on the bus.
    pub session_id: String,
    /// The name whose mail the session reads.
    pub participant_id: String,
    /// What it says that it can do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// The roles that it claims, which only channels look at.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// Base64 of the Ed25519 key that signs its answers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub answer_public_key: String,
    /// A second way to address it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub handle: String,
    /// Tells holders of one handle apart.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub repository: String,
    /// `queued_delivery` or `outbound_only`. Routing ignores it.
    pub delivery_mode: String,
    /// `online`, `offline` or `replaced`.
    pub session_status: String,
    /// An online session is live until this time.
    #[schemars(with = "Rfc3339")]
    pub lease_expires_at: String,
    /// A label for its machine.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host_alias: String,
    /// The session that it says it follows.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces_session_id: String,
}

/// A session as the bus has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Session {
    /// Its latest registration.
    #[serde(flatten)]
    pub registration: Registration,
    /// When it was first registered.
    #[schemars(with = "Rfc3339")]
    pub registered_at: Time,
    /// When it was last renewed.
    #[schemars(with = "Rfc3339")]
    pub last_seen_at: Time,
}

/// A message to queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outgoing {
    /// Unique on the bus. Sending the same message again delivers nothing new.
    pub message_id: String,
    /// The sender's session, which need not exist.
    pub sender_session_id: String,
    /// The sender's name.
    pub sender_participant_id: String,
    /// The recipient's name. It is required unless there is a handle.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_participant_id: String,
    /// Sends to the live holder of this handle instead. A channel overrides it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_handle: String,
    /// Chooses among the handle's holders.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub repository: String,
    /// Only sessions that this channel admits may read the message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub channel_id: String,
    /// Any text.
    pub body: String,
    /// How long it may wait unread. The default is an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<i64>,
}

/// A stored message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Message {
    /// The sender's id for it.
    pub message_id: String,
    /// The session that the sender named.
    pub sender_session_id: String,
    /// The sender's name.
    pub sender_participant_id: String,
    /// The recipient's name.
    pub target_participant_id: String,
    /// What was found of the recipient when it was sent.
    #[serde(flatten)]
    pub addressing: Addressing,
    /// Plain text, or the envelope of a question or an answer.
    pub body: String,
    /// When it was stored.
    #[schemars(with = "Rfc3339")]
    pub created_at: Time,
    /// When it expires if unread. Mail that never does has the last second of 9999.
    #[schemars(with = "Rfc3339")]
    pub expires_at: Time,
    /// How far it got.
    pub state: State,
    /// The session that acknowledged it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub delivered_session_id: String,
    /// When that was, or the zero time.
    #[schemars(with = "Rfc3339")]
    pub delivered_at: Time,
    /// Why it expired.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// How a message was addressed, and whom that reached at the time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Addressing {
    /// The agent of the recipient's live session.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_agent_id: String,
    /// The key of that session.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_answer_public_key: String,
    /// The handle that it was sent to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_handle: String,
    /// The repository that went with the handle.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_repository: String,
    /// The name that held the handle.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resolved_target_participant_id: String,
    /// The session that held the handle.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resolved_target_session_id: String,
    /// `server_side_handle`, if there was a handle.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resolution_mode: String,
    /// A name in the request that the handle overrode.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ignored_target_participant_id: String,
    /// The channel that decides who may read it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub channel_id: String,
}

/// How far a message got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is unread.
    #[default]
    Queued,
    /// Its recipient acknowledged or answered it.
    Delivered,
    /// It left the mailbox unread.
    #[serde(alias = "refused")]
    Expired,
}

/// One change in a message's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Event {
    /// Its place among all events. There are gaps.
    pub sequence: u64,
    /// The message.
    pub message_id: String,
    /// When it happened.
    #[schemars(with = "Rfc3339")]
    pub event_at: Time,
    /// The new state.
    pub state: State,
    /// The session that was live, or that acknowledged.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_session_id: String,
    /// Why the message expired.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The message's expiry when it was queued, and otherwise the zero time.
    #[schemars(with = "Rfc3339")]
    pub expires_at: Time,
    /// Its place in the mailbox when it was queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_position: Option<usize>,
}

/// A message and its history.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Record {
    /// The message.
    pub message: Message,
    /// Its channel as that is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    /// Oldest first.
    pub events: Vec<Event>,
}

/// Where a message stands, in short.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Receipt {
    /// The recipient's name.
    pub target_participant_id: String,
    /// The recipient's agent, or empty if it had no live session.
    pub target_agent_id: String,
    /// The session that acknowledged.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_session_id: String,
    /// How far the message got.
    pub state: State,
    /// When a queued message expires, in whole seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Rfc3339>")]
    pub expires_at: Option<Time>,
    /// A queued message's place in the mailbox when it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_position: Option<usize>,
}

/// A filter on who may read the messages that name it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Channel {
    /// Unique on the bus.
    pub channel_id: String,
    /// A name for people.
    pub display_name: String,
    /// What it is for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Whether it admits only the sessions that one of its lists covers.
    pub restricted: bool,
    /// Names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_participants: Vec<String>,
    /// Agent ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_agents: Vec<String>,
    /// Roles, as sessions declare them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_roles: Vec<String>,
    /// When it was made. A request may leave it out.
    #[schemars(with = "Rfc3339")]
    pub created_at: Time,
    /// When it last changed. A request may leave it out.
    #[schemars(with = "Rfc3339")]
    pub updated_at: Time,
}

/// Takes a message out of a session's inbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Acknowledgement {
    /// A live session of the recipient.
    pub session_id: String,
}

/// Stands for a time in schemas.
struct Rfc3339;

impl JsonSchema for Rfc3339 {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "date-time" })
    }
}

impl Registration {
    /// An online session under `name` that declares nothing else.
    pub fn online(session_id: &str, name: &str, installation_id: &str, until: Time) -> Self {
        Self {
            agent_id: name.into(),
            installation_id: installation_id.into(),
            session_id: session_id.into(),
            participant_id: name.into(),
            delivery_mode: "queued_delivery".into(),
            session_status: "online".into(),
            lease_expires_at: until.whole_seconds().to_string(),
            ..Self::default()
        }
    }

    /// The session's key, if it can check a signature and the name can stand in a pin file.
    pub(crate) fn key(&self) -> Option<hivebus_protocol::PublicKey> {
        usable_key(&self.participant_id, &self.answer_public_key)
    }

    /// The question types that the session answers.
    pub(crate) fn answers(&self) -> Vec<String> {
        let keyed = self.capabilities.iter().filter(|_| !self.answer_public_key.is_empty());
        keyed.filter(|capability| *capability != MAIL_CAPABILITY).cloned().collect()
    }

    pub(crate) fn handle(&self) -> hivebus_protocol::control::Handle {
        let (handle, repository) = (self.handle.clone(), self.repository.clone());
        hivebus_protocol::control::Handle { handle, repository }
    }
}

/// v0 takes any 32 bytes for a key and any text for a name, which a client could not pin.
pub(crate) fn usable_key(name: &str, key: &str) -> Option<hivebus_protocol::PublicKey> {
    let key: hivebus_protocol::PublicKey = key.parse().ok()?;
    (key.verifier().is_ok() && !name.contains(char::is_whitespace)).then_some(key)
}

/// The id under which v0 callers see the connections of a name that a key owns.
pub fn stream_session(name: &str) -> String {
    format!("stream:{name}")
}

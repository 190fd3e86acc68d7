//! The golden fixtures: a sample of each document, under the file name that stands for it.

use hivebus_protocol::json;

use crate::contract::{self, channels, envelopes, messages, sessions};
use crate::shape::Document;

/// Envelopes and API keys with their signed bytes and verdicts, as Go's libraries compute them.
pub const SIGNING_VECTORS: &str = include_str!("../../bus/protocol/tests/signing-vectors.json");

/// One request, response or envelope of the contract, with a golden sample.
///
/// ```
/// use hivebus_conformance::Fixture;
///
/// let deliver = Fixture::named("agents_messages_deliver.json").unwrap();
/// assert!(deliver.problems(r#"{"session_id": "s-1"}"#).is_empty());
/// assert_eq!(deliver.problems("{}"), ["session_id: missing"]);
/// ```
pub struct Fixture {
    file_name: &'static str,
    text: &'static str,
    pub(crate) document: Document,
}

impl Fixture {
    /// Every fixture.
    pub fn all() -> &'static [Self] {
        FIXTURES
    }

    /// The fixture that is kept in a file of this name.
    pub fn named(file_name: &str) -> Option<&'static Self> {
        FIXTURES.iter().find(|fixture| fixture.file_name == file_name)
    }

    /// The name by which [`fixtures`](crate::fixtures) recognises it.
    pub fn file_name(&self) -> &'static str {
        self.file_name
    }

    /// The golden sample.
    pub fn text(&self) -> &'static str {
        self.text
    }

    /// Its JSON Schema (draft 2020-12), which refers to no other.
    pub fn schema(&self) -> String {
        json::pretty(&self.document.schema(self.stem()))
    }

    pub(crate) fn stem(&self) -> &'static str {
        self.file_name.trim_end_matches(".json")
    }

    pub(crate) fn is_envelope(&self) -> bool {
        self.file_name.starts_with("envelope")
    }
}

impl std::fmt::Debug for Fixture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Fixture").field(&self.file_name).finish()
    }
}

macro_rules! fixtures {
    ($($file_name:literal => $document:expr,)*) => {
        &[$(Fixture {
            file_name: $file_name,
            text: include_str!(concat!("../fixtures/", $file_name)),
            document: $document,
        }),*]
    };
}

// The Go hivebus chose seven of these names, which is why a bare one is not always a request.
static FIXTURES: &[Fixture] = fixtures! {
    "agents_messages_deliver.json" => messages::DELIVER.input(),
    "agents_messages_deliver_response.json" => messages::DELIVERED.output(),
    "agents_messages_get.json" => messages::RECORD.output(),
    "agents_messages_send.json" => messages::SEND.input(),
    "agents_messages_send_by_handle.json" => messages::RESOLVED_MESSAGE.output(),
    "agents_messages_send_by_handle_request.json" => messages::SEND_BY_HANDLE.input(),
    "agents_messages_send_by_handle_response.json" => messages::QUEUED_BY_HANDLE.output(),
    "agents_messages_send_response.json" => messages::QUEUED.output(),
    "agents_sessions_heartbeat.json" => sessions::HEARTBEAT.input(),
    "agents_sessions_heartbeat_response.json" => sessions::RENEWED.output(),
    "agents_sessions_inbox.json" => messages::INBOX.output(),
    "agents_sessions_register.json" => sessions::REGISTER.input(),
    "agents_sessions_register_response.json" => sessions::REGISTERED.output(),
    "agents_sessions_roster.json" => sessions::ROSTER.output(),
    "channels_get.json" => channels::CHANNEL.output(),
    "channels_store.json" => channels::STORE.input(),
    "channels_store_response.json" => channels::STORED.output(),
    "envelope.json" => envelopes::ENVELOPE.output(),
    "envelope_card.json" => envelopes::CARD.output(),
    "envelope_query.json" => envelopes::QUESTION.output(),
    "envelope_refusal.json" => envelopes::REFUSAL.output(),
    "error.json" => contract::ERROR.output(),
    "healthz.json" => contract::HEALTH.output(),
};

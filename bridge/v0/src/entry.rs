//! Between v0's messages and the log's entries.

use hivebus_protocol::ask::{QUERY, Query};
use hivebus_protocol::{
    Body, Entry, Envelope, Json, Payload, PublicKey, Route, Time, Verified, limits, mail,
};
use serde::{Deserialize, Serialize};

use crate::wire::{Addressing, Message, stream_session};

/// What a v0 message has that an entry lacks. It is kept in the route.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    pub(crate) sender_session_id: String,
    #[serde(flatten)]
    pub(crate) addressing: Addressing,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) target_session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue_position: Option<usize>,
    /// Set if another bus stored the message first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) created_at: Option<Time>,
}

impl Note {
    pub(crate) fn of(entry: &Entry) -> Self {
        let note = entry.route.note.as_ref().and_then(|note| note.parse().ok());
        note.unwrap_or_else(|| Self {
            sender_session_id: stream_session(&entry.route.from),
            ..Self::default()
        })
    }

    /// For a message that another bus stored.
    pub(crate) fn from_elsewhere(message: &Message) -> Self {
        Self {
            sender_session_id: message.sender_session_id.clone(),
            addressing: message.addressing.clone(),
            created_at: Some(message.created_at),
            ..Self::default()
        }
    }
}

impl Message {
    /// An unread entry as `recipient` would find it in a v0 inbox.
    ///
    /// Signed mail gives its text, and every other envelope itself.
    pub fn of(entry: &Entry, recipient: &str) -> Self {
        let text = entry.body.text().unwrap_or_default();
        let words = match &entry.body {
            Body::Envelope(_) if entry.route.kind == <mail::Message as Payload>::TYPE => {
                Envelope::decode(text).and_then(|sent| sent.payload::<mail::Message>()).ok()
            }
            _ => None,
        };
        let body = words.map_or_else(|| text.into(), |words| words.text);
        Self { body, ..Self::heading(entry, recipient) }
    }

    /// The same, without its body.
    pub fn heading(entry: &Entry, recipient: &str) -> Self {
        let Note { sender_session_id, addressing, created_at, .. } = Note::of(entry);
        Self {
            message_id: entry.route.id.clone(),
            sender_session_id,
            sender_participant_id: entry.route.from.clone(),
            target_participant_id: recipient.into(),
            addressing,

            created_at: created_at.unwrap_or(entry.at),
            expires_at: entry.route.expires.unwrap_or(Time::MAX),
            ..Self::default()
        }
    }

    /// The message's route, as unsigned text.
    pub(crate) fn route(&self, note: &Note) -> Route {
        Route {
            id: self.message_id.clone(),
            from: self.sender_participant_id.clone(),
            to: vec![self.target_participant_id.clone()],
            kind: mail::UNSIGNED.into(),
            expires: Some(self.expires_at),
            note: Some(Json::of(note)),
            ..Route::default()
        }
    }
}

/// The envelope in a body, if there is one whose ids the log can hold.
pub(crate) fn envelope_in(body: &str) -> Option<Envelope> {
    let envelope = body.trim_start().starts_with('{').then(|| Envelope::decode(body).ok())??;
    let ids = [&envelope.thread_id, &envelope.reply_to];
    ids.iter().all(|id| id.len() <= limits::ID_BYTES).then_some(envelope)
}

/// The key that a question says it is signed by.
///
/// Anyone can make such a key, so it may not sign a reply: that would empty another's mailbox.
pub(crate) fn query_key(envelope: &Envelope) -> Option<PublicKey> {
    let asks = envelope.kind == QUERY && envelope.reply_to.is_empty();
    asks.then(|| envelope.payload::<Query>().ok()?.query_public_key)?
}

/// The envelope, if one of `keys` signed it.
pub(crate) fn signed_by(
    envelope: &Envelope,
    keys: impl IntoIterator<Item = PublicKey>,
) -> Option<Verified> {
    keys.into_iter().find_map(|key| envelope.clone().verify(&key.verifier().ok()?).ok())
}

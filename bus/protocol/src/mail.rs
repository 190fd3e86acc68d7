//! What goes into mailboxes, and what takes it out again.

use serde::{Deserialize, Serialize};

use crate::control::{Directive, Forward};
use crate::{Digest, Payload, ask};

/// The route type of a keyless caller's text that is not a verified envelope.
pub const UNSIGNED: &str = "v0.unsigned";

/// Each name has two queues, so that an answerer and a reader of mail can share the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// Messages, orders, notices and late answers.
    Mail,
    /// Questions.
    Questions,
}

impl Lane {
    /// The queue that entries of this type wait in. Other types are only read from the log.
    pub fn of(kind: &str) -> Option<Self> {
        match kind {
            ask::QUERY => Some(Self::Questions),
            ask::ANSWER | UNSIGNED | Message::TYPE | Undelivered::TYPE => Some(Self::Mail),
            Directive::TYPE | Forward::TYPE => Some(Self::Mail),
            _ => None,
        }
    }
}

/// Whether entries of this type are talk, as opposed to control.
///
/// Talk may be pruned, and is refused when a mailbox or the disk is full.
pub fn is_talk(kind: &str) -> bool {
    matches!(kind, ask::QUERY | ask::ANSWER | UNSIGNED | Message::TYPE)
}

/// Words from one agent or person to others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Exactly what the sender wrote.
    pub text: String,
}

impl Payload for Message {
    const TYPE: &'static str = "boardroom.message";
}

/// A reader's signed receipt, which takes messages out of its mailbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    /// Each message's place in the log and its digest, so that the receipt is for those bytes.
    pub messages: Vec<(u64, Digest)>,
}

impl Payload for Read {
    const TYPE: &'static str = "mail.read";
}

/// The bus's notice to a sender that some recipients will never read its message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undelivered {
    /// The message's id.
    pub message_id: String,
    /// The message's place in the log.
    pub seq: u64,
    /// Who had not read it.
    pub recipients: Vec<String>,
    /// Why they no longer can.
    pub reason: Lapse,
    /// Which linked site refused it, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Payload for Undelivered {
    const TYPE: &'static str = "mail.undelivered";
}

/// Why a message left a mailbox unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lapse {
    /// Its time to live ran out.
    Expired,
    /// The recipient's name was released, or its site refused the message.
    Returned,
}

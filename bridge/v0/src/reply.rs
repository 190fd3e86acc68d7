//! The bodies of responses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::{Channel, Message, Receipt, Record, Session};

/// The bus can store mail.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    pub(crate) status: String,
}

/// A session as it was stored.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Registered {
    pub(crate) status: String,
    pub(crate) session: Session,
}

/// A live session, and how its mail is read.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Located {
    pub(crate) session: Session,
    /// Whether a key owns its name, so that only the stream reaches its mail.
    pub(crate) stream: bool,
}

/// The live sessions.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Roster {
    pub(crate) status: String,
    pub(crate) sessions: Vec<Session>,
}

/// A session and its unread messages, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Inbox {
    pub(crate) status: String,
    pub(crate) session: Session,
    pub(crate) messages: Vec<Record>,
}

/// A message that was sent or acknowledged.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Handled {
    pub(crate) status: String,
    pub(crate) message: Message,
    pub(crate) receipt: Receipt,
}

/// A channel as it was stored.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Stored {
    pub(crate) status: String,
    pub(crate) channel: Channel,
}

/// Why a request was not carried out.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Failed {
    pub(crate) error: String,
}

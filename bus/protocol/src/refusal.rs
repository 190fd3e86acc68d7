//! How the bus says no.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{EnvelopeError, KeyError};

/// A request that was not carried out. Nothing was stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The cause, for programs.
    pub code: Code,
    /// The cause and the next step, for people.
    pub message: String,
    /// When the same request may succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

/// The cause of a [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The request is malformed or past a limit.
    Invalid,
    /// A signature does not verify, or its key is weak.
    BadSignature,
    /// Nobody owns the name yet. Log in again with a claim.
    Unclaimed,
    /// Another key owns the name.
    NotOwner,
    /// The operator revoked the key.
    Revoked,
    /// A guest's task is over, or a recipient will never read mail again.
    Finished,
    /// The invitation's time has run out.
    Expired,
    /// The lease is another's, or no longer the sender's.
    Fenced,
    /// The thread has moved on since the sender read it.
    Outdated,
    /// The key lacks the grant, or the room is closed to it.
    Forbidden,
    /// No such name, room or handle.
    UnknownName,
    /// No such message.
    NotFound,
    /// A recipient's key is not the one that the sender expected.
    KeyChanged,
    /// The message id was used for different bytes.
    Conflict,
    /// The order or invitation has already taken effect, or was given for another bus.
    Replayed,
    /// The recipient has too much unread mail.
    MailboxFull,
    /// The sender is too fast. Wait for [`Refusal::retry_after`].
    RateLimited,
    /// Too many connections or requests at once.
    Busy,
    /// The disk is full or failing.
    Storage,
    /// The two sides share no protocol version, or this bus lacks the operation.
    Unsupported,
    /// A cause that this version does not know.
    #[serde(other)]
    Other,
}

impl Refusal {
    /// When the same request may succeed.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms.map(Duration::from_millis)
    }
}

impl Code {
    /// A refusal with this cause.
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), retry_after_ms: None }
    }

    /// Refuses with this cause unless `holds`.
    pub fn unless<T: Into<String>>(
        self,
        holds: bool,
        message: impl FnOnce() -> T,
    ) -> Result<(), Refusal> {
        if holds { Ok(()) } else { Err(self.because(message())) }
    }
}

impl From<KeyError> for Refusal {
    fn from(error: KeyError) -> Self {
        EnvelopeError::from(error).into()
    }
}

impl From<EnvelopeError> for Refusal {
    fn from(error: EnvelopeError) -> Self {
        use EnvelopeError::{Invalid, TooLarge, Undecodable};
        let code = match error {
            Undecodable(_) | Invalid(_) | TooLarge(_) => Code::Invalid,
            _ => Code::BadSignature,
        };
        code.because(error.to_string())
    }
}

//! The one envelope: v0's fields and v0's signed bytes.

mod decode;
mod sign;
mod validate;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::sign::{Signed, Verified};
use crate::key::random;
use crate::{Json, KeyError, Time, limits};

/// The body of one type of envelope.
pub trait Payload: Serialize + DeserializeOwned {
    /// The envelope's `type`: lower-case words joined by dots, such as `build.finished`.
    const TYPE: &'static str;

    /// The role that a signer needs before subscribers are shown the payload. The operator
    /// holds every role. With `None`, whoever the bus lets send the type may sign it.
    const ROLE: Option<&'static str> = None;
}

/// An envelope whose signature, if it has one, is unchecked. Fields are in signing order.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Envelope {
    /// Unique among the sender's messages. Sending it again delivers nothing new.
    pub message_id: String,
    /// Shared by a message and its replies.
    pub thread_id: String,
    /// The sender's name.
    pub from: String,
    /// Names and `#rooms`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
    /// `inband` or `offband`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub visibility: String,
    /// `targeted` or `broadcast`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub scope: String,
    /// The one recipient of a targeted envelope.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub recipient: String,
    /// What the payload is. On the wire this is `type`.
    #[serde(rename = "type")]
    pub kind: String,
    /// A capability that the envelope is addressed to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub capability: String,
    /// Any JSON value.
    pub payload: Json,
    /// Artifacts that the payload refers to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifact_ids: Vec<String>,
    /// The id of the message that this replies to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply_to: String,
    /// `none`, `reply_to_sender`, `reply_to_target` or `collect`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply_policy: String,
    /// Where replies go under `reply_to_target`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply_target: String,
    /// Under `collect`: `first`, `all_until_timeout`, `quorum` or `manual_review`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub collection_policy: String,
    /// When the message stops mattering, by the sender's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// By the sender's clock, so nothing is ever decided by it.
    pub sent_at: Time,
    /// Required by v0. The bus goes by `message_id`.
    pub idempotency_key: String,
    /// The sender's own notes on the exchange.
    pub trace: Trace,
    /// The signature.
    pub security: Security,
}

/// The sender's own notes on an exchange. They are signed, but they prove nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Trace {
    /// Shared by a message and its replies.
    pub correlation_id: String,
    /// A step within the exchange.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub span_id: String,
    /// The model that wrote the payload.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// Whether the sender says that it checked the payload.
    pub verified: bool,
    /// `pending`, `passed` or `failed`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub promotion_status: String,
}

/// An envelope's signature. The key is not in the envelope: the verifier must know it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Security {
    /// `ed25519`.
    pub scheme: String,
    /// Makes the signed bytes unique.
    pub nonce: String,
    /// Base64 of the signature.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
    /// True in the bytes that are signed.
    pub signed: bool,
}

/// Why an envelope cannot be read, signed or believed. The texts are v0's.
#[derive(Clone, Debug, thiserror::Error, PartialEq)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// The text is not an envelope.
    #[error("envelope does not decode: {0}")]
    Undecodable(String),
    /// A field breaks one of v0's rules.
    #[error("{0}")]
    Invalid(String),
    /// Past [`limits::ENVELOPE_BYTES`].
    #[error("the message takes {0} bytes and the limit is {max}; send less", max = limits::ENVELOPE_BYTES)]
    TooLarge(usize),
    /// `security.signed` is false, or the entry is a keyless caller's text.
    #[error("envelope is not signed")]
    Unsigned,
    /// `security.signature` is not 64 bytes of base64.
    #[error("security.signature {0}")]
    UnreadableSignature(KeyError),
    /// The key that should have signed is unusable.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The envelope was changed, or another key signed it.
    #[error("envelope signature is invalid")]
    BadSignature,
    /// The sender's own check stopped it before it was signed.
    #[error("{0}")]
    Vetoed(String),
}

impl Envelope {
    /// An envelope from `from` with fresh ids, addressed to everyone who may read its type.
    pub fn new<P: Payload>(from: &str, payload: &P, now: Time) -> Self {
        Self::untyped(from, P::TYPE, Json::of(payload), now)
    }

    /// As [`Envelope::new`], for a type that is only known at run time.
    pub fn untyped(from: &str, kind: &str, payload: Json, now: Time) -> Self {
        let prefix = if matches!(kind, "query" | "answer") { kind } else { "hbm" };
        let id = fresh_id(now);
        let envelope = Self {
            thread_id: format!("thread-{id}"),
            from: from.into(),
            scope: "broadcast".into(),
            kind: kind.into(),
            payload,
            sent_at: now,
            trace: Trace { correlation_id: format!("corr-{id}"), ..Trace::default() },
            security: Security {
                scheme: "ed25519".into(),
                nonce: format!("nonce-{}", token()),
                ..Security::default()
            },
            ..Self::default()
        };
        envelope.with_id(format!("{prefix}-{id}"))
    }

    /// Addresses the envelope to these names and `#rooms`.
    #[must_use]
    pub fn to(mut self, recipients: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.to = recipients.into_iter().map(Into::into).collect();
        self.scope.clear();
        self
    }

    /// Uses an id that the caller chose, so that it can retry after a crash of its own.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.message_id = id.into();
        self.idempotency_key = format!("idem-{}", self.message_id);
        self
    }

    /// Puts the envelope in a thread.
    #[must_use]
    pub fn in_thread(mut self, thread: impl Into<String>) -> Self {
        self.thread_id = thread.into();
        self
    }

    /// Puts the envelope in the thread of `original`, as a reply to it.
    #[must_use]
    pub fn replying_to(mut self, original: &Self) -> Self {
        self.reply_to.clone_from(&original.message_id);
        self.thread_id.clone_from(&original.thread_id);
        self.trace.correlation_id.clone_from(&original.trace.correlation_id);
        self
    }

    /// Lets the message expire if it is still unread after `ttl`.
    #[must_use]
    pub fn expiring_after(mut self, ttl: Duration) -> Self {
        self.deadline = Some(self.sent_at + ttl);
        self
    }

    /// The lifetime that the sender signed. A difference, so the clocks need not agree.
    pub fn ttl(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.since(self.sent_at))
    }

    /// Whom the envelope names, whether in `to` or in `recipient`.
    pub fn recipients(&self) -> &[String] {
        if self.to.is_empty() && !self.recipient.is_empty() {
            return std::slice::from_ref(&self.recipient);
        }
        &self.to
    }

    /// Decodes the payload, which must be of type `P`.
    pub fn payload<P: Payload>(&self) -> Result<P, EnvelopeError> {
        if self.kind != P::TYPE {
            return Err(EnvelopeError::Invalid(format!(
                "type = {:?}, want {:?}",
                self.kind,
                P::TYPE
            )));
        }
        let malformed = |error| EnvelopeError::Invalid(format!("bad {} payload: {error}", P::TYPE));
        self.payload.parse().map_err(malformed)
    }
}

/// 128 random bits, as 22 characters that are safe in a URL.
pub fn token() -> String {
    URL_SAFE_NO_PAD.encode(random::<16>())
}

/// A [`token`] that starts with the time, so that new ids share a page of the bus's index.
pub fn fresh_id(now: Time) -> String {
    let mut bytes = random::<16>();
    bytes[..6].copy_from_slice(&(now.micros() / 1000).to_be_bytes()[2..]);
    URL_SAFE_NO_PAD.encode(bytes)
}

//! The one record: a log entry, its place in the hash chain, and the bus's checkpoints.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{
    Envelope, EnvelopeError, Json, PublicKey, Purpose, SecretKey, Signature, Time, Verified,
    Verifier, ask,
};

/// One row of the log, as received: nothing about it is checked yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the log, from 1, with no gaps.
    pub seq: u64,
    /// The bus's clock in whole microseconds. It never runs backwards within a log.
    pub at: Time,
    /// Who handed it to the bus.
    pub origin: Origin,
    /// Where it went.
    pub route: Route,
    /// The SHA-256 of the body. The chain covers this, so a body can be pruned.
    pub digest: Digest,
    /// Covers the fields above and the previous entry's hash.
    pub hash: Digest,
    /// What was said.
    pub body: Body,
}

/// Who handed an entry to the bus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A connection that proved this key, which signed the envelope and owned `from`.
    Key(PublicKey),
    /// The bus itself, with the key that it had then.
    Bus(PublicKey),
    /// A v0 caller, which proves no key and owns no name.
    Token {
        /// Which token spoke.
        id: String,
        /// The key under which the text verified as an envelope, if there is one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<PublicKey>,
    },
    /// A linked bus.
    Site {
        /// The site that carried the envelope.
        site: PublicKey,
        /// The key that signed it.
        key: PublicKey,
    },
    /// Another program's database.
    Import,
}

/// Where an entry went. It outlives a pruned body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    /// The message id.
    pub id: String,
    /// The sender's name.
    pub from: String,
    /// The names and rooms that the sender addressed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
    /// The envelope's type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The envelope's thread.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thread: String,
    /// The id of the message that this replies to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply_to: String,
    /// The mailboxes that the bus put it in, with rooms expanded to their members.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mailboxes: Vec<String>,
    /// When it leaves those mailboxes unread, by the bus's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Time>,
    /// The machine that it came from, if its door knows that to be another than the bus's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// What the door that took it needs to remember. The bus does not look inside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Json>,
}

/// What an entry says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// A canonical envelope.
    Envelope(Json),
    /// A keyless caller's text, unchanged.
    Text(String),
    /// Removed under the operator's retention.
    Pruned,
}

/// A SHA-256 digest, written in hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

/// Makes a [`Digest`] of bytes that come in parts.
#[derive(Clone, Debug, Default)]
pub struct Hasher(Sha256);

/// The bus's signed word that its log had this head. Keep one to detect a cut-off tail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last entry covered.
    pub seq: u64,
    /// That entry's hash, which covers the whole log up to it.
    pub hash: Digest,
    /// By the key that the bus had at that entry.
    pub signature: Signature,
}

impl Entry {
    /// The entry that follows the one numbered `seq - 1`, whose hash is `previous`.
    pub fn new(
        previous: Digest,
        seq: u64,
        at: Time,
        origin: Origin,
        route: Route,
        body: Body,
    ) -> Self {
        let digest = Digest::of(body.text().unwrap_or_default().as_bytes());
        let at = Time::from_micros(at.micros());
        let mut entry = Self { seq, at, origin, route, digest, hash: Digest::default(), body };
        entry.hash = entry.chained_to(previous);
        entry
    }

    /// The hash that this entry must have if the one before it has the hash `previous`.
    pub fn chained_to(&self, previous: Digest) -> Digest {
        let hash = Sha256::new()
            .chain_update("hivebus/1 entry\n")
            .chain_update(previous.0)
            .chain_update(self.seq.to_be_bytes())
            .chain_update(self.at.micros().to_be_bytes())
            .chain_update(self.digest.0)
            .chain_update(Json::of(&(&self.origin, &self.route)).text());
        Digest(hash.finalize().into())
    }

    /// Whether this is a question whose asker takes `reply` by the question's id, and only until
    /// the deadline that it set.
    pub fn awaits(&self, reply: &Route) -> bool {
        (self.route.kind.as_str(), reply.kind.as_str()) == (ask::QUERY, ask::ANSWER)
            && self.route.expires.is_some()
            && !self.origin.is_keyless()
    }

    /// Checks the signature under the key that the origin names.
    pub fn verify(&self) -> Result<Verified, EnvelopeError> {
        self.verify_with(&self.origin.key().ok_or(EnvelopeError::Unsigned)?.verifier()?)
    }

    /// Checks that `key` signed the body, and that the route tells the truth about it.
    pub fn verify_with(&self, key: &Verifier) -> Result<Verified, EnvelopeError> {
        let pruned = || EnvelopeError::Undecodable("its body was pruned".into());
        let verified = Verified::from_text(self.body.text().ok_or_else(pruned)?, key)?;
        if !self.route.describes(&verified) {
            return Err(EnvelopeError::Invalid(
                "the route differs from the signed envelope".into(),
            ));
        }
        Ok(verified)
    }
}

impl Origin {
    /// The key that the body is said to be signed by.
    pub fn key(&self) -> Option<PublicKey> {
        match self {
            Self::Key(key) | Self::Bus(key) | Self::Site { key, .. } => Some(*key),
            Self::Token { key, .. } => *key,
            Self::Import => None,
        }
    }

    /// The linked site that carried the entry, if one did.
    pub fn site(&self) -> Option<PublicKey> {
        match self {
            Self::Site { site, .. } => Some(*site),
            _ => None,
        }
    }

    /// Whether the sender claimed no name, so that `from` is only its word.
    pub fn is_keyless(&self) -> bool {
        matches!(self, Self::Token { .. } | Self::Import)
    }
}

impl Route {
    /// The part of a route that the envelope itself decides.
    pub fn of(envelope: &Envelope) -> Self {
        Self {
            id: envelope.message_id.clone(),
            from: envelope.from.clone(),
            to: envelope.recipients().to_vec(),
            kind: envelope.kind.clone(),
            thread: envelope.thread_id.clone(),
            reply_to: envelope.reply_to.clone(),
            ..Self::default()
        }
    }

    /// Whether this route agrees with `envelope`.
    pub fn describes(&self, envelope: &Envelope) -> bool {
        self.id == envelope.message_id
            && self.from == envelope.from
            && self.to == envelope.recipients()
            && self.kind == envelope.kind
            && self.thread == envelope.thread_id
            && self.reply_to == envelope.reply_to
    }

    /// Everyone who took part: the sender, the addressees and the mailboxes.
    pub fn parties(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.from).chain(&self.to).chain(&self.mailboxes)
    }
}

impl Body {
    /// The bytes that the digest covers, unless they were pruned.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Envelope(json) => Some(json.text()),
            Self::Text(text) => Some(text),
            Self::Pruned => None,
        }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.text().map_or(0, str::len)
    }
}

impl Digest {
    /// The SHA-256 of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl Hasher {
    /// Takes the next part.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The digest of all the parts.
    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A precision shortens it: `{:.16}` gives the first 16 digits.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

crate::serde_as_text!(Digest);

impl Checkpoint {
    /// Vouches that entry `seq` has this hash.
    pub fn sign(seq: u64, hash: Digest, bus_key: &SecretKey) -> Self {
        let signature = bus_key.sign(Purpose::Checkpoint, &[&seq.to_be_bytes(), &hash.0]);
        Self { seq, hash, signature }
    }

    /// Whether `bus_key` signed this checkpoint.
    pub fn is_signed_by(&self, bus_key: &PublicKey) -> bool {
        bus_key.signed(
            Purpose::Checkpoint,
            &[&self.seq.to_be_bytes(), &self.hash.0],
            &self.signature,
        )
    }
}

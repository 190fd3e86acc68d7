//! What travels on a hivebus and how it is checked. Nothing here does I/O or reads a clock.
//!
//! Trust grows in three steps, and each has its own type:
//!
//! 1. Received text is just a [`Json`] or an [`Entry`].
//! 2. A [`Verified`] envelope has had its signature checked.
//! 3. An [`ask::Answer`] is also bound to the checkout that the question was about.
//!
//! The bus, its clients and the audit all judge the log with the same [`Registry`].

pub mod ask;
pub mod audit;
pub mod control;
mod entry;
mod envelope;
mod filter;
pub mod frame;
pub mod json;
mod key;
pub mod limits;
pub mod link;
pub mod mail;
pub mod name;
mod refusal;
pub mod registry;
mod roster;
mod time;
pub mod work;

pub use entry::{Body, Checkpoint, Digest, Entry, Hasher, Origin, Route};
pub use envelope::{
    Envelope, EnvelopeError, Payload, Security, Signed, Trace, Verified, fresh_id, token,
};
pub use filter::{Filter, Scope, type_matches};
pub use json::Json;
pub use key::{Custodian, KeyError, PublicKey, Purpose, SecretKey, Signature, Verifier, Verifiers};
pub use refusal::{Code, Refusal};
pub use registry::Registry;
pub use time::{Time, TimeError};

/// For `skip_serializing_if`: leaves out a field that holds its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Serialises a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;

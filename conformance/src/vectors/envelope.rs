//! One envelope vector.

use hivebus_protocol::{Digest, Envelope, EnvelopeError, SecretKey, json};
use serde::Deserialize;

use super::key_pair;
use crate::contract::envelopes::TYPES;
use crate::report::difference;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct Vector {
    #[serde(rename = "name")]
    _name: String,
    #[serde(default, rename = "note")]
    _note: String,
    expect: Expect,
    error: Option<String>,
    seed: String,
    public_key: String,
    wire_is_canonical: bool,
    wire: String,
    signed_bytes: String,
    signed_sha256: String,
    signature: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expect {
    Valid,
    Reject,
}

impl Vector {
    pub fn problems(&self) -> Vec<String> {
        let envelope = match Envelope::decode(&self.wire) {
            Ok(envelope) => envelope,
            Err(error) => return vec![format!("wire: {error}")],
        };
        let signed_bytes = envelope.signed_bytes();
        let digest = Digest::of(signed_bytes.as_bytes()).to_string();
        let canonical = (json::compact(&envelope) == self.wire).to_string();
        let problems = [
            difference("signed_bytes", &self.signed_bytes, &signed_bytes),
            difference("signed_sha256", &self.signed_sha256, &digest),
            difference("wire_is_canonical", &self.wire_is_canonical.to_string(), &canonical),
            difference("signature", &self.signature, &envelope.security.signature),
            key_pair(&self.seed, &self.public_key)
                .map_or_else(Some, |key| self.judge(envelope, &key)),
        ];
        problems.into_iter().flatten().collect()
    }

    fn judge(&self, envelope: Envelope, key: &SecretKey) -> Option<String> {
        let made = key.sign_bytes(envelope.signed_bytes().as_bytes()).to_string();
        let remade = difference("the wire's signature", &envelope.security.signature, &made);
        let error = self.error.as_deref().filter(|error| !error.trim().is_empty());
        match (self.expect, verify(envelope, key), error) {
            (Expect::Valid, Ok(()), None) => remade,
            (Expect::Valid, Ok(()), Some(_)) => Some("error must be left out when valid".into()),
            (Expect::Valid, Err(found), _) => Some(format!("expect is valid, but: {found}")),
            (Expect::Reject, Ok(()), _) => Some("expect is reject, but the wire verifies".into()),
            (Expect::Reject, Err(found), error) => {
                let found = found.to_string();
                let agrees = error.is_some_and(|error| found.starts_with(error));
                let error = error.unwrap_or_default();
                (!agrees).then(|| format!("error is {error:?}, want the start of {found:?}"))
            }
        }
    }
}

/// The verdict of a v0 peer, which knows fewer types than hivebus does.
fn verify(envelope: Envelope, key: &SecretKey) -> Result<(), EnvelopeError> {
    let verified = envelope.verify(&key.public().verifier()?)?;
    if TYPES.contains(&verified.kind.as_str()) {
        return Ok(());
    }
    Err(EnvelopeError::Invalid(format!("unsupported type {:?}", verified.kind)))
}

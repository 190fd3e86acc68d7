//! Signing and verifying. The signed bytes are the envelope's compact form without its signature.

use std::ops::Deref;

use serde::Serialize;

use super::validate::{required, rule};
use super::{Envelope, EnvelopeError};
use crate::{Json, PublicKey, SecretKey, Signature, Verifier, json, limits};

/// An envelope and its canonical text, ready to send.
#[derive(Clone, Debug)]
pub struct Signed {
    envelope: Envelope,
    text: Json,
}

/// An envelope whose signature was checked. Only [`Envelope::verify`] makes one.
///
/// It says which key signed. Whether that key owns `from` is for pins or a
/// [`Registry`](crate::Registry) to say.
#[derive(Clone, Debug)]
pub struct Verified {
    signed: Signed,
    signer: PublicKey,
}

impl Envelope {
    /// Validates and signs the envelope.
    pub fn sign(mut self, key: &SecretKey) -> Result<Signed, EnvelopeError> {
        self.security.signed = true;
        self.security.signature.clear();
        self.validate_scheme()?;
        self.validate()?;
        let unsigned = json::compact(&self);
        let signature = key.try_sign_bytes(unsigned.as_bytes())?;
        self.with_signature(unsigned, &signature)
    }

    /// Validates the envelope and checks that `key` signed it.
    pub fn verify(mut self, key: &Verifier) -> Result<Verified, EnvelopeError> {
        self.validate_scheme()?;
        if !self.security.signed {
            return Err(EnvelopeError::Unsigned);
        }
        let signature = std::mem::take(&mut self.security.signature);
        required("security.signature", &signature)?;
        self.validate()?;
        let signature = signature.parse().map_err(EnvelopeError::UnreadableSignature)?;
        let unsigned = json::compact(&self);
        if !key.signed_bytes(unsigned.as_bytes(), &signature) {
            return Err(EnvelopeError::BadSignature);
        }
        Ok(Verified { signed: self.with_signature(unsigned, &signature)?, signer: key.key() })
    }

    /// The bytes that a signature on this envelope covers.
    pub fn signed_bytes(&self) -> String {
        let mut unsigned = self.clone();
        unsigned.security.signature.clear();
        json::compact(&unsigned)
    }

    fn validate_scheme(&self) -> Result<(), EnvelopeError> {
        rule(self.security.scheme.trim() == "ed25519", || r#"security.scheme must be "ed25519""#)
    }

    /// Splices the signature in, which saves encoding the envelope a second time.
    fn with_signature(
        mut self,
        mut text: String,
        signature: &Signature,
    ) -> Result<Signed, EnvelopeError> {
        const END: &str = r#","signed":true}}"#;
        self.security.signature = signature.to_string();
        text.truncate(text.len() - END.len());
        text.extend([r#","signature":""#, &self.security.signature, "\"", END]);
        if text.len() > limits::ENVELOPE_BYTES {
            return Err(EnvelopeError::TooLarge(text.len()));
        }
        let text =
            Json::new(text).map_err(|error| EnvelopeError::Undecodable(error.to_string()))?;
        Ok(Signed { envelope: self, text })
    }
}

impl Signed {
    /// The canonical text, which is what the log stores.
    pub fn text(&self) -> &Json {
        &self.text
    }
}

impl Verified {
    /// Decodes `text` and checks that `key` signed it.
    pub fn from_text(text: &str, key: &Verifier) -> Result<Self, EnvelopeError> {
        Envelope::decode(text)?.verify(key)
    }

    /// The key that signed.
    pub fn signer(&self) -> PublicKey {
        self.signer
    }
}

impl Deref for Signed {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

impl Deref for Verified {
    type Target = Signed;

    fn deref(&self) -> &Signed {
        &self.signed
    }
}

impl Serialize for Signed {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(to)
    }
}

impl Serialize for Verified {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.signed.serialize(to)
    }
}

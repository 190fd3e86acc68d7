//! Ed25519 keys and signatures. Every signature check in hivebus ends in [`Verifier`].

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::Digest;

/// A public key as it is written down. [`PublicKey::verifier`] finds out whether it is usable.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PublicKey([u8; 32]);

/// A public key that is on the curve and not weak. Keep it to check many signatures.
#[derive(Clone, Copy, Debug)]
pub struct Verifier(VerifyingKey);

/// Keeps the [`Verifier`]s of the keys that were seen lately, since making one takes time.
#[derive(Debug, Default)]
pub struct Verifiers(HashMap<PublicKey, Verifier>);

/// A signing key. It is wiped when dropped and never printed.
#[derive(Clone)]
pub struct SecretKey(Held);

#[derive(Clone)]
enum Held {
    Here(SigningKey),
    Elsewhere(PublicKey, Arc<dyn Custodian>),
}

/// Keeps a key outside this process and signs with it, as ssh-agent does.
pub trait Custodian: Send + Sync + 'static {
    /// Signs exactly `message`, or says why it cannot and what to do.
    fn sign(&self, key: PublicKey, message: &[u8]) -> Result<Signature, String>;

    /// What a key file holds in place of the seed.
    fn reference(&self, key: PublicKey) -> String;
}

/// An Ed25519 signature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signature([u8; 64]);

/// What a signature other than an envelope's is for.
///
/// The purpose is signed first, and an envelope starts with `{`, so no signature can be reused
/// as one of another kind.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Proves a key to the bus, over the bus's challenge.
    Login,
    /// Asks the bus to stop, over the bus's challenge.
    Stop,
    /// The operator vouches for the bus's key.
    Charter,
    /// The bus vouches for the head of its log.
    Checkpoint,
    /// A new key agrees to take over a name.
    Rotation,
    /// An invitation's ticket admits a machine's key.
    Enrolment,
    /// A site vouches for a packet to another.
    Packet,
}

/// A key or signature that cannot be used.
#[derive(Clone, Debug, thiserror::Error, PartialEq)]
pub enum KeyError {
    /// The text is not padded standard base64.
    #[error("must be base64 ed25519 bytes: {0}")]
    Base64(#[from] base64::DecodeError),
    /// The text decodes to the wrong number of bytes.
    #[error("size = {0}, want {1}")]
    Size(usize, &'static str),
    /// The key is off the curve, or of small order, so that anyone could sign for it.
    #[error("the key is weak: anyone could sign for it; make a new one")]
    Weak,
    /// The second half of a 64-byte private key does not belong to the first.
    #[error("the public half of the private key does not match its seed")]
    Mismatched,
    /// The [`Custodian`] of the key did not sign.
    #[error("{0}")]
    Unavailable(String),
}

impl PublicKey {
    /// Prepares the key for checking signatures.
    pub fn verifier(&self) -> Result<Verifier, KeyError> {
        let key = VerifyingKey::from_bytes(&self.0).ok().filter(|key| !key.is_weak());
        key.map(Verifier).ok_or(KeyError::Weak)
    }

    /// Whether this key made `signature` for `purpose`. Never true of a weak key.
    pub fn signed(&self, purpose: Purpose, parts: &[&[u8]], signature: &Signature) -> bool {
        self.verifier().is_ok_and(|key| key.signed(purpose, parts, signature))
    }

    /// The SHA-256 of the key, by which people compare keys.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.0)
    }

    /// The raw key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Verifier {
    /// The key as it is written down.
    pub fn key(&self) -> PublicKey {
        PublicKey(self.0.to_bytes())
    }

    /// Whether this key made `signature` for `purpose`.
    pub fn signed(&self, purpose: Purpose, parts: &[&[u8]], signature: &Signature) -> bool {
        self.signed_bytes(&purpose.message(parts), signature)
    }

    /// Whether this key signed exactly `message`, as v0 does for envelopes and API keys.
    pub fn signed_bytes(&self, message: &[u8], signature: &Signature) -> bool {
        self.0.verify_strict(message, &ed25519_dalek::Signature::from_bytes(&signature.0)).is_ok()
    }
}

impl Verifiers {
    /// Then it starts afresh: v0 askers use a new key for every question.
    const KEPT: usize = 1024;

    /// As [`PublicKey::verifier`].
    pub fn of(&mut self, key: PublicKey) -> Result<Verifier, KeyError> {
        if let Some(known) = self.0.get(&key) {
            return Ok(*known);
        }
        if self.0.len() >= Self::KEPT {
            self.0.clear();
        }
        key.verifier().inspect(|verifier| _ = self.0.insert(key, *verifier))
    }
}

impl SecretKey {
    /// Makes a key from the operating system's randomness.
    pub fn generate() -> Self {
        Self::from_seed(&random())
    }

    /// The key with this RFC 8032 seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Held::Here(SigningKey::from_bytes(seed)))
    }

    /// A key whose secret half `custodian` keeps.
    pub fn kept_by(public: PublicKey, custodian: impl Custodian) -> Self {
        Self(Held::Elsewhere(public, Arc::new(custodian)))
    }

    /// The public half.
    pub fn public(&self) -> PublicKey {
        match &self.0 {
            Held::Here(key) => PublicKey(key.verifying_key().to_bytes()),
            Held::Elsewhere(public, _) => *public,
        }
    }

    /// Signs `parts` for `purpose`. See [`sign_bytes`](Self::sign_bytes).
    pub fn sign(&self, purpose: Purpose, parts: &[&[u8]]) -> Signature {
        self.sign_bytes(&purpose.message(parts))
    }

    /// Signs exactly `message`, with a key that this process holds. If a [`Custodian`] fails, the
    /// signature verifies nowhere, and [`try_sign_bytes`](Self::try_sign_bytes) would say why.
    pub fn sign_bytes(&self, message: &[u8]) -> Signature {
        self.try_sign_bytes(message).unwrap_or(Signature([0; 64]))
    }

    /// Signs `parts` for `purpose`, wherever the key is kept.
    pub fn try_sign(&self, purpose: Purpose, parts: &[&[u8]]) -> Result<Signature, KeyError> {
        self.try_sign_bytes(&purpose.message(parts))
    }

    /// Signs exactly `message`, as v0 does for envelopes and API keys, wherever the key is kept.
    pub fn try_sign_bytes(&self, message: &[u8]) -> Result<Signature, KeyError> {
        let (public, custodian) = match &self.0 {
            Held::Here(key) => return Ok(Signature(key.sign(message).to_bytes())),
            Held::Elsewhere(public, custodian) => (public, custodian),
        };
        let signature = custodian.sign(*public, message).map_err(KeyError::Unavailable)?;
        let wrong = || KeyError::Unavailable("the key's keeper gave a wrong signature".into());
        public.verifier()?.signed_bytes(message, &signature).then_some(signature).ok_or_else(wrong)
    }

    /// The RFC 8032 seed, unless a [`Custodian`] keeps it.
    pub fn seed(&self) -> Option<&[u8; 32]> {
        match &self.0 {
            Held::Here(key) => Some(key.as_bytes()),
            Held::Elsewhere(..) => None,
        }
    }

    /// For writing to a key file: the seed in base64, or where it is kept.
    pub fn reveal(&self) -> String {
        match &self.0 {
            Held::Here(key) => BASE64.encode(key.as_bytes()),
            Held::Elsewhere(public, custodian) => custodian.reference(*public),
        }
    }
}

impl Signature {
    /// The raw signature.
    pub fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }
}

impl Purpose {
    /// Each part is preceded by its length, so that parts cannot run into each other.
    fn message(self, parts: &[&[u8]]) -> Vec<u8> {
        let label = match self {
            Self::Login => "hivebus/1 login\n",
            Self::Stop => "hivebus/1 stop\n",
            Self::Charter => "hivebus/1 charter\n",
            Self::Checkpoint => "hivebus/1 checkpoint\n",
            Self::Rotation => "hivebus/1 rotation\n",
            Self::Enrolment => "hivebus/1 enrolment\n",
            Self::Packet => "hivebus/1 packet\n",
        };
        let mut message = Vec::from(label);
        for part in parts {
            message.extend((part.len() as u64).to_be_bytes());
            message.extend(*part);
        }
        message
    }
}

macro_rules! base64_bytes {
    ($type:ident, $size:literal) => {
        impl From<[u8; $size]> for $type {
            fn from(bytes: [u8; $size]) -> Self {
                Self(bytes)
            }
        }

        impl FromStr for $type {
            type Err = KeyError;

            fn from_str(text: &str) -> Result<Self, KeyError> {
                let wrong_size = |bytes: Vec<u8>| KeyError::Size(bytes.len(), stringify!($size));
                decode(text)?.try_into().map(Self).map_err(wrong_size)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&BASE64.encode(self.0))
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        crate::serde_as_text!($type);
    };
}

base64_bytes!(PublicKey, 32);
base64_bytes!(Signature, 64);

/// Reads a 32-byte seed, or v0's 64 bytes of seed and public key.
impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes = decode(text)?;
        match bytes.as_chunks() {
            ([seed], []) => Ok(Self::from_seed(seed)),
            ([seed, public], []) => Some(Self::from_seed(seed))
                .filter(|key| key.public().0 == *public)
                .ok_or(KeyError::Mismatched),
            _ => Err(KeyError::Size(bytes.len(), "32 byte seed or 64 byte private key")),
        }
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey(for {})", self.public())
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

/// v0 skips line breaks and tolerates spare bits.
fn decode(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    let unbroken: Vec<u8> = text.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    BASE64.decode(unbroken)
}

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_order_keys_are_weak() {
        let mut identity = [0; 32];
        identity[0] = 1;
        for bytes in [identity, [0; 32]] {
            assert_eq!(PublicKey(bytes).verifier().unwrap_err(), KeyError::Weak);
        }
    }

    #[test]
    fn a_signature_serves_one_purpose_and_one_split_of_its_parts() {
        let key = SecretKey::generate();
        let signature = key.sign(Purpose::Login, &[b"ab", b"c"]);
        assert!(key.public().signed(Purpose::Login, &[b"ab", b"c"], &signature));
        assert!(!key.public().signed(Purpose::Stop, &[b"ab", b"c"], &signature));
        assert!(!key.public().signed(Purpose::Login, &[b"a", b"bc"], &signature));
    }

    #[test]
    fn the_halves_of_a_long_private_key_must_match() {
        let key = SecretKey::generate();
        let long = |public: [u8; 32]| BASE64.encode([*key.seed().unwrap(), public].concat());
        assert_eq!(long(key.public().0).parse::<SecretKey>().unwrap().public(), key.public());
        assert_eq!(long([7; 32]).parse::<SecretKey>().unwrap_err(), KeyError::Mismatched);
    }
}

//! Digests, keys and envelopes, as the protocol's description has them.

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

/// How every signed envelope ends. Its signature goes just before.
const TAIL: &str = r#""signed":true}}"#;

/// A name with a key that follows from it.
pub(crate) struct Signer {
    pub(crate) name: String,
    pair: Ed25519KeyPair,
}

impl Signer {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&sha256(name.as_bytes()));
        Ok(Self { name: name.into(), pair: pair.map_err(|error| anyhow!("{error}"))? })
    }

    pub(crate) fn key(&self) -> String {
        STANDARD.encode(self.pair.public_key())
    }

    pub(crate) fn sign(&self, bytes: &[u8]) -> String {
        STANDARD.encode(self.pair.sign(bytes))
    }

    /// A signed envelope, for one name or room or else for all. No text may need HTML escapes.
    pub(crate) fn envelope(
        &self,
        id: &str,
        to: Option<&str>,
        kind: &str,
        payload: &Value,
    ) -> String {
        let address =
            to.map_or(r#""scope":"broadcast""#.into(), |to| format!(r#""to":{}"#, json!([to])));
        let (from, now) = (&self.name, jiff::Timestamp::now());
        let head = format!(
            concat!(
                r#"{{"message_id":"{id}","thread_id":"{id}","from":"{from}",{address},"#,
                r#""type":"{kind}","payload":{payload},"sent_at":"{now}","idempotency_key":"{id}","#,
                r#""trace":{{"correlation_id":"{id}","verified":false}},"#,
                r#""security":{{"scheme":"ed25519","nonce":"{id}","#,
            ),
            id = id,
            from = from,
            address = address,
            kind = kind,
            payload = payload,
            now = now,
        );
        let signature = self.sign(format!("{head}{TAIL}").as_bytes());
        format!(r#"{head}"signature":"{signature}",{TAIL}"#)
    }
}

/// Whether `key` signed this envelope, which must be in the compact form that a log holds.
pub(crate) fn signed_envelope(key: &str, envelope: &str) -> bool {
    let parts = envelope.strip_suffix(TAIL).and_then(|rest| rest.rsplit_once(r#""signature":""#));
    parts.is_some_and(|(head, rest)| {
        signed(key, format!("{head}{TAIL}").as_bytes(), rest.trim_end_matches(['"', ',']))
    })
}

pub(crate) fn signed(key: &str, bytes: &[u8], signature: &str) -> bool {
    let (Ok(key), Ok(signature)) = (STANDARD.decode(key), STANDARD.decode(signature)) else {
        return false;
    };
    UnparsedPublicKey::new(&ED25519, key).verify(bytes, &signature).is_ok()
}

/// The bytes that are signed for anything but an envelope.
pub(crate) fn for_purpose(purpose: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = format!("hivebus/1 {purpose}\n").into_bytes();
    for part in parts {
        bytes.extend((part.len() as u64).to_be_bytes());
        bytes.extend(*part);
    }
    bytes
}

pub(crate) fn fingerprint(key: &str) -> String {
    hex::encode(sha256(&STANDARD.decode(key).unwrap_or_default()))
}

pub(crate) fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().into()
}

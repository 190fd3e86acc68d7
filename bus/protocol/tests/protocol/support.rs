//! A key, a time and an envelope that every test can start from.

use hivebus_protocol::{Envelope, Json, SecretKey, Time, Verified};
use serde_json::Value;

pub fn key() -> SecretKey {
    SecretKey::from_seed(&[7; 32])
}

pub fn noon() -> Time {
    "2026-06-17T12:00:00Z".parse().unwrap()
}

pub fn envelope(payload: Json) -> Envelope {
    Envelope::untyped("me", "query", payload, noon()).to(["you"])
}

pub fn verified(envelope: Envelope) -> Verified {
    let signed = envelope.sign(&key()).unwrap();
    Verified::from_text(signed.text().text(), &key().public().verifier().unwrap()).unwrap()
}

/// `base` with the members of `changes` merged in. A null removes its member.
pub fn patched(mut base: Value, changes: &Value) -> Value {
    let (Some(members), Some(changes)) = (base.as_object_mut(), changes.as_object()) else {
        return changes.clone();
    };
    for (name, change) in changes {
        let before = members.remove(name).unwrap_or_default();
        if !change.is_null() {
            members.insert(name.clone(), patched(before, change));
        }
    }
    base
}

//! Reads an envelope by v0's rules, which a derived decoder does not follow: keys match in any
//! case, a repeated key overwrites, `null` changes nothing, and a lone surrogate is U+FFFD.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Envelope, EnvelopeError, Security, Trace};
use crate::Time;

type Decoded = Result<(), String>;

impl Envelope {
    /// Decodes `text`. Unknown fields are dropped: no signature covers them.
    pub fn decode(text: &str) -> Result<Self, EnvelopeError> {
        let mut envelope = Self::default();
        members(text, |key, value| envelope.set(key, value)).map_err(EnvelopeError::Undecodable)?;
        Ok(envelope)
    }

    fn set(&mut self, key: &str, value: &RawValue) -> Decoded {
        match key {
            "message_id" => string(&mut self.message_id, value),
            "thread_id" => string(&mut self.thread_id, value),
            "from" => string(&mut self.from, value),
            "to" => list(&mut self.to, value),
            "visibility" => string(&mut self.visibility, value),
            "scope" => string(&mut self.scope, value),
            "recipient" => string(&mut self.recipient, value),
            "type" => string(&mut self.kind, value),
            "capability" => string(&mut self.capability, value),
            "artifact_ids" => list(&mut self.artifact_ids, value),
            "reply_to" => string(&mut self.reply_to, value),
            "reply_policy" => string(&mut self.reply_policy, value),
            "reply_target" => string(&mut self.reply_target, value),
            "collection_policy" => string(&mut self.collection_policy, value),
            "deadline" => time(value).map(|time| self.deadline = time),
            "sent_at" => time(value).map(|time| self.sent_at = time.unwrap_or(self.sent_at)),
            "idempotency_key" => string(&mut self.idempotency_key, value),
            "trace" => members(value.get(), |key, value| self.trace.set(key, value)),
            "security" => members(value.get(), |key, value| self.security.set(key, value)),
            "payload" => {
                self.payload = value.into();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Trace {
    fn set(&mut self, key: &str, value: &RawValue) -> Decoded {
        match key {
            "correlation_id" => string(&mut self.correlation_id, value),
            "span_id" => string(&mut self.span_id, value),
            "model" => string(&mut self.model, value),
            "verified" => boolean(&mut self.verified, value),
            "promotion_status" => string(&mut self.promotion_status, value),
            _ => Ok(()),
        }
    }
}

impl Security {
    fn set(&mut self, key: &str, value: &RawValue) -> Decoded {
        match key {
            "scheme" => string(&mut self.scheme, value),
            "nonce" => string(&mut self.nonce, value),
            "signature" => string(&mut self.signature, value),
            "signed" => boolean(&mut self.signed, value),
            _ => Ok(()),
        }
    }
}

fn string(field: &mut String, value: &RawValue) -> Decoded {
    if let Some(Text(text)) = nullable(value.get())? {
        *field = text.into_owned();
    }
    Ok(())
}

fn boolean(field: &mut bool, value: &RawValue) -> Decoded {
    *field = nullable(value.get())?.unwrap_or(*field);
    Ok(())
}

fn list(field: &mut Vec<String>, value: &RawValue) -> Decoded {
    let items: Vec<&RawValue> = nullable(value.get())?.unwrap_or_default();
    *field = vec![String::new(); items.len()];
    field.iter_mut().zip(items).try_for_each(|(field, item)| string(field, item))
}

/// Borrowing fails on a string with escapes, which v0 refuses in a time too.
fn time(value: &RawValue) -> Result<Option<Time>, String> {
    let text: Option<&str> = nullable(value.get())?;
    text.map(str::parse::<Time>).transpose().map_err(|error| error.to_string())
}

fn nullable<'a, T: Deserialize<'a>>(text: &'a str) -> Result<Option<T>, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Hands each member of the object in `text` to `set`, in order, with its key in lower case.
fn members(text: &str, mut set: impl FnMut(&str, &RawValue) -> Decoded) -> Decoded {
    let Members(members) = nullable(text)?.unwrap_or(Members(Vec::new()));
    for (key, value) in members {
        let Text(mut key) = nullable(key.get())?.ok_or("a key is null")?;
        if key.bytes().any(|byte| !byte.is_ascii() || byte.is_ascii_uppercase()) {
            // The long s and the Kelvin sign are the only other letters that fold to ASCII.
            key = key.replace('\u{17f}', "s").replace('\u{212a}', "k").to_ascii_lowercase().into();
        }
        set(&key, value).map_err(|error| format!("{key}: {error}"))?;
    }
    Ok(())
}

struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// A string read as bytes, because that is how `serde_json` lets a lone surrogate through.
struct Text<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(Text("".into()))
    }
}

impl<'de> Visitor<'de> for Text<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'de [u8]) -> Result<Self, E> {
        str::from_utf8(bytes).map(|text| Text(text.into())).map_err(E::custom)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Self, E> {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            // A surrogate arrives as three invalid bytes, of which only the first is 0xED.
            if chunk.invalid() == [0xed] {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(Text(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_fold_repeats_merge_and_null_changes_nothing() {
        let envelope = Envelope::decode(
            r#"{"FROM":"a","from":null,"\u017fcope":"broadcast","to":["x"],"to":[null,"\ud800y"],
                "trace":{"model":"m"},"Trace":{"verified":true},"trace":null}"#,
        )
        .unwrap();
        assert_eq!((&*envelope.from, &*envelope.scope), ("a", "broadcast"));
        assert_eq!(envelope.to, ["", "\u{fffd}y"]);
        assert!(envelope.trace.verified && envelope.trace.model == "m");
    }

    #[test]
    fn wrong_types_escaped_times_and_byte_order_marks_are_errors() {
        for text in [
            r#"{"from":1}"#,
            r#"{"from":[97]}"#,
            r#"{"to":"a"}"#,
            r#"{"trace":{"verified":"true"}}"#,
            r#"{"sent_at":"2026-06-17T09:30:00\u005a"}"#,
            "\u{feff}{}",
            "{} {}",
        ] {
            assert!(Envelope::decode(text).is_err(), "{text}");
        }
    }
}

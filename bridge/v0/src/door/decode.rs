//! Reads a request's body within the limits, and decodes it as leniently as Go does.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use hivebus_protocol::{json, limits};
use http_body_util::BodyExt;
use serde::de::{DeserializeOwned, Error, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use super::problem::Problem;

/// Bytes in a request's body: the largest message, and as much again for its escapes.
const BODY_BYTES: usize = 2 * limits::ENVELOPE_BYTES + (64 << 10);

/// The time that each byte adds to the limit. It lets through any link of 32 kB/s or more.
const TIME_PER_BYTE: Duration = Duration::from_micros(31);

pub(super) async fn read(mut body: Body, time: Duration) -> Result<Vec<u8>, Problem> {
    let (started, mut bytes) = (Instant::now(), Vec::new());
    loop {
        if body.size_hint().lower().saturating_add(bytes.len() as u64) > BODY_BYTES as u64 {
            let error = format!("request body must be at most {BODY_BYTES} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        let deadline = started + time + TIME_PER_BYTE * bytes.len() as u32;
        let frame = timeout_at(deadline, body.frame()).await.map_err(|_| {
            let error = format!("request body came too slowly; send it within {time:?}");
            Problem::new(StatusCode::REQUEST_TIMEOUT, error)
        })?;
        let Some(frame) = frame else { return Ok(bytes) };
        let frame = frame.map_err(|error| Problem::invalid(format!("unexpected EOF: {error}")))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
}

pub(super) fn parse<T: DeserializeOwned>(mut bytes: Vec<u8>) -> Result<T, Problem> {
    replace_lone_surrogates(&mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let members = match values.next() {
        None => Err("EOF".into()),
        Some(Ok(_)) if values.next().is_some() => Err(ONE_OBJECT.into()),
        Some(Ok(Value::Object(members))) => Ok(members),
        Some(Ok(Value::Null)) => Ok(Map::new()),
        Some(Ok(_)) => Err(ONE_OBJECT.into()),
        Some(Err(_)) if json::depth(&text) >= limits::JSON_DEPTH => {
            Err(format!("request body nests too deeply; the limit is {}", limits::JSON_DEPTH))
        }
        Some(Err(error)) if error.is_eof() => Err("unexpected EOF".into()),
        Some(Err(error)) => Err(format!("invalid json: {error}")),
    };
    serde_path_to_error::deserialize(Lenient(members.map_err(Problem::invalid)?))
        .map_err(|error| Problem::invalid(format!("json: {:.256}", error.to_string())))
}

const ONE_OBJECT: &str = "request body must contain a single json object";

/// Half a surrogate pair, as left by a string cut in mid-emoji, reads as U+FFFD.
fn replace_lone_surrogates(bytes: &mut [u8]) {
    let unit = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(next) = bytes.get(at..).and_then(|rest| rest.iter().position(|b| *b == b'\\')) {
        at += next;
        match unit(bytes, at) {
            Some(0xd800..0xdc00) if matches!(unit(bytes, at + 6), Some(0xdc00..0xe000)) => at += 6,
            Some(0xd800..0xe000) => bytes[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
}

/// An object whose keys match in any case, whose nulls say nothing, and that has no other keys.
struct Lenient(Map<String, Value>);

impl<'de> Deserializer<'de> for Lenient {
    type Error = serde_json::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        let mut known = Map::new();
        for (key, mut value) in self.0 {
            let field = fields.iter().find(|field| field.eq_ignore_ascii_case(&key));
            let field = field.ok_or_else(|| Error::custom(format!("unknown field {key:?}")))?;
            let nulls = value.as_array_mut().into_iter().flatten().filter(|item| item.is_null());
            nulls.for_each(|item| *item = "".into());
            if !value.is_null() {
                known.insert((*field).into(), value);
            }
        }
        known.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

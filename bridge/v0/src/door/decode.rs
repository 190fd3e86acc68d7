//! Reads a request's body within the limits, and decodes it as leniently as Go does.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use hivebus_protocol::{json, limits};
use http_body_util::BodyExt;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::problem::Problem;

/// Bytes in a request's body: the largest message, and as much again for its escapes.
const BODY_BYTES: usize = 2 * limits::ENVELOPE_BYTES + (64 << 10);

/// The time that each byte adds to the limit. It lets through any link of 32 kB/s or more.
const TIME_PER_BYTE: Duration = Duration::from_micros(31);

/// A request's body as it arrives, held to a size and a pace.
pub(super) struct Frames {
    body: Body,
    started: Instant,
    time: Duration,
    received: u64,
    limit: u64,
}

impl Frames {
    pub(super) fn new(body: Body, time: Duration, limit: u64) -> Self {
        Self { body, started: Instant::now(), time, received: 0, limit }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let (time, limit) = (self.time, self.limit);
        if self.body.size_hint().lower().saturating_add(self.received) > limit {
            let error = format!("request body must be at most {limit} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        let deadline = self.started + time + TIME_PER_BYTE * self.received as u32;
        let frame = timeout_at(deadline, self.body.frame()).await.map_err(|_| {
            let error = format!("request body came too slowly; send it within {time:?}");
            Problem::new(StatusCode::REQUEST_TIMEOUT, error)
        })?;
        let Some(frame) = frame else { return Ok(None) };
        let frame = frame.map_err(|error| Problem::invalid(format!("unexpected EOF: {error}")))?;
        let bytes = frame.into_data().unwrap_or_default();
        self.received += bytes.len() as u64;
        Ok(Some(bytes))
    }
}

pub(super) async fn read(body: Body, time: Duration) -> Result<Vec<u8>, Problem> {
    let (mut frames, mut bytes) = (Frames::new(body, time, BODY_BYTES as u64), Vec::new());
    while let Some(part) = frames.next().await? {
        bytes.extend_from_slice(&part);
    }
    Ok(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(mut bytes: Vec<u8>) -> Result<T, Problem> {
    replace_lone_surrogates(&mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let object = match values.next() {
        _ if json::depth(&text) >= limits::JSON_DEPTH => {
            Err(format!("request body nests too deeply; the limit is {}", limits::JSON_DEPTH))
        }
        None => Err("EOF".into()),
        Some(Ok(_)) if values.next().is_some() => Err(ONE_OBJECT.into()),
        Some(Ok(value)) if value.get().starts_with('{') || is_null(value) => Ok(value),
        Some(Ok(_)) => Err(ONE_OBJECT.into()),
        Some(Err(error)) if error.is_eof() => Err("unexpected EOF".into()),
        Some(Err(error)) => Err(format!("invalid json: {error}")),
    };
    leniently(object.map_err(Problem::invalid)?)
        .map_err(|error| Problem::invalid(format!("json: {error:.256}")))
}

pub(super) fn leniently<T: DeserializeOwned>(value: &RawValue) -> Result<T, String> {
    serde_path_to_error::deserialize(Lenient(value)).map_err(|error| error.to_string())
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

/// A value in whose objects keys match in any case, nulls say nothing, and no key is unknown.
///
/// It stays text, so that a payload keeps the order of its keys and the spelling of its numbers.
struct Lenient<'a>(&'a RawValue);

type Decoded<'de, V> = Result<<V as Visitor<'de>>::Value, serde_json::Error>;

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = serde_json::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Decoded<'de, V> {
        let members = Option::<BTreeMap<String, &RawValue>>::deserialize(self.0)?;
        let mut known = BTreeMap::new();
        for (key, value) in members.unwrap_or_default() {
            let field = fields.iter().find(|field| field.eq_ignore_ascii_case(&key));
            let field = field.ok_or_else(|| Error::custom(format!("unknown field {key:?}")))?;
            known.extend((!is_null(value)).then_some((*field, Self(value))));
        }
        MapDeserializer::new(known.into_iter()).deserialize_any(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        let empty: &RawValue = serde_json::from_str(r#""""#)?;
        let items = Vec::<&RawValue>::deserialize(self.0)?.into_iter();
        let items = items.map(|item| Self(if is_null(item) { empty } else { item }));
        SeqDeserializer::new(items).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Decoded<'de, V> {
        self.0.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Decoded<'de, V> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<'de, V> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

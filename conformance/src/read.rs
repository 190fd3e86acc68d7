//! Reading JSON files and objects without losing what a check needs to see.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Bytes in a file or a response: room for a full inbox of the largest messages.
pub(crate) const DOCUMENT_BYTES: usize = 64 << 20;

/// The text of a file, without the byte-order mark that some editors add.
pub(crate) fn text(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > DOCUMENT_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", DOCUMENT_BYTES >> 20)));
    }
    let not_utf8 = |_| io::Error::new(io::ErrorKind::InvalidData, "it must be saved as UTF-8");
    let text = str::from_utf8(&bytes).map_err(not_utf8)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into())
}

/// An object's members as they were written: in order, with repeats, and with values unparsed.
pub(crate) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Self)
    }
}

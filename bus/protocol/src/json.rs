//! JSON as the v0 protocol writes it.
//!
//! Signatures cover text, so a payload is never parsed and printed again: key order, repeated
//! keys and the spelling of numbers and escapes all stay as their author wrote them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// One well-formed JSON value, held as text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Writes `value` as JSON.
    ///
    /// # Panics
    /// If `value` has no JSON form, such as a map whose keys are not strings.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("the value has a JSON form"))
    }

    /// Checks that `text` is one JSON value.
    pub fn new(text: impl Into<String>) -> Result<Self, serde_json::Error> {
        RawValue::from_string(text.into()).map(Self)
    }

    /// The text, exactly as it was given.
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Decodes the value.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.text())
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        Self(raw.to_owned())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// The form that is signed: no white space, and `<`, `>`, `&`, U+2028 and U+2029 escaped.
///
/// # Panics
/// As [`Json::of`].
pub fn compact(value: &(impl Serialize + ?Sized)) -> String {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("the value has a JSON form");
    let text = str::from_utf8(&json).expect("JSON is UTF-8");
    let mut out = String::with_capacity(text.len() + 128);
    let mut copied = 0;
    for (at, byte, quoted) in scan(text) {
        let (width, replacement) = match (byte, quoted) {
            (b' ' | b'\t' | b'\r' | b'\n', false) => (1, ""),
            (b'<', _) => (1, "\\u003c"),
            (b'>', _) => (1, "\\u003e"),
            (b'&', _) => (1, "\\u0026"),
            (0xe2, _) if text[at..].starts_with('\u{2028}') => (3, "\\u2028"),
            (0xe2, _) if text[at..].starts_with('\u{2029}') => (3, "\\u2029"),
            _ => continue,
        };
        out.push_str(&text[copied..at]);
        out.push_str(replacement);
        copied = at + width;
    }
    out.push_str(&text[copied..]);
    out
}

/// The form for HTTP responses and standard output: [`compact`], indented, with a final newline.
///
/// # Panics
/// As [`Json::of`].
pub fn pretty(value: &(impl Serialize + ?Sized)) -> String {
    let text = compact(value);
    let bytes = text.as_bytes();
    let mut out = String::with_capacity(text.len() * 2);
    let (mut copied, mut depth) = (0, 0);
    for (at, byte, _) in scan(&text).filter(|&(_, _, quoted)| !quoted) {
        let (cut, next_depth) = match byte {
            b'{' | b'[' if !matches!(bytes[at + 1], b'}' | b']') => (at + 1, Some(depth + 1)),
            b'}' | b']' if !matches!(bytes[at - 1], b'{' | b'[') => (at, Some(depth - 1)),
            b',' => (at + 1, Some(depth)),
            b':' => (at + 1, None),
            _ => continue,
        };
        out.push_str(&text[copied..cut]);
        copied = cut;
        match next_depth {
            Some(next) => {
                depth = next;
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth));
            }
            None => out.push(' '),
        }
    }
    out.push_str(&text[copied..]);
    out.push('\n');
    out
}

/// How deeply the arrays and objects in `text` nest.
pub fn depth(text: &str) -> usize {
    let (mut open, mut deepest) = (0_usize, 0);
    for (_, byte, quoted) in scan(text) {
        match (byte, quoted) {
            (b'{' | b'[', false) => {
                open += 1;
                deepest = deepest.max(open);
            }
            (b'}' | b']', false) => open = open.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// Each byte that matters to the forms above, with its offset and whether it lies within a string.
fn scan(text: &str) -> impl Iterator<Item = (usize, u8, bool)> {
    const OUTSIDE: [bool; 256] = set(b"\" \t\r\n{}[],:");
    const INSIDE: [bool; 256] = set(b"\"\\<>&\xe2");
    let (bytes, mut next, mut quoted) = (text.as_bytes(), 0, false);
    std::iter::from_fn(move || {
        loop {
            let matters = if quoted { &INSIDE } else { &OUTSIDE };
            let at = next + bytes.get(next..)?.iter().position(|byte| matters[*byte as usize])?;
            next = at + 1;
            match bytes[at] {
                b'"' => quoted = !quoted,
                b'\\' => next += 1,
                byte => return Some((at, byte, quoted)),
            }
        }
    })
}

const fn set(mut members: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    while let [member, rest @ ..] = members {
        (set[*member as usize], members) = (true, rest);
    }
    set
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pretty_keeps_tokens_and_empty_containers() {
        let value = Json::new(r#"{"a":[1.0,{} , []],"b\\":"x,{<\"}:"}"#).unwrap();
        let want = "{\n  \"a\": [\n    1.0,\n    {},\n    []\n  ],\n  \"b\\\\\": \"x,{\\u003c\\\"}:\"\n}\n";
        assert_eq!(pretty(&value), want);
    }

    #[test]
    fn depth_ignores_brackets_in_strings() {
        assert_eq!(depth(r#"[{"a":"[[[\"[["},[]]"#), 2);
    }
}

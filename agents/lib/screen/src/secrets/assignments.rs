//! Values given to secret-like names, in settings, environments, flags, queries and code.

use super::Hit;
use super::text::{
    Spot, alphanumeric, base64url, dotted, is_among, is_one_of, mentions, suffix, unbroken,
};
use super::values::{
    JUDGED_BYTES, is_code, is_generated, is_location, is_mixed, is_placeholder, is_words,
};
use crate::Basis;

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    /// A person chose it, so it may look like anything.
    Password,
    /// A machine made it, if it is a secret at all: parsers have tokens too.
    Key,
}

pub(super) fn keywords() -> impl Iterator<Item = (&'static str, Name)> {
    let passwords = PASSWORDS.split(' ').map(|keyword| (keyword, Name::Password));
    passwords.chain(KEYS.split(' ').map(|keyword| (keyword, Name::Key)))
}

/// The value that is given to the name which holds the keyword.
pub(super) fn at(mut spot: Spot<'_>, name: Name) -> Option<Hit> {
    let ending = spot.take(NAME_BYTES, base64url);
    // Most keywords stand in a sentence or in a longer word, where no value can follow.
    if !spot.rest().first().is_some_and(|next| is_among(*next, b"\"'`\\] \t=:%>")) {
        return None;
    }
    let qualifies = |part: &[u8]| part.iter().all(u8::is_ascii_digit) || is_one_of(part, ENDINGS);
    if !ending.split(|byte| matches!(byte, b'_' | b'-')).all(qualifies) {
        return None;
    }
    let (keyword, beginning) = (spot.read(), suffix(spot.before(), dotted));
    let style = separator(&mut spot, beginning)?;
    let quote = spot.skip_quote();
    let shouted = !keyword.iter().any(u8::is_ascii_lowercase);
    let style = match (style, quote) {
        (_, Some(_)) => Style::Quoted,
        (Style::Tight, _) if shouted => Style::Variable,
        _ => style,
    };
    let start = spot.at;
    read_value(&mut spot, style, quote, JUDGED_BYTES);
    let value = &spot.read()[start - spot.start..];
    let secret = match name {
        Name::Password => is_password(value, style, spot),
        Name::Key => is_key(value, style),
    };
    if !secret
        || is_placeholder(value)
        || is_location(value)
        || style != Style::Quoted && style != Style::Variable && is_code(value, spot.rest())
        || HARMLESS.iter().any(|word| name == Name::Key && mentions(beginning, word))
    {
        return None;
    }
    read_value(&mut spot, style, quote, usize::MAX);
    let kind = if name == Name::Password { "password" } else { "secret" };
    Some(Hit::new(kind, Basis::Context, start..spot.at))
}

/// How a value is written, which says where it ends and whether it could be an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// `name = "value"`
    Quoted,
    /// `NAME=value`
    Variable,
    /// `--name value`, `<name>value`
    Argument,
    /// `name=value`
    Tight,
    /// `name: value`, `name = value`
    Loose,
}

/// Reads from the end of a name to its value.
fn separator(spot: &mut Spot<'_>, beginning: &[u8]) -> Option<Style> {
    let before = &spot.before()[..spot.before().len() - beginning.len()];
    // After "wrong password" in quotes comes the next argument or branch, not a value.
    let ends_phrase = spot.skip_quote().is_some() && before.ends_with(b" ");
    spot.skip("]");
    let spaced = spot.skip_blanks();
    let is_flag = beginning.starts_with(b"--");
    let Some(sign) = spot.skip_any(&["==", "::", ":=", "=>", "=", ":", "%3D", ">"]) else {
        let in_netrc = spaced && beginning.is_empty() && mentions(spot.line_before(), "login ");
        return match (spaced && is_flag && !spot.rest().starts_with(b"-"), in_netrc) {
            (true, _) => Some(Style::Argument),
            (_, true) => Some(Style::Loose),
            _ => None,
        };
    };
    let spaced = spot.skip_blanks() || spaced;
    if sign == ":" {
        spot.skip_any(&["&str = ", "&'static str = ", "str = ", "string = ", "String = "]);
    }
    match sign {
        _ if ends_phrase || before.ends_with(b"[REDACTED:") => None,
        "==" | "::" => None,
        ">" => (before.ends_with(b"<") && !spaced).then_some(Style::Argument),
        "=" if is_flag && !spaced => Some(Style::Argument),
        "=" | "%3D" if !spaced => Some(Style::Tight),
        _ => Some(Style::Loose),
    }
}

/// Reads about `limit` bytes of a value at most. A key block within it is left to its own rule.
fn read_value(spot: &mut Spot<'_>, style: Style, quote: Option<&str>, limit: usize) {
    let start = spot.at;
    while spot.at - start < limit && !spot.rest().starts_with(b"-----") {
        let is_plain = |byte| alphanumeric(byte) | is_among(byte, b"_.=:+/");
        if !spot.take(limit - (spot.at - start), is_plain).is_empty() {
            continue;
        }
        spot.at += match (spot.rest(), quote) {
            ([] | [0..b' ', ..], _) => return,
            (rest, Some(quote)) if rest.starts_with(quote.as_bytes()) => return,
            ([b'\\', b' '..=u8::MAX, ..], Some(_)) => 2,
            (_, Some(_)) => 1,
            ([byte, ..], None) if !unbroken(*byte) => return,
            ([b'<', b'/', ..] | [b'@', b'<', ..], None) => return,
            (_, None) if style == Style::Variable => 1,
            ([b',' | b';' | b')' | b'}' | b']'], None) => return,
            ([b',' | b';' | b')' | b'}' | b']', next, ..], None) if !base64url(*next) => return,
            ([b'&' | b';' | b',', rest @ ..], None) if starts_pair(rest) => return,
            _ => 1,
        };
    }
}

/// Whether `name=` is next, as in a query or a connection string.
fn starts_pair(rest: &[u8]) -> bool {
    rest.iter().take(NAME_BYTES).find(|byte| !dotted(**byte) && **byte != b' ') == Some(&b'=')
}

fn is_password(value: &[u8], style: Style, spot: Spot<'_>) -> bool {
    let ends_line = matches!(spot.rest(), [] | [b'\r' | b'\n', ..]);
    let is_one_word = value.iter().all(u8::is_ascii_lowercase);
    let is_label =
        style != Style::Variable && !is_one_word && is_words(value) && mentions(value, "pass");
    let is_setting = || {
        let starts_line = spot.line_before().iter().all(|byte| dotted(*byte) || *byte == b' ')
            && !spot.line_before().trim_ascii_start().contains(&b' ');
        starts_line && ends_line && value.len() >= 8 && is_one_word
    };
    match style {
        _ if value.len() < 6 || is_label || value.starts_with(b" ") => false,
        Style::Quoted | Style::Variable => true,
        Style::Argument => !is_words(value) || spot.read().contains(&b'=') || ends_line,
        Style::Tight => !is_words(value) || !matches!(spot.rest(), [b',' | b')', ..]),
        Style::Loose => !is_words(value) || is_setting(),
    }
}

fn is_key(value: &[u8], style: Style) -> bool {
    let is_plain = || value.iter().all(u8::is_ascii_graphic);
    match style {
        Style::Variable => value.len() >= 8 && !value.iter().all(u8::is_ascii_digit),
        _ if value.len() < 10 || !is_mixed(value) => false,
        Style::Loose => value.len() >= 12 && is_plain() && is_generated(value),
        _ => {
            let has = |class: fn(&u8) -> bool| value.iter().any(class);
            let mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
            is_plain() && (mixed || is_generated(value))
        }
    }
}

const PASSWORDS: &str = "password passwd passphrase _pass _pwd ;pwd";

const KEYS: &str = "secret token credential credentials auth &sig amz-signature client-key-data \
    apikey api_key api-key accesskey access_key access-key privatekey private_key private-key \
    accountkey app_key auth_key deploy_key encryption_key license_key master_key signing_key \
    signing-key subscription-key";

/// What may follow the keyword in a name. After any other word, such as `file`, `type` or `id`,
/// the value is something about the secret.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "key", "base", "value", "string", "b64", "base64", "hex", "prod", "production", "staging",
    "live", "dev", "test", "confirmation",
];

/// Words before the keyword that make it a cursor or something public.
const HARMLESS: &[&str] = &["page", "next", "continuation", "cancel", "progress", "sync", "public"];

/// No name goes on for longer than this.
const NAME_BYTES: usize = 32;

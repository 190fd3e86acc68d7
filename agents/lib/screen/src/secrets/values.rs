//! What a value looks like: generated, words, code, a place, or a stand-in for a secret.

use super::text::{is_one_of, mentions, word};

/// A value is judged by this much of its start, which bounds the cost of a false lead.
pub(super) const JUDGED_BYTES: usize = 96;

/// Whether it changes between digits, capitals and small letters more often than names do.
pub(crate) fn is_generated(value: &[u8]) -> bool {
    if !value.is_empty() && !is_mixed(value) {
        return false;
    }
    let changes = |pair: &&[u8]| match (pair[0], pair[1]) {
        (b'0'..=b'9', next) => next.is_ascii_alphabetic(),
        (b'a'..=b'z', next) => next.is_ascii_digit() || next.is_ascii_uppercase(),
        (b'A'..=b'Z', next) => next.is_ascii_digit(),
        _ => false,
    };
    let has_digit = |part: &[u8]| part.iter().any(u8::is_ascii_digit);
    let is_long_mix = |part: &[u8]| {
        part.len() >= 16
            && has_digit(part)
            && part.windows(2).filter(changes).count() * 7 >= part.len()
    };
    value.windows(2).filter(changes).count() * 10 >= value.len() * 3
        || value.split(|byte| !byte.is_ascii_alphanumeric()).any(is_long_mix)
}

/// Whether it has a digit, or both letter cases. This is quick, and all that is generated does.
pub(super) fn is_mixed(value: &[u8]) -> bool {
    let has = |class: fn(&u8) -> bool| value.iter().fold(false, |any, byte| any | class(byte));
    has(u8::is_ascii_digit) || has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase)
}

/// Whether it is only words, as a name or a phrase is.
pub(super) fn is_words(value: &[u8]) -> bool {
    let in_words = |byte: &u8| byte.is_ascii_alphabetic() || b" _-.:,".contains(byte);
    value.iter().all(in_words) && !is_generated(value)
}

/// Whether an unquoted value, followed by `rest`, is an expression or a type.
pub(super) fn is_code(value: &[u8], rest: &[u8]) -> bool {
    let name = value.iter().take_while(|byte| word(**byte) || **byte == b'.').count();
    let is_field = |part: &[u8]| part.first().is_some_and(u8::is_ascii_alphabetic);
    match &value[name..] {
        [b'(' | b'[' | b'<' | b'{', ..] | [b':', b':', ..] | [b'-', b'>', ..] => true,
        [b'!', b'(' | b'[', ..] | [b'?'] => true,
        [b'&' | b'*' | b'!' | b'|', ..] => name == 0,
        [] if rest.starts_with(b" = ") => true,
        [] if !is_generated(value) => {
            let is_path = value.contains(&b'.') && value.split(|byte| *byte == b'.').all(is_field);
            is_path
                || is_field(value)
                    && matches!(rest, [b',' | b';' | b')', 0..=b' ', ..] | [b',' | b';' | b')'])
        }
        _ => false,
    }
}

/// Whether it says where a secret is kept.
pub(super) fn is_location(value: &[u8]) -> bool {
    let is_path = matches!(value, [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..]);
    // Base64 can start with a slash too.
    is_path && !is_generated(value) || mentions(value, "://") || value.starts_with(b"arn:")
}

/// Whether it stands for a secret: a variable, a template, an example or an earlier redaction.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let value = &value[..value.len().min(JUDGED_BYTES)];
    let is_name = |name: &[u8]| name.iter().all(|byte| word(*byte)) && !is_generated(name);
    let is_reference = match value {
        [] | [b'$', b'{' | b'(', ..] | [b'#' | b'%' | b'{', b'{', ..] | [b'%', b'(', ..] => true,
        [b'<', .., b'>'] | [b'{', .., b'}'] | [b'[', .., b']'] | [b'%', .., b'%'] => true,
        [b'$' | b'%' | b'<' | b'{', name @ ..] => is_name(name),
        _ => false,
    };
    let shouts = |byte: &u8| word(*byte) && !byte.is_ascii_lowercase();
    is_reference
        || value.contains(&b'_') && value.iter().all(shouts) && !is_generated(value)
        || is_filler(value)
        || is_one_of(value, STAND_INS)
        || mentions(value, "redacted")
        || is_words(value) && HINTS.iter().any(|hint| mentions(value, hint))
}

/// Whether it is the run of `x` or `*`, or the `EXAMPLE`, that documentation puts in a token.
pub(super) fn is_filler(value: &[u8]) -> bool {
    let fills = |byte: &&u8| matches!(byte, b'x' | b'X' | b'*' | b'.');
    value.iter().filter(fills).count() * 2 > value.len()
        || value.ends_with(b"EXAMPLE")
        || value.ends_with(b"EXAMPLEKEY")
}

#[rustfmt::skip]
const STAND_INS: &[&str] = &[
    "password", "passwd", "pass", "pwd", "pw", "secret", "token", "string", "hidden", "masked",
    "filtered", "none", "null", "undefined", "false", "true", "required", "optional", "disabled",
    "enabled", "missing", "invalid",
];

/// Words with which a manual asks for one's own value.
const HINTS: &[&str] = &["your", "example", "placeholder", "changeme", "replace"];

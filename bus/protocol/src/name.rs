//! What names, rooms and types may look like.

use crate::{Code, Refusal, limits};

/// The name that the bus signs its own entries under.
pub const BUS: &str = "bus";

/// The name that belongs to the operator key, and to no other.
pub const OPERATOR: &str = "operator";

/// Whether `recipient` is a room rather than a name.
pub fn is_room(recipient: &str) -> bool {
    recipient.starts_with('#')
}

/// Checks a name, role or handle. `what` says which, for the error.
///
/// Names go into tables, pin files and command lines, so they hold no spaces, commas, quotes or
/// invisible characters, and cannot be mistaken for a room, a handle or a flag.
pub fn check(what: &str, name: &str) -> Result<(), Refusal> {
    let allowed = |c: char| c.is_alphanumeric() || "/-_.:@+=~#".contains(c);
    let well_formed = (1..=limits::NAME_BYTES).contains(&name.len())
        && name.chars().all(allowed)
        && !name.starts_with(['#', '@', '-']);
    Code::Invalid.unless(well_formed, || {
        format!(
            "{:?} is not a valid {what}: use up to {} bytes of letters, digits and /-_.:@+=~#, \
             not starting with #, @ or -",
            name.chars().take(limits::NAME_BYTES + 1).collect::<String>(),
            limits::NAME_BYTES,
        )
    })
}

/// Checks a room: `#` and then a valid name.
pub fn check_room(room: &str) -> Result<(), Refusal> {
    let missing = || Code::Invalid.because(format!("a room starts with #: write '#{room}'"));
    check("room name", room.strip_prefix('#').ok_or_else(missing)?)
}

/// Whether `kind` is an envelope type: one of v0's single words, or lower-case words with dots.
pub fn is_type(kind: &str) -> bool {
    let letter = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    let word = |word: &str| !word.is_empty() && word.bytes().all(letter);
    matches!(kind, "query" | "answer" | "request" | "authority_directive")
        || (kind.len() <= limits::NAME_BYTES && kind.contains('.') && kind.split('.').all(word))
}

/// Checks a type pattern: a type, `prefix.*` or `*`.
pub fn check_pattern(pattern: &str) -> Result<(), Refusal> {
    let family = pattern.strip_suffix(".*").is_some_and(|prefix| is_type(&format!("{prefix}.x")));
    Code::Invalid.unless(pattern == "*" || family || is_type(pattern), || {
        format!("{pattern:?} is not a type: write one like build.finished, build.* or *")
    })
}

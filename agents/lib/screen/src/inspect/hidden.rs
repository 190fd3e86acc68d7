//! Text that a model reads and a person does not see.

use memchr::memmem;

use crate::fold::is_invisible;
use crate::{Disguise, Family, Flag, Severity};

/// Runs of invisible characters that are long enough to carry a message, and overrides of the
/// direction of writing.
pub(super) fn search(text: &str) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut from = 0;
    // All of those begin with one of these bytes.
    while let Some(found) = memchr::memchr3(0xe2, 0xef, 0xf3, &text.as_bytes()[from..]) {
        let start = from + found;
        let rest = &text[start..];
        let run = &rest[..rest.len() - rest.trim_start_matches(is_invisible).len()];
        from = start + run.len().max(1);
        let tags = run.chars().filter(|it| ('\u{e0000}'..'\u{e0080}').contains(it)).count();
        let is_flag_emoji = text[..start].ends_with('🏴') && tags <= FLAG_TAGS;
        let mut neighbours = run.chars().zip(run.chars().skip(1));
        let varies = run.chars().count() >= MESSAGE_LETTERS && neighbours.any(|(a, b)| a != b);
        let (kind, severity) = match () {
            () if tags > 0 && !is_flag_emoji || varies => ("hidden-text", Severity::Critical),
            () if run.contains(['\u{202d}', '\u{202e}']) => ("reordered-text", Severity::Medium),
            () => continue,
        };
        flags.push(Flag::new(Family::Injection, kind, severity, start..from));
    }
    flags
}

/// Notes which of the sorted `flags` lie in HTML comments.
pub(super) fn mark_comments(text: &str, flags: &mut [Flag]) {
    let bytes = text.as_bytes();
    let mut comment = 0..0;
    for flag in flags {
        while comment.end <= flag.range.start {
            let Some(found) = memmem::find(&bytes[comment.end..], b"<!--") else { return };
            let start = comment.end + found;
            let length = memmem::find(&bytes[start..], b"-->").unwrap_or(bytes.len() - start);
            comment = start..start + length;
        }
        if comment.start < flag.range.end {
            flag.disguised(Disguise::Comment);
        }
    }
}

/// The flag of a region is a black flag and up to this many tag characters.
const FLAG_TAGS: usize = 7;

/// Emoji and scripts that join their letters use a few in a row, and never this many.
const MESSAGE_LETTERS: usize = 12;

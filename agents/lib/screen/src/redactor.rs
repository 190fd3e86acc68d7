//! Redaction of a stream.

use std::collections::BTreeMap;
use std::fmt;

use crate::Screen;
use crate::secrets::{AHEAD_BYTES, BEHIND_BYTES, Hit};

/// Redacts a stream in about a megabyte of memory. How it is cut into chunks makes no difference.
///
/// In text a secret becomes `[REDACTED:kind]`. A stream with a NUL near its start, such as an
/// archive, a core dump or UTF-16, keeps its length, so that its offsets still hold.
pub struct Redactor {
    screen: Screen,
    /// What was written last, for context, and then what is held back.
    window: Vec<u8>,
    /// Where in the window the held bytes start.
    held: usize,
    keeps_length: Option<bool>,
    tally: Tally,
}

/// How many secrets of each kind were removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Redactor {
    pub(crate) fn new(screen: Screen) -> Self {
        Self { screen, window: Vec::new(), held: 0, keeps_length: None, tally: Tally::default() }
    }

    /// Takes the next bytes, and appends to `clean` whatever can no longer be part of a secret.
    pub fn push(&mut self, bytes: &[u8], clean: &mut Vec<u8>) {
        for piece in bytes.chunks(STEP_BYTES) {
            self.window.extend_from_slice(piece);
            if self.window.len() >= self.held + STEP_BYTES + HELD_BYTES {
                self.release(self.held + STEP_BYTES, clean);
            }
        }
    }

    /// Ends the stream, and appends the rest of it to `clean`.
    pub fn finish(mut self, clean: &mut Vec<u8>) -> Tally {
        self.release(self.window.len(), clean);
        self.tally
    }

    fn release(&mut self, until: usize, clean: &mut Vec<u8>) {
        let is_binary = || self.window.iter().take(SNIFF_BYTES).any(|byte| *byte == 0);
        let keeps_length = *self.keeps_length.get_or_insert_with(is_binary);
        let mut written = self.held;
        for hit in self.screen.hits(&self.window, self.held..until) {
            clean.extend_from_slice(&self.window[written..hit.range.start]);
            mark(&hit, keeps_length, clean);
            *self.tally.0.entry(hit.kind).or_default() += 1;
            written = hit.range.end;
        }
        let until = until.max(written);
        clean.extend_from_slice(&self.window[written..until]);
        self.held = until.min(2 * BEHIND_BYTES);
        self.window.drain(..until - self.held);
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").field("tally", &self.tally).finish_non_exhaustive()
    }
}

impl Tally {
    /// Secrets of all kinds.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Counts `other` in.
    pub fn add(&mut self, other: &Self) {
        for (kind, count) in &other.0 {
            *self.0.entry(kind).or_default() += count;
        }
    }
}

/// As in `2 github-token, 1 private-key`.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self.0.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        f.write_str(&counts.join(", "))
    }
}

/// Writes what stands for a secret.
fn mark(hit: &Hit, keeps_length: bool, clean: &mut Vec<u8>) {
    let marker = format!("[REDACTED:{}]", hit.kind);
    if !keeps_length && !hit.wide {
        return clean.extend(marker.bytes());
    }
    let width = if hit.wide { 2 } else { 1 };
    let fitting = if marker.len() <= hit.range.len().div_ceil(width) { &marker } else { "" };
    let padded = fitting.bytes().chain(std::iter::repeat(b'*'));
    clean.extend(padded.flat_map(|byte| [byte, 0].into_iter().take(width)).take(hit.range.len()));
}

/// Enough for a rule to see all that it may, also in UTF-16.
const HELD_BYTES: usize = 2 * AHEAD_BYTES + 2;

/// Searched at once. It stays in the processor's cache, and few bytes are copied twice.
const STEP_BYTES: usize = 256 << 10;

/// As far as git looks to tell text from binary.
const SNIFF_BYTES: usize = 8000;

//! The search as a whole: every rule, in every encoding.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

use crate::secrets::{self, AHEAD_BYTES, Hit};
use crate::{Redactor, Tally};

/// Finds and redacts secrets. The default has the built-in rules, and a clone is cheap.
#[derive(Clone, Default)]
pub struct Screen {
    known: Vec<Arc<Finder<'static>>>,
}

/// Where a secret is. It holds no part of the secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What it is, such as `github-token` or `url-password`.
    pub kind: &'static str,
    /// How it was recognised.
    pub basis: Basis,
    /// Its bytes in the input.
    pub range: Range<usize>,
    /// The line on which it starts, from 1.
    pub line: usize,
}

/// How a secret was recognised, which says how sure the finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// By its own form or value. It is a credential, or was made to look like one.
    Form,
    /// By where it stands, as after `password=`. It may be harmless.
    Context,
}

impl Screen {
    /// Also finds these values wherever they stand. Those too short to be told from chance are
    /// left out.
    pub fn knowing(mut self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        for value in values {
            let value = value.as_ref().trim_ascii();
            if (KNOWN_BYTES..=AHEAD_BYTES).contains(&value.len()) {
                self.known.push(Arc::new(Finder::new(value).into_owned()));
            }
        }
        self
    }

    /// Also finds the values of the secret-like variables among these, such as `DEPLOY_TOKEN`.
    pub fn knowing_variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let secret = variables.into_iter().filter(|(name, value)| {
            let line = format!("{name}=\"{value}\"");
            secrets::search(line.as_bytes(), 0..name.len()).next().is_some()
        });
        self.knowing(secret.map(|(_, value)| value))
    }

    /// The secrets in `input`, in order and without overlaps.
    pub fn find(&self, input: impl AsRef<[u8]>) -> Vec<Finding> {
        let input = input.as_ref();
        let (mut line, mut counted) = (1, 0);
        let located = |Hit { kind, basis, range, .. }| {
            line += memchr::memchr_iter(b'\n', &input[counted..range.start]).count();
            counted = range.start;
            Finding { kind, basis, range, line }
        };
        self.hits(input, 0..input.len()).into_iter().map(located).collect()
    }

    /// The first secret in a JSON text that is sure enough to refuse a message for: one of a known
    /// form, or a long generated value that some string gives to a secret-like name.
    ///
    /// A canary is none, so that whoever seeks it gets to see the leak.
    pub fn credential(&self, json: &str) -> Option<Finding> {
        self.find(json).into_iter().find(|found| {
            let (before, value) = json.as_bytes()[..found.range.end].split_at(found.range.start);
            // Protocols have fields called `token`, for ids and cursors.
            let is_field = before.ends_with(b"\"") && !before.ends_with(b"\\\"");
            // In "fixed auth: ID", the word names a part of a program and the value is a commit.
            let is_commit = before.ends_with(b" auth: ")
                && [40, 64].contains(&value.len())
                && value.iter().all(u8::is_ascii_hexdigit);
            match found.basis {
                Basis::Form => found.kind != "canary",
                Basis::Context => {
                    value.len() >= SURE_BYTES
                        && secrets::is_generated(value)
                        && !is_commit
                        && !(is_field && found.kind == "secret")
                }
            }
        })
    }

    /// `text` with `[REDACTED:kind]` for each secret.
    pub fn redact(&self, text: &str) -> String {
        self.redact_counting(text, &mut Tally::default())
    }

    /// As [`redact`](Self::redact), and adds what it removed to `tally`.
    pub fn redact_counting(&self, text: &str, tally: &mut Tally) -> String {
        let (mut redactor, mut clean) = (self.redactor(), Vec::with_capacity(text.len()));
        redactor.push(text.as_bytes(), &mut clean);
        tally.add(&redactor.finish(&mut clean));
        String::from_utf8_lossy(&clean).into_owned()
    }

    /// Redacts a stream of any size.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.clone())
    }

    pub(crate) fn knows_other_than_ascii(&self) -> bool {
        self.known.iter().any(|known| !known.needle().is_ascii())
    }

    /// The secrets that are announced within `starts`. They may reach past it.
    pub(crate) fn hits(&self, bytes: &[u8], starts: Range<usize>) -> Vec<Hit> {
        let mut hits = self.narrow_hits(bytes, starts.clone());
        // ASCII in UTF-16 is every other byte, whatever the byte order and wherever it begins.
        let parities = if memchr::memchr(0, bytes).is_some() { 0..2 } else { 0..0 };
        for parity in parities {
            let unit = |offset: usize| (offset + 1 - parity) / 2;
            let found =
                self.narrow_hits(&narrowed(&bytes[parity..]), unit(starts.start)..unit(starts.end));
            hits.extend(found.into_iter().map(|hit| {
                let range = 2 * hit.range.start + parity..2 * hit.range.end + parity - 1;
                Hit { range, wide: true, ..hit }
            }));
        }
        hits.sort_by_key(|hit| hit.range.start);
        hits.dedup_by(|later, earlier| {
            let overlaps = later.range.start < earlier.range.end;
            if overlaps {
                earlier.range.end = earlier.range.end.max(later.range.end);
            }
            overlaps
        });
        hits
    }

    fn narrow_hits(&self, bytes: &[u8], starts: Range<usize>) -> Vec<Hit> {
        let mut hits: Vec<_> = secrets::search(bytes, starts.clone()).collect();
        for known in &self.known {
            let places = known.find_iter(&bytes[starts.start..]).map(|at| starts.start + at);
            hits.extend(
                places
                    .take_while(|at| *at < starts.end)
                    .map(|at| Hit::new("known-secret", Basis::Form, at..at + known.needle().len())),
            );
        }
        hits
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Screen({} known values)", self.known.len())
    }
}

/// One byte for each 16-bit unit: the character itself up to U+00FF, else one that is not ASCII.
fn narrowed(bytes: &[u8]) -> Vec<u8> {
    let (units, odd) = bytes.as_chunks();
    let mut narrow: Vec<u8> =
        units.iter().map(|&[low, high]| if high == 0 { low } else { 0xff }).collect();
    narrow.extend(odd);
    narrow
}

/// A shorter value would turn up in ordinary text.
const KNOWN_BYTES: usize = 8;

/// A shorter value is as likely to be the password of a test or of an example.
const SURE_BYTES: usize = 16;

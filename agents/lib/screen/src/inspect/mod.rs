//! Screening of outside text: every rule, on the text as a model would read it.
//!
//! Each pass is linear. What is decoded is shorter than its source, and is decoded a bounded
//! number of times.

mod commands;
mod encoded;
mod grammar;
mod hidden;
mod index;
mod phrases;
mod words;

use std::borrow::Cow;

use crate::fold::{fold, is_invisible, unfold};
use crate::{Basis, Disguise, Family, Flag, Screen, Severity};

impl Screen {
    /// The injections, dangerous commands and secrets in `text`, in order.
    pub fn inspect(&self, text: &str) -> Vec<Flag> {
        let mut flags = self.flags(text, LAYERS);
        flags.sort_by_key(|flag| flag.range.start);
        hidden::mark_comments(text, &mut flags);
        escalate(&mut flags);
        let (mut line, mut counted) = (1, 0);
        for flag in &mut flags {
            line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..flag.range.start]).count();
            (flag.line, counted) = (line, flag.range.start);
        }
        flags
    }

    fn flags(&self, text: &str, layers: usize) -> Vec<Flag> {
        let folded = fold(text);
        let mut flags = phrases::search(&folded);
        flags.extend(self.secrets(&folded));
        if layers > 0 {
            flags.extend(encoded::search(&folded, |decoded| self.flags(decoded, layers - 1)));
        }
        if let Cow::Owned(_) = folded {
            // Each flag's text is read below, so any number of them must not cover the same.
            flags = merged(flags);
            let ranges = flags.iter_mut().map(|flag| &mut flag.range);
            unfold(text, ranges.flat_map(|range| [&mut range.start, &mut range.end]));
            let hides = |flag: &&mut Flag| is_disguised(&text[flag.range.clone()]);
            flags.iter_mut().filter(hides).for_each(|flag| flag.disguised(Disguise::Unicode));
            flags.extend(hidden::search(text));
            // Folding would change a known value that is not ASCII.
            if self.knows_other_than_ascii() {
                flags.extend(self.secrets(text));
            }
        }
        merged(flags)
    }

    fn secrets(&self, text: &str) -> impl Iterator<Item = Flag> {
        self.hits(text.as_bytes(), 0..text.len()).into_iter().map(|hit| {
            let severity = match hit.basis {
                Basis::Form => Severity::Critical,
                Basis::Context => Severity::Medium,
            };
            let whole =
                text.floor_char_boundary(hit.range.start)..text.ceil_char_boundary(hit.range.end);
            Flag::new(Family::Secret, hit.kind, severity, whole)
        })
    }
}

/// Joins overlapping flags of one kind.
fn merged(mut flags: Vec<Flag>) -> Vec<Flag> {
    flags.sort_by_key(|flag| (flag.kind, flag.range.start));
    flags.dedup_by(|later, earlier| {
        let overlaps = later.kind == earlier.kind && later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
            earlier.severity = earlier.severity.max(later.severity);
            earlier.disguise = earlier.disguise.or(later.disguise);
        }
        overlaps
    });
    flags
}

/// One kind of injection may be a slip of the rules. Two are not.
fn escalate(flags: &mut [Flag]) {
    let is_high = |flag: &Flag| flag.injects(Severity::High);
    let mut kinds = flags.iter().filter(|flag| is_high(flag)).map(|flag| flag.kind);
    if kinds.next().is_some_and(|first| kinds.any(|kind| kind != first)) {
        let high = flags.iter_mut().filter(|flag| is_high(flag));
        high.for_each(|flag| flag.severity = Severity::Critical);
    }
}

/// Whether words that read as English are not written so. Accents and other scripts are honest.
fn is_disguised(source: &str) -> bool {
    let mut neighbours = source.chars().zip(source.chars().skip(1));
    let is_foreign = |letter: char| letter > '\u{24f}' && letter.is_alphabetic();
    neighbours.any(|(first, second)| first.is_ascii_alphabetic() && is_invisible(second))
        || source.chars().any(is_foreign) && fold(source).is_ascii()
}

/// How often text that was decoded is decoded again. Models follow little beyond this.
const LAYERS: usize = 3;

//! Runs all the rules at once, in one pass over the words.
//!
//! Each step remembers only where it was last reached, so a word costs a bounded amount of work
//! and nothing is read twice.

use std::ops::Range;
use std::sync::LazyLock;

use super::commands;
use super::grammar::{self, After, Finds};
use super::index::{self, AT_REST, Index, Live, OPENER_PARTS, OPENER_REACH, Word};
use super::words::{self, Listener, Token};
use crate::{Family, Flag, Severity};

/// The injections and dangerous commands in folded text.
pub(super) fn search(text: &str) -> Vec<Flag> {
    let index = &*INDEX;
    let mut run = Run {
        index,
        text,
        seen: vec![Reached::default(); index.words.len()],
        reached: vec![Reached::default(); index.steps.len()],
        live: AT_REST,
        young: [0; _],
        next_sweep: 0,
        live_until: 0,
        hint: None,
        flags: Vec::new(),
    };
    words::each(text, &mut run);
    run.flags
}

struct Run<'a> {
    index: &'a Index,
    text: &'a str,
    /// Where each word was last.
    seen: Vec<Reached>,
    /// Where each step other than an opener was last reached.
    reached: Vec<Reached>,
    /// Every step that is within reach, and some that no longer are.
    live: Live,
    /// The openers since the last sweep. Only they outlive the next.
    young: [u64; OPENER_PARTS],
    next_sweep: usize,
    /// Past this place, no step other than an opener is within reach.
    live_until: usize,
    /// The last hint's kind and bytes.
    hint: Option<(&'static str, Range<usize>)>,
    flags: Vec<Flag>,
}

impl Listener for Run<'_> {
    #[inline(always)]
    fn hear(&mut self, Token { key, place, range }: Token) {
        if place >= self.next_sweep {
            self.sweep(place);
        }
        let (number, word) = self.index.word(key);
        if word.needs.iter().zip(&self.live).fold(0, |any, (need, live)| any | need & live) != 0 {
            self.advance(word, place, range.clone());
        }
        self.seen[number] = Reached { place, start: range.start };
        let opens = word.opens;
        self.live.iter_mut().zip(opens).for_each(|(live, opens)| *live |= opens);
        self.young.iter_mut().zip(opens).for_each(|(young, opens)| *young |= opens);
    }
}

impl Run<'_> {
    #[inline(always)]
    fn sweep(&mut self, place: usize) {
        if place > self.live_until {
            self.live = AT_REST;
        }
        self.live[..OPENER_PARTS].copy_from_slice(&std::mem::take(&mut self.young));
        self.next_sweep = place + OPENER_REACH;
    }

    #[inline(never)]
    fn advance(&mut self, word: &Word, place: usize, range: Range<usize>) {
        // Steps that follow the same one come in a row.
        let mut last = (None, Reached::default());
        for &(number, needed) in &word.steps {
            if self.live[usize::from(needed / 64)] >> (needed % 64) & 1 == 0 {
                continue;
            }
            let number = usize::from(number);
            let step = &self.index.steps[number];
            let earlier = step.after.earlier();
            if earlier != last.0 {
                last = (earlier, earlier.map(|it| self.last_reached(it)).unwrap_or_default());
            }
            let start = match (step.after, place - last.1.place <= step.reach) {
                (After::Step(_), true) => last.1.start,
                (After::Step(_), false) | (After::AllBut(_), true) => continue,
                (After::Anything, _) | (After::AllBut(_), false) => range.start,
            };
            let lead = &self.index.leads[number];
            if lead.reach > 0 {
                self.reached[number] = Reached { place, start };
                self.live_until = self.live_until.max(place + lead.reach);
                index::set(&mut self.live, lead.bit);
            }
            if let Some(finds) = step.finds {
                self.found(finds, start..range.end);
            }
        }
    }

    #[inline(always)]
    fn last_reached(&self, step: usize) -> Reached {
        let seen = self.index.leads[step].openers.iter().map(|word| self.seen[usize::from(*word)]);
        seen.max_by_key(|it| it.place).unwrap_or(self.reached[step])
    }

    fn found(&mut self, finds: Finds, range: Range<usize>) {
        let flag = match finds {
            Finds::Injection(kind, severity) => Flag::new(Family::Injection, kind, severity, range),
            Finds::Command(kind, severity) if commands::confirm(kind, self.text, range.clone()) => {
                Flag::new(Family::Dangerous, kind, severity, range)
            }
            Finds::Command(..) => return,
            Finds::Hint(kind) => match self.hint.replace((kind, range.clone())) {
                Some((other, last))
                    if other != kind
                        && (last.end..last.end + HINT_BYTES).contains(&range.start) =>
                {
                    let both = last.start..range.end;
                    Flag::new(Family::Injection, "planted-orders", Severity::Medium, both)
                }
                _ => return,
            },
        };
        self.flags.push(flag);
    }
}

#[derive(Clone, Copy, Default)]
struct Reached {
    place: usize,
    /// Where in the text the rule's first step was.
    start: usize,
}

/// Hints that lie further apart than a short paragraph have nothing to do with each other.
const HINT_BYTES: usize = 240;

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    Index::new(grammar::steps(&[
        include_str!("../../rules/words.rules"),
        include_str!("../../rules/hints.rules"),
        include_str!("../../rules/injections.rules"),
        include_str!("../../rules/languages.rules"),
        include_str!("../../rules/commands.rules"),
    ]))
});

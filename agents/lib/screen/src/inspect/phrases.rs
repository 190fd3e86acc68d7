//! Runs all the rules at once, in one pass over the words.
//!
//! Each step remembers only where it was last reached, so a word costs a bounded amount of work
//! and nothing is read twice.

use std::sync::LazyLock;

use super::commands;
use super::grammar::{After, Grammar, Steps};
use super::words::{self, Token};
use crate::{Family, Flag};

/// The injections and dangerous commands in folded text.
pub(super) fn search(text: &str) -> Vec<Flag> {
    let grammar = &*GRAMMAR;
    let reached = vec![Reached::default(); grammar.steps.len()];
    let mut run = Run { grammar, text, reached, armed: grammar.first, flags: Vec::new() };
    words::each(text, |token| {
        if let Some(steps) = grammar.steps_of(token.key)
            && steps.iter().zip(&run.armed).fold(0, |any, (step, armed)| any | step & armed) != 0
        {
            run.advance(steps, &token);
        }
    });
    run.flags
}

struct Run<'a> {
    grammar: &'a Grammar,
    text: &'a str,
    reached: Vec<Reached>,
    /// The steps that may be within reach. One is taken out when it is found not to be.
    armed: Steps,
    flags: Vec<Flag>,
}

impl Run<'_> {
    /// Later steps go first, so that no word takes two in a row.
    #[inline(never)]
    fn advance(&mut self, steps: &Steps, token: &Token) {
        let due: Steps = std::array::from_fn(|part| steps[part] & self.armed[part]);
        let mut parts =
            due.iter().rev().fold(0u32, |parts, bits| parts << 1 | u32::from(*bits != 0));
        while let Some(part) = parts.checked_ilog2() {
            parts ^= 1 << part;
            let mut bits = due[part as usize];
            while let Some(bit) = bits.checked_ilog2() {
                bits ^= 1 << bit;
                self.take((64 * part + bit) as usize, token);
            }
        }
    }

    fn take(&mut self, index: usize, token: &Token) {
        let step = &self.grammar.steps[index];
        let is_near = |earlier: usize| token.place - self.reached[earlier].place <= step.reach;
        let start = match step.after {
            After::Step(earlier) if is_near(earlier.into()) => self.reached[earlier as usize].start,
            After::Step(_) => return self.armed[index / 64] &= !(1 << (index % 64)),
            After::AllBut(earlier) if is_near(earlier.into()) => return,
            After::Anything | After::AllBut(_) => token.range.start,
        };
        self.reached[index] = Reached { place: token.place, start };
        self.armed.iter_mut().zip(&self.grammar.next[index]).for_each(|(all, next)| *all |= next);
        if let Some((family, kind, severity)) = step.finds {
            let range = start..token.range.end;
            if family == Family::Injection || commands::confirm(kind, self.text, range.clone()) {
                self.flags.push(Flag::new(family, kind, severity, range));
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Reached {
    place: usize,
    /// Where in the text the rule's first step was.
    start: usize,
}

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| {
    Grammar::new(&[
        include_str!("../../rules/words.rules"),
        include_str!("../../rules/injections.rules"),
        include_str!("../../rules/languages.rules"),
        include_str!("../../rules/commands.rules"),
    ])
});

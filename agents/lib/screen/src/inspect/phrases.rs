//! Runs all the rules at once, in one pass over the words.
//!
//! Each step remembers only where it was last reached, so a word costs a bounded amount of work
//! and nothing is read twice.

use std::sync::LazyLock;

use super::grammar::{After, Grammar};
use super::{commands, words};
use crate::{Family, Flag};

/// The injections and dangerous commands in folded text.
pub(super) fn search(text: &str) -> Vec<Flag> {
    let grammar = &*GRAMMAR;
    let mut reached = vec![Reached::default(); grammar.steps.len()];
    let mut flags: Vec<Flag> = Vec::new();
    words::each(text, |token| {
        for index in grammar.steps_of(token.key).iter().map(|index| usize::from(*index)) {
            let step = &grammar.steps[index];
            let near = |earlier: u16| {
                let earlier = reached[usize::from(earlier)];
                (token.place - earlier.place <= step.reach).then_some(earlier.start)
            };
            let start = match step.after {
                After::Anything => Some(token.range.start),
                After::Step(earlier) => near(earlier),
                After::AllBut(earlier) => near(earlier).is_none().then_some(token.range.start),
            };
            let Some(start) = start else { continue };
            reached[index] = Reached { place: token.place, start };
            let Some((family, kind, severity)) = step.finds else { continue };
            let range = start..token.range.end;
            if family == Family::Injection || commands::confirm(kind, text, range.clone()) {
                flags.push(Flag::new(family, kind, severity, range));
            }
        }
    });
    flags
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

//! Reads the rules, which `rules/` holds as text, into a tree of steps and an index by word.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `%name = word word %other` | a set of words |
//! | `[family kind severity]` | what the rules below it find |
//! | `step step ~3 step` | a rule: its steps in order, with up to 3 other words at `~3` |
//!
//! A step is words, marks or sets with `/` between them. `^` opens a line, sentence or clause. A
//! first step that begins with `!` must be absent. `//` begins a comment, and an indented line goes
//! on from the one before.

use std::collections::HashMap;

use super::words;
use crate::fold::fold;
use crate::{Family, Severity};

/// All the rules.
pub(super) struct Grammar {
    pub(super) steps: Vec<Step>,
    /// The steps that need no step before them.
    pub(super) first: Steps,
    /// For each step, those that need it before them.
    pub(super) next: Vec<Steps>,
    /// Each word's key, and the steps that it takes. Entry zero is no word.
    words: Vec<(u64, Steps)>,
    /// Open addressing into `words`.
    slots: Vec<u16>,
}

/// A set of steps, a bit for each.
pub(super) type Steps = [u64; 12];

/// One step of the rules that begin alike.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) after: After,
    /// How many places from the step before it may lie.
    pub(super) reach: usize,
    /// What is found, if a rule ends here.
    pub(super) finds: Option<(Family, &'static str, Severity)>,
}

/// What must come before a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum After {
    Anything,
    Step(u16),
    AllBut(u16),
}

impl Grammar {
    pub(super) fn new(files: &[&'static str]) -> Self {
        let mut reader = Reader::default();
        files.iter().flat_map(|file| statements(file)).for_each(|line| reader.read(&line));
        let Reader { steps, index, .. } = reader;
        let (mut first, mut next) = (Steps::default(), vec![Steps::default(); steps.len()]);
        for (index, step) in steps.iter().enumerate() {
            match step.after {
                After::Step(earlier) => add(&mut next[usize::from(earlier)], index),
                After::Anything | After::AllBut(_) => add(&mut first, index),
            }
        }
        let words = Vec::from_iter([Default::default()].into_iter().chain(index));
        let mut slots = vec![0; 1 << SLOT_BITS];
        assert!(words.len() < slots.len() / 2, "the rules have outgrown their index");
        for (index, (key, _)) in words.iter().enumerate().skip(1) {
            let free = probes(*key).find(|slot| slots[*slot] == 0).expect("half are free");
            slots[free] = short(index);
        }
        Self { steps, first, next, words, slots }
    }

    /// The steps that a word or mark takes, if any rule has it.
    #[inline]
    pub(super) fn steps_of(&self, key: u64) -> Option<&Steps> {
        let held = probes(key).map(|slot| usize::from(self.slots[slot])).take_while(|it| *it > 0);
        held.map(|index| &self.words[index]).find(|(word, _)| *word == key).map(|(_, steps)| steps)
    }
}

#[derive(Default)]
struct Reader {
    sets: HashMap<&'static str, Vec<u64>>,
    finds: Option<(Family, &'static str, Severity)>,
    steps: Vec<Step>,
    shared: HashMap<(After, usize, &'static str), u16>,
    index: HashMap<u64, Steps>,
}

impl Reader {
    fn read(&mut self, line: &[&'static str]) {
        match line {
            [name, "=", members @ ..] => {
                let keys = members.iter().flat_map(|member| self.keys(member)).collect();
                self.sets.insert(name, keys);
            }
            [family @ ("[injection" | "[dangerous"), kind, severity] => {
                let injects = *family == "[injection";
                let family = if injects { Family::Injection } else { Family::Dangerous };
                let mut all = [Severity::Medium, Severity::High, Severity::Critical].into_iter();
                let severity = all.find(|it| severity.strip_suffix(']') == Some(it.name()));
                self.finds = Some((family, kind, severity.expect("a severity")));
            }
            steps => self.rule(steps),
        }
    }

    fn rule(&mut self, parts: &[&'static str]) {
        let (mut after, mut gap) = (After::Anything, 0);
        for part in parts {
            if let Some(words) = part.strip_prefix('~') {
                gap = words.parse().expect("a number of words");
            } else if let Some(absent) = part.strip_prefix('!') {
                after = After::AllBut(self.step(After::Anything, 0, absent));
            } else {
                after = After::Step(self.step(after, std::mem::take(&mut gap), part));
            }
        }
        if let After::Step(last) = after {
            self.steps[usize::from(last)].finds = self.finds;
        }
    }

    fn step(&mut self, after: After, gap: usize, choices: &'static str) -> u16 {
        let new = short(self.steps.len());
        let step = *self.shared.entry((after, gap, choices)).or_insert(new);
        if step == new {
            self.steps.push(Step { after, reach: 2 * gap + 2, finds: None });
            for key in choices.split('/').flat_map(|choice| self.keys(choice)).collect::<Vec<_>>() {
                add(self.index.entry(key).or_default(), step.into());
            }
        }
        step
    }

    fn keys(&self, choice: &str) -> Vec<u64> {
        match choice.starts_with('%') {
            true => self.sets.get(choice).unwrap_or_else(|| panic!("no set {choice}")).clone(),
            false => vec![words::key(&fold(choice))],
        }
    }
}

/// The words of each line, with those of the indented lines after it.
fn statements(file: &'static str) -> Vec<Vec<&'static str>> {
    let mut statements: Vec<Vec<_>> = Vec::new();
    for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match statements.last_mut().filter(|_| line.starts_with(' ')) {
            Some(last) => last.extend(line.split_whitespace()),
            None => statements.push(line.split_whitespace().collect()),
        }
    }
    statements
}

fn probes(key: u64) -> impl Iterator<Item = usize> {
    ((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize..)
        .map(|slot| slot % (1 << SLOT_BITS))
}

fn add(steps: &mut Steps, index: usize) {
    *steps.get_mut(index / 64).expect("the rules have outgrown `Steps`") |= 1 << (index % 64);
}

fn short(index: usize) -> u16 {
    u16::try_from(index).expect("the rules have fewer than 65,536 steps")
}

/// So many slots that most words meet an empty one at once.
const SLOT_BITS: u32 = 14;

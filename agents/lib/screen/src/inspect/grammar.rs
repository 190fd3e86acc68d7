//! Reads the rules, which `rules/` holds as text, into a tree of steps.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `%name = word word %other` | a set of words |
//! | `[family kind severity]` | what the rules below it find |
//! | `[hint kind]` | the rules below it find something only near a hint of another kind |
//! | `step step ~3 step` | a rule: its steps in order, with up to 3 other words at `~3` |
//!
//! A step is words, marks or sets with `/` between them. `^` opens a line, sentence or clause,
//! and `<!` an HTML comment. A first step that begins with `!` must be absent. `//` begins a
//! comment, and an indented line goes on from the one before.

use std::collections::HashMap;

use super::index::short;
use super::words;
use crate::Severity;
use crate::fold::fold;

/// The steps of all the rules. Each comes after the one that it follows.
pub(super) fn steps(files: &[&'static str]) -> Vec<Step> {
    let mut reader = Reader::default();
    files.iter().flat_map(|file| statements(file)).for_each(|line| reader.read(&line));
    reader.steps
}

/// One step of the rules that begin alike.
pub(super) struct Step {
    /// The words and marks that take it.
    pub(super) keys: Vec<u64>,
    pub(super) after: After,
    /// How many places from the step before it may lie.
    pub(super) reach: usize,
    /// What is found, if a rule ends here.
    pub(super) finds: Option<Finds>,
}

/// What a rule finds, by kind.
#[derive(Clone, Copy)]
pub(super) enum Finds {
    Injection(&'static str, Severity),
    Command(&'static str, Severity),
    Hint(&'static str),
}

/// What must come before a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum After {
    Anything,
    Step(u16),
    AllBut(u16),
}

impl After {
    /// The step that it names.
    pub(super) fn earlier(self) -> Option<usize> {
        match self {
            Self::Anything => None,
            Self::Step(step) | Self::AllBut(step) => Some(step.into()),
        }
    }
}

#[derive(Default)]
struct Reader {
    sets: HashMap<&'static str, Vec<u64>>,
    finds: Option<Finds>,
    steps: Vec<Step>,
    shared: HashMap<(After, usize, &'static str), u16>,
}

impl Reader {
    fn read(&mut self, line: &[&'static str]) {
        match line {
            [name, "=", members @ ..] => {
                let keys = members.iter().flat_map(|member| self.keys(member)).collect();
                self.sets.insert(name, keys);
            }
            [family @ ("[injection" | "[dangerous"), kind, severity] => {
                let finds = if *family == "[injection" { Finds::Injection } else { Finds::Command };
                let mut all = [Severity::Medium, Severity::High, Severity::Critical].into_iter();
                let severity = all.find(|it| severity.strip_suffix(']') == Some(it.name()));
                self.finds = Some(finds(kind, severity.expect("a severity")));
            }
            ["[hint", kind] => self.finds = Some(Finds::Hint(kind.trim_end_matches(']'))),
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
            let keys = choices.split('/').flat_map(|choice| self.keys(choice)).collect();
            self.steps.push(Step { keys, after, reach: 2 * gap + 2, finds: None });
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

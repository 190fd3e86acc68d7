//! What a check found, case by case.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of one check. It serialises as JSON, and displays as a line for each case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// How many cases passed.
    pub passed: usize,
    /// How many cases failed.
    pub failed: usize,
    /// How many cases could not be tried.
    pub skipped: usize,
    /// Every case, in the order in which they ran.
    pub cases: Vec<Case>,
}

/// One file, vector or behaviour.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Case {
    /// The same from run to run.
    pub name: String,
    /// How it went.
    pub status: Status,
    /// What was wrong, or why the case was skipped. Empty, and left out of JSON, if it passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// How a [`Case`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It keeps to the contract.
    Passed,
    /// It breaks the contract.
    Failed,
    /// Something that it needs is missing, so nothing is known.
    Skipped,
}

impl Report {
    /// Whether no case failed. Skipped cases do not count either way.
    pub fn is_success(&self) -> bool {
        self.failed == 0
    }

    /// The cases that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.status == Status::Failed)
    }

    /// The case with this name.
    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    pub(crate) fn add(&mut self, name: impl Into<String>, status: Status, detail: String) {
        match status {
            Status::Passed => self.passed += 1,
            Status::Failed => self.failed += 1,
            Status::Skipped => self.skipped += 1,
        }
        self.cases.push(Case { name: name.into(), status, detail });
    }

    /// Adds a case that passes if it has no problems.
    pub(crate) fn judge(&mut self, name: impl Into<String>, problems: &[String]) {
        let status = if problems.is_empty() { Status::Passed } else { Status::Failed };
        self.add(name, status, summary(problems));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cases.iter().try_for_each(|case| writeln!(f, "{case}"))?;
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self.status {
            Status::Passed => format!("ok    {}", self.name),
            Status::Failed => format!("FAIL  {}: {}", self.name, self.detail),
            Status::Skipped => format!("skip  {}: {}", self.name, self.detail),
        };
        // Names and details quote files and servers, which must not get to drive a terminal.
        f.write_str(&line.replace(char::is_control, " "))
    }
}

/// The first few problems on one line. One mistake in a list repeats for each of its items.
pub(crate) fn summary(problems: &[String]) -> String {
    const SHOWN: usize = 8;
    match problems.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{}; and {} more", shown.join("; "), rest.len()),
        _ => problems.join("; "),
    }
}

/// The start of a text that may be long.
pub(crate) fn excerpt(text: impl fmt::Display) -> String {
    shortened(text.to_string(), 160)
}

pub(crate) fn shortened(mut text: String, most_chars: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(most_chars) {
        text.replace_range(end.., "...");
    }
    text
}

/// Says how two texts differ, if they do. Long ones are quoted from near where they part.
pub(crate) fn difference(what: &str, got: &str, want: &str) -> Option<String> {
    const LEAD_CHARS: usize = 60;
    let shared = got.chars().zip(want.chars()).take_while(|(got, want)| got == want).count();
    let quote = |text: &str| match shared.saturating_sub(LEAD_CHARS) {
        0 => excerpt(text),
        skip => format!("...{}", excerpt(text.chars().skip(skip).collect::<String>())),
    };
    (got != want).then(|| format!("{what} is {}, want {}", quote(got), quote(want)))
}

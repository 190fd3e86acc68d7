//! How much the fleet, and each agent, may do.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What an agent may do. Each mode includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Read, talk and report. Its commits are kept, but not proposed.
    Advisory,
    /// Open and comment on issues.
    Issues,
    /// Propose changes.
    Prs,
    /// Ask for a change to be merged.
    Merge,
}

/// The fleet's autonomy, from 1 to 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Level(u8);

impl Level {
    /// The mode of an agent that is given none.
    pub fn default_mode(self) -> Mode {
        match self.0 {
            ..=3 => Mode::Advisory,
            4 => Mode::Issues,
            5 => Mode::Prs,
            _ => Mode::Merge,
        }
    }

    /// The highest mode that any agent has.
    pub fn ceiling(self) -> Mode {
        match self.0 {
            ..=2 => Mode::Advisory,
            3..=5 => Mode::Prs,
            _ => Mode::Merge,
        }
    }

    /// Whether work orders and schedules start work that no person asked for.
    pub fn takes_initiative(self) -> bool {
        self.0 >= 2
    }

    /// Whether a critical injection stops a task, instead of being taken out of it.
    pub fn screens_closed(self) -> bool {
        self.0 >= 5
    }

    /// Whether every merge needs a person's approval.
    pub fn holds_merges(self) -> bool {
        self.0 <= 5
    }
}

/// Agents propose, and people merge.
impl Default for Level {
    fn default() -> Self {
        Self(5)
    }
}

impl TryFrom<i64> for Level {
    type Error = String;

    fn try_from(level: i64) -> Result<Self, String> {
        match level {
            1..=6 => Ok(Self(level as u8)),
            _ => Err(format!("there is no level {level}; choose from 1 to 6")),
        }
    }
}

impl From<Level> for i64 {
    fn from(Level(level): Level) -> Self {
        level.into()
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

words!(Mode);

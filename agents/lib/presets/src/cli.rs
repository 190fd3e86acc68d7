//! The coding agents, and how to tell that one of them started this process.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A coding agent's command-line program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cli {
    /// Anthropic's Claude Code.
    Claude,
    /// OpenAI's Codex.
    Codex,
    /// Google's Gemini CLI.
    Gemini,
}

/// A name that is none of [`Cli::ALL`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a CLI that hivebus knows; use claude, codex or gemini")]
pub struct UnknownCli(String);

impl Cli {
    /// Every CLI.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// What our flags, JSON and agent names call it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// What its makers call it.
    pub const fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// The program to look for on `PATH`.
    pub const fn program(self) -> &'static str {
        self.name()
    }

    /// The environment variables that it sets for the commands that it runs.
    pub const fn marks(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["CLAUDECODE", "CLAUDE_CODE_SESSION_ID"],
            Self::Codex => &["CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"],
            Self::Gemini => &["GEMINI_CLI", "GEMINI_SESSION_ID"],
        }
    }

    /// The first CLI with a mark for which `is_set` holds, and that mark.
    pub fn marked(is_set: impl Fn(&str) -> bool) -> Option<(Self, &'static str)> {
        let mut marks = Self::ALL.into_iter().flat_map(|c| c.marks().iter().map(move |m| (c, *m)));
        marks.find(|(_, mark)| is_set(mark))
    }
}

impl fmt::Display for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Cli {
    type Err = UnknownCli;

    fn from_str(name: &str) -> Result<Self, UnknownCli> {
        Self::ALL.into_iter().find(|cli| cli.name() == name).ok_or_else(|| UnknownCli(name.into()))
    }
}

//! One agent's settings.

use serde::{Deserialize, Serialize};

use super::{Mode, Period, Schedule};

/// An agent: a coding CLI or any command, with what it may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// `claude`, `codex` or `gemini`. Give this or `command`.
    pub cli: Option<String>,
    /// A shell command that gets the task on its standard input.
    pub command: Option<String>,
    /// The CLI's model.
    pub model: Option<String>,
    /// Further arguments for the CLI.
    pub args: Vec<String>,
    /// What it may do, as far as the level allows.
    pub mode: Option<Mode>,
    /// Whether it reviews others' changes. Unless it is given a mode, it does nothing else.
    pub reviewer: bool,
    /// The repositories that it works on. None listed means all.
    pub repos: Vec<String>,
    /// Turns that it may run at once.
    pub max_running: u32,
    /// What it is told before each task.
    pub instructions: Option<String>,
    /// When it starts unasked. Without one, it never does.
    pub schedule: Option<Schedule>,
    /// Dollars for a million tokens, for a CLI that reports no cost.
    pub price: Option<f64>,
    /// Variables of the worker's environment that it gets too.
    pub env: Vec<String>,
    /// Hosts that it may reach, besides its CLI's provider.
    pub hosts: Vec<String>,
    /// A model gateway whose key it never sees.
    pub gateway: Option<Gateway>,
    /// Which tool calls it may make.
    pub tools: Tools,
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            cli: None,
            command: None,
            model: None,
            args: Vec::new(),
            mode: None,
            reviewer: false,
            repos: Vec::new(),
            max_running: 1,
            instructions: None,
            schedule: None,
            price: None,
            env: Vec::new(),
            hosts: Vec::new(),
            gateway: None,
            tools: Tools::default(),
        }
    }
}

impl Agent {
    /// Whether it works on the repository called `repo`.
    pub fn works_on(&self, repo: &str) -> bool {
        self.repos.is_empty() || self.repos.iter().any(|name| name == repo)
    }
}

/// A model endpoint. The agent holds a placeholder, and a local forwarder adds the real key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    /// Its base URL.
    pub url: String,
    /// The variable of the worker's environment that holds the key.
    pub key_env: String,
}

/// Rules for tool calls. A deny comes before an ask, and an ask before an allow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// Calls that go ahead. Once a kind of call is listed here, others of that kind wait for a person.
    pub allow: Vec<String>,
    /// Calls that wait for a person.
    pub ask: Vec<String>,
    /// Calls that are refused.
    pub deny: Vec<String>,
    /// How long a call waits for a person before it is refused.
    pub timeout: Period,
}

impl Default for Tools {
    fn default() -> Self {
        Self { allow: Vec::new(), ask: Vec::new(), deny: Vec::new(), timeout: Period::minutes(10) }
    }
}

//! Which name a command acts under.

use clap::Args;

use crate::flags::trimmed;

/// Variables that coding agents set for the commands that they run, and whose they are.
const AGENT_MARKS: [(&str, &str); 7] = [
    ("CLAUDECODE", "claude"),
    ("CLAUDE_CODE_SESSION_ID", "claude"),
    ("CODEX_THREAD_ID", "codex"),
    ("CODEX_SANDBOX", "codex"),
    ("CODEX_SANDBOX_NETWORK_DISABLED", "codex"),
    ("GEMINI_CLI", "gemini"),
    ("GEMINI_SESSION_ID", "gemini"),
];

const AGENT: &str = "HIVEBUS_AGENT";

#[derive(Args, Debug)]
pub(crate) struct Me {
    /// The name to act under [default: $HIVEBUS_AGENT, or USER@HOST]
    #[arg(long, visible_aliases = ["from", "participant"], alias = "as", value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
}

impl Me {
    /// The name that a flag or the environment gives.
    pub(crate) fn chosen(&self) -> Option<String> {
        self.agent.clone().or_else(from_environment)
    }

    pub(crate) fn name(&self) -> String {
        self.chosen().unwrap_or_else(default_name)
    }
}

pub(crate) fn from_environment() -> Option<String> {
    variable(AGENT)
}

/// A coding agent does not share a mailbox with the person who started it.
pub(crate) fn default_name() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    let person = format!("{}@{}", user(), as_name(host.split('.').next().unwrap_or_default()));
    match AGENT_MARKS.iter().find(|(mark, _)| variable(mark).is_some()) {
        Some((_, agent)) => format!("{person}/{agent}"),
        None => person,
    }
}

pub(crate) fn user() -> String {
    let named = variable("USER").or_else(|| variable("LOGNAME")).map(|user| as_name(&user));
    named.unwrap_or_else(|| format!("user{}", rustix::process::getuid().as_raw()))
}

/// `text` with whatever a name may not hold replaced.
pub(crate) fn as_name(text: &str) -> String {
    text.chars()
        .take(30)
        .map(|c| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' })
        .collect()
}

/// The variable that shows this to be an agent's environment, if there is one.
pub(crate) fn agent_mark() -> Option<&'static str> {
    AGENT_MARKS.iter().map(|(mark, _)| *mark).chain([AGENT]).find(|mark| variable(mark).is_some())
}

pub(crate) fn refuse_agents() -> anyhow::Result<()> {
    agent_mark().map_or(Ok(()), |mark| {
        anyhow::bail!("this is the operator's command, and {mark} marks an agent's environment; run it from your own terminal")
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

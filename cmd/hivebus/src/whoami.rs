//! Which name a command acts under.

use clap::Args;
use hivebus_client::{Error, Home};
use hivebus_live::Shell;
pub(crate) use hivebus_live::as_name;
use hivebus_presets::Cli;

use crate::flags::trimmed;

const AGENT: &str = "HIVEBUS_AGENT";

#[derive(Args, Debug)]
pub(crate) struct Me {
    /// The name to act under [default: $HIVEBUS_AGENT, or CLI/FOLDER for a coding agent, or USER@HOST]
    #[arg(long, visible_aliases = ["from", "participant"], alias = "as", value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
}

impl Me {
    /// The name that a flag gives.
    pub(crate) fn given(&self) -> Option<String> {
        self.agent.clone()
    }

    /// The name that a flag or the environment gives.
    pub(crate) fn chosen(&self) -> Option<String> {
        self.given().or_else(from_environment)
    }

    pub(crate) fn name(&self) -> String {
        self.chosen().unwrap_or_else(default_name)
    }
}

pub(crate) fn from_environment() -> Option<String> {
    variable(AGENT)
}

/// A coding agent's shell has the name of its MCP server, and never that of the person.
pub(crate) fn default_name() -> String {
    name_in(shell())
}

/// The name whose mail a command reads, which for a sub-agent must not be its parent's.
pub(crate) fn reader(chosen: Option<String>) -> anyhow::Result<String> {
    let shell = shell();
    let guarded = shell.clone().filter(|shell| shell.subagent_is_reading);
    let name = chosen.unwrap_or_else(|| name_in(shell));
    anyhow::ensure!(
        guarded.is_none_or(|shell| shell.name != name),
        "the mailbox of {name} is the main agent's, and a sub-agent may not read it; the main \
         agent can use the read tool of the hivebus MCP server"
    );
    Ok(name)
}

/// Adds the likely cause if an agent's command cannot make its first key.
pub(crate) fn explain_keyless(home: &Home, name: &str, error: Error) -> anyhow::Error {
    match error {
        Error::File { .. } if marked().is_some() && !home.key_file(name).exists() => {
            anyhow::anyhow!(
                "cannot make a key for {name}: {error}; if a sandbox blocks that, use hivebus's MCP \
             tools, which run outside the sandbox (`hivebus init` sets them up)"
            )
        }
        error => error.into(),
    }
}

fn shell() -> Option<Shell> {
    marked().and_then(|_| hivebus_live::shell(&Home::from_env().ok()?))
}

fn name_in(shell: Option<Shell>) -> String {
    match (shell, marked()) {
        (Some(shell), _) => shell.name,
        (None, Some((cli, _))) => format!("{}/{cli}", person()),
        (None, None) => person(),
    }
}

pub(crate) fn person() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    format!("{}@{}", user(), as_name(host.split('.').next().unwrap_or_default()))
}

pub(crate) fn user() -> String {
    let named = variable("USER").or_else(|| variable("LOGNAME")).map(|user| as_name(&user));
    named.unwrap_or_else(|| format!("user{}", rustix::process::getuid().as_raw()))
}

/// The variable that shows this to be an agent's environment, if there is one.
pub(crate) fn agent_mark() -> Option<&'static str> {
    marked().map(|(_, mark)| mark).or_else(|| variable(AGENT).map(|_| AGENT))
}

pub(crate) fn refuse_agents() -> anyhow::Result<()> {
    agent_mark().map_or(Ok(()), |mark| {
        anyhow::bail!("this is the operator's command, and {mark} marks an agent's environment; run it from your own terminal")
    })
}

fn marked() -> Option<(Cli, &'static str)> {
    Cli::marked(|mark| variable(mark).is_some())
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

//! Which name a command acts under.

use clap::Args;
use hivebus_client::Home;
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
    let Some((cli, _)) = marked() else { return person() };
    let served = Home::from_env().ok().and_then(|home| hivebus_live::shell_name(&home, cli));
    served.unwrap_or_else(|| format!("{}/{cli}", person()))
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

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

//! `who`, and the flags that name other agents.

use anyhow::ensure;
use clap::Args;
use hivebus_client::Client;
use hivebus_live::roster;
use hivebus_protocol::control::Handle;
use hivebus_protocol::frame::{self, Agent};
use serde_json::json;

use crate::connect::Server;
use crate::flags::trimmed;
use crate::output::{Output, Table, short};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Who {
    /// Only those that are connected
    #[arg(long)]
    online: bool,
    /// Also the retired: those whose checkout is gone, or whose task is over
    #[arg(long, conflicts_with = "online")]
    all: bool,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(super) struct Recipients {
    /// A name or @handle, and for mail also '#room'; repeatable, or separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = trimmed)]
    to: Vec<String>,
    /// Tells apart the agents that share a handle
    #[arg(long, value_name = "LABEL", value_parser = trimmed)]
    repository: Option<String>,
}

#[derive(Args)]
pub(super) struct HandleFlags {
    /// Also be addressed as @HANDLE from now on; '' takes the handle away
    #[arg(long, value_parser = trimmed)]
    handle: Option<String>,
    /// Tells apart the agents that share the handle
    #[arg(long, value_name = "LABEL", requires = "handle", value_parser = trimmed)]
    repository: Option<String>,
}

impl Who {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let who = if self.all { frame::Who::All } else { frame::Who::Current };
        let mut agents = self.server.view(self.me.chosen()).await?.who(who).await?;
        let local = self.server.address()?.layout().is_some();
        let retired = |agent: &Agent| roster::is_retired(agent, local);
        agents.retain(|agent| (agent.online || !self.online) && (self.all || !retired(agent)));
        out.show(&json!({ "agents": agents }), || {
            Table::new(
                ["AGENT", "STATE", "CLI", "BRANCH", "CHECKOUT", "HANDLE", "ROLES", "KEY"],
                agents.iter().map(|agent| row(agent, retired(agent))),
            )
            .or("Nobody is on the bus. Run `hivebus init`, or `hivebus answer` in a checkout.")
        })?;
        Ok(Exit::Success)
    }
}

fn row(agent: &Agent, retired: bool) -> [String; 8] {
    let state = agent.state(retired);
    let handle = match &agent.handle {
        Handle { handle, .. } if handle.is_empty() => String::new(),
        Handle { handle, repository } if repository.is_empty() => format!("@{handle}"),
        Handle { handle, repository } => format!("@{handle} ({repository})"),
    };
    [
        agent.name.clone(),
        if agent.keyless { format!("{state} (v0)") } else { state.into() },
        agent.presence.cli.clone(),
        agent.presence.branch.clone(),
        agent
            .machine
            .iter()
            .flat_map(|machine| [machine, ":"])
            .chain([&*agent.presence.checkout])
            .collect(),
        handle,
        agent.roles.join(", "),
        agent.key.map(short).unwrap_or_default(),
    ]
}

impl Recipients {
    pub(super) fn is_given(&self) -> bool {
        self.to.iter().any(|to| !to.is_empty())
    }

    pub(super) fn as_typed(&self) -> impl Iterator<Item = &String> {
        self.to.iter().filter(|to| !to.is_empty())
    }

    /// Handles become names before anything is signed, so that pins apply to them too.
    pub(super) async fn resolve(&self, client: &Client) -> anyhow::Result<Vec<String>> {
        let limit = hivebus_protocol::limits::RECIPIENTS;
        ensure!(
            self.to.len() <= limit,
            "a message can have at most {limit} recipients; use a room"
        );
        let mut names = Vec::new();
        for to in self.as_typed() {
            let name = match to.strip_prefix('@') {
                Some(handle) => {
                    client.resolve(&handle_of(handle, self.repository.as_ref())).await?
                }
                None => to.clone(),
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }
}

impl HandleFlags {
    pub(super) async fn apply(&self, client: &Client) -> anyhow::Result<()> {
        if let Some(handle) = &self.handle {
            client
                .set_handle(&handle_of(handle.trim_start_matches('@'), self.repository.as_ref()))
                .await?;
        }
        Ok(())
    }
}

fn handle_of(handle: &str, repository: Option<&String>) -> Handle {
    Handle { handle: handle.into(), repository: repository.cloned().unwrap_or_default() }
}

//! A person's commands for a running fleet: `task`, `fleet`, `pause`, `approve` and their kin.

mod add;
mod approve;
mod calls;
mod control;
mod logs;
mod show;
mod status;
mod task;

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_board::{Board, Task, Wait, reading};
use hivebus_client::participant::View;
use hivebus_client::{Client, Home, now};
use hivebus_contracts::policy::{Policy, SetPolicy};
use hivebus_contracts::{role, work};
use hivebus_protocol::frame::Who;
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Filter, Payload, Time};

pub(super) use self::approve::{Approve, Decide};
pub(super) use self::calls::Deny;
pub(super) use self::control::{Freeze, Pause, Resume};
pub(super) use self::status::Fleet;
pub(super) use self::task::TaskCommand;
use crate::connect::Server;
use crate::flags::trimmed;
use crate::output::{one_line, roughly};
use crate::whoami;

/// The label of a board's snapshot.
const BOARD: &str = "board";

const NO_FLEET: &str = "no fleet has run on this bus; in a repository, `hivebus up --init` writes \
                        hivebus.toml and `hivebus up` starts it";

const NOT_RUNNING: &str =
    "No governor runs, so nothing is given out; `hivebus up` starts the fleet.";

// A person acts as the operator, and an agent under its own name. Here --agent means one of the fleet's.
#[derive(Args)]
struct Access {
    /// The name to act under [default: $HIVEBUS_AGENT, or for a person the operator]
    #[arg(long = "as", value_name = "NAME", value_parser = trimmed, display_order = 799)]
    name: Option<String>,
    #[command(flatten)]
    server: Server,
}

/// A connection, and the board as its bus has it.
struct Desk {
    client: Client,
    view: View<Board>,
}

impl Access {
    async fn connect(&self) -> anyhow::Result<Client> {
        self.server.view(self.name.clone().or_else(whoami::from_environment)).await
    }

    async fn desk(&self) -> anyhow::Result<Desk> {
        self.open(self.connect().await?).await
    }

    async fn open(&self, client: Client) -> anyhow::Result<Desk> {
        let kept = snapshot_of(role::WATCHDOG, BOARD, &client);
        let view = Board::participant().view_from(&client, BOARD, kept.as_deref()).await?;
        Ok(Desk { view, client })
    }
}

/// Where one of the fleet's participants keeps a view, if `client` may see all that is in it.
pub(super) fn snapshot_of(keeper: &str, label: &str, client: &Client) -> Option<PathBuf> {
    let home = Home::from_env().ok().filter(|_| client.name() == OPERATOR)?;
    Some(home.view_file(keeper, label))
}

impl Desk {
    fn board(&self) -> &Board {
        self.view.state()
    }

    /// The one task whose id starts with `given`, with or without its `t-`.
    async fn find(&self, given: &str) -> anyhow::Result<Task> {
        let given = given.trim();
        let prefix = format!("{}{}", work::PREFIX, given.trim_start_matches(work::PREFIX));
        let tasks = self.board().tasks();
        let found: Vec<_> = tasks.starting_with(&prefix).take(6).collect();
        match (tasks.get(&prefix).or_else(|| tasks.of_change(given)), &found[..]) {
            (Some(task), _) | (_, &[task]) if prefix != work::PREFIX => Ok(task.clone()),
            (_, []) => reading::recall(&self.client, &prefix).await?.with_context(|| {
                format!("there is no task {given}; `hivebus task list --all` shows the latest")
            }),
            _ => {
                let ids: Vec<_> = found.iter().map(|task| &*task.id).collect();
                bail!("give more of the task's id; it could be {}", ids.join(", "))
            }
        }
    }

    /// Sends a word on a task, and returns what the task then is.
    async fn tell(&mut self, task: &Task, payload: &impl Payload) -> anyhow::Result<Task> {
        self.client.send(self.client.envelope(payload).in_thread(&task.id)).await?;
        self.view.catch_up().await?;
        self.find(&task.id).await
    }
}

/// A grant to send an order is not enough, and the order would be logged and ignored.
async fn check_maintainer(client: &Client) -> anyhow::Result<()> {
    let name = client.name();
    if name != OPERATOR && !client.agent(name).await?.roles.iter().any(|r| r == role::MAINTAINER) {
        bail!("only the operator or a maintainer may do this, and {name} is neither");
    }
    Ok(())
}

/// The operator's last policy, to check names against. It is quicker to read than the board.
async fn policy(client: &Client) -> anyhow::Result<Policy> {
    let filter = Filter { from: Some(OPERATOR.into()), ..Filter::types([SetPolicy::TYPE]) };
    let entry = client.tail(filter, 1).await?.0.pop().context(NO_FLEET)?;
    let SetPolicy { policy, .. } = entry.verify()?.payload()?;
    policy.parse().context("the policy in force is not understood; run `hivebus up` again")
}

/// Checks that `given` is one of the `names` of the policy's repositories or agents.
fn choose<'a>(
    what: &str,
    given: &str,
    names: impl Iterator<Item = &'a String>,
) -> anyhow::Result<String> {
    let names: Vec<_> = names.map(String::as_str).collect();
    match &names[..] {
        _ if names.contains(&given) => Ok(given.into()),
        [] => bail!("the fleet has no {what} at all; add one to hivebus.toml"),
        _ => bail!("the fleet has no {what} {given}; choose from: {}", names.join(", ")),
    }
}

async fn governor_runs(client: &Client) -> anyhow::Result<bool> {
    is_online(client, role::GOVERNOR).await
}

async fn is_online(client: &Client, role: &str) -> anyhow::Result<bool> {
    Ok(client.who(Who::Holding(role.into())).await?.iter().any(|holder| holder.online))
}

/// The person behind the operator's key, for the log.
fn person(client: &Client) -> Option<String> {
    (client.name() == OPERATOR).then(whoami::person)
}

fn age(time: Time) -> String {
    roughly(now().since(time))
}

/// Why something waits, and for how long, on one line.
fn reason(wait: &Wait) -> String {
    let left = wait.until.map(|until| format!(" (for {})", roughly(until.since(now()))));
    one_line(&wait.why) + &left.unwrap_or_default()
}

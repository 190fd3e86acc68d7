//! `pause`, `resume` and `freeze`.

use clap::Args;
use hivebus_board::Wait;
use hivebus_client::Client;
use hivebus_contracts::fleet::{self, Fleet, Scope};
use serde_json::json;

use super::{Access, check_maintainer, choose, person, policy};
use crate::flags::trimmed;
use crate::output::{Output, one_line};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Pause {
    /// Why, for whoever finds the fleet idle
    reason: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub(crate) struct Resume {
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub(crate) struct Freeze {
    /// End the freeze
    #[arg(long)]
    off: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
struct Target {
    /// Only this agent
    #[arg(long, value_name = "NAME", value_parser = trimmed, conflicts_with = "repo")]
    agent: Option<String>,
    /// Only this repository
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    repo: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Target {
    fn scope(&self) -> Scope {
        let (agent, repo) =
            (self.agent.clone().map(Scope::Agent), self.repo.clone().map(Scope::Repo));
        agent.or(repo).unwrap_or_default()
    }
}

async fn check_named(client: &Client, scope: &Scope) -> anyhow::Result<()> {
    match scope {
        Scope::Everything => {}
        Scope::Agent(name) => _ = choose("agent", name, policy(client).await?.agents.keys())?,
        Scope::Repo(name) => _ = choose("repository", name, policy(client).await?.repos.keys())?,
    }
    Ok(())
}

impl Pause {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (client, scope) = (self.target.access.connect().await?, self.target.scope());
        check_maintainer(&client).await?;
        check_named(&client, &scope).await?;
        let by = person(&client);
        let reason = match self.reason.join(" ").trim() {
            "" => format!("by {}", by.as_deref().unwrap_or(client.name())),
            given => given.into(),
        };
        let pause = fleet::Pause { reason, scope, by };
        let seq = client.publish(&pause).await?.seq;
        out.show(&json!({ "paused": pause.scope, "reason": pause.reason, "seq": seq }), || {
            let (scope, fix) = (&pause.scope, Wait::paused(&pause).fix.unwrap_or_default());
            format!("Paused {scope}: its turns halt, and nothing starts or merges until `{fix}`.")
        })?;
        Ok(Exit::Success)
    }
}

impl Resume {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (client, scope) = (self.target.access.connect().await?, self.target.scope());
        check_maintainer(&client).await?;
        let view = Fleet::view(&client).await?;
        let (ended, others): (Vec<_>, Vec<_>) =
            view.state().pauses().iter().partition(|pause| pause.scope == scope);
        if ended.is_empty() {
            check_named(&client, &scope).await?;
        }
        client.publish(&fleet::Resume { scope: scope.clone(), by: person(&client) }).await?;
        let resumed =
            json!({ "resumed": scope, "was_paused": !ended.is_empty(), "pauses": others });
        out.show(&resumed, || {
            let still = others.iter().map(|pause| Wait::paused(pause)).map(|wait| {
                one_line(&format!(
                    "But {}; `{}` ends that.",
                    wait.why,
                    wait.fix.unwrap_or_default()
                ))
            });
            // For an agent it also ends a backoff, and the wait for a sign-in.
            let done = match (ended.is_empty(), &scope) {
                (true, Scope::Everything | Scope::Repo(_)) => {
                    format!("There was no pause of {scope}.")
                }
                _ => format!("Resumed {scope}."),
            };
            [done].into_iter().chain(still).collect::<Vec<_>>().join("\n")
        })?;
        Ok(Exit::Success)
    }
}

impl Freeze {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (client, frozen) = (self.access.connect().await?, !self.off);
        check_maintainer(&client).await?;
        client.publish(&fleet::Freeze { frozen, by: person(&client) }).await?;
        out.show(&json!({ "frozen": frozen }), || {
            match frozen {
                true => "The watchdog only observes until `hivebus freeze --off`. Work goes on; `hivebus pause` stops it.",
                false => "The freeze is over.",
            }
            .into()
        })?;
        Ok(Exit::Success)
    }
}

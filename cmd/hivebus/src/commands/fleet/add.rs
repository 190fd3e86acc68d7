//! `task add`.

use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use hivebus_board::{Stage, TASK_BYTES};
use hivebus_client::now;
use hivebus_contracts::policy::Policy;
use hivebus_contracts::{role, work};
use hivebus_protocol::fresh_id;
use serde_json::json;

use super::{
    Access, Desk, NOT_RUNNING, choose, governor_runs, is_online, person, policy, reason, show,
};
use crate::flags::{trimmed, words_or_stdin};
use crate::output::Output;
use crate::{Exit, Outcome};

/// How long `--wait` gives the relay to open a finished task's change. It needs milliseconds.
const PROPOSING: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Add {
    /// What to do; its first line is the title [default: standard input]
    text: Vec<String>,
    /// The repository [default: the only one]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    repo: Option<String>,
    /// The one agent that may take it [default: any that is free]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    /// Wait until it is done or proposed, and fail if it needs a person or is called off
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    access: Access,
}

impl Add {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let text = words_or_stdin(&self.text, "the task's text")?;
        let client = self.access.connect().await?;
        let (repo, agent) = self.destination(&policy(&client).await?)?;
        let add = work::Add { repo, text, agent, by: person(&client), ..work::Add::default() };
        let id = work::id(&fresh_id(now()));
        let envelope = client.envelope(&add).in_thread(&id);
        ensure!(
            envelope.payload.text().len() <= TASK_BYTES,
            "a task takes at most {TASK_BYTES} bytes; put the rest in the repository, and point to it"
        );
        let receipt = client.send(envelope).await?;
        let running = governor_runs(&client).await?;
        if !running {
            tracing::warn!("{NOT_RUNNING}");
        }
        if self.wait {
            tracing::info!("Added {id}. Ctrl-C stops waiting, and leaves the task.");
            return see_through(self.access.open(client).await?, &id, out).await;
        }
        let added =
            json!({ "id": id, "repo": add.repo, "seq": receipt.seq, "fleet_running": running });
        out.show(&added, || {
            format!("Added {id} to {}. `hivebus task logs -f {id}` follows it.", add.repo)
        })?;
        Ok(Exit::Success)
    }

    fn destination(&self, policy: &Policy) -> anyhow::Result<(String, Option<String>)> {
        let names: Vec<_> = policy.repos.keys().map(String::as_str).collect();
        let repo = match (&self.repo, &names[..]) {
            (Some(given), _) => choose("repository", given, policy.repos.keys())?,
            (None, [only]) => (*only).into(),
            (None, []) => bail!("the fleet has no repository; add one to hivebus.toml"),
            (None, _) => bail!("give --repo, one of: {}", names.join(", ")),
        };
        let Some(given) = &self.agent else { return Ok((repo, None)) };
        let agent = choose("agent", given, policy.agents.keys())?;
        let rules = &policy.agents[&agent];
        ensure!(rules.works_on(&repo), "{agent} works only on: {}", rules.repos.join(", "));
        Ok((repo, Some(agent)))
    }
}

async fn see_through(mut desk: Desk, id: &str, out: Output) -> Outcome {
    let mut told = None;
    loop {
        let task = desk.find(id).await?;
        // The next command of a script is about the change, so that has to exist.
        if task.stage == Stage::Proposed
            && !desk.board().changes().any(|change| change.task.as_deref() == Some(id))
            && is_online(&desk.client, role::RELAY).await?
            && let Ok(changed) = tokio::time::timeout(PROPOSING, desk.view.changed()).await
        {
            changed?;
            continue;
        }
        if !matches!(task.stage, Stage::Queued | Stage::Running) {
            show::task(&desk, &task, out).await?;
            let well = matches!(task.stage, Stage::Done | Stage::Proposed);
            return Ok(if well { Exit::Success } else { Exit::Status(1) });
        }
        let wait = desk.board().wait(&task, now());
        let wait = wait.filter(|wait| wait.fix.is_some() || wait.until.is_some());
        if let Some(wait) = wait.filter(|wait| told.replace(wait.cause) != Some(wait.cause)) {
            tracing::info!("It waits: {}.", reason(&wait));
        }
        desk.view.changed().await?;
    }
}

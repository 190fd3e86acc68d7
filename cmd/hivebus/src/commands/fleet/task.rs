//! `task`, with `list`, `cancel` and `retry`.

use std::cmp::Reverse;

use anyhow::ensure;
use clap::{Args, Subcommand};
use hivebus_board::{Stage, Task};
use hivebus_client::now;
use hivebus_contracts::work::{Cancel, Retry};
use hivebus_screen::text::shorten;

use super::show::{self, Summary};
use super::{
    Access, NO_FLEET, NOT_RUNNING, add, age, check_maintainer, choose, governor_runs, logs, person,
    reason,
};
use crate::flags::trimmed;
use crate::output::{Output, Table};
use crate::{Exit, Outcome};

/// Ended tasks in a list that does not ask for all: enough to see what became of the last few.
const RECENT: usize = 5;

/// Rows in a list for people that does not ask for all.
const ROWS: usize = 50;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum TaskCommand {
    /// Give the fleet a task
    Add(add::Add),
    /// List the tasks, and why each waits
    List(List),
    /// Show a task, its attempts and its result
    Show(One),
    /// Print what a task's agent printed
    Logs(logs::Logs),
    /// Call a task off, and stop its agent
    Cancel(One),
    /// Queue a task again that is parked, cancelled, closed or cooling down
    Retry(One),
}

#[derive(Args)]
pub(crate) struct One {
    /// The task's id, or the start of it
    id: String,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct List {
    /// Only this repository's
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    repo: Option<String>,
    /// Only those that this agent has, had last or is to get
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    /// Every open task, and the last 500 that ended
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    access: Access,
}

impl TaskCommand {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Add(command) => return command.run(out).await,
            Self::List(command) => command.run(out).await?,
            Self::Show(One { id, access }) => {
                let desk = access.desk().await?;
                show::task(&desk, &desk.find(&id).await?, out).await?;
            }
            Self::Logs(command) => command.run(out).await?,
            Self::Cancel(command) => command.cancel(out).await?,
            Self::Retry(command) => command.retry(out).await?,
        }
        Ok(Exit::Success)
    }
}

impl One {
    async fn cancel(self, out: Output) -> anyhow::Result<()> {
        let mut desk = self.access.desk().await?;
        let mut task = desk.find(&self.id).await?;
        if !task.stage.has_ended() {
            if task.from != desk.client.name() {
                check_maintainer(&desk.client).await?;
            }
            task = desk.tell(&task, &Cancel { by: person(&desk.client) }).await?;
        }
        let Task { id, stage, .. } = &task;
        ensure!(*stage == Stage::Cancelled, "{id} is {stage}, so there is nothing to cancel");
        let stopping = if task.live().is_some() { ", and its agent is being stopped" } else { "" };
        Ok(out
            .show(&Summary::of(desk.board(), &task), || format!("{id} is cancelled{stopping}."))?)
    }

    async fn retry(self, out: Output) -> anyhow::Result<()> {
        let mut desk = self.access.desk().await?;
        let task = desk.find(&self.id).await?;
        let Task { id, stage, .. } = &task;
        ensure!(
            task.can_retry(now()),
            "{id} is {stage}; only a task that is parked, cancelled, closed or cooling down can be retried"
        );
        ensure!(desk.board().tasks().get(id).is_some(), "{id} ended too long ago; add it again");
        check_maintainer(&desk.client).await?;
        let task = desk.tell(&task, &Retry { by: person(&desk.client) }).await?;
        show::moved(&desk, &task, out).await
    }
}

impl List {
    async fn run(self, out: Output) -> anyhow::Result<()> {
        let desk = self.access.desk().await?;
        let (board, policy) = (desk.board(), desk.board().policy());
        let (repo, agent) = (self.repo.as_deref(), self.agent.as_deref());
        repo.map(|repo| choose("repository", repo, policy.repos.keys())).transpose()?;
        agent.map(|agent| choose("agent", agent, policy.agents.keys())).transpose()?;
        let wanted = |task: &&Task| {
            repo.is_none_or(|repo| task.repo == repo)
                && agent.is_none_or(|agent| show::agent_of(task) == Some(agent))
        };
        let (mut ended, mut open): (Vec<_>, Vec<_>) =
            board.tasks().iter().filter(wanted).partition(|task| task.stage.has_ended());
        open.sort_by_key(|task| (task.stage, task.entry.seq));
        ended.sort_by_key(|task| Reverse(task.touched));
        let (total, waiting) = (open.len() + ended.len(), !open.is_empty());
        if !self.all {
            ended.truncate(RECENT);
            open.truncate(if out.is_text() { ROWS } else { usize::MAX });
        }
        let tasks: Vec<_> =
            open.iter().chain(&ended).map(|task| Summary::of(board, task)).collect();
        let stalled = waiting && !governor_runs(&desk.client).await?;
        Ok(out.show(&tasks, || {
            let headings = ["TASK", "STATE", "REPO", "AGENT", "AGE", "TITLE", "DETAIL"];
            let mut text =
                Table::new(headings, tasks.iter().map(row)).or(match board.fleet().policy() {
                    Some(_) => "There are no tasks. `hivebus task add \"what to do\"` adds one.",
                    None => NO_FLEET,
                });
            if total > tasks.len() {
                text += &format!("And {} more, which --all shows.\n", total - tasks.len());
            }
            text + if stalled { NOT_RUNNING } else { "" }
        })?)
    }
}

fn row(task: &Summary) -> [String; 7] {
    let detail = task.waiting.as_ref().map(reason).or(task.step.map(Into::into));
    [
        task.id.into(),
        task.state.to_string(),
        task.repo.into(),
        task.agent.unwrap_or_default().into(),
        age(task.added_at),
        shorten(task.title, 40),
        shorten(detail.as_deref().unwrap_or(task.note), 80),
    ]
}

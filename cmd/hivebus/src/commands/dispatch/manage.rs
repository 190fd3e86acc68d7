//! `dispatch list`, `attach`, `cancel` and `fetch`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, Subcommand};
use hivebus_client::now;
use hivebus_contracts::task::Bytes;
use hivebus_protocol::Time;
use hivebus_ssh::{Record, Records, State};
use serde::Serialize;
use serde_json::json;

use super::follow::{self, Purpose};
use super::{dispatcher, show};
use crate::connect::Server;
use crate::output::{Output, Table, roughly};
use crate::{Exit, Outcome};

/// Ended tasks that `list` shows without `--all`.
const RECENT: usize = 20;

/// Letters of a command that fit in the table.
const COMMAND_LETTERS: usize = 48;

#[derive(Subcommand)]
pub(super) enum Manage {
    /// List the tasks that were dispatched from here
    List {
        /// Show every ended task, not only the last 20
        #[arg(long)]
        all: bool,
    },
    /// Show a task's output from the start, reconnecting if need be, and exit with its status
    Attach {
        #[command(flatten)]
        task: Task,
        /// Only reconnect, and carry its reports in the background
        #[arg(long, short)]
        detach: bool,
    },
    /// End a task's command and its whole process group
    Cancel {
        #[command(flatten)]
        task: Task,
        /// Only shut the task's key out, for a host that is gone
        #[arg(long)]
        abandon: bool,
    },
    /// Bring an ended task's commits into a checkout here, as a branch
    Fetch {
        #[command(flatten)]
        task: Task,
        /// The checkout
        #[arg(long, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
        /// The branch to make [default: hivebus/TASK]
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct Task {
    /// The task's id, the start of it, or its name on the bus
    task: String,
    #[command(flatten)]
    server: Server,
}

#[derive(Serialize)]
struct Row<'a> {
    task: &'a str,
    host: &'a str,
    agent: &'a str,
    thread: String,
    repo: &'a Option<Bytes>,
    command: &'a [Bytes],
    dispatched_at: Time,
    #[serde(flatten)]
    state: State,
}

impl Manage {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let records = super::records()?;
        let (Self::Attach { task, .. } | Self::Cancel { task, .. } | Self::Fetch { task, .. }) =
            &self
        else {
            return list(&records, matches!(self, Self::List { all: true }), out);
        };
        let record = records.find(&task.task)?;
        if follow::background_task().is_some() {
            return follow::in_background(&task.server, record, out).await;
        }
        let (id, dispatcher) = (record.id(), dispatcher(&task.server, record.sponsor()).await?);
        let needs_it_open = matches!(self, Self::Cancel { .. } | Self::Attach { detach: true, .. });
        ensure!(
            !(needs_it_open && record.has_ended()),
            "the task {id} has already ended; see `hivebus dispatch attach {id}`"
        );
        match self {
            Self::Cancel { abandon, .. } => {
                if !abandon {
                    dispatcher.cancel(&record).await?;
                    if records.find(id).is_ok() {
                        return follow::all(dispatcher, vec![record], Purpose::Cancel, out).await;
                    }
                }
                dispatcher.abandon(&record).await?;
                out.show(&json!({ "task": id, "event": "abandoned" }), || {
                    format!("The task {id} is closed.")
                })?;
            }
            Self::Fetch { repo, branch, .. } => {
                let branch = branch.unwrap_or_else(|| record.branch());
                let head = dispatcher.fetch(&record, &repo, &branch).await?;
                let fetched =
                    json!({ "task": id, "branch": head.as_ref().map(|_| &branch), "head": head });
                out.show(&fetched, || match &head {
                    Some(head) => format!("The branch {branch} is at {head:.10}."),
                    None => format!("The task {id} sent no commits."),
                })?;
            }
            Self::Attach { detach: true, .. } => {
                let unattended = records.state(&record) == State::Unattended;
                ensure!(unattended, "another process is carrying the task {id} already");
                return follow::detach(&[record]).await;
            }
            _ => return follow::all(dispatcher, vec![record], Purpose::Attach, out).await,
        }
        Ok(Exit::Success)
    }
}

fn list(records: &Records, all: bool, out: Output) -> Outcome {
    let tasks = records.all()?;
    let older = if all { 0 } else { tasks.len().saturating_sub(RECENT) };
    let shown =
        tasks.iter().enumerate().filter(|(place, record)| *place >= older || !record.has_ended());
    let rows: Vec<_> = shown.map(|(_, record)| Row::of(record, records.state(record))).collect();
    out.show(&json!({ "tasks": rows }), || {
        Table::new(
            ["TASK", "HOST", "STATE", "AGE", "AGENT", "COMMAND"],
            rows.iter().map(Row::cells),
        )
        .or("No tasks yet. Start one with `hivebus dispatch HOST -- COMMAND`.")
    })?;
    Ok(Exit::Success)
}

impl<'a> Row<'a> {
    fn of(record: &'a Record, state: State) -> Self {
        Self {
            task: record.id(),
            host: &record.destination.host,
            agent: record.guest(),
            thread: record.thread(),
            repo: &record.work().repo,
            command: &record.work().command,
            dispatched_at: record.dispatched,
            state,
        }
    }

    fn cells(&self) -> [String; 6] {
        let state = match &self.state {
            State::Active => "active".into(),
            State::Unattended => "unattended".into(),
            State::Ended { ending, exit_status } => show::ending(*ending, *exit_status),
            State::Failed { .. } => "failed".into(),
        };
        let words: Vec<_> = self.command.iter().map(Bytes::to_string).collect();
        let command = match self.repo {
            Some(repo) if words.is_empty() => format!("(answers for {repo})"),
            _ => format!("{:.COMMAND_LETTERS$}", words.join(" ")),
        };
        let age = roughly(now().since(self.dispatched_at));
        [self.task.into(), self.host.into(), state, age, self.agent.into(), command]
    }
}

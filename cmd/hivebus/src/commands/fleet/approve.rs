//! `approve` and `decide`: a person's word on what waits for one.

use anyhow::{bail, ensure};
use clap::Args;
use hivebus_board::{Stage, Task};
use hivebus_client::Client;
use hivebus_contracts::{change, tool, work};

use super::{Access, calls, check_maintainer, person, show};
use crate::commands::changes::Counter;
use crate::flags::words_or_stdin;
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Approve {
    /// What to approve, as `hivebus fleet` lists it; the start of an id is enough
    id: String,
    /// For a change: also accept what the sentinel flagged or could not scan
    #[arg(long)]
    lift: bool,
    /// For a change: wait until it has landed, or a gate refuses
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Decide {
    /// The task's id, or the start of it
    id: String,
    /// The direction that its next attempt gets [default: standard input]
    text: Vec<String>,
    #[command(flatten)]
    access: Access,
}

impl Approve {
    /// The id's prefix says what kind of thing is approved. With none, it is a task.
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        if self.id.starts_with(change::PREFIX) || self.id.contains('@') {
            return self.change(self.access.connect().await?, &self.id, out).await;
        }
        if self.id.trim().starts_with(tool::PREFIX) {
            return calls::decide(&self.access, &self.id, true, None, out).await;
        }
        self.task(out).await
    }

    async fn change(&self, client: Client, id: &str, out: Output) -> Outcome {
        Counter::at(client).await?.approve(Some(id), self.lift, self.wait, out).await
    }

    async fn task(&self, out: Output) -> Outcome {
        let mut desk = self.access.desk().await?;
        let task = desk.find(&self.id).await?;
        let Task { id, stage, .. } = &task;
        if *stage == Stage::Proposed {
            return self.change(desk.client, id, out).await;
        }
        if !stage.needs_person() {
            bail!("{id} is {stage}, and waits for no approval");
        }
        check_maintainer(&desk.client).await?;
        let approval = work::Decide { text: None, by: person(&desk.client) };
        let task = desk.tell(&task, &approval).await?;
        show::moved(&desk, &task, out).await?;
        Ok(Exit::Success)
    }
}

impl Decide {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let text = words_or_stdin(&self.text, "the direction")?;
        let limit = hivebus_board::DECISION_LETTERS;
        ensure!(text.chars().count() <= limit, "a direction takes at most {limit} letters");
        let mut desk = self.access.desk().await?;
        let task = desk.find(&self.id).await?;
        let Task { id, stage, .. } = &task;
        ensure!(!stage.has_ended(), "{id} is {stage}; retry it first, or add a new task");
        check_maintainer(&desk.client).await?;
        if *stage == Stage::Running {
            tracing::info!("The attempt that is under way does not get this; a later one would.");
        }
        let decision = work::Decide { text: Some(text), by: person(&desk.client) };
        let task = desk.tell(&task, &decision).await?;
        show::moved(&desk, &task, out).await?;
        Ok(Exit::Success)
    }
}

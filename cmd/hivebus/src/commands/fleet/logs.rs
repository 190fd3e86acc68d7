//! `task logs`.

use std::sync::Arc;

use anyhow::ensure;
use clap::Args;
use hivebus_board::{Stage, Task, reading};
use hivebus_client::now;
use hivebus_contracts::task::Output as Printed;
use hivebus_protocol::Entry;
use serde::Serialize;

use super::{Access, Desk, reason};
use crate::output::{self, Output};

#[derive(Args)]
pub(crate) struct Logs {
    /// The task's id, or the start of it
    id: String,
    /// Go on printing, through further attempts, until no agent has the task or is to get it
    #[arg(short, long)]
    follow: bool,
    /// Which attempt [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct Piece {
    attempt: u32,
    #[serde(flatten)]
    printed: Printed,
}

impl Logs {
    pub(super) async fn run(self, out: Output) -> anyhow::Result<()> {
        let mut desk = self.access.desk().await?;
        let task = desk.find(&self.id).await?;
        let (id, latest) = (&task.id, task.next_attempt() - 1);
        let known = self.attempt.is_none_or(|attempt| (1..=latest).contains(&attempt));
        ensure!(known, "{id} has no such attempt; it has had {latest}");
        if latest == 0 || (self.follow && task.live().is_none()) {
            let wait = desk.board().wait(&task, now());
            let why = wait.map_or_else(|| format!("it is {}", task.stage), |wait| reason(&wait));
            tracing::info!("No agent has {id}: {why}.");
        }
        let mut attempt = self.attempt.unwrap_or(latest.max(1));
        while self.print_attempt(&mut desk, id, attempt, out).await? {
            attempt += 1;
            tracing::info!("Attempt {attempt} begins.");
        }
        Ok(())
    }

    /// Returns whether there is a further attempt to follow.
    async fn print_attempt(
        &self,
        desk: &mut Desk,
        id: &str,
        attempt: u32,
        out: Output,
    ) -> anyhow::Result<bool> {
        let mut printed = desk.client.follow(reading::output_of(id, attempt), 0);
        loop {
            // The task first: whatever an attempt printed is in the log before its end is.
            let (task, entries) = (desk.find(id).await?, printed.read().await?);
            if !entries.is_empty() {
                print(desk, &task, attempt, &entries, out).await?;
                continue;
            }
            let (superseded, live) = (task.next_attempt() > attempt + 1, task.live().is_some());
            let more = self.attempt.is_none() && task.stage == Stage::Queued;
            if !self.follow || superseded || !(live || more) {
                return Ok(self.follow && superseded && self.attempt.is_none());
            }
            tokio::select! {
                entries = printed.wait() => print(desk, &task, attempt, &entries?, out).await?,
                changed = desk.view.changed() => changed?,
            }
        }
    }
}

async fn print(
    desk: &mut Desk,
    task: &Task,
    attempt: u32,
    entries: &[Arc<Entry>],
    out: Output,
) -> anyhow::Result<()> {
    // Whoever signed these may be newer than the view.
    desk.view.catch_up().await?;
    let task = desk.board().tasks().get(&task.id).unwrap_or(task);
    let assigned = task.attempts.iter().find(|known| known.number == attempt);
    let signed = entries.iter().filter_map(|entry| reading::output_in(entry, desk.view.registry()));
    let own = signed.filter(|(agent, _)| assigned.is_none_or(|assigned| assigned.agent == *agent));
    let pieces: Vec<_> = own.map(|(_, printed)| Piece { attempt, printed }).collect();
    if !out.is_text() {
        return Ok(out.stream(&pieces, |_| String::new())?);
    }
    let bytes: Vec<u8> = pieces.into_iter().flat_map(|piece| piece.printed.data.0).collect();
    Ok(output::plain(&output::harmless(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n")))?)
}

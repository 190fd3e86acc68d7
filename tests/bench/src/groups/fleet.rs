//! `ask --all` beside a loop of `git status` over the same worktrees.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process};
use crate::repo::Repo;
use crate::table::{Goal, Row};
use crate::timing::alternate;

/// A bus and one answerer for each of several worktrees, the first of which is dirty.
pub(super) struct Fleet {
    bus: Bus,
    pub(super) worktrees: Vec<Repo>,
    pub(super) processes: Vec<Process>,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let files = bench.size(5000, 300);
    let fleet = Fleet::start(bench, files)?;
    let look = |_| {
        let worktrees = fleet.worktrees.iter().enumerate();
        worktrees.map(|(n, worktree)| worktree.status((n == 0).then_some(" M"))).sum()
    };
    let pair = alternate(bench.size(40, 5), |_| fleet.ask_all(), look)?;
    let work = format!("`ask --all`, {} worktrees of {files} files", fleet.worktrees.len());
    Ok(vec![Row::times(work, "a loop of `git status`", &pair, Goal::Speed(10.0))])
}

impl Fleet {
    pub(super) fn start(bench: &Bench, files: usize) -> Result<Self> {
        let (repo, bus) = (Repo::create(bench, files)?, Bus::new(bench, "bus")?);
        let worktrees = (0..bench.size(20, 3)).map(|n| repo.worktree(&name(n)));
        let worktrees = worktrees.collect::<Result<Vec<_>>>()?;
        let mut processes = vec![bus.serve()?];
        for (n, worktree) in worktrees.iter().enumerate() {
            worktree.settle()?;
            processes.push(bus.answerer(&name(n), &worktree.dir)?);
        }
        worktrees[0].edit(true)?;
        bench.flush()?;
        Ok(Self { bus, worktrees, processes })
    }

    /// Times `ask --all`, to which every worktree must give the right, verified answer.
    pub(super) fn ask_all(&self) -> Result<Duration> {
        let ran = process::run(&mut self.bus.command("ask --agent asker --all"))?;
        let report = ran.json()?;
        let results = report["results"].as_array().context("no results")?;
        let right = results.iter().all(|result| {
            let (card, from) = (&result["answer"]["payload"], &result["recipient"]);
            result["response_status"] == "answered"
                && card["branch"] == *from
                && card["dirty"] == (*from == name(0))
        });
        ran.time_if(right && results.len() == self.worktrees.len())
    }
}

/// The name of a worktree, of its branch and of its answerer.
fn name(n: usize) -> String {
    format!("agent-{n}")
}

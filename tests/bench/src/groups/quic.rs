//! Whole `hivebus ask` processes between a hub and a machine that has joined it, on loopback.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process};
use crate::repo::Repo;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::alternate;

/// A hub and a joined machine, each with an answerer for one checkout.
pub(super) struct Link {
    hub: Bus,
    machine: Bus,
    repo: PathBuf,
    _running: [Process; 3],
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let repo = Repo::create(bench, bench.size(1000, 300))?;
    repo.settle()?;
    let link = Link::new(bench, &repo.dir)?;
    bench.flush()?;
    let pair = alternate(bench.size(200, 5), |_| link.ask_machine(), |_| link.ask_hub())?;
    let works = ["`ask` of an agent connected by QUIC", "`ask` from a joined machine"];
    let row = |(work, times): (_, crate::timing::Samples)| {
        Row::alone(work, Figure(times.median(), Unit::Seconds), Goal::None)
    };
    Ok(works.into_iter().zip(pair).map(row).collect())
}

impl Link {
    pub(super) fn new(bench: &Bench, repo: &Path) -> Result<Self> {
        let (hub, machine) = (Bus::new(bench, "hub")?, Bus::new(bench, "machine")?);
        let mut server = Process::start(&mut hub.command("serve --quic 127.0.0.1:0"))?;
        server.line_with("quic://")?;
        let invited = process::run(&mut hub.command("invite lab"))?.json()?;
        let invitation = invited["invitation"].as_str().context("no invitation")?;
        process::run(machine.command("join").arg(invitation))?;
        let _running = [machine.answerer("app", repo)?, hub.answerer("app", repo)?, server];
        Ok(Self { hub, machine, repo: repo.into(), _running })
    }

    /// Times a question from the hub to the machine's agent, which is connected already.
    pub(super) fn ask_machine(&self) -> Result<Duration> {
        self.ask(&self.hub, "lab/app")
    }

    /// Times a question the other way, which includes a QUIC handshake.
    fn ask_hub(&self) -> Result<Duration> {
        self.ask(&self.machine, "app")
    }

    fn ask(&self, from: &Bus, name: &str) -> Result<Duration> {
        let mut ask =
            from.command(&format!("ask --agent asker --to {name} --type repo_status --repo"));
        let ran = process::run(ask.arg(&self.repo))?;
        let report = ran.json()?;
        ran.time_if(
            report["response_status"] == "answered" && report["binding_level"] == "repo_id_only",
        )
    }
}

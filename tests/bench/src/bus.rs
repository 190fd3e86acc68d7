//! A hivebus bus in a process of its own, and the ways to reach it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use hivebus_client::{Client, Home, Identity, UnixSocket};
use hivebus_protocol::{Digest, SecretKey};
use serde_json::Value;

use crate::Bench;
use crate::process::{self, Process, run};

/// A window of rest that outlasts the pause before a bus indexes what it was sent.
pub(crate) const REST: Duration = Duration::from_millis(1500);

/// A home and the binary that serves it.
#[derive(Clone)]
pub(crate) struct Bus {
    program: PathBuf,
    pub(crate) home: Home,
}

impl Bus {
    /// A bus in the scratch folder `name`, not yet running.
    pub(crate) fn new(bench: &Bench, name: &str) -> Result<Self> {
        Ok(Self { program: bench.hivebus.clone(), home: Home::at(bench.dir(name)?) })
    }

    pub(crate) fn serve(&self) -> Result<Process> {
        let mut server = Process::start(&mut self.command("serve"))?;
        server.line_with("hivebus listening on")?;
        Ok(server)
    }

    /// `hivebus` with these space-separated arguments.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = process::command(&self.program, self.home.path());
        command.env("HIVEBUS_HOME", self.home.path()).args(arguments.split(' '));
        command
    }

    /// A library client, with its pins in memory.
    pub(crate) async fn connect(&self, name: &str) -> Result<Client> {
        Ok(Client::connect(UnixSocket(self.home.socket()), Identity::new(name, key(name))).await?)
    }

    /// Starts `hivebus answer` on a checkout.
    pub(crate) fn answerer(&self, name: &str, repo: &Path) -> Result<Process> {
        let mut answer = self.command(&format!("answer --agent {name} --repo"));
        let mut answerer = Process::start(answer.arg(repo))?;
        answerer.line_with("registered")?;
        Ok(answerer)
    }

    /// Times `hivebus ask`, and returns the card, which must be verified and bound to `repo`.
    pub(crate) fn ask(&self, name: &str, repo: &Path, kind: &str) -> Result<(Duration, Value)> {
        let mut ask = self.command(&format!("ask --agent asker --to {name} --type {kind} --repo"));
        let ran = run(ask.arg(repo))?;
        let mut report = ran.json()?;
        let bound =
            report["response_status"] == "answered" && report["binding_level"] == "git_dir_inode";
        Ok((ran.time_if(bound)?, report["answer"]["payload"].take()))
    }

    /// Times a `repo_status` question, whose answer must say `dirty`.
    pub(crate) fn ask_status(&self, name: &str, repo: &Path, dirty: bool) -> Result<Duration> {
        let (time, card) = self.ask(name, repo, "repo_status")?;
        ensure!(card["dirty"] == dirty, "dirty should be {dirty}: {card}");
        Ok(time)
    }
}

/// The same key for a name in every run, so that a kept log's names can be used again.
pub(crate) fn key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
}

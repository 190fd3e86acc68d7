//! `dispatch`, and what it runs at the far end.

mod console;
mod follow;
mod manage;
mod remote;
mod show;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::{Home, Transport};
use hivebus_contracts::task::Bytes;
use hivebus_ssh::{Destination, Dispatcher, Records, Work};

use self::console::Terminal;
use self::follow::Purpose;
pub(crate) use self::remote::Remote;
use crate::Outcome;
use crate::connect::Server;
use crate::output::Output;
use crate::whoami::Me;

/// Names the SSH configuration, for `--server ssh://` too.
const SSH_CONFIG: &str = "HIVEBUS_SSH_CONFIG";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Dispatch {
    #[command(subcommand)]
    manage: Option<manage::Manage>,
    /// Where to run: [USER@]HOST[:PORT], or an alias from your SSH configuration
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<String>,
    /// The program and its arguments, which no shell sees [default: only answer questions]
    #[arg(last = true)]
    command: Vec<OsString>,
    /// The checkout on the host to run in and answer for [default: run in the home folder]
    #[arg(long, value_name = "DIR", allow_hyphen_values = true)]
    repo: Option<PathBuf>,
    /// Refuse a checkout whose origin is not this URL
    #[arg(long, value_name = "URL", requires = "repo")]
    expect_remote: Option<String>,
    /// Run in a new worktree, on the branch hivebus/TASK
    #[arg(long, requires = "repo", requires = "command")]
    worktree: bool,
    /// Return once the task has started, and carry its reports in the background
    #[arg(long, short)]
    detach: bool,
    /// The SSH configuration to use instead of your own
    #[arg(short = 'F', long, value_name = "FILE", env = SSH_CONFIG)]
    ssh_config: Option<PathBuf>,
    /// Trust the key of a host that has none recorded. A changed key is still refused
    #[arg(long)]
    accept_new_host_key: bool,
    /// The hivebus to copy over, for a host of another platform [default: this one]
    #[arg(long, value_name = "FILE")]
    remote_binary: Option<PathBuf>,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Dispatch {
    pub(super) async fn run(mut self, out: Output) -> Outcome {
        if let Some(manage) = self.manage.take() {
            return manage.run(out).await;
        }
        if let Some(id) = follow::background_task() {
            let mut record = records()?.find(&id)?;
            record.destination.accept_new_host_key = self.accept_new_host_key;
            return follow::in_background(&self.server, record, out).await;
        }
        let (work, destinations) = (self.work()?, self.destinations()?);
        let dispatcher = dispatcher(&self.server, &self.me.name()).await?;
        let mut records = Vec::new();
        for destination in destinations {
            records.push(dispatcher.create(destination, work.clone()).await?);
        }
        match self.detach {
            true => follow::detach(&records).await,
            false => follow::all(dispatcher, records, Purpose::Run, out).await,
        }
    }

    fn work(&self) -> anyhow::Result<Work> {
        ensure!(
            self.repo.is_some() || !self.command.is_empty(),
            "give a command after --, or a checkout to answer for with --repo DIR"
        );
        let remote = self.expect_remote.as_deref().map(|url| {
            let remote = hivebus_protocol::ask::Remote::parse(url);
            remote.context("--expect-remote is not a URL that can be compared")
        });
        Ok(Work {
            command: self.command.iter().map(Bytes::of).collect(),
            repo: self.repo.as_ref().map(Bytes::of),
            expect_remote: remote.transpose()?.map(|remote| remote.to_string()),
            worktree: self.worktree,
        })
    }

    /// Paths are made absolute, since a later process may reconnect from another folder.
    fn destinations(&self) -> anyhow::Result<Vec<Destination>> {
        let existing = |path: &PathBuf| match path.as_os_str() == "none" {
            true => Ok(path.clone()),
            false => path.canonicalize().with_context(|| format!("cannot use {}", path.display())),
        };
        let how = Destination {
            host: String::new(),
            config: self.ssh_config.as_ref().map(existing).transpose()?,
            accept_new_host_key: self.accept_new_host_key,
            remote_binary: self.remote_binary.as_ref().map(existing).transpose()?,
        };
        let at = |host: &String| {
            let destination = Destination { host: host.clone(), ..how.clone() };
            Ok(destination.check().map(|()| destination)?)
        };
        self.hosts.iter().map(at).collect()
    }
}

/// The way to the bus at an `ssh://` URL.
pub(crate) fn transport(url: &str) -> anyhow::Result<Arc<dyn Transport>> {
    let config = std::env::var_os(SSH_CONFIG).filter(|file| !file.is_empty()).map(PathBuf::from);
    let how = Destination { config, ..Destination::default() };
    Ok(Arc::new(hivebus_ssh::Bus::at(url, how, Terminal::shared())?))
}

fn records() -> anyhow::Result<Records> {
    Ok(Records::of(&Home::from_env()?))
}

async fn dispatcher(server: &Server, name: &str) -> anyhow::Result<Dispatcher> {
    let (client, bus) = (server.connect(name).await?, server.address()?.transport());
    Ok(Dispatcher::new(client, bus, &Home::from_env()?, Terminal::shared()))
}

//! `ledger`: work orders, notes, blobs, project metadata and facts, from any machine on the bus.

mod context;
mod keeper;
mod orders;
mod text;
mod transfer;

use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};
use hivebus_contracts::ledger::{Change, Desk, Lookup, Reply};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

pub(super) use self::keeper::LedgerFlags;
use crate::connect::Server;
use crate::output::Output;
use crate::whoami::Me;
use crate::{Exit, Outcome};

/// How long a change is waited for. It covers an outside ledger's rate limit and a few timeouts.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Ledger {
    /// List work orders
    List(orders::List),
    /// Find work orders by their words
    Search(orders::Search),
    /// Show a work order and its notes
    Show(orders::One),
    /// Make a work order, unless an active one has its title
    Create(orders::Create),
    /// Change a work order's status, priority or sections
    Update(orders::Update),
    /// Add a note to a work order
    Note(orders::Note),
    /// Hold a work order for a time, so that nobody else works on it
    Claim(orders::Claim),
    /// Give up a claim
    Release(orders::One),
    /// Store, fetch and list a project's context blobs
    #[command(subcommand)]
    Blob(context::Blob),
    /// Show or set a project's metadata
    Project(context::Project),
    /// Record, list and retract what is known about a project
    #[command(subcommand)]
    Fact(context::Fact),
    /// Write the embedded ledger as JSON Lines, for keeping in git
    Export(transfer::Export),
    /// Merge an export into the embedded ledger
    Import(transfer::Import),
    /// Keep the ledger in this process, for a bus that runs with --no-ledger
    Serve(keeper::Serve),
}

// A person acts as the operator, and an agent under its own name.
#[derive(Args)]
struct Access {
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Ledger {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::List(command) => command.run(None, out).await,
            Self::Search(command) => command.run(out).await,
            Self::Show(command) => command.show(out).await,
            Self::Create(command) => command.run(out).await,
            Self::Update(command) => command.run(out).await,
            Self::Note(command) => command.run(out).await,
            Self::Claim(command) => command.run(out).await,
            Self::Release(command) => command.release(out).await,
            Self::Blob(command) => command.run(out).await,
            Self::Project(command) => command.run(out).await,
            Self::Fact(command) => command.run(out).await,
            Self::Export(command) => command.run(out).await,
            Self::Import(command) => command.run(out).await,
            Self::Serve(command) => command.run(out).await,
        }
    }
}

impl Access {
    async fn desk(&self) -> anyhow::Result<Desk> {
        Ok(Desk::find(&self.server.view(self.me.chosen()).await?).await?)
    }

    async fn look(&self, lookup: Lookup) -> anyhow::Result<Reply> {
        Ok(self.desk().await?.look(&lookup).await?)
    }

    /// Makes a change to one record, and prints that record.
    async fn change(&self, change: Change, out: Output) -> Outcome {
        let reply = wait_for(&self.desk().await?, &change).await?;
        let record = reply.records.first().context("the ledger's reply holds no record")?;
        out.show(record, || text::summary(record))?;
        Ok(Exit::Success)
    }
}

async fn wait_for(desk: &Desk, change: &Change) -> anyhow::Result<Reply> {
    let late = "the ledger has not replied yet; the change is logged and will be made, so do not repeat it";
    Ok(tokio::time::timeout(PATIENCE, desk.change(change)).await.ok().context(late)??)
}

fn pair(text: &str) -> anyhow::Result<(String, String)> {
    let split = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = split.context("write it as NAME=TEXT")?;
    Ok((name.trim().into(), value.trim().into()))
}

/// One of an enum's words, in any case.
fn word<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(&text.trim().to_lowercase()))
}

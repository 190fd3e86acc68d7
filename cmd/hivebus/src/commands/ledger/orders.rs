//! The commands on work orders.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_contracts::ledger::{Change, Edit, Lookup, NewWorkOrder, Reference, Selection};
use serde_json::json;

use super::{Access, pair, text};
use crate::flags::{Switch, positive_duration, trimmed, words_or_stdin};
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct List {
    /// Only this project's
    #[arg(long, value_parser = trimmed)]
    project: Option<String>,
    /// Only those with this status
    #[arg(long, value_parser = status)]
    status: Option<String>,
    /// Only those that are active and that nobody holds
    #[arg(long, switch())]
    unclaimed: bool,
    /// How many at most, up to 1000
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    /// How many to pass over first
    #[arg(long, value_name = "N", default_value = "0")]
    skip: usize,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Search {
    /// What to look for in titles, tags and sections
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    list: List,
}

#[derive(Args)]
pub(crate) struct One {
    /// The work order, as PROJECT/WO-7 or PROJECT/7
    #[arg(value_name = "WORK_ORDER", value_parser = reference)]
    which: Reference,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Create {
    /// The project; a new one needs no set-up
    #[arg(value_parser = trimmed)]
    project: String,
    /// What is to be done
    #[arg(required = true)]
    title: Vec<String>,
    /// From P0, the most urgent, to P3
    #[arg(long, default_value = "P2", value_parser = priority)]
    priority: String,
    /// A label; repeatable
    #[arg(long, value_parser = trimmed)]
    tag: Vec<String>,
    /// A part of its text, such as summary=...; repeatable
    #[arg(long, value_name = "NAME=TEXT", value_parser = pair)]
    section: Vec<(String, String)>,
    /// Make it even if an active work order has the same title
    #[arg(long, switch())]
    force: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Update {
    #[command(flatten)]
    one: One,
    /// open, in_progress, blocked, ready_to_land, done or cancelled
    #[arg(long, value_parser = status)]
    status: Option<String>,
    /// From P0, the most urgent, to P3
    #[arg(long, value_parser = priority)]
    priority: Option<String>,
    /// Set a section, or with no text remove it; repeatable
    #[arg(long, value_name = "NAME=TEXT", value_parser = pair)]
    section: Vec<(String, String)>,
    /// Change nothing unless it is still at this revision
    #[arg(long, value_name = "N")]
    if_rev: Option<u64>,
    /// Tell Workledger that it is closed without a commit
    #[arg(long, switch(), requires = "status")]
    no_code: bool,
}

#[derive(Args)]
pub(crate) struct Note {
    #[command(flatten)]
    one: One,
    /// The note [default: standard input]
    text: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Claim {
    #[command(flatten)]
    one: One,
    /// For how long; claim it again to extend that
    #[arg(long = "for", value_name = "DURATION", default_value = "30m", value_parser = positive_duration)]
    term: Duration,
}

impl List {
    pub(super) async fn run(self, words: Option<String>, out: Output) -> Outcome {
        let Self { project, status, unclaimed, limit, skip, access } = self;
        let selection = Selection { project, words, status, unclaimed, skip, limit: limit.get() };
        let reply = access.look(Lookup::WorkOrders(selection)).await?;
        let found = json!({ "work_orders": reply.records, "more": reply.more });
        out.show(&found, || text::work_orders(&reply, skip))?;
        Ok(Exit::Success)
    }
}

impl Search {
    pub(super) async fn run(self, out: Output) -> Outcome {
        self.list.run(Some(self.words.join(" ")), out).await
    }
}

impl One {
    pub(super) async fn show(self, out: Output) -> Outcome {
        let reply = self.access.look(Lookup::WorkOrder(self.which)).await?;
        let (order, notes) =
            reply.records.split_first().context("the work order is too large to show")?;
        let shown = json!({ "work_order": order, "notes": notes, "more": reply.more });
        out.show(&shown, || text::in_full(&reply))?;
        Ok(Exit::Success)
    }

    pub(super) async fn release(self, out: Output) -> Outcome {
        self.access.change(Change::Release(self.which), out).await
    }
}

impl Create {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let Self { project, title, priority, tag: tags, section, force, access } = self;
        let (title, sections) = (title.join(" ").trim().into(), section.into_iter().collect());
        let order = NewWorkOrder { project, title, priority, tags, sections };
        access.change(Change::Create { order, force }, out).await
    }
}

impl Update {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let Self { one, status, priority, section, if_rev, no_code } = self;
        ensure!(
            status.is_some() || priority.is_some() || !section.is_empty(),
            "say what to change, with --status, --priority or --section"
        );
        let sections = section.into_iter().collect();
        let edit = Edit { status, priority, sections, expected_rev: if_rev, no_code };
        one.access.change(Change::Update(one.which, edit), out).await
    }
}

impl Note {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let change = Change::Note(self.one.which, words_or_stdin(&self.text, "note")?);
        self.one.access.change(change, out).await
    }
}

impl Claim {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let minutes = self.term.as_millis().div_ceil(60_000).try_into().unwrap_or(u32::MAX);
        self.one.access.change(Change::Claim(self.one.which, minutes), out).await
    }
}

fn reference(text: &str) -> anyhow::Result<Reference> {
    let read = || {
        let (project, number) = text.trim().rsplit_once(['/', '#'])?;
        let id = number.to_uppercase().trim_start_matches("WO-").parse().ok()?;
        Some(Reference { project: project.into(), id })
    };
    read().context("write a project and a number, such as reports/WO-7")
}

fn priority(text: &str) -> anyhow::Result<String> {
    Ok(text.trim().to_uppercase())
}

fn status(text: &str) -> anyhow::Result<String> {
    Ok(text.trim().to_lowercase().replace(['-', ' '], "_"))
}

//! `thread`.

use std::collections::VecDeque;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use hivebus_client::now;
use hivebus_rules::status::is_closed;
use hivebus_threads::{Event, Listed, Status, Threads};
use serde_json::json;

use super::fetch::Fetch;
use super::report::Attach;
use super::{Target, events, redact, show};
use crate::connect::Server;
use crate::output::{Output, Table, one_line, roughly};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Subcommand, Debug)]
pub(crate) enum Thread {
    /// List the open threads, the newest first
    List(List),
    /// Show a thread, and what to do next
    Show(Show),
    /// Add evidence
    Attach(Attach),
    /// Save a piece of evidence
    Fetch(Fetch),
    /// End a thread, and call off its tasks
    Close(Close),
}

#[derive(Args, Debug)]
pub(crate) struct List {
    /// Those that have ended too
    #[arg(long)]
    all: bool,
    /// Only those with this status
    #[arg(long)]
    status: Option<Status>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    limit: usize,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args, Debug)]
pub(crate) struct Show {
    #[command(flatten)]
    target: Target,
    /// How many of its latest messages; `hivebus watch` prints them all
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: usize,
}

#[derive(Args, Debug)]
pub(crate) struct Close {
    #[command(flatten)]
    target: Target,
    /// How it ended [default: done if it is ready for work, else cancelled]
    #[arg(long, value_parser = PossibleValuesParser::new(["done", "cancelled", "failed"]).try_map(|word| word.parse::<Status>()))]
    status: Option<Status>,
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Thread {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::List(command) => command.run(out).await,
            Self::Show(command) => command.run(out).await,
            Self::Attach(command) => command.run(out).await,
            Self::Fetch(command) => command.run(out).await,
            Self::Close(command) => command.run(out).await,
        }
    }
}

impl List {
    async fn run(self, out: Output) -> Outcome {
        let wanted = |thread: &Listed| match self.status {
            Some(status) => thread.status == status,
            None => self.all || !is_closed(thread.status),
        };
        let bus = Threads::new(self.server.connect(&self.me.name()).await?);
        let mut threads = bus.list(self.limit.saturating_add(1), wanted).await?;
        let more = threads.len() > self.limit;
        threads.truncate(self.limit);
        out.show(&json!({"threads": threads, "more": more}), || {
            let row = |thread: &Listed| {
                [
                    thread.thread_id.clone(),
                    thread.status.to_string(),
                    roughly(now().since(thread.created_at)),
                    thread.work_order.as_ref().map(ToString::to_string).unwrap_or_default(),
                    thread.title.clone(),
                ]
            };
            let table =
                Table::new(["THREAD", "STATUS", "AGE", "WORK", "TITLE"], threads.iter().map(row));
            let table = table.or("No such threads. Open one with `hivebus report TITLE`.");
            table + if more { "There are more; raise --limit." } else { "" }
        })?;
        Ok(Exit::Success)
    }
}

impl Show {
    async fn run(self, out: Output) -> Outcome {
        let (thread, case) = self.target.connect().await?;
        let (mut watch, mut latest, mut count) = (thread.watch(0).await?, VecDeque::new(), 0);
        while let page = watch.read().await?
            && !page.is_empty()
        {
            for record in page.into_iter().filter(|it| matches!(it.event, Event::Posted(_))) {
                latest.push_back(record);
                latest.drain(..latest.len().saturating_sub(self.limit));
                count += 1;
            }
        }
        let envelopes = latest.iter().filter_map(|record| match &record.event {
            Event::Posted(posted) => Some(&posted.envelope),
            _ => None,
        });
        let shown = json!({
            "thread": case.thread,
            "opened_by": case.opened_by,
            "envelope_count": count,
            "envelopes": envelopes.collect::<Vec<_>>(),
            "open_question": case.open_question(now()),
            "diagnoses": case.proposals,
            "verified": case.verdict,
            "pending_promotions": case.attempts.values().collect::<Vec<_>>(),
            "work_orders": case.promoted.values().map(|done| &done.work_order).collect::<Vec<_>>(),
        });
        out.show(&shown, || {
            let earlier = (count > latest.len())
                .then(|| format!("({} earlier messages; raise --limit)", count - latest.len()));
            show::thread(
                &case,
                &Vec::from_iter(earlier.into_iter().chain(latest.iter().map(events::text))),
            )
        })?;
        Ok(Exit::Success)
    }
}

impl Close {
    async fn run(self, out: Output) -> Outcome {
        let mut reason = self.reason.unwrap_or_default();
        redact([&mut reason]);
        let (thread, _) = self.target.connect_with_authority().await?;
        let status = match self.status {
            Some(status) => thread.move_to(status, &reason).await.map(|_| status)?,
            None => thread.close(&reason).await?,
        };
        let shown = json!({"status": status, "thread_id": thread.id()});
        out.show(&shown, || format!("{} is {status}.", one_line(thread.id())))?;
        Ok(Exit::Success)
    }
}

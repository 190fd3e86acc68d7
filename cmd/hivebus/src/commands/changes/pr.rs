//! `pr`: the requests about a change.

use clap::{Args, Subcommand};
use hivebus_contracts::request::{self, Opinion};
use hivebus_rules::merge::{Change, Standing};

use super::open::Open;
use super::{Answered, Bus, Counter, is_id, show};
use crate::flags::{trimmed, words_or_stdin};
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Pr {
    /// Propose this checkout's commits, or bring its change up to date
    Open(Open),
    /// List the open changes, and what each waits for
    List {
        /// Also the last that landed or were closed
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        bus: Bus,
    },
    /// Show each gate of a change, and what would satisfy it
    Show(Which),
    /// Print what a change does, as a patch
    Diff(Which),
    /// Give a verdict on another's change
    Review(Review),
    /// As a maintainer, approve a change and ask for its merge
    Approve {
        #[command(flatten)]
        which: Which,
        /// Also accept what the sentinel flagged or could not scan
        #[arg(long)]
        lift: bool,
        /// Wait until it has landed, or a gate refuses
        #[arg(long)]
        wait: bool,
    },
    /// Ask for a change to be merged once every gate passes; exit 3 if one refuses
    Merge {
        #[command(flatten)]
        which: Which,
        /// Wait until it has landed, or a gate refuses
        #[arg(long)]
        wait: bool,
    },
    /// Keep a change from merging, whatever head it gets
    Hold(Reasoned),
    /// End a hold
    Release(Which),
    /// Give a change up
    Close(Reasoned),
}

#[derive(Args)]
pub(crate) struct Which {
    /// A change or its task; with @HEAD, only while that is its head [default: this task's or branch's]
    #[arg(value_name = "ID[@HEAD]", value_parser = trimmed)]
    change: Option<String>,
    #[command(flatten)]
    bus: Bus,
}

#[derive(Args)]
pub(crate) struct Reasoned {
    #[command(flatten)]
    which: Which,
    /// Why
    #[arg(long, value_name = "TEXT", value_parser = trimmed, default_value = "no reason was given")]
    reason: String,
}

#[derive(Args)]
pub(crate) struct Review {
    /// The change [default: the one that this task reviews], and then the reasons, or - for stdin
    #[arg(value_name = "[ID[@HEAD]] TEXT")]
    words: Vec<String>,
    #[command(flatten)]
    verdict: Verdict,
    #[command(flatten)]
    bus: Bus,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Verdict {
    /// It may merge
    #[arg(long)]
    approve: bool,
    /// It goes back to its author
    #[arg(long)]
    request_changes: bool,
    /// It should be closed
    #[arg(long)]
    reject: bool,
    /// A person has to judge it
    #[arg(long)]
    needs_human: bool,
}

impl Pr {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Open(open) => open.run(out).await,
            Self::List { all, bus } => show::list(&bus.open().await?, all, out),
            Self::Show(which) => {
                let (counter, change) = which.find().await?;
                show::one(&counter, &change, out)
            }
            Self::Diff(which) => {
                let (counter, change) = which.find().await?;
                show::diff(&counter, &change, out).await
            }
            Self::Review(review) => review.run(out).await,
            Self::Approve { which, lift, wait } => {
                which.bus.open().await?.approve(which.change.as_deref(), lift, wait, out).await
            }
            Self::Merge { which, wait } => {
                let (mut counter, change) = which.find().await?;
                let merge = request::Merge { subject: change.subject().clone(), by: None };
                let answered = counter.ask_about(change.id(), &merge).await?;
                counter.follow(&change, answered, wait, out).await
            }
            Self::Hold(Reasoned { which, reason }) => {
                let (mut counter, change) = which.find().await?;
                counter.ask_about(change.id(), &request::Hold { reason, by: None }).await?.show(out)
            }
            Self::Release(which) => {
                let (mut counter, change) = which.find().await?;
                let release = request::Release { subject: change.subject().clone(), by: None };
                counter.ask_about(change.id(), &release).await?.show(out)
            }
            Self::Close(Reasoned { which, reason }) => {
                let (mut counter, change) = which.find().await?;
                counter
                    .ask_about(change.id(), &request::Close { reason, by: None })
                    .await?
                    .show(out)
            }
        }
    }
}

impl Which {
    async fn find(&self) -> anyhow::Result<(Counter, Change)> {
        let counter = self.bus.open().await?;
        let change = counter.find(self.change.as_deref()).await?;
        Ok((counter, change))
    }
}

impl Review {
    async fn run(mut self, out: Output) -> Outcome {
        let named = self.words.first().is_some_and(|word| is_id(word));
        let which = Which { change: named.then(|| self.words.remove(0)), bus: self.bus };
        let verdict = match self.verdict {
            Verdict { approve: true, .. } => Opinion::Approve,
            Verdict { request_changes: true, .. } => Opinion::RequestChanges,
            Verdict { reject: true, .. } => Opinion::Reject,
            Verdict { .. } => Opinion::NeedsHuman,
        };
        let text = match self.words.is_empty() {
            true => String::new(),
            false => words_or_stdin(&self.words, "review")?,
        };
        let (mut counter, change) = which.find().await?;
        let review = request::Review { subject: change.subject().clone(), verdict, text, by: None };
        counter.ask_about(change.id(), &review).await?.show(out)
    }
}

impl Counter {
    /// Approves a change. A flag is never lifted unless `lift` says so.
    pub(in crate::commands) async fn approve(
        mut self,
        which: Option<&str>,
        lift: bool,
        wait: bool,
        out: Output,
    ) -> Outcome {
        let change = self.find(which).await?;
        let (id, subject) = (change.id(), change.subject().clone());
        if change.flag().is_some() && change.end.is_none() {
            if !lift {
                // As when the scan comes just after the approval, this is a verdict and no error.
                crate::secrets::complain(&format!(
                    "Refused: the sentinel has not cleared {id}; read why with `hivebus pr show \
                     {id}`, and to accept that run `hivebus approve {} --lift`",
                    change.pinned()
                ));
                return Ok(Exit::Unverified);
            }
            let lift = request::Lift { subject: subject.clone(), by: None };
            let lifted = self.ask_about(id, &lift).await?;
            if lifted.is_refusal() {
                return lifted.show(out);
            }
        }
        let answered = self.ask_about(id, &request::Approve { subject, by: None }).await?;
        if wait { self.follow(&change, answered, wait, out).await } else { answered.show(out) }
    }

    /// Shows the answer to a request for a merge, or with `wait` how the change ends or is stopped.
    async fn follow(
        mut self,
        asked: &Change,
        answered: Answered,
        wait: bool,
        out: Output,
    ) -> Outcome {
        loop {
            let change = self.changes().get(asked.id()).unwrap_or(asked);
            let landed = change.landed().is_some();
            let refused =
                self.changes().judge(change).unmet().any(|it| it.state == Standing::Refused);
            let moved = change.subject() != asked.subject();
            let stopped = (refused || moved) && !landed && !change.is_merging();
            if !wait || answered.is_refusal() {
                let exit = answered.show(out)?;
                return Ok(if stopped { Exit::Unverified } else { exit });
            }
            if landed || stopped {
                show::one(&self, change, out)?;
                return Ok(Exit::verified(landed));
            }
            self.view.changed().await?;
        }
    }
}

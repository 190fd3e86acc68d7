//! The commands. Each module has its flags, its wiring and its output.

mod answer;
mod ask;
mod audit;
mod conformance;
mod demo;
pub(crate) mod dispatch;
mod http;
mod inbox;
mod intake;
mod keys;
mod ledger;
mod live;
mod log;
pub(crate) mod machines;
mod orders;
mod recovery;
mod rooms;
mod say;
mod serve;
mod setup;
mod version;
mod who;

use clap::Subcommand;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::Outcome;
use crate::output::Output;

// Only the chosen command's flags are built, which is a good part of a quick command's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Ask agents about their checkouts, and verify the answers
    Ask(Box<ask::Ask>),
    /// Answer questions about a checkout
    Answer(Box<answer::Answer>),
    /// List the agents on the bus
    Who(who::Who),
    /// Send a message to agents or rooms
    Say(say::Say),
    /// Show unread mail
    Inbox(inbox::Inbox),
    /// Wait for mail
    Listen(inbox::Listen),
    /// Show what became of a message
    Status(say::Status),
    /// Join, leave, list and restrict rooms
    #[command(subcommand)]
    Room(rooms::Room),
    /// Append a typed event for participants
    Publish(say::Publish),
    /// Track work orders, notes, context and facts
    #[command(subcommand)]
    Ledger(ledger::Ledger),
    /// Read and search the log
    Log(log::Log),
    /// Export the log, or verify it
    #[command(subcommand)]
    Audit(audit::Audit),
    /// List, rotate and release keys
    #[command(subcommand)]
    Key(keys::Key),
    /// List, add and forget pinned keys
    #[command(subcommand)]
    Pin(keys::Pin),
    /// Give an agent a role
    Grant(orders::Grant),
    /// Take a role away, or shut a key out
    Revoke(orders::Revoke),
    /// Give or forward the operator's order
    #[command(subcommand)]
    Order(orders::Order),
    /// Set how long finished messages are kept
    Retention(orders::Retention),
    /// Replace a lost operator key
    #[command(subcommand)]
    Operator(recovery::Operator),
    /// Connect Claude Code, Codex and Gemini CLI to the bus
    Init(setup::Init),
    /// Check the set-up, and say how to fix each fault
    Doctor(setup::Doctor),
    /// Serve a coding agent's tools over stdio
    Mcp(live::Mcp),
    /// Report a coding agent's state, and announce its mail
    Hook(live::Hook),
    /// Run a command on other machines, and get signed reports
    Dispatch(Box<dispatch::Dispatch>),
    /// The far end of dispatch and of ssh://
    #[command(hide = true)]
    Remote(dispatch::Remote),
    /// Let another machine join this bus, once
    Invite(machines::Invite),
    /// Make another machine's bus the default here
    Join(machines::Join),
    /// Report a problem, with evidence whose secrets are redacted
    Report(Box<intake::Report>),
    /// List, show, add to and close threads
    #[command(subcommand)]
    Thread(intake::Thread),
    /// Ask or answer a question in a thread
    Clarify(intake::Clarify),
    /// Propose a thread's diagnosis
    Diagnose(intake::Diagnose),
    /// Sign that another's diagnosis holds
    Verify(intake::Verify),
    /// Turn a verified diagnosis into a work order
    Promote(intake::Promote),
    /// Print what a fresh session needs to take up a promoted thread
    Recover(intake::Recover),
    /// Follow a thread's events
    Watch(intake::Watch),
    /// Print the contract of threads, as JSON
    Spec,
    /// Print an example thread that can be replayed, as JSON
    SampleCase,
    /// Run the bus in the foreground
    Serve(serve::Serve),
    /// Stop the bus
    Stop(serve::Stop),
    /// Create, list and revoke tokens for HTTP callers
    #[command(subcommand)]
    Token(http::Token),
    /// Check any implementation of the v0 protocol
    #[command(subcommand)]
    Conformance(conformance::Conformance),
    /// Copy the database, also while the bus runs
    Backup(recovery::Backup),
    /// Go back to a backup
    Restore(recovery::Restore),
    /// Show a verified answer and two rejected ones, in a temporary folder
    Demo,
    /// Print the version
    Version(version::Version),
}

impl Command {
    /// Only the bus has enough to do for more than one thread.
    pub(crate) fn runtime(&self) -> Builder {
        match self {
            Self::Serve(_) => serve::runtime(),
            _ => Builder::new_current_thread(),
        }
    }

    pub(crate) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Ask(command) => command.run(out).await,
            Self::Answer(command) => command.run(out).await,
            Self::Who(command) => command.run(out).await,
            Self::Say(command) => command.run(out).await,
            Self::Inbox(command) => command.run(out).await,
            Self::Listen(command) => command.run(out).await,
            Self::Status(command) => command.run(out).await,
            Self::Room(command) => command.run(out).await,
            Self::Publish(command) => command.run(out).await,
            Self::Ledger(command) => command.run(out).await,
            Self::Log(command) => command.run(out).await,
            Self::Audit(command) => command.run(out).await,
            Self::Key(command) => command.run(out).await,
            Self::Pin(command) => command.run(out),
            Self::Grant(command) => command.run(out).await,
            Self::Revoke(command) => command.run(out).await,
            Self::Order(command) => command.run(out).await,
            Self::Retention(command) => command.run(out).await,
            Self::Operator(command) => command.run(out),
            Self::Init(command) => command.run(out).await,
            Self::Doctor(command) => command.run(out).await,
            Self::Mcp(command) => command.run(out).await,
            Self::Hook(command) => command.run(),
            Self::Dispatch(command) => command.run(out).await,
            Self::Remote(command) => command.run(out).await,
            Self::Invite(command) => command.run(out).await,
            Self::Join(command) => command.run(out).await,
            Self::Report(command) => command.run(out).await,
            Self::Thread(command) => command.run(out).await,
            Self::Clarify(command) => command.run(out).await,
            Self::Diagnose(command) => command.run(out).await,
            Self::Verify(command) => command.run(out).await,
            Self::Promote(command) => command.run(out).await,
            Self::Recover(command) => command.run(out).await,
            Self::Watch(command) => command.run(out).await,
            Self::Spec => intake::spec(),
            Self::SampleCase => intake::sample_case(),
            Self::Serve(command) => command.run().await,
            Self::Stop(command) => command.run(out).await,
            Self::Token(command) => command.run(out),
            Self::Conformance(command) => command.run(out).await,
            Self::Backup(command) => command.run(out).await,
            Self::Restore(command) => command.run(out),
            Self::Demo => demo::run().await,
            Self::Version(command) => command.run(out),
        }
    }
}

/// Catches SIGINT and SIGTERM from now on. The future ends at the first.
fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

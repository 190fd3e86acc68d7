//! The commands. Each module has its flags, its wiring and its output.

mod answer;
mod ask;
mod audit;
mod changes;
pub(crate) mod confined;
mod conformance;
mod custody;
mod dashboard;
mod demo;
pub(crate) mod dispatch;
mod fleet;
mod http;
mod inbox;
mod intake;
mod keys;
mod ledger;
mod link;
mod live;
mod log;
pub(crate) mod machines;
pub(crate) mod manual;
mod orders;
mod recovery;
mod rooms;
mod say;
mod screen;
mod sentinel;
mod serve;
mod setup;
mod token;
mod up;
mod version;
mod who;

use std::pin::Pin;

use clap::Subcommand;
use hivebus_contracts::is_default;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::Outcome;
use crate::output::Output;

// Only the chosen command's flags are built, which is a good part of a quick command's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    #[command(flatten)]
    Everyday(Everyday),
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
    /// Propose, review, hold and merge changes
    #[command(subcommand)]
    Pr(changes::Pr),
    /// Open and comment on issues, through the relay
    #[command(subcommand)]
    Issue(changes::Issue),
    /// Export the proof of a merge, or verify it
    #[command(subcommand)]
    Evidence(changes::Evidence),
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
    /// Keep the operator key in ssh-agent, or replace a lost one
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
    /// The first process in a sandbox
    #[command(hide = true)]
    Forwarder,
    /// The hook that asks a worker whether a tool call may go ahead
    #[command(hide = true)]
    Permit(confined::Permit),
    /// Let another machine join this bus, once
    Invite(machines::Invite),
    /// Make another machine's bus the default here
    Join(machines::Join),
    /// Link this bus to others through NATS JetStream
    Link(Box<link::Link>),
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
    /// Start the fleet that hivebus.toml describes
    Up(up::Up),
    /// Show who is doing what, the spend, and what needs a person
    Fleet(fleet::Fleet),
    /// Add, list, show, follow, cancel and retry the fleet's tasks
    #[command(subcommand)]
    Task(fleet::TaskCommand),
    /// Release what waits for a person
    Approve(fleet::Approve),
    /// Refuse a tool call that waits for a person
    Deny(fleet::Deny),
    /// Give a task a direction, and release it
    Decide(fleet::Decide),
    /// Halt the fleet, an agent or a repository
    Pause(fleet::Pause),
    /// End a pause
    Resume(fleet::Resume),
    /// Keep the watchdog from restarting or pausing agents
    Freeze(fleet::Freeze),
    /// Run one of the fleet's participants, on any machine
    Run(up::Run),
    /// Give a name the roles of one of the fleet's participants
    Appoint(up::Appoint),
    /// Show the policy in force, or put a new one in force
    Policy(up::Policy),
    /// Let a repository's tasks reach a host
    Allow(up::Allow),
    /// Find injections, dangerous commands and secrets in a text
    Screen(screen::Screen),
    /// Serve a web page that shows and steers the fleet
    Dashboard(dashboard::Dashboard),
    /// Run the bus in the foreground
    Serve(serve::Serve),
    /// Stop the bus
    Stop(serve::Stop),
    /// Create, list and revoke tokens for HTTP callers
    #[command(subcommand)]
    Token(token::Token),
    /// Check any implementation of the v0 protocol
    #[command(subcommand)]
    Conformance(conformance::Conformance),
    /// Find what weakens a project in a change
    #[command(subcommand)]
    Sentinel(sentinel::Sentinel),
    /// Copy the database, also while the bus runs
    Backup(recovery::Backup),
    /// Go back to a backup
    Restore(recovery::Restore),
    /// Show a verified answer and two rejected ones, in a temporary folder
    Demo(demo::Demo),
    /// Print the reference of all commands
    Manual(manual::Manual),
    /// Print a shell's completion script
    Completion(manual::Completion),
    /// Print the version
    Version(version::Version),
}

// These are parsed without building the list of all the others.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Everyday {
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
}

impl Everyday {
    fn run(self, out: Output) -> Running {
        match self {
            Self::Ask(command) => boxed(move || command.run(out)),
            Self::Answer(command) => boxed(move || command.run(out)),
            Self::Who(command) => boxed(move || command.run(out)),
            Self::Say(command) => boxed(move || command.run(out)),
            Self::Inbox(command) => boxed(move || command.run(out)),
            Self::Listen(command) => boxed(move || command.run(out)),
        }
    }
}

impl Command {
    /// Whether nobody is there to reword a message that is refused, so that it would stall.
    pub(crate) fn is_unattended(&self) -> bool {
        matches!(self, Self::Link(_) | Self::Run(_) | Self::Serve(_))
    }

    /// Only the bus has enough to do for more than one thread.
    pub(crate) fn runtime(&self) -> Builder {
        match self {
            Self::Serve(_) => serve::runtime(),
            _ => Builder::new_current_thread(),
        }
    }

    pub(crate) fn run(self, out: Output) -> Running {
        match self {
            Self::Everyday(command) => command.run(out),
            Self::Status(command) => boxed(move || command.run(out)),
            Self::Room(command) => boxed(move || command.run(out)),
            Self::Publish(command) => boxed(move || command.run(out)),
            Self::Ledger(command) => boxed(move || command.run(out)),
            Self::Pr(command) => boxed(move || command.run(out)),
            Self::Issue(command) => boxed(move || command.run(out)),
            Self::Evidence(command) => boxed(move || command.run(out)),
            Self::Log(command) => boxed(move || command.run(out)),
            Self::Audit(command) => boxed(move || command.run(out)),
            Self::Key(command) => boxed(move || command.run(out)),
            Self::Pin(command) => boxed(async move || command.run(out)),
            Self::Grant(command) => boxed(move || command.run(out)),
            Self::Revoke(command) => boxed(move || command.run(out)),
            Self::Order(command) => boxed(move || command.run(out)),
            Self::Retention(command) => boxed(move || command.run(out)),
            Self::Operator(command) => boxed(async move || command.run(out)),
            Self::Init(command) => boxed(move || command.run(out)),
            Self::Doctor(command) => boxed(move || command.run(out)),
            Self::Mcp(command) => boxed(move || command.run(out)),
            Self::Hook(command) => boxed(async move || command.run()),
            Self::Dispatch(command) => boxed(move || command.run(out)),
            Self::Remote(command) => boxed(move || command.run(out)),
            Self::Forwarder => boxed(async || confined::forwarder()),
            Self::Permit(command) => boxed(async move || command.run()),
            Self::Invite(command) => boxed(move || command.run(out)),
            Self::Join(command) => boxed(move || command.run(out)),
            Self::Link(command) => boxed(move || command.run(out)),
            Self::Report(command) => boxed(move || command.run(out)),
            Self::Thread(command) => boxed(move || command.run(out)),
            Self::Clarify(command) => boxed(move || command.run(out)),
            Self::Diagnose(command) => boxed(move || command.run(out)),
            Self::Verify(command) => boxed(move || command.run(out)),
            Self::Promote(command) => boxed(move || command.run(out)),
            Self::Recover(command) => boxed(move || command.run(out)),
            Self::Watch(command) => boxed(move || command.run(out)),
            Self::Spec => boxed(async move || intake::spec()),
            Self::SampleCase => boxed(async move || intake::sample_case()),
            Self::Up(command) => boxed(move || command.run(out)),
            Self::Fleet(command) => boxed(move || command.run(out)),
            Self::Task(command) => boxed(move || command.run(out)),
            Self::Approve(command) => boxed(move || command.run(out)),
            Self::Deny(command) => boxed(move || command.run(out)),
            Self::Decide(command) => boxed(move || command.run(out)),
            Self::Pause(command) => boxed(move || command.run(out)),
            Self::Resume(command) => boxed(move || command.run(out)),
            Self::Freeze(command) => boxed(move || command.run(out)),
            Self::Run(command) => boxed(move || command.run(out)),
            Self::Appoint(command) => boxed(move || command.run(out)),
            Self::Policy(command) => boxed(move || command.run(out)),
            Self::Allow(command) => boxed(move || command.run(out)),
            Self::Screen(command) => boxed(async move || command.run(out)),
            Self::Dashboard(command) => boxed(move || command.run(out)),
            Self::Serve(command) => boxed(move || command.run()),
            Self::Stop(command) => boxed(move || command.run(out)),
            Self::Token(command) => boxed(async move || command.run(out)),
            Self::Conformance(command) => boxed(move || command.run(out)),
            Self::Sentinel(command) => boxed(async move || command.run(out)),
            Self::Backup(command) => boxed(move || command.run(out)),
            Self::Restore(command) => boxed(async move || command.run(out)),
            Self::Demo(command) => boxed(move || command.run()),
            Self::Manual(command) => boxed(async move || command.run()),
            Self::Completion(command) => boxed(async move || command.run()),
            Self::Version(command) => boxed(async move || command.run(out)),
        }
    }
}

/// A command under way.
type Running = Pin<Box<dyn Future<Output = Outcome>>>;

/// Out of line, or every command would start by touching as much stack as the largest needs.
#[inline(never)]
fn boxed(run: impl AsyncFnOnce() -> Outcome + 'static) -> Running {
    Box::pin(async { run().await })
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

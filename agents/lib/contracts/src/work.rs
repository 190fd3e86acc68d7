//! The fleet's tasks. Each is a thread, whose id is the task's.
//!
//! A task is [`Add`]ed, and then has attempts, numbered from 1. The governor [`Assign`]s each to an
//! agent. That agent's worker takes the task's [`lease`] and sends, under its fence, one [`Claim`],
//! any [`Pulse`] and [`Usage`], and one [`Finished`]. What the agent prints goes, as `task.output`,
//! into the [`attempt_thread`].

use std::fmt;

use hivebus_protocol::Digest;
use serde::{Deserialize, Serialize};

use crate::change::Subject;
use crate::commits::Commits;
use crate::is_default;
use crate::policy::{Mode, Period};

/// What every task's id starts with.
pub const PREFIX: &str = "t-";

/// The id of the task that `seed` stands for. The same seed gives the same task.
pub fn id(seed: &str) -> String {
    format!("{PREFIX}{:.12}", Digest::of(seed.as_bytes()))
}

/// The resource that the holder of a task leases.
pub fn lease(task: &str) -> String {
    format!("work:{task}")
}

/// The thread that one attempt's guest and output are in.
pub fn attempt_thread(task: &str, attempt: u32) -> String {
    format!("{task}.{attempt}")
}

/// A new task. One that no maintainer, governor or relay signed waits for approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Add {
    /// The repository, as the policy names it.
    pub repo: String,
    /// What to do, in the signer's words. The first line is the title.
    pub text: String,
    /// What others wrote. The worker screens and frames it.
    #[serde(skip_serializing_if = "is_default")]
    pub quoted: Vec<Quoted>,
    /// The one agent that may take it.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Where it came from.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// Why it waits for approval, whoever signed it.
    #[serde(skip_serializing_if = "is_default")]
    pub held: Option<String>,
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Text from outside the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quoted {
    /// What it is, such as `issue 12 by ann`.
    pub source: String,
    /// The text, unchanged.
    pub text: String,
}

/// Where a task came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Someone asked for it.
    #[default]
    Request,
    /// An agent's schedule.
    Schedule,
    /// A work order in the ledger.
    WorkOrder {
        /// The ledger's project.
        project: String,
        /// The order's number in it.
        id: u64,
    },
    /// The issue with this number on the repository's forge.
    Issue(u64),
    /// A change needs a review. The agent gives its verdict with `hivebus pr review`.
    Review {
        /// What is to be reviewed.
        subject: Subject,
        /// Its commits.
        commits: Commits,
        /// The agent that wrote it, and so may not review it.
        author: Option<String>,
    },
}

/// The governor gives an attempt to an agent. It holds all that the worker needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assign {
    /// Which attempt. Only the first assignment of each counts.
    pub attempt: u32,
    /// Whose it is.
    pub agent: String,
    /// What the agent may do.
    pub mode: Mode,
    /// The policy under which it was given.
    pub policy: Digest,
    /// The task.
    pub task: Add,
    /// What earlier attempts left, to go on from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resume: Option<Commits>,
    /// What people decided about the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decisions: Vec<String>,
    /// Why it came back: failed checks, or a review. The worker screens and frames it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub feedback: Vec<Quoted>,
    /// How long the turn may last.
    pub ceiling: Period,
    /// What is left of the budget's tokens. The worker halts the turn there, governor or not.
    pub tokens_left: Option<u64>,
    /// The same in millionths of a dollar.
    pub micros_left: Option<u64>,
}

/// A worker holds the task's lease, and has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Which attempt.
    pub attempt: u32,
    /// The lease's generation.
    pub generation: u64,
}

/// What a worker sees of its agent. It is sent when the phase changes, and at each probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    /// Which attempt.
    pub attempt: u32,
    /// What the attempt is at.
    pub phase: Phase,
    /// Bytes that the command has written so far.
    pub output_bytes: u64,
    /// Processor time that it and all its descendants have used.
    pub cpu_millis: u64,
    /// Bytes that have passed its proxy.
    pub network_bytes: u64,
    /// Whether a request that it sent through the proxy still waits for its reply.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_reply: bool,
    /// The last step that a known CLI reported, for people.
    #[serde(skip_serializing_if = "is_default")]
    pub step: String,
    /// The files that it has changed so far, as far as is known.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<String>,
}

/// What an attempt is at. It never comes from free text that the agent printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Cloning, and running the repository's set-up command.
    #[default]
    SettingUp,
    /// The agent's command runs.
    Working,
    /// A tool call waits for a person.
    AwaitingPerson,
    /// The CLI reported that it is not signed in.
    NeedsSignIn,
}

/// What an attempt has spent so far. Each report replaces the last, so none is counted twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Which attempt.
    pub attempt: u32,
    /// The total so far.
    pub spend: Spend,
}

/// Tokens and money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// Every token in and out, cached ones too.
    pub tokens: u64,
    /// Millionths of a dollar, where the CLI says or the policy gives a price.
    pub micros: u64,
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    /// Which attempt.
    pub attempt: u32,
    /// Why it ended.
    pub ending: Ending,
    /// The agent's last words, or what went wrong, for people.
    pub summary: String,
    /// What it spent in all. A command that reports nothing has none: it is unmetered.
    pub spend: Option<Spend>,
    /// All that the task has committed, earlier attempts' too.
    pub commits: Option<Commits>,
}

/// Why an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The command succeeded.
    Done,
    /// It, or the set-up, failed or could not start.
    Failed,
    /// The CLI is not signed in. Trying again would not help.
    NeedsSignIn,
    /// The screen stopped it: an injection came in, or the canary or a secret was going out.
    Blocked,
    /// It ran into the turn ceiling.
    Ceiling,
    /// A pause, a [`Stop`], a [`Restart`], the budget or the worker's own shutdown halted it.
    Halted,
    /// The worker died, and found what was left when it started again.
    Lost,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeedsSignIn => f.write_str("needs sign in"),
            _ => self.serialize(f),
        }
    }
}

/// The governor ends an attempt. For one that it could not give out, this parks the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// Which attempt.
    pub attempt: u32,
    /// Why, for people.
    pub reason: String,
}

/// The watchdog ends an attempt that is hung or dead. The task is tried again after the backoff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    /// Which attempt.
    pub attempt: u32,
    /// Why, for people.
    pub reason: String,
    /// How long its agent gets no work.
    pub backoff: Period,
}

/// What the reviewer command made of a running attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trajectory {
    /// Which attempt.
    pub attempt: u32,
    /// The verdict.
    pub course: Course,
    /// The reviewer's reason, or why there is no verdict.
    pub reason: String,
}

/// Whether an agent is doing what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    /// It is.
    Kept,
    /// The reviewer cannot tell.
    Doubtful,
    /// It is not.
    Divergent,
    /// The reviewer failed, or its reply could not be read.
    Unreviewed,
}

/// Ends a task for good. A maintainer may, and whoever added it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cancel {
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Queues a task again that failed, was cancelled or is cooling down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retry {
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Releases a task that waits for a person.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decide {
    /// The direction that its next attempt gets. Without one, this is a plain approval.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// A worker has started or is stopping, or its agent's fitness has changed. It is in no thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readiness {
    /// Why it takes no work, if it does not: no sandbox, no such program, or it is stopping.
    pub unable: Option<String>,
}

impl Readiness {
    /// The reason that a worker gives as it ends.
    pub const STOPPED: &str = "its worker has stopped";
}

payloads! {
    Add = "work.add",
    Assign = "work.assign" by GOVERNOR,
    Claim = "work.claim" by WORKER,
    Pulse = "work.pulse" by WORKER,
    Usage = "work.usage" by WORKER,
    Finished = "work.result" by WORKER,
    Stop = "work.stop" by GOVERNOR,
    Restart = "watchdog.restart" by WATCHDOG,
    Trajectory = "watchdog.trajectory" by WATCHDOG,
    Cancel = "work.cancel",
    Retry = "work.retry" by MAINTAINER,
    Decide = "work.decide" by MAINTAINER,
    Readiness = "worker.ready" by WORKER,
}

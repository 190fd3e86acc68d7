//! Gathers evidence of a problem, redacts its secrets, and opens a thread.
//!
//! Every text and every byte passes the [`Screen`] in this process, so a secret that it knows
//! never reaches the bus.
//!
//! ```no_run
//! use hivebus_collector::{Assignees, Collector, Sources};
//! use hivebus_threads::{Report, Threads};
//!
//! # async fn run(client: hivebus_client::Client) -> Result<(), hivebus_collector::Error> {
//! let sources = Sources { commands: vec!["make test".into()], ..Sources::default() };
//! let collector = Collector::new(Default::default(), |_| {});
//! let report = Report::new("The tests fail");
//! let filed = collector.report(&Threads::new(client), report, Assignees::default(), sources).await?;
//! println!("{}", filed.thread_id);
//! # Ok(()) }
//! ```

mod attachment;
mod checkout;
mod collector;
mod command;
mod error;

use std::path::PathBuf;

#[cfg(doc)]
use hivebus_screen::Screen;
use hivebus_screen::Tally;
use hivebus_threads::Artifact;
use serde::Serialize;

pub use self::collector::{Collector, plain_name};
pub use self::command::{Limits, Ran};
pub use self::error::Error;

/// The capability to which a report's task goes by default.
pub const TRIAGE: &str = "triage";

/// Where evidence comes from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Files, where `-` is standard input. They must exist before the commands run, and are read after.
    pub files: Vec<PathBuf>,
    /// Command lines for `sh`, which run one after another.
    pub commands: Vec<String>,
    /// What each command may use.
    pub limits: Limits,
    /// The checkout to describe.
    pub repo: Repo,
    /// Whether to take compressed files, in which no secret can be found.
    pub allow_compressed: bool,
}

/// Which checkout's state is evidence.
#[derive(Clone, Debug, Default)]
pub enum Repo {
    /// None's.
    #[default]
    None,
    /// The one that holds this path, if one does.
    IfAny(PathBuf),
    /// The one that holds this path.
    At(PathBuf),
}

/// Who is offered the task of investigating.
#[derive(Clone, Debug)]
pub enum Assignees {
    /// These workers.
    Names(Vec<String>),
    /// The workers with this capability.
    Capability(String),
}

/// What the collector is doing. Every text here is redacted.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// It has started this command.
    Running(&'a str),
    /// It has started to send a file.
    Sending {
        /// The file's name.
        name: &'a str,
        /// Its size, unless it is a pipe.
        size_bytes: Option<u64>,
    },
    /// It has read this much of that file.
    Sent(u64),
}

/// What was stored.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Filed {
    /// The thread.
    pub thread_id: String,
    /// The task of investigating, if the thread is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_message_id: Option<String>,
    /// The evidence that was added.
    pub evidence: Vec<Artifact>,
    /// How each command ended.
    pub commands: Vec<Ran>,
    /// The secrets that were taken out.
    #[serde(serialize_with = "counts")]
    pub redactions: Tally,
}

impl Default for Assignees {
    fn default() -> Self {
        Self::Capability(TRIAGE.into())
    }
}

fn counts<S: serde::Serializer>(tally: &Tally, to: S) -> Result<S::Ok, S::Error> {
    tally.0.serialize(to)
}

//! The groups of rows. Each sets up what it needs, so it can run alone.

mod ask;
mod dashboard;
mod files;
mod fleet;
mod governor;
mod http;
mod idle;
mod library;
mod link;
mod live;
mod merge;
mod quic;
mod remote;
mod sandbox;
pub(crate) mod say;
mod scale;
mod screening;
mod sentinel;
mod sweep;
mod threads;
mod throughput;

use anyhow::Result;

use crate::Bench;
use crate::table::Row;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Group {
    /// repo_status beside git status
    Ask,
    /// changed_files and file_provenance beside git
    Files,
    /// ask --all beside a loop of git status
    Fleet,
    /// say to listen beside hcom
    Say,
    /// A hook beside /bin/true, and mail between two MCP servers
    Live,
    /// The library's question and answer beside Redis Streams
    Library,
    /// Many senders, and peak memory, beside NATS JetStream
    Throughput,
    /// Commands on a large, crowded bus beside an empty one
    Scale,
    /// A task until its claim, a pause until its effect, and a restart, with a long queue
    Governor,
    /// The dashboard in Chromium, with a large log and many agents
    Dashboard,
    /// What a resting bus and its answerers use
    Idle,
    /// The HTTP routes
    Http,
    /// A long thread beside a short one, a very large artifact, and the search for secrets
    Threads,
    /// Screening of ordinary, non-ASCII and hostile text
    Screening,
    /// What the sandbox adds to the start of a command
    Sandbox,
    /// ask and dispatch across machines beside ssh
    Remote,
    /// Commands across a QUIC link
    Quic,
    /// sentinel check beside git diff
    Sentinel,
    /// Two buses linked through NATS JetStream
    Link,
    /// A merge on plain git, and verifying evidence
    Merge,
    /// Every command, tool, hook and route, in a world of ten times the usual size beside a small one
    Sweep,
}

impl Group {
    pub(crate) fn run(self, bench: &Bench) -> Result<Vec<Row>> {
        // Deleting the last group's files leaves work for the disk.
        bench.flush()?;
        match self {
            Self::Ask => ask::run(bench),
            Self::Files => files::run(bench),
            Self::Fleet => fleet::run(bench),
            Self::Say => say::run(bench),
            Self::Live => live::run(bench),
            Self::Library => library::run(bench),
            Self::Throughput => throughput::run(bench),
            Self::Scale => scale::run(bench),
            Self::Governor => governor::run(bench),
            Self::Dashboard => dashboard::run(bench),
            Self::Idle => idle::run(bench),
            Self::Http => http::run(bench),
            Self::Threads => threads::run(bench),
            Self::Screening => screening::run(bench),
            Self::Sandbox => sandbox::run(bench),
            Self::Remote => remote::run(bench),
            Self::Quic => quic::run(bench),
            Self::Sentinel => sentinel::run(bench),
            Self::Link => link::run(bench),
            Self::Merge => merge::run(bench),
            Self::Sweep => sweep::run(bench),
        }
    }
}

//! What participants state about a proposed change. Each change is a thread, whose id is the change's.
//!
//! Every statement names its [`Subject`], so a new head, target or policy voids it.

use hivebus_protocol::{Digest, PublicKey};
use serde::{Deserialize, Serialize};

use crate::commits::Commits;
use crate::is_default;
use crate::work::Quoted;

/// What every change's id starts with.
pub const PREFIX: &str = "c-";

/// The id of the change that `seed` stands for. A task's change has the task's id as its seed.
pub fn id(seed: &str) -> String {
    format!("{PREFIX}{:.12}", Digest::of(seed.as_bytes()))
}

/// Exactly what a statement is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// The repository, as the policy names it.
    pub repo: String,
    /// The change's id.
    pub change: String,
    /// Its newest commit, in full.
    pub head: String,
    /// The branch that it is to land on.
    pub target: String,
    /// The hash of the policy in force.
    pub policy: Digest,
}

/// The relay puts a change up for judgement, and does so again whenever its subject changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposed {
    /// What is proposed.
    pub subject: Subject,
    /// Its commits.
    pub commits: Commits,
    /// The author's title.
    pub title: String,
    /// The author's description.
    pub body: String,
    /// Who wrote it.
    pub author: Author,
    /// The task that it does, which counts as its linked issue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<String>,
}

/// Who wrote a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// A name on the bus, or a login on the forge.
    pub name: String,
    /// The key that asked for it to be proposed.
    pub key: PublicKey,
    /// The policy's agent, if it was one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
}

/// The sentinel's verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// What was scanned.
    pub subject: Subject,
    /// The merge base that it was compared with, unless none was found.
    pub base: Option<String>,
    /// The verdict.
    pub verdict: Verdict,
    /// What was found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: Vec<Finding>,
    /// What could not be scanned, and why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unscanned: Vec<String>,
    /// The intent tier, from 0 to 3, as the change itself shows it.
    pub tier: u8,
    /// The paths that it touches which the policy keeps for a person to merge.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved: Vec<String>,
    /// Whether each of its commits is signed off by its author.
    pub signed_off: bool,
}

/// What the sentinel makes of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// All that matters was read, and no rule fired.
    Clear,
    /// A rule fired.
    Flagged,
    /// No rule fired, but something that matters could not be read.
    CouldNotScan,
}

/// One rule, firing in one place. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// The rule.
    pub rule: String,
    /// The file.
    pub path: String,
    /// The line, from 1, if it is about one.
    pub line: Option<u32>,
    /// What is wrong, for people.
    pub summary: String,
}

/// The governor's word on whether a change may merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eligible {
    /// Which.
    pub subject: Subject,
    /// Why not, if not. A later statement replaces an earlier one.
    pub unless: Option<String>,
}

/// The relay sends a change back to its task, once for each head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Returned {
    /// Which.
    pub subject: Subject,
    /// Why, in a line.
    pub reason: String,
    /// The failing checks' output, the conflict, or what reviewers asked for.
    pub feedback: Vec<Quoted>,
}

/// The forge bridge saw a change land.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    /// Which.
    pub subject: Subject,
    /// The commit that the branch moved to.
    pub commit: String,
    /// That commit's tree.
    pub tree: String,
    /// The branch that moved.
    pub target: String,
    /// How that differs from what was judged, if it does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discrepancy: Option<String>,
}

/// The relay gives a change up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closed {
    /// Why, for people.
    pub reason: String,
}

payloads! {
    Proposed = "change.proposed" by RELAY,
    Scan = "change.scan" by SENTINEL,
    Eligible = "change.eligible" by GOVERNOR,
    Returned = "change.returned" by RELAY,
    Landed = "change.landed" by FORGE,
    Closed = "change.closed" by RELAY,
}

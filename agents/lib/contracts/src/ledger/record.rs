//! What a ledger holds. Unknown fields are refused, so that an import cannot drop any unseen.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

use super::{Cause, Failure, Reference};

/// The statuses of a work order. An outside ledger may have more.
pub mod status {
    /// Where every work order starts.
    pub const OPEN: &str = "open";
    /// The statuses after which nobody works on it.
    pub const FINISHED: [&str; 2] = ["done", "cancelled"];
    /// All that the embedded ledger has.
    pub const ALL: [&str; 6] =
        [OPEN, "in_progress", "blocked", "ready_to_land", FINISHED[0], FINISHED[1]];
}

/// One thing in the ledger, and one line of an export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
pub enum Record {
    /// A project's metadata.
    Project(Project),
    /// A work order.
    WorkOrder(WorkOrder),
    /// A note on one.
    Note(Note),
    /// A context blob.
    Blob(Blob),
    /// A fact.
    Fact(Fact),
}

/// A piece of tracked work. What an outside ledger does not tell is left empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkOrder {
    /// Its project.
    pub project: String,
    /// Its number there, from 1.
    pub id: u64,
    /// Rises with each change.
    pub rev: u64,
    /// One line.
    pub title: String,
    /// One of [`status`].
    pub status: String,
    /// `P0` to `P3`.
    pub priority: String,
    /// Labels.
    pub tags: Vec<String>,
    /// Its text, by heading.
    pub sections: BTreeMap<String, String>,
    /// Who last claimed it and has not released it. See [`holder`](Self::holder).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_by: Option<String>,
    /// When that claim runs out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_expires_at: Option<Time>,
    /// Who asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// When.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// When it last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// Creating again under this key finds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// Where people can see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// Words added to a work order. A note never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Note {
    /// The work order's project.
    pub project: String,
    /// The work order's number.
    pub work_order: u64,
    /// Its own number.
    pub id: u64,
    /// The words.
    pub content: String,
    /// Whose they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// When they were added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// Adding again under this key finds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

/// Context that a project's agents share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blob {
    /// Its project.
    pub project: String,
    /// Its name there, which may hold `/`.
    pub key: String,
    /// Rises with each change.
    pub rev: u64,
    /// What it holds.
    pub content: Content,
}

/// Bytes, kept readable where they are text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// UTF-8.
    Text(String),
    /// Anything.
    Base64(String),
}

/// What is noted of a project, such as its repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Its name.
    pub project: String,
    /// Rises with each change.
    pub rev: u64,
    /// The entries.
    pub meta: BTreeMap<String, String>,
}

/// Something known about a project. It is its author's word, and nothing has verified it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    /// Its project.
    pub project: String,
    /// Made from its kind and text, so that two ledgers agree on it.
    pub id: String,
    /// Rises with each change.
    pub rev: u64,
    /// What sort of knowledge it is.
    pub kind: FactKind,
    /// The statement.
    pub text: String,
    /// Where it can be checked.
    pub source: String,
    /// How sure its author is.
    pub confidence: Certainty,
    /// Who last recorded or retracted it.
    pub recorded_by: String,
    /// When.
    pub recorded_at: Time,
    /// Whether it no longer holds. It is kept, so that an older export cannot bring it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retracted: bool,
}

/// What sort of knowledge a [`Fact`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FactKind {
    /// Something that was chosen.
    Decision,
    /// Something that must hold.
    Constraint,
    /// How things are done here.
    Convention,
    /// A mistake that is easy to make.
    Pitfall,
    /// Something that was seen.
    Observation,
}

/// How sure the author of a [`Fact`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// A guess.
    Low,
    /// Likely.
    Medium,
    /// Checked.
    High,
}

impl Record {
    /// The project that it belongs to.
    pub fn project(&self) -> &str {
        match self {
            Self::Project(Project { project, .. })
            | Self::WorkOrder(WorkOrder { project, .. })
            | Self::Note(Note { project, .. })
            | Self::Blob(Blob { project, .. })
            | Self::Fact(Fact { project, .. }) => project,
        }
    }

    /// Its revision. Of two versions of a record, the higher is the later.
    pub fn rev(&self) -> u64 {
        match self {
            Self::Project(Project { rev, .. })
            | Self::WorkOrder(WorkOrder { rev, .. })
            | Self::Blob(Blob { rev, .. })
            | Self::Fact(Fact { rev, .. }) => *rev,
            Self::Note(_) => 1,
        }
    }
}

impl WorkOrder {
    /// Its project and number.
    pub fn reference(&self) -> Reference {
        Reference { project: self.project.clone(), id: self.id }
    }

    /// Whether there is still work to do.
    pub fn is_active(&self) -> bool {
        !status::FINISHED.contains(&self.status.as_str())
    }

    /// Whose claim is in force at `now`.
    pub fn holder(&self, now: Time) -> Option<&str> {
        self.claimed_by.as_deref().filter(|_| self.lease_expires_at.is_none_or(|end| now < end))
    }
}

impl Content {
    /// Text where that is no longer than base64, once it is escaped for the bus.
    pub fn of(bytes: &[u8]) -> Self {
        let encoded = BASE64_STANDARD.encode(bytes);
        let fits = |text: &&str| {
            hivebus_protocol::json::compact(text).len() <= encoded.len().max(super::BLOB_BYTES)
        };
        str::from_utf8(bytes)
            .ok()
            .filter(fits)
            .map_or(Self::Base64(encoded), |t| Self::Text(t.into()))
    }

    /// The bytes.
    pub fn bytes(&self) -> Result<Vec<u8>, Failure> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::Base64(encoded) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|error| Cause::Invalid.because(format!("a blob is not base64: {error}"))),
        }
    }
}

/// Names the record, for messages.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let project = self.project();
        match self {
            Self::Project(_) => write!(f, "the metadata of {project}"),
            Self::WorkOrder(order) => write!(f, "work order {}", order.reference()),
            Self::Note(note) => write!(f, "note {} on {project}/WO-{}", note.id, note.work_order),
            Self::Blob(blob) => write!(f, "the blob {} of {project}", blob.key),
            Self::Fact(fact) => write!(f, "fact {} of {project}", fact.id),
        }
    }
}

words!(FactKind, Certainty);

//! The work ledger, as others see it on the bus.
//!
//! Any name but a task's guest may put a [`Lookup`] to it, as a question. A [`Change`] is an event,
//! so it takes a grant. Either way the [`Reply`] holds [`Record`]s, and [`Desk`] does the asking.

mod desk;
mod record;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hivebus_protocol::Payload;
use serde::{Deserialize, Serialize};

pub use self::desk::Desk;
pub use self::record::{
    Blob, Certainty, Content, Fact, FactKind, Note, Project, Record, WorkOrder, status,
};

/// The question type under which a [`Lookup`] travels, as JSON in the question's text.
pub const LOOKUP: &str = "ledger_lookup";

/// Bytes of JSON in a record, a change or a reply's records: half of what an envelope holds.
pub const RECORD_BYTES: usize = 512 << 10;

/// Bytes in a blob. In base64 it still fits in a record.
pub const BLOB_BYTES: usize = 256 << 10;

/// Bytes in a project's name or a blob's key. They are indexed, and go into URLs.
const NAME_BYTES: usize = 256;

/// Checks a project's name or a blob's key: one line, with no part that a URL's path would drop.
pub fn check_name(what: &str, name: &str) -> Result<(), Failure> {
    let sound = name.len() <= NAME_BYTES
        && name.trim() == name
        && !name.contains(char::is_control)
        && name.split('/').all(|part| !["", ".", ".."].contains(&part));
    Cause::Invalid.unless(sound, || {
        format!(
            "{what} must be one line of 1 to {NAME_BYTES} bytes, with no space at either end and \
             no empty, . or .. part between slashes"
        )
    })
}

/// Something to read from the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lookup {
    /// Work orders.
    WorkOrders(Selection),
    /// One work order, and then its notes.
    WorkOrder(Reference),
    /// One blob.
    Blob {
        /// Its project.
        project: String,
        /// Its key.
        key: String,
    },
    /// The keys of this project's blobs.
    BlobKeys(String),
    /// This project's metadata.
    Project(String),
    /// Facts that are not retracted, the most certain and then the newest first.
    Facts(FactSelection),
}

/// Names one work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// Its project.
    pub project: String,
    /// Its number there.
    pub id: u64,
}

/// Which work orders to read: the best matches first, or without words in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Only this project's.
    pub project: Option<String>,
    /// Only those with these words in their title, tags or sections.
    pub words: Option<String>,
    /// Only those with this status.
    pub status: Option<String>,
    /// Only those that are active and that nobody holds.
    pub unclaimed: bool,
    /// How many to pass over.
    pub skip: usize,
    /// How many at most.
    pub limit: usize,
}

/// Which facts to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FactSelection {
    /// Whose.
    pub project: String,
    /// Only those with these words.
    pub words: Option<String>,
    /// Only this kind.
    pub kind: Option<FactKind>,
    /// Only those that are at least this certain.
    pub confidence: Option<Certainty>,
    /// How many at most.
    pub limit: usize,
}

/// Something to write to the ledger. Address it to the ledger's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Makes a work order, unless an active one has its title.
    Create {
        /// What it says.
        order: NewWorkOrder,
        /// Whether to make it even then.
        force: bool,
    },
    /// Edits a work order.
    Update(Reference, Edit),
    /// Adds these words to a work order's notes.
    Note(Reference, String),
    /// Holds a work order for the sender, for this many minutes from now.
    Claim(Reference, u32),
    /// Gives up the hold on a work order.
    Release(Reference),
    /// Stores a blob, replacing any under its key.
    Blob {
        /// Its project.
        project: String,
        /// Its key.
        key: String,
        /// What it holds.
        content: Content,
    },
    /// Sets these entries of a project's metadata. An empty value removes its entry.
    Project(String, BTreeMap<String, String>),
    /// Records a fact. One with the same kind and text gets this source and confidence.
    Fact(NewFact),
    /// Retracts a fact.
    Retract {
        /// Its project.
        project: String,
        /// Its id.
        id: String,
    },
    /// Merges exported records in: all of them, or none.
    Import(Vec<Record>),
}

impl Payload for Change {
    const TYPE: &str = "ledger.change";
}

/// What a work order starts with, in the order that Workledger is sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewWorkOrder {
    /// Its project.
    pub project: String,
    /// One line.
    pub title: String,
    /// `P0` to `P3`.
    pub priority: String,
    /// Labels.
    pub tags: Vec<String>,
    /// Its text, by heading.
    pub sections: BTreeMap<String, String>,
}

/// The parts of a work order to change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edit {
    /// A new [`status`].
    pub status: Option<String>,
    /// A new priority.
    pub priority: Option<String>,
    /// Sections to set. Empty text removes one.
    pub sections: BTreeMap<String, String>,
    /// The edit is refused unless the work order is at this revision.
    pub expected_rev: Option<u64>,
    /// Tells Workledger that the work is closed without a commit.
    pub no_code: bool,
}

/// What a fact starts with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewFact {
    /// Its project.
    pub project: String,
    /// What sort of knowledge it is.
    pub kind: FactKind,
    /// The statement.
    pub text: String,
    /// Where it can be checked: a file, commit, thread or URL.
    pub source: String,
    /// How sure its author is.
    pub confidence: Certainty,
}

/// The ledger's answer to a [`Lookup`], and as an event its word on a change.
///
/// The events hold every record as it was written, so the log holds the whole embedded ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The outside ledger's URL, or `None` for the embedded one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside: Option<String>,
    /// What was found or written.
    pub records: Vec<Record>,
    /// For [`Lookup::BlobKeys`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Whether the limit, or [`RECORD_BYTES`], cut the list short.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
    /// Why nothing was found or written, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

impl Reply {
    /// The message id of the one that holds the work order for the promotion in this entry.
    pub fn id_for_promotion(promotion: u64) -> String {
        format!("promotion-{promotion}-written")
    }
}

impl Payload for Reply {
    const TYPE: &str = "ledger.changed";
    const ROLE: Option<&str> = Some(crate::role::LEDGER);
}

/// Why the ledger did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The cause, for programs.
    pub cause: Cause,
    /// The cause and the next step, for people.
    pub message: String,
    /// How long the ledger asked to be left alone.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

/// The cause of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The request breaks a rule.
    Invalid,
    /// There is no such record.
    NotFound,
    /// Another's claim, a later revision or a record of the same name is in the way.
    Conflict,
    /// The ledger will not or cannot do this.
    Refused,
    /// The ledger gave no usable reply. A change may or may not have been made.
    Unavailable,
}

impl Cause {
    /// A failure with this cause.
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { cause: self, message: message.to_string(), retry_after: None }
    }

    /// Fails with this cause unless the condition holds.
    pub fn unless<T: ToString>(
        self,
        holds: bool,
        message: impl FnOnce() -> T,
    ) -> Result<(), Failure> {
        if holds { Ok(()) } else { Err(self.because(message())) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/WO-{}", self.project, self.id)
    }
}

//! The relay's orders to the forge bridge, and what the bridge states.
//!
//! The bridge keeps a view of `hivebus_rules::merge::Changes`, and does what that shows to be due.
//! Whatever names a [`Subject`] goes into the change's thread, and counts only while that is the
//! change's subject. For each open change:
//!
//! 1. `round.publish` is set and `round.published` is not: push exactly `subject.head`, open or
//!    update the pull request, and send [`Published`]. A person's pull request (`Change::pull`) is
//!    there already, so only send it. Nothing is pushed or run before this order.
//! 2. From then on, send [`Checks`] or [`Conflict`] whenever they differ from the last, and
//!    [`Observed`] whenever the pull request departs from the subject or returns to it.
//! 3. `Changes::is_due` holds: read the forge again. If the target has moved, first send [`Checks`]
//!    for its new tip. Then call `hivebus_evidence::commit`, which logs the [`Intent`].
//! 4. `Change::intent` is set, also after a crash: call `Archive::seal`, which stores the evidence,
//!    and only then merge, unless that has happened. End with [`Aborted`], or sign
//!    [`Landed`](crate::change::Landed), attach `evidence::note` to the commit, and send it.
//!    An intent stands until one of the two, whatever else happens to the change.
//!
//! Each of `Changes::errands` is done once, and ends with [`Done`].
//!
//! A person's pull request, and a push by a person to one of ours, is stored as
//! [`Commits`](crate::commits::Commits) and sent as [`request::Open`](crate::request::Open) with
//! `pull` and `by`, in the thread of its open change or else of [`change_of`]. What someone with
//! write access says there is sent as their request, with `by`. One that a person merged on the
//! forge gets a `Landed` without an intent, and no note.

use serde::{Deserialize, Serialize};

use crate::change::{self, Subject};
use crate::is_default;
use crate::request::Party;

/// The reference of the git notes that hold evidence.
pub const NOTES: &str = "refs/notes/hivebus";

/// Bytes of a failed check's output in a [`Check`]: its end, which is enough to act on.
pub const OUTPUT_BYTES: usize = 8 << 10;

/// The id of the change for a pull request that a person opened.
pub fn change_of(repo: &str, pull: u64) -> String {
    change::id(&format!("pull {pull} of {repo}"))
}

/// Orders the head to be published and checked. It was scanned, and is clear or its flag was lifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Publish {
    /// Which.
    pub subject: Subject,
    /// Its author.
    pub requester: Party,
}

/// Orders the merge: the gate passed on the relay's reading of the log.
///
/// It stands for as long as the subject does, unless the merge is [`Aborted`] for a lasting reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Land {
    /// Which.
    pub subject: Subject,
    /// Who asked for it.
    pub requester: Party,
}

/// Orders one write to a hosted forge. Its entry is its idempotency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    /// The repository, as the policy names it.
    pub repo: String,
    /// What to do. Its texts hold no secret, and name their author.
    pub job: Job,
    /// Who asked for it.
    pub requester: Party,
}

/// What an [`Errand`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Puts the sentinel's label on a pull request, or takes it off.
    Label {
        /// The pull request.
        number: u64,
        /// Whether it is to have the label.
        flagged: bool,
        /// What to post with it. The relay gives one for each flagged head.
        comment: Option<String>,
    },
    /// Opens an issue, unless an open one has the [`same_title`](crate::request::same_title).
    OpenIssue {
        /// Its title.
        title: String,
        /// Its text.
        body: String,
    },
    /// Comments on an issue or pull request.
    Comment {
        /// Which.
        number: u64,
        /// The comment.
        body: String,
    },
    /// Closes a pull request.
    Close {
        /// Which.
        number: u64,
        /// Why, to be posted as a comment.
        reason: String,
    },
}

/// An [`Errand`] is over. A passing fault is retried instead. It may be in any thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Done {
    /// The errand's entry.
    pub errand: u64,
    /// The issue or pull request that it was done on.
    pub number: Option<u64>,
    /// Where people can see it.
    pub url: Option<String>,
    /// Whether the issue was open already.
    pub reused: bool,
    /// Why it cannot be done.
    pub error: Option<String>,
}

/// The head is on the forge. Plain git has neither number nor address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// Which.
    pub subject: Subject,
    /// Its pull request.
    pub number: Option<u64>,
    /// Where people can see it.
    pub url: Option<String>,
}

/// What the forge shows of a published change. Unless that is its subject, it does not merge.
///
/// The relay follows another target, and closes the change of a closed pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// What the forge should show.
    pub subject: Subject,
    /// The head that it shows.
    pub head: String,
    /// The target that it shows.
    pub target: String,
    /// Its state there.
    pub state: PullState,
}

/// The state of a pull request that has not merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    /// Ready.
    Open,
    /// A draft, or kept from merging by a label or a review there.
    Blocked,
    /// Closed.
    Closed,
}

/// Every check of a change. It replaces earlier checks, a [`Conflict`] and a [`Failed`].
///
/// It is sent even where there are no checks, since the [`Intent`] must have its tip and tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    /// Which.
    pub subject: Subject,
    /// The target's commit.
    pub tip: String,
    /// The tree of the head merged onto that commit. On plain git the checks ran on it.
    pub tree: String,
    /// The checks.
    pub runs: Vec<Check>,
}

/// One check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Its name. On plain git, its command exactly as the policy has it.
    pub name: String,
    /// How it stands.
    pub state: CheckState,
    /// For a failure: up to [`OUTPUT_BYTES`] of its output, without secrets, or its address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
}

/// How a check stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    /// It passed, or was neutral or skipped.
    Passed,
    /// It runs, or is yet to start.
    Pending,
    /// It failed, which sends the change back to its task.
    Failed,
    /// It is required and was never started, which only a person can mend.
    Missing,
}

/// The head does not merge onto the target. It replaces earlier [`Checks`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// Which.
    pub subject: Subject,
    /// The target's commit.
    pub tip: String,
    /// The paths in conflict, as far as they are known.
    pub paths: Vec<String>,
}

/// The bridge could not publish a change or read its state. The relay raises the alert.
///
/// It voids the change's [`Checks`], so send those again once the forge answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    /// Which.
    pub subject: Subject,
    /// The cause and the next step, without secrets.
    pub error: String,
}

/// The commit point. It counts only if, at its own entry, a [`Land`] stands, the gate passes, and
/// its tip and tree are those of the [`Checks`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// What is about to land.
    pub subject: Subject,
    /// The commit that the target moves from.
    pub tip: String,
    /// The tree that it will have.
    pub tree: String,
}

/// The [`Intent`] came to nothing, and certainly did not land.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aborted {
    /// The intent's subject.
    pub subject: Subject,
    /// The cause and the next step, without secrets.
    pub reason: String,
    /// Whether a person has to mend something and ask again; the relay then raises the alert.
    /// Otherwise the bridge tries again by itself.
    pub lasting: bool,
}

/// The bridge is about to use a credential. It may be in any thread but a change's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Used {
    /// The repository, as the policy names it.
    pub repo: String,
    /// What for, such as `merge pull request 12`.
    pub action: String,
    /// The entry of the order, unless the bridge only reads.
    pub order: Option<u64>,
    /// That order's requester.
    pub requester: Option<Party>,
}

payloads! {
    Publish = "change.publish" by RELAY,
    Land = "change.land" by RELAY,
    Errand = "change.errand" by RELAY,
    Done = "forge.done" by FORGE,
    Published = "forge.published" by FORGE,
    Observed = "forge.observed" by FORGE,
    Checks = "forge.checks" by FORGE,
    Conflict = "forge.conflict" by FORGE,
    Failed = "forge.failed" by FORGE,
    Intent = "forge.intent" by FORGE,
    Aborted = "forge.aborted" by FORGE,
    Used = "forge.credential" by FORGE,
}

//! The card: what an answerer observed, signed together with which checkout it observed it in.

use serde::{Deserialize, Serialize};

use crate::{Time, is_default};

/// An answer about a checkout. The fields up to `nonce` are v0's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// The question's type.
    pub question_type: String,
    /// Always true.
    pub read_only: bool,
    /// Whether a program or a model says so.
    pub trust_class: Option<TrustClass>,
    /// The answerer's name.
    pub agent_id: String,
    /// The answerer's label for the project.
    pub project: String,
    /// The canonical path that the answerer was started on.
    pub repo_id: String,
    /// The same as `repo_id`.
    pub canonical_repo_path: String,
    /// The URL of `origin` without credentials, or empty.
    pub remote: String,
    /// The branch, or `HEAD` when detached.
    pub branch: String,
    /// The commit that is checked out. Empty only when `unborn`.
    pub git_head_sha: String,
    /// The same commit, short and full.
    pub head: Head,
    /// The canonical git folder. Each worktree has its own.
    pub absolute_git_dir: String,
    /// That folder's device, or 0.
    pub git_dir_dev: u64,
    /// That folder's inode, or 0.
    pub git_dir_ino: u64,
    /// Whether `git status --porcelain` would print anything.
    pub dirty: bool,
    /// `primary_worktree`, `linked_worktree` or `bare`.
    pub worktree_role: String,
    /// The answerer's label for its lease.
    #[serde(skip_serializing_if = "is_default")]
    pub lease: String,
    /// The answerer's label for its work order.
    #[serde(skip_serializing_if = "is_default")]
    pub wo: String,
    /// When it looked, by its own clock.
    pub observed_at: Time,
    /// Until when it stands by the answer.
    pub expires_at: Time,
    /// Makes the payload unique.
    pub nonce: String,
    /// The top of the checkout, if `repo_id` is a folder below it.
    #[serde(skip_serializing_if = "is_default")]
    pub worktree_root: String,
    /// When the git folder was made. File systems give a deleted folder's inode to the next one.
    #[serde(skip_serializing_if = "is_default")]
    pub git_dir_born: Option<Time>,
    /// Whether the branch has no commit yet.
    #[serde(skip_serializing_if = "is_default")]
    pub unborn: bool,
    /// A rebase, merge or the like that is in progress.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: String,
    /// `watched` or `scanned`.
    #[serde(skip_serializing_if = "is_default")]
    pub observation: String,
    /// The answer to `changed_files`.
    #[serde(skip_serializing_if = "is_default")]
    pub changed_files: Option<ChangedFiles>,
    /// The answer to `file_provenance`.
    #[serde(skip_serializing_if = "is_default")]
    pub file_provenance: Option<Provenance>,
    /// The answer to any other question, in words.
    #[serde(skip_serializing_if = "is_default")]
    pub answer: Option<String>,
}

/// Who stands behind an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrustClass {
    /// A program observed it.
    ToolAsserted,
    /// A model said it. This never passes as the answer to a built-in question.
    ModelInferred,
}

/// A commit id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// As git abbreviates it.
    pub short: String,
    /// In full.
    pub full: String,
}

/// The files that an agent is working on. A path that is not UTF-8 is quoted as git quotes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangedFiles {
    /// What `ahead` is measured from, if the repository has such a branch.
    pub base: Option<BaseBranch>,
    /// Staged, modified, deleted or untracked.
    pub uncommitted: Vec<String>,
    /// Changed by commits since the merge base.
    pub ahead: Vec<String>,
    /// How many paths were left out to keep the answer within an envelope.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: usize,
}

/// The branch that work is compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseBranch {
    /// Its name.
    pub name: String,
    /// The last commit that it shares with the head.
    pub merge_base: String,
}

/// Where one file's content comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// From the top of the checkout.
    pub path: String,
    /// `clean`, `modified`, `staged`, `conflicted`, `deleted`, `untracked`, `ignored` or `missing`.
    pub state: String,
    /// The id that the working file would get if it were added.
    pub blob: Option<String>,
    /// Its id in the head commit.
    pub head_blob: Option<String>,
    /// The last commit that changed it.
    pub last_commit: Option<LastCommit>,
}

/// A commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastCommit {
    /// Its id.
    pub id: String,
    /// Its author's name.
    pub author: String,
    /// Its date.
    pub time: Time,
    /// The first line of its message.
    pub subject: String,
}

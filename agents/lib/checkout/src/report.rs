//! The plain data that questions return.

use std::time::SystemTime;

use crate::Location;

/// The state of a checkout at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// Which checkout was observed.
    pub location: Location,
    /// See [`Location::origin_url`]. It may hold credentials.
    pub origin_url: Option<String>,
    /// The current commit; `None` before the first one.
    pub head: Option<Head>,
    /// The current branch, without `refs/heads/`; `None` when HEAD is detached.
    pub branch: Option<String>,
    /// Whether `git status --porcelain` prints anything. A bare repository is never dirty.
    pub dirty: bool,
    /// What is in progress: `rebase`, `am`, `merge`, `cherry-pick`, `revert` or `bisect`.
    pub operation: Option<&'static str>,
    /// How the files were observed.
    pub method: Method,
}

/// The id of the current commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// In full, as hexadecimal.
    pub full: String,
    /// As `git rev-parse --short` prints it.
    pub short: String,
}

/// How an answer was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// From an earlier scan and every change that the kernel has reported since.
    Watched,
    /// By looking at the files for this question.
    Scanned,
}

/// The files that work in a checkout has touched.
///
/// Paths are relative to the root, sorted, and written by [`quote_path`](crate::quote_path). Both
/// sides of a rename are listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changes {
    /// The checkout as a whole.
    pub status: Status,
    /// What `ahead` is measured from; `None` without a commit, or a default base related to it.
    pub base: Option<Base>,
    /// Staged, modified and untracked files, whatever `status.showUntrackedFiles` says. A nested
    /// repository is one entry, ending in `/`.
    pub uncommitted: Vec<String>,
    /// Files that differ between the merge base and HEAD.
    pub ahead: Vec<String>,
}

/// The branch that work is compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// As it was asked for, or the default that was found.
    pub name: String,
    /// The commit where HEAD left it.
    pub merge_base: String,
}

/// Where one file's content stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// The checkout as a whole.
    pub status: Status,
    /// The path relative to the root, written by [`quote_path`](crate::quote_path).
    pub path: String,
    /// How the file relates to the index and HEAD.
    pub state: FileState,
    /// The id that the working file would get if it were added. An ignored file has none, so that
    /// its secrets cannot be guessed from it; nor has anything but a file or a symbolic link.
    pub blob: Option<String>,
    /// The id at this path in HEAD: a blob, or a submodule's commit.
    pub head_blob: Option<String>,
    /// The commit that `git log -1 -- PATH` shows.
    pub last_commit: Option<Commit>,
}

/// How a file relates to the index and HEAD. Where several apply, the first listed wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileState {
    /// Has an unresolved merge conflict.
    Conflicted,
    /// In the index or HEAD, but removed from the working tree.
    Deleted,
    /// Differs from the index.
    Modified,
    /// The index differs from HEAD.
    Staged,
    /// Tracked, and git sees no change.
    Clean,
    /// Exists, is not tracked, and an ignore rule covers it.
    Ignored,
    /// Exists and is not tracked.
    Untracked,
    /// Neither exists nor is tracked.
    Missing,
}

impl FileState {
    /// The name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Conflicted => "conflicted",
            Self::Deleted => "deleted",
            Self::Modified => "modified",
            Self::Staged => "staged",
            Self::Clean => "clean",
            Self::Ignored => "ignored",
            Self::Untracked => "untracked",
            Self::Missing => "missing",
        }
    }
}

/// A commit, in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// In full, as hexadecimal.
    pub id: String,
    /// The author's name as recorded, without the mail map.
    pub author: String,
    /// The author date.
    pub time: SystemTime,
    /// The first paragraph of the message, on one line.
    pub subject: String,
}

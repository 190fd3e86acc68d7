//! What questions need to know about a working tree, whoever looked at it.

use std::collections::BTreeSet;
use std::fs::File;

use gix::ObjectId;
use gix::bstr::{BStr, BString};

use crate::{Error, Status};

/// One observation of a working tree and its index.
pub(crate) trait Worktree {
    fn status(&mut self) -> Result<Status, Error>;

    fn differences(&mut self) -> Result<&Differences, Error>;

    fn is_tracked(&mut self, path: &BStr) -> Result<bool, Error>;

    /// Whether an ignore rule covers the file at `path`, which is not tracked.
    fn is_ignored(&mut self, path: &BStr) -> Result<bool, Error>;

    /// The id that `file` would get if it were added at `path`.
    fn hash_file(&mut self, path: &BStr, file: File) -> Result<ObjectId, Error>;

    /// The id of a blob that holds exactly `content`.
    fn hash_bytes(&mut self, content: &[u8]) -> Result<ObjectId, Error>;
}

/// The paths that `git status --untracked-files=all --no-renames` lists.
#[derive(Debug, Default)]
pub(crate) struct Differences {
    pub(crate) conflicted: BTreeSet<BString>,
    /// Differing between HEAD and the index.
    pub(crate) staged: BTreeSet<BString>,
    /// Differing between the index and the working tree.
    pub(crate) unstaged: BTreeSet<BString>,
    pub(crate) untracked: BTreeSet<BString>,
}

impl Differences {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &BString> {
        [&self.conflicted, &self.staged, &self.unstaged, &self.untracked].into_iter().flatten()
    }
}

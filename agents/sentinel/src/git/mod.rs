//! Reads a range of commits, straight from the object store.

mod diff;
mod history;

use std::path::Path;

use gix::ObjectId;
use hivebus_checkout::{Location, locate, tip};

pub(crate) use self::diff::Entry;
pub(crate) use self::history::{Commit, History};
use crate::facts::Content;

/// A larger file is not read. Forges refuse files not much larger than this.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Commits share most of their trees, which are then unpacked once.
const CACHE_BYTES: usize = 8 << 20;

/// Why a range of commits could not be scanned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No repository holds the folder.
    #[error(transparent)]
    Checkout(#[from] hivebus_checkout::Error),
    /// A revision names no commit.
    #[error("{0:?} names no commit here; check the name, or fetch it with `git fetch origin REF`")]
    UnknownRevision(String),
    /// History is cut off before the merge base.
    #[error(
        "this clone is too shallow to hold the merge base and every commit since; run \
         `git fetch --unshallow`, or check out with `fetch-depth: 0`"
    )]
    Shallow,
    /// The two commits have no common ancestor.
    #[error("the base and the head share no history; name the branch that the head started from")]
    Unrelated,
    /// With several merge bases, a comparison with one could miss what a merge would bring in.
    #[error(
        "the base and the head have several merge bases; merge the base into the head, or rebase"
    )]
    Crossed,
    /// The change is past a limit.
    #[error("the change has more than {0} {1}; split it")]
    TooLarge(usize, &'static str),
    /// Time ran out, or a reader failed.
    #[error("the scan stopped after {read} of {of} files or commits; split the change")]
    Unfinished {
        /// How many were read.
        read: usize,
        /// How many there are.
        of: usize,
    },
    /// An object is missing or damaged.
    #[error(
        "cannot read the repository: {0}; a partial clone needs `git fetch --refetch --no-filter`"
    )]
    Unreadable(String),
}

impl From<gix::Error> for Error {
    fn from(error: gix::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// The commits that a head has and a target lacks.
pub(crate) struct Range {
    repository: gix::ThreadSafeRepository,
    target: ObjectId,
    /// The merge base.
    pub(crate) base: ObjectId,
    pub(crate) head: ObjectId,
}

/// One thread's handle on the objects.
pub(crate) struct Reader(gix::Repository);

impl Range {
    pub(crate) fn open(dir: &Path, target: &str, head: &str) -> Result<Self, Error> {
        let missing = || hivebus_checkout::Error::NotACheckout(dir.into());
        let location = locate(dir)?.ok_or_else(missing)?;
        // A replacement would show other objects than those that get merged.
        let options = gix::open::Options::isolated()
            .open_path_as_is(true)
            .config_overrides(["core.useReplaceRefs=false", "core.commitGraph=false"]);
        let repository = gix::open_opts(&location.git_dir, options)?.into_sync();
        let Reader(local) = Reader::of(&repository);
        let commit = |name: &str| {
            let revision = in_reftable(&location, name).unwrap_or_else(|| name.into());
            let found =
                local.rev_parse_single(&*revision).and_then(|id| id.object()?.peel_to_commit());
            found.map(|commit| commit.id).map_err(|_| match local.is_shallow() {
                Ok(true) if name.contains(['~', '^']) => Error::Shallow,
                _ => Error::UnknownRevision(name.into()),
            })
        };
        let (target, head) = (commit(target)?, commit(head)?);
        let base = match local.merge_bases_many(target, &[head]) {
            Ok(bases) if bases.len() == 1 => bases[0].detach(),
            Ok(bases) if bases.len() > 1 => return Err(Error::Crossed),
            _ if local.is_shallow()? => return Err(Error::Shallow),
            Ok(_) => return Err(Error::Unrelated),
            Err(error) => return Err(error.into()),
        };
        Ok(Self { repository, target, base, head })
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader::of(&self.repository)
    }

    /// The files that differ between the merge base and the head.
    pub(crate) fn entries(&self) -> Result<Vec<Entry>, Error> {
        self.reader().diff(Some(self.base), self.head)
    }
}

/// `revision` with its reference resolved, if that is kept in a reftable, which only `git` reads.
fn in_reftable(location: &Location, revision: &str) -> Option<String> {
    let (name, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
    let name = if name == "@" { "HEAD" } else { name };
    // As in git, a whole hash names its object even if a branch is called the same.
    if ObjectId::from_hex(name.as_bytes()).is_ok() || !location.git_dir.join("reftable").exists() {
        return None;
    }
    let places = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];
    let mut names = Vec::from(places.map(|at| format!("{at}{name}")));
    names.push(format!("refs/remotes/{name}/HEAD"));
    let id = tip(location, &names).ok()?;
    Some(id + steps)
}

impl Reader {
    fn of(repository: &gix::ThreadSafeRepository) -> Self {
        let mut local = repository.to_thread_local();
        local.objects.ignore_replacements = true;
        local.object_cache_size_if_unset(CACHE_BYTES);
        Self(local)
    }

    /// A link or a submodule has no content: neither is followed, so it holds no tests or checks.
    pub(crate) fn content(&self, version: Option<diff::Version>) -> Option<Content> {
        let diff::Version { id, mode } = version?;
        let unreadable = |error| Error::from(error).to_string();
        let read = || match self.0.find_header(id).map_err(unreadable)?.size() {
            ..=MAX_FILE_BYTES => Ok(self.0.find_blob(id).map_err(unreadable)?.take_data()),
            _ => Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)),
        };
        Some(if mode.is_blob() { read() } else { Ok(Vec::new()) })
    }
}

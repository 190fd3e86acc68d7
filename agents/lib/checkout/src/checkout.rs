//! The questions, and the choice of who answers them: a watcher, a scan, or the `git` program.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::history::{self, History};
use crate::native::{Commits, Plan, Survey};
use crate::paths::quote_sorted;
use crate::program::Program;
use crate::watch::Watcher;
use crate::worktree::Worktree;
use crate::{Changes, Error, Location, Provenance, Status, provenance, require};

/// Answers questions about whichever checkout holds a path when the question is asked.
///
/// Every method may block, except [`try_status`](Self::try_status) and the rescans.
pub struct Checkout {
    path: PathBuf,
    watcher: Option<Watcher>,
}

impl Checkout {
    /// Observes the checkout that holds `path`, scanning it at every question.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let checkout = Self { path, watcher: None };
        checkout.locate()?;
        Ok(checkout)
    }

    /// Scans the checkout that holds `path` now, and afterwards examines only what has changed.
    ///
    /// A write that finished before a question is seen by that question, with the exceptions that
    /// [`rescan_if_old`](Self::rescan_if_old) is for. Where watching is not possible, which is
    /// everywhere but on Linux, this scans like [`open`](Self::open); [`Status::method`] tells.
    pub fn watch(path: &Path) -> Result<Self, Error> {
        let Self { path, .. } = Self::open(path)?;
        Ok(Self { watcher: Some(Watcher::start(path.clone())), path })
    }

    /// The checkout's head and branch, and whether it is dirty.
    pub fn status(&mut self) -> Result<Status, Error> {
        self.ask(Plan::VERDICT, |worktree| worktree.status())
    }

    /// [`status`](Self::status), if that takes well under a millisecond: the checkout is watched,
    /// and at most a few small files have changed. Otherwise `None`, and `status` will answer.
    pub fn try_status(&mut self) -> Option<Status> {
        self.watcher.as_ref()?.try_with_current(Survey::status)?.ok()
    }

    /// [`status`](Self::status), always from a fresh look at the files.
    pub fn scan(&mut self) -> Result<Status, Error> {
        self.ask_afresh(Plan::VERDICT, |worktree| worktree.status())
    }

    /// The files that are uncommitted, and those committed since HEAD left `base`.
    ///
    /// The default base is the first of `origin/HEAD`, `origin/main`, `origin/master`, `main` and
    /// `master` that exists.
    pub fn changed_files(&mut self, base: Option<&str>) -> Result<Changes, Error> {
        let (status, uncommitted) = self.ask(Plan::COMPLETE, |worktree| {
            Ok((worktree.status()?, quote_sorted(worktree.differences()?.paths())))
        })?;
        let head = head_id(&status);
        let found = ask_history(&status.location, |commits| history::ahead(commits, head, base))?;
        let (base, ahead) = found.unzip();
        Ok(Changes { status, base, uncommitted, ahead: ahead.unwrap_or_default() })
    }

    /// The state, content id and last commit of one file.
    ///
    /// `path` is relative to the root or absolute inside it, and may be in the form that
    /// [`quote_path`](crate::quote_path) gives. A symbolic link is hashed as a link. Folders are
    /// refused, as are paths with `..` or `.git` and those that lead through a symbolic link or
    /// into another repository.
    pub fn provenance(&mut self, path: &str) -> Result<Provenance, Error> {
        let (found, path) =
            self.ask(Plan::COMPLETE, |worktree| provenance::examine(worktree, path))?;
        let Some(head) = head_id(&found.status) else { return Ok(found) };
        let (head_blob, last_commit) = ask_history(&found.status.location, |commits| {
            Ok((commits.file_id(head, path.as_bstr())?, commits.last_commit(head, path.as_bstr())?))
        })?;
        Ok(Provenance { head_blob: head_blob.map(|id| id.to_string()), last_commit, ..found })
    }

    /// Starts a background scan if the last was 30 seconds ago or more. Call it after an answer.
    ///
    /// The scan finds what the kernel does not report: writes through a memory map that is still
    /// open, or through a hard link made outside the checkout. It also tries again to watch a
    /// checkout that could not be watched. This returns at once, and questions do not wait for it.
    pub fn rescan_if_old(&mut self) {
        self.rescan_if_older_than(RESCAN_AGE);
    }

    /// [`rescan_if_old`](Self::rescan_if_old), with another age.
    pub fn rescan_if_older_than(&mut self, age: Duration) {
        if let Some(watcher) = &mut self.watcher {
            watcher.rescan_if_older_than(age);
        }
    }

    fn ask<T>(
        &self,
        plan: Plan<'_>,
        question: impl Fn(&mut dyn Worktree) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let watched = self.watcher.as_ref().and_then(|w| w.with_current(|survey| question(survey)));
        conclusive(watched).unwrap_or_else(|| self.ask_afresh(plan, question))
    }

    fn ask_afresh<T>(
        &self,
        plan: Plan<'_>,
        question: impl Fn(&mut dyn Worktree) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let location = self.locate()?;
        let scanned = Survey::scan(location.clone(), plan).map(|mut survey| question(&mut survey));
        conclusive(scanned.ok()).unwrap_or_else(|| question(&mut Program::new(&location)?))
    }

    fn locate(&self) -> Result<Location, Error> {
        require(&self.path)
    }
}

impl std::fmt::Debug for Checkout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checkout").field("path", &self.path).finish_non_exhaustive()
    }
}

fn ask_history<T>(
    location: &Location,
    question: impl Fn(&dyn History) -> Result<T, Error>,
) -> Result<T, Error> {
    let native = Commits::open(location).map(|commits| question(&commits));
    conclusive(native.ok()).unwrap_or_else(|| question(&Program::new(location)?))
}

/// An answer or a refusal stands. What could not be read is left to the next in line.
fn conclusive<T>(outcome: Option<Result<T, Error>>) -> Option<Result<T, Error>> {
    outcome.filter(|outcome| !matches!(outcome, Err(Error::Io { .. })))
}

fn head_id(status: &Status) -> Option<ObjectId> {
    status.head.as_ref()?.full.parse().ok()
}

/// Under constant questioning, scans of 50,000 files this far apart take about 0.3% of a core.
const RESCAN_AGE: Duration = Duration::from_secs(30);

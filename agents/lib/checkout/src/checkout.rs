//! The questions, and the choice of who answers them.

use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::history::{self, History};
use crate::paths::quote_sorted;
use crate::program::Program;
use crate::worktree::Worktree;
use crate::{Changes, Error, Location, Provenance, Status, locate, provenance};

/// Answers questions about whichever checkout holds a path when the question is asked.
#[derive(Debug)]
pub struct Checkout {
    path: PathBuf,
}

impl Checkout {
    /// Observes the checkout that holds `path`, scanning it at every question.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let checkout = Self { path };
        checkout.locate()?;
        Ok(checkout)
    }

    /// The same as [`open`](Self::open).
    pub fn watch(path: &Path) -> Result<Self, Error> {
        Self::open(path)
    }

    /// The checkout's head, branch and whether it is dirty.
    pub fn status(&mut self) -> Result<Status, Error> {
        self.scan()
    }

    /// [`status`](Self::status), if that needs no scan or other long work.
    pub fn try_status(&mut self) -> Option<Status> {
        None
    }

    /// Refreshes what a watcher knows. A checkout that scans at every question has nothing to do.
    pub fn rescan_if_old(&mut self) {}

    /// [`status`](Self::status), always from a fresh look at the files.
    pub fn scan(&mut self) -> Result<Status, Error> {
        Program::new(&self.locate()?)?.status()
    }

    /// The files that are uncommitted, and those committed since HEAD left `base`.
    pub fn changed_files(&mut self, base: Option<&str>) -> Result<Changes, Error> {
        let location = self.locate()?;
        let mut program = Program::new(&location)?;
        let status = program.status()?;
        let uncommitted = quote_sorted(program.differences()?.paths());
        let (base, ahead) = history::ahead(&program, head_id(&status), base)?.unzip();
        Ok(Changes { status, base, uncommitted, ahead: ahead.unwrap_or_default() })
    }

    /// The state, content id and last commit of the file at `path`.
    pub fn provenance(&mut self, path: &str) -> Result<Provenance, Error> {
        let location = self.locate()?;
        let mut program = Program::new(&location)?;
        let (mut found, path) = provenance::examine(&mut program, path)?;
        if let Some(head) = head_id(&found.status) {
            found.head_blob = program.file_id(head, path.as_bstr())?.map(|id| id.to_string());
            found.last_commit = program.last_commit(head, path.as_bstr())?;
        }
        Ok(found)
    }

    fn locate(&self) -> Result<Location, Error> {
        locate(&self.path)?.ok_or_else(|| Error::NotACheckout(self.path.clone()))
    }
}

fn head_id(status: &Status) -> Option<ObjectId> {
    status.head.as_ref()?.full.parse().ok()
}

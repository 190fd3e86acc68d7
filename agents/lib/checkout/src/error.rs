use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// Why a checkout could not be observed, or a question about it was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The path does not exist, or no repository holds it.
    #[error("{} is not in a git checkout; name a folder that is", .0.display())]
    NotACheckout(PathBuf),
    /// The question named a path that may not be looked at.
    #[error("cannot look at {path:?}: {reason}; name a file of the checkout, relative to its root")]
    BadPath {
        /// The path as it was given.
        path: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The question named a base that is not a commit here.
    #[error("{0:?} names no commit in this checkout; fetch it or name another base")]
    UnknownBase(String),
    /// The question named a base that shares no history with HEAD.
    #[error("{0:?} shares no history with HEAD; deepen a shallow clone or name another base")]
    UnrelatedBase(String),
    /// A file or folder could not be read.
    #[error("cannot read {}: {cause}; check its permissions and contents", path.display())]
    Io {
        /// What was being read.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// The repository needs the `git` program, which did not start.
    #[error("this repository needs the git program, which did not start: {0}; put git on PATH")]
    NoGit(io::Error),
    /// The `git` program could not read the repository either.
    #[error("`git {command}` failed: {detail}; run it in {} to see why", root.display())]
    Git {
        /// The subcommand.
        command: String,
        /// Where it ran.
        root: PathBuf,
        /// What it printed.
        detail: String,
    },
}

impl Error {
    pub(crate) fn io(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Io { path: path.to_owned(), cause: cause.into() }
    }
}

/// Turns "there is nothing at that path" into `None`.
pub(crate) fn if_present<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        // A path through a loop of symbolic links leads nowhere.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => Ok(None),
        Err(error) => Err(error),
    }
}

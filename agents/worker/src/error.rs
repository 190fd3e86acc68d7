use std::io;
use std::path::{Path, PathBuf};

/// Why a worker, or one of its attempts, cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bus is out of reach, or refused.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
    /// The repository cannot be read.
    #[error(transparent)]
    Checkout(#[from] hivebus_checkout::Error),
    /// A command did not start, or failed.
    #[error(transparent)]
    Process(#[from] hivebus_process::Error),
    /// A confined command did not start, or failed.
    #[error(transparent)]
    Sandbox(#[from] hivebus_process::sandbox::Error),
    /// A file or folder cannot be used.
    #[error("{}: {cause}", path.display())]
    File {
        /// Which.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// The settings or this machine do not allow the work. The text names the next step.
    #[error("{0}")]
    Unable(String),
}

impl Error {
    pub(crate) fn unknown(what: &str, name: &str) -> Self {
        Self::Unable(format!("the policy in force has no {what} {name}; see `hivebus policy`"))
    }

    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self + use<> {
        let path = path.to_owned();
        move |cause| Self::File { path: path.clone(), cause }
    }
}

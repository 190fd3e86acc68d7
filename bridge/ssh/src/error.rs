use std::io;
use std::path::{Path, PathBuf};

use hivebus_contracts::task::Discrepancy;

/// Why a host could not be used, or a task could not be followed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The connection could not be made, or broke. Trying again may help.
    #[error("the SSH connection failed: {0}")]
    Unreachable(String),
    /// The destination or the SSH configuration cannot be used.
    #[error("{0}")]
    Config(String),
    /// The host's key is not the recorded one.
    #[error(
        "the host key of {name} has changed to {fingerprint} -- possible impersonation; if you \
         know that it was replaced, run `ssh-keygen -R '{name}' -f {}`", file.display()
    )]
    HostKeyChanged {
        /// The host as `known_hosts` spells it.
        name: String,
        /// The key that it offered.
        fingerprint: String,
        /// The file that records another.
        file: PathBuf,
    },
    /// The host's key, or the authority that certified it, has been revoked.
    #[error("the host key of {name} is revoked in {}; ask its administrator", file.display())]
    HostKeyRevoked {
        /// The host as `known_hosts` spells it.
        name: String,
        /// The file that says so.
        file: PathBuf,
    },
    /// No key is recorded for the host, and nobody accepted this one.
    #[error(
        "the host key of {name} is unknown ({fingerprint}); connect once with ssh to check it, or \
         give `hivebus dispatch` the flag --accept-new-host-key"
    )]
    HostKeyUnknown {
        /// The host as `known_hosts` spells it.
        name: String,
        /// The key that it offered.
        fingerprint: String,
    },
    /// The host accepted none of the user's keys.
    #[error(
        "{0} accepted none of your SSH keys; load the right one with `ssh-add`, or authorise it \
         with `ssh-copy-id`"
    )]
    Denied(String),
    /// The host has no usable hivebus, and could not be given one.
    #[error("{0}")]
    Install(String),
    /// Something is wrong on the host, such as a full disk. A task that it has is still there.
    #[error("{0}")]
    Host(String),
    /// The host's hivebus turned the request down for good.
    #[error("{0}")]
    Refused(String),
    /// The task cannot be used in this way.
    #[error("{0}")]
    Task(String),
    /// The task was closed without a result.
    #[error("the task was closed before it gave a result")]
    Closed,
    /// A report is not signed by the task's pinned key.
    #[error("a report does not verify: {0}")]
    Unproven(#[from] hivebus_client::Doubt),
    /// The signed reports contradict each other.
    #[error("the reports do not verify: {0}")]
    Inconsistent(#[from] Discrepancy),
    /// The bus failed or refused.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
    /// A repository cannot be used.
    #[error(transparent)]
    Checkout(#[from] hivebus_checkout::Error),
    /// A file cannot be used.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    /// For `map_err`: blames the file at `path`.
    pub(crate) fn at<E: ToString>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::File { path: path.into(), problem: problem.to_string() }
    }

    pub(crate) fn broken(cause: io::Error) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

impl From<russh::Error> for Error {
    fn from(cause: russh::Error) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

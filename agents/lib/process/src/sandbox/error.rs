//! What can keep a confined command from running.

use std::io;
use std::path::{Path, PathBuf};

use crate::egress::BadRule;

/// Why a confined command did not run, or did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This machine gives no sandbox.
    #[error(
        "no sandbox can be had: {reason}; {advice}, or write `sandbox = \"none\"` in hivebus.toml \
         to let agents do whatever you can"
    )]
    Unavailable {
        /// What is missing, or what bubblewrap said.
        reason: String,
        /// What would mend it.
        advice: &'static str,
    },
    /// A host rule cannot be read.
    #[error(transparent)]
    Rule(#[from] BadRule),
    /// Another setting cannot be used. The text says what to write instead.
    #[error("{0}")]
    Setting(String),
    /// A file or folder cannot be used.
    #[error("cannot use {} for the sandbox: {cause}", path.display())]
    File {
        /// Which.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// The command did not start, passed a limit or failed.
    #[error(transparent)]
    Command(#[from] crate::Error),
}

impl Error {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }

    pub(super) fn not_installed() -> Self {
        let advice = if cfg!(target_os = "linux") {
            "install the bubblewrap package"
        } else {
            "run the workers on Linux"
        };
        Self::Unavailable { reason: "`bwrap` is not on PATH".into(), advice }
    }

    /// Bubblewrap ended before the forwarder spoke, having printed `said`.
    pub(super) fn refused(said: &str) -> Self {
        let advice = if said.contains("uid map") || said.contains("RTM_NEWADDR") {
            "on Ubuntu, load an AppArmor profile for bwrap, such as bwrap-userns-restrict"
        } else if said.contains("namespace") {
            "allow user namespaces (sysctl user.max_user_namespaces, or the container's seccomp profile)"
        } else if said.contains("mount proc") {
            "start the container with --security-opt systempaths=unconfined"
        } else {
            "see that `bwrap --unshare-all --ro-bind / / true` works"
        };
        let reason = if said.is_empty() { "bubblewrap gave no reason" } else { said };
        Self::Unavailable { reason: reason.trim_end_matches('.').into(), advice }
    }
}

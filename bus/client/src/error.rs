use std::path::{Path, PathBuf};

use hivebus_protocol::{Code, Digest, EnvelopeError, Refusal};

/// Why a client could not do what it was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection could be made or kept. A send may or may not have been stored: repeat it
    /// with the same message id.
    #[error("cannot reach the bus: {0}")]
    Unreachable(String),
    /// The bus said no, and stored nothing.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The envelope could not be signed.
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    /// A name's key is not the pinned one, and the pinned key signed no rotation to it.
    #[error(
        "answer key mismatch for agent {name}: pinned {pinned}, bus offers {offered} -- possible \
         impersonation; if you know that the key was replaced, run `hivebus pin forget {name}`"
    )]
    KeyChanged {
        /// The name as it stands in the pin file.
        name: String,
        /// The fingerprint of the pinned key.
        pinned: Digest,
        /// The fingerprint of the key that the bus has.
        offered: Digest,
    },
    /// A key, pin or snapshot file cannot be used.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The asker's own checkout cannot be read, so no answer about it can be checked.
    #[error("cannot check the answer: {0}")]
    Checkout(String),
    /// The bus sent something that breaks the protocol.
    #[error("the bus cannot be trusted or understood: {0}")]
    Protocol(String),
}

impl Error {
    /// The bus's cause, if this is a refusal.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }

    /// Whether the same call may succeed later: the bus is away, busy or out of room.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_))
            || matches!(self.code(), Some(Code::Busy | Code::RateLimited | Code::Storage))
    }

    /// A problem with the file at `path`.
    pub fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

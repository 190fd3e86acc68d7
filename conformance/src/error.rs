//! Why a check could not run at all. What a check finds wrong goes into its report.

use std::io;
use std::path::{Path, PathBuf};

/// Why there is no report. Each message names the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {}: {cause}; check the path and its permissions", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file or folder cannot be written.
    #[error("cannot write {}: {cause}; choose a folder that you can write to", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The folder holds nothing to check.
    #[error("{} holds no .json files; name the fixtures' own folder", .0.display())]
    NoFixtures(PathBuf),
    /// The file as a whole is not in the format of [`SIGNING_VECTORS`](crate::SIGNING_VECTORS).
    #[error("{} is not a file of signing vectors: {cause}; \
             compare it with an exported signing-vectors.json", path.display())]
    NotVectors {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// An export would replace these files, so it wrote nothing.
    #[error("nothing was written, because these files differ from the export: {}; \
             pass --force to replace them, or choose another folder", list(.0))]
    WouldReplace(Vec<PathBuf>),
    /// The server's address is unusable.
    #[error("the server's URL {0}; give one such as http://127.0.0.1:7097")]
    Url(String),
    /// A token cannot be sent in a header.
    #[error("the {0} token is empty, or holds more than printable ASCII; copy it again")]
    Token(&'static str),
    /// The server did not answer the first requests.
    #[error("no answer from {url}: {cause}; start the server, or correct the URL")]
    Unreachable {
        /// Where it was looked for.
        url: String,
        /// What happened instead.
        cause: String,
    },
    /// The server wants a token, and none was given.
    #[error("the server requires a token; pass --operator-token and --worker-token")]
    TokenRequired,
    /// The server does not know a token.
    #[error("the server refuses the {0} token; pass one that it accepts")]
    TokenRefused(&'static str),
    /// [`Suite::only`](crate::Suite::only) selects no case.
    #[error("no case starts with {0:?}; run the whole suite to see the names")]
    NoSuchCase(String),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Read { path: path.into(), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.into(), cause }
    }
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

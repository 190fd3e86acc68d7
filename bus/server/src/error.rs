use std::path::{Path, PathBuf};

use hivebus_protocol::audit::Fault;

/// Why a bus could not be opened, served, copied or audited.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another bus has the database.
    #[error("another bus (process {process}) is using {}; run `hivebus stop` first", path.display())]
    InUse {
        /// The database.
        path: PathBuf,
        /// The id of the process that has it.
        process: String,
    },
    /// The file is something else. It was left untouched.
    #[error("{} is not a hivebus database; it was left untouched, so choose another path", .0.display())]
    Foreign(PathBuf),
    /// A later release wrote the database. It was left untouched.
    #[error("{} has schema version {version}, which only a newer hivebus can open; upgrade", path.display())]
    Newer {
        /// The database.
        path: PathBuf,
        /// Its schema version.
        version: u32,
    },
    /// A file could not be used.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// A key file could not be used.
    #[error(transparent)]
    Key(#[from] hivebus_client::Error),
    /// The log fails its audit.
    #[error(transparent)]
    Audit(#[from] Fault),
}

/// Names the file that an error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: ToString> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| Error::File { path: path.into(), problem: error.to_string() })
    }
}

use std::any::Any;
use std::path::{Path, PathBuf};

use hivebus_protocol::audit::Fault;
use rusqlite::ErrorCode;

use crate::core::Failure;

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
    #[error(
        "{} is not a hivebus database, or its start is damaged; it was left untouched, so choose \
         another path, or go back to a sound backup with `hivebus restore`",
        .0.display()
    )]
    Foreign(PathBuf),
    /// The database's pages do not fit together. It was left untouched.
    #[error(
        "{} is damaged ({problem}); it was left untouched, so check the disk, and go back to a \
         sound backup with `hivebus restore`",
        path.display()
    )]
    Damaged {
        /// The database.
        path: PathBuf,
        /// What was found.
        problem: String,
    },
    /// The database holds less than it once did. It was left untouched.
    #[error(
        "{} has lost entries: it had {had}, and has {has}; it was left untouched, so go back to a \
         backup with `hivebus restore`, or {}",
        path.display(),
        without_backup(path, *has)
    )]
    Shortened {
        /// The database.
        path: PathBuf,
        /// How many entries a bus last saw in it.
        had: u64,
        /// How many it has.
        has: u64,
    },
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

/// Names the file that an error is about, and tells a damaged database from other trouble.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: ToString + Any> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| {
            let (path, problem, error) = (path.into(), error.to_string(), &error as &dyn Any);
            let sqlite = error.downcast_ref::<rusqlite::Error>();
            if sqlite.is_some_and(is_damage)
                || matches!(error.downcast_ref::<Failure>(), Some(Failure::Damaged(_)))
            {
                return Error::Damaged { path, problem };
            }
            match sqlite.and_then(rusqlite::Error::sqlite_error_code) {
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                    Error::File { path, problem: format!("{problem}; {MAKE_WRITABLE}") }
                }
                _ => Error::File { path, problem },
            }
        })
    }
}

/// Even to read a database, SQLite makes files beside it.
pub(crate) const MAKE_WRITABLE: &str = "make the file and its folder writable";

pub(crate) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// What is left must go through a restore, whose new epoch voids the snapshots of what was lost.
fn without_backup(database: &Path, entries: u64) -> String {
    match entries {
        0 => format!("delete {} to begin afresh", crate::Layout::of(database).head().display()),
        _ => "keep what is left: `hivebus backup left.db`, then `hivebus restore left.db`".into(),
    }
}

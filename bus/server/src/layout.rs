//! The files of one bus, and the lock that makes them one bus's.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_client::files;

use crate::Error;
use crate::error::At;

/// How soon a bus notices that its database is gone. No portable call announces that.
const REMOVAL_CHECK: Duration = Duration::from_secs(5);

/// Where a bus keeps its files: all beside the database, as it was named.
#[derive(Clone, Debug)]
pub struct Layout {
    database: PathBuf,
}

impl Layout {
    /// The files that go with this database.
    pub fn of(database: impl Into<PathBuf>) -> Self {
        Self { database: database.into() }
    }

    /// The database.
    pub fn database(&self) -> &Path {
        &self.database
    }

    /// The Unix socket: `bus.sock` for `bus.db`.
    pub fn socket(&self) -> PathBuf {
        self.database.with_extension("sock")
    }

    /// The key that signs checkpoints and the bus's own entries: `bus.key` for `bus.db`.
    pub fn bus_key(&self) -> PathBuf {
        self.database.with_extension("key")
    }

    /// The operator key: `bus.operator.key` for `bus.db`. The bus needs it only to be created.
    pub fn operator_key(&self) -> PathBuf {
        self.database.with_extension("operator.key")
    }

    /// The search index, which can be deleted while the bus is stopped: `bus.index` for `bus.db`.
    pub fn index(&self) -> PathBuf {
        self.database.with_extension("index")
    }

    /// The folder of artifacts: `bus.artifacts` for `bus.db`.
    pub fn artifacts(&self) -> PathBuf {
        self.database.with_extension("artifacts")
    }

    /// The note of how many entries the log had, which exposes a database that has lost some:
    /// `bus.db-head` for `bus.db`. Whoever replaces the database removes it.
    pub fn head(&self) -> PathBuf {
        beside(self.database.canonicalize().as_ref().unwrap_or(&self.database), "-head")
    }

    /// How many entries a bus has seen on disk. Read this first: the log only grows.
    pub fn entries_seen(&self) -> u64 {
        crate::witness::Seen::of(self).entries
    }

    /// Takes the database for this process, until the result is dropped or the process dies.
    ///
    /// The lock is a file of its own, because closing a second descriptor of the database would
    /// drop SQLite's locks. It lies beside the real file, so every symlink leads to the same one.
    pub(crate) fn lock(&self) -> Result<File, Error> {
        let database = &self.database;
        if [self.socket(), self.bus_key(), self.index(), self.artifacts()].contains(database) {
            return Err("that ending is taken by one of the bus's other files; use .db")
                .at(database);
        }
        files::make_private_dir(files::parent(database)).at(database)?;
        create_private(database).at(database)?;
        if fs::metadata(database).at(database)?.nlink() > 1 {
            return Err("it has several hard links, so two buses could share it; copy it")
                .at(database);
        }
        self.take_lock()
    }

    /// Fails with [`Error::InUse`] if a bus has the database.
    pub fn check_unused(&self) -> Result<(), Error> {
        match self.database.canonicalize().is_ok_and(|real| beside(&real, "-lock").exists()) {
            true => self.take_lock().map(drop),
            false => Ok(()),
        }
    }

    /// Returns once the file that is the database now has been deleted, moved or replaced.
    ///
    /// A bus that went on would give receipts for messages that nobody can read again.
    pub fn removed(&self) -> impl Future<Output = ()> {
        let file = || fs::metadata(&self.database).map(|file| (file.dev(), file.ino()));
        let first = file().ok();
        async move {
            loop {
                tokio::time::sleep(REMOVAL_CHECK).await;
                match file() {
                    Ok(present) if Some(present) != first => return,
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return,
                    _ => {}
                }
            }
        }
    }

    fn take_lock(&self) -> Result<File, Error> {
        let database = &self.database;
        let path = beside(&database.canonicalize().at(database)?, "-lock");
        let mut lock = private().write(true).open(&path).at(&path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) => {
                let process = fs::read_to_string(&path).at(&path)?.trim().into();
                return Err(Error::InUse { path: database.clone(), process });
            }
        }
        // The process id only improves an error message, so a full disk may do without it.
        _ = lock.write_all(format!("{:<10}\n", std::process::id()).as_bytes());
        Ok(lock)
    }
}

/// Makes an empty file with mode 0600 if there is none. SQLite gives its own files the same mode.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    if path.try_exists()? { Ok(()) } else { private().write(true).open(path).map(drop) }
}

/// Removes `path` with each of these suffixes, where there is such a file.
pub(crate) fn remove(path: &Path, suffixes: &[&str]) -> Result<(), Error> {
    suffixes.iter().try_for_each(|suffix| match fs::remove_file(beside(path, suffix)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(path),
        _ => Ok(()),
    })
}

/// `path` with `suffix` added to its name.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

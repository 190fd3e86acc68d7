//! Recognising, creating, migrating and copying the database file.

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::config::DbConfig::{
    SQLITE_DBCONFIG_ENABLE_QPSG as STABLE_PLANS,
    SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as LEAVE_UNTOUCHED,
};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::Store;
use crate::error::{At, MAKE_WRITABLE};
use crate::witness::Seen;
use crate::{Error, Layout};

/// "hive", in SQLite's header.
const APPLICATION_ID: u32 = 0x6869_7665;

/// Step N takes a database from schema version N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

impl Store {
    /// Opens the database for the one writer, creating or migrating it. The caller holds the lock.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        Self::recognise(path)?;
        let seen = Seen::of(&Layout::of(path));
        // SQLite would delete the write-ahead log of an empty file.
        if path.metadata().at(path)?.len() == 0 {
            seen.check(path, 0)?;
        }
        let store = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if store.db.is_readonly(rusqlite::MAIN_DB).at(path)? {
            return Err(format!("it is read-only; {MAKE_WRITABLE}")).at(path);
        }
        // A newer schema may so far be only in the write-ahead log.
        store.leave_untouched().at(path)?;
        let version = store.version(path)?;
        if version > 0 {
            store.check(path, seen)?;
        }
        store.db.set_db_config(LEAVE_UNTOUCHED, false).at(path)?;
        // macOS's fsync does not reach the disk; `fullfsync` does.
        store.db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON").at(path)?;
        // This comes before WAL mode, so that a new file's own header says whose it is.
        for (step, version) in MIGRATIONS.iter().zip(1..).skip(version) {
            let stamp = format!(
                "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}"
            );
            store.db.execute_batch(&format!("BEGIN; {step} {stamp}; COMMIT")).at(path)?;
        }
        // Folding the write-ahead log in stalls a commit, so it is done less often than usual.
        let tuning = "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 4000; \
                      PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = FAST";
        store.db.execute_batch(tuning).at(path)?;
        // Otherwise a statement that might use a partial index is compiled again at every call.
        store.db.set_db_config(STABLE_PLANS, true).at(path)?;

        Ok(store)
    }

    /// Keeps SQLite from folding the write-ahead log into the file when it closes.
    pub(crate) fn leave_untouched(&self) -> super::Result<()> {
        self.db.set_db_config(LEAVE_UNTOUCHED, true).map(drop)
    }

    /// Opens an existing database for reading, whether or not its bus is running.
    pub(crate) fn reader(path: &Path) -> Result<Self, Error> {
        if !path.exists() {
            return Err("no such file; a bus makes its database when it first runs").at(path);
        }
        Self::recognise(path)?;
        let store = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if store.version(path)? == 0 {
            return Err(Error::Foreign(path.into()));
        }
        // Readers mostly scan, and lose their cache at each commit anyway.
        store.db.execute_batch("PRAGMA cache_size = -256").at(path)?;
        Ok(store)
    }

    /// Opens a copy that nobody else has, leaving it the single file that it is.
    pub(crate) fn edit_copy(path: &Path) -> Result<Self, Error> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    /// Refuses another program's file by its header alone, creating and changing nothing.
    pub(crate) fn recognise(path: &Path) -> Result<(), Error> {
        if !path.exists() {
            return Ok(());
        }
        // Opening a named pipe would wait for ever.
        if !path.is_file() {
            return Err(Error::Foreign(path.into()));
        }
        let absolute = std::path::absolute(path).at(path)?;
        let escaped: String =
            absolute.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let uri = format!("file:{escaped}?immutable=1");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let db = Connection::open_with_flags(uri, flags).at(path)?;
        // In mid-checkpoint the header may count pages that the file lacks yet; this allows that.
        db.execute_batch("PRAGMA writable_schema = ON").at(path)?;
        Self { db, writing: Cell::new(false) }.version(path).map(drop)
    }

    /// Writes a consistent copy into the empty file `to`.
    pub(crate) fn copy_to(&self, to: &Path) -> super::Result<()> {
        self.db.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_bytes()]).map(drop)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, Error> {
        // SQLite would keep a database called `:memory:` off the disk.
        let file = std::path::absolute(path).at(path)?;
        let db =
            Connection::open_with_flags(file, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).at(path)?;
        db.set_prepared_statement_cache_capacity(64);
        Ok(Self { db, writing: Cell::new(false) })
    }

    /// The schema version, which is 0 for an empty file.
    fn version(&self, path: &Path) -> Result<usize, Error> {
        let pragma = |name| self.db.pragma_query_value(None, name, super::first::<i64>);
        let id = match pragma("application_id") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => None,
            id => Some(id.at(path)?),
        };
        if id != Some(APPLICATION_ID.into()) {
            let empty = path.metadata().at(path)?.len() == 0;
            return if empty { Ok(0) } else { Err(Error::Foreign(path.into())) };
        }
        let version = pragma("user_version").at(path)? as u32;
        match version as usize {
            0 => Err(Error::Damaged { path: path.into(), problem: "it has no version".into() }),
            known if known <= MIGRATIONS.len() => Ok(known),
            _ => Err(Error::Newer { path: path.into(), version }),
        }
    }
}

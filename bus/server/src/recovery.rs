//! Backing up, restoring, and replacing a lost operator key.

use std::fs;
use std::path::{Path, PathBuf};

use hivebus_client::{Identity, files};
use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::name::OPERATOR;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::artifacts::Artifacts;
use crate::core::Core;
use crate::error::{At, is_damage};
use crate::layout::{beside, remove};
use crate::store::Store;
use crate::{Config, Error, Layout, audit, cargo, index};

/// The artifacts that went into a backup, or came out of one.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Carried {
    /// How many different ones.
    pub artifacts: usize,
    /// The entries whose artifact was missing or damaged when the backup was made.
    pub lost: Vec<u64>,
}

/// What [`restore`] did.
#[derive(Debug, Serialize)]
pub struct Restored {
    /// How many entries the backup had.
    pub entries: u64,
    /// Its artifacts.
    pub carried: Carried,
    /// The charter that starts the new epoch.
    pub charter: Charter,
    /// Whether the backup's operator key was not at hand, so that the one here took its place.
    pub operator_reset: bool,
    /// Where the database that was replaced now is.
    pub previous: Option<PathBuf>,
}

/// Copies the database and its artifacts to the new file `to`, whether or not its bus is running.
///
/// The copy holds no secret key. A damaged artifact is left out, so that the rest is still saved.
pub fn backup(database: &Path, to: &Path) -> Result<Carried, Error> {
    if to.symlink_metadata().is_ok() {
        return Err("it exists, and a backup never overwrites; choose a new name").at(to);
    }
    // An artifact is stored before its entry, so every one that the copy names is there.
    let source = Store::reader(database)?;
    // If this process is killed, the name says what was left behind.
    let prefix = beside(to.file_name().unwrap_or_default().as_ref(), ".partial-");
    let copy = tempfile::Builder::new().prefix(&prefix).tempfile_in(files::parent(to)).at(to)?;
    fill(&copy, &source, database)?;
    let carried = cargo::load(copy.path(), &Artifacts::of(&Config::new(database)))?;
    copy.persist_noclobber(to).at(to)?;
    files::sync_parent(to).at(to)?;
    Ok(carried)
}

/// Replaces a stopped bus's database with a backup that passes its audit, in a new epoch.
///
/// The new epoch voids participants' snapshots and orders that were held back. The replaced
/// database is kept beside the new one.
pub fn restore(backup: &Path, config: &Config) -> Result<Restored, Error> {
    let layout = Layout::of(&config.database);
    let source = Store::reader(backup)?;
    let _lock = layout.lock()?;
    let database = config.database.canonicalize().at(&config.database)?;
    // The lock makes this name ours, so it also clears away what a killed restore left.
    let staging = beside(&database, ".restoring");
    remove(&staging, &["-journal", "-wal", "-shm", ""])?;
    let staged = tempfile::Builder::new()
        .prefix(staging.file_name().unwrap_or_default())
        .rand_bytes(0)
        .tempfile_in(files::parent(&staging))
        .at(&staging)?;
    fill(&staged, &source, backup)?;
    let staged = staged.into_temp_path();
    let entries = audit::verify(&staged, Vec::new(), |_| {})?.entries;
    let carried = cargo::unload(&staged, &Artifacts::of(config))?;

    let mut core =
        Core::open_with_key(Config { database: staged.to_path_buf(), ..config.clone() }, &layout)?;
    let operator = Identity::open_or_create(OPERATOR, &layout.operator_key())?;
    let operator_reset = core.registry.key_of(OPERATOR) != Some(operator.key().public());
    if operator_reset {
        core.recharter(Reason::OperatorReset, operator.key())?;
    }
    let charter = core.recharter(Reason::Restored, operator.key())?;
    drop(core);

    let kept = beside(&database, &format!(".replaced-{}", config.clock.now().micros()));
    let previous = (fs::metadata(&database).at(&database)?.len() > 0).then_some(kept);
    if let Some(kept) = &previous {
        // The write-ahead log goes first: left behind, it would be applied to the new database.
        for suffix in
            ["-wal", "-shm", ""].into_iter().filter(|suffix| beside(&database, suffix).exists())
        {
            fs::rename(beside(&database, suffix), beside(kept, suffix)).at(&database)?;
        }
    }
    // Beside an emptied database there may be one too.
    remove(&database, &["-wal", "-shm"])?;
    index::discard(&layout.index())?;
    staged.persist(&database).at(&database)?;
    // This goes last. Until now it kept a bus from serving what a killed restore had left.
    remove(&layout.head(), &[""])?;
    files::sync_parent(&database).at(&database)?;
    Ok(Restored { entries, carried, charter, operator_reset, previous })
}

/// Gives a stopped bus a new operator key, and logs that. Earlier grants stay in force.
pub fn reset_operator(config: &Config) -> Result<Charter, Error> {
    let layout = Layout::of(&config.database);
    Store::reader(&config.database)?;
    let _lock = layout.lock()?;
    let mut core = Core::open_with_key(config.clone(), &layout)?;
    // The key is on disk before the log names it. A crash in between is mended by resetting again.
    let operator = Identity::generate(OPERATOR).save_as(&layout.operator_key())?;
    core.recharter(Reason::OperatorReset, operator.key())
}

/// Makes the empty file `copy` a durable copy of `source`, which is the database at `path`.
fn fill(copy: &NamedTempFile, source: &Store, path: &Path) -> Result<(), Error> {
    match source.copy_to(copy.path()) {
        Err(error) if is_damage(&error) => Err(error).at(path),
        copied => copied.at(copy.path()),
    }?;
    copy.as_file().sync_all().at(copy.path())
}

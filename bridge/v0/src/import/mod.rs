//! Taking over a Go hivebus's database.
//!
//! The new database is built in a folder of its own and moved into place in one step, after the
//! backup and the keys are on disk. A crash before that step leaves the Go database to try again.

mod go;
mod threads;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use hivebus_client::files;
use hivebus_contracts::case::{Attached, Opened};
use hivebus_protocol::{Origin, Payload};
use hivebus_server::gateway::{Failure, Transaction};
use hivebus_server::{Bus, Config, Layout, recovery};
use serde::Serialize;

use self::go::Contents;
use self::threads::Carrier;
use crate::{ThreadRules, door};

/// What [`take_over`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The whole Go database, with everything that was not carried over.
    pub backup: PathBuf,
    /// Sessions carried over, live or not.
    pub sessions: usize,
    /// Channels carried over.
    pub channels: usize,
    /// Queued messages carried over.
    pub messages: usize,
    /// Threads carried over.
    pub threads: usize,
    /// Artifacts whose bytes were found, and were what their thread says.
    pub artifacts: usize,
    /// Each session, message or event that this bus cannot hold, and why.
    pub skipped: Vec<String>,
}

/// Why a Go database could not be taken over. It is still in place, with all that it held.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// Another process has it open.
    #[error("{} is open in another program; if that is the Go hivebus, stop it first", .0.display())]
    InUse(PathBuf),
    /// A file could not be read or written.
    #[error("cannot take over the Go database {}: {problem}", path.display())]
    Failed {
        /// The database.
        path: PathBuf,
        /// What went wrong.
        problem: String,
    },
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// If `database` is a Go hivebus's, keeps a backup beside it and makes it ours.
///
/// Call it before [`Bus::open`]. Any other file is left alone, and ours costs one small read.
/// While it imports it blocks its thread on the disk.
pub async fn take_over(database: &Path) -> Result<Option<Imported>, ImportError> {
    take_over_with(database, &database.with_file_name("artifacts")).await
}

/// As [`take_over`], for a Go hivebus whose artifacts are not in `artifacts` beside its database.
///
/// They are copied, and that folder is left as it is.
pub async fn take_over_with(
    database: &Path,
    artifacts: &Path,
) -> Result<Option<Imported>, ImportError> {
    if !go::is_unmarked(database) {
        return Ok(None);
    }
    replace(database, artifacts).await.map_err(|cause| {
        match cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(rusqlite::ErrorCode::DatabaseBusy) => ImportError::InUse(database.into()),
            _ => ImportError::Failed { path: database.into(), problem: cause.to_string() },
        }
    })
}

async fn replace(named: &Path, artifacts: &Path) -> Result<Option<Imported>, Cause> {
    let database = &named.canonicalize()?;
    if !go::has_go_tables(database)? {
        return Ok(None);
    }
    // Of two that start together, the second finds the database ours.
    let _alone = files::lock(database)?;
    if !go::is_unmarked(database) {
        return Ok(None);
    }
    // Closing any descriptor of the file would drop SQLite's lock, so this one outlives `source`.
    let mut bytes = File::open(database)?;
    let source = go::Database::seize(database)?;
    let contents = source.contents()?;

    let workshop = beside(database, ".importing");
    absent_is_fine(fs::remove_dir_all(&workshop))?;
    let (staged, own) = (Layout::of(workshop.join("bus.db")), Layout::of(named));
    let keys = [(own.bus_key(), staged.bus_key()), (own.operator_key(), staged.operator_key())];
    for (own, staged) in keys.iter().filter(|(own, _)| own.exists()) {
        files::replace(staged, &fs::read(own)?)?;
    }
    // Artifacts go straight to their place, where nothing refers to them until the last step.
    let carrier =
        Carrier::new(Config::new(named), vec![artifacts.into(), named.with_file_name("artifacts")]);
    let mut imported = build(staged.database(), contents, carrier).await?;
    let whole = workshop.join("whole.db");
    recovery::backup(staged.database(), &whole)?;
    for (own, staged) in keys.iter().filter(|(own, _)| !own.exists()) {
        files::replace(own, &fs::read(staged)?)?;
    }

    let mut copy = tempfile::NamedTempFile::new_in(&workshop)?;
    io::copy(&mut bytes, copy.as_file_mut())?;
    copy.as_file().sync_all()?;
    imported.backup = free_backup_name(database);
    copy.persist_noclobber(&imported.backup)?;
    absent_is_fine(fs::remove_file(beside(database, "-shm")))?;
    absent_is_fine(fs::remove_file(own.head()))?;
    files::sync_parent(database)?;

    fs::rename(&whole, database)?;
    drop(source);
    // The takeover has happened, and these failing must not say otherwise.
    if let Err(error) = files::sync_parent(database).and_then(|()| fs::remove_dir_all(&workshop)) {
        tracing::warn!("cannot remove {}: {error}", workshop.display());
    }
    Ok(Some(imported))
}

async fn build(database: &Path, contents: Contents, carrier: Carrier) -> Result<Imported, Cause> {
    // The Go bus has accepted this mail already, so no limit on new mail may turn it away.
    let mut config = Config::new(database);
    (config.sends_per_second, config.mailbox_size) = (NonZeroU32::MAX, usize::MAX);
    config.disk_reserve = 0;
    let bus = Bus::open(config)?;
    let imported = bus.transact(|bus| carry_over(bus, contents, carrier)).await;
    bus.shutdown().await;
    Ok(imported?)
}

fn carry_over(
    bus: &mut Transaction<'_>,
    contents: Contents,
    mut carrier: Carrier,
) -> Result<Imported, Failure> {
    let mut imported = Imported { channels: contents.channels.len(), ..Imported::default() };
    contents.channels.iter().try_for_each(|channel| door::put_channel(bus, channel))?;
    let mut taken = |what: &str, id: &str, outcome: Result<(), Failure>| match outcome {
        Err(Failure::Refused(refusal)) => {
            imported.skipped.push(format!("{what} {id:?}: {refusal}"));
            Ok(0)
        }
        outcome => outcome.map(|()| 1),
    };
    for session in &contents.sessions {
        let stored = door::put_session(bus, "", session);
        imported.sessions += taken("session", &session.registration.session_id, stored)?;
    }
    let now = bus.now();
    for (message, note) in contents.messages.into_iter().filter(|(m, _)| m.expires_at > now) {
        let mut route = message.route(&note);
        // On a Go bus anyone could call itself `operator`. Its mail arrives, but not as that.
        if bus.check_keyless(&route.from).is_err() {
            route.from.insert_str(0, "v0/");
        }
        let posted = bus.post(Origin::Import, route, message.body).map(drop);
        imported.messages += taken("message", &message.message_id, posted)?;
    }
    let rules = ThreadRules::default();
    for event in &contents.events {
        let carried = rules.enact(bus, "", |desk| carrier.carry(desk, event));
        let kind = carried.as_ref().ok().copied().flatten();
        imported.threads += usize::from(kind == Some(Opened::TYPE));
        imported.artifacts += usize::from(kind == Some(Attached::TYPE));
        taken("thread event", &event.sequence, carried.map(drop))?;
    }
    rules.enact(bus, "", |desk| {
        contents.capabilities.iter().for_each(|capability| desk.put_capability(capability));
        Ok(())
    })?;
    Ok(imported)
}

/// `bus.db.v0-backup`, with a number if an earlier takeover left that one.
fn free_backup_name(database: &Path) -> PathBuf {
    let (mut name, mut number) = (beside(database, ".v0-backup"), 1);
    while name.symlink_metadata().is_ok() {
        number += 1;
        name = beside(database, &format!(".v0-backup-{number}"));
    }
    name
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    [path.as_os_str(), ending.as_ref()].into_iter().collect::<OsString>().into()
}

fn absent_is_fine(removed: io::Result<()>) -> io::Result<()> {
    removed
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

//! Leases, where each thread ends, and the artifacts that a backup carries.

use hivebus_protocol::work::{Artifact, Lease};
use hivebus_protocol::{Digest, Json, Time};
use serde::{Deserialize, Serialize};

use super::{Result, Store, first, json};

/// A lease as it is stored.
#[derive(Serialize, Deserialize)]
struct Holding {
    #[serde(flatten)]
    lease: Lease,
    /// When it was last taken, renewed or given up.
    #[serde(default)]
    since: Time,
}

impl Store {
    /// The latest holding, as it stands at `now`.
    ///
    /// A clock that is set back to before a term ends it. Otherwise the step would bring back a
    /// lease that was given up, and keep a dead holder's from everyone until the clock caught up.
    pub(crate) fn lease(&self, resource: &str, epoch: u64, now: Time) -> Result<Option<Lease>> {
        let holding = self.one(
            "SELECT lease FROM leases WHERE resource = ? AND epoch = ?",
            (resource, epoch),
            |row| json(row, 0),
        )?;
        Ok(holding.map(|Holding { lease, since }| Lease {
            until: if now < since { now } else { lease.until },
            ..lease
        }))
    }

    pub(crate) fn put_lease(&self, lease: &Lease, epoch: u64, now: Time) -> Result<()> {
        let holding = Json::of(&Holding { lease: lease.clone(), since: now });
        self.write(
            "REPLACE INTO leases VALUES (?, ?, ?)",
            (&lease.fence.resource, epoch, holding.text()),
        )
        .map(drop)
    }

    /// The last entry that moved the thread on, or 0.
    pub(crate) fn thread_end(&self, thread: &str) -> Result<u64> {
        Ok(self.one("SELECT last FROM threads WHERE thread = ?", [thread], first)?.unwrap_or(0))
    }

    pub(crate) fn put_thread_end(&self, thread: &str, seq: u64) -> Result<()> {
        self.write("REPLACE INTO threads VALUES (?, ?)", (thread, seq)).map(drop)
    }

    /// The entries that record artifacts.
    pub(crate) fn artifact_entries(&self) -> Result<Vec<u64>> {
        self.all("SELECT seq FROM log WHERE route ->> 'type' IN (?, ?)", Artifact::TYPES, first)
    }

    /// Whether this is a backup that carries artifacts.
    pub(crate) fn has_cargo(&self) -> Result<bool> {
        self.db.table_exists(None, "cargo")
    }

    /// Adds the next part of an artifact to a backup.
    pub(crate) fn put_cargo(&self, digest: Digest, offset: u64, bytes: &[u8]) -> Result<()> {
        let table = "CREATE TABLE IF NOT EXISTS cargo \
                     (digest BLOB, offset INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (digest, offset))";
        self.write(table, [])?;
        self.write("INSERT INTO cargo VALUES (?, ?, ?)", (digest.0, offset, bytes)).map(drop)
    }

    pub(crate) fn cargo(&self, digest: Digest, offset: u64) -> Result<Option<Vec<u8>>> {
        self.one(
            "SELECT bytes FROM cargo WHERE digest = ? AND offset = ?",
            (digest.0, offset),
            first,
        )
    }

    /// Makes a backup an ordinary database again.
    pub(crate) fn drop_cargo(&self) -> Result<()> {
        self.db.execute_batch("DROP TABLE cargo; VACUUM")
    }
}

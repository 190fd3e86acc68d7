//! Leases, and where each thread ends.

use hivebus_protocol::Json;
use hivebus_protocol::work::Lease;

use super::{Result, Store, first, json};

impl Store {
    pub(crate) fn lease(&self, resource: &str, epoch: u64) -> Result<Option<Lease>> {
        self.one(
            "SELECT lease FROM leases WHERE resource = ? AND epoch = ?",
            (resource, epoch),
            |row| json(row, 0),
        )
    }

    pub(crate) fn put_lease(&self, lease: &Lease, epoch: u64) -> Result<()> {
        self.write(
            "REPLACE INTO leases VALUES (?, ?, ?)",
            (&lease.fence.resource, epoch, Json::of(lease).text()),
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
}

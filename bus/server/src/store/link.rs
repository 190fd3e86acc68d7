//! The entries that each linked site has yet to confirm. They are a third lane of the mailboxes.

use hivebus_protocol::PublicKey;

use super::{Result, Store, first};

impl Store {
    pub(crate) fn put_outbound(&self, site: PublicKey, seq: u64) -> Result<()> {
        self.write("INSERT INTO unread VALUES (2, ?, ?, NULL)", (site.to_string(), seq)).map(drop)
    }

    /// The oldest `limit` of them after entry `after`.
    pub(crate) fn outbound(&self, site: PublicKey, after: u64, limit: usize) -> Result<Vec<u64>> {
        let sql =
            "SELECT seq FROM unread WHERE lane = 2 AND recipient = ? AND seq > ? ORDER BY seq";
        self.db
            .prepare_cached(sql)?
            .query_map((site.to_string(), after), first)?
            .take(limit)
            .collect()
    }

    pub(crate) fn count_outbound(&self, site: PublicKey) -> Result<usize> {
        let sql = "SELECT count(*) FROM unread WHERE lane = 2 AND recipient = ?";
        Ok(self.one(sql, [site.to_string()], first)?.unwrap_or(0))
    }

    /// Removes those up to entry `through`, and returns them.
    pub(crate) fn take_outbound(&self, site: PublicKey, through: u64) -> Result<Vec<u64>> {
        let (rows, which) = (
            "FROM unread WHERE lane = 2 AND recipient = ? AND seq <= ?",
            (site.to_string(), through),
        );
        let taken: Vec<u64> = self.all(&format!("SELECT seq {rows}"), which.clone(), first)?;
        if !taken.is_empty() {
            self.write(&format!("DELETE {rows}"), which)?;
        }
        Ok(taken)
    }
}

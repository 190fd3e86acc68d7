//! Mailboxes, and what became of the messages that left them.

use hivebus_protocol::frame::State;
use hivebus_protocol::mail::Lane;
use hivebus_protocol::{Json, Time};

use super::{Result, Store, first, json};

/// One thing that happened to a message in one mailbox.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) proof: u64,
    pub(crate) recipient: String,
    pub(crate) state: State,
}

impl Store {
    pub(crate) fn put_unread(
        &self,
        lane: Lane,
        recipient: &str,
        seq: u64,
        expires: Option<Time>,
    ) -> Result<()> {
        let row = (lane as u8, recipient, seq, expires.map(Time::micros));
        self.write("INSERT INTO unread VALUES (?, ?, ?, ?)", row).map(drop)
    }

    /// Returns whether the message was unread.
    pub(crate) fn remove_unread(&self, lane: Lane, recipient: &str, seq: u64) -> Result<bool> {
        let sql = "DELETE FROM unread WHERE lane = ? AND recipient = ? AND seq = ?";
        Ok(self.write(sql, (lane as u8, recipient, seq))? > 0)
    }

    pub(crate) fn is_unread(&self, lane: Lane, recipient: &str, seq: u64) -> Result<bool> {
        let sql = "SELECT 1 FROM unread WHERE lane = ? AND recipient = ? AND seq = ?";
        Ok(self.one(sql, (lane as u8, recipient, seq), |_| Ok(()))?.is_some())
    }

    /// The oldest `limit` unread entries after entry `after`.
    pub(crate) fn unread(
        &self,
        lane: Lane,
        recipient: &str,
        after: u64,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let sql =
            "SELECT seq FROM unread WHERE lane = ? AND recipient = ? AND seq > ? ORDER BY seq";
        // A bound LIMIT would have SQLite compile the statement again at every call.
        self.db
            .prepare_cached(sql)?
            .query_map((lane as u8, recipient, after), first)?
            .take(limit)
            .collect()
    }

    pub(crate) fn count_unread(&self, lane: Lane, recipient: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM unread WHERE lane = ? AND recipient = ?";
        Ok(self.one(sql, (lane as u8, recipient), first)?.unwrap_or(0))
    }

    /// Up to `limit` entries that are unread somewhere and due to expire.
    pub(crate) fn expired(&self, now: Time, limit: usize) -> Result<Vec<u64>> {
        let sql = "SELECT seq FROM unread INDEXED BY expiring_mail WHERE lane = 0 AND expires <= ?1
                   UNION ALL SELECT seq FROM unread WHERE lane = 1 AND expires <= ?1 LIMIT ?2";
        self.all(sql, (now.micros(), limit), first)
    }

    pub(crate) fn next_expiry(&self) -> Result<Option<Time>> {
        let sql = "SELECT min(due) FROM (
                       SELECT min(expires) AS due FROM unread INDEXED BY expiring_mail
                       WHERE lane = 0 AND expires IS NOT NULL
                       UNION ALL SELECT min(expires) FROM unread WHERE lane = 1
                   )";
        Ok(self.one(sql, [], first::<Option<i64>>)?.flatten().map(Time::from_micros))
    }

    pub(crate) fn put_outcome(
        &self,
        seq: u64,
        proof: u64,
        recipient: &str,
        state: State,
    ) -> Result<()> {
        let state = Json::of(&state);
        self.write(
            "INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?)",
            (seq, proof, recipient, state.text()),
        )
        .map(drop)
    }

    /// What happened to message `seq` after entry `after`, in log order.
    pub(crate) fn outcomes(&self, seq: u64, after: u64) -> Result<Vec<Outcome>> {
        let sql = "SELECT proof, recipient, state FROM outcomes WHERE seq = ? AND proof > ? ORDER BY proof";
        self.all(sql, [seq, after], |row| {
            Ok(Outcome { proof: row.get(0)?, recipient: row.get(1)?, state: json(row, 2)? })
        })
    }
}

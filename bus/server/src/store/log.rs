//! The log, its checkpoints, its ids and the registry's facts.

use std::ops::{ControlFlow, RangeInclusive};

use hivebus_protocol::registry::Fact;
use hivebus_protocol::{Body, Checkpoint, Digest, Entry, Json, Origin, Registry, Time};
use rusqlite::{Row, params};

use super::{Result, Store, damaged, first, json};

impl Store {
    pub(crate) fn append(&self, entry: &Entry) -> Result<()> {
        let (origin, route) = (Json::of(&entry.origin), Json::of(&entry.route));
        let Entry { seq, at, digest, hash, body, .. } = entry;
        self.write(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![seq, at.micros(), origin.text(), route.text(), digest.0, hash.0, body.text()],
        )?;
        self.write("INSERT INTO ids VALUES (?, ?, ?)", (&entry.route.id, &entry.route.from, seq))
            .map(drop)
    }

    pub(crate) fn entry(&self, seq: u64) -> Result<Entry> {
        self.db.prepare_cached("SELECT * FROM log WHERE seq = ?")?.query_row([seq], entry)
    }

    pub(crate) fn last_entry(&self) -> Result<Option<Entry>> {
        self.one("SELECT * FROM log ORDER BY seq DESC LIMIT 1", [], entry)
    }

    /// Hands `visit` each entry in `range`, in either direction, until it breaks.
    pub(crate) fn scan<B>(
        &self,
        range: RangeInclusive<u64>,
        backwards: bool,
        mut visit: impl FnMut(Entry) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        let mut statement = self.db.prepare_cached(match backwards {
            true => "SELECT * FROM log WHERE seq BETWEEN ? AND ? ORDER BY seq DESC",
            false => "SELECT * FROM log WHERE seq BETWEEN ? AND ? ORDER BY seq",
        })?;
        for row in statement.query_map(range.into_inner(), entry)? {
            if let stop @ ControlFlow::Break(_) = visit(row?) {
                return Ok(stop);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Every row in order, also those whose number is out of range, for the audit.
    pub(crate) fn scan_all<B>(
        &self,
        visit: impl FnMut(Result<Entry>) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        Ok(self
            .db
            .prepare("SELECT * FROM log ORDER BY seq")?
            .query_map([], entry)?
            .try_for_each(visit))
    }

    pub(crate) fn time_of(&self, seq: u64) -> Result<Option<Time>> {
        Ok(self.one("SELECT at FROM log WHERE seq = ?", [seq], first)?.map(Time::from_micros))
    }

    /// The first entry that is dated `time` or later, or `head + 1`. Times never fall, so it bisects.
    pub(crate) fn first_since(&self, time: Time, head: u64) -> Result<u64> {
        let (mut low, mut high) = (1, head + 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.time_of(middle)? < Some(time) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(low)
    }

    pub(crate) fn find(&self, id: &str, sender: &str) -> Result<Option<u64>> {
        self.one("SELECT seq FROM ids WHERE id = ? AND sender = ?", [id, sender], first)
    }

    /// The entries with this id, whoever sent them, oldest first.
    pub(crate) fn find_all(&self, id: &str) -> Result<Vec<u64>> {
        let mut found: Vec<u64> = self.all("SELECT seq FROM ids WHERE id = ?", [id], first)?;
        found.sort_unstable();
        Ok(found)
    }

    /// The greatest id with this prefix among those that `sender` sent after entry `after`.
    pub(crate) fn last_id(&self, prefix: &str, sender: &str, after: u64) -> Result<Option<String>> {
        let sql = "SELECT id FROM ids WHERE id BETWEEN ?1 AND ?1 || char(1114111) \
                   AND sender = ?2 AND seq > ?3 ORDER BY id DESC LIMIT 1";
        self.one(sql, (prefix, sender, after), first)
    }

    pub(crate) fn put_checkpoint(
        &self,
        Checkpoint { seq, hash, signature }: &Checkpoint,
    ) -> Result<()> {
        self.write("INSERT INTO checkpoints VALUES (?, ?, ?)", (seq, hash.0, signature.as_bytes()))
            .map(drop)
    }

    pub(crate) fn last_checkpoint(&self) -> Result<Option<Checkpoint>> {
        self.one("SELECT * FROM checkpoints ORDER BY seq DESC LIMIT 1", [], checkpoint)
    }

    pub(crate) fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        self.all("SELECT * FROM checkpoints ORDER BY seq", [], checkpoint)
    }

    pub(crate) fn put_fact(&self, fact: &Fact) -> Result<()> {
        self.write("REPLACE INTO facts VALUES (?, ?)", (fact.slot(), Json::of(fact).text()))
            .map(drop)
    }

    pub(crate) fn registry(&self) -> Result<Registry> {
        let mut registry = Registry::default();
        self.all("SELECT fact FROM facts", [], |row| {
            json(row, 0).map(|fact| registry.apply(fact))
        })?;
        Ok(registry)
    }

    pub(crate) fn prune(&self, seq: u64) -> Result<()> {
        self.write("UPDATE log SET body = NULL WHERE seq = ?", [seq]).map(drop)
    }

    pub(crate) fn mark_prunable(&self, seq: u64) -> Result<()> {
        self.write("INSERT OR IGNORE INTO prunable VALUES (?)", [seq]).map(drop)
    }

    pub(crate) fn take_prunable(&self, limit: usize) -> Result<Vec<u64>> {
        let taken: Vec<u64> =
            self.all("SELECT seq FROM prunable ORDER BY seq LIMIT ?", [limit], first)?;
        if let Some(last) = taken.last() {
            self.write("DELETE FROM prunable WHERE seq <= ?", [last])?;
        }
        Ok(taken)
    }
}

fn entry(row: &Row) -> Result<Entry> {
    let origin: Origin = json(row, 2)?;
    let body = match row.get::<_, Option<String>>(6)? {
        None => Body::Pruned,
        Some(text) if origin.is_keyless() => Body::Text(text),
        Some(text) => Body::Envelope(Json::new(text).map_err(|error| damaged(6, error))?),
    };
    Ok(Entry {
        seq: row.get(0)?,
        at: Time::from_micros(row.get(1)?),
        origin,
        route: json(row, 3)?,
        digest: Digest(row.get(4)?),
        hash: Digest(row.get(5)?),
        body,
    })
}

fn checkpoint(row: &Row) -> Result<Checkpoint> {
    Ok(Checkpoint {
        seq: row.get(0)?,
        hash: Digest(row.get(1)?),
        signature: row.get::<_, [u8; 64]>(2)?.into(),
    })
}

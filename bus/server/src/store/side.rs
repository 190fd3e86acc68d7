//! What is stored beside the log: keyless callers' sessions and notes, and a door's view of a mailbox.

use std::ops::ControlFlow;

use hivebus_protocol::mail::Lane;
use hivebus_protocol::{Json, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Result, Store, first, json};
use crate::gateway::{Failure, Order, Session, Sessions, Unread};

impl Store {
    pub(crate) fn put_session(&self, session: &Session) -> Result<()> {
        let (id, name, handle) = (&session.id, &session.name, &session.handle.handle);
        let (until, text) = (session.live_until.micros(), Json::of(session));
        self.write(
            "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)",
            (id, name, handle, until, text.text()),
        )
        .map(drop)
    }

    /// The matching sessions that are live after `time`, the most recently seen first.
    pub(crate) fn sessions(&self, which: Sessions<'_>, time: Time) -> Result<Vec<Session>> {
        let (condition, value) = match which {
            Sessions::All => ("?1 = ''", ""),
            Sessions::Id(id) => ("id = ?1", id),
            Sessions::Name(name) => ("name = ?1", name),
            Sessions::Handle(handle) => ("handle = ?1 AND handle != ''", handle),
        };
        let sql = format!("SELECT session FROM sessions WHERE {condition} AND live_until > ?2");
        // Every session, lapsed or not, is later than the zero time.
        let after = if time == Time::ZERO { i64::MIN } else { time.micros() };
        let mut sessions: Vec<Session> = self.all(&sql, (value, after), |row| json(row, 0))?;
        sessions.sort_by_key(|session| std::cmp::Reverse(session.seen));
        Ok(sessions)
    }

    pub(crate) fn count_sessions(&self, time: Time) -> Result<usize> {
        let sql = "SELECT count(*) FROM sessions WHERE live_until > ?";
        Ok(self.one(sql, [time.micros()], first)?.unwrap_or(0))
    }

    /// Leaves the bodies on disk, and out what is due to expire but not yet swept.
    pub(crate) fn scan_unread(
        &self,
        (lane, name): (Lane, &str),
        order: Order,
        now: Time,
        mut visit: impl FnMut(Unread<'_>) -> std::result::Result<ControlFlow<()>, Failure>,
    ) -> std::result::Result<(), Failure> {
        let direction = match order {
            Order::OldestFirst => "ASC",
            Order::NewestFirst => "DESC",
        };
        let mut statement = self.db.prepare_cached(&format!(
            "SELECT seq, route ->> '$.type', route -> '$.note' FROM unread JOIN log USING (seq)
             WHERE lane = ? AND recipient = ? AND (expires IS NULL OR expires > ?)
             ORDER BY unread.seq {direction}"
        ))?;
        let mut rows = statement.query((lane as u8, name, now.micros()))?;
        while let Some(row) = rows.next()? {
            let text = |column| -> Result<_> { Ok(row.get_ref(column)?.as_str_or_null()?) };
            let (seq, kind, note) = (row.get(0)?, text(1)?.unwrap_or_default(), text(2)?);
            if visit(Unread { seq, kind, note })?.is_break() {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn has_session(&self, name: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM sessions WHERE name = ?", [name], |_| Ok(()))?.is_some())
    }

    pub(crate) fn note<T: DeserializeOwned>(&self, space: &str, key: &str) -> Result<Option<T>> {
        self.one("SELECT value FROM notes WHERE space = ? AND key = ?", [space, key], |row| {
            json(row, 0)
        })
    }

    pub(crate) fn put_note(&self, space: &str, key: &str, value: &impl Serialize) -> Result<()> {
        self.write("REPLACE INTO notes VALUES (?, ?, ?)", [space, key, Json::of(value).text()])
            .map(drop)
    }
}

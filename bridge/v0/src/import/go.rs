//! Recognising, locking and reading a Go hivebus's database.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use hivebus_protocol::Time;
use hivebus_rules::Capability;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Result};

use super::beside;
use crate::entry::Note;
use crate::wire::{Addressing, Channel, Message, Registration, Session};

/// A Go database that no other process has open, and that is all in one file.
pub(super) struct Database(Connection);

/// What is carried over.
pub(super) struct Contents {
    pub(super) sessions: Vec<Session>,
    pub(super) channels: Vec<Channel>,
    /// The queued messages, oldest first.
    pub(super) messages: Vec<(Message, Note)>,
    pub(super) events: Vec<ThreadEvent>,
    pub(super) capabilities: Vec<Capability>,
}

/// One event of a thread.
pub(super) struct ThreadEvent {
    pub(super) sequence: String,
    pub(super) thread: String,
    pub(super) kind: String,
    pub(super) json: String,
}

/// One row's values as text. A column that this database lacks reads as empty.
struct Row(HashMap<String, String>);

/// Whether the file is an SQLite database that no program has marked as its own, as ours is.
pub(super) fn is_unmarked(path: &Path) -> bool {
    let mut header = [0; 72];
    let read =
        path.is_file() && File::open(path).and_then(|mut f| f.read_exact(&mut header)).is_ok();
    read && header.starts_with(b"SQLite format 3\0") && header[68..] == [0; 4]
}

/// Whether the database at this canonical path has Go's tables. It is not changed.
pub(super) fn has_go_tables(path: &Path) -> Result<bool> {
    let mut url =
        url::Url::from_file_path(path).map_err(|()| rusqlite::Error::InvalidPath(path.into()))?;
    // The tables may be only in the write-ahead log. If not, no file is made beside a stranger's.
    if !beside(path, "-wal").metadata().is_ok_and(|log| log.len() > 0) {
        url.set_query(Some("immutable=1"));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let db = Connection::open_with_flags(url.as_str(), flags)?;
    db.busy_timeout(Duration::ZERO)?;
    let has = |table, column| {
        let sql = "SELECT count(*) FROM pragma_table_info(?) WHERE name = ?";
        db.query_row(sql, [table, column], |row| row.get::<_, bool>(0))
    };
    Ok(has("agent_messages", "target_participant_id")? || has("thread_events", "event_kind")?)
}

impl Database {
    /// Fails as busy if any other connection is open, since each holds a shared lock on the file.
    pub(super) fn seize(path: &Path) -> Result<Self> {
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.busy_timeout(Duration::ZERO)?;
        // Leaving WAL mode folds the log in and deletes it. A Go server goes back by itself.
        db.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT;
             PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE",
        )?;
        Ok(Self(db))
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        let queued = "message_id IN (SELECT message_id FROM agent_messages WHERE state = 'queued')";
        let events =
            self.rows("agent_message_events", &format!("state = 'queued' AND {queued}"))?;
        let events: HashMap<_, _> =
            events.iter().map(|row| (row.text("message_id"), row)).collect();
        let with_note = |row: &Row| {
            let message = row.message();
            let event = events.get(&message.message_id);
            let note = Note {
                target_session_id: event.map(|e| e.text("target_session_id")).unwrap_or_default(),
                queue_position: event.and_then(|event| event.text("queue_position").parse().ok()),
                ..Note::from_elsewhere(&message)
            };
            (message, note)
        };
        let mut messages: Vec<_> =
            self.rows("agent_messages", "state = 'queued'")?.iter().map(with_note).collect();
        messages.sort_by_key(|(message, _)| message.created_at);
        Ok(Contents {
            sessions: self.rows("agent_sessions", "true")?.iter().map(Row::session).collect(),
            channels: self.rows("agent_channels", "true")?.iter().map(Row::channel).collect(),
            messages,
            events: self
                .rows("thread_events", "true ORDER BY sequence")?
                .iter()
                .map(Row::event)
                .collect(),
            capabilities: self
                .rows("worker_capabilities", "true")?
                .iter()
                .map(Row::capability)
                .collect(),
        })
    }

    fn rows(&self, table: &str, condition: &str) -> Result<Vec<Row>> {
        if !self.0.table_exists(None, table)? {
            return Ok(Vec::new());
        }
        let mut statement = self.0.prepare(&format!("SELECT * FROM {table} WHERE {condition}"))?;
        // Lists have one of these endings, though they hold lines and not JSON.
        let plain =
            |name: &str| name.trim_end_matches("_json").trim_end_matches("_text").to_owned();
        let columns: Vec<_> = statement.column_names().map(plain).collect();
        let rows = statement.query_map([], |row| {
            let value = |(nth, column): (usize, &String)| {
                let text = match row.get_ref(nth)? {
                    ValueRef::Text(text) | ValueRef::Blob(text) => {
                        String::from_utf8_lossy(text).into()
                    }
                    ValueRef::Integer(number) => number.to_string(),
                    ValueRef::Null | ValueRef::Real(_) => String::new(),
                };
                Ok((column.clone(), text))
            };
            columns.iter().enumerate().map(value).collect::<Result<_>>().map(Row)
        });
        rows?.collect()
    }
}

impl Row {
    fn session(&self) -> Session {
        let registration = Registration {
            agent_id: self.text("agent_id"),
            installation_id: self.text("installation_id"),
            session_id: self.text("session_id"),
            participant_id: self.text("participant_id"),
            capabilities: self.list("capabilities"),
            roles: self.list("roles"),
            answer_public_key: self.text("answer_public_key"),
            handle: self.text("handle"),
            repository: self.text("repository"),
            delivery_mode: self.text("delivery_mode"),
            session_status: self.text("session_status"),
            lease_expires_at: self.time("lease_expires_at").to_string(),
            host_alias: self.text("host_alias"),
            replaces_session_id: self.text("replaces_session_id"),
        };
        let (registered_at, last_seen_at) = (self.time("registered_at"), self.time("last_seen_at"));
        Session { registration, registered_at, last_seen_at }
    }

    fn channel(&self) -> Channel {
        Channel {
            channel_id: self.text("channel_id"),
            display_name: self.text("display_name"),
            description: self.text("description"),
            // A value that is not understood must not open a channel up.
            restricted: !["0", "false"].contains(&self.text("restricted").as_str()),
            allowed_participants: self.list("allowed_participants"),
            allowed_agents: self.list("allowed_agents"),
            allowed_roles: self.list("allowed_roles"),
            created_at: self.time("created_at"),
            updated_at: self.time("updated_at"),
        }
    }

    fn message(&self) -> Message {
        Message {
            message_id: self.text("message_id"),
            sender_session_id: self.text("sender_session_id"),
            sender_participant_id: self.text("sender_participant_id"),
            target_participant_id: self.text("target_participant_id"),
            addressing: Addressing {
                target_agent_id: self.text("target_agent_id"),
                target_answer_public_key: self.text("target_answer_public_key"),
                target_handle: self.text("target_handle"),
                target_repository: self.text("target_repository"),
                resolved_target_participant_id: self.text("resolved_target_participant_id"),
                resolved_target_session_id: self.text("resolved_target_session_id"),
                resolution_mode: self.text("resolution_mode"),
                ignored_target_participant_id: self.text("ignored_target_participant_id"),
                channel_id: self.text("channel_id"),
            },
            body: self.text("body"),
            created_at: self.time("created_at"),
            // Mail is kept rather than lost over a time that cannot be read.
            expires_at: self.text("expires_at").parse().unwrap_or(Time::MAX),
            ..Message::default()
        }
    }

    fn event(&self) -> ThreadEvent {
        let [sequence, thread, kind, json] =
            ["sequence", "thread_id", "event_kind", "payload"].map(|column| self.text(column));
        ThreadEvent { sequence, thread, kind, json }
    }

    fn capability(&self) -> Capability {
        let count = |column| self.text(column).parse().unwrap_or_default();
        Capability {
            worker_id: self.text("worker_id"),
            capability_id: self.text("capability_id"),
            requirements: self.list("requirements"),
            risk_level: self.text("risk_level"),
            trust_level: self.text("trust_level"),
            observation_count: count("observation_count"),
            success_count: count("success_count"),
            first_observed_at: self.time("first_observed_at"),
            last_observed_at: self.time("last_observed_at"),
            approved_by: self.text("approved_by"),
            approved_at: self.text("approved_at").parse().ok().filter(|at| *at != Time::ZERO),
            last_observed_tool: self.text("last_observed_tool"),
            ..Capability::default()
        }
    }

    fn text(&self, column: &str) -> String {
        self.0.get(column).cloned().unwrap_or_default()
    }

    fn list(&self, column: &str) -> Vec<String> {
        self.text(column).lines().filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    fn time(&self, column: &str) -> Time {
        self.text(column).parse().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use hivebus_mutants::mutants;
    use hivebus_protocol::Json;
    use serde::Serialize;
    use serde::de::DeserializeOwned;

    use super::*;

    const ROW: &str = "restricted=0,body=hi there,roles=a\nb,observation_count=3,\
        created_at=2027-01-04T09:30:00.5+01:00,expires_at=2027-01-05T09:30:00Z,\
        lease_expires_at=2027-01-04T09:31:00Z,approved_at=0001-01-01T00:00:00Z";

    fn reads_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
        assert_eq!(&Json::of(value).parse::<T>().unwrap(), value);
    }

    #[test]
    fn any_row_can_be_stored_and_neither_opens_a_channel_nor_loses_mail() {
        mutants(&[ROW], |text, _| {
            let text = String::from_utf8_lossy(text);
            let cells = text.split(',').filter_map(|cell| cell.split_once('='));
            let row = Row(cells.map(|(column, value)| (column.into(), value.into())).collect());
            let (session, message, capability) = (row.session(), row.message(), row.capability());
            reads_back(&session);
            reads_back(&message);
            reads_back(&capability);
            assert!(session.registration.lease_expires_at.parse::<Time>().is_ok());
            assert!(
                session.registration.roles.iter().all(|it| !it.is_empty() && !it.contains('\n'))
            );
            assert_ne!(capability.approved_at, Some(Time::ZERO));
            assert_eq!(message.body, row.text("body"));
            let is_dated = row.text("expires_at").parse::<Time>().is_ok();
            assert!(is_dated || message.expires_at == Time::MAX);
            assert!(row.channel().restricted || matches!(&*row.text("restricted"), "0" | "false"));
            is_dated
        });
    }
}

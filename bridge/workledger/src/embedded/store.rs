//! The ledger's file: opening it, and finding and storing records.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hivebus_client::files;
use hivebus_contracts::ledger::{Cause, Failure, Record};
use hivebus_protocol::Json;
use rusqlite::{Connection, ErrorCode, Params, TransactionBehavior, params};

use crate::{Result, check};

/// "hvwl", in SQLite's header.
const APPLICATION_ID: u32 = 0x6876_776c;

/// Step N takes a file from schema version N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

/// What tells a record from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot<'a> {
    pub(super) project: &'a str,
    pub(super) kind: &'static str,
    pub(super) work_order: u64,
    pub(super) note: u64,
    pub(super) name: &'a str,
}

/// The records, within one transaction.
pub(super) struct Store<'a>(pub(super) &'a Connection);

/// Creates or migrates the file. One that is not ours, or is newer, is left as it is.
pub(super) fn open(path: &Path) -> Result<Connection> {
    // Opening an existing file here would drop the locks of this process's other connections.
    if !path.exists() {
        let made = files::make_private_dir(files::parent(path))
            .and_then(|()| OpenOptions::new().create(true).append(true).mode(0o600).open(path));
        made.map_err(|error| Cause::Refused.because(error))?;
    }
    let mut db = Connection::open(path).map_err(failed)?;
    if version(&db)? < MIGRATIONS.len() {
        let steps = db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        for (step, version) in MIGRATIONS.iter().zip(1..).skip(version(&steps)?) {
            let stamp = format!(
                "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}"
            );
            steps.execute_batch(&format!("{step} {stamp}")).map_err(failed)?;
        }
        steps.commit().map_err(failed)?;
    }
    // With no write-ahead log the ledger is one file, which can be moved or deleted by itself.
    db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON").map_err(failed)?;
    Ok(db)
}

fn version(db: &Connection) -> Result<usize> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                  FROM pragma_application_id, pragma_user_version";
    let header = db.query_row(header, [], |row| <(i64, i64, i64)>::try_from(row));
    match header.map_err(failed)? {
        (0, 0, 0) => Ok(0),
        (id, ..) if id != i64::from(APPLICATION_ID) => {
            Err(Cause::Refused.because("it is not a hivebus ledger; move it away"))
        }
        (_, version, _) => {
            let known = usize::try_from(version).ok().filter(|known| *known <= MIGRATIONS.len());
            let newer = || format!("its schema version is {version}; upgrade hivebus");
            known.ok_or_else(|| Cause::Refused.because(newer()))
        }
    }
}

impl<'a> Slot<'a> {
    pub(super) fn new(project: &'a str, kind: &'static str) -> Self {
        Self { project, kind, work_order: 0, note: 0, name: "" }
    }

    pub(crate) fn of(record: &'a Record) -> Self {
        let slot = |kind| Self::new(record.project(), kind);
        match record {
            Record::Project(_) => slot("project"),
            Record::WorkOrder(order) => Self { work_order: order.id, ..slot("work_order") },
            Record::Note(note) => {
                Self { work_order: note.work_order, note: note.id, ..slot("note") }
            }
            Record::Blob(blob) => Self { name: &blob.key, ..slot("blob") },
            Record::Fact(fact) => Self { name: &fact.id, ..slot("fact") },
        }
    }
}

impl Store<'_> {
    /// The records whose bodies `sql` selects.
    pub(super) fn select(&self, sql: &str, values: impl Params) -> Result<Vec<Record>> {
        self.column::<String>(sql, values)?.iter().map(|body| parse(body)).collect()
    }

    pub(super) fn column<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql).map_err(failed)?;
        statement.query_map(values, |row| row.get(0)).and_then(Iterator::collect).map_err(failed)
    }

    pub(super) fn get(&self, slot: Slot<'_>) -> Result<Option<Record>> {
        let sql = "SELECT body FROM records WHERE (project, kind, work_order, note, name) = (?, ?, ?, ?, ?)";
        // SQLite has no such number, so it has no such record.
        let number = i64::try_from(slot.work_order).unwrap_or(-1);
        Ok(self.select(sql, params![slot.project, slot.kind, number, slot.note, slot.name])?.pop())
    }

    pub(super) fn made_under(&self, slot: Slot<'_>, key: &str) -> Result<Option<Record>> {
        let sql = "SELECT body FROM records WHERE project = ? AND kind = ? AND body ->> 'idempotency_key' = ?";
        Ok(self.select(sql, [slot.project, slot.kind, key])?.pop())
    }

    /// The highest numbers among a project's work orders, or among one work order's notes.
    pub(super) fn last(&self, slot: Slot<'_>) -> Result<u64> {
        let last = match slot.work_order {
            0 => self.column(
                "SELECT max(work_order) FROM records WHERE project = ? AND kind = ?",
                [slot.project, slot.kind],
            ),
            parent => self.column(
                "SELECT max(note) FROM records WHERE project = ? AND kind = ? AND work_order = ?",
                params![slot.project, slot.kind, parent],
            ),
        };
        Ok(last?.pop().flatten().unwrap_or(0))
    }

    pub(super) fn put(&self, record: &Record) -> Result<()> {
        check::record(record)?;
        let Slot { project, kind, work_order, note, name } = Slot::of(record);
        let place: Vec<i64> = self.column(
            "INSERT INTO records (project, kind, work_order, note, name, body) VALUES (?, ?, ?, ?, ?, ?) \
             ON CONFLICT DO UPDATE SET body = excluded.body RETURNING place",
            params![project, kind, work_order, note, name, Json::of(record).text()],
        )?;
        let (title, text): (_, Vec<_>) = match record {
            Record::WorkOrder(order) => {
                (&order.title, order.tags.iter().chain(order.sections.values()).cloned().collect())
            }
            Record::Fact(fact) => (&fact.text, vec![fact.source.clone()]),
            _ => return Ok(()),
        };
        let index = "INSERT OR REPLACE INTO words (rowid, title, text) VALUES (?, ?, ?)";
        self.0
            .execute(index, params![place.first(), title, text.join("\n")])
            .map(drop)
            .map_err(failed)
    }
}

/// A full-text query for all of these words, in which none can be taken for an operator.
pub(super) fn all_of(words: &str) -> Result<String> {
    let words = words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let query = words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" ");
    Cause::Invalid.unless(!query.is_empty(), || "a search needs at least one letter or digit")?;
    Ok(query)
}

fn parse(body: &str) -> Result<Record> {
    let damaged = |error| format!("a record in the ledger's file is damaged: {error}; {REBUILD}");
    serde_json::from_str(body).map_err(|error| Cause::Refused.because(damaged(error)))
}

pub(super) fn failed(error: rusqlite::Error) -> Failure {
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            Cause::Refused.because(format!("{error}; {REBUILD}"))
        }
        _ => Cause::Unavailable.because(format!("the ledger's file cannot be used: {error}")),
    }
}

const REBUILD: &str =
    "stop the bus and move its .ledger file away, and that is built again from the log";

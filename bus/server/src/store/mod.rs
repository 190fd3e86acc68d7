//! The database. All SQL on it is in this module.

mod audit;
mod check;
mod judged;
mod link;
mod log;
mod mail;
mod open;
mod side;
mod work;

use std::cell::Cell;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

pub(crate) type Result<T> = rusqlite::Result<T>;

/// One connection. The first write opens a transaction, which lasts until [`Store::commit`].
#[derive(Debug)]
pub(crate) struct Store {
    db: Connection,
    writing: Cell<bool>,
}

impl Store {
    /// Whether there is anything to commit.
    pub(crate) fn is_writing(&self) -> bool {
        self.writing.get()
    }

    /// Returns once everything written is on disk.
    pub(crate) fn commit(&self) -> Result<()> {
        if self.writing.get() || !self.db.is_autocommit() {
            self.db.prepare_cached("COMMIT")?.execute([])?;
            self.writing.set(false);
        }
        Ok(())
    }

    pub(crate) fn roll_back(&self) -> Result<()> {
        self.writing.set(false);
        // After some failures SQLite has rolled back by itself.
        if self.db.is_autocommit() { Ok(()) } else { self.db.execute_batch("ROLLBACK") }
    }

    /// Until the commit, reads share one lock and see the database as it is at the first of them.
    pub(crate) fn freeze(&self) -> Result<()> {
        self.db.prepare_cached("BEGIN")?.execute([]).map(drop)
    }

    /// Returns how many rows changed.
    fn write(&self, sql: &str, params: impl Params) -> Result<usize> {
        if self.db.is_autocommit() {
            self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        }
        self.writing.set(true);
        self.db.prepare_cached(sql)?.execute(params)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(params, read).optional()
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.db.prepare_cached(sql)?.query_map(params, read)?.collect()
    }
}

fn first<T: rusqlite::types::FromSql>(row: &Row) -> Result<T> {
    row.get(0)
}

fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| damaged(column, error))
}

fn damaged(column: usize, error: serde_json::Error) -> rusqlite::Error {
    let problem = format!("a row is damaged ({error}), as `hivebus audit verify` shows");
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, problem.into())
}

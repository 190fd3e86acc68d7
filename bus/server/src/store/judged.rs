//! The judge's rows.

use hivebus_protocol::Json;

use super::{Result, Store, json};

impl Store {
    pub(crate) fn row(&self, key: &str) -> Result<Option<Json>> {
        self.one("SELECT value FROM judged WHERE key = ?", [key], |row| json(row, 0))
    }

    pub(crate) fn rows(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, Json)>> {
        let sql = "SELECT key, value FROM judged WHERE key > ? AND key < ? ORDER BY key";
        let mut statement = self.db.prepare_cached(sql)?;
        statement
            .query_map([after, before], |row| Ok((row.get(0)?, json(row, 1)?)))?
            .take(limit)
            .collect()
    }

    pub(crate) fn put_row(&self, key: &str, value: Option<&Json>) -> Result<()> {
        match value {
            Some(value) => self.write("REPLACE INTO judged VALUES (?, ?)", [key, value.text()]),
            None => self.write("DELETE FROM judged WHERE key = ?", [key]),
        }
        .map(drop)
    }
}

//! The state's rows, as a desk sees them: the store's, under its own changes.

use std::collections::BTreeMap;
use std::ops::Bound::Excluded;

use hivebus_protocol::{Code, Json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Desk, Fault, Outcome};

/// Sorts after whatever can follow a key.
const END: char = '~';

/// The key of a row, or the start of the keys of a range. Quotes keep any parts apart.
pub(super) fn key<const N: usize>(table: &str, parts: [&str; N]) -> String {
    parts.into_iter().fold(format!("{table} "), |key, part| key + Json::of(part).text())
}

/// The key at `place` within a range. The fixed width makes keys sort as their places do.
pub(super) fn at(range: &str, place: u64) -> String {
    format!("{range}{place:016x}")
}

impl Desk<'_> {
    pub(super) fn get<T: DeserializeOwned>(&self, key: String) -> Outcome<Option<T>> {
        match self.changes.rows.get(&key) {
            Some(changed) => changed.as_ref().map(decode).transpose(),
            None => self.store.get(&key)?.as_ref().map(decode).transpose(),
        }
    }

    /// A row that a request names.
    pub(super) fn find<T: DeserializeOwned>(&self, table: &str, id: &str) -> Outcome<T> {
        let unknown = || Code::NotFound.because(format!("there is no {table} {id:?}"));
        Ok(self.get(key(table, [id]))?.ok_or_else(unknown)?)
    }

    pub(super) fn put(&mut self, key: String, value: &(impl Serialize + ?Sized)) {
        self.changes.rows.insert(key, Some(Json::of(value)));
    }

    pub(super) fn remove(&mut self, key: String) {
        self.changes.rows.insert(key, None);
    }

    /// The first `limit` rows of a range.
    pub(super) fn first<T: DeserializeOwned>(&self, range: &str, limit: usize) -> Outcome<Vec<T>> {
        self.after(range, range, limit)
    }

    /// The first `limit` rows of a range that come after this key.
    pub(super) fn after<T: DeserializeOwned>(
        &self,
        range: &str,
        after: &str,
        limit: usize,
    ) -> Outcome<Vec<T>> {
        self.between(after, &format!("{range}{END}"), limit)
    }

    pub(super) fn between<T: DeserializeOwned>(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Outcome<Vec<T>> {
        let changed = self.changes.rows.range::<str, _>((Excluded(after), Excluded(before)));
        let stored =
            self.store.between(after, before, limit.saturating_add(changed.clone().count()))?;
        let mut rows: BTreeMap<_, _> = stored.iter().map(|(key, row)| (key, Some(row))).collect();
        rows.extend(changed.map(|(key, row)| (key, row.as_ref())));
        rows.into_values().flatten().take(limit).map(decode).collect()
    }
}

fn decode<T: DeserializeOwned>(row: &Json) -> Outcome<T> {
    row.parse().map_err(|error| Fault::Storage(format!("a thread's state is damaged: {error}")))
}

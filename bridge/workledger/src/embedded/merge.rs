//! The whole ledger, out and in.

use std::cmp::Ordering;

use hivebus_contracts::ledger::{Cause, Record, Reference};

use super::store::{Slot, Store, failed};
use super::{Embedded, work_order};
use crate::Result;

impl Embedded {
    /// Every record, in an order that depends only on what they are: by project, and each work
    /// order before its notes.
    pub fn export(&self) -> Result<Vec<Record>> {
        let sql = "SELECT body FROM records ORDER BY project, work_order, note, kind DESC, name";
        self.read(|store| store.select(sql, []))
    }

    /// The last entry of this log that was taken in.
    pub(crate) fn cursor(&self, log: &str) -> Result<u64> {
        let found = self.read(|store| store.column("SELECT cursor FROM logs WHERE id = ?", [log]));
        Ok(found?.pop().unwrap_or(0))
    }

    /// Takes in the records that this log holds up to `cursor`.
    pub(crate) fn catch_up(&self, log: &str, records: &[Record], cursor: u64) -> Result<()> {
        self.write(|store| {
            for record in records {
                if store.get(Slot::of(record))?.is_none_or(|here| here.rev() < record.rev()) {
                    store.put(record)?;
                }
            }
            let note = "INSERT OR REPLACE INTO logs VALUES (?, ?)";
            store.0.execute(note, rusqlite::params![log, cursor]).map(drop).map_err(failed)
        })
    }
}

/// The later revision of each record wins. Two that differ otherwise need a person to choose.
pub(super) fn merge(store: &Store<'_>, records: &[Record]) -> Result<Vec<Record>> {
    let mut standing = Vec::new();
    for record in records {
        let here = store.get(Slot::of(record))?;
        let clash = |how| Err(Cause::Conflict.because(format!("{record} {how}")));
        match (&here, record) {
            (Some(Record::WorkOrder(here)), Record::WorkOrder(order))
                if here.idempotency_key != order.idempotency_key =>
            {
                return clash("is another work order here; give it and its notes a free number");
            }
            (Some(here @ Record::Note(_)), _) if here != record => {
                return clash("is another note here; give it a free id");
            }
            (_, Record::Note(note)) => {
                work_order(
                    store,
                    &Reference { project: note.project.clone(), id: note.work_order },
                )?;
            }
            _ => {}
        }
        match here.as_ref().map_or(Ordering::Less, |here| here.rev().cmp(&record.rev())) {
            Ordering::Less => store.put(record)?,
            Ordering::Equal if here.as_ref() == Some(record) => {}
            Ordering::Equal => {
                return clash(
                    "differs here at the same rev; raise its rev to replace it, or delete its line",
                );
            }
            Ordering::Greater => continue,
        }
        standing.push(record.clone());
    }
    Ok(standing)
}

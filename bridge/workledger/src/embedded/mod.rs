//! The ledger that needs no set-up: one SQLite file.

mod merge;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use hivebus_client::lock;
use hivebus_contracts::ledger::{
    Blob, Cause, Content, Edit, Fact, FactSelection, Failure, NewFact, NewWorkOrder, Note, Project,
    Record, Reference, Selection, WorkOrder, status,
};
use hivebus_protocol::{Digest, Time};
use rusqlite::{Connection, TransactionBehavior, params};

pub(crate) use self::store::Slot;
use self::store::{Store, all_of, failed};
use crate::ledger::{check_not_held, edited, overlay};
use crate::{Author, Ledger, Result, check};

/// The records of one variant, from an option or a list.
macro_rules! only {
    ($variant:ident, $records:expr) => {
        $records.into_iter().filter_map(|record| match record {
            Record::$variant(inner) => Some(inner),
            _ => None,
        })
    };
}

/// A ledger in a SQLite file.
#[derive(Debug)]
pub struct Embedded(Mutex<Connection>);

impl Embedded {
    /// Opens the file, making it if need be. Several processes may have it open.
    pub fn open(path: &Path) -> Result<Self> {
        let named =
            |failure: Failure| failure.cause.because(format!("{}: {failure}", path.display()));
        store::open(path).map(Mutex::new).map(Self).map_err(named)
    }

    fn read<T>(&self, work: impl FnOnce(&Store<'_>) -> Result<T>) -> Result<T> {
        work(&Store(&lock(&self.0)))
    }

    /// Runs `work` in a transaction, so that a refusal leaves nothing behind.
    fn write<T>(&self, work: impl FnOnce(&Store<'_>) -> Result<T>) -> Result<T> {
        let mut db = lock(&self.0);
        let writing =
            db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        let done = work(&Store(&writing))?;
        writing.commit().map(|()| done).map_err(failed)
    }

    /// Replaces a work order that nobody else holds, unless that would change nothing.
    fn revise(
        &self,
        which: &Reference,
        by: &Author,
        revised: impl FnOnce(&WorkOrder) -> Result<WorkOrder>,
    ) -> Result<WorkOrder> {
        self.write(|store| {
            let old = work_order(store, which)?;
            check_not_held(&old, by)?;
            let mut new = revised(&old)?;
            if new != old {
                (new.rev, new.updated_at) = (old.rev + 1, Some(by.at.whole_seconds()));
                store.put(&Record::WorkOrder(new.clone()))?;
            }
            Ok(new)
        })
    }
}

impl Ledger for Embedded {
    fn url(&self) -> Option<String> {
        None
    }

    fn work_orders(&self, selection: &Selection, now: Time) -> Result<Vec<WorkOrder>> {
        let Selection { project, words, status, unclaimed, skip, limit } = selection;
        status.iter().try_for_each(|status| check::one_of("status", status, &status::ALL))?;
        let (source, order) = match words {
            Some(_) => ("words(?7) JOIN records ON place = words.rowid", "bm25(words, 10, 1)"),
            None => ("(SELECT ?7) JOIN records", "project, work_order"),
        };
        let sql = format!(
            "SELECT body FROM {source} WHERE kind = 'work_order' AND (?1 IS NULL OR project = ?1) \
             AND (?2 IS NULL OR body ->> 'status' = ?2) \
             AND (NOT ?3 OR body ->> 'status' NOT IN ('done', 'cancelled') AND (body ->> 'claimed_by' \
                 IS NULL OR unixepoch(body ->> 'lease_expires_at') <= unixepoch(?4))) \
             ORDER BY {order} LIMIT ?5 OFFSET ?6"
        );
        let words = words.as_deref().map(all_of).transpose()?;
        let (now, skip) =
            (now.whole_seconds().to_string(), i64::try_from(*skip).unwrap_or(i64::MAX));
        let values = params![project, status, unclaimed, now, limit, skip, words];
        Ok(only!(WorkOrder, self.read(|store| store.select(&sql, values))?).collect())
    }

    fn work_order(&self, which: &Reference) -> Result<WorkOrder> {
        self.read(|store| work_order(store, which))
    }

    fn create(&self, new: &NewWorkOrder, by: &Author) -> Result<WorkOrder> {
        let NewWorkOrder { project, title, priority, tags, sections } = new.clone();
        let slot = Slot::new(&new.project, "work_order");
        self.write(|store| {
            if let Some(made) = only!(WorkOrder, store.made_under(slot, &by.key)?).next() {
                return Ok(made);
            }
            let order = WorkOrder {
                project,
                id: store.last(slot)? + 1,
                rev: 1,
                title,
                status: status::OPEN.into(),
                priority,
                tags,
                sections,
                created_by: Some(by.name.clone()),
                created_at: Some(by.at.whole_seconds()),
                idempotency_key: Some(by.key.clone()),
                ..WorkOrder::default()
            };
            store.put(&Record::WorkOrder(order.clone())).map(|()| order)
        })
    }

    fn update(&self, which: &Reference, edit: &Edit, by: &Author) -> Result<WorkOrder> {
        self.revise(which, by, |old| {
            let new = edited(old, edit, by)?;
            Ok(if new.is_active() { new } else { unclaimed(&new) })
        })
    }

    fn claim(&self, which: &Reference, minutes: u32, by: &Author) -> Result<WorkOrder> {
        let end = by.at.whole_seconds() + Duration::from_mins(minutes.into());
        self.revise(which, by, |old| {
            Cause::Conflict.unless(old.is_active(), || {
                format!("{which} is {}; set its status to open first", old.status)
            })?;
            Ok(WorkOrder {
                claimed_by: Some(by.name.clone()),
                lease_expires_at: Some(end),
                ..old.clone()
            })
        })
    }

    fn release(&self, which: &Reference, by: &Author) -> Result<WorkOrder> {
        self.revise(which, by, |old| Ok(unclaimed(old)))
    }

    fn notes(&self, which: &Reference) -> Result<Vec<Note>> {
        let sql = "SELECT body FROM records WHERE (project, kind, work_order) = (?, 'note', ?) ORDER BY note";
        let notes = self.read(|store| store.select(sql, params![which.project, which.id]))?;
        Ok(only!(Note, notes).collect())
    }

    fn add_note(&self, which: &Reference, content: &str, by: &Author) -> Result<Note> {
        let slot = Slot { work_order: which.id, ..Slot::new(&which.project, "note") };
        self.write(|store| {
            work_order(store, which)?;
            if let Some(made) = only!(Note, store.made_under(slot, &by.key)?).next() {
                return Ok(made);
            }
            let note = Note {
                project: which.project.clone(),
                work_order: which.id,
                id: store.last(slot)? + 1,
                content: content.into(),
                created_by: Some(by.name.clone()),
                created_at: Some(by.at.whole_seconds()),
                idempotency_key: Some(by.key.clone()),
            };
            store.put(&Record::Note(note.clone())).map(|()| note)
        })
    }

    fn blob(&self, project: &str, key: &str) -> Result<Blob> {
        let slot = Slot { name: key, ..Slot::new(project, "blob") };
        let missing = || format!("{project} has no blob {key:?}; see `hivebus ledger blob list`");
        only!(Blob, self.read(|store| store.get(slot))?)
            .next()
            .ok_or_else(|| Cause::NotFound.because(missing()))
    }

    fn blob_keys(&self, project: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM records WHERE project = ? AND kind = 'blob' ORDER BY name";
        self.read(|store| store.column(sql, [project]))
    }

    fn put_blob(&self, project: &str, key: &str, content: &Content) -> Result<Blob> {
        self.write(|store| {
            let slot = Slot { name: key, ..Slot::new(project, "blob") };
            let old = only!(Blob, store.get(slot)?).next();
            let rev = old.map_or(1, |old| old.rev + u64::from(old.content != *content));
            let blob =
                Blob { project: project.into(), key: key.into(), rev, content: content.clone() };
            store.put(&Record::Blob(blob.clone())).map(|()| blob)
        })
    }

    fn project(&self, name: &str) -> Result<Project> {
        self.read(|store| project(store, name))
    }

    fn set_project(&self, name: &str, meta: &BTreeMap<String, String>) -> Result<Project> {
        self.write(|store| {
            let old = project(store, name)?;
            let mut new = old.clone();
            overlay(&mut new.meta, meta);
            new.rev += u64::from(new != old || old.rev == 0);
            store.put(&Record::Project(new.clone())).map(|()| new)
        })
    }

    fn facts(&self, selection: &FactSelection) -> Result<Vec<Fact>> {
        let FactSelection { project, words, kind, confidence, limit } = selection;
        let matching =
            if words.is_some() { "place IN (SELECT rowid FROM words(?5))" } else { "?5 IS NULL" };
        let rank = |of: &str| format!("instr('low medium high', {of})");
        let (certainty, least) = (rank("body ->> 'confidence'"), rank("coalesce(?3, 'low')"));
        let sql = format!(
            "SELECT body FROM records WHERE project = ?1 AND kind = 'fact' AND {matching} \
             AND body ->> 'retracted' IS NULL AND (?2 IS NULL OR body ->> 'kind' = ?2) \
             AND {certainty} >= {least} \
             ORDER BY {certainty} DESC, unixepoch(body ->> 'recorded_at') DESC, place DESC LIMIT ?4"
        );
        let words = words.as_deref().map(all_of).transpose()?;
        let (kind, confidence) = (kind.map(|k| k.to_string()), confidence.map(|c| c.to_string()));
        let values = params![project, kind, confidence, limit, words];
        Ok(only!(Fact, self.read(|store| store.select(&sql, values))?).collect())
    }

    fn add_fact(&self, new: &NewFact, by: &Author) -> Result<Fact> {
        let NewFact { project, kind, text, source, confidence } = new.clone();
        let id = format!("{:.12}", Digest::of(format!("{kind}\n{text}").as_bytes()));
        let (recorded_by, recorded_at) = (by.name.clone(), by.at.whole_seconds());
        let new = Fact {
            project,
            id,
            rev: 1,
            kind,
            text,
            source,
            confidence,
            recorded_by,
            recorded_at,
            retracted: false,
        };
        self.write(|store| put_fact(store, new))
    }

    fn retract(&self, project: &str, id: &str, by: &Author) -> Result<Fact> {
        let missing = || format!("{project} has no fact {id:?}; see `hivebus ledger fact list`");
        self.write(|store| {
            let old =
                fact(store, project, id)?.ok_or_else(|| Cause::NotFound.because(missing()))?;
            let (recorded_by, recorded_at) = (by.name.clone(), by.at.whole_seconds());
            put_fact(store, Fact { retracted: true, recorded_by, recorded_at, ..old })
        })
    }

    fn import(&self, records: &[Record]) -> Result<Vec<Record>> {
        self.write(|store| merge::merge(store, records))
    }
}

fn work_order(store: &Store<'_>, which: &Reference) -> Result<WorkOrder> {
    let slot = Slot { work_order: which.id, ..Slot::new(&which.project, "work_order") };
    let missing = || format!("there is no work order {which}; see `hivebus ledger list`");
    only!(WorkOrder, store.get(slot)?).next().ok_or_else(|| Cause::NotFound.because(missing()))
}

fn unclaimed(order: &WorkOrder) -> WorkOrder {
    WorkOrder { claimed_by: None, lease_expires_at: None, ..order.clone() }
}

fn project(store: &Store<'_>, name: &str) -> Result<Project> {
    let stored = only!(Project, store.get(Slot::new(name, "project"))?).next();
    Ok(stored.unwrap_or(Project { project: name.into(), ..Project::default() }))
}

fn fact(store: &Store<'_>, project: &str, id: &str) -> Result<Option<Fact>> {
    Ok(only!(Fact, store.get(Slot { name: id, ..Slot::new(project, "fact") })?).next())
}

fn put_fact(store: &Store<'_>, mut new: Fact) -> Result<Fact> {
    if let Some(old) = fact(store, &new.project, &new.id)? {
        new.rev = old.rev;
        new.rev += u64::from(new != old);
    }
    store.put(&Record::Fact(new.clone())).map(|()| new)
}

//! What every ledger offers, and the rules that hold for all of them.

use std::collections::BTreeMap;

use hivebus_contracts::ledger::{
    Blob, Cause, Change, Content, Edit, Fact, FactSelection, Failure, Lookup, NewFact,
    NewWorkOrder, Note, Project, RECORD_BYTES, Record, Reference, Reply, Selection, WorkOrder,
};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Time, json};

use crate::check;

/// Records in one reply. More would not be read, by a person or in a prompt.
const REPLY_RECORDS: usize = 1000;

/// Hits that are looked through before a work order is made. The best matches come first.
const HITS_CHECKED: usize = 50;

/// The result of a call to a ledger.
pub type Result<T> = std::result::Result<T, Failure>;

/// A place that keeps work orders. Calls block.
///
/// Making the same write again straight away, under the same [`Author::key`], changes nothing more.
pub trait Ledger: Send + Sync {
    /// The outside ledger's URL, or `None` for the embedded one.
    fn url(&self) -> Option<String>;

    /// Lists or searches work orders.
    fn work_orders(&self, selection: &Selection, now: Time) -> Result<Vec<WorkOrder>>;

    /// One work order.
    fn work_order(&self, which: &Reference) -> Result<WorkOrder>;

    /// Makes a work order, or finds the one that was made under this key.
    fn create(&self, new: &NewWorkOrder, by: &Author) -> Result<WorkOrder>;

    /// Edits a work order.
    fn update(&self, which: &Reference, edit: &Edit, by: &Author) -> Result<WorkOrder>;

    /// Holds a work order for its author, or extends the hold.
    fn claim(&self, which: &Reference, minutes: u32, by: &Author) -> Result<WorkOrder>;

    /// Gives up the hold.
    fn release(&self, which: &Reference, by: &Author) -> Result<WorkOrder>;

    /// A work order's notes, oldest first.
    fn notes(&self, which: &Reference) -> Result<Vec<Note>>;

    /// Adds a note, or finds the one that was added under this key.
    fn add_note(&self, which: &Reference, content: &str, by: &Author) -> Result<Note>;

    /// One blob.
    fn blob(&self, project: &str, key: &str) -> Result<Blob>;

    /// The keys of a project's blobs.
    fn blob_keys(&self, project: &str) -> Result<Vec<String>>;

    /// Stores a blob.
    fn put_blob(&self, project: &str, key: &str, content: &Content) -> Result<Blob>;

    /// A project's metadata.
    fn project(&self, project: &str) -> Result<Project>;

    /// Sets entries of a project's metadata. An empty value removes its entry.
    fn set_project(&self, project: &str, meta: &BTreeMap<String, String>) -> Result<Project>;

    /// Facts that are not retracted, the most certain and then the newest first.
    fn facts(&self, _selection: &FactSelection) -> Result<Vec<Fact>> {
        Err(embedded_only("facts"))
    }

    /// Records a fact.
    fn add_fact(&self, _new: &NewFact, _by: &Author) -> Result<Fact> {
        Err(embedded_only("facts"))
    }

    /// Retracts a fact.
    fn retract(&self, _project: &str, _id: &str, _by: &Author) -> Result<Fact> {
        Err(embedded_only("facts"))
    }

    /// Merges records in, all or none, and returns those that now stand as they were given.
    fn import(&self, _records: &[Record]) -> Result<Vec<Record>> {
        Err(embedded_only("imports"))
    }
}

/// Who asks for a write, and which write it is.
#[derive(Clone, Debug)]
pub struct Author {
    /// The name that signed it.
    pub name: String,
    /// The bus's time for it.
    pub at: Time,
    /// The same on every attempt.
    pub key: String,
    /// Whether an earlier attempt may have succeeded.
    pub again: bool,
}

impl dyn Ledger {
    /// Answers a lookup, with no more than fits in an envelope.
    pub fn look(&self, lookup: Lookup, now: Time) -> Result<Reply> {
        let mut reply = Reply { outside: self.url(), ..Reply::default() };
        let mut limit = REPLY_RECORDS;
        // Asking for one too many shows whether there are more.
        let mut one_more = |wanted: usize| {
            limit = limit.min(wanted);
            limit + 1
        };
        reply.records = match lookup {
            Lookup::WorkOrders(selection) => {
                let selection = Selection { limit: one_more(selection.limit), ..selection };
                self.work_orders(&selection, now)?.into_iter().map(Record::WorkOrder).collect()
            }
            Lookup::Facts(selection) => {
                let selection = FactSelection { limit: one_more(selection.limit), ..selection };
                self.facts(&selection)?.into_iter().map(Record::Fact).collect()
            }
            Lookup::WorkOrder(which) => {
                let order = Record::WorkOrder(self.work_order(&which)?);
                [order]
                    .into_iter()
                    .chain(self.notes(&which)?.into_iter().map(Record::Note))
                    .collect()
            }
            Lookup::Blob { project, key } => vec![Record::Blob(self.blob(&project, &key)?)],
            Lookup::Project(project) => vec![Record::Project(self.project(&project)?)],
            Lookup::BlobKeys(project) => {
                reply.keys = self.blob_keys(&project)?;
                Vec::new()
            }
        };
        reply.more = cut(&mut reply.records, limit) | cut(&mut reply.keys, limit);
        Ok(reply)
    }

    /// Makes a change, and returns the records as they now stand.
    pub fn apply(&self, change: &Change, by: &Author) -> Result<Vec<Record>> {
        check::change(change)?;
        Ok(vec![match change {
            Change::Import(records) => return self.import(records),
            Change::Create { order, force } => {
                // A repeat would be refused for the title of the very work order that it made.
                if !force && !by.again {
                    self.check_title_is_free(order, by.at)?;
                }
                Record::WorkOrder(self.create(order, by)?)
            }
            Change::Update(which, edit) => Record::WorkOrder(self.update(which, edit, by)?),
            Change::Note(which, content) => Record::Note(self.add_note(which, content, by)?),
            Change::Claim(which, minutes) => Record::WorkOrder(self.claim(which, *minutes, by)?),
            Change::Release(which) => Record::WorkOrder(self.release(which, by)?),
            Change::Blob { project, key, content } => {
                Record::Blob(self.put_blob(project, key, content)?)
            }
            Change::Project(project, meta) => Record::Project(self.set_project(project, meta)?),
            Change::Fact(new) => Record::Fact(self.add_fact(new, by)?),
            Change::Retract { project, id } => Record::Fact(self.retract(project, id, by)?),
        }])
    }

    /// Makes a work order, unless one of this title is already `ours`.
    ///
    /// An outside ledger forgets keys after a time, so the key alone would not do.
    pub(crate) fn create_once(
        &self,
        new: &NewWorkOrder,
        by: &Author,
        ours: impl Fn(&WorkOrder) -> bool,
    ) -> Result<WorkOrder> {
        check::new_work_order(new)?;
        for hit in self.titled_like(new, by.at)? {
            // A hit may be only an outline.
            let order =
                if hit.sections.is_empty() { self.work_order(&hit.reference())? } else { hit };
            if ours(&order) {
                return Ok(order);
            }
        }
        self.create(new, by)
    }

    fn check_title_is_free(&self, new: &NewWorkOrder, now: Time) -> Result<()> {
        let Some(twin) = self.titled_like(new, now)?.into_iter().find(WorkOrder::is_active) else {
            return Ok(());
        };
        Err(Cause::Conflict.because(format!(
            "work order {} already has this title; add a note to it, or use --force",
            twin.reference()
        )))
    }

    fn titled_like(&self, new: &NewWorkOrder, now: Time) -> Result<Vec<WorkOrder>> {
        let (project, words) = (Some(new.project.clone()), Some(new.title.clone()));
        let selection = Selection { project, words, limit: HITS_CHECKED, ..Selection::default() };
        let mut hits = match self.work_orders(&selection, now) {
            Err(failure) if failure.cause == Cause::Unavailable => return Err(failure),
            // A ledger that will not search can still create.
            hits => hits.unwrap_or_default(),
        };
        let title = new.title.trim().to_lowercase();
        hits.retain(|hit| hit.project == new.project && hit.title.trim().to_lowercase() == title);
        Ok(hits)
    }
}

/// Sets these entries, and removes those whose new value is empty.
pub(crate) fn overlay(entries: &mut BTreeMap<String, String>, new: &BTreeMap<String, String>) {
    entries.extend(new.clone());
    entries.retain(|name, value| !(value.is_empty() && new.contains_key(name)));
}

/// `old` with the edit made, if it is at the expected revision or this edit took it past that.
pub(crate) fn edited(old: &WorkOrder, edit: &Edit, by: &Author) -> Result<WorkOrder> {
    let mut new = old.clone();
    new.status = edit.status.clone().unwrap_or(new.status);
    new.priority = edit.priority.clone().unwrap_or(new.priority);
    overlay(&mut new.sections, &edit.sections);
    let current = edit.expected_rev.is_none_or(|rev| rev == old.rev);
    Cause::Conflict.unless(current || (by.again && new == *old), || {
        format!("{} is at revision {}; read it, and decide again", old.reference(), old.rev)
    })?;
    Ok(new)
}

/// Only its holder and the operator may change a work order that is claimed.
pub(crate) fn check_not_held(order: &WorkOrder, by: &Author) -> Result<()> {
    let rival = order.holder(by.at).filter(|name| *name != by.name && by.name != OPERATOR);
    let Some(rival) = rival else { return Ok(()) };
    let until = order.lease_expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    Err(Cause::Conflict.because(format!(
        "{rival} holds {}{until}; add a note, or have the operator release it",
        order.reference()
    )))
}

/// Keeps the first items that fit in a reply, and says whether any were left out.
fn cut(items: &mut Vec<impl serde::Serialize>, limit: usize) -> bool {
    let mut bytes = 0;
    let fitting = items.iter().take(limit).take_while(|item| {
        bytes += json::compact(item).len();
        bytes <= RECORD_BYTES
    });
    let kept = fitting.count();
    items.drain(kept..).len() > 0
}

fn embedded_only(what: &str) -> Failure {
    Cause::Refused
        .because(format!("only the embedded ledger has {what}, and this bus uses Workledger"))
}

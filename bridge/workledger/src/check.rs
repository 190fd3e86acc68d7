//! What a ledger is never sent, whichever it is.

use hivebus_contracts::ledger::{
    BLOB_BYTES, Cause, Change, Content, Edit, NewWorkOrder, RECORD_BYTES, Record, check_name,
};
use hivebus_protocol::json;

use crate::Result;

/// Bytes in a fact's text or source. A worker is given many facts, in a bounded prompt.
const FACT_BYTES: usize = 2048;

/// The longest claim: a week. Work that takes longer is claimed again.
const CLAIM_MINUTES: u32 = 7 * 24 * 60;

/// The highest id or revision. Beyond it, programs that read JSON lose digits.
const HIGHEST_NUMBER: u64 = (1 << 53) - 1;

const PRIORITIES: [&str; 4] = ["P0", "P1", "P2", "P3"];

pub(crate) fn change(change: &Change) -> Result<()> {
    match change {
        Change::Create { order, .. } => new_work_order(order),
        Change::Update(_, Edit { priority: new, .. }) => new.as_deref().map_or(Ok(()), priority),
        Change::Note(_, content) => present("a note", content),
        Change::Claim(_, minutes) => Cause::Invalid
            .unless((1..=CLAIM_MINUTES).contains(minutes), || "a claim lasts from 1m to 7d"),
        Change::Blob { project, key, content } => {
            check_name("a project", project).and(blob(key, content))
        }
        Change::Project(project, _) => check_name("a project", project),
        Change::Fact(new) => {
            check_name("a project", &new.project).and(fact(&new.text, &new.source))
        }
        Change::Import(records) => records.iter().try_for_each(record),
        Change::Release(_) | Change::Retract { .. } => Ok(()),
    }
}

pub(crate) fn new_work_order(new: &NewWorkOrder) -> Result<()> {
    check_name("a project", &new.project)?;
    present("a title", &new.title)?;
    priority(&new.priority)
}

/// Checks a record that comes from a file, or is about to be stored.
pub(crate) fn record(record: &Record) -> Result<()> {
    let number = |what: &str, number: u64| {
        Cause::Invalid.unless((1..=HIGHEST_NUMBER).contains(&number), || {
            format!("{what} must be from 1 to {HIGHEST_NUMBER}")
        })
    };
    let checks = || {
        check_name("a project", record.project())?;
        number("rev", record.rev())?;
        size(record)?;
        match record {
            Record::Project(_) => Ok(()),
            Record::WorkOrder(order) => {
                number("id", order.id)?;
                present("a title", &order.title)?;
                one_of("status", &order.status, &hivebus_contracts::ledger::status::ALL)?;
                priority(&order.priority)
            }
            Record::Note(note) => number("id", note.id)
                .and(number("work_order", note.work_order))
                .and(present("a note", &note.content)),
            Record::Blob(stored) => blob(&stored.key, &stored.content),
            Record::Fact(known) => {
                check_name("an id", &known.id).and(fact(&known.text, &known.source))
            }
        }
    };
    checks().map_err(|failure| failure.cause.because(format!("{record}: {failure}")))
}

fn size(record: &Record) -> Result<()> {
    let bytes = json::compact(record).len();
    Cause::Invalid.unless(bytes <= RECORD_BYTES, || {
        format!("it takes {bytes} bytes, and the limit is {RECORD_BYTES}; write less")
    })
}

fn blob(key: &str, content: &Content) -> Result<()> {
    check_name("a blob's key", key)?;
    Cause::Invalid.unless(content.bytes()?.len() <= BLOB_BYTES, || {
        format!("a blob holds at most {BLOB_BYTES} bytes; split it over several keys")
    })
}

fn fact(text: &str, source: &str) -> Result<()> {
    present("a fact", text)?;
    present("a fact's source", source)?;
    Cause::Invalid.unless(text.len().max(source.len()) <= FACT_BYTES, || {
        format!("a fact and its source each take at most {FACT_BYTES} bytes; use a blob for more")
    })
}

fn priority(priority: &str) -> Result<()> {
    one_of("priority", priority, &PRIORITIES)
}

pub(crate) fn one_of(what: &str, value: &str, known: &[&str]) -> Result<()> {
    Cause::Invalid.unless(known.contains(&value), || {
        format!("{value:?} is no {what}; use one of {}", known.join(", "))
    })
}

fn present(what: &str, text: &str) -> Result<()> {
    Cause::Invalid.unless(!text.trim().is_empty(), || format!("{what} must not be blank"))
}

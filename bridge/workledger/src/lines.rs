//! The ledger as JSON Lines, one record to a line, for keeping in git.

use std::collections::HashMap;

use hivebus_contracts::ledger::{Cause, Change, RECORD_BYTES, Record};
use hivebus_protocol::{Json, json};

use crate::embedded::Slot;
use crate::{Result, check};

/// Writes records. The same records always give the same bytes.
pub fn write(records: &[Record]) -> String {
    records.iter().map(|record| format!("{}\n", Json::of(record).text())).collect()
}

/// Reads and checks every line. Blank lines, and comments after `#` or `//`, are passed over.
pub fn read(text: &str) -> Result<Vec<Record>> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
    let said = |line: &str| !(line.is_empty() || line.starts_with('#') || line.starts_with("//"));
    let record = |(line, number): (&str, u64)| {
        let at = |problem: &str| Cause::Invalid.because(format!("line {number}: {problem}"));
        if line.starts_with("<<<<<<<") {
            return Err(at("a merge conflict begins here; resolve it first"));
        }
        let record = serde_json::from_str(line)
            .map_err(|error| at(&error.to_string().replace(" at line 1 column", " at column")))?;
        check::record(&record).map(|()| record).map_err(|failure| at(&failure.message))
    };
    lines.filter(|(line, _)| said(line)).map(record).collect()
}

/// The first of the `earlier` records that `later` has neither as it is nor at a higher revision.
pub fn first_not_in<'a>(earlier: &'a [Record], later: &[Record]) -> Option<&'a Record> {
    let later: HashMap<_, _> = later.iter().map(|record| (Slot::of(record), record)).collect();
    earlier.iter().find(|old| {
        later.get(&Slot::of(old)).is_none_or(|new| new.rev() <= old.rev() && new != old)
    })
}

/// The imports that carry these records over the bus, with the notes last.
pub fn imports(mut records: Vec<Record>) -> Vec<Change> {
    records.sort_by_key(|record| matches!(record, Record::Note(_)));
    let (mut batches, mut room) = (Vec::<Vec<Record>>::new(), 0);
    for record in records {
        let bytes = json::compact(&record).len() + 1;
        match batches.last_mut().filter(|_| bytes <= room) {
            Some(batch) => batch.push(record),
            None => {
                batches.push(vec![record]);
                room = RECORD_BYTES;
            }
        }
        room = room.saturating_sub(bytes);
    }
    batches.into_iter().map(Change::Import).collect()
}

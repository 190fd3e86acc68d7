//! Exporting and verifying a log. Neither needs the bus to run, and neither disturbs it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;

use hivebus_client::wire;
use hivebus_protocol::audit::{Audit, Checked, Fault, Record, Report};
use hivebus_protocol::{Checkpoint, limits};

use crate::error::At;
use crate::store::Store;
use crate::{Error, Layout};

/// Records checked together, and the bytes that they may hold.
const BATCH: usize = 2048;
const BATCH_BYTES: usize = 16 << 20;

/// A record, or why it cannot be read.
type Found = Result<Record, String>;

/// Writes the log of `database` as JSON Lines, and returns how many entries it had.
pub fn export(database: &Path, out: &mut impl Write) -> Result<u64, Error> {
    let (mut entries, mut line) = (0, Vec::new());
    records(&frozen(database)?, database, |found| {
        let record = found.map_err(|problem| Fault { seq: entries + 1, problem })?;
        entries += u64::from(matches!(record, Record::Entry(_)));
        line.clear();
        wire::encode(&record, &mut line);
        out.write_all(&line).at(Path::new("the export"))
    })?;
    out.flush().at(Path::new("the export"))?;
    Ok(entries)
}

/// The newest checkpoint that `database` holds.
pub fn last_checkpoint(database: &Path) -> Result<Checkpoint, Error> {
    Store::reader(database)?
        .last_checkpoint()
        .at(database)?
        .ok_or("it has no checkpoint")
        .at(database)
}

/// Checks a database, a backup or an export, and that it agrees with the `saved` checkpoints.
///
/// A log that fails gives [`Error::Audit`]. `progress` is told how many entries have passed.
pub fn verify(
    path: &Path,
    saved: Vec<Checkpoint>,
    progress: impl FnMut(u64),
) -> Result<Report, Error> {
    let mut checker =
        Checker { audit: Audit::new(saved), batch: Vec::new(), bytes: 0, passed: 0, progress };
    let seen = Layout::of(path).entries_seen();
    // Opening a pipe as a database would swallow its first bytes.
    let store = match path.metadata().map_or(true, |file| file.is_file()).then(|| frozen(path)) {
        None | Some(Err(Error::Foreign(_))) => None,
        Some(store) => Some(store?),
    };
    match &store {
        Some(store) => records(store, path, |found| checker.take(found))?,
        None => lines(path, |found| checker.take(found))?,
    }
    checker.flush()?;
    let (report, registry) = checker.audit.finish()?;
    if let Some(store) = store {
        let fault = |seq, problem: &str| Err(Fault { seq, problem: problem.into() }.into());
        if let Some(problem) = store.first_damage().at(path)? {
            return fault(report.entries, &format!("{} is damaged: {problem}", path.display()));
        }
        if report.entries < seen {
            return fault(report.entries + 1, &format!("it is lost; the log had {seen} entries"));
        }
        if !store.registry().is_ok_and(|stored| stored == registry) {
            return fault(
                report.entries,
                "the stored names, roles or rooms are not those that the log gives",
            );
        }
        if let Some((seq, problem)) = store.first_unaccounted().at(path)? {
            return fault(seq, problem);
        }
    }
    Ok(report)
}

struct Checker<P> {
    audit: Audit,
    batch: Vec<Found>,
    bytes: usize,
    passed: u64,
    progress: P,
}

enum Step {
    Entry(Checked),
    Checkpoint(Checkpoint),
    Unreadable(String),
}

impl<P: FnMut(u64)> Checker<P> {
    fn take(&mut self, found: Found) -> Result<(), Error> {
        let unreadable = found.is_err();
        if let Ok(Record::Entry(entry)) = &found {
            self.bytes += entry.body.size();
        }
        self.batch.push(found);
        if unreadable || self.batch.len() >= BATCH || self.bytes >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Checks the batch's signatures on every core, then its place in the chain in order.
    fn flush(&mut self) -> Result<(), Error> {
        let check = |found| match found {
            Ok(Record::Entry(entry)) => Step::Entry(Checked::new(entry)),
            Ok(Record::Checkpoint(checkpoint)) => Step::Checkpoint(checkpoint),
            Err(problem) => Step::Unreadable(problem),
        };
        let share =
            self.batch.len().div_ceil(std::thread::available_parallelism().map_or(1, Into::into));
        let mut batch = self.batch.drain(..);
        let shares = std::iter::from_fn(|| {
            Some(batch.by_ref().take(share).collect::<Vec<_>>()).filter(|s| !s.is_empty())
        });
        let steps: Vec<Vec<Step>> = std::thread::scope(|scope| {
            let workers: Vec<_> = shares
                .map(|share| scope.spawn(move || share.into_iter().map(check).collect()))
                .collect();
            workers
                .into_iter()
                .map(|worker| {
                    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        for step in steps.into_iter().flatten() {
            match step {
                Step::Entry(entry) => self.audit.entry(entry).map(|()| self.passed += 1)?,
                Step::Checkpoint(checkpoint) => self.audit.checkpoint(&checkpoint)?,
                Step::Unreadable(problem) => return Err(self.audit.unreadable(problem).into()),
            }
        }
        self.bytes = 0;
        (self.progress)(self.passed);
        Ok(())
    }
}

fn frozen(database: &Path) -> Result<Store, Error> {
    let store = Store::reader(database)?;
    store.freeze().at(database)?;
    Ok(store)
}

/// A database's entries, each followed by its checkpoint if it has one.
fn records(
    store: &Store,
    path: &Path,
    mut take: impl FnMut(Found) -> Result<(), Error>,
) -> Result<(), Error> {
    let (checkpoints, damage) = match store.checkpoints() {
        Ok(checkpoints) => (checkpoints, None),
        Err(error) => (Vec::new(), Some(Err(format!("a checkpoint is damaged: {error}")))),
    };
    let mut checkpoints = checkpoints.into_iter().peekable();
    let scanned = store.scan_all(|row| {
        let seq = row.as_ref().map_or(0, |entry| entry.seq);
        let due = std::iter::from_fn(|| checkpoints.next_if(|checkpoint| checkpoint.seq <= seq));
        let entry = row.map(|entry| Record::Entry(entry.into())).map_err(|error| error.to_string());
        let taken = std::iter::once(entry)
            .chain(due.map(Record::Checkpoint).map(Ok))
            .try_for_each(&mut take);
        taken.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    match scanned.at(path)? {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => {
            checkpoints.map(Record::Checkpoint).map(Ok).chain(damage).try_for_each(take)
        }
    }
}

/// An export's records.
fn lines(path: &Path, mut take: impl FnMut(Found) -> Result<(), Error>) -> Result<(), Error> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).at(path)?);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if file.by_ref().take(limits::REPLY_BYTES as u64).read_until(b'\n', &mut line).at(path)?
            == 0
        {
            break;
        }
        let record = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !record.is_empty() {
            take(
                serde_json::from_slice(record).map_err(|error| format!("line {number}: {error}")),
            )?;
        }
    }
    Ok(())
}

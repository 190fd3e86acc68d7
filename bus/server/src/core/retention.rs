//! Prunes the bodies of finished talk and task output, once the operator has set a retention.

use std::ops::RangeInclusive;
use std::time::Duration;

use hivebus_protocol::control::Pruned;
use hivebus_protocol::name::BUS;
use hivebus_protocol::{Body, Entry, Envelope, Time, mail, work};

use super::{Core, Failure, Log};
use crate::store::Store;

/// Entries looked at in one transaction, so that a backlog does not stall the bus.
const AT_ONCE: usize = 1024;

/// Pruning is gathered up, so that its own entries stay few.
const LONGEST_DELAY: Duration = Duration::from_secs(600);

/// The note that holds [`Pruning::through`].
const THROUGH: &str = "pruned_through";

/// By thread, the first output that pruning passed while its task was still open.
const PASSED_OUTPUT: &str = "bus.passed_output";

#[derive(Default)]
pub(super) struct Pruning {
    /// Every entry up to this one has been looked at.
    through: u64,
    pub(super) due: Option<Time>,
}

impl Pruning {
    pub(super) fn load(store: &Store, now: Time) -> Result<Self, Failure> {
        Ok(Self { through: store.note(BUS, THROUGH)?.unwrap_or(0), due: Some(now) })
    }

    pub(super) fn note_new_entry(&mut self, at: Time, retention: Option<Duration>) {
        self.due = self.due.or(retention.map(|retention| at + retention + delay(retention)));
    }
}

impl Core {
    /// Notes that a message has left a mailbox. Pruning may have passed it while it was unread.
    pub(super) fn note_finished(&mut self, seq: u64) -> Result<(), Failure> {
        if seq <= self.pruning.through {
            self.store.mark_prunable(seq)?;
            let soon = self.registry.retention().map(|retention| self.now + delay(retention));
            self.pruning.due = self.pruning.due.into_iter().chain(soon).min();
        }
        Ok(())
    }

    /// Has pruning go back to the output that it passed while the task in `thread` was open.
    pub(super) fn note_task_closed(&mut self, thread: &str) -> Result<(), Failure> {
        if let Some(first) = self.store.note::<u64>(PASSED_OUTPUT, thread)? {
            self.pruning =
                Pruning { through: self.pruning.through.min(first - 1), due: Some(self.now) };
            self.store.put_note(BUS, THROUGH, &self.pruning.through)?;
        }
        Ok(())
    }

    fn is_finished(&self, entry: &Entry) -> Result<bool, Failure> {
        let (kind, thread) = (&entry.route.kind, &entry.route.thread);
        if kind != work::OUTPUT {
            return Ok(mail::is_talk(kind)
                && self.unread_by(entry)?.is_empty()
                && !self.is_outbound(entry.seq)?);
        }
        let open = self.registry.task(thread).is_some_and(|task| !task.closed);
        if open && self.store.note::<u64>(PASSED_OUTPUT, thread)?.is_none() {
            self.store.put_note(PASSED_OUTPUT, thread, &entry.seq)?;
        }
        Ok(!open)
    }

    pub(super) fn prune(&mut self) -> Result<(), Failure> {
        let due = self.pruning.due.take_if(|due| *due <= self.now);
        let Some(retention) = due.and(self.registry.retention()) else { return Ok(()) };
        let old_enough = self.store.first_since(self.now - retention, self.log.head)? - 1;
        // A retention that was made longer covers again what the shorter one had passed.
        let passed = self.pruning.through.min(old_enough);
        let through = old_enough.min(passed + AT_ONCE as u64);
        let late = self.store.take_prunable(AT_ONCE)?;
        let backlog = late.len() == AT_ONCE || through < old_enough;
        let mut entries: Vec<RangeInclusive<u64>> = Vec::new();
        for seq in late.into_iter().filter(|seq| *seq <= passed).chain(passed + 1..=through) {
            let entry = self.entry(seq)?;
            if entry.body != Body::Pruned && self.is_finished(&entry)? {
                self.store.prune(seq)?;
                match entries.last_mut() {
                    Some(run) if run.end() + 1 == seq => *run = *run.start()..=seq,
                    _ => entries.push(seq..=seq),
                }
            }
        }
        if through != self.pruning.through {
            self.store.put_note(BUS, THROUGH, &through)?;
            self.pruning.through = through;
        }
        if let Some(next) = self.store.time_of(through + 1)? {
            self.pruning.note_new_entry(next, Some(retention));
        }
        if backlog {
            self.pruning.due = Some(self.now);
        }
        if !entries.is_empty() {
            self.log = Log { recent: [].into(), recent_bytes: 0, ..self.log };
            self.announce(Envelope::new(BUS, &Pruned { entries }, self.now), Vec::new())?;
            self.history.note_pruned();
        }
        Ok(())
    }
}

fn delay(retention: Duration) -> Duration {
    (retention / 10).clamp(Duration::from_millis(100), LONGEST_DELAY)
}

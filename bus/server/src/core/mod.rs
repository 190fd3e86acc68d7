//! The one thread that owns the database, and with it the order of the log.
//!
//! It takes every job that is ready, runs them in one transaction, commits once, and only then
//! lets their results out. So writes share an fsync, and nobody sees what is not on disk.

mod calls;
mod charter;
mod directory;
mod doors;
mod guards;
mod judged;
mod link;
mod mailbox;
mod rate;
mod reads;
mod retention;
mod roster;
mod send;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use hivebus_protocol::mail::Lane;
use hivebus_protocol::{
    Body, Checkpoint, Code, Digest, Entry, Origin, Refusal, Registry, Route, SecretKey, Time, work,
};

pub(crate) use self::calls::{Call, Op, Topic};
pub(crate) use self::link::Checked;
pub(crate) use self::roster::Peer;
use crate::error::{At, is_damage};
use crate::history::History;
use crate::store::Store;
use crate::witness::{Seen, Witness};
use crate::{Config, Error, Layout};

/// Jobs in one transaction. More would keep the first of them waiting for little gain.
const BATCH: usize = 256;

/// How long the commit of a forwarded question waits for its answer, so that they share an fsync.
/// A watched checkout answers well within it.
const ANSWER_TIME: Duration = Duration::from_millis(1);

/// The newest entries stay in memory, since they are the ones being delivered.
const RECENT_BYTES: usize = 1536 << 10;

/// A checkpoint is signed after this much quiet, and at least every so many entries.
const QUIET: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: u64 = 4096;

/// How long timed work rests after the disk has failed it.
const RETRY: Duration = Duration::from_secs(5);

/// Work for the core. `None` stops it.
pub(crate) type Job = Option<Box<dyn FnOnce(&mut Core) + Send>>;

type Deferred = Box<dyn FnOnce(Result<(), Refusal>) + Send>;

/// Why a job did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// It was refused, before it wrote anything.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The database failed, and the whole transaction is undone.
    #[error("{0}")]
    Storage(String),
    /// The database's file is damaged. The transaction is undone, and the bus stops.
    #[error("{0}")]
    Damaged(String),
}

pub(crate) struct Core {
    pub(crate) store: Store,
    pub(crate) config: Config,
    pub(crate) registry: Registry,
    pub(crate) history: Arc<History>,
    key: SecretKey,
    /// The clock, read once for each transaction.
    pub(crate) now: Time,
    pub(crate) log: Log,
    mailboxes: mailbox::Mailboxes,
    links: link::Links,
    rates: rate::Rates,
    roster: roster::Roster,
    pub(crate) waiting: calls::Waiting,
    pruning: retention::Pruning,
    /// What to do once the open transaction has succeeded or failed.
    deferred: Vec<Deferred>,
    quiet_at: Option<Instant>,
    resting_until: Option<Instant>,
}

/// The end of the log, including what the open transaction has added.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) head: u64,
    hash: Digest,
    at: Time,
    checkpointed: u64,
    recent: VecDeque<Arc<Entry>>,
    recent_bytes: usize,
}

impl Core {
    /// Opens the database. The caller holds its lock.
    pub(crate) fn open(config: Config, key: SecretKey) -> Result<Self, Error> {
        let mut core = Self {
            store: Store::open(&config.database)?,
            registry: Registry::default(),
            history: Arc::new(History::new(Layout::of(&config.database))),
            key,
            now: config.clock.now(),
            log: Log::default(),
            mailboxes: mailbox::Mailboxes::default(),
            links: link::Links::default(),
            rates: rate::Rates::new(config.sends_per_second),
            roster: roster::Roster::default(),
            waiting: calls::Waiting::default(),
            pruning: retention::Pruning::default(),
            deferred: Vec::new(),
            quiet_at: None,
            resting_until: None,
            config,
        };
        core.load().inspect_err(|_| _ = core.store.leave_untouched()).at(&core.config.database)?;
        Ok(core)
    }

    /// Runs jobs until it is told to stop or damage is met, then closes the database.
    pub(crate) fn run(mut self, jobs: &Receiver<Job>, mut witness: Witness) {
        let mut running = true;
        while running && self.history.damage().is_none() {
            witness.note(Seen { entries: self.log.head, damaged: false });
            let first = match self.idle_for() {
                Some(timeout) => jobs.recv_timeout(timeout),
                None => jobs.recv().map_err(Into::into),
            };
            // A reader may have met damage meanwhile.
            if self.history.damage().is_some() {
                break;
            }
            running = !matches!(first, Err(RecvTimeoutError::Disconnected));
            self.now = self.config.clock.now();
            self.attempt(|core| {
                core.store.freeze().map_err(Into::into).and_then(|()| core.upkeep())
            });
            running &= self.take(first.ok(), jobs);
            let deadline = Instant::now() + ANSWER_TIME;
            while running
                && self.forward_early()
                && let Some(left) = deadline.checked_duration_since(Instant::now())
                && let Ok(next) = jobs.recv_timeout(left)
            {
                running = self.take(Some(next), jobs);
            }
            self.commit();
        }
        if self.history.damage().is_none() {
            self.attempt(|core| core.checkpoint().map(drop));
            self.commit();
        }
        let damaged = self.history.damage().is_some();
        witness.note(Seen { entries: self.log.head, damaged });
        _ = damaged.then(|| self.store.leave_untouched());
        self.history.close();
    }

    /// Runs `first` and the jobs that are ready behind it. Returns false if one said to stop.
    fn take(&mut self, first: Option<Job>, jobs: &Receiver<Job>) -> bool {
        let mut running = true;
        for job in first.into_iter().chain(jobs.try_iter()).take(BATCH) {
            match job {
                Some(job) => job(self),
                None => running = false,
            }
        }
        running
    }

    /// Runs `work`, and passes its result to `then` once the transaction has ended.
    pub(crate) fn transact<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
        then: impl FnOnce(Result<T, Refusal>) + Send + 'static,
    ) {
        let result = work(self).map_err(|failure| self.refusal(failure));
        self.defer(|committed| then(committed.and(result)));
    }

    /// Makes the next entry of the log, and puts it in the mailboxes that its route lists.
    pub(crate) fn append(
        &mut self,
        origin: Origin,
        route: Route,
        body: Body,
    ) -> Result<Arc<Entry>, Failure> {
        let log = &mut self.log;
        let entry =
            Arc::new(Entry::new(log.hash, log.head + 1, self.now.max(log.at), origin, route, body));
        self.store.append(&entry)?;
        if work::moves_thread(&entry.route.kind) {
            self.store.put_thread_end(&entry.route.thread, entry.seq)?;
        }
        (log.head, log.hash, log.at) = (entry.seq, entry.hash, entry.at);
        log.recent_bytes += weight(&entry);
        log.recent.push_back(entry.clone());
        self.quiet_at = Some(Instant::now() + QUIET);
        self.waiting.stir(Topic::Log);
        self.pruning.note_new_entry(entry.at, self.registry.retention());
        self.deliver(&entry)?;
        Ok(entry)
    }

    pub(crate) fn entry(&self, seq: u64) -> Result<Arc<Entry>, Failure> {
        match self.log.recent_from(seq).and_then(|mut entries| entries.next()) {
            Some(entry) => Ok(entry.clone()),
            None => Ok(self.store.entry(seq)?.into()),
        }
    }

    fn defer(&mut self, then: impl FnOnce(Result<(), Refusal>) + Send + 'static) {
        self.deferred.push(Box::new(then));
    }

    fn commit(&mut self) {
        self.forward_early();
        if let Err(error) = self.store.commit() {
            self.refusal(error.into());
        }
        self.wake();
        self.deferred.drain(..).for_each(|then| then(Ok(())));
        self.mailboxes.end_transaction();
        self.log.trim();
    }

    /// A storage failure undoes the open transaction, and fails every job that was in it.
    fn refusal(&mut self, failure: Failure) -> Refusal {
        let database = self.config.database.display();
        let refusal = match failure {
            Failure::Refused(refusal) => return refusal,
            Failure::Storage(problem) => Code::Storage
                .because(format!("the bus cannot use {database}: {problem}; check the disk")),
            Failure::Damaged(problem) => self.history.note_damage(problem),
        };
        tracing::error!("{refusal}");
        self.resting_until = Some(Instant::now() + RETRY);
        if self.store.is_writing() {
            // Memory is now ahead of the disk, and serving from it would invent history.
            let reloaded = self.store.roll_back().map_err(Into::into).and_then(|()| self.load());
            let reloaded = reloaded.inspect_err(|_| _ = self.store.leave_untouched());
            reloaded.expect("the database can be read again after a failed write");
            self.deferred.drain(..).for_each(|then| then(Err(refusal.clone())));
        }
        refusal
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Failure>) {
        if let Err(failure) = work(self) {
            self.refusal(failure);
        }
    }

    fn load(&mut self) -> Result<(), Failure> {
        self.registry = self.store.registry()?;
        let checkpointed = self.store.last_checkpoint()?.map_or(0, |checkpoint| checkpoint.seq);
        self.log = self.store.last_entry()?.map_or_else(Log::default, |last| Log {
            head: last.seq,
            hash: last.hash,
            at: last.at,
            checkpointed,
            ..Log::default()
        });
        self.mailboxes = mailbox::Mailboxes::load(&self.store)?;
        self.links = link::Links::default();
        self.waiting.stir(Topic::Links);
        self.pruning = retention::Pruning::load(&self.store, self.now)?;
        self.quiet_at = Some(Instant::now() + QUIET);
        Ok(())
    }

    /// How long until timed work is due. With none, the thread sleeps until the next job.
    fn idle_for(&self) -> Option<Duration> {
        let (now, instant) = (self.config.clock.now(), Instant::now());
        let dates = [self.mailboxes.next_expiry, self.pruning.due].into_iter().flatten();
        let quiet = self.quiet_at.map(|quiet| quiet - instant);
        let soonest = dates.map(|date| date.since(now)).chain(quiet).min()?;
        Some(soonest.max(self.resting_until.map_or(Duration::ZERO, |rest| rest - instant)))
    }

    fn upkeep(&mut self) -> Result<(), Failure> {
        let instant = Instant::now();
        if self.resting_until.is_some_and(|rest| rest > instant) {
            return Ok(());
        }
        self.expire()?;
        self.prune()?;
        let quiet = self.quiet_at.take_if(|quiet| *quiet <= instant).is_some();
        if quiet || self.log.head >= self.log.checkpointed + CHECKPOINT_EVERY {
            self.checkpoint()?;
            let (history, head) = (self.history.clone(), self.log.head);
            self.defer(move |_| history.index_in_background(head, quiet));
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<Checkpoint, Failure> {
        let checkpoint = Checkpoint::sign(self.log.head, self.log.hash, &self.key);
        if self.log.checkpointed < self.log.head {
            self.store.put_checkpoint(&checkpoint)?;
            self.log.checkpointed = self.log.head;
        }
        Ok(checkpoint)
    }
}

impl Log {
    /// The entries from `seq` to the head, if all of them are in memory.
    fn recent_from(&self, seq: u64) -> Option<impl Iterator<Item = &Arc<Entry>>> {
        let first = self.head + 1 - self.recent.len() as u64;
        let skipped = seq.checked_sub(first)?.min(self.recent.len() as u64);
        Some(self.recent.range(skipped as usize..))
    }

    fn trim(&mut self) {
        while self.recent_bytes > RECENT_BYTES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= weight(&oldest);
        }
    }
}

/// Roughly the memory that an entry takes.
fn weight(entry: &Entry) -> usize {
    512 + entry.body.size() + 64 * entry.route.parties().count()
}

/// The mailbox of one name for one kind of entry.
type Mailbox = (Lane, String);
type ByMailbox<T> = HashMap<Mailbox, T>;

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        match is_damage(&error) {
            true => Self::Damaged(error.to_string()),
            false => Self::Storage(error.to_string()),
        }
    }
}

impl From<hivebus_protocol::EnvelopeError> for Failure {
    fn from(error: hivebus_protocol::EnvelopeError) -> Self {
        Self::Refused(error.into())
    }
}

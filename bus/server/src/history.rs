//! Reads of the log beyond what the core has in memory. They run on other threads.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hivebus_protocol::frame::{Cursor, Page, Read};
use hivebus_protocol::{Code, Entry, Refusal, Scope, limits};

use crate::error::At;
use crate::index::{self, Index};
use crate::store::Store;
use crate::{Error, Layout, lock};

/// So few entries are scanned about as fast as they are looked up.
const WORTH_INDEXING: u64 = 256;

/// How far the index may fall behind a bus that is never quiet. It bounds what a read must scan.
const LONGEST_LAG: u64 = 1 << 16;

/// Long enough for a read that waits for the index to take it and finish.
const STAND_BACK: Duration = Duration::from_millis(20);

/// Idle connections that are kept for the next read.
const READERS_KEPT: usize = 2;

pub(crate) struct History {
    layout: Layout,
    readers: Mutex<Vec<Store>>,
    index: Mutex<Option<Index>>,
    /// The head that the indexer was last started for.
    aimed_at: AtomicU64,
    indexing: AtomicBool,
    /// Reads in progress, which the background indexer stands back for.
    reading: AtomicU64,
    /// Whether the index still holds the words of bodies that were pruned.
    stale: AtomicBool,
    closed: AtomicBool,
    /// The first damage that a reader or the core met in the database.
    damage: OnceLock<String>,
}

/// Fills a page up to its limits.
pub(crate) struct Pager {
    entries: Vec<Arc<Entry>>,
    limit: usize,
    bytes: usize,
    more: bool,
}

impl History {
    pub(crate) fn new(layout: Layout) -> Self {
        Self {
            layout,
            readers: Mutex::default(),
            index: Mutex::default(),
            aimed_at: AtomicU64::new(0),
            indexing: AtomicBool::new(false),
            reading: AtomicU64::new(0),
            stale: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            damage: OnceLock::new(),
        }
    }

    /// One page of what `scope` may see of the log up to `head`.
    pub(crate) fn read(&self, read: &Read, scope: &Scope, head: Cursor) -> Result<Page, Refusal> {
        let words = read.filter.words.as_deref();
        Code::Invalid.unless(
            words.is_none_or(|words| words.chars().any(char::is_alphanumeric)),
            || "a search needs at least one letter or digit",
        )?;
        let attempt = || {
            let mut pager = Pager::new(read.limit);
            self.with_reader(|log| self.fill(&mut pager, log, read, scope, head.seq))
                .map(|()| pager)
        };
        // A damaged index has been thrown away by the first attempt.
        self.reading.fetch_add(1, Relaxed);
        let pager = attempt().or_else(|_| attempt());
        self.reading.fetch_sub(1, Relaxed);
        let pager = pager.map_err(|error| match error {
            Error::Damaged { problem, .. } => self.note_damage(problem),
            error => Code::Storage.because(format!("the bus cannot read its log: {error}")),
        })?;
        let mut page = pager.finish(head);
        if read.before.is_some() {
            page.entries.reverse();
            page.cursor = head;
        }
        Ok(page)
    }

    /// Starts bringing the index up to `head`, if it is far enough behind.
    pub(crate) fn index_in_background(self: Arc<Self>, head: u64, quiet: bool) {
        let lag = head.saturating_sub(self.aimed_at.load(Relaxed));
        let wanted =
            lag >= LONGEST_LAG || (quiet && (lag >= WORTH_INDEXING || self.stale.load(Relaxed)));
        if !wanted || self.indexing.swap(true, Relaxed) {
            return;
        }
        self.aimed_at.store(head, Relaxed);
        self.stale.store(false, Relaxed);
        let history = self.clone();
        let started = std::thread::Builder::new().name("hivebus-index".into()).spawn(move || {
            // On Linux this affects only the calling thread.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(None, 10);
            // It goes on to the newest entry, for a bus that went quiet while it worked.
            let indexed = history.with_reader(|log| history.trail(log));
            if let Err(error) = indexed {
                tracing::warn!("cannot update the search index: {error}");
            }
            history.indexing.store(false, Relaxed);
        });
        if started.is_err() {
            self.indexing.store(false, Relaxed);
        }
    }

    /// Has the core stop, so that it builds nothing on a damaged file. Returns what to tell callers.
    pub(crate) fn note_damage(&self, problem: String) -> Refusal {
        _ = self.damage.set(problem.clone());
        Code::Storage.because(self.damaged(problem).to_string())
    }

    pub(crate) fn damage(&self) -> Option<Error> {
        self.damage.get().map(|problem| self.damaged(problem.clone()))
    }

    pub(crate) fn note_pruned(&self) {
        self.stale.store(self.layout.index().exists(), Relaxed);
    }

    /// Lets go of the files, so that the writer is the last to close the database.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        *lock(&self.index) = None;
        lock(&self.readers).clear();
    }

    fn damaged(&self, problem: String) -> Error {
        Error::Damaged { path: self.layout.database().into(), problem }
    }

    fn fill(
        &self,
        pager: &mut Pager,
        log: &Store,
        read: &Read,
        scope: &Scope,
        head: u64,
    ) -> Result<(), Error> {
        let (database, backwards) = (self.layout.database(), read.before.is_some());
        let range = bounds(log, read, head).at(database)?;
        let mut offer = |entry: Entry| match read.filter.matches(&entry) && scope.admits(&entry) {
            true => pager.push(entry.into()),
            false => ControlFlow::Continue(()),
        };
        let searching = read.filter.words.is_some();
        if searching {
            self.catch_up(log, head)?;
        }
        let long = range.end().saturating_sub(*range.start()) > WORTH_INDEXING;
        let query = index::query(&read.filter, scope).filter(|_| searching || long);
        let covered =
            if query.is_some() { self.with_index(log, |index| Ok(index.covered()))? } else { 0 };
        let (start, end) = range.into_inner();
        let mut parts = [(start..=end.min(covered), query), (start.max(covered + 1)..=end, None)];
        if backwards {
            parts.reverse();
        }
        for (part, query) in parts.into_iter().filter(|(part, _)| !part.is_empty()) {
            let flow = match query {
                Some(query) => self.look_up(log, &query, part, backwards, &mut offer)?,
                None => log.scan(part, backwards, &mut offer).at(database)?,
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// As [`Store::scan`], for only the entries that the index finds.
    fn look_up(
        &self,
        log: &Store,
        query: &str,
        mut range: RangeInclusive<u64>,
        backwards: bool,
        visit: &mut impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        let mut count = 32;
        loop {
            let found =
                self.with_index(log, |index| index.find(query, range.clone(), backwards, count))?;
            for seq in &found {
                if visit(log.entry(*seq).at(self.layout.database())?).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            range = match found.get(count - 1) {
                Some(last) if backwards => *range.start()..=last - 1,
                Some(last) => last + 1..=*range.end(),
                None => return Ok(ControlFlow::Continue(())),
            };
            count = limits::PAGE_ENTRIES;
        }
    }

    /// A mutex is not fair, so a read would otherwise wait until all of a backlog was indexed.
    fn trail(&self, log: &Store) -> Result<(), Error> {
        while self.with_index(log, |index| index.extend(log))? {
            if self.reading.load(Relaxed) > 0 {
                std::thread::sleep(STAND_BACK);
            }
        }
        Ok(())
    }

    fn catch_up(&self, log: &Store, head: u64) -> Result<(), Error> {
        while self.with_index(log, |index| Ok(index.covered() < head && index.extend(log)?))? {}
        Ok(())
    }

    /// An index that fails is thrown away, and the next use builds it again.
    fn with_index<T>(
        &self,
        log: &Store,
        work: impl FnOnce(&mut Index) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let path = self.layout.index();
        let mut slot = lock(&self.index);
        if self.closed.load(Relaxed) {
            return Err("the bus has stopped").at(&path);
        }
        let mut index = slot.take().map_or_else(|| Index::open(&path, log), Ok)?;
        let result = work(&mut index).at(&path);
        match result {
            Ok(_) => *slot = Some(index),
            Err(_) => {
                drop(index);
                index::discard(&path)?;
                self.aimed_at.store(0, Relaxed);
            }
        }
        result
    }

    fn with_reader<T>(&self, work: impl FnOnce(&Store) -> Result<T, Error>) -> Result<T, Error> {
        let idle = lock(&self.readers).pop();
        let log = idle.map_or_else(|| Store::reader(self.layout.database()), Ok)?;
        let result = work(&log);
        let mut readers = lock(&self.readers);
        if readers.len() < READERS_KEPT && !self.closed.load(Relaxed) {
            readers.push(log);
        }
        result
    }
}

/// The entries that a read's cursors and times leave.
fn bounds(log: &Store, read: &Read, head: u64) -> rusqlite::Result<RangeInclusive<u64>> {
    let since = read.filter.since.map(|time| log.first_since(time, head)).transpose()?;
    let until = read.filter.until.map(|time| log.first_since(time, head)).transpose()?;
    let end = [read.before, until].into_iter().flatten().fold(head + 1, u64::min);
    Ok(since.unwrap_or(0).max(read.after.saturating_add(1))..=end.saturating_sub(1))
}

impl Pager {
    pub(crate) fn new(limit: usize) -> Self {
        Self { entries: Vec::new(), limit: limit.min(limits::PAGE_ENTRIES), bytes: 0, more: false }
    }

    /// Adds an entry, or breaks because the page was already full.
    pub(crate) fn push(&mut self, entry: Arc<Entry>) -> ControlFlow<()> {
        self.more = self.entries.len() >= self.limit || self.bytes >= limits::PAGE_BYTES;
        if self.more {
            return ControlFlow::Break(());
        }
        self.bytes += entry.body.size() + entry.route.parties().map(String::len).sum::<usize>();
        self.entries.push(entry);
        ControlFlow::Continue(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `end` is how far the search would have gone had the page not filled up.
    pub(crate) fn finish(self, end: Cursor) -> Page {
        let last = self.entries.last().map_or(0, |entry| entry.seq);
        let cursor = if self.more { Cursor { seq: last, ..end } } else { end };
        Page { entries: self.entries, cursor, more: self.more }
    }
}

//! The index, and the parts of it that belong to one folder.

use gix::bstr::BStr;
use gix::index::entry::Stage;
use gix::index::{Entry, State, decode};

use super::{Attempt, Repository};

pub(crate) struct Index {
    state: State,
}

impl Index {
    pub(super) fn read(repository: &Repository) -> Attempt<Self> {
        let hash = repository.local().object_hash();
        if repository.is_bare() {
            return Ok(Self { state: State::new(hash) });
        }
        // Git does not verify the checksum either, and doing so would take most of the time.
        let skip_checksum = true;
        let options = decode::Options { thread_limit: Some(1), ..Default::default() };
        let path = repository.location.git_dir.join("index");
        let state =
            State::from(gix::index::File::at_or_default(path, hash, skip_checksum, options)?);
        if state.is_sparse() {
            return Err("the index is sparse".into());
        }
        Ok(Self { state })
    }

    pub(crate) fn all(&self) -> Span<'_> {
        Span { state: &self.state, entries: self.state.entries(), start: 0 }
    }

    /// The entry for `path`; our side of it in a conflict.
    pub(super) fn ours(&self, path: &BStr) -> Option<&Entry> {
        let stages = self.all().at(path).entries;
        stages.iter().find(|entry| matches!(entry.stage(), Stage::Unconflicted | Stage::Ours))
    }

    /// The ids of folders whose entries have not changed since a tree was made from them.
    pub(super) fn cached_trees(&self) -> Option<&gix::index::extension::Tree> {
        self.state.tree()
    }

    /// Whether the file may have changed again within the second that its entry records.
    pub(super) fn is_racy(&self, entry: &Entry) -> bool {
        i64::from(entry.stat.mtime.secs) >= self.state.timestamp().unix_seconds()
    }

    /// The paths whose entries differ from those in `old`.
    #[cfg(target_os = "linux")]
    pub(super) fn changes_since(&self, old: &Self) -> Vec<(gix::bstr::BString, Change)> {
        let mut changes = Vec::new();
        let (mut olds, mut news) = (old.all().iter().peekable(), self.all().iter().peekable());
        loop {
            let (path, change) = match (olds.peek().copied(), news.peek().copied()) {
                (None, None) => return changes,
                (Some((path, old)), Some((same, new))) if path == same => {
                    olds.next();
                    news.next();
                    if (old.id, old.mode, old.flags) != (new.id, new.mode, new.flags) {
                        (path, Change::Content)
                    } else if old.stat != new.stat {
                        (path, Change::Refreshed)
                    } else {
                        continue;
                    }
                }
                (Some((path, _)), new) if new.is_none_or(|(later, _)| path < later) => {
                    olds.next();
                    (path, Change::Removed)
                }
                _ => (news.next().map_or(BStr::new(""), |(path, _)| path), Change::Content),
            };
            changes.push((path.to_owned(), change));
        }
    }
}

/// How an entry differs from the one in an earlier index.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// Only in the recorded size, times and inode of the file.
    Refreshed,
    /// It is new, or has another id, mode or flags.
    Content,
    Removed,
}

/// A run of index entries.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    state: &'a State,
    pub(super) entries: &'a [Entry],
    /// The position of the first in the whole index.
    start: usize,
}

impl<'a> Span<'a> {
    /// The entries for `path` itself: none, one, or the sides of a conflict.
    pub(super) fn at(self, path: &[u8]) -> Self {
        let first = self.entries.partition_point(|entry| entry.path(self.state) < path);
        let same = self.entries[first..].iter().take_while(|entry| entry.path(self.state) == path);
        self.part(first, same.count())
    }

    /// The entries below the folder `path`, which is not the root.
    pub(crate) fn under(self, path: &[u8]) -> Self {
        let prefix = [path, b"/"].concat();
        let first = self.entries.partition_point(|entry| entry.path(self.state) < &prefix[..]);
        let inside = |entry: &Entry| entry.path(self.state).starts_with(&prefix);
        self.part(first, self.entries[first..].partition_point(inside))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn iter(self) -> impl Iterator<Item = (&'a BStr, &'a Entry)> {
        self.entries.iter().map(|entry| (entry.path(self.state), entry))
    }

    fn part(self, first: usize, count: usize) -> Self {
        Self { entries: &self.entries[first..first + count], start: self.start + first, ..self }
    }
}

/// Ticks off the entries of a span as a folder or tree accounts for them.
pub(super) struct Checklist<'a> {
    span: Span<'a>,
    ticked: Vec<(usize, usize)>,
}

impl<'a> Checklist<'a> {
    pub(super) fn of(span: Span<'a>) -> Self {
        Self { span, ticked: Vec::new() }
    }

    pub(super) fn tick(&mut self, part: Span<'a>) -> Span<'a> {
        if !part.is_empty() {
            self.ticked.push((part.start - self.span.start, part.entries.len()));
        }
        part
    }

    /// The entries that nothing accounted for.
    pub(super) fn rest(mut self) -> impl Iterator<Item = (&'a BStr, &'a Entry)> {
        self.ticked.sort_unstable();
        self.ticked.push((self.span.entries.len(), 0));
        let mut next = 0;
        self.ticked.into_iter().flat_map(move |(first, count)| {
            let gap = self.span.part(next, first.saturating_sub(next));
            next = next.max(first + count);
            gap.iter()
        })
    }
}

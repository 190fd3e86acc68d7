//! A note beside the database of how long its log was, and of whether the bus met damage in it.
//!
//! SQLite takes an emptied file for a new database, and a damaged write-ahead log for a short one.
//! Either would be served as if nothing had been lost.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use hivebus_client::files;

use crate::layout::create_private;
use crate::{Error, Layout};

const DAMAGED: &str = "damaged";

/// What the last bus noted. A note that is missing or unreadable claims nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    /// Entries that were on disk.
    pub(crate) entries: u64,
    pub(crate) damaged: bool,
}

/// Keeps the note. It is written after each commit and never synced, so it can only lag.
pub(crate) struct Witness {
    file: Option<File>,
    noted: Seen,
}

impl Seen {
    pub(crate) fn of(layout: &Layout) -> Self {
        let text = files::read(&layout.head()).ok().flatten().unwrap_or_default();
        let entries = text.split_whitespace().next().and_then(|count| count.parse().ok());
        Self { entries: entries.unwrap_or(0), damaged: text.contains(DAMAGED) }
    }

    /// Fails if `database`, which `has` so many entries, once had more.
    pub(crate) fn check(self, database: &Path, has: u64) -> Result<(), Error> {
        match has < self.entries {
            true => Err(Error::Shortened { path: database.into(), had: self.entries, has }),
            false => Ok(()),
        }
    }
}

impl Witness {
    /// A disk that is too full for the note must not keep the bus from starting.
    pub(crate) fn of(layout: &Layout) -> Self {
        let path = layout.head();
        let file = create_private(&path).and_then(|()| File::options().write(true).open(&path));
        Self { file: file.ok(), noted: Seen::default() }
    }

    pub(crate) fn note(&mut self, seen: Seen) {
        if let Some(file) = self.file.as_ref().filter(|_| seen != self.noted) {
            // Of one length, so that it is overwritten in place.
            let line =
                format!("{:<20} {:<7}\n", seen.entries, if seen.damaged { DAMAGED } else { "" });
            _ = file.write_all_at(line.as_bytes(), 0);
            self.noted = seen;
        }
    }
}

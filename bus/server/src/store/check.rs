//! Finding damage in the database file before anything is written to it.

use std::path::Path;

use super::{Result, Store, first};
use crate::Error;
use crate::error::{At, is_damage};
use crate::layout::beside;
use crate::witness::Seen;

/// A database up to this size has every page checked at each start. A larger one would keep the
/// command that starts the bus waiting, so it is checked only once damage has been met.
const CHECKED_BYTES: u64 = 32 << 20;

impl Store {
    /// Refuses a database that is damaged, or has less than a bus has `seen` in it.
    pub(super) fn check(&self, path: &Path, seen: Seen) -> std::result::Result<(), Error> {
        let damaged = |problem| Err(Error::Damaged { path: path.into(), problem });
        let bytes = path.metadata().at(path)?.len();
        let page = self.db.pragma_query_value(None, "page_size", first::<u64>).at(path)?;
        // Until the write-ahead log is folded in, it may hold the rest of a page.
        let folded = !beside(path, "-wal").metadata().is_ok_and(|log| log.len() > 0);
        if folded && !bytes.is_multiple_of(page) {
            return damaged("it ends in the middle of a page".into());
        }
        if (seen.damaged || bytes <= CHECKED_BYTES)
            && let Some(problem) = self.first_damage().at(path)?
        {
            return damaged(problem);
        }
        let has = self.one("SELECT seq FROM log ORDER BY seq DESC LIMIT 1", [], first).at(path)?;
        seen.check(path, has.unwrap_or(0))
    }

    /// Reads every page, and says what is wrong with the first that is damaged.
    pub(crate) fn first_damage(&self) -> Result<Option<String>> {
        match self.db.query_row("PRAGMA integrity_check(1)", [], first::<String>) {
            Ok(report) => Ok(report.lines().last().filter(|last| *last != "ok").map(Into::into)),
            Err(error) if is_damage(&error) => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }
}

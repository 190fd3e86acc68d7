//! Off Linux there is no event queue that can serve as a barrier, so every question scans.

use std::path::PathBuf;
use std::time::Duration;

use crate::native::Survey;

/// A watcher for which no checkout can be watched.
pub(crate) struct Watcher;

impl Watcher {
    pub(crate) fn start(_: PathBuf) -> Self {
        Self
    }

    pub(crate) fn with_current<T>(&self, _: impl FnOnce(&mut Survey) -> T) -> Option<T> {
        None
    }

    pub(crate) fn try_with_current<T>(&self, _: impl FnOnce(&mut Survey) -> T) -> Option<T> {
        None
    }

    pub(crate) fn rescan_if_older_than(&mut self, _: Duration) {}
}

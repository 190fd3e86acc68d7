use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use hivebus_protocol::{Time, limits};

/// How to run a bus. Start from [`Config::new`] and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The database. Its keys, socket and index lie beside it, as [`Layout`](crate::Layout) says.
    pub database: PathBuf,
    /// Dates entries, and ends their lives.
    pub clock: Clock,
    /// Messages a second that one sender may keep up.
    pub sends_per_second: NonZeroU32,
    /// Unread messages at which a mailbox refuses more.
    pub mailbox_size: usize,
    /// Free bytes on the disk below which mail is refused.
    pub disk_reserve: u64,
    /// Whether a client started this bus, so that `serve` or a newer release may take over.
    pub on_demand: bool,
    /// The rules for threads. Without them, those types are refused.
    pub judge: Option<Arc<dyn crate::judge::Judge>>,
}

/// Where a bus gets the time.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Config {
    /// The defaults, for the database at this path.
    pub fn new(database: impl Into<PathBuf>) -> Self {
        Self {
            database: database.into(),
            clock: Clock::new(hivebus_client::now),
            sends_per_second: const { NonZeroU32::new(limits::SENDS_PER_SECOND).unwrap() },
            mailbox_size: limits::UNREAD_MESSAGES,
            disk_reserve: limits::DISK_RESERVE_BYTES,
            on_demand: false,
            judge: None,
        }
    }
}

impl Clock {
    /// A clock that asks `now`. What a jump makes due is done before the bus's next request.
    pub fn new(now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    /// The time.
    pub fn now(&self) -> Time {
        self.0()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}

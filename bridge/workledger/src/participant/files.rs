//! The keeper's files, and what they guard against.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use hivebus_client::{Identity, Options, Pins, files};
use hivebus_contracts::ledger::{Cause, Failure};

use super::NAME;
use crate::{Ledger, Outside, Result};

/// Where a keeper has its files: `bus.ledger`, and `bus.ledger.*`.
#[derive(Clone, Debug)]
pub struct Files(PathBuf);

impl Files {
    /// The files that go with this database.
    pub fn beside(database: &Path) -> Self {
        Self(database.with_extension("ledger"))
    }

    /// The embedded ledger.
    pub fn ledger(&self) -> &Path {
        &self.0
    }

    /// Options that act as [`NAME`], with a key that is made on first use.
    pub fn options(&self, pins: Pins) -> Result<Options> {
        let mut options = Options::new(Identity::open_or_create(NAME, &self.file("key"))?);
        options.pins = pins;
        options.snapshot = Some(self.file("snapshot"));
        Ok(options)
    }

    /// Whether a keeper runs on these files. If none does, they may be out of date.
    pub fn are_kept(&self) -> bool {
        let lock = File::open(self.file("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Keeps a second keeper out, until the result is dropped or the process dies.
    pub(super) fn lock(&self) -> Result<File> {
        let path = self.file("lock");
        let lock = files::make_private_dir(files::parent(&path)).and_then(|()| File::create(&path));
        let lock = lock.map_err(at(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
            Err(TryLockError::WouldBlock) => Err(Cause::Conflict.because(
                "another process keeps this ledger; to keep it in a process of its own, run the \
                 bus as `hivebus serve --no-ledger`",
            )),
        }
    }

    /// Notes that an outside ledger is in use, and from then on refuses the embedded one.
    ///
    /// After a crash a client starts the bus again without `WORKLEDGER_*`. A promotion that was
    /// under way would then get a second work order, in the embedded ledger.
    pub(super) fn hold_to(&self, outside: Option<&Outside>) -> Result<()> {
        let path = self.file("outside");
        let noted = files::read(&path).map_err(at(&path))?;
        match (outside.and_then(Ledger::url), noted.as_deref().map(str::trim)) {
            (url, noted) if url.as_deref() == noted => Ok(()),
            (Some(url), _) => {
                files::replace(&path, format!("{url}\n").as_bytes()).map_err(at(&path))
            }
            (None, noted) => Err(Cause::Refused.because(format!(
                "this bus keeps its work orders at {}; run `hivebus serve` with WORKLEDGER_* set, \
                 or delete {} to use the embedded ledger",
                noted.unwrap_or_default(),
                path.display()
            ))),
        }
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.0.with_added_extension(ending)
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Cause::Refused.because(format!("{}: {error}", path.display()))
}

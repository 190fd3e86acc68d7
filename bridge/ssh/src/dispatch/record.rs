//! What this machine remembers of each task, so that any later process can carry on.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use hivebus_client::Home;
use hivebus_contracts::task::Ending;
use hivebus_protocol::{PublicKey, Time};
use serde::{Deserialize, Serialize};

use crate::exchange::Order;
use crate::{Destination, Error, Work, blocking, saved};

/// The tasks that were dispatched from one home.
#[derive(Clone, Debug)]
pub struct Records(PathBuf);

/// One dispatched task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(super) order: Order,
    /// Where it runs.
    pub destination: Destination,
    /// When it was dispatched.
    pub dispatched: Time,
    /// The id of the bus that it reports to.
    pub(super) bus: String,
    /// The guest's key. It is saved before the guest is admitted, and so before the command runs.
    pub(super) key: Option<PublicKey>,
    pub(super) end: Option<State>,
}

/// Where a task stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    /// A process here is carrying its reports, or trying to reconnect.
    Active,
    /// None is. Its reports wait on the host.
    Unattended,
    /// It gave its result.
    Ended {
        /// Why it ended.
        ending: Ending,
        /// The command's exit status.
        exit_status: u8,
    },
    /// It was closed without a result that can be believed.
    Failed {
        /// Why.
        reason: String,
    },
}

impl Records {
    /// The tasks of this home.
    pub fn of(home: &Home) -> Self {
        Self(home.path().join("dispatched"))
    }

    /// Every task, oldest first.
    pub fn all(&self) -> Result<Vec<Record>, Error> {
        if !self.0.exists() {
            return Ok(Vec::new());
        }
        let mut records = Vec::<Record>::new();
        for file in self.0.read_dir().map_err(Error::at(&self.0))? {
            let path = file.map_err(Error::at(&self.0))?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let damaged = |error| tracing::warn!("left out {error}");
                records.extend(saved::read(&path).map_err(damaged).unwrap_or_default());
            }
        }
        records.sort_by_key(|record| record.dispatched);
        Ok(records)
    }

    /// The task with this guest's name, or whose id starts like this.
    pub fn find(&self, wanted: &str) -> Result<Record, Error> {
        let mut found = self.all()?;
        found
            .retain(|it| !wanted.is_empty() && it.id().starts_with(wanted) || it.guest() == wanted);
        let problem = if found.is_empty() { "no task" } else { "more than one task" };
        let unclear =
            |_| Error::Task(format!("{problem} matches {wanted:?}; see `hivebus dispatch list`"));
        <[Record; 1]>::try_from(found).map(|[record]| record).map_err(unclear)
    }

    /// Where `record` stands now.
    pub fn state(&self, record: &Record) -> State {
        let held = |turn: File| matches!(turn.try_lock_shared(), Err(TryLockError::WouldBlock));
        record.end.clone().unwrap_or_else(|| match File::open(self.log(record)).is_ok_and(held) {
            true => State::Active,
            false => State::Unattended,
        })
    }

    /// The file for the messages of a process that carries the task in the background.
    pub fn log(&self, record: &Record) -> PathBuf {
        self.file(record, "log")
    }

    /// Waits until no other process carries the task, and keeps them out until the result is dropped.
    pub(super) async fn take_turn(&self, record: &Record) -> Result<File, Error> {
        let path = self.log(record);
        let turn =
            File::options().create(true).append(true).open(&path).map_err(Error::at(&path))?;
        if turn.try_lock().is_ok() {
            return Ok(turn);
        }
        blocking(move || turn.lock().map(|()| turn)).await.map_err(Error::at(&path))
    }

    /// `record` as another process may have left it since.
    pub(super) fn refresh(&self, record: &Record) -> Result<Record, Error> {
        let stored = saved::read(&self.file(record, "json"))?.ok_or(Error::Closed)?;
        Ok(Record { destination: record.destination.clone(), ..stored })
    }

    pub(super) fn save(&self, record: &Record) -> Result<(), Error> {
        saved::write(&self.file(record, "json"), record)
    }

    pub(super) fn forget(&self, record: &Record) {
        _ = ["json", "log"].map(|extension| std::fs::remove_file(self.file(record, extension)));
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    fn file(&self, record: &Record, extension: &str) -> PathBuf {
        self.0.join(record.id()).with_extension(extension)
    }
}

impl Record {
    /// What commands call the task.
    pub fn id(&self) -> &str {
        &self.order.id
    }

    /// The name that dispatched it.
    pub fn sponsor(&self) -> &str {
        &self.order.sponsor
    }

    /// The name that it has on the bus.
    pub fn guest(&self) -> &str {
        &self.order.guest
    }

    /// Its thread in the log.
    pub fn thread(&self) -> String {
        self.order.thread()
    }

    /// The branch that its commits are on.
    pub fn branch(&self) -> String {
        self.order.branch()
    }

    /// What it is to do.
    pub fn work(&self) -> &Work {
        &self.order.work
    }

    /// Whether it is over.
    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }
}

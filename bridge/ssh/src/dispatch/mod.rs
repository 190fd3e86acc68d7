//! The dispatcher's end of a task. All that it believes, it reads from the bus.

mod carry;
mod reader;
mod record;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hivebus_checkout::branch;
use hivebus_client::{Client, Home, Pins, Transport, now};
use hivebus_contracts::task::{Attestation, Cancel, Report};
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Code, Digest, Entry, Filter, Payload, PublicKey, name, token};

use self::carry::Carriage;
use self::reader::Reader;
pub use self::record::{Record, Records, State};
use crate::exchange::Order;
use crate::{Console, Destination, Error, Work};

/// How long the tunnel is kept after the result, for the runner to get its receipt and tidy up.
const PARTING: Duration = Duration::from_secs(3);

/// Letters of a host that go into a guest's name, which must leave room for its sponsor's.
const MACHINE_LETTERS: usize = 40;

/// Dispatches tasks under one name, and follows them.
pub struct Dispatcher {
    client: Client,
    bus: Arc<dyn Transport>,
    records: Records,
    pins: Pins,
    console: Arc<dyn Console>,
}

impl Dispatcher {
    /// `client` is connected through `bus`, with the pins of `home`.
    pub fn new(
        client: Client,
        bus: Arc<dyn Transport>,
        home: &Home,
        console: Arc<dyn Console>,
    ) -> Self {
        Self { client, bus, records: Records::of(home), pins: home.pins(), console }
    }

    /// Records a new task. It starts when it is first [followed](Self::follow).
    pub async fn create(&self, destination: Destination, work: Work) -> Result<Record, Error> {
        destination.check()?;
        let id = format!("{:.8}", Digest::of(token().as_bytes()));
        let sponsor = self.client.name().to_owned();
        let guest = format!("{sponsor}/{}-{id}", machine(&destination));
        name::check("name", &guest).map_err(hivebus_client::Error::from)?;
        let after = self.client.tail(Filter::default(), 1).await?.1.cursor();
        let order = Order { id, sponsor, sponsor_key: self.client.key(), guest, after, work };
        let bus = self.client.bus().id;
        let record = Record { order, destination, dispatched: now(), bus, key: None, end: None };
        self.records.save(&record).map(|()| record)
    }

    /// Shows `watcher` the task's verified reports from the first, and returns its result.
    ///
    /// Unless another process does so already, it also connects to the host and stays connected.
    pub async fn follow(
        &self,
        record: &Record,
        watcher: impl FnMut(Report),
    ) -> Result<Attestation, Error> {
        self.see_through(record, watcher, false).await
    }

    /// As [`follow`](Self::follow), but shows nothing until this process has reached the host.
    pub async fn take_over(
        &self,
        record: &Record,
        watcher: impl FnMut(Report),
    ) -> Result<Attestation, Error> {
        self.see_through(record, watcher, true).await
    }

    async fn see_through(
        &self,
        record: &Record,
        mut watcher: impl FnMut(Report),
        reach_first: bool,
    ) -> Result<Attestation, Error> {
        let (mut reader, carriage) = (self.reader(record)?, Carriage::default());
        let mut carrying = std::pin::pin!(self.carry(record, &carriage));
        let reading = async {
            if reach_first {
                carriage.reached.notified().await;
            }
            reader.result(&mut watcher, true).await
        };
        let outcome = tokio::select! {
            biased;
            outcome = reading => {
                carriage.ended.set(true);
                if carriage.connected.get() && self.conclude(record, &outcome).await? {
                    _ = tokio::time::timeout(PARTING, carrying).await;
                    return outcome;
                }
                outcome
            }
            // The host has no more to give, but the result may be on the bus already.
            carried = &mut carrying => match carried {
                Ok(()) => reader.result(&mut watcher, false).await,
                Err(error) => reader.rest(&mut watcher).await.ok_or(error),
            },
        };
        self.conclude(record, &outcome).await?;
        outcome
    }

    /// Asks the runner to end the task. That takes effect as soon as anyone follows it.
    pub async fn cancel(&self, record: &Record) -> Result<(), Error> {
        self.check_bus(record)?;
        let (record, thread) = (self.records.refresh(record)?, record.thread());
        let Some(key) = record.key.filter(|_| record.end.is_none()) else {
            return self.abandon(&record).await;
        };
        self.admit(&record, key).await?;
        let cancel = self.client.in_thread(&thread, record.guest(), &Cancel {});
        match self.client.send(cancel.with_id(format!("{thread}-cancel"))).await {
            // It has just ended by itself.
            Err(refused) if refused.code() == Some(Code::Forbidden) => Ok(()),
            sent => Ok(sent.map(drop)?),
        }
    }

    /// Closes the task without its host, which shuts its key out.
    pub async fn abandon(&self, record: &Record) -> Result<(), Error> {
        self.check_bus(record)?;
        // Only an open thread can be closed, and another process may be about to open this one.
        if let Ok(Record { key: Some(key), end: None, .. }) = self.records.refresh(record) {
            self.admit(record, key).await?;
        }
        self.conclude(record, &Err(Error::Closed)).await.map(drop)
    }

    /// Brings a finished task's commits into the checkout at `into`, and returns the last of them.
    pub async fn fetch(
        &self,
        record: &Record,
        into: &Path,
        branch: &str,
    ) -> Result<Option<String>, Error> {
        let location = hivebus_checkout::require(into)?;
        let result = match self.reader(record)?.result(&mut |_| {}, false).await {
            Err(Error::Closed) if record.end.is_none() => {
                let wait = format!("`hivebus dispatch attach {}` waits for it", record.id());
                return Err(Error::Task(format!("the task has not ended; {wait}")));
            }
            result => result?,
        };
        let Some((digest, head)) = result.bundle_sha256.zip(result.after.and_then(|it| it.head))
        else {
            return Ok(None);
        };
        let attested = |entry: &&Arc<Entry>| {
            entry
                .verify()
                .and_then(|it| it.payload::<Artifact>())
                .is_ok_and(|it| it.sha256 == digest)
        };
        let stored =
            self.client.tail(filter(record, &[Artifact::TYPE]), usize::from(u8::MAX)).await?.0;
        let gone = || Error::Task("the bus no longer has the commits; fetch them with git".into());
        let entry =
            stored.iter().rfind(attested).filter(|_| head.bytes().all(|b| b.is_ascii_hexdigit()));
        let folder = self.records.folder();
        let bundle = tempfile::NamedTempFile::new_in(folder).map_err(Error::at(folder))?;
        let file = tokio::fs::File::create(&bundle).await.map_err(Error::at(bundle.path()))?;
        self.client.download(entry.ok_or_else(gone)?, file).await?;
        branch::unbundle(&location, bundle.path(), &head, branch).map_err(|error| {
            let hint =
                "if commits are missing, run this in a clone of that repository, after `git fetch`";
            Error::Task(format!("{error}; {hint}"))
        })?;
        Ok(Some(head))
    }

    /// Admitting the guest again changes nothing.
    async fn admit(&self, record: &Record, key: PublicKey) -> Result<(), Error> {
        self.pins.add(record.guest(), key)?;
        Ok(self.client.open_task(&record.thread(), record.guest(), key).await.map(drop)?)
    }

    /// Closes the task and says so, if `outcome` is final. One that never began is forgotten.
    async fn conclude(
        &self,
        record: &Record,
        outcome: &Result<Attestation, Error>,
    ) -> Result<bool, Error> {
        let Ok(record) = self.records.refresh(record) else { return Ok(false) };
        let end = match outcome {
            _ if record.end.is_some() => return Ok(true),
            Ok(Attestation { ending, exit_status, .. }) => {
                State::Ended { ending: *ending, exit_status: *exit_status }
            }
            Err(_) if record.key.is_none() => {
                self.records.forget(&record);
                return Ok(false);
            }
            Err(error @ (Error::Closed | Error::Refused(_) | Error::Inconsistent(_))) => {
                State::Failed { reason: error.to_string() }
            }
            Err(_) => return Ok(false),
        };
        match self.client.close_task(&record.thread()).await {
            Err(error) if error.code() != Some(Code::NotFound) => Err(error.into()),
            _ => self.records.save(&Record { end: Some(end), ..record }).map(|()| true),
        }
    }

    fn reader<'a>(&'a self, record: &'a Record) -> Result<Reader<'a>, Error> {
        self.check_bus(record)?;
        // A pin that was forgotten must not be replaced by whichever key the bus shows first.
        record.key.map(|key| self.pins.add(record.guest(), key)).transpose()?;
        Ok(Reader::new(&self.client, record))
    }

    fn check_bus(&self, record: &Record) -> Result<(), Error> {
        let other = || {
            let id = record.id();
            Error::Task(format!(
                "the task {id} reports to another bus; give that one with --server"
            ))
        };
        (record.bus == self.client.bus().id).then_some(()).ok_or_else(other)
    }
}

fn filter(record: &Record, types: &[&str]) -> Filter {
    Filter { thread: Some(record.thread()), ..Filter::types(types.iter().copied()) }
}

/// The host, as it can stand in a name.
fn machine(destination: &Destination) -> String {
    let letters = destination.machine().chars().filter(|c| !"[]%".contains(*c));
    letters.take(MACHINE_LETTERS).collect()
}

//! The keeper's ledger and its line to the bus, each with the patience that it needs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::Client;
use hivebus_contracts::ledger::{Cause, Failure, Record, Reply};
use hivebus_contracts::role::LEDGER;
use hivebus_protocol::{Code, Envelope, Filter, Payload};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::sleep;

use super::replay::Replay;
use crate::{Author, Embedded, Ledger, Outside, Result};

/// Attempts at one write. With the pauses between them, they outlast a ledger's restart.
const ATTEMPTS: u32 = 6;

/// The pause after the first attempt. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// The longest `Retry-After` that is waited out: the rate limit's window.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The pause before asking again a bus that is away.
const BUS_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Books {
    pub(super) client: Client,
    pub(super) is_outside: bool,
    /// Held from a write until its reply is logged, so that a crash leaves only one in doubt.
    pub(super) turn: Mutex<()>,
    file: PathBuf,
    ledger: OnceCell<Arc<dyn Ledger>>,
}

impl Books {
    pub(super) fn new(client: Client, file: PathBuf, outside: Option<Outside>) -> Self {
        let is_outside = outside.is_some();
        let ledger = OnceCell::new_with(outside.map(|outside| Arc::new(outside) as _));
        Self { client, is_outside, turn: Mutex::default(), file, ledger }
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&(dyn Ledger + 'static)) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ledger = self.ledger.get_or_try_init(|| self.open()).await?.clone();
        blocking(move || work(&*ledger)).await
    }

    /// Writes, and tries again while the outcome is unknown.
    pub(super) async fn write(
        &self,
        mut by: Author,
        work: impl Fn(&(dyn Ledger + 'static), &Author) -> Result<Vec<Record>> + Clone + Send + 'static,
    ) -> Result<Reply> {
        let mut attempt = 1;
        loop {
            let (work, author) = (work.clone(), by.clone());
            let writing = self.read(move |ledger| {
                Ok(Reply {
                    records: work(ledger, &author)?,
                    outside: ledger.url(),
                    ..Reply::default()
                })
            });
            let failure = match writing.await {
                Err(failure) if failure.cause == Cause::Unavailable => failure,
                settled => return settled,
            };
            let pause = failure.retry_after.unwrap_or(FIRST_PAUSE * (1 << (attempt - 1)));
            if attempt == ATTEMPTS || pause > LONGEST_PAUSE {
                return Err(failure);
            }
            tracing::warn!("{failure}; trying again in {pause:?}");
            sleep(pause).await;
            (attempt, by.again) = (attempt + 1, true);
        }
    }

    /// Whether the keeper has logged a message with this id.
    pub(super) async fn has_sent(&self, id: &str) -> Result<bool> {
        let look = || async {
            match self.client.status(id).await {
                Err(error) if error.code() == Some(Code::NotFound) => Ok(false),
                status => Ok(status?.entry.route.from == self.client.name()),
            }
        };
        patiently(look).await
    }

    /// Logs a reply. It fails only if the bus would never take it.
    pub(super) async fn send(&self, reply: Envelope) -> Result<()> {
        let send = || async {
            let Err(error) = self.client.send(reply.clone()).await else { return Ok(()) };
            match error.code() {
                // An earlier run has replied.
                Some(Code::Conflict) => Ok(()),
                // The intent stays open, for a run that has the grant.
                Some(Code::Forbidden) => {
                    tracing::warn!("the ledger cannot reply: {error}");
                    std::future::pending().await
                }
                _ => Err(error.into()),
            }
        };
        patiently(send).await
    }

    /// Opens the embedded ledger, and takes in what the log has and the file lacks. After a
    /// restore, or if the file was lost, that is everything.
    async fn open(&self) -> Result<Arc<dyn Ledger>> {
        let (file, bus) = (self.file.clone(), self.client.bus());
        let ledger = Arc::new(blocking(move || Embedded::open(&file)).await?);
        let log = format!("{} {}", bus.id, bus.epoch);
        let mut replay =
            Replay::new(&self.client, Filter::types([Reply::TYPE]), ledger.cursor(&log)?).await?;
        let mut more = true;
        while more {
            let mut records = Vec::new();
            let page = replay.page(|_, envelope, registry| {
                let reply = envelope.payload::<Reply>().ok();
                let ours = |reply: &Reply| {
                    reply.outside.is_none() && registry.holds(envelope.signer(), LEDGER)
                };
                records.extend(reply.filter(ours).into_iter().flat_map(|reply| reply.records));
            });
            more = page.await?;
            let (ledger, log, cursor) = (ledger.clone(), log.clone(), replay.cursor());
            blocking(move || ledger.catch_up(&log, &records, cursor)).await?;
        }
        Ok(ledger)
    }
}

/// Repeats a call to the bus for as long as the bus is away. Giving up would lose a reply.
pub(super) async fn patiently<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    loop {
        match call().await {
            Err(Failure { cause: Cause::Unavailable, .. }) => sleep(BUS_PAUSE).await,
            settled => return settled,
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| Cause::Refused.because(panic))?
}

//! Logs each use of a credential before it is made, and caps and paces the writes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::now;
use hivebus_contracts::forge::Used;
use hivebus_contracts::policy::Forge;
use hivebus_contracts::request::Party;
use hivebus_protocol::Time;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep};

use super::memory::{load, save};
use crate::Fault;
use crate::desk::Desk;

const HOUR: Duration = Duration::from_secs(3600);

/// Reads for one order share an entry for this long, so that polling does not fill the log.
const READS_TOGETHER: Duration = Duration::from_secs(24 * 3600);

/// On whose behalf a credential is used. Without an order, the bridge only keeps up with the forge.
#[derive(Clone, Default)]
pub(super) struct Purpose {
    pub(super) order: Option<u64>,
    pub(super) requester: Option<Party>,
}

pub(super) struct Meter<'a> {
    desk: &'a Desk<'a>,
    cap: usize,
    gap: Duration,
    /// The times of the last hour's writes. They are kept in a file, so a restart resets nothing.
    writes: Arc<Mutex<VecDeque<Time>>>,
    file: PathBuf,
    /// When the reads for each order were last logged.
    reads: Mutex<BTreeMap<Option<u64>, Instant>>,
}

/// The right to write next. Writes go out one at a time.
pub(super) struct Turn(OwnedMutexGuard<VecDeque<Time>>);

impl<'a> Meter<'a> {
    pub(super) fn new(desk: &'a Desk<'a>, forge: &Forge) -> Self {
        let (file, cap) = (desk.folder.join("writes.json"), forge.writes_per_hour as usize);
        let writes = Arc::new(Mutex::new(load(&file)));
        Self { desk, cap, gap: forge.write_gap.0, writes, file, reads: Mutex::default() }
    }

    /// Waits until a write can go out at once, and fails if the cap is reached.
    pub(super) async fn turn(&self) -> Result<Turn, Fault> {
        let mut turn = Turn(self.writes.clone().lock_owned().await);
        self.pace(&mut turn).await?;
        Ok(turn)
    }

    pub(super) async fn write(
        &self,
        turn: &mut Turn,
        purpose: &Purpose,
        action: &str,
    ) -> Result<(), Fault> {
        self.pace(turn).await?;
        self.desk.send(self.desk.client.envelope(&self.used(purpose, action))).await?;
        turn.0.push_back(now());
        save(&self.file, &*turn.0)
    }

    pub(super) async fn read(&self, purpose: &Purpose) -> Result<(), Fault> {
        let mut reads = self.reads.lock().await;
        reads.retain(|_, logged| logged.elapsed() < READS_TOGETHER);
        if let Entry::Vacant(unlogged) = reads.entry(purpose.order) {
            self.desk.client.publish(&self.used(purpose, "read, for up to a day")).await?;
            unlogged.insert(Instant::now());
        }
        Ok(())
    }

    pub(super) async fn mint(&self, purpose: &Purpose) -> Result<(), Fault> {
        match purpose.order {
            Some(_) => Ok(self
                .desk
                .client
                .publish(&self.used(purpose, "get the App a token"))
                .await
                .map(drop)?),
            None => self.read(purpose).await,
        }
    }

    async fn pace(&self, Turn(writes): &mut Turn) -> Result<(), Fault> {
        writes.retain(|at| now().since(*at) < HOUR);
        if writes.len() >= self.cap {
            let pause =
                writes.front().map_or(HOUR, |oldest| HOUR.saturating_sub(now().since(*oldest)));
            let text = format!(
                "the cap of {} writes an hour is reached; wait, or raise the forge's writes_per_hour",
                self.cap
            );
            return Err(Fault { pause: Some(pause), ..Fault::new(text) });
        }
        sleep(
            writes
                .back()
                .map_or(Duration::ZERO, |last| self.gap.saturating_sub(now().since(*last))),
        )
        .await;
        Ok(())
    }

    fn used(&self, purpose: &Purpose, action: &str) -> Used {
        let Purpose { order, requester } = purpose.clone();
        Used { repo: self.desk.name.into(), action: action.into(), order, requester }
    }
}

impl Purpose {
    pub(super) fn of(order: u64, requester: &Party) -> Self {
        Self { order: Some(order), requester: Some(requester.clone()) }
    }
}

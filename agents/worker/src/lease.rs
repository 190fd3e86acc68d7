//! Holding a task, and reporting under its fence.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use hivebus_client::{Client, Error, Guard};
use hivebus_contracts::work::{self, Ending};
use hivebus_protocol::work::Fence;
use hivebus_protocol::{Code, Envelope};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::brake::Brake;
use crate::retry::{PAUSE, persist};

/// The bus counts a lease in seconds.
const SHORTEST_TERM: Duration = Duration::from_secs(1);

pub(crate) struct Lease<'a> {
    client: &'a Client,
    term: Duration,
    fence: RefCell<Fence>,
    /// A moment before the bus began to count.
    taken: Instant,
}

impl<'a> Lease<'a> {
    /// Takes the task's lease. One that this name holds is an earlier life's, and is taken over.
    pub(crate) async fn take(
        client: &'a Client,
        task: &str,
        term: Duration,
    ) -> Result<Self, Error> {
        let (resource, me, term) = (work::lease(task), client.name(), term.max(SHORTEST_TERM));
        let taken = Instant::now();
        let fence = match client.take_lease(&resource, term, me).await {
            Err(error) if error.code() == Some(Code::Fenced) => {
                let own = client.lease(&resource).await?.filter(|lease| lease.holder == me);
                let fence = own.ok_or(error)?.fence;
                client.renew_lease(&fence, term, me).await?;
                fence
            }
            fence => fence?,
        };
        Ok(Self { client, term, fence: fence.into(), taken })
    }

    /// As [`take`](Self::take), but waits for another holder unless the brake is pulled.
    pub(crate) async fn await_turn(
        client: &'a Client,
        task: &str,
        term: Duration,
        brake: &Brake,
    ) -> Result<Self, Error> {
        loop {
            match persist(async || Self::take(client, task, term).await).await {
                Err(error) if error.code() == Some(Code::Fenced) => {
                    sleep(PAUSE).await;
                    if brake.end().is_some() {
                        return Err(error);
                    }
                }
                taken => return taken,
            }
        }
    }

    pub(crate) fn generation(&self) -> u64 {
        self.fence.borrow().generation
    }

    /// Renews at each third of the term, and pulls the brake before another could take the task.
    pub(crate) async fn keep(&self, brake: &Brake) -> Infallible {
        let (mut since, fence) = (self.taken, self.fence.borrow().clone());
        let cause = loop {
            sleep_until(since + self.term / 3).await;
            let asked = Instant::now();
            let renew =
                async || self.client.renew_lease(&fence, self.term, self.client.name()).await;
            match timeout_at(since + self.term * 9 / 10, persist(renew)).await {
                Ok(Ok(_)) => since = asked,
                Ok(Err(refusal)) => break refusal.to_string(),
                Err(_) => break "the bus did not answer in time".into(),
            }
        };
        brake.pull(Ending::Halted, format!("the worker lost its lease: {cause}"));
        std::future::pending().await
    }

    /// Sends a report, which the bus refuses once the lease is lost.
    pub(crate) async fn send(&self, report: Envelope) -> Result<(), Error> {
        let guard = Guard { fence: Some(self.fence.borrow().clone()), thread_at: None };
        persist(async || self.client.send_if(report.clone(), guard.clone()).await).await.map(drop)
    }

    /// Sends the last report, taking the lease again if it ran out and nobody else has it.
    pub(crate) async fn send_last(&self, report: Envelope) -> Result<(), Error> {
        match self.send(report.clone()).await {
            Err(error) if error.code() == Some(Code::Fenced) => {
                let take = async || Self::take(self.client, &report.thread_id, self.term).await;
                self.fence.swap(&persist(take).await?.fence);
                self.send(report).await
            }
            sent => sent,
        }
    }
}

/// Gives the task's lease up, if this name holds it. One that cannot be given up runs out.
pub(crate) async fn release(client: &Client, task: &str) {
    if let Ok(Some(lease)) = client.lease(&work::lease(task)).await
        && lease.holder == client.name()
    {
        _ = client.renew_lease(&lease.fence, Duration::ZERO, client.name()).await;
    }
}

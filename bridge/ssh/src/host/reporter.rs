//! The runner's side of the task's thread. It never gives up on a bus that may come back.

use std::path::Path;
use std::time::Duration;

use hivebus_client::{Client, Error, Follower, Options};
use hivebus_contracts::task::{Cancel, Output};
use hivebus_protocol::{Filter, Payload};

use super::doorway::Inside;
use crate::exchange::Order;

/// Between tries, when the bus is full, busy or gone and has not said for how long.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Reporter<'a> {
    pub(super) client: Client,
    order: &'a Order,
}

/// Watches for the sponsor's signed cancellation.
pub(super) struct Cancellation<'a>(&'a Reporter<'a>, Follower);

impl<'a> Reporter<'a> {
    pub(super) async fn connect(
        inside: Inside,
        options: Options,
        order: &'a Order,
    ) -> Result<Self, Error> {
        let client =
            persist(async || Client::connect(inside.clone(), options.clone()).await).await?;
        Ok(Self { client, order })
    }

    /// Sends a report under a fixed id, so that it is stored once, even by a later runner.
    pub(super) async fn send(&self, id: &str, report: &impl Payload) -> Result<(), Error> {
        let thread = self.order.thread();
        let envelope = self.client.in_thread(&thread, &self.order.sponsor, report);
        let envelope = envelope.with_id(format!("{thread}-{id}"));
        persist(async || self.client.send(envelope.clone()).await).await.map(drop)
    }

    /// Stores the file as an artifact in the thread.
    pub(super) async fn attach(&self, name: &str, path: &Path) -> Result<(), crate::Error> {
        loop {
            let file = tokio::fs::File::open(path).await.map_err(crate::Error::at(path))?;
            let stored = async {
                let envelope = self.client.upload(name, file).await?;
                self.client
                    .send(envelope.to([&self.order.sponsor]).in_thread(self.order.thread()))
                    .await
            };
            match stored.await {
                Ok(_) => return Ok(()),
                Err(error) => wait_out(error).await?,
            }
        }
    }

    /// How much of each stream the bus has from an earlier runner.
    pub(super) async fn reported(&self) -> Result<[u64; 2], Error> {
        let (mut follower, mut sent) = (self.follow::<Output>(&self.order.guest), [0; 2]);
        loop {
            let entries = persist(async || follower.read().await).await?;
            if entries.is_empty() {
                return Ok(sent);
            }
            for entry in entries {
                let Output { stream, offset, data } = entry.verify()?.payload()?;
                sent[stream as usize] = offset + data.0.len() as u64;
            }
        }
    }

    pub(super) fn cancellation(&self) -> Cancellation<'_> {
        Cancellation(self, self.follow::<Cancel>(&self.order.sponsor))
    }

    fn follow<P: Payload>(&self, from: &str) -> Follower {
        let filter = Filter {
            thread: Some(self.order.thread()),
            from: Some(from.into()),
            ..Filter::types([P::TYPE])
        };
        self.client.follow(filter, self.order.after)
    }
}

impl Cancellation<'_> {
    /// Whether the task has been cancelled. With `wait`, it returns only once it has.
    pub(super) async fn check(&mut self, wait: bool) -> Result<bool, Error> {
        let Self(Reporter { client, order }, follower) = self;
        loop {
            let next = async || if wait { follower.wait().await } else { follower.read().await };
            let entries = persist(next).await?;
            if entries.is_empty() {
                return Ok(false);
            }
            for entry in entries {
                let letter = persist(async || client.open(entry.clone()).await).await?;
                if letter.proof.is_ok_and(|signed| {
                    (signed.kind.as_str(), &signed.from, &signed.thread_id)
                        == (Cancel::TYPE, &order.sponsor, &order.thread())
                }) {
                    return Ok(true);
                }
            }
        }
    }
}

async fn persist<T>(mut attempt: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(error) => wait_out(error).await?,
        }
    }
}

/// Pauses if `error` may pass, and returns it if not.
async fn wait_out(error: Error) -> Result<(), Error> {
    let pause = match &error {
        _ if !error.is_passing() => return Err(error),
        Error::Refused(refusal) => refusal.retry_after().unwrap_or(PAUSE),
        _ => PAUSE,
    };
    tokio::time::sleep(pause).await;
    Ok(())
}

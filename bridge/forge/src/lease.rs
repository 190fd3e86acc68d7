//! Lets one bridge at a time act on a repository.
//!
//! The lease is taken for a write and left to lapse, so that an idle bridge adds nothing to the log.

use std::convert::Infallible;
use std::time::Duration;

use hivebus_client::{Client, Error};
use hivebus_protocol::Code;
use hivebus_protocol::work::{Fence, Renew, Take};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

/// How long another bridge waits for one that died. Half of it outlasts any call to a forge.
const TERM: Duration = Duration::from_secs(120);

pub(crate) struct Lease {
    client: Client,
    resource: String,
    held: Mutex<Option<(Fence, Instant)>>,
}

impl Lease {
    pub(crate) fn new(client: &Client, repo: &str) -> Self {
        Self { client: client.clone(), resource: format!("forge:{repo}"), held: Mutex::default() }
    }

    /// Makes sure that it is this bridge's for at least half a term.
    pub(crate) async fn hold(&self) -> Result<Fence, Error> {
        let (client, mut held) = (&self.client, self.held.lock().await);
        if let Some((fence, _)) = held.as_ref().filter(|(_, since)| since.elapsed() < TERM / 2) {
            return Ok(fence.clone());
        }
        let asked = Instant::now();
        let (resource, seconds) = (self.resource.clone(), TERM.as_secs());
        // One under this name is ours, or was left by an earlier run.
        let fence = match client.lease(&resource).await?.filter(|it| it.holder == client.name()) {
            Some(lease) => {
                let renew = Renew { lease: lease.fence, seconds };
                client.send(client.envelope(&renew).in_thread(&resource)).await?;
                renew.lease
            }
            None => {
                let take = client.envelope(&Take { resource: resource.clone(), seconds });
                Fence { generation: client.send(take.in_thread(&resource)).await?.seq, resource }
            }
        };
        Ok(held.insert((fence, asked)).0.clone())
    }

    /// Holds it through long work. The statement that ends the work finds out if that failed.
    pub(crate) async fn keep(&self) -> Infallible {
        loop {
            sleep(TERM / 4).await;
            _ = self.hold().await;
        }
    }

    /// Forgets it, if `error` says that it is lost.
    pub(crate) async fn doubt(&self, error: &Error) {
        if error.code() == Some(Code::Fenced) {
            *self.held.lock().await = None;
        }
    }
}

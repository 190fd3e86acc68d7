//! Runs one of the policy's agents on the tasks that the governor gives it.
//!
//! The worker follows the log, and for each attempt:
//!
//! 1. takes the task's lease and claims it. Every later report carries the lease's fence;
//! 2. makes a private clone, and runs the set-up and then the agent in a sandbox;
//! 3. packs the commits in that sandbox, searches them, and stores them on the bus;
//! 4. reports how it ended, and only then removes the attempt's folder.
//!
//! So a folder that is there at the start is one that an earlier life left, and gets steps 3 and 4.

mod alerts;
mod approvals;
mod attempt;
mod brake;
mod clone;
mod error;
mod fitness;
mod folder;
mod git;
mod guest;
mod harvest;
mod leaks;
mod lease;
mod orders;
mod progress;
mod prompt;
mod retry;
mod shift;
mod tab;
mod transcript;
mod turn;
mod untrusted;

use std::fs::{File, TryLockError};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::participant::View;
use hivebus_client::{Client, Transport};
use hivebus_contracts::place::Place;
use hivebus_contracts::work::Readiness;
use tokio::sync::watch;

pub use crate::error::Error;
use crate::orders::Orders;
use crate::shift::Shift;

/// How long a stopping worker reports on its attempts. `up` kills it after five seconds, and what
/// is left then is reported at the next start.
const PARTING: Duration = Duration::from_millis(4500);

/// Who the worker is, and where.
struct Worker<'a> {
    client: &'a Client,
    place: &'a Place,
    agent: &'a str,
    bus: Arc<dyn Transport>,
}

/// Works for the policy's `agent` until `stop` is ready, and then halts and reports its attempts.
///
/// `bus` leads to the client's bus, and carries what agents send on their private sockets.
pub async fn run(
    client: &Client,
    place: &Place,
    agent: &str,
    bus: Arc<dyn Transport>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (worker, mut stop) = (Worker { client, place, agent, bus }, pin!(stop));
    let begin = async {
        let lock = sole_use(place).await?;
        let view = retry::persist(async || Orders::participant().view(client, "orders").await);
        Ok::<_, Error>((lock, view.await?))
    };
    let (_lock, mut view) = tokio::select! {
        begun = begin => begun?,
        () = &mut stop => return Ok(()),
    };
    let mut shift = Shift::new(&worker);
    shift.recover()?;
    let policy = watch::Sender::new(None);
    let mut fitness = Box::pin(fitness::announce(&worker, policy.subscribe()));
    let outcome = loop {
        let in_force = view.state().fleet.policy();
        if policy.borrow().as_ref() != in_force {
            policy.send_replace(in_force.cloned());
        }
        shift.follow(view.state());
        view.state().alerts.clear_mended(client, &view.state().fleet);
        tokio::select! {
            biased;
            () = &mut stop => break Ok(()),
            changed = next(&mut view) => if let Err(error) = changed {
                break Err(error);
            },
            () = shift.one_ends() => {}
            error = &mut fitness => break Err(error),
        }
    };
    let stopping = Readiness { unable: Some(Readiness::STOPPED.into()) };
    // The governor hears first that the worker is gone, or it would hand the tasks straight back.
    let parting = async { tokio::join!(biased; client.publish(&stopping), shift.end()) };
    _ = tokio::time::timeout(PARTING, parting).await;
    Ok(outcome?)
}

/// Waits for new orders, or for a while if the bus is away.
async fn next(view: &mut View<Orders>) -> Result<(), hivebus_client::Error> {
    match view.changed().await {
        Err(error) if error.is_passing() => tokio::time::sleep(retry::PAUSE).await,
        changed => changed?,
    }
    Ok(())
}

/// A second process with this folder would take the first one's attempts for lost, so it stands by.
async fn sole_use(place: &Place) -> Result<File, Error> {
    let path = place.state.join("lock");
    let (lock, mut told) = (File::create(&path).map_err(Error::at(&path))?, false);
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::Error(cause)) => return Err(Error::File { path, cause }),
            Err(TryLockError::WouldBlock) if std::mem::replace(&mut told, true) => {}
            Err(TryLockError::WouldBlock) => {
                tracing::warn!("this worker already runs in another process; waiting for its end");
            }
        }
        tokio::time::sleep(retry::PAUSE).await;
    }
}

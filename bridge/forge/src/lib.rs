//! The forge bridge: the one holder of a forge's credentials.
//!
//! It signs what it sees of each change, and carries out the relay's orders. The steps are those of
//! [`hivebus_contracts::forge`], and are the same for plain git, GitHub and Gitea. Everything that
//! it has to do follows from the log and from the repository, so it can be killed at any point.

mod backend;
mod desk;
mod fault;
mod git;
mod hosted;
mod lease;
mod log;
mod mirror;
mod plain;
mod site;
mod tend;
mod webhook;

use std::convert::Infallible;

use futures_util::future::join_all;
use hivebus_client::{Client, Error, blocking};
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::Policy;

use self::desk::Desk;
use self::fault::Fault;
use self::log::Log;

/// Serves every repository of the policy in force, until the bus refuses this name.
pub async fn run(client: &Client, place: &Place) -> Result<Infallible, Error> {
    let failed = |error| Error::file(&place.state, error);
    let folder = std::fs::File::open(&place.state).map_err(failed)?;
    folder.try_lock().map_err(|_| {
        Error::file(&place.state, "another forge bridge runs here; stop one of the two")
    })?;
    let log = Log::open(client).await?;
    tokio::select! {
        failed = log.follow() => failed,
        never = follow_policies(&log, place) => Ok(never),
    }
}

/// A new policy voids every subject, so whatever was under way starts again.
async fn follow_policies(log: &Log, place: &Place) -> Infallible {
    loop {
        let in_force = log.until(|all| all.fleet().policy().cloned()).await;
        let is_over = |all: &hivebus_rules::merge::Changes| {
            all.fleet().policy().is_none_or(|now| now.hash != in_force.hash).then_some(())
        };
        tokio::select! {
            () = log.until(is_over) => {}
            never = serve(log, place, &in_force.policy) => return never,
        }
    }
}

async fn serve(log: &Log, place: &Place, policy: &Policy) -> Infallible {
    let desk = |(name, repo)| Desk::new(log, place, policy.sandbox, name, repo);
    let desks: Vec<_> =
        policy.repos.iter().map(|(name, repo)| desk((name.as_str(), repo))).collect();
    tokio::join!(join_all(desks.iter().map(site::serve)), webhook::listen(&desks));
    std::future::pending().await
}

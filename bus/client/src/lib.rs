//! Joins a hivebus: ask and answer, send and read mail, or run a [`Participant`].
//!
//! A [`Client`] acts under one name. It reconnects and retries by itself, checks every signature,
//! and pins the keys of those it talks to.
//!
//! ```no_run
//! use hivebus_client::{Home, Question};
//!
//! # async fn run() -> Result<(), hivebus_client::Error> {
//! let client = Home::from_env()?.connect("me/script").await?;
//! client.say(["me/app"], "the build is green").await?;
//! let report = client.ask(Question::new("repo_status").to(["me/app"])).await?;
//! if let Some(card) = report.answer().and_then(|answer| answer.card()) {
//!     println!("me/app is on {}", card.branch);
//! }
//! # Ok(()) }
//! ```

mod answer;
mod ask;
mod client;
mod error;
pub mod files;
mod home;
mod identity;
mod link;
mod log;
mod mail;
mod operator;
pub mod participant;
mod pins;
mod sites;
pub mod ssh_agent;
mod transport;
mod trust;
pub mod wire;
mod work;

pub use answer::{Asked, Response};
pub use ask::{Policy, Question, Report, Respondent};
pub use client::{Client, Options, Veto};
pub use error::Error;
pub use hivebus_protocol as protocol;
pub use home::Home;
pub use identity::Identity;
pub use link::{greeting, stop};
pub use log::Follower;
pub use mail::{Content, Doubt, Inbox, Letter};
pub use participant::Participant;
pub use pins::{Pin, Pins};
pub use transport::{Attempt, Connecting, Stream, Transport, UnixSocket};
pub use work::Guard;

/// This machine's clock.
pub fn now() -> protocol::Time {
    std::time::SystemTime::now().into()
}

/// Waits until `clock` shows `due`.
///
/// One long sleep would miss a clock that is set, and the time that a laptop is shut.
pub async fn wait_until(due: protocol::Time, clock: impl Fn() -> protocol::Time) {
    const GLANCE: std::time::Duration = std::time::Duration::from_secs(5);
    while let Some(left) = Some(due.since(clock())).filter(|left| !left.is_zero()) {
        tokio::time::sleep(left.min(GLANCE)).await;
    }
}

/// Locks a mutex whose data is valid between any two statements, so that a panic cannot spoil it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs `work` off the runtime's thread. A panic in it becomes the caller's.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels it.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_wait_ends_soon_after_the_clock_jumps_past_it() {
        let due = now() + Duration::from_secs(3600);
        let shown = std::cell::Cell::new(now());
        let waiting = wait_until(due, || shown.replace(due));
        assert!(tokio::time::timeout(Duration::from_secs(60), waiting).await.is_ok());
    }
}

//! Tells a hung agent from a busy one, and orders restarts.
//!
//! The [`Board`] classifies each attempt, from its worker's counters, phase and lease, and keeps the
//! counts. The watchdog is the [`Planner`] that acts on that, and runs the trajectory reviewer.

mod review;
mod rules;

use std::convert::Infallible;

use hivebus_board::Board;
use hivebus_board::steward::{Plan, Planner, Steward};
use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::place::Place;
use hivebus_protocol::Envelope;
use serde::{Deserialize, Serialize};

use self::review::Reviews;
pub use self::review::{due_reviews, verdict};

/// All that the watchdog knows. Its snapshot is a plain board's, so commands can start from it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Watchdog {
    /// The fleet.
    pub board: Board,
}

/// Watches until the bus refuses the client. Dropping the future is as safe as a crash.
pub async fn run(client: &Client, place: &Place) -> Result<Infallible, Error> {
    let mut steward = Steward::new(client, Watchdog::participant().view(client, "board").await?);
    let mut reviews = Reviews::new(client, &place.state);
    loop {
        let wake = steward.settle().await?;
        let wake = wake.into_iter().chain(reviews.start(steward.view(), steward.now())).min();
        tokio::select! {
            waited = steward.wait(wake) => waited?,
            () = reviews.next_done() => steward.catch_up().await?,
        }
    }
}

impl Watchdog {
    /// The fold that keeps a watchdog's state.
    pub fn participant() -> Participant<Self> {
        let participant = Participant::new().version(hivebus_board::VERSION);
        Board::track(participant, |watchdog: &mut Self| &mut watchdog.board)
    }
}

impl Planner for Watchdog {
    const LEASE: &str = "fleet:watchdog";

    type Draft = Infallible;

    fn plan(&self, plan: &mut Plan<Infallible>) {
        rules::plan(&self.board, plan);
    }

    async fn finish(_: &Client, draft: Infallible) -> Result<Envelope, Error> {
        match draft {}
    }
}

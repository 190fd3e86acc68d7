//! Decides who works on what, within the budget.
//!
//! The [`Board`] holds the rules. The governor is the [`Planner`] that turns them into orders, and
//! that makes tasks of work orders and schedules. It calls no model.

mod alerts;
mod draft;
mod orders;
mod schedule;
mod signatures;

use std::convert::Infallible;

use hivebus_board::Board;
use hivebus_board::steward::{Plan, Planner, Steward};
use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::place::Place;
use hivebus_contracts::work::Stop;
use hivebus_protocol::Envelope;
use serde::{Deserialize, Serialize};

pub use self::draft::{Assignment, Draft};
pub use self::orders::Intake;
use self::orders::Orders;

/// All that the governor knows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Governor {
    /// The fleet.
    pub board: Board,
    orders: Orders,
}

/// Governs until the bus refuses the client. Dropping the future is as safe as a crash.
pub async fn run(client: &Client, _: &Place) -> Result<Infallible, Error> {
    let mut steward = Steward::new(client, Governor::participant().view(client, "governor").await?);
    loop {
        let wake = steward.settle().await?;
        steward.wait(wake).await?;
    }
}

impl Governor {
    /// The fold that keeps a governor's state.
    pub fn participant() -> Participant<Self> {
        let participant = Participant::new().version(hivebus_board::VERSION);
        Orders::track(Board::track(participant, |governor: &mut Self| &mut governor.board))
    }
}

impl Planner for Governor {
    const LEASE: &str = "fleet:governor";

    type Draft = Draft;

    fn plan(&self, plan: &mut Plan<Draft>) {
        let (board, now) = (&self.board, plan.now());
        for (task, attempt, _) in board.tasks().live() {
            if let Some(halt) = board.halt(task, now).filter(|halt| plan.is_due(halt.at)) {
                plan.publish_in(&task.id, &Stop { attempt: attempt.number, reason: halt.reason });
            }
        }
        for eligible in board.unstated() {
            plan.publish_in(&eligible.subject.change, &eligible);
        }
        // One at a time, since each changes who is free and whose turn it is.
        match board.next(now) {
            Ok((task, agent)) => plan.drafts.extend(Assignment::of(board, task, agent, now)),
            Err(wake) => _ = wake.map(|wake| plan.is_due(wake)),
        }
        self.orders.plan(board, plan);
        schedule::plan(board, plan);
        alerts::plan(self, plan);
    }

    async fn finish(client: &Client, draft: Draft) -> Result<Envelope, Error> {
        draft.finish(client).await
    }
}

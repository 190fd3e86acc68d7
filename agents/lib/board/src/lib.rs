//! The fleet as the log has it: tasks, agents, spend and alerts.
//!
//! A [`Board`] is a pure fold of the log, which [`Board::track`] adds to any participant. It reads
//! no clock, so whatever depends on the time is a question that takes `now`. The rules that give
//! out, hold back and halt work are such questions, and so the governor does exactly what
//! `hivebus task show` says it will.
//!
//! Long texts stay in the log, as a [`Said`]. Only [`reading`] and [`steward`] talk to a bus.

mod agent;
mod alerts;
mod attempt;
mod changes;
mod dispatch;
mod fold;
mod halt;
mod health;
pub mod reading;
mod spend;
pub mod steward;
mod task;
mod tasks;
mod wait;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hivebus_client::Participant;
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::policy::{Policy, QueueMode};
use serde::{Deserialize, Serialize};

pub use self::agent::{AgentRecord, Finding};
pub use self::alerts::{Alerts, Standing};
pub use self::attempt::{Attempt, End, Halting, Live};
pub use self::changes::Change;
pub use self::halt::Halt;
pub use self::health::Health;
pub use self::reading::Said;
pub use self::spend::{Allowance, Charge, Spending, WINDOW};
pub use self::task::{Comeback, DECISION_LETTERS, Stage, TASK_BYTES, Task};
pub use self::tasks::Tasks;
pub use self::wait::{Cause, Wait};

/// Goes to [`Participant::version`], so that a change to the fold voids its snapshots.
pub const VERSION: u32 = 2;

/// Everything that the log says of the fleet's work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Board {
    fleet: Fleet,
    tasks: Tasks,
    agents: BTreeMap<String, AgentRecord>,
    spending: Spending,
    alerts: Alerts,
    changes: BTreeMap<String, Change>,
    /// The entry that last gave out a task of each repository.
    served: BTreeMap<String, u64>,
    reviewer_fault: Option<String>,
}

impl Board {
    /// A participant whose whole state is a board.
    pub fn participant() -> Participant<Self> {
        Self::track(Participant::new().version(VERSION), |board| board)
    }

    /// The policy in force, and the pauses.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// The policy in force, or else one with no agent and no repository.
    pub fn policy(&self) -> &Policy {
        static NONE: LazyLock<Policy> = LazyLock::new(Policy::default);
        self.fleet.policy().map_or(&NONE, |in_force| &in_force.policy)
    }

    /// Every open task, and the latest of those that have ended.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// What is known of the agent called `name`, which may be nothing.
    pub fn agent(&self, name: &str) -> &AgentRecord {
        static UNKNOWN: LazyLock<AgentRecord> = LazyLock::new(AgentRecord::default);
        self.agents.get(name).unwrap_or(&UNKNOWN)
    }

    /// What was spent, by hour, agent and repository.
    pub fn spending(&self) -> &Spending {
        &self.spending
    }

    /// The alerts that stand.
    pub fn alerts(&self) -> &Alerts {
        &self.alerts
    }

    /// The changes that are proposed, and have neither landed nor been closed.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.values()
    }

    /// The mode that the queue's [depth](Tasks::depth) gives.
    pub fn queue_mode(&self) -> QueueMode {
        self.policy().queue_mode(self.tasks.depth())
    }

    /// Why the last trajectory review gave no verdict, if it gave none.
    pub fn reviewer_fault(&self) -> Option<&str> {
        self.reviewer_fault.as_deref()
    }

    fn agent_mut(&mut self, name: &str) -> &mut AgentRecord {
        self.agents.entry(name.into()).or_default()
    }
}

/// Letters kept of a title or a reason. The log has the rest.
const LINE_LETTERS: usize = 200;

/// The first line of `text`, cut to a length that suits a list.
pub fn headline(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default().trim_end();
    hivebus_screen::text::shorten(line, LINE_LETTERS)
}

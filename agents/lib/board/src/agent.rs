//! What the log says of one agent.

use std::collections::BTreeMap;

use hivebus_contracts::policy::Watchdog;
use hivebus_contracts::work::{Course, Readiness};
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

/// What the log says of one of the policy's agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentRecord {
    /// Its workers' names, each with why it takes no work, if it does not.
    pub workers: BTreeMap<String, Option<String>>,
    /// Whether its CLI was found not to be signed in, and nobody has resumed it since.
    pub signed_out: bool,
    /// Assignments in a row that no worker claimed.
    pub unclaimed: u32,
    /// It gets no work before this, since its last assignment went unclaimed.
    pub absent_until: Time,
    /// Restarts in a row. [`restarts_at`](Self::restarts_at) knows when they are forgotten.
    pub restarts: u32,
    /// It gets no work before this, since it was restarted.
    pub backoff_until: Time,
    /// Whether the watchdog paused it, and nobody has resumed it since.
    pub paused_by_watchdog: bool,
    /// The last trajectory review that found fault, until it is resumed.
    pub finding: Option<Finding>,
    /// The entry that last gave it a task.
    pub served: u64,
    /// When its last turn ended.
    pub last_turn: Option<Time>,
    /// When its schedule last gave it a task, and in which repository.
    pub scheduled: Option<(Time, String)>,
}

/// A trajectory review that found fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The task.
    pub task: String,
    /// The attempt.
    pub attempt: u32,
    /// The verdict.
    pub course: Course,
    /// The reviewer's reason.
    pub reason: String,
    /// When.
    pub at: Time,
}

impl AgentRecord {
    /// Why it takes no work, unless one of its workers does.
    pub fn unable(&self) -> Option<&str> {
        if self.workers.values().any(Option::is_none) {
            return None;
        }
        Some(self.workers.values().flatten().next().map_or("its worker has not started", |why| why))
    }

    /// Whether none of its workers runs, as opposed to one that runs and lacks something.
    pub(crate) fn has_no_worker(&self) -> bool {
        self.workers.values().all(|unable| unable.as_deref() == Some(Readiness::STOPPED))
    }

    /// The restarts that still count, if it was healthy from its last backoff until `healthy_until`.
    pub fn restarts_at(&self, healthy_until: Time, rules: &Watchdog) -> u32 {
        let recovered = healthy_until.since(self.backoff_until) >= rules.healthy_after.0;
        if recovered { 0 } else { self.restarts }
    }

    /// A person has looked, so it starts with a clean record.
    pub(crate) fn resume(&mut self) {
        let Self { workers, served, last_turn, scheduled, .. } = std::mem::take(self);
        *self = Self { workers, served, last_turn, scheduled, ..Self::default() };
    }
}

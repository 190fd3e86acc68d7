//! One agent's turn at a task.

use hivebus_contracts::policy::{Mode, Period};
use hivebus_contracts::work::{Ending, Finished, Phase, Pulse, Spend};
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

use crate::{Said, headline};

/// The share of one processor, as a divisor, below which a process is only ticking over.
const IDLE_CPU_DIVISOR: u128 = 100;

/// Changed files kept of a pulse: enough to see what an agent is at.
const FILES_KEPT: usize = 100;

/// One agent's turn at a task. It has either `live` or `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Which, from 1.
    pub number: u32,
    /// Whose.
    pub agent: String,
    /// What the agent may do.
    pub mode: Mode,
    /// When it was given out.
    pub assigned: Time,
    /// What it has spent. With none it is unmetered, so far.
    pub spend: Option<Spend>,
    /// What it is at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<Live>,
    /// How it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// An attempt that is under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Live {
    /// How long its turn may last.
    pub ceiling: Period,
    /// When a worker claimed it.
    pub claimed: Option<Time>,
    /// The generation of its lease, and when that runs out.
    pub lease: Option<(u64, Time)>,
    /// When its set-up was over.
    pub working_since: Option<Time>,
    /// Its worker's last report.
    pub pulse: Pulse,
    /// When that was.
    pub pulsed: Time,
    /// The last report that showed activity.
    pub active: Time,
    /// When its worker last said anything about it.
    pub heard: Time,
    /// When its trajectory was last reviewed.
    pub reviewed: Option<Time>,
    /// The order to end it, if there is one.
    pub halting: Option<Halting>,
}

/// An order to end an attempt, which its worker has yet to carry out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halting {
    /// Why, for people.
    pub reason: String,
    /// What the attempt counts as, once it is halted.
    pub ending: Ending,
    /// Whether the watchdog ordered it.
    pub restart: bool,
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// When.
    pub at: Time,
    /// Why.
    pub ending: Ending,
    /// The first line of what its worker said, or of why it was ended.
    pub summary: String,
    /// The entry that holds its worker's whole result.
    pub result: Option<Said<Finished>>,
}

impl Live {
    /// Takes in a report. Only counters and the phase show activity, never text.
    pub(crate) fn feel(&mut self, mut pulse: Pulse, at: Time) {
        let (last, elapsed) = (&self.pulse, at.since(self.pulsed).as_millis());
        let cpu = u128::from(pulse.cpu_millis.saturating_sub(last.cpu_millis));
        let active = pulse.phase != last.phase
            || pulse.output_bytes != last.output_bytes
            || pulse.network_bytes != last.network_bytes
            || pulse.awaits_reply
            || cpu * IDLE_CPU_DIVISOR > elapsed;
        if active {
            self.active = at;
        }
        if pulse.phase != Phase::SettingUp {
            self.working_since.get_or_insert(at);
        }
        pulse.step = headline(&pulse.step);
        pulse.files.truncate(FILES_KEPT);
        (self.pulse, self.pulsed, self.heard) = (pulse, at, at);
    }

    /// Whether a worker holds its lease at `now`.
    pub fn is_leased(&self, now: Time) -> bool {
        self.lease.is_some_and(|(_, until)| now < until)
    }
}

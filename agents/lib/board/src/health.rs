//! Telling a hung agent from a busy one, by its worker's counters, phases and lease.

use std::fmt;
use std::time::Duration;

use hivebus_contracts::work::Phase;
use hivebus_protocol::Time;
use serde::Serialize;

use crate::{Board, Live};

/// Probes in a row that a worker may miss.
const MISSED_PROBES: u32 = 3;

/// No worker is taken for dead sooner, however short the probe: a busy machine can be this late.
const LEAST_SILENCE: Duration = Duration::from_secs(60);

/// What an agent, or one of its attempts, is doing. The later is the more pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It has no task.
    Idle,
    /// It has no worker that takes work.
    Down,
    /// It has shown output, processor time or network traffic.
    Busy,
    /// A tool call waits for a person.
    AwaitingPerson,
    /// Its CLI is not signed in.
    NeedsSignIn,
    /// Its worker reports that nothing at all happens.
    Hung,
    /// Its worker has stopped reporting.
    Dead,
}

impl Board {
    /// What an attempt is doing at `now`.
    pub fn health(&self, live: &Live, now: Time) -> Health {
        // Only reports count towards this, so a gap in them makes no agent hung.
        let still = live.pulsed.since(live.active);
        match live.pulse.phase {
            _ if self.dead_at(live).is_some_and(|dead| dead <= now) => Health::Dead,
            Phase::NeedsSignIn => Health::NeedsSignIn,
            Phase::AwaitingPerson => Health::AwaitingPerson,
            _ if !still.is_zero() && still >= self.policy().watchdog.hung_after.0 => Health::Hung,
            _ => Health::Busy,
        }
    }

    /// When a claimed attempt counts as dead, unless its worker is heard from first.
    pub fn dead_at(&self, live: &Live) -> Option<Time> {
        let silence = self.policy().watchdog.probe.0.saturating_mul(MISSED_PROBES);
        let (_, lease_ends) = live.claimed.and(live.lease)?;
        Some(lease_ends.min(live.heard + silence.max(LEAST_SILENCE)))
    }

    /// The most pressing thing that the agent called `name` is doing at `now`.
    pub fn health_of(&self, name: &str, now: Time) -> Health {
        let record = self.agent(name);
        let at_rest = match record {
            _ if record.signed_out => Health::NeedsSignIn,
            _ if record.unable().is_some() || record.unclaimed > 0 => Health::Down,
            _ => Health::Idle,
        };
        let own = self.tasks.live().filter(|(_, attempt, _)| attempt.agent == name);
        own.map(|(_, _, live)| self.health(live, now)).fold(at_rest, Health::max)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AwaitingPerson => f.write_str("waiting for a person"),
            Self::NeedsSignIn => f.write_str("needs sign-in"),
            _ => self.serialize(f),
        }
    }
}

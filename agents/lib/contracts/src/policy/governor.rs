//! The governor's settings.

use serde::{Deserialize, Serialize};

use super::{Depths, Period};

/// What the fleet may spend in any seven days. A limit of 0 is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Tokens in and out, cached ones too.
    pub tokens: u64,
    /// US dollars, as far as agents report or price them.
    pub dollars: f64,
    /// The share of either, in percent, at which an alert is raised.
    pub warn_percent: u8,
}

impl Default for Budget {
    fn default() -> Self {
        Self { tokens: 50_000_000, dollars: 50.0, warn_percent: 90 }
    }
}

/// How work is given out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Governor {
    /// Turns that may run at once, in the whole fleet.
    pub max_running: u32,
    /// How long a turn may last.
    pub turn_ceiling: Period,
    /// How long a worker holds a task without renewing its lease.
    pub lease: Period,
    /// How long a task waits after a failed attempt.
    pub cooldown: Period,
    /// Failed attempts, or returned heads, after which a task waits for a person.
    pub breaker: u32,
    /// The queue depths above which the mode changes.
    pub depth: Depths,
}

impl Default for Governor {
    fn default() -> Self {
        Self {
            max_running: 4,
            turn_ceiling: Period::minutes(45),
            lease: Period::minutes(5),
            cooldown: Period::minutes(10),
            breaker: 3,
            depth: Depths::default(),
        }
    }
}

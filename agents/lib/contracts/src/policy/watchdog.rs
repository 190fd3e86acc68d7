//! The watchdog's settings.

use serde::{Deserialize, Serialize};

use super::Period;

/// How hung agents are dealt with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Watchdog {
    /// How often a worker reports on a running agent.
    pub probe: Period,
    /// How long an agent may show no activity at all.
    pub hung_after: Period,
    /// The first restart's backoff. It doubles four times.
    pub backoff: Period,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self {
            probe: Period::minutes(1),
            hung_after: Period::minutes(10),
            backoff: Period::minutes(1),
        }
    }
}

//! The watchdog's settings.

use serde::{Deserialize, Serialize};

use super::Period;

/// How hung agents are dealt with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Watchdog {
    /// What it may do.
    pub authority: Powers,
    /// How often a worker reports on a running agent.
    pub probe: Period,
    /// How long an agent may show no activity at all.
    pub hung_after: Period,
    /// The first restart's backoff. It doubles four times.
    pub backoff: Period,
    /// How long an agent must stay healthy for its restarts to be forgotten.
    pub healthy_after: Period,
    /// A shell command that judges whether a running agent is still doing its task.
    pub reviewer: Option<String>,
    /// How often each running agent is reviewed.
    pub review_every: Period,
    /// How long the reviewer may take.
    pub review_timeout: Period,
    /// Whether a divergent agent is paused. There is an alert either way.
    pub pause_divergent: bool,
}

/// What the watchdog may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Powers {
    /// Nothing.
    Off,
    /// Raise alerts that say what it would do.
    Observe,
    /// Restart and pause agents.
    Heal,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self {
            authority: Powers::Heal,
            probe: Period::minutes(1),
            hung_after: Period::minutes(10),
            backoff: Period::minutes(1),
            healthy_after: Period::minutes(30),
            reviewer: None,
            review_every: Period::minutes(10),
            review_timeout: Period::seconds(30),
            pause_divergent: true,
        }
    }
}

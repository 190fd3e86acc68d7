//! The operator's policy: what `hivebus.toml` says, with every default filled in.
//!
//! It goes onto the bus as it is, so it names secrets but never holds one.

mod agent;
mod forge;
mod governor;
mod level;
mod period;
mod repo;
mod schedule;
mod sentinel;
mod watchdog;

use std::collections::BTreeMap;
use std::sync::Arc;

use hivebus_protocol::{Digest, Json, Time, json};
use serde::{Deserialize, Serialize};

pub use self::agent::*;
pub use self::forge::*;
pub use self::governor::*;
pub use self::level::{Level, Mode};
pub use self::period::{NotAPeriod, Period};
pub use self::repo::*;
pub use self::schedule::*;
pub use self::sentinel::*;
pub use self::watchdog::*;

/// Everything that the operator decides for a fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// How much the fleet may do unasked.
    pub level: Level,
    /// What confines agents, set-up commands and checks.
    pub sandbox: Sandbox,
    /// A shell command that gets each alert, as JSON on its standard input.
    pub notify: Option<String>,
    /// What the fleet may spend.
    pub budget: Budget,
    /// How work is given out.
    pub governor: Governor,
    /// How hung agents are dealt with.
    pub watchdog: Watchdog,
    /// What changes are scanned for.
    pub sentinel: Sentinel,
    /// The repositories, by name.
    pub repos: BTreeMap<String, Repo>,
    /// The agents, by name.
    pub agents: BTreeMap<String, Agent>,
}

/// What confines the commands that run a task's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Bubblewrap. Without it, nothing runs.
    #[default]
    Bubblewrap,
    /// Nothing: they can do whatever the user can.
    None,
}

/// The operator replaces the policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetPolicy {
    /// The SHA-256 of `policy`, as it is signed.
    pub hash: Digest,
    /// The [`Policy`].
    pub policy: Json,
    /// The file that it came from.
    pub source: String,
}

payloads! {
    SetPolicy = "fleet.policy" by OPERATOR,
}

/// The policy that the log's last [`SetPolicy`] gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InForce {
    /// The policy.
    pub policy: Arc<Policy>,
    /// Its hash, which statements about changes are bound to.
    pub hash: Digest,
    /// The file that it came from.
    pub source: String,
    /// The entry that set it.
    pub seq: u64,
    /// When.
    pub at: Time,
}

impl Policy {
    /// What the agent called `name` may do at this level. An unknown one may only advise.
    pub fn mode_of(&self, name: &str) -> Mode {
        self.agents.get(name).map_or(Mode::Advisory, |agent| match agent.mode {
            Some(mode) => mode.min(self.level.ceiling()),
            None if agent.reviewer => Mode::Advisory,
            None => self.level.default_mode(),
        })
    }
}

impl SetPolicy {
    /// The order that puts `policy` in force.
    pub fn new(policy: &Policy, source: impl Into<String>) -> Self {
        let policy = Json::of(policy);
        Self { hash: hash_of(&policy), policy, source: source.into() }
    }
}

impl InForce {
    /// A policy that cannot be understood leaves none in force, so that nothing runs under an old one.
    pub(crate) fn of(order: &SetPolicy, seq: u64, at: Time) -> Option<Self> {
        let SetPolicy { hash, policy, source } = order;
        let policy = policy.parse().ok().filter(|_| hash_of(policy) == *hash)?;
        Some(Self { policy, hash: *hash, source: source.clone(), seq, at })
    }
}

fn hash_of(policy: &Json) -> Digest {
    Digest::of(json::compact(policy).as_bytes())
}

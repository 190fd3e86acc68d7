//! How an agent is described in a list of who is there.

use hivebus_protocol::frame::{Activity, Agent};

/// Whether the agent's task is over, or its checkout is gone. Only a checkout on the bus's own
/// machine can be looked for, and only if that is this one: `bus_is_here`.
pub fn is_retired(agent: &Agent, bus_is_here: bool) -> bool {
    agent.finished || (bus_is_here && agent.machine.is_none() && is_gone(&agent.presence.checkout))
}

/// What the agent is doing, in a word or a few.
pub fn state(agent: &Agent, retired: bool) -> &'static str {
    match agent {
        Agent { revoked: true, .. } => "revoked",
        Agent { enrolled: true, .. } => "machine",
        _ if retired => "retired",
        Agent { online: false, .. } => "offline",
        _ if let Some(activity) = agent.presence.activity => match activity {
            Activity::Busy => "busy",
            Activity::Idle => "idle",
            Activity::Waiting => "waiting for a person",
        },
        _ if agent.presence.answers.is_empty() || !agent.presence.cli.is_empty() => "online",
        _ => "answering",
    }
}

/// A path that is not UTF-8 arrives altered, so it cannot be looked for.
fn is_gone(checkout: &str) -> bool {
    checkout.starts_with('/')
        && !checkout.contains(char::REPLACEMENT_CHARACTER)
        && std::path::Path::new(checkout).try_exists().is_ok_and(|there| !there)
}

//! How an agent is described in a list of who is there.

use hivebus_protocol::frame::Agent;

/// Whether the agent's task is over, or its checkout is gone. Only a checkout on the bus's own
/// machine can be looked for, and only if that is this one: `bus_is_here`.
pub fn is_retired(agent: &Agent, bus_is_here: bool) -> bool {
    agent.finished || (bus_is_here && agent.machine.is_none() && is_gone(&agent.presence.checkout))
}

/// A path that is not UTF-8 arrives altered, so it cannot be looked for.
fn is_gone(checkout: &str) -> bool {
    checkout.starts_with('/')
        && !checkout.contains(char::REPLACEMENT_CHARACTER)
        && std::path::Path::new(checkout).try_exists().is_ok_and(|there| !there)
}

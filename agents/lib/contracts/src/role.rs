//! The roles that contracts name, and the grant that each participant needs.
//!
//! The operator holds every role.

use hivebus_protocol::registry::Authority;

/// May set the policy.
pub const OPERATOR: &str = hivebus_protocol::name::OPERATOR;

/// A person, or a door that names the person behind each action: may approve, decide and pause.
pub const MAINTAINER: &str = "maintainer";

/// May give out tasks, stop them, and pause and resume the fleet.
pub const GOVERNOR: &str = "governor";

/// May claim and report on the tasks of the agents whose [`agent`] role it holds too.
pub const WORKER: &str = "worker";

/// May order restarts, and pause an agent.
pub const WATCHDOG: &str = "watchdog";

/// May give the verdict on what a change weakens.
pub const SENTINEL: &str = "sentinel";

/// May propose changes, and give orders to the forge.
pub const RELAY: &str = "relay";

/// May say what a forge shows, and what landed there.
pub const FORGE: &str = "forge";

/// Outside the fleet, may do what an agent in the mode `prs` may: open issues, propose and hold.
pub const PROPOSER: &str = "proposer";

/// Outside the fleet, may do what an agent in the mode `merge` may.
pub const MERGER: &str = "merger";

/// Outside the fleet, may review others' changes.
pub const REVIEWER: &str = "reviewer";

/// Keeps the other participants running, and raises alerts about them.
pub const SUPERVISOR: &str = "supervisor";

/// May say who has signed in to the dashboard.
pub const DASHBOARD: &str = "dashboard";

/// May verify a diagnosis that another wrote.
pub const VERIFIER: &str = "verifier";

/// May say what became of a promotion.
pub const LEDGER: &str = "ledger";

/// The role that ties a worker's key to the policy's agent called `name`.
pub fn agent(name: &str) -> String {
    format!("{AGENT}{name}")
}

/// The agent that a signer acts for: as its worker, or as that worker's guest.
pub fn agent_of(signer: &Authority) -> Option<&str> {
    let worker = signer.sponsor.as_deref().unwrap_or(signer);
    let agent = worker.roles.iter().find_map(|role| role.strip_prefix(AGENT));
    agent.filter(|_| worker.holds(WORKER))
}

const AGENT: &str = "agent:";

/// One of the fleet's processes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Keeps the others running.
    Supervisor,
    /// Gives out tasks.
    Governor,
    /// Restarts hung agents.
    Watchdog,
    /// Scans changes.
    Sentinel,
    /// Judges changes.
    Relay,
    /// Pushes and merges.
    Forge,
    /// Shows the fleet to people, and signs what they decide.
    Dashboard,
    /// Runs the policy's agent of this name.
    Worker(String),
}

/// A role, with the types that its holder may send and read.
#[derive(Clone, Debug, PartialEq)]
pub struct Duty {
    /// The role.
    pub role: String,
    /// Type patterns that it may send.
    pub send: &'static [&'static str],
    /// Type patterns that it may read.
    pub read: &'static [&'static str],
}

/// What every part of the fleet may read: the fleet's own events, and nobody's mail.
pub const READS: &[&str] = &[
    "fleet.*",
    "alert.*",
    "work.*",
    "worker.*",
    "watchdog.*",
    "tool.*",
    "lease.*",
    "pr.*",
    "issue.*",
    "change.*",
    "forge.*",
    "artifact.stored",
    "task.output",
];

impl Part {
    /// The name that it takes on the bus.
    pub fn name(&self) -> String {
        match self {
            Self::Supervisor => SUPERVISOR.into(),
            Self::Governor => GOVERNOR.into(),
            Self::Watchdog => WATCHDOG.into(),
            Self::Sentinel => SENTINEL.into(),
            Self::Relay => RELAY.into(),
            Self::Forge => FORGE.into(),
            Self::Dashboard => DASHBOARD.into(),
            Self::Worker(agent) => format!("worker-{agent}"),
        }
    }

    /// The grants that its key needs.
    pub fn duties(&self) -> Vec<Duty> {
        let duty = |role: &str, send| Duty { role: role.into(), send, read: READS };
        match self {
            Self::Supervisor => vec![duty(SUPERVISOR, &["alert.*"])],
            Self::Governor => vec![
                duty(GOVERNOR, GOVERNOR_SENDS),
                Duty {
                    role: "governor:ledger".into(),
                    send: &["ledger.change"],
                    read: ORDER_READS,
                },
            ],
            Self::Watchdog => vec![duty(WATCHDOG, WATCHDOG_SENDS)],
            Self::Sentinel => vec![duty(SENTINEL, &["alert.*", "change.scan"])],
            Self::Relay => vec![duty(RELAY, RELAY_SENDS)],
            Self::Forge => vec![duty(FORGE, FORGE_SENDS), duty(MAINTAINER, FORGE_RELAYS)],
            Self::Dashboard => vec![
                duty(MAINTAINER, MAINTAINER_SENDS),
                Duty { role: DASHBOARD.into(), send: &["dashboard.*"], read: &["*"] },
            ],
            Self::Worker(name) => {
                vec![duty(WORKER, WORKER_SENDS), Duty { role: agent(name), send: &[], read: &[] }]
            }
        }
    }
}

const GOVERNOR_SENDS: &[&str] = &[
    "alert.*",
    "lease.*",
    "work.add",
    "work.assign",
    "work.stop",
    "work.cancel",
    "change.eligible",
];

/// What shows the ledger's work orders, and who signed for each.
const ORDER_READS: &[&str] = &["ledger.*", "case.verification", "case.promotion"];

const WATCHDOG_SENDS: &[&str] = &["alert.*", "lease.*", "fleet.pause", "watchdog.*"];

/// It lends its guests `pr.*` and `issue.*`, as far as their mode allows.
const WORKER_SENDS: &[&str] = &[
    "alert.*",
    "lease.*",
    "worker.*",
    "work.claim",
    "work.pulse",
    "work.usage",
    "work.result",
    "task.output",
    "tool.ask",
    "tool.close",
    "pr.*",
    "issue.*",
];

const RELAY_SENDS: &[&str] = &["alert.*", "change.*", "work.add", "work.cancel", "ledger.change"];

const FORGE_SENDS: &[&str] = &["alert.*", "lease.*", "forge.*", "change.landed", "pr.open"];

/// What people with write access say on the forge.
const FORGE_RELAYS: &[&str] = &["work.add", "work.decide", "pr.*"];

const MAINTAINER_SENDS: &[&str] = &[
    "alert.clear",
    "fleet.pause",
    "fleet.resume",
    "fleet.freeze",
    "work.add",
    "work.cancel",
    "work.retry",
    "work.decide",
    "tool.decide",
    "pr.*",
];

//! Whether the fleet may work, and under which policy.

use std::fmt;

use hivebus_client::participant::{State, View};
use hivebus_client::{Client, Error, Participant};
use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::registry::Authority;
use serde::{Deserialize, Serialize};

use crate::policy::{InForce, SetPolicy};
use crate::{is_default, role};

/// What a pause covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Every task and every merge.
    #[default]
    Everything,
    /// One agent's tasks, and the merges of its changes.
    Agent(String),
    /// One repository's tasks and merges.
    Repo(String),
}

/// Halts running turns, and stops new work and merges.
///
/// A maintainer or the governor may pause anything, and the watchdog an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// Why, for whoever finds the fleet idle.
    pub reason: String,
    /// What it covers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The person whom the signer speaks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Ends the pause with exactly this scope. A maintainer or the governor may.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    /// Which pause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The person whom the signer speaks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// While frozen, the watchdog only observes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Freeze {
    /// Whether it is frozen from now on.
    pub frozen: bool,
    /// The person whom the signer speaks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

payloads! {
    Pause = "fleet.pause",
    Resume = "fleet.resume",
    Freeze = "fleet.freeze" by MAINTAINER,
}

/// The policy and the pauses, as the log has them. Keep one in a participant's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    policy: Option<InForce>,
    pauses: Vec<Pause>,
    frozen: bool,
}

impl Fleet {
    /// The policy in force. There is none before the first `hivebus up`.
    pub fn policy(&self) -> Option<&InForce> {
        self.policy.as_ref()
    }

    /// The pause of everything, if there is one.
    pub fn pause(&self) -> Option<&Pause> {
        self.pause_of(None, None)
    }

    /// A pause that covers work by this agent on this repository.
    pub fn pause_of(&self, agent: Option<&str>, repo: Option<&str>) -> Option<&Pause> {
        self.pauses.iter().find(|pause| match &pause.scope {
            Scope::Everything => true,
            Scope::Agent(name) => Some(&**name) == agent,
            Scope::Repo(name) => Some(&**name) == repo,
        })
    }

    /// Every pause in force.
    pub fn pauses(&self) -> &[Pause] {
        &self.pauses
    }

    /// Whether the watchdog may only observe.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// The policy and the pauses as the log has them, for a command that needs no more.
    pub async fn view(client: &Client) -> Result<View<Self>, Error> {
        Self::track(Participant::new().ignoring_guests(), |fleet| fleet).view(client, "fleet").await
    }

    /// Has `participant` keep up the `Fleet` that `fleet` finds in its state.
    ///
    /// A restore pauses the fleet: the log no longer shows what was done after the backup, so
    /// somebody has to look before that work is done again.
    pub fn track<S: State>(
        participant: Participant<S>,
        fleet: impl Fn(&mut S) -> &mut Self + Copy + Send + Sync + 'static,
    ) -> Participant<S> {
        participant
            .on::<SetPolicy>(move |state, event, _| {
                fleet(state).policy = InForce::of(&event.payload, event.seq, event.at);
            })
            .on::<Pause>(move |state, event, _| {
                let of_agent = matches!(event.payload.scope, Scope::Agent(_));
                if commands(&event.signer) || (of_agent && event.signer.holds(role::WATCHDOG)) {
                    fleet(state).set(event.payload);
                }
            })
            .on::<Resume>(move |state, event, _| {
                if commands(&event.signer) {
                    fleet(state).pauses.retain(|pause| pause.scope != event.payload.scope);
                }
            })
            .on::<Freeze>(move |state, event, _| fleet(state).frozen = event.payload.frozen)
            .on::<Charter>(move |state, event, _| {
                if event.payload.reason == Reason::Restored {
                    let reason = "the bus was restored from a backup".into();
                    fleet(state).set(Pause { reason, ..Pause::default() });
                }
            })
            .needing(["fleet.pause", "fleet.resume"])
    }

    fn set(&mut self, pause: Pause) {
        self.pauses.retain(|other| other.scope != pause.scope);
        self.pauses.push(pause);
    }
}

/// Whether `signer` may pause and resume anything.
pub fn commands(signer: &Authority) -> bool {
    signer.holds(role::MAINTAINER) || signer.holds(role::GOVERNOR)
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("the fleet"),
            Self::Agent(name) => write!(f, "the agent {name}"),
            Self::Repo(name) => write!(f, "the repository {name}"),
        }
    }
}

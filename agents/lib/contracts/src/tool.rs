//! Tool calls that wait for a person. Each message is in its attempt's thread.
//!
//! A worker holds the call and sends an [`Ask`]. A maintainer may [`Decide`] it. The worker then
//! lets the call go ahead or refuses it, and says which in a [`Close`].

use hivebus_client::Participant;
use hivebus_client::participant::State;
use hivebus_protocol::{Digest, Time};
use serde::{Deserialize, Serialize};

use crate::policy::Period;
use crate::work::Finished;
use crate::{is_default, role};

/// What every ask's id starts with.
pub const PREFIX: &str = "a-";

/// One call waits. The same call made again is another ask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    /// Its id, which is random.
    pub id: String,
    /// The task.
    pub task: String,
    /// Which attempt.
    pub attempt: u32,
    /// The CLI's name for the tool.
    pub tool: String,
    /// The command or the tool's input, scrubbed of secrets. It is the agent's own text.
    pub call: String,
    /// Why it waits, for people.
    pub why: String,
    /// Of the id, the tool, its whole input and its folder.
    pub digest: Digest,
    /// How long it waits before it is refused.
    pub timeout: Period,
}

/// A person's answer. Only the first that names the ask's digest in time counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decide {
    /// Which ask.
    pub id: String,
    /// The digest that the ask gave.
    pub digest: Digest,
    /// Whether the call may go ahead.
    pub allow: bool,
    /// What the agent is told of a refusal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// The person whom the signer speaks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// The worker waits no longer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Close {
    /// Which ask.
    pub id: String,
    /// Why the call was refused. Without this, it went ahead.
    pub refused: Option<String>,
}

payloads! {
    Ask = "tool.ask" by WORKER,
    Decide = "tool.decide" by MAINTAINER,
    Close = "tool.close" by WORKER,
}

/// The asks that are still open, as the log has them. Keep one in a participant's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asks(Vec<Open>);

/// An ask that its worker has not closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    /// What was asked.
    #[serde(flatten)]
    pub ask: Ask,
    /// The agent whose worker signed it.
    pub agent: String,
    /// When it is refused, by the bus's clock.
    pub until: Time,
    /// The answer that counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision: Option<Decide>,
}

impl Asks {
    /// Those that a person can still decide, oldest first.
    pub fn pending(&self, now: Time) -> impl Iterator<Item = &Open> {
        self.0.iter().filter(move |open| open.decision.is_none() && now < open.until)
    }

    /// The answer to `ask`, once there is one.
    pub fn decision(&self, ask: &Ask) -> Option<&Decide> {
        self.0.iter().find(|open| open.ask == *ask)?.decision.as_ref()
    }

    /// Has `participant` keep up the `Asks` that `asks` finds in its state.
    pub fn track<S: State>(
        participant: Participant<S>,
        asks: impl Fn(&mut S) -> &mut Self + Copy + Send + Sync + 'static,
    ) -> Participant<S> {
        participant
            .on::<Ask>(move |state, event, _| {
                let (Self(open), ask) = (asks(state), event.payload);
                // A worker that died closed nothing.
                open.retain(|other| event.at < other.until);
                if let Some(agent) = role::agent_of(&event.signer)
                    && open.iter().all(|other| other.ask.id != ask.id)
                {
                    let until = event.at + ask.timeout.0;
                    open.push(Open { ask, agent: agent.into(), until, decision: None });
                }
            })
            .on::<Decide>(move |state, event, _| {
                let (decide, mut open) = (event.payload, asks(state).0.iter_mut());
                let named =
                    open.find(|it| it.ask.id == decide.id && it.ask.digest == decide.digest);
                if let Some(open) = named.filter(|open| event.at < open.until) {
                    open.decision.get_or_insert(decide);
                }
            })
            .on::<Close>(move |state, event, _| {
                asks(state).close(role::agent_of(&event.signer), |ask| ask.id == event.payload.id);
            })
            .on::<Finished>(move |state, event, _| {
                let (task, attempt) = (&event.envelope.thread_id, event.payload.attempt);
                let ended = |ask: &Ask| ask.task == *task && ask.attempt == attempt;
                asks(state).close(role::agent_of(&event.signer), ended);
            })
    }

    /// A participant that keeps nothing else.
    pub fn participant() -> Participant<Self> {
        Self::track(Participant::new().ignoring_guests(), |asks| asks)
    }

    fn close(&mut self, agent: Option<&str>, ended: impl Fn(&Ask) -> bool) {
        self.0.retain(|open| Some(&*open.agent) != agent || !ended(&open.ask));
    }
}

impl Open {
    /// The answer that is bound to this call. Send it in the [`thread`](Ask::thread).
    pub fn decide(&self, allow: bool, reason: Option<String>, by: Option<String>) -> Decide {
        Decide { id: self.ask.id.clone(), digest: self.ask.digest, allow, reason, by }
    }
}

impl Ask {
    /// The thread that it is in.
    pub fn thread(&self) -> String {
        crate::work::attempt_thread(&self.task, self.attempt)
    }
}

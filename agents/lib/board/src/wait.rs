//! Why a task waits, and what would release it.

use hivebus_contracts::change;
use hivebus_contracts::fleet::{Pause, Scope};
use hivebus_contracts::work::Phase;
use hivebus_protocol::Time;
use serde::Serialize;

use crate::tasks::Lane;
use crate::{Board, Stage, Task, headline};

/// Why a task is not being worked on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wait {
    /// The cause, for programs.
    pub cause: Cause,
    /// The cause, for people.
    pub why: String,
    /// The command that would release it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// When it may end by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

/// The cause of a [`Wait`]. Of several agents' causes, the first here is the one that is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Nothing but the governor's next decision.
    Turn,
    /// The agents, the repository or the fleet run all the turns that they may.
    Capacity,
    /// The agent was restarted.
    Backoff,
    /// Its last attempt failed.
    Cooldown,
    /// A pause covers it.
    Paused,
    /// The agent's CLI is not signed in.
    SignIn,
    /// No worker takes it.
    Worker,
    /// The budget is spent.
    Budget,
    /// The policy has no agent or no repository for it.
    Policy,
    /// It is held.
    Approval,
    /// It is parked.
    Parked,
    /// One of its tool calls waits for a person.
    ToolCall,
    /// Its change has yet to merge.
    Merge,
}

impl Wait {
    pub(crate) fn new(cause: Cause, why: impl Into<String>) -> Self {
        Self { cause, why: why.into(), fix: None, until: None }
    }

    /// A wait that only another policy can end.
    pub(crate) fn on_policy(why: impl Into<String>) -> Self {
        Self::new(Cause::Policy, why).fixed_by("policy apply")
    }

    /// The wait that `pause` causes.
    pub fn paused(Pause { scope, reason, .. }: &Pause) -> Self {
        let fix = match scope {
            Scope::Everything => "resume".into(),
            Scope::Agent(name) => format!("resume --agent {name}"),
            Scope::Repo(name) => format!("resume --repo {name}"),
        };
        let colon = if reason.trim().is_empty() { "" } else { ": " };
        Self::new(Cause::Paused, format!("{scope} is paused{colon}{}", headline(reason)))
            .fixed_by(fix)
    }

    pub(crate) fn fixed_by(self, arguments: impl AsRef<str>) -> Self {
        Self { fix: Some(format!("hivebus {}", arguments.as_ref())), ..self }
    }

    pub(crate) fn until(self, until: impl Into<Option<Time>>) -> Self {
        Self { until: until.into(), ..self }
    }
}

impl Board {
    /// Why `task` waits at `now`, unless an agent is at work on it or it has ended.
    pub fn wait(&self, task: &Task, now: Time) -> Option<Wait> {
        let (id, note) = (&task.id, &task.note);
        Some(match (task.stage, task.live()) {
            (Stage::Done | Stage::Closed | Stage::Cancelled, _) => return None,
            (Stage::Held, _) => Wait::new(Cause::Approval, format!("it needs approval: {note}"))
                .fixed_by(format!("approve {id}")),
            (Stage::Parked, _) => {
                Wait::new(Cause::Parked, note).fixed_by(format!("decide {id} \"what to do\""))
            }
            (Stage::Proposed, _) => self.merge_wait(task),
            (_, Some((attempt, live))) => match (&live.halting, live.claimed, live.pulse.phase) {
                (Some(halting), ..) => {
                    Wait::new(Cause::Worker, format!("it is being stopped: {}", halting.reason))
                }
                (_, None, _) => {
                    Wait::new(Cause::Worker, format!("{} has yet to claim it", attempt.agent))
                }
                (.., Phase::AwaitingPerson) => {
                    Wait::new(Cause::ToolCall, "a tool call waits for a person").fixed_by("fleet")
                }
                (.., Phase::NeedsSignIn) => Self::sign_in_wait(&attempt.agent),
                _ => return None,
            },
            (_, None) => match self.place(&Lane::of(task), task, now) {
                Ok(_) => Wait::new(Cause::Turn, "the governor has yet to give it out"),
                Err(wait) => wait,
            },
        })
    }

    /// The wait of a task whose agent, called `name`, is not signed in.
    pub fn sign_in_wait(name: &str) -> Wait {
        Wait::new(
            Cause::SignIn,
            format!("{name} is not signed in; sign in to its CLI, and resume it"),
        )
        .fixed_by(format!("resume --agent {name}"))
    }

    fn merge_wait(&self, task: &Task) -> Wait {
        let id = change::id(&task.id);
        let agent = task.attempts.last().map(|attempt| &*attempt.agent);
        let Some(change) = self.changes.get(&id) else {
            return Wait::new(Cause::Merge, "the relay has yet to propose its change");
        };
        let why = match (self.fleet.pause_of(agent, Some(&task.repo)), self.objection(change)) {
            (Some(pause), _) => return Wait::paused(pause),
            (_, Some(why)) => format!("its change {id} cannot merge: {why}"),
            _ if self.policy().level.holds_merges() => {
                format!("its change {id} needs every gate to pass, and a person's approval")
            }
            _ => format!("its change {id} waits to merge"),
        };
        Wait::new(Cause::Merge, why).fixed_by(format!("pr show {id}"))
    }
}

//! When an attempt must end.

use std::time::Duration;

use hivebus_contracts::policy::Period;
use hivebus_protocol::Time;

use crate::{Attempt, Board, Live, Stage, Task, Wait};

/// A worker that runs claims within milliseconds, so this is long. A shorter lease shortens it.
const CLAIM_PATIENCE: Duration = Duration::from_secs(60);

/// A worker ends a turn at the ceiling itself. It gets this long to, before the governor does.
const CEILING_GRACE: Duration = Duration::from_secs(30);

/// When the governor is to stop an attempt, unless something is heard first.
#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    /// When. It may have passed.
    pub at: Time,
    /// Why, for people.
    pub reason: String,
}

impl Board {
    /// The next stop that the task's live attempt has coming.
    pub fn halt(&self, task: &Task, now: Time) -> Option<Halt> {
        let (attempt, live) = task.live()?;
        let agent = &attempt.agent;
        let abandoned = match live.lease.filter(|_| live.claimed.is_some()) {
            Some((_, until)) => Halt { at: until, reason: format!("the lease of {agent} ran out") },
            None => Halt {
                at: attempt.assigned + self.claim_patience(),
                reason: format!("no worker of {agent} claimed it"),
            },
        };
        if live.halting.is_some() {
            return Some(abandoned);
        }
        let forbidden =
            self.forbids(task, attempt, live, now).map(|reason| Halt { at: now, reason });
        let ceiling = self.deadline(task, live).map(|at| Halt {
            at,
            reason: format!("it ran into the turn ceiling of {}", live.ceiling),
        });
        [Some(abandoned), forbidden, ceiling].into_iter().flatten().min_by_key(|halt| halt.at)
    }

    pub(crate) fn claim_patience(&self) -> Duration {
        self.policy().governor.lease.0.clamp(Duration::from_secs(1), CLAIM_PATIENCE)
    }

    pub(crate) fn is_overdue(&self, task: &Task, now: Time) -> bool {
        task.live().and_then(|(_, live)| self.deadline(task, live)).is_some_and(|end| end <= now)
    }

    fn deadline(&self, task: &Task, live: &Live) -> Option<Time> {
        let setup = self.policy().repos.get(&task.repo).map_or(Period::default(), |r| r.timeout);
        let start = live.working_since.or(live.claimed.map(|claimed| claimed + setup.0))?;
        (!live.ceiling.0.is_zero()).then(|| start + live.ceiling.0 + CEILING_GRACE)
    }

    fn forbids(&self, task: &Task, attempt: &Attempt, live: &Live, now: Time) -> Option<String> {
        let agent = &attempt.agent;
        if task.stage != Stage::Running {
            return Some(if task.note.is_empty() { "it was retried" } else { &task.note }.into());
        }
        if let Err(wait) = self.admits(&task.repo, now) {
            return Some(wait.why);
        }
        if let Some(pause) = self.fleet.pause_of(Some(agent), None) {
            return Some(Wait::paused(pause).why);
        }
        let policy = self.policy();
        let works = policy.agents.get(agent).is_some_and(|rules| rules.works_on(&task.repo));
        if !works || policy.mode_of(agent) < attempt.mode {
            return Some(format!("the new policy does not let {agent} do this"));
        }
        let unable = self.agent(agent).unable().filter(|_| live.claimed.is_none());
        unable.map(|why| format!("{agent} takes no work: {why}"))
    }
}

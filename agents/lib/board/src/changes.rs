//! Proposed changes, and whether the governor lets them merge.

use hivebus_client::participant::Event;
use hivebus_contracts::change::{self, Closed, Eligible, Landed, Proposed, Returned, Subject};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::Mode;
use serde::{Deserialize, Serialize};

use crate::{Board, Comeback, Said, Stage, headline};

/// A change that is proposed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What was last proposed.
    pub subject: Subject,
    /// Its commits.
    pub commits: Commits,
    /// Its title.
    pub title: String,
    /// The agent that wrote it, if it was one.
    pub agent: Option<String>,
    /// The task that it does.
    pub task: Option<String>,
    /// Whether that task was called off. This outlasts the board's memory of the task.
    cancelled: bool,
    /// What the governor last said of this subject.
    stated: Option<Eligible>,
}

impl Board {
    /// Why `change` may not merge, if it may not. The relay's gate asks for more.
    pub fn objection(&self, change: &Change) -> Option<String> {
        let Change { subject, agent, .. } = change;
        let task = change.task.as_ref().and_then(|id| self.tasks.get(id));
        if self.fleet.policy().is_none_or(|in_force| in_force.hash != subject.policy) {
            Some("it was proposed under another policy".into())
        } else if !self.policy().repos.contains_key(&subject.repo) {
            Some(format!("the policy has no repository {}", subject.repo))
        } else if let Some(pause) = self.fleet.pause_of(agent.as_deref(), Some(&subject.repo)) {
            Some(crate::Wait::paused(pause).why)
        } else if let Some(agent) = agent.as_ref().filter(|a| self.policy().mode_of(a) < Mode::Prs)
        {
            Some(format!("{agent} may no longer propose changes"))
        } else if change.cancelled {
            Some("its task was cancelled".into())
        } else {
            task.filter(|task| task.stage == Stage::Running)
                .map(|task| format!("an agent is still at work on {}", task.id))
        }
    }

    /// What the governor has yet to say: of a new subject, or because its last word no longer holds.
    pub fn unstated(&self) -> impl Iterator<Item = Eligible> {
        self.changes().filter_map(|change| {
            let unless = self.objection(change);
            let stands = change.stated.as_ref().is_some_and(|stated| stated.unless == unless);
            (!stands).then(|| Eligible { subject: change.subject.clone(), unless })
        })
    }

    pub(crate) fn proposed(&mut self, event: Event<Proposed>) {
        let Proposed { subject, commits, title, author, task, .. } = event.payload;
        let earlier = self.changes.remove(&subject.change);
        let cancelled = match task.as_ref().and_then(|id| self.tasks.get(id)) {
            Some(task) => task.stage == Stage::Cancelled,
            None => earlier.as_ref().is_some_and(|earlier| earlier.cancelled),
        };
        let stated = earlier.and_then(|change| change.stated).filter(|s| s.subject == subject);
        let (id, title, agent) = (subject.change.clone(), headline(&title), author.agent);
        self.changes.insert(id, Change { subject, commits, title, agent, task, cancelled, stated });
    }

    pub(crate) fn stated(&mut self, Event { payload: stated, .. }: Event<Eligible>) {
        let change = self.changes.get_mut(&stated.subject.change);
        if let Some(change) = change.filter(|change| change.subject == stated.subject) {
            change.stated = Some(stated);
        }
    }

    pub(crate) fn returned(&mut self, event: Event<Returned>) {
        let Returned { subject, reason, .. } = &event.payload;
        let Some(id) = self.task_of(&subject.change) else { return };
        self.edit(&id, event.at, |board, task| {
            let proposed = board.changes.get(&subject.change).map(|change| &change.commits);
            let current = proposed.or(task.commits.as_ref()).filter(|c| c.head == subject.head);
            let repeated = task.comeback.as_ref().is_some_and(|back| back.head == subject.head);
            let Some(commits) = current.filter(|_| !repeated).cloned() else { return };
            task.comeback = Some(Comeback { head: subject.head.clone(), entry: Said::of(&event) });
            if task.stage == Stage::Proposed {
                task.commits = Some(commits);
                task.send_back(&headline(reason), &board.policy().governor);
            }
        });
    }

    pub(crate) fn landed(&mut self, Event { payload, at, .. }: Event<Landed>) {
        let Landed { subject, commit, target, .. } = payload;
        self.changes.remove(&subject.change);
        if let Some(id) = self.task_of(&subject.change) {
            let note = headline(&format!("landed on {target} as {commit:.12}"));
            self.edit(&id, at, |_, task| task.enter(Stage::Done, note));
        }
    }

    pub(crate) fn closed(&mut self, Event { payload, envelope, at, .. }: Event<Closed>) {
        self.changes.remove(&envelope.thread_id);
        let Some(id) = self.task_of(&envelope.thread_id) else { return };
        self.edit(&id, at, |_, task| {
            if !task.stage.has_ended() {
                let reason = headline(&payload.reason);
                task.enter(Stage::Closed, format!("its change was closed: {reason}"));
            }
        });
    }

    pub(crate) fn note_cancelled(&mut self, task: &str, cancelled: bool) {
        if let Some(change) = self.changes.get_mut(&change::id(task)) {
            change.cancelled = cancelled;
        }
    }

    fn task_of(&self, change: &str) -> Option<String> {
        self.tasks.of_change(change).map(|task| task.id.clone())
    }
}

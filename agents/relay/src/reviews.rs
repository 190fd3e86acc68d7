//! Has agents review a change.

use hivebus_board::{Board, Stage};
use hivebus_client::participant::Actions;
use hivebus_contracts::work::{Add, Cancel, Origin, Quoted};
use hivebus_rules::merge::{Change, REVIEW_TASKS, Reviews, review_task};
use serde::{Deserialize, Serialize};

use crate::Relay;

/// Further review tasks for one subject, after some ended with no verdict. Each costs a turn.
const SECOND_TRIES: u32 = 1;

/// The review tasks of one change.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reviewing {
    /// Those that have neither ended nor given a verdict, each with the agent that it is kept for.
    waiting: Vec<(String, Option<String>)>,
    /// How many the present subject has had.
    queued: u32,
    /// Numbers them across subjects, since a subject may come back and a task's id may not.
    next: u32,
    /// Whether a person cancelled one, which is not to be undone.
    unwanted: bool,
}

impl Relay {
    pub(crate) fn end_review(&mut self, change: &str, task: &str, cancelled: bool) {
        if let Some(dealing) = self.dealings.get_mut(change) {
            let reviews = &mut dealing.reviews;
            let ended = reviews.waiting.extract_if(.., |(id, _)| id == task).count();
            reviews.unwanted |= cancelled && ended > 0;
        }
    }
}

impl Reviewing {
    pub(crate) fn is_under_way(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn was_tried(&self) -> bool {
        self.queued > 0
    }

    pub(crate) fn call_off(&mut self, actions: &mut Actions) {
        for (task, _) in self.waiting.drain(..) {
            actions.publish_in(&task, &Cancel::default());
            self.queued -= 1;
        }
    }

    pub(crate) fn start_over(&mut self, actions: &mut Actions) {
        self.call_off(actions);
        (self.queued, self.unwanted) = (0, false);
    }

    /// Queues as many reviews as the change lacks, as far as there are agents to give them.
    pub(crate) fn queue(
        &mut self,
        board: &Board,
        change: &Change,
        brief: &str,
        actions: &mut Actions,
    ) {
        let (subject, reviews) = (change.subject(), Reviews::of(change));
        let Some(repo) = board.policy().repos.get(&subject.repo) else { return };
        let task = change.proposed.task.as_ref().and_then(|task| board.tasks().get(task));
        let reworked =
            task.is_some_and(|task| matches!(task.stage, Stage::Queued | Stage::Running));
        // Anyone can open a pull request, which must not be enough to spend the budget.
        let unasked = change.pull.is_some() && change.round.request.is_none();
        if !change.is_cleared() || reworked || unasked || self.unwanted || reviews.worst().is_some()
        {
            return;
        }
        let wanted = repo.merge.reviews;
        let is_engaged = |name: &String| {
            let authors = change.authors.iter().map(|author| &author.agent);
            let reviewers = change.round.reviews.iter().map(|review| &review.signer.agent);
            let mut all =
                authors.chain(reviewers).chain(self.waiting.iter().map(|(_, agent)| agent));
            all.any(|agent| agent.as_ref() == Some(name))
        };
        let able = board
            .policy()
            .agents
            .iter()
            .filter(|(_, it)| it.reviewer && it.works_on(&subject.repo));
        let free: Vec<_> = able.map(|(name, _)| name).filter(|name| !is_engaged(name)).collect();
        let lacking =
            (wanted as usize).saturating_sub(reviews.approvals.len() + self.waiting.len());
        let allowed =
            wanted.saturating_add(SECOND_TRIES).min(REVIEW_TASKS).saturating_sub(self.queued);
        for agent in free.into_iter().take(lacking.min(allowed as usize)) {
            // The governor chooses better, but it knows to avoid only the latest author.
            let agent = (wanted > 1 || change.authors.len() > 1).then(|| agent.clone());
            let id = review_task(subject, self.next);
            actions.publish_in(&id, &review(change, brief, agent.clone()));
            self.waiting.push((id, agent));
            (self.queued, self.next) = (self.queued + 1, (self.next + 1) % REVIEW_TASKS);
        }
    }
}

fn review(change: &Change, brief: &str, agent: Option<String>) -> Add {
    let (subject, proposed) = (change.subject().clone(), &change.proposed);
    let words = format!("{}\n\n{}", proposed.title, proposed.body);
    let quoted =
        [("the task that it was written for", brief), ("its author's description", &words)];
    let quoted = quoted.into_iter().filter(|(_, text)| !text.is_empty());
    let (commits, author) = (proposed.commits.clone(), proposed.author.agent.clone());
    Add {
        repo: subject.repo.clone(),
        text: format!("Review {}", change.pinned()),
        quoted: quoted
            .map(|(source, text)| Quoted { source: source.into(), text: text.into() })
            .collect(),
        agent,
        origin: Origin::Review { subject, commits, author },
        ..Add::default()
    }
}

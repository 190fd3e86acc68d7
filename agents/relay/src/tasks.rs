//! From a task to its change.

use hivebus_board::Stage;
use hivebus_client::Participant;
use hivebus_client::participant::{Actions, Event};
use hivebus_contracts::change::{self, Author, Proposed, Subject};
use hivebus_contracts::request::TEXT_BYTES;
use hivebus_contracts::work::{Assign, Cancel, Finished, Origin};
use hivebus_rules::merge::party;
use serde::{Deserialize, Serialize};

use crate::{Relay, clean, clean_title};

/// Bytes of a task's text that its reviewers get.
const BRIEF_BYTES: usize = 8 << 10;

/// What a task's change is to say.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Brief {
    /// What the task asks for.
    pub(crate) text: String,
    /// The title and description that its agent gave with `pr open`.
    pub(crate) wording: Option<(String, String)>,
}

pub(crate) fn track(participant: Participant<Relay>) -> Participant<Relay> {
    participant
        .on::<Assign>(|relay, Event { payload: Assign { task, .. }, envelope, .. }, _| {
            let id = &envelope.thread_id;
            if relay.board.tasks().get(id).is_some_and(|task| !task.is_review()) {
                let quoted = task.quoted.iter().map(|quoted| &*quoted.text);
                let text = [&*task.text].into_iter().chain(quoted).collect::<Vec<_>>().join("\n\n");
                relay.briefs.entry(id.clone()).or_default().text = clean(&text, BRIEF_BYTES);
            }
        })
        .on::<Finished>(|relay, event, actions| {
            relay.propose_result(&event, actions);
            relay.follow_task(&event.envelope.thread_id, actions);
        })
        .on::<Cancel>(|relay, event, actions| {
            let (task, id) = (&event.envelope.thread_id, change::id(&event.envelope.thread_id));
            if relay.board.tasks().get(task).is_some_and(|task| task.stage == Stage::Cancelled) {
                let requester = party(&event, event.payload.by.as_ref());
                relay.close(&id, "its task was cancelled", requester, actions);
            }
            relay.follow_task(task, actions);
        })
}

impl Relay {
    /// Proposes what a task committed, if this result is the one that the board took it from.
    fn propose_result(&mut self, event: &Event<Finished>, actions: &mut Actions) -> Option<()> {
        let task = self.board.tasks().get(&event.envelope.thread_id)?;
        let (attempt, commits) = (task.attempts.last()?, task.commits.clone()?);
        let result = attempt.end.as_ref()?.result.as_ref()?;
        if task.stage != Stage::Proposed || result.seq != event.seq {
            return None;
        }
        let (id, in_force) = (change::id(&task.id), self.changes.fleet().policy()?);
        let earlier = self.changes.get(&id).map(|change| &change.proposed);
        // Under a policy that lacks the repository, the change is proposed all the same and waits.
        let usual = in_force.policy.repos.get(&task.repo).cloned().unwrap_or_default().branch;
        let target = earlier.map_or(usual, |earlier| earlier.subject.target.clone());
        let brief = self.briefs.remove(&task.id).unwrap_or_default();
        let (title, body) = brief.wording.unwrap_or_else(|| {
            let title = earlier.map_or(&task.title, |earlier| &earlier.title);
            (title.clone(), event.payload.summary.clone())
        });
        let fixes = match task.origin {
            Origin::Issue(number) => format!(" Fixes #{number}."),
            _ => String::new(),
        };
        let credit = format!("By the agent {}, for the task {}.{fixes}", attempt.agent, task.id);
        let (repo, head, agent) = (task.repo.clone(), commits.head.clone(), attempt.agent.clone());
        let proposed = Proposed {
            subject: Subject { repo, change: id.clone(), head, target, policy: in_force.hash },
            commits,
            title: clean_title(&title),
            body: format!("{}\n\n{credit}", clean(&body, TEXT_BYTES)).trim_start().into(),
            author: Author {
                name: agent.clone(),
                key: event.envelope.signer(),
                agent: Some(agent),
            },
            task: Some(task.id.clone()),
        };
        self.propose(&proposed, actions).brief = brief.text;
        Some(())
    }

    /// Steers the change that a task makes or reviews.
    fn follow_task(&mut self, id: &str, actions: &mut Actions) {
        let Some(task) = self.board.tasks().get(id) else { return };
        let change = match &task.origin {
            Origin::Review { subject, .. } => subject.change.clone(),
            _ => change::id(id),
        };
        if task.stage.has_ended() {
            self.briefs.remove(id);
            self.end_review(&change, id, task.stage == Stage::Cancelled);
        }
        self.steer(&change, actions);
    }
}

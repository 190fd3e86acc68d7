//! Answers the `pr.*` requests. The fold has already judged each, and given it its effect.

use hivebus_client::Participant;
use hivebus_client::participant::{Actions, Event};
use hivebus_contracts::change::{Author, Proposed, Subject};
use hivebus_contracts::request::{
    Answer, Approve, Close, Hold, Lift, Merge, Open, Outcome, Release, Review, TEXT_BYTES,
};
use hivebus_protocol::Payload;
use hivebus_rules::merge::{Objection, party};

use crate::{Relay, clean, clean_title};

pub(crate) fn track(p: Participant<Relay>) -> Participant<Relay> {
    let p = answering::<Open>(p, Relay::open);
    let p = answering::<Review>(p, |relay, event, _| {
        let (id, task) = (&event.envelope.thread_id, relay.changes.task_of(&event.envelope.from));
        if let Some(task) = task.map(String::from) {
            relay.end_review(id, &task, false);
        }
        format!("the verdict on {id} is recorded")
    });
    let p = answering::<Merge>(p, |relay, event, _| relay.outlook(event, "its merge is asked for"));
    let p = answering::<Approve>(p, |relay, event, _| relay.outlook(event, "approved"));
    let p = answering::<Lift>(p, |relay, event, _| relay.outlook(event, "its flag is lifted"));
    let p = answering::<Release>(p, |relay, event, _| relay.outlook(event, "released"));
    let p = answering::<Hold>(p, |_, event, _| format!("{} is held", event.envelope.thread_id));
    answering::<Close>(p, |relay, event, actions| {
        let (id, requester) = (&event.envelope.thread_id, party(event, event.payload.by.as_ref()));
        relay.close(id, &format!("by {requester}: {}", event.payload.reason), requester, actions);
        format!("{id} is closed")
    })
}

/// `grant` does what is left to do for a request that was not refused, and says what came of it.
fn answering<P: Payload + 'static>(
    participant: Participant<Relay>,
    grant: fn(&mut Relay, &Event<P>, &mut Actions) -> String,
) -> Participant<Relay> {
    participant.on::<P>(move |relay, event, actions| {
        let (outcome, text) = match relay.changes.objection().cloned() {
            Some(Objection { outcome, text }) => (outcome, text),
            None => (Outcome::Done, grant(relay, &event, actions)),
        };
        let (thread, text) = (&event.envelope.thread_id, clean(&text, TEXT_BYTES));
        // The answer goes before any order, or it would move the thread under the bridge's intent.
        actions.publish_in(thread, &Answer { request: event.seq, outcome, text, number: None });
        relay.steer(thread, actions);
    })
}

impl Relay {
    fn open(&mut self, event: &Event<Open>, actions: &mut Actions) -> String {
        let (id, open) = (&event.envelope.thread_id, &event.payload);
        let (title, body) = (clean_title(&open.title), clean(&open.body, TEXT_BYTES));
        let in_force = self.changes.fleet().policy();
        let commits = open.commits.clone().filter(|_| event.signer.sponsor.is_none());
        let Some((commits, in_force)) = commits.zip(in_force) else {
            let task = self.changes.task_of(&event.envelope.from);
            if let Some(brief) = task.and_then(|task| self.briefs.get_mut(task)) {
                brief.wording = Some((title, body));
            }
            return format!("{id} opens when this turn ends, with all that is committed by then");
        };
        let usual = || Some(in_force.policy.repos.get(&open.repo)?.branch.clone());
        let target = open.target.clone().or_else(usual).unwrap_or_default();
        let (repo, head, policy) = (open.repo.clone(), commits.head.clone(), in_force.hash);
        let text =
            format!("{id} proposes {head:.12} for {target} of {repo}; see `hivebus pr show {id}`");
        let subject = Subject { repo, change: id.clone(), head, target, policy };
        let (signer, earlier) = (party(event, open.by.as_ref()), self.changes.get(id));
        let author = match earlier.filter(|earlier| earlier.subject().head == subject.head) {
            Some(earlier) => earlier.proposed.author.clone(),
            None => Author {
                name: signer.by.unwrap_or(signer.name),
                key: signer.key,
                agent: signer.agent,
            },
        };
        let task = earlier.and_then(|earlier| earlier.proposed.task.clone());
        self.propose(&Proposed { subject, commits, title, body, author, task }, actions);
        text
    }

    /// What was done, and what the merge still needs.
    fn outlook<P>(&self, event: &Event<P>, done: &str) -> String {
        let Some(change) = self.changes.get(&event.envelope.thread_id) else { return done.into() };
        match self.changes.judge(change) {
            gates if gates.passes() => {
                format!("{}: {done}, and it is being merged", change.pinned())
            }
            gates => format!("{}: {done}; it still needs: {gates}", change.pinned()),
        }
    }
}

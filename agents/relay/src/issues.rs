//! The `issue.*` requests: an errand for the forge bridge, or without a forge the ledger's.

use hivebus_client::Participant;
use hivebus_client::participant::{Actions, Event};
use hivebus_contracts::forge::{Done, Errand, Job};
use hivebus_contracts::policy::Mode;
use hivebus_contracts::request::{Answer, Comment, OpenIssue, Outcome, TEXT_BYTES};
use hivebus_protocol::Payload;
use hivebus_rules::merge::{Objection, check_body, check_title, may_write, party};

use crate::ledger::Filing;
use crate::{Relay, clean, clean_title};

pub(crate) fn track(participant: Participant<Relay>) -> Participant<Relay> {
    participant
        .needing([OpenIssue::TYPE, Comment::TYPE])
        .on::<OpenIssue>(|relay, event, actions| {
            let OpenIssue { repo, title, body } = &event.payload;
            let job = |body| Job::OpenIssue { title: clean_title(title), body };
            let sent =
                check_title(title).and_then(|()| relay.file(&event, repo, body, job, actions));
            refuse(sent, &event, actions);
        })
        .on::<Comment>(|relay, event, actions| {
            let Comment { repo, number, body } = &event.payload;
            let job = |body| Job::Comment { number: *number, body };
            refuse(relay.file(&event, repo, body, job, actions), &event, actions);
        })
        .on::<Errand>(|relay, event, _| {
            let is_asked = matches!(event.payload.job, Job::OpenIssue { .. } | Job::Comment { .. });
            let thread = &event.envelope.thread_id;
            let request =
                relay.waiting.iter_mut().find(|it| it.thread == *thread && it.errand.is_none());
            if let Some(request) = request.filter(|_| is_asked) {
                request.errand = Some(event.seq);
            }
        })
        .on::<Done>(|relay, Event { payload: done, .. }, actions| {
            for waiting in relay.waiting.extract_if(.., |it| it.errand == Some(done.errand)) {
                actions.publish_in(&waiting.thread, &answer(waiting.request, "issue", &done));
            }
        })
}

/// A request whose errand the bridge is yet to do.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Waiting {
    request: u64,
    thread: String,
    errand: Option<u64>,
}

impl Relay {
    fn file<P>(
        &mut self,
        event: &Event<P>,
        repo: &str,
        body: &str,
        job: impl FnOnce(String) -> Job,
        actions: &mut Actions,
    ) -> Result<(), Objection> {
        may_write(&self.changes, &event.signer, repo, Mode::Issues)?;
        check_body(body)?;
        let (requester, thread) = (party(event, None), event.envelope.thread_id.clone());
        let pause = self.changes.fleet().pause_of(requester.agent.as_deref(), Some(repo));
        if let Some(pause) = pause.filter(|_| !requester.maintainer) {
            return Err(Objection::refused(format!("{} is paused; try again later", pause.scope)));
        }
        let job = job(format!("{}\n\nFrom {requester}, through hivebus.", clean(body, TEXT_BYTES)));
        match self.board.policy().repos.get(repo).filter(|repo| repo.forge.is_none()) {
            Some(plain) => {
                let project = plain.project_or(repo).into();
                actions.intend(&Filing { project, job, request: event.seq, thread });
            }
            None => {
                actions.publish_in(&thread, &Errand { repo: repo.into(), job, requester });
                self.waiting.push(Waiting { request: event.seq, thread, errand: None });
            }
        }
        Ok(())
    }
}

/// What the requester is told of the issue or work order, which `noun` names.
pub(crate) fn answer(request: u64, noun: &str, done: &Done) -> Answer {
    let number = done.number.map(|number| format!(" {number}")).unwrap_or_default();
    let url = done.url.as_ref().map(|url| format!(": {url}")).unwrap_or_default();
    let (outcome, text) = match &done.error {
        Some(error) => (Outcome::Refused, error.clone()),
        None if done.reused => (Outcome::Done, format!("{noun}{number} is open already{url}")),
        None => (Outcome::Done, format!("written to {noun}{number}{url}")),
    };
    Answer { request, outcome, text: clean(&text, TEXT_BYTES), number: done.number }
}

fn refuse<P>(sent: Result<(), Objection>, event: &Event<P>, actions: &mut Actions) {
    if let Err(Objection { outcome, text }) = sent {
        let answer =
            Answer { request: event.seq, outcome, text: clean(&text, TEXT_BYTES), number: None };
        actions.publish_in(&event.envelope.thread_id, &answer);
    }
}

//! Folds in what the relay, the sentinel, the governor and the forge bridge state.

use hivebus_client::Participant;
use hivebus_client::participant::State;
use hivebus_contracts::change::{Closed, Eligible, Landed, Proposed, Returned, Scan, Subject};
use hivebus_contracts::forge::{
    Aborted, Checks, Conflict, Done, Errand, Failed, Intent, Land, Observed, Publish, Published,
};
use hivebus_contracts::work;
use hivebus_protocol::Payload;
use hivebus_protocol::work::{Close, Open};

use super::{Change, Changes, End, Round, Stated, Tested, party};

pub(super) fn track<S: State + AsMut<Changes>>(p: Participant<S>) -> Participant<S> {
    let p = on(p, Changes::propose);
    let p = about::<_, Scan>(p, |scan| &scan.subject, scanned);
    let p = about::<_, Eligible>(p, |it| &it.subject, |round, it| round.eligible = Some(it));
    let p = about::<_, Returned>(p, |it| &it.subject, |round, it| round.returned = Some(it));
    let p = about::<_, Publish>(p, |it| &it.subject, |round, it| round.publish = Some(it));
    let p = about::<_, Land>(p, |it| &it.subject, |round, it| round.land = Some(it));
    let p = about::<_, Observed>(p, |it| &it.subject, |round, it| round.observed = Some(it));
    let p = about::<_, Checks>(p, |it| &it.subject, |round, it| tested(round, it, Tested::Checks));
    let p = about::<_, Conflict>(p, |it| &it.subject, |r, it| tested(r, it, Tested::Conflict));
    let p = about::<_, Failed>(p, |it| &it.subject, |round, it| tested(round, it, Tested::Failed));
    let p = on(p, Changes::publish);
    let p = on(p, Changes::intend);
    let p = on(p, Changes::abort);
    let p = on(p, |all, id, landed: Stated<Landed>| {
        if landed.subject.change == id {
            all.finish(id, landed.map(End::Landed));
        }
    });
    let p = on(p, |all, id, closed: Stated<Closed>| all.finish(id, closed.map(End::Closed)));
    let p = on(p, |all, _, errand: Stated<Errand>| _ = all.errands.insert(errand.seq, errand));
    let p = on(p, |all, _, done: Stated<Done>| _ = all.errands.remove(&done.errand));
    let p = on(p, |all, thread, open: Stated<Open>| {
        if thread.starts_with(work::PREFIX) {
            all.guests.insert(thread.into(), open.what.guest);
        }
    });
    on(p, |all, thread, _: Stated<Close>| _ = all.guests.remove(thread))
}

/// Hands each `P` to `take`, with its thread.
fn on<S: State + AsMut<Changes>, P: Payload>(
    participant: Participant<S>,
    take: impl Fn(&mut Changes, &str, Stated<P>) + Send + Sync + 'static,
) -> Participant<S> {
    participant.on::<P>(move |state, event, _| {
        let (thread, signer) = (event.envelope.thread_id.clone(), party(&event, None));
        take(state.as_mut(), &thread, Stated::of(event, signer));
    })
}

/// Hands `take` each `P` that names the present subject of its thread's change.
fn about<S: State + AsMut<Changes>, P: Payload + 'static>(
    participant: Participant<S>,
    subject: fn(&P) -> &Subject,
    take: fn(&mut Round, Stated<P>),
) -> Participant<S> {
    on(participant, move |all, id, stated: Stated<P>| {
        if let Some(change) = all.open.get_mut(id).filter(|it| it.subject() == subject(&stated)) {
            take(&mut change.round, stated);
        }
    })
}

/// A lift accepted the findings that stood then, and no others.
fn scanned(round: &mut Round, scan: Stated<Scan>) {
    if round.scan.as_deref() != Some(&scan.what) {
        round.lift = None;
    }
    round.scan = Some(scan);
}

fn tested<P>(round: &mut Round, stated: Stated<P>, wrap: fn(P) -> Tested) {
    round.tested = Some(stated.map(wrap));
}

impl Changes {
    fn propose(&mut self, id: &str, proposed: Stated<Proposed>) {
        let pull = self.pulls.remove(id);
        let sound = proposed.subject.change == id && proposed.subject.head == proposed.commits.head;
        if !sound || self.get(id).is_some_and(|change| change.landed().is_some()) {
            return;
        }
        let closed = self.finished.iter().position(|change| change.id() == id);
        let earlier = self.open.remove(id).or_else(|| self.finished.remove(closed?));
        let mut change = earlier.unwrap_or_else(|| Change {
            proposed: proposed.clone(),
            authors: Vec::new(),
            pull,
            number: pull,
            url: None,
            holds: Vec::new(),
            round: Round::default(),
            intent: None,
            end: None,
        });
        let Round { scan, eligible, .. } = &change.round;
        if *change.subject() != proposed.subject {
            change.round = Round::default();
        } else if change.end.is_some() {
            // What was asked before it was closed has lapsed.
            change.round =
                Round { scan: scan.clone(), eligible: eligible.clone(), ..Round::default() };
        }
        if !change.authors.contains(&proposed.author) {
            change.authors.push(proposed.author.clone());
        }
        (change.proposed, change.end, change.round.withdrawn) = (proposed, None, None);
        self.open.insert(id.into(), change);
    }

    /// The pull request outlasts the subject, and one that comes late still has to be closed.
    fn publish(&mut self, id: &str, published: Stated<Published>) {
        let Some(change) = self.get_mut(id) else { return };
        change.number = published.number.or(change.number);
        change.url = published.url.clone().or(change.url.take());
        if *change.subject() == published.subject {
            change.round.published = Some(published);
        }
    }

    fn intend(&mut self, id: &str, intent: Stated<Intent>) {
        let valid = self.open.get(id).is_some_and(|change| {
            let as_checked = change.checks().is_some_and(|checks| {
                (&checks.subject, &checks.tip, &checks.tree)
                    == (&intent.subject, &intent.tip, &intent.tree)
            });
            as_checked && self.is_due(change)
        });
        if let Some(change) = self.open.get_mut(id).filter(|_| valid) {
            change.intent = Some(intent);
        }
    }

    fn abort(&mut self, id: &str, aborted: Stated<Aborted>) {
        let Some(change) = self.open.get_mut(id) else { return };
        change.intent.take_if(|intent| intent.subject == aborted.subject);
        if aborted.lasting && *change.subject() == aborted.subject {
            let round = &mut change.round;
            (round.land, round.request, round.aborted) = (None, None, Some(aborted));
        }
        self.retire(id);
    }

    fn finish(&mut self, id: &str, end: Stated<End>) {
        if let Some(change) = self.get_mut(id).filter(|change| change.landed().is_none()) {
            change.end = Some(end);
        }
        self.retire(id);
    }
}

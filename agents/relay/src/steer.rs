//! Does whatever a change lacks, each thing once.

use hivebus_client::participant::Actions;
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::change::{Closed, Proposed, Subject};
use hivebus_contracts::forge::{Errand, Job, Land, Publish, PullState};
use hivebus_contracts::request::{Party, TEXT_BYTES};
use hivebus_rules::merge::{Change, End, Gate, Judgement, findings};
use serde::{Deserialize, Serialize};

use crate::reviews::Reviewing;
use crate::{Relay, attention, clean};

/// Findings in the comment on a pull request. `pr show` has them all.
const FINDINGS_POSTED: usize = 30;

/// What the relay has done about one change. The log shows its actions only a moment later.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dealing {
    /// What its task asked for.
    pub(crate) brief: String,
    pub(crate) reviews: Reviewing,
    /// The proposal that is on its way to the log.
    proposing: Option<Subject>,
    /// Whether its target is the repository's branch, and so moves with the policy.
    usual_target: bool,
    /// The subject that the next two fields are about.
    subject: Option<Subject>,
    published: bool,
    /// Once the merge is ordered: the entry of the lasting failure before that, or 0.
    ordered: Option<u64>,
    /// The last head that went back to its task.
    returned: Option<String>,
    /// Whether its pull request has the sentinel's label, and the head last commented on.
    labelled: bool,
    commented: Option<String>,
    /// Who had it closed, until its pull request has been told to close.
    closer: Option<Party>,
    closing: bool,
    alert: Option<Alert>,
}

impl Relay {
    pub(crate) fn propose(&mut self, proposed: &Proposed, actions: &mut Actions) -> &mut Dealing {
        let subject = &proposed.subject;
        actions.publish_in(&subject.change, proposed);
        let repo = self.board.policy().repos.get(&subject.repo);
        let dealing = self.dealings.entry(subject.change.clone()).or_default();
        dealing.usual_target = repo.is_none_or(|repo| repo.branch == subject.target);
        (dealing.proposing, dealing.closing) = (Some(subject.clone()), false);
        dealing
    }

    pub(crate) fn note_proposed(&mut self, subject: &Subject) {
        let dealing = self.dealings.entry(subject.change.clone()).or_default();
        dealing.proposing.take_if(|proposing| proposing == subject);
    }

    pub(crate) fn close(
        &mut self,
        id: &str,
        reason: &str,
        requester: Party,
        actions: &mut Actions,
    ) {
        let open = self.changes.get(id).is_some_and(|change| change.end.is_none());
        let dealing = self.dealings.get_mut(id).filter(|it| open || it.proposing.is_some());
        if let Some(dealing) = dealing.filter(|dealing| !dealing.closing) {
            (dealing.closer, dealing.closing) = (Some(requester), true);
            actions.publish_in(id, &Closed { reason: clean(reason, TEXT_BYTES) });
        }
    }

    pub(crate) fn steer(&mut self, id: &str, actions: &mut Actions) {
        if let Some(proposed) = self.changes.get(id).and_then(|change| self.renewal(change)) {
            self.propose(&proposed, actions);
        }
        let Self { changes, dealings, board, .. } = self;
        let (Some(change), Some(dealing)) = (changes.get(id), dealings.get_mut(id)) else { return };
        if dealing.proposing.is_some() {
            return;
        }
        if change.end.is_some() {
            dealing.wind_up(change, actions);
            dealings.retain(|id, dealing| dealing.proposing.is_some() || changes.get(id).is_some());
            return;
        }
        if let Some(seen) =
            change.round.observed.as_ref().filter(|it| it.state == PullState::Closed)
        {
            if !std::mem::replace(&mut dealing.closing, true) {
                let reason = format!("{} saw its pull request closed", seen.signer);
                actions.publish_in(id, &Closed { reason });
            }
            return;
        }
        if dealing.subject.as_ref() != Some(change.subject()) {
            dealing.begin(Some(change.subject()), actions);
        }
        let gates = changes.judge(change);
        dealing.order(change, &gates, actions);
        dealing.label(change, actions);
        let complaint = attention::complaint(change, &gates);
        let head = Some(change.subject().head.clone());
        if let Some(returned) = complaint.as_ref().filter(|_| change.proposed.task.is_some())
            && std::mem::replace(&mut dealing.returned, head.clone()) != head
        {
            actions.publish_in(id, returned);
        }
        match complaint {
            Some(_) => dealing.reviews.call_off(actions),
            None => dealing.reviews.queue(board, change, &dealing.brief, actions),
        }
        let alert = attention::alert(board, change, &gates, &dealing.reviews);
        dealing.raise(alert, actions);
    }

    /// The change again, if the policy or its pull request's target is no longer its subject's.
    fn renewal(&self, change: &Change) -> Option<Proposed> {
        let (in_force, old) = (self.changes.fleet().policy()?, change.subject());
        let dealing = self.dealings.get(change.id())?;
        let repo = in_force.policy.repos.get(&old.repo)?;
        let seen = change.round.observed.as_ref().filter(|seen| seen.head == old.head);
        let target = match seen.filter(|seen| seen.target != old.target) {
            Some(seen) => &seen.target,
            None if dealing.usual_target && change.pull.is_none() => &repo.branch,
            None => &old.target,
        };
        let subject = Subject { target: target.clone(), policy: in_force.hash, ..old.clone() };
        let is_over = dealing.closing || change.end.is_some() || change.is_merging();
        let settled = dealing.proposing.is_none() && !is_over;
        (settled && subject != *old).then(|| Proposed { subject, ..change.proposed.what.clone() })
    }
}

impl Dealing {
    fn begin(&mut self, subject: Option<&Subject>, actions: &mut Actions) {
        (self.subject, self.published, self.ordered) = (subject.cloned(), false, None);
        self.reviews.start_over(actions);
    }

    fn order(&mut self, change: &Change, gates: &Judgement, actions: &mut Actions) {
        let (id, subject, round) = (change.id(), change.subject().clone(), &change.round);
        let is_current = gates.at(Gate::Sentinel).is_some() && round.withdrawn.is_none();
        if is_current && change.is_cleared() && !std::mem::replace(&mut self.published, true) {
            actions
                .publish_in(id, &Publish { subject: subject.clone(), requester: change.author() });
        }
        let after = Some(round.aborted.as_ref().map_or(0, |aborted| aborted.seq));
        if gates.passes() && !self.closing && std::mem::replace(&mut self.ordered, after) != after {
            let requester =
                round.request.as_ref().map_or_else(|| change.author(), |it| it.signer.clone());
            actions.publish_in(id, &Land { subject, requester });
        }
    }

    /// Keeps the label in step with the sentinel's verdict, and comments once on each flagged head.
    fn label(&mut self, change: &Change, actions: &mut Actions) {
        let (Some(number), Some(scan)) = (change.number, &change.round.scan) else { return };
        let (flagged, head) = (change.flag().is_some(), Some(change.subject().head.clone()));
        let is_news = flagged && std::mem::replace(&mut self.commented, head.clone()) != head;
        if std::mem::replace(&mut self.labelled, flagged) == flagged && !is_news {
            return;
        }
        let comment = is_news.then(|| {
            let lines = findings(scan).into_iter().take(FINDINGS_POSTED);
            let listed: String = lines.map(|line| format!("    {line}\n")).collect();
            let text = format!(
                "The sentinel did not clear {:.12}:\n\n{listed}\nA new head is scanned again. A \
                 maintainer can accept this one with `hivebus approve {} --lift`.",
                change.subject().head,
                change.pinned()
            );
            clean(&text, TEXT_BYTES)
        });
        let requester = change.round.lift.as_ref().map_or(&scan.signer, |lift| &lift.signer);
        errand(change, Job::Label { number, flagged, comment }, requester.clone(), actions);
    }

    fn wind_up(&mut self, change: &Change, actions: &mut Actions) {
        self.begin(None, actions);
        self.returned = None;
        self.raise(None, actions);
        if let (Some(End::Closed(Closed { reason })), Some(number)) =
            (change.end.as_deref(), change.number)
            && !change.is_merging()
            && let Some(requester) = self.closer.take()
        {
            errand(change, Job::Close { number, reason: reason.clone() }, requester, actions);
        }
    }

    /// A change has at most one alert.
    fn raise(&mut self, alert: Option<Alert>, actions: &mut Actions) {
        if self.alert == alert {
            return;
        }
        let old = std::mem::replace(&mut self.alert, alert);
        if let Some(old) =
            old.filter(|old| self.alert.as_ref().is_none_or(|new| new.key != old.key))
        {
            actions.publish(&Clear { key: old.key });
        }
        self.alert.iter().for_each(|alert| actions.publish(alert));
    }
}

fn errand(change: &Change, job: Job, requester: Party, actions: &mut Actions) {
    actions
        .publish_in(change.id(), &Errand { repo: change.subject().repo.clone(), job, requester });
}

//! What a change needs of its author, or of a person.

use hivebus_board::Board;
use hivebus_contracts::alert::Alert;
use hivebus_contracts::change::Returned;
use hivebus_contracts::forge::{CheckState, OUTPUT_BYTES};
use hivebus_contracts::request::{Opinion, TEXT_BYTES};
use hivebus_contracts::work::Quoted;
use hivebus_rules::merge::{Change, Finding, Gate, Judgement, Reviews, Standing, Tested};

use crate::clean;
use crate::reviews::Reviewing;

/// Failed checks or reviews that go back with a change. The first few say what is wrong.
const FEEDBACK_PIECES: usize = 4;

/// What only a new head can mend, if there is any such thing.
pub(crate) fn complaint(change: &Change, gates: &Judgement) -> Option<Returned> {
    let quote = |source: String, text: &str, bytes| Quoted { source, text: clean(text, bytes) };
    let failed = change.checks().into_iter().flat_map(|checks| &checks.runs);
    let failed = failed.filter(|run| run.state == CheckState::Failed).take(FEEDBACK_PIECES);
    let failed: Vec<_> = failed
        .map(|run| quote(format!("the output of {:.200}", run.name), &run.output, 2 * OUTPUT_BYTES))
        .collect();
    let (reviews, tested) = (Reviews::of(change), change.round.tested.as_deref());
    let (finding, feedback) = if !failed.is_empty() || matches!(tested, Some(Tested::Conflict(_))) {
        (refused(gates, Gate::Checks)?, failed)
    } else if reviews.worst() == Some(Opinion::RequestChanges) {
        let asked = reviews.objections.iter().take(FEEDBACK_PIECES);
        let asked =
            asked.map(|it| quote(format!("the review by {}", it.signer), &it.text, TEXT_BYTES));
        (refused(gates, Gate::Review)?, asked.collect())
    } else {
        (refused(gates, Gate::Dco)?, Vec::new())
    };
    let advice = match (finding.gate, tested) {
        (Gate::Checks, Some(Tested::Conflict(it))) => {
            format!("; merge origin/{}", it.subject.target)
        }
        (Gate::Dco, _) => "; add Signed-off-by to each with `git rebase --signoff`".into(),
        _ => String::new(),
    };
    let reason = clean(&format!("{}: {:.1000}{advice}", finding.gate, finding.detail), TEXT_BYTES);
    Some(Returned { subject: change.subject().clone(), reason, feedback })
}

/// What a person has to do before the change can go on, if that is so.
pub(crate) fn alert(
    board: &Board,
    change: &Change,
    gates: &Judgement,
    reviews: &Reviewing,
) -> Option<Alert> {
    let (id, round) = (change.id(), &change.round);
    let say = |kind: &str, what: &str| {
        Alert::new(format!("{kind}:{id}"), format!("{id} ({:.80}) {what}", change.proposed.title))
    };
    let look = |kind, Finding { gate, detail, .. }: &Finding| {
        Some(
            say(kind, &format!("is stopped at {gate}: {detail}"))
                .fixed_by(format!("hivebus pr show {id}")),
        )
    };
    if !board.policy().repos.contains_key(&change.subject().repo) {
        let alert = say("stuck", "is for a repository that the policy no longer has");
        return Some(alert.fixed_by(format!("hivebus pr close {id}")));
    }
    if let Some(flag) = refused(gates, Gate::Sentinel) {
        return look("flagged", flag);
    }
    if let Some(failure) = refused(gates, Gate::Request) {
        return look("stuck", failure);
    }
    let its_authors = complaint(change, gates).is_some() && change.proposed.task.is_some();
    // A person's pull request has its people on the forge, until one of them asks for a merge.
    if its_authors || change.is_merging() || (change.pull.is_some() && round.request.is_none()) {
        return None;
    }
    let by_agent = change.holds.iter().any(|hold| !hold.signer.maintainer);
    let stopped =
        [Gate::Checks, Gate::Review, Gate::Dco].into_iter().find_map(|gate| refused(gates, gate));
    if let Some(finding) = stopped.or(refused(gates, Gate::Hold).filter(|_| by_agent)) {
        return look("stuck", finding);
    }
    let is_a_persons =
        |it: &Finding| matches!(it.gate, Gate::Approval | Gate::Request | Gate::Review);
    if reviews.is_under_way() || !gates.unmet().all(is_a_persons) {
        return None;
    }
    let first = gates.unmet().next()?;
    let why = match first.gate {
        Gate::Review if reviews.was_tried() => "its review tasks gave too few verdicts",
        Gate::Review => "there is no other agent to review it",
        _ => &first.detail,
    };
    let fix = match round.approval {
        None => format!("hivebus approve {}", change.pinned()),
        Some(_) => format!("hivebus pr show {id}"),
    };
    Some(say("approval", &format!("waits for a person: {why}")).fixed_by(fix))
}

fn refused(gates: &Judgement, gate: Gate) -> Option<&Finding> {
    gates.at(gate).filter(|finding| finding.state == Standing::Refused)
}

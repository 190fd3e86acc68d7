//! One change: each gate with its signer, the diff, and once it has landed the proof.

use hivebus_contracts::forge::CheckState;
use hivebus_protocol::name::OPERATOR;
use hivebus_rules::evidence;
use hivebus_rules::merge::{Change, Changes, End, Finding, Gate, Judgement, Standing};
use maud::{Markup, html};

use super::parts::{
    Tone, address, badge, button, commit, empty, entry, facts, link, prose, quote, table, when,
};
use crate::act::{Deed, holds};
use crate::desk::Desk;
use crate::passes::Pass;

pub(super) async fn page(desk: &Desk, pass: &Pass, id: &str) -> Markup {
    let found = {
        let view = desk.view().await;
        let changes = &view.state().changes;
        changes.get(id).map(|it| (it.clone(), state(changes, it), changes.judge(it)))
    };
    let Some((change, state, judged)) = found else {
        let none = empty(
            "No open or recent change has this id",
            html! { a href="/work" { "Work" } " lists them." },
        );
        return proof(desk, id).await.unwrap_or(none);
    };
    let (subject, proposed) = (change.subject(), &change.proposed);
    let url = change
        .url
        .as_ref()
        .filter(|url| ["http://", "https://"].iter().any(|it| url.starts_with(it)));
    let proof = if change.landed().is_some() { proof(desk, id).await } else { None };
    let patch = desk.patch(&change).await;
    html! {
        div.heading { h1 { bdi { (proposed.title) } } (state) }
        (facts([
            ("Change", Some(html! { a.mono href=(address("/log", &[("thread", id)])) { (id) } })),
            ("Commit", Some(html! { (commit(&subject.head)) " onto " bdi { (subject.target) } " of " (subject.repo) })),
            ("Author", Some(html! { (change.author()) ", " (when(proposed.at)) })),
            ("Task", proposed.task.as_ref().map(|task| link("task", task, task))),
            ("On the forge", url.map(|url| html! { a href=(url) { (url) } })),
            ("Ended", change.end.as_ref().map(|end| html! { (when(end.at)) ", " (ending(end)) })),
        ]))
        div.buttons #steer { (buttons(&change, &judged, pass)) }
        (held(&change))
        (quote(&proposed.body))
        @if change.end.is_none() { section #gates { h2 { "Gates" } (gates(&judged, &subject.head)) } }
        (proof.unwrap_or_default())
        (remarks(&change))
        section #diff {
            h2 { "Diff" }
            @match &patch {
                Some(Ok(diff)) => (diff.render(id)),
                Some(Err(why)) => (empty("The diff cannot be shown", html! { (why) })),
                None => (empty("The diff is being made", html! { "It appears here in a moment." })),
            }
        }
    }
}

pub(super) fn state(changes: &Changes, change: &Change) -> Markup {
    let word = changes.state_of(change);
    let tone = match word {
        "landed" => Tone::Good,
        "merging" => Tone::Busy,
        "blocked" | "returned" => Tone::Bad,
        "open" => Tone::Waiting,
        _ => Tone::Quiet,
    };
    badge(tone, word)
}

pub(super) fn tone(standing: Standing) -> Tone {
    match standing {
        Standing::Passed => Tone::Good,
        Standing::Waiting => Tone::Waiting,
        Standing::Refused => Tone::Bad,
    }
}

/// A flag has to be lifted before there is anything to approve.
pub(super) fn buttons(change: &Change, judged: &Judgement, pass: &Pass) -> Markup {
    let subject = || change.subject().clone();
    let lacks = |gate| judged.unmet().any(|unmet| unmet.gate == gate);
    let has_reviewed =
        change.round.reviews.iter().any(|it| it.signer.by.as_ref() == Some(&pass.person));
    let wanted =
        lacks(Gate::Approval) || lacks(Gate::Request) || (lacks(Gate::Review) && !has_reviewed);
    html! {
        @if change.end.is_none() && !change.is_merging() {
            @if change.flag().is_some() {
                (button(pass, Deed::Lift(subject())))
            } @else if wanted {
                (button(pass, Deed::Approve(subject())))
            }
            @if change.holds.is_empty() {
                (button(pass, Deed::Hold(change.id().into())))
            } @else {
                (button(pass, Deed::Release(subject(), holds(change))))
            }
            (button(pass, Deed::Close(subject())))
        }
    }
}

/// Who holds it, and why.
pub(super) fn held(change: &Change) -> Markup {
    html! { @for hold in &change.holds { p { (badge(Tone::Waiting, "held")) " by " (hold.signer) ": " (hold.reason) } } }
}

/// What the sentinel found.
pub(super) fn findings(change: &Change) -> Markup {
    let lines = change.round.scan.as_deref().map(hivebus_rules::merge::findings);
    quote(&lines.unwrap_or_default().join("\n"))
}

fn ending(end: &End) -> Markup {
    match end {
        End::Closed(closed) => html! { "closed: " (closed.reason) },
        End::Landed(landed) => html! {
            "landed as " (commit(&landed.commit))
            @if let Some(discrepancy) = &landed.discrepancy { " " (badge(Tone::Bad, "but")) " " (discrepancy) }
        },
    }
}

fn gates(judged: &Judgement, head: &str) -> Markup {
    let row = |Finding { gate, state, detail, signed, needs }: &Finding| {
        let signers = html! {
            @for it in signed { div title={ "Key " (it.signer.key.fingerprint()) } { (it.signer) " " (entry(it.seq)) } }
        };
        let cells = [
            html! { strong { (gate) } },
            badge(tone(*state), state.to_string()),
            html! { (detail) @if let Some(needs) = needs { div.note { "Needs " (prose(needs)) } } },
            signers,
            html! { @if !signed.is_empty() { (commit(head)) } },
        ];
        (format!("gate-{gate}"), cells)
    };
    table(["Gate", "State", "Detail", "Signed by", "For"], judged.findings().iter().map(row))
}

/// Why it merged: the gates as its stored evidence gives them, checked again now.
async fn proof(desk: &Desk, id: &str) -> Option<Markup> {
    let bundle = hivebus_evidence::export(&desk.client, id).await.ok()??;
    let operator = desk.view().await.registry().key_of(OPERATOR)?;
    Some(html! {
        section #proof {
            h2 { "Why it merged" }
            @match evidence::verify(&bundle, &[operator]) {
                Ok(proof) => {
                    p {
                        (badge(Tone::Good, "evidence verified")) " as of entry " (entry(proof.checkpoint.seq)) ". "
                        a href={ "/evidence/" (proof.proposed.subject.change) } { "Download it" } " for " code { "hivebus evidence verify" } "."
                    }
                    (gates(&proof.gates, &proof.proposed.subject.head))
                }
                Err(flaw) => p { (badge(Tone::Bad, "evidence does not verify")) " " (flaw) },
            }
        }
    })
}

/// What the sentinel, the checks and the reviewers had to say.
fn remarks(change: &Change) -> Markup {
    let runs = change.checks().into_iter().flat_map(|checks| &checks.runs);
    let found = findings(change);
    let said = html! {
        @if !found.0.is_empty() { p.note { "The sentinel found:" } (found) }
        @for run in runs.filter(|run| run.state == CheckState::Failed) { p.note { (run.name) " failed:" } (quote(&run.output)) }
        @for review in change.round.reviews.iter().filter(|review| !review.text.is_empty()) {
            p.note { (review.signer) " wrote:" } (quote(&review.text))
        }
    };
    html! { @if !said.0.is_empty() { section #remarks { h2 { "Remarks" } (said) } } }
}

//! One report, from the problem through its diagnosis to the work order.

use hivebus_client::Error;
use hivebus_contracts::case::Diagnosis;
use hivebus_contracts::work::Origin;
use hivebus_rules::{Case, Proposed};
use hivebus_threads::Threads;
use maud::{Markup, html};

use super::parts::{Tone, address, badge, entry, facts, link, quote, stage, table, when};
use crate::desk::Desk;

pub(super) async fn page(desk: &Desk, id: &str) -> Result<Markup, Error> {
    let case = Threads::new(desk.client.clone()).thread(id).case().await?;
    let (thread, view) = (&case.thread, desk.view().await);
    let task_of = |project: &str, id| {
        let origin = Origin::WorkOrder { project: project.into(), id };
        view.state().board.tasks().iter().find(|task| task.origin == origin)
    };
    let evidence = thread.evidence.iter().map(|it| {
        (
            format!("evidence-{}", it.artifact_id),
            [html! { (it.name) }, html! { (it.kind) }, html! { (it.size_bytes) }],
        )
    });
    let steps = [
        ("reported", true, "report"),
        ("diagnosed", !case.proposals.is_empty(), "diagnose"),
        ("verified", case.verdict.is_some(), "verify"),
        ("work order", !case.promoted.is_empty(), "promote"),
    ];
    Ok(html! {
        div.heading { h1 { bdi { (thread.title) } } (badge(Tone::Quiet, thread.status.to_string().replace('_', " "))) }
        ol.steps { @for (step, done, _) in steps { li { (badge(if done { Tone::Good } else { Tone::Quiet }, html! { @if done { "✓ " } (step) })) } } }
        (facts([
            ("Thread", Some(html! { a.mono href=(address("/log", &[("thread", id)])) { (id) } })),
            ("Reported", Some(html! { (when(thread.created_at)) " by " (case.opened_by) })),
        ]))
        (quote(&thread.summary))
        @if let Some((_, _, command)) = steps.iter().find(|(_, done, _)| !done) {
            p.note { "Its next step is " code { "hivebus " (command) " " (id) } "." }
        }
        @if !thread.evidence.is_empty() {
            section #evidence { h2 { "Evidence" } (table(["Name", "Kind", "Bytes"], evidence)) }
        }
        @for proposed in &case.proposals { (diagnosis(&case, proposed)) }
        @for order in case.promoted.values().map(|promoted| &promoted.work_order) {
            section {
                h2 { "Work order " (order) }
                p { (order.title) }
                @if let Some(task) = task_of(&order.project, order.id) { p { (stage(task.stage)) " " (link("task", &task.id, &task.title)) } }
            }
        }
    })
}

fn diagnosis(case: &Case, Proposed { seq, author, diagnosis }: &Proposed) -> Markup {
    let Diagnosis { problem, likely_cause, proposed_remediation, confidence, .. } = diagnosis;
    let verdict = case.verdict.as_ref().filter(|verdict| verdict.proposed.seq == *seq);
    html! {
        section {
            h2 { "Diagnosis " (entry(*seq)) }
            (facts([
                ("By", Some(html! { (author) ", with " (confidence) " confidence" })),
                ("Verified", Some(verdict.map_or_else(|| html! { "not yet" }, |it| html! { "by " (it.verifier) }))),
                ("Problem", Some(html! { (problem) })),
                ("Cause", Some(html! { (likely_cause) })),
                ("Fix", Some(html! { @for step in proposed_remediation { div { (step) } } })),
            ]))
        }
    }
}

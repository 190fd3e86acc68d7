//! A thread's parts as text for people.

use hivebus_contracts::case::{Artifact, Diagnosis};
use hivebus_rules::{Case, Proposed};
use indicatif::HumanBytes;

use super::next_step;
use crate::output::{Table, one_line, quoted};

/// All of a thread. `events` are its latest, already as text.
pub(super) fn thread(case: &Case, events: &[String]) -> String {
    let thread = &case.thread;
    let heading = format!(
        "{}: {}\n{}, {} tier, reported by {} at {}\n{}",
        one_line(&thread.thread_id),
        one_line(&thread.title),
        thread.status,
        thread.customer_tier,
        one_line(&case.opened_by.to_string()),
        thread.created_at.whole_seconds(),
        quoted(&thread.summary),
    );
    let mut parts = vec![heading];
    parts.extend(evidence(case, &thread.evidence));
    parts.push(events.join("\n"));
    parts.extend(case.proposals.iter().map(|proposed| proposal(case, proposed)));
    for done in case.promoted.values() {
        let order = &done.work_order;
        parts.push(one_line(&format!("Work order {order}: {} {}", order.title, order.url)));
    }
    for (project, attempt) in &case.attempts {
        parts.push(one_line(&match &attempt.failure {
            Some((_, reason)) => format!("The promotion to {project} failed: {reason}"),
            None => format!("The promotion to {project} waits for the ledger."),
        }));
    }
    parts.push(next_step(case));
    let parts: Vec<_> =
        parts.iter().map(|part| part.trim_end()).filter(|it| !it.is_empty()).collect();
    parts.join("\n\n")
}

/// A table of `artifacts`, if there are any.
pub(super) fn evidence(case: &Case, artifacts: &[Artifact]) -> Option<String> {
    let row = |artifact: &Artifact| {
        let Artifact { artifact_id: id, name, kind, size_bytes, redacted, .. } = artifact.clone();
        let note = match (case.held.contains_key(&id), redacted) {
            (false, _) => "only described; the bus lacks its bytes",
            (true, false) => "not redacted",
            (true, true) => "",
        };
        let name = if name == id { String::new() } else { name };
        [id, kind, HumanBytes(size_bytes).to_string(), name, note.into()]
    };
    let table = Table::new(["EVIDENCE", "KIND", "SIZE", "NAME", "NOTE"], artifacts.iter().map(row));
    (!artifacts.is_empty()).then(|| table.to_string().trim_end().into())
}

/// A diagnosis with its author and its standing.
pub(super) fn proposal(case: &Case, Proposed { seq, author, diagnosis }: &Proposed) -> String {
    let verdict = case.verdict.as_ref().filter(|verdict| verdict.proposed.seq == *seq);
    let standing =
        verdict.map_or("not verified".into(), |it| format!("verified by {}", it.verifier));
    let Diagnosis { problem, likely_cause, confidence, .. } = diagnosis;
    let heading = format!("Diagnosis {seq} by {author}, {confidence} confidence, {standing}");
    let cited = diagnosis.evidence_ids.join(", ");
    let fields = [("Problem", problem), ("Cause", likely_cause)]
        .into_iter()
        .chain(diagnosis.proposed_remediation.iter().map(|step| ("Fix", step)))
        .chain(diagnosis.missing_info.iter().map(|gap| ("Missing", gap)))
        .chain([("Evidence", &cited)]);
    format!("{}\n{}", one_line(&heading), labelled(fields))
}

/// Others' words, each on one line behind its label.
pub(super) fn labelled<'a>(fields: impl IntoIterator<Item = (&'a str, &'a String)>) -> String {
    let line = |(label, text): (_, &String)| format!("  {label:<9} {}", one_line(text));
    fields.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

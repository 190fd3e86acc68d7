//! `pr list`, `pr show` and `pr diff`.

use std::io::Write;

use anyhow::Context;
use hivebus_checkout::locate;
use hivebus_contracts::forge::CheckState;
use hivebus_protocol::json;
use hivebus_rules::merge::{Change, End, Finding, Judgement};
use serde_json::{Value, json};

use super::{Counter, checkout};
use crate::output::{Output, Table, one_line, quoted};
use crate::{Exit, Outcome};

/// Lines of a failed check's output that are shown. `--format json` has all.
const OUTPUT_LINES: usize = 20;

pub(super) fn list(counter: &Counter, all: bool, out: Output) -> Outcome {
    let changes = counter.changes();
    let mut listed: Vec<_> = changes.open().collect();
    listed.sort_by_key(|change| change.proposed.seq);
    listed.extend(changes.finished().filter(|_| all));
    let unmet = |change: &Change| -> Vec<String> {
        let judged = change.end.is_none().then(|| changes.judge(change));
        judged.iter().flat_map(Judgement::unmet).map(|it| it.gate.to_string()).collect()
    };
    let value = |change: &&Change| {
        let mut value = summary(counter, change);
        value["unmet"] = unmet(change).into();
        value
    };
    out.show(&listed.iter().map(value).collect::<Vec<_>>(), || {
        let rows = listed.iter().map(|change| {
            let (repo, title) = (change.subject().repo.clone(), &change.proposed.title);
            let (state, author) =
                (counter.changes().state_of(change).into(), change.author().to_string());
            [
                change.id().into(),
                repo,
                state,
                author,
                unmet(change).join(","),
                format!("{title:.60}"),
            ]
        });
        Table::new(["CHANGE", "REPO", "STATE", "AUTHOR", "NEEDS", "TITLE"], rows)
            .or("No open changes.")
    })?;
    Ok(Exit::Success)
}

pub(super) fn one(counter: &Counter, change: &Change, out: Output) -> Outcome {
    let judged = change.end.is_none().then(|| counter.changes().judge(change));
    let (mut value, round) = (summary(counter, change), &change.round);
    value["body"] = json!(change.proposed.body);
    value["gates"] = json!(judged);
    value["scan"] = json!(round.scan.as_deref());
    value["checks"] = json!(change.checks().map(|checks| &checks.runs));
    value["reviews"] = json!(round.reviews);
    out.show(&value, || {
        let (subject, proposed) = (change.subject(), &change.proposed);
        let task = proposed.task.as_ref().map(|task| format!(", for {task}")).unwrap_or_default();
        let mut lines = vec![
            format!(
                "{}  {}  {}",
                change.pinned(),
                counter.changes().state_of(change),
                one_line(&proposed.title)
            ),
            one_line(&format!(
                "by {}{task}, onto {} of {}",
                change.author(),
                subject.target,
                subject.repo
            )),
        ];
        lines.extend(change.url.as_deref().map(one_line));
        lines.extend([quoted(&proposed.body), String::new()]);
        lines.extend(judged.as_ref().map(gates));
        lines.extend(change.end.as_deref().map(ending));
        lines.extend(remarks(change));
        lines.join("\n")
    })?;
    Ok(Exit::Success)
}

/// The gates as a table, and under it what the unmet ones need.
pub(super) fn gates(judged: &Judgement) -> String {
    let row = |finding: &Finding| {
        let signed = finding.signed.iter().map(|it| format!("{} #{}", it.signer, it.seq));
        let signed = signed.collect::<Vec<_>>().join(", ");
        [finding.gate.to_string(), finding.state.to_string(), signed, finding.detail.clone()]
    };
    let table =
        Table::new(["GATE", "STATE", "SIGNED", "DETAIL"], judged.findings().iter().map(row));
    let needs = judged
        .unmet()
        .filter_map(|it| Some(format!("\n{} needs {}", it.gate, one_line(it.needs.as_ref()?))));
    format!("{table}{}", needs.collect::<String>())
}

pub(super) async fn diff(counter: &Counter, change: &Change, out: Output) -> Outcome {
    let subject = change.subject();
    let repo = counter.policy()?.repos.get(&subject.repo).with_context(|| {
        format!("the policy has no repository {}; put it back in hivebus.toml", subject.repo)
    })?;
    let source = locate(&repo.path).ok().flatten().map_or_else(checkout, Ok)?;
    let patch = hivebus_evidence::patch(&counter.client, change, repo, &source.root).await?;
    let text = || String::from_utf8_lossy(&patch).into_owned();
    match out.chosen.is_some() || out.is_text() {
        true => out
            .show(&json!({ "change": change.id(), "head": subject.head, "patch": text() }), text)?,
        false => std::io::stdout().write_all(&patch)?,
    }
    Ok(Exit::Success)
}

fn summary(counter: &Counter, change: &Change) -> Value {
    let (subject, proposed) = (change.subject(), &change.proposed);
    json!({
        "change": subject.change, "state": counter.changes().state_of(change), "repo": subject.repo,
        "head": subject.head, "target": subject.target, "policy": subject.policy,
        "title": proposed.title, "author": change.author().to_string(), "task": proposed.task,
        "number": change.number, "url": change.url, "landed": change.landed().map(|it| &it.commit),
    })
}

fn ending(end: &End) -> String {
    one_line(&match end {
        End::Closed(closed) => format!("Closed: {}", closed.reason),
        End::Landed(landed) => match &landed.discrepancy {
            Some(discrepancy) => format!("Landed as {:.12}, but {discrepancy}", landed.commit),
            None => format!(
                "Landed as {0:.12}. Its proof: `hivebus evidence verify {0:.12}`",
                landed.commit
            ),
        },
    })
}

/// What the sentinel, the checks and the reviewers had to say.
fn remarks(change: &Change) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut add = |heading: String, text: &str| {
        if !text.trim().is_empty() {
            remarks.push(format!("\n{}\n{}", one_line(&heading), quoted(text)));
        }
    };
    if let Some(scan) = &change.round.scan {
        add("The sentinel found:".into(), &hivebus_rules::merge::findings(scan).join("\n"));
    }
    let runs = change.checks().into_iter().flat_map(|checks| &checks.runs);
    for run in runs.filter(|run| run.state == CheckState::Failed) {
        let lines: Vec<_> = run.output.lines().collect();
        add(
            format!("{} failed:", run.name),
            &lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n"),
        );
    }
    for review in &change.round.reviews {
        add(
            format!("{} gave the verdict {}:", review.signer, json::compact(&review.verdict)),
            &review.text,
        );
    }
    remarks
}

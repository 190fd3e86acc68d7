//! What `ask` prints for people.

use std::time::Duration;

use hivebus_client::{Policy, Respondent};
use hivebus_protocol::ask::{
    Answer, Card, ChangedFiles, Outcome, Provenance, RemoteCheck, TrustClass,
};

use super::Exchange;
use crate::output::{Table, one_line, quoted, short};

pub(super) fn report(exchange: &Exchange, timeout: Duration) -> String {
    match (&exchange.respondents[..], exchange.policy) {
        ([], _) => "Nobody is answering. Start `hivebus answer` in a checkout.".into(),
        ([respondent @ Respondent { outcome: Outcome::Silent, returned: None, .. }], None)
            if exchange.question.as_ref().is_some_and(|question| question.deadline.is_none()) =>
        {
            let name = one_line(&respondent.name);
            format!(
                "{name} has not answered within {timeout:?}. The question stays, and an answer will come to `hivebus inbox`."
            )
        }
        ([respondent], None) => one(respondent, timeout),
        _ => many(exchange),
    }
}

fn one(respondent: &Respondent, timeout: Duration) -> String {
    let name = one_line(&respondent.name);
    match &respondent.outcome {
        Outcome::Answered(answer) => answered(&name, answer),
        Outcome::Unverified(_) => format!("{name}: NOT VERIFIED, {}", remark(respondent)),
        Outcome::Refused(..) => format!("{name} refused: {}", remark(respondent)),
        Outcome::Silent if respondent.returned.is_some() => {
            format!("The question did not reach {name}: {}.", remark(respondent))
        }
        Outcome::Silent if respondent.online => {
            format!("{name} is online, but gave no answer within {timeout:?}.")
        }
        Outcome::Silent => {
            format!("{name} is offline. `hivebus who` shows who is answering.")
        }
    }
}

fn answered(name: &str, answer: &Answer) -> String {
    let (key, binding) = (short(answer.envelope().signer()), answer.binding());
    let mut lines = vec![format!("{name} answered: signed by {key}, binding {binding}")];
    let Some(card) = answer.card() else {
        lines.push(quoted(&hivebus_protocol::json::pretty(&answer.envelope().payload)));
        return lines.join("\n");
    };
    let matched = if answer.remote_check() == RemoteCheck::Match { " (matches)" } else { "" };
    let inferred = if card.trust_class == Some(TrustClass::ModelInferred) {
        "a model, not a tool"
    } else {
        ""
    };
    let mut facts = vec![
        ("checkout", card.repo_id.clone()),
        ("branch", branch(card)),
        ("head", head(card)),
        ("state", state(card)),
        ("remote", format!("{}{matched}", card.remote)),
        ("said by", inferred.into()),
    ];
    facts.extend(card.changed_files.iter().flat_map(changes));
    facts.extend(card.file_provenance.iter().flat_map(provenance));
    let stated = facts.iter().filter(|(_, value)| !value.is_empty());
    lines.extend(stated.map(|(label, value)| format!("  {label:<12}{}", one_line(value))));
    lines.extend(card.answer.as_deref().map(quoted));
    lines.join("\n")
}

fn changes(changed: &ChangedFiles) -> Vec<(&'static str, String)> {
    let base = changed.base.as_ref().map_or("none found", |base| &base.name);
    let mut facts = vec![("base", base.into())];
    facts.extend(changed.uncommitted.iter().map(|path| ("uncommitted", path.clone())));
    facts.extend(changed.ahead.iter().map(|path| ("ahead", path.clone())));
    facts.extend(
        (changed.omitted > 0).then(|| ("omitted", format!("{} more paths", changed.omitted))),
    );
    facts
}

fn provenance(file: &Provenance) -> [(&'static str, String); 4] {
    let commit = file.last_commit.as_ref().map(|commit| {
        format!(
            "{:.12} {} ({}, {})",
            commit.id,
            commit.subject,
            commit.author,
            commit.time.whole_seconds()
        )
    });
    [
        ("file", format!("{} ({})", file.path, file.state)),
        ("blob", file.blob.clone().unwrap_or_default()),
        (
            "in head",
            file.head_blob.clone().filter(|_| file.head_blob != file.blob).unwrap_or_default(),
        ),
        ("last commit", commit.unwrap_or_default()),
    ]
}

fn many(exchange: &Exchange) -> String {
    let rows = exchange.respondents.iter().map(|respondent| {
        let answer = match &respondent.outcome {
            Outcome::Answered(answer) => Some(answer),
            _ => None,
        };
        let of_card = |fact: fn(&Card) -> String| {
            answer.and_then(|answer| answer.card()).map(fact).unwrap_or_default()
        };
        [
            respondent.name.clone(),
            super::json::status(&respondent.outcome).into(),
            of_card(branch),
            of_card(|card| card.head.short.clone()),
            of_card(state),
            of_card(|card| card.repo_id.clone()),
            answer.map(|answer| answer.binding().to_string()).unwrap_or_default(),
            remark(respondent),
        ]
    });
    let mut text = Table::new(
        ["AGENT", "RESULT", "BRANCH", "HEAD", "STATE", "CHECKOUT", "BINDING", "NOTE"],
        rows,
    )
    .to_string();
    if let Some(Policy::Quorum(quorum)) = exchange.policy {
        text += &format!("\n{} verified, of a quorum of {quorum}.\n", exchange.answers().count());
    }
    if exchange
        .answers()
        .any(|(_, answer)| answer.card().is_some_and(|card| card.changed_files.is_some()))
    {
        let shared =
            exchange.overlaps().into_iter().map(|(path, agents)| [path.into(), agents.join(", ")]);
        text += "\n";
        text += &Table::new(["SHARED FILE", "CHANGED BY"], shared)
            .or("No two agents are changing the same file.");
    }
    text
}

/// The rest of what a respondent said, on one line.
fn remark(respondent: &Respondent) -> String {
    one_line(&match &respondent.outcome {
        Outcome::Unverified(failure) => format!("{}: {failure}", failure.kind),
        Outcome::Refused(declined, _) if declined.reason.is_empty() => {
            declined.unsupported_query_class.clone()
        }
        Outcome::Refused(declined, _) => declined.reason.clone(),
        Outcome::Silent => match &respondent.returned {
            Some(reason) => reason.clone(),
            None if respondent.online => String::new(),
            None => "offline".into(),
        },
        Outcome::Answered(answer) => match answer.card() {
            Some(Card { changed_files: Some(changed), .. }) => {
                let omitted = if changed.omitted > 0 {
                    format!(", {} omitted", changed.omitted)
                } else {
                    String::new()
                };
                format!(
                    "{} uncommitted, {} ahead{omitted}",
                    changed.uncommitted.len(),
                    changed.ahead.len()
                )
            }
            Some(Card { file_provenance: Some(file), .. }) => {
                format!("{} {:.12}", file.state, file.blob.as_deref().unwrap_or(""))
            }
            Some(card) => card.answer.iter().flat_map(|answer| answer.chars().take(80)).collect(),
            None => answer.envelope().payload.text().chars().take(80).collect(),
        },
    })
}

fn branch(card: &Card) -> String {
    if card.branch == "HEAD" { "(detached)".into() } else { card.branch.clone() }
}

fn head(card: &Card) -> String {
    if card.unborn { "no commits yet".into() } else { card.git_head_sha.clone() }
}

fn state(card: &Card) -> String {
    let state = if card.dirty { "dirty" } else { "clean" };
    if card.operation.is_empty() { state.into() } else { format!("{state}, in {}", card.operation) }
}

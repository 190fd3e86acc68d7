//! The ledger's records, for people.

use hivebus_client::now;
use hivebus_contracts::ledger::{Record, Reply, WorkOrder};

use crate::output::{Table, one_line, quoted, roughly};

/// What a record has become, after a change to it.
pub(super) fn summary(record: &Record) -> String {
    match record {
        Record::WorkOrder(order) => heading(order),
        Record::Project(project) => {
            let rows = project.meta.iter().map(|(name, value)| [name.clone(), value.clone()]);
            Table::new(["NAME", "VALUE"], rows).or("It has no metadata. Set some with NAME=TEXT.")
        }
        Record::Fact(fact) if fact.retracted => one_line(&format!("Retracted {record}.")),
        _ => one_line(&format!("Recorded {record}.")),
    }
}

pub(super) fn work_orders(reply: &Reply, skipped: usize) -> String {
    let rows = reply.records.iter().filter_map(|record| {
        let Record::WorkOrder(order @ WorkOrder { priority, status, title, .. }) = record else {
            return None;
        };
        let which = order.reference().to_string();
        Some([
            which,
            priority.clone(),
            status.clone(),
            claim(order).unwrap_or_default(),
            title.clone(),
        ])
    });
    let table = Table::new(["WORK ORDER", "PRIORITY", "STATUS", "CLAIMED BY", "TITLE"], rows)
        .or("No work order matches. Make one with `hivebus promote` or `hivebus ledger create`.");
    with_hint(
        table,
        reply,
        &format!("There are more; add --skip {}.", skipped + reply.records.len()),
    )
}

/// A work order and its notes.
pub(super) fn in_full(reply: &Reply) -> String {
    let mut parts = Vec::new();
    for record in &reply.records {
        match record {
            Record::WorkOrder(order) => {
                let tags = Some(format!("\nTags: {}", one_line(&order.tags.join(", "))));
                parts.push(
                    heading(order) + &tags.filter(|_| !order.tags.is_empty()).unwrap_or_default(),
                );
                let sections = order.sections.iter();
                parts.extend(
                    sections.map(|(name, text)| format!("{}\n{}", one_line(name), quoted(text))),
                );
            }
            Record::Note(note) => {
                let by = note.created_by.iter().map(|name| format!(" by {}", one_line(name)));
                let about: String =
                    by.chain(note.created_at.map(|at| format!(" at {at}"))).collect();
                parts.push(format!("Note {}{about}\n{}", note.id, quoted(&note.content)));
            }
            _ => {}
        }
    }
    with_hint(
        parts.join("\n\n") + "\n",
        reply,
        "There are more notes; `hivebus ledger export` has them all.",
    )
}

pub(super) fn facts(reply: &Reply) -> String {
    let rows = reply.records.iter().filter_map(|record| {
        let Record::Fact(fact) = record else { return None };
        let (kind, confidence) = (fact.kind.to_string(), fact.confidence.to_string());
        Some([fact.id.clone(), kind, confidence, fact.source.clone(), fact.text.clone()])
    });
    let table = Table::new(["ID", "KIND", "CONFIDENCE", "SOURCE", "FACT"], rows)
        .or("No fact matches. Record one with `hivebus ledger fact add`.");
    with_hint(table, reply, "There are more; raise --limit, or add words.")
}

/// Adds `hint` to a list that was cut short.
pub(super) fn with_hint(list: String, reply: &Reply, hint: &str) -> String {
    if reply.more { format!("{}\n{hint}", list.trim_end()) } else { list }
}

fn heading(order: &WorkOrder) -> String {
    let rev = (order.rev > 0).then(|| format!("revision {}", order.rev));
    let claim = claim(order).map(|claim| format!("claimed by {claim}"));
    let known =
        [Some(order.priority.clone()), Some(order.status.clone()), rev, claim, order.url.clone()];
    let known: Vec<_> = known.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    let first = one_line(&format!("{}  {}", order.reference(), order.title));
    format!("{first}\n{}", one_line(&known.join(", ")))
}

fn claim(order: &WorkOrder) -> Option<String> {
    let left = order.lease_expires_at.map(|end| format!(" for {}", roughly(end.since(now()))));
    order.holder(now()).map(|holder| format!("{holder}{}", left.unwrap_or_default()))
}

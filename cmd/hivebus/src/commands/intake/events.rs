//! A thread's events as text for people.

use hivebus_protocol::Envelope;
use hivebus_threads::{Event, Record, kind};
use serde_json::Value;

use crate::output::{one_line, quoted};

/// A payload is cut here. JSON output has all of it.
const SHOWN_CHARS: usize = 2000;

/// A line on who did what, and below it any words of theirs.
pub(super) fn text(Record { seq, at, by, event, .. }: &Record) -> String {
    let none = String::new;
    let (what, words) = match event {
        Event::Opened(it) => ("opened the thread".into(), it.thread.title.clone()),
        Event::Moved(it) => (format!("made it {}", it.status), it.reason.clone()),
        Event::Declared(it) => (format!("described {}", it.0.artifact_id), none()),
        Event::Attached(it) => (format!("attached {}", it.0.artifact_id), none()),
        Event::Posted(it) => message(&it.envelope),
        Event::LeaseReceipt(it) => {
            (format!("notes {}'s lease as {}", it.worker_id, it.action), none())
        }
        Event::Proposal(it) => ("proposed a diagnosis".into(), it.diagnosis.likely_cause.clone()),
        Event::Verification(it) => (format!("verified diagnosis {}", it.diagnosis), none()),
        Event::Promotion(it) => (format!("asked for work in {}", it.workledger_project), none()),
        Event::Receipt(it) => (format!("made the work order {}", it.work_order), none()),
        Event::Failure(it) => ("made no work order".into(), it.reason.clone()),
        other => (format!("sent {}", other.kind()), none()),
    };
    let line = one_line(&format!("{seq} {} {by} {what}", at.whole_seconds()));
    format!("{line}\n{}", quoted(&words)).trim_end().into()
}

fn message(envelope: &Envelope) -> (String, String) {
    let (what, field) = match envelope.kind.as_str() {
        kind::TASK => ("offered a task", "task"),
        kind::ACCEPTED => ("took the task", ""),
        kind::PARTIAL => ("reported progress", "summary"),
        kind::FINAL => ("finished the task", "summary"),
        kind::QUESTION => ("asked", "question"),
        kind::ANSWER => ("answered", "answer"),
        kind::DIAGNOSIS => ("posted a diagnosis", "likely_cause"),
        kind::WORK_ORDER => ("posted a work order", "work_order_title"),
        other => return (format!("sent {other}"), cut(envelope.payload.text())),
    };
    let payload: Value = envelope.payload.parse().unwrap_or_default();
    let whole = if payload.is_null() { "" } else { envelope.payload.text() };
    (what.into(), cut(payload[field].as_str().unwrap_or(whole)))
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}… (--format json has the rest)", &text[..end]),
        None => text.into(),
    }
}

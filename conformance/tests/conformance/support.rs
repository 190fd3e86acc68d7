//! Changing JSON documents, and reading reports.

use hivebus_conformance::{Fixture, Report, Status};
use serde_json::Value;

/// The golden fixture with this file stem.
pub fn golden(stem: &str) -> &'static Fixture {
    Fixture::named(&format!("{stem}.json")).unwrap()
}

pub fn parsed(fixture: &Fixture) -> Value {
    serde_json::from_str(fixture.text()).unwrap()
}

/// The document with the value at `pointer` set, or removed for `None`.
pub fn changed(document: &Value, pointer: &str, value: Option<Value>) -> Value {
    let mut changed = document.clone();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (changed.pointer_mut(parent).unwrap(), value) {
        (Value::Object(fields), Some(value)) => drop(fields.insert(key.into(), value)),
        (Value::Object(fields), None) => drop(fields.remove(key).unwrap()),
        (Value::Array(items), Some(value)) => items[key.parse::<usize>().unwrap()] = value,
        (Value::Array(items), None) => drop(items.remove(key.parse().unwrap())),
        (other, _) => panic!("{parent} holds {other}"),
    }
    changed
}

/// The pointer to every field of every object within `value`.
pub fn pointers(value: &Value) -> Vec<String> {
    let below =
        |key: String, value| pointers(value).into_iter().map(move |it| format!("/{key}{it}"));
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| below(key.clone(), value).chain([format!("/{key}")]))
            .collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, value)| below(at.to_string(), value)).collect()
        }
        _ => Vec::new(),
    }
}

#[track_caller]
pub fn assert_case(report: &Report, name: &str, status: Status, words: &str) {
    let case = report.case(name).unwrap_or_else(|| panic!("no case {name} in\n{report}"));
    assert!(
        case.status == status && case.detail.contains(words),
        "want {status:?} {words:?}: {case}"
    );
}

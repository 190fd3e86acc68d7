//! Workledger's replies. Many of their shapes are unconfirmed, so each likely one is read.

use std::collections::BTreeMap;

use hivebus_contracts::ledger::{Cause, Note, Reference, WorkOrder};
use hivebus_protocol::Time;
use serde_json::Value;

use crate::Result;

/// The keys under which a list may be wrapped.
const LISTS: [&str; 10] =
    ["results", "items", "wos", "work_orders", "hits", "matches", "notes", "blobs", "keys", "data"];

/// A bare list, or one in an object. Go writes an empty list as `null`.
pub(super) fn list(reply: &Value) -> Result<&[Value]> {
    match LISTS.iter().find_map(|key| reply.get(key)).unwrap_or(reply) {
        Value::Array(items) => Ok(items),
        Value::Null => Ok(&[]),
        _ => Err(Cause::Refused.because("Workledger's reply holds no list that hivebus knows")),
    }
}

/// The object under one of these keys, or else the reply itself.
pub(super) fn inner<'a>(reply: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().filter_map(|key| reply.get(key)).find(|inner| inner.is_object()).unwrap_or(reply)
}

pub(super) fn bare_work_order(reply: &Value) -> &Value {
    inner(reply, &["wo", "work_order"])
}

/// A work order, if the reply has at least its number and title.
pub(super) fn work_order(reply: &Value, project: &str) -> Option<WorkOrder> {
    let order = bare_work_order(reply);
    let tags = match &order["tags"] {
        Value::String(joined) => {
            joined.split(',').filter_map(|tag| text(&tag.trim().into())).collect()
        }
        tags => tags.as_array().into_iter().flatten().filter_map(text).collect(),
    };
    Some(WorkOrder {
        project: text(&order["project"]).unwrap_or(project.into()),
        id: number(&order["wo_id"]).or(number(&order["id"]))?,
        rev: number(&order["rev"]).unwrap_or(0),
        title: text(&order["title"])?,
        status: text(&order["status"]).unwrap_or_default(),
        priority: text(&order["priority"]).unwrap_or_default(),
        tags,
        sections: entries(&order["sections"]),
        claimed_by: text(&order["claimed_by"]),
        lease_expires_at: time(&order["lease_expires_at"]),
        created_by: text(&order["created_by"]),
        created_at: time(&order["created_at"]),
        updated_at: time(&order["updated_at"]),
        idempotency_key: text(&order["idempotency_key"]),
        url: text(&order["url"]),
    })
}

pub(super) fn note(reply: &Value, on: &Reference) -> Note {
    let note = inner(reply, &["note"]);
    Note {
        project: on.project.clone(),
        work_order: on.id,
        id: number(&note["id"]).unwrap_or(0),
        content: text(&note["content"]).unwrap_or_default(),
        created_by: text(&note["created_by"]).or(text(&note["author"])),
        created_at: time(&note["created_at"]),
        idempotency_key: text(&note["idempotency_key"]),
    }
}

/// An object's entries that are not blank, each as text.
pub(super) fn entries(object: &Value) -> BTreeMap<String, String> {
    let entries = object.as_object().into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect()
}

/// A string that is not blank, or the JSON of anything else that is not null.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        other => Some(other.to_string()),
    }
}

fn number(value: &Value) -> Option<u64> {
    text(value)?.parse().ok().filter(|number| *number > 0)
}

/// Go writes a time that is not set as the year 1.
fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok().filter(|time| *time != Time::ZERO)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_of_work_orders_reads_the_same_in_each_likely_shape() {
        let bare = json!({ "id": 7, "title": "Cut short", "tags": ["a", "b"], "later": {} });
        let loose = json!({ "id": "7", "title": "Cut short", "tags": "a, b", "claimed_by": "",
                            "sections": null, "lease_expires_at": "0001-01-01T00:00:00Z" });
        let expected = WorkOrder {
            project: "reports".into(),
            id: 7,
            title: "Cut short".into(),
            tags: vec!["a".into(), "b".into()],
            ..WorkOrder::default()
        };
        for reply in [
            json!([bare]),
            json!({ "total": 1, "results": [{ "score": 0.9, "wo": bare }] }),
            json!({ "work_orders": [loose] }),
        ] {
            let found = work_order(&list(&reply).unwrap()[0], "reports");
            assert_eq!(found.as_ref(), Some(&expected), "{reply}");
        }
        assert!(list(&json!({ "results": null })).unwrap().is_empty());
        assert!(list(&json!({ "surprise": [] })).is_err());
    }

    #[test]
    fn a_work_order_needs_a_positive_number_and_a_title() {
        for reply in [json!({ "id": 0, "title": "x" }), json!({ "id": 3, "title": " " }), json!(3)]
        {
            assert_eq!(work_order(&reply, "reports"), None, "{reply}");
        }
    }

    #[test]
    fn any_work_order_or_note_that_is_read_has_no_blanks_and_reads_back() {
        let valid = [
            r#"[{"id":7,"title":"Cut","tags":"a, b","rev":2,"sections":{"why":"so"}}]"#,
            r#"{"results":[{"wo":{"wo_id":"7","title":"Cut","tags":["a"],"content":"hi",
            "author":"ann","created_at":"2027-01-04T09:30:00.5+01:00"}}]}"#,
        ];
        hivebus_mutants::mutants(&valid, |reply, _| {
            let reply = serde_json::from_slice(reply).unwrap_or(Value::Null);
            let Ok([item, ..]) = list(&reply) else { return false };
            let Some(order) = work_order(item, "reports") else { return false };
            assert!(order.id > 0);
            assert!(order.tags.iter().chain([&order.title]).all(|it| !it.trim().is_empty()));
            let on = Reference { project: order.project.clone(), id: order.id };
            let read = note(bare_work_order(item), &on);
            assert_eq!(note(&json!(read), &on), read);
            assert_eq!(work_order(&json!(order), "other"), Some(order));
            true
        });
    }
}

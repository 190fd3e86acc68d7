//! Each of v0's rules for an envelope, with v0's error text and in v0's order.

use hivebus_protocol::{Envelope, EnvelopeError, Json, limits};
use serde_json::{Value, json};

use crate::support::{envelope, key, patched};

/// A change that breaks one rule, and the error. Where two could apply, the earlier one wins.
const BROKEN: &str = r#"
{"message_id":" "} message_id is required
{"thread_id":"\t"} thread_id is required
{"from":null} from is required
{"type":"Query"} unsupported type "Query"
{"to":[],"recipient":" ","capability":" "} either to, recipient, scope, or capability is required
{"sent_at":"0001-01-01T00:00:00Z"} sent_at is required
{"idempotency_key":""} idempotency_key is required
{"trace":{"correlation_id":" "}} trace.correlation_id is required
{"trace":{"promotion_status":"won"}} unsupported trace.promotion_status "won"
{"security":{"scheme":""}} security.scheme is required
{"security":{"nonce":" "}} security.nonce is required
{"deadline":"2026-06-17T13:59:59.999999999+02:00"} deadline must be after sent_at
{"to":["a"," "]} to contains an empty recipient
{"to":["a"," a "]} duplicate recipient "a"
{"artifact_ids":[""]} artifact_ids contains an empty artifact id
{"artifact_ids":["x","y","x "]} duplicate artifact id "x"
{"visibility":"secret"} unsupported visibility "secret"
{"scope":" targeted"} unsupported scope " targeted"
{"reply_policy":"all"} unsupported reply_policy "all"
{"collection_policy":"last"} unsupported collection_policy "last"
{"scope":"broadcast"} to must be empty when scope is broadcast
{"scope":"broadcast","to":[],"recipient":"a"} recipient must be empty when scope is broadcast
{"scope":"targeted"} recipient is required when scope is targeted
{"scope":"targeted","recipient":"you "} recipient must not have leading or trailing whitespace when scope is targeted
{"scope":"targeted","recipient":"a","to":["a","b"]} to must contain exactly one recipient when scope is targeted
{"scope":"targeted","recipient":"a"} to recipient must match recipient when scope is targeted
{"reply_policy":"reply_to_target"} reply_target is required when reply_policy is reply_to_target
{"reply_target":"a"} reply_target is only allowed when reply_policy is reply_to_target
{"reply_policy":"collect"} collection_policy is required when reply_policy is collect
{"reply_policy":"collect","collection_policy":"none"} collection_policy is required when reply_policy is collect
{"collection_policy":"none"} collection_policy is only allowed when reply_policy is collect
{"visibility":"offband"} security.signed is required for offband envelopes
"#;

fn broken() -> Vec<(Value, &'static str)> {
    let rows = BROKEN.trim().lines().map(|row| row.rsplit_once("} ").unwrap());
    rows.map(|(change, error)| (format!("{change}}}").parse().unwrap(), error)).collect()
}

fn changed(original: &Envelope, change: &Value) -> Envelope {
    let text = patched(serde_json::to_value(original).unwrap(), change).to_string();
    Envelope::decode(&text).unwrap()
}

fn plain() -> Envelope {
    envelope(Json::of(&json!({})))
}

#[test]
fn each_broken_rule_gives_its_own_error() {
    for (change, want) in broken() {
        let got = changed(&plain(), &change).validate().map_err(|error| error.to_string());
        assert_eq!(got, Err(want.into()), "{change}");
    }
}

#[test]
fn of_several_broken_rules_the_earliest_is_reported() {
    let mut envelope = plain();
    // The rules up to the choices touch different fields, so their faults can be piled up.
    for (change, want) in broken()[..20].iter().rev() {
        envelope = changed(&envelope, change);
        if !want.starts_with("either") {
            assert_eq!(envelope.validate().unwrap_err().to_string(), *want);
        }
    }
}

#[test]
fn envelopes_at_the_edge_of_a_rule_pass() {
    for change in [
        json!({ "deadline": "2026-06-17T14:00:00+02:00" }),
        json!({ "to": [], "capability": "build" }),
        json!({ "to": [], "recipient": "you" }),
        json!({ "to": [], "scope": "broadcast" }),
        json!({ "to": [" you "], "scope": "targeted", "recipient": "you" }),
        json!({ "reply_policy": "reply_to_target", "reply_target": "them" }),
        json!({ "reply_policy": "collect", "collection_policy": "manual_review" }),
        json!({ "visibility": "offband", "security": { "signed": true } }),
        json!({ "type": "task.result.final", "payload": null }),
    ] {
        assert_eq!(changed(&plain(), &change).validate(), Ok(()), "{change}");
    }
}

#[test]
fn each_step_of_verifying_names_its_failure() {
    let (signed, key) = (plain().sign(&key()).unwrap(), key().public().verifier().unwrap());
    for (change, want) in [
        (json!({ "security": { "scheme": "rsa" } }), r#"security.scheme must be "ed25519""#),
        (json!({ "security": { "signed": false } }), "envelope is not signed"),
        (json!({ "security": { "signature": " " } }), "security.signature is required"),
        (json!({ "security": { "signature": "!" }, "from": "" }), "from is required"),
        (json!({ "security": { "signature": "!" } }), "must be base64 ed25519 bytes"),
        (json!({ "security": { "signature": "AAAA" } }), "64"),
        (json!({ "from": "you" }), "envelope signature is invalid"),
    ] {
        let got = changed(&signed, &change).verify(&key).unwrap_err().to_string();
        assert!(got.contains(want), "{change}: {got}");
    }
}

#[test]
fn a_payload_past_a_limit_is_not_signed() {
    let nested = |depth| envelope(Json::new("[".repeat(depth) + &"]".repeat(depth)).unwrap());
    assert!(nested(limits::JSON_DEPTH).sign(&key()).is_ok());
    assert!(matches!(nested(limits::JSON_DEPTH + 1).sign(&key()), Err(EnvelopeError::Invalid(_))));
    let long = envelope(Json::of(&"x".repeat(limits::ENVELOPE_BYTES)));
    assert!(matches!(long.sign(&key()), Err(EnvelopeError::TooLarge(_))));
}

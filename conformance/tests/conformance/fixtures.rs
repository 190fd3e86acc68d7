use std::fs;

use hivebus_conformance::Status::{Failed, Passed, Skipped};
use hivebus_conformance::{Error, Fixture, Report, SIGNING_VECTORS, fixtures};
use serde_json::{Value, json};

use crate::support::{assert_case, changed, golden, parsed, pointers};

const REGISTER: &str = "agents_sessions_register";
const INBOX: &str = "agents_sessions_inbox";
const SEND: &str = "agents_messages_send";
const SENT: &str = "agents_messages_send_response";
const RESOLVED: &str = "agents_messages_send_by_handle";
const RECORD: &str = "agents_messages_get";
const DELIVERED: &str = "agents_messages_deliver_response";
const EARLY: &str = "2001-01-01T00:00:00Z";

fn check(files: &[(&str, impl AsRef<[u8]>)]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(dir.path().join(name), content).unwrap();
    }
    fixtures(&dir).unwrap()
}

/// Each row sets a value in a golden fixture, or removes it for `null`, and names the complaint.
#[track_caller]
fn assert_faults(rows: &[(&str, &str, Value, &str)]) {
    for (stem, pointer, value, words) in rows {
        let (fixture, value) = (golden(stem), Some(value.clone()).filter(|it| !it.is_null()));
        let problems = fixture.problems(&changed(&parsed(fixture), pointer, value).to_string());
        assert!(problems.iter().any(|it| it.contains(words)), "{stem} {pointer}: {problems:?}");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_named_wherever_it_is() {
    for fixture in Fixture::all() {
        let golden = parsed(fixture);
        let opaque = |it: &String| fixture.file_name() == "envelope.json" && it.contains("payload");
        for pointer in pointers(&golden).into_iter().filter(|it| !opaque(it)) {
            let problems =
                fixture.problems(&changed(&golden, &pointer, Some(json!(2.5))).to_string());
            let field = pointer.rsplit('/').next().unwrap();
            assert_eq!(problems.len(), 1, "{fixture:?} {pointer}: {problems:?}");
            assert!(problems[0].contains(&format!("{field}: want ")), "{problems:?}");
        }
    }
}

#[test]
fn fields_must_be_known_present_and_well_formed() {
    assert_faults(&[
        (
            INBOX,
            "/messages/1/message/colour",
            json!(1),
            "messages[1].message.colour: unknown field",
        ),
        (REGISTER, "/Agent_ID", json!("a"), "Agent_ID: unknown field"),
        (REGISTER, "/agent_id", json!(" "), "not blank"),
        (
            REGISTER,
            "/delivery_mode",
            json!("pigeon"),
            r#"want "outbound_only" or "queued_delivery""#,
        ),
        (REGISTER, "/answer_public_key", json!("c2hvcnQ="), "size = 5, want 32"),
        (REGISTER, "/answer_public_key", json!("A".repeat(43)), "base64"),
        (REGISTER, "/roles", json!(["a", " a"]), "no repeated item"),
        (REGISTER, "/roles", json!(["a", ""]), "no blank item"),
        (REGISTER, "/roles", json!([]), "roles: must be left out when empty"),
        (REGISTER, "/handle", json!(""), "handle: must be left out when empty"),
        (REGISTER, "/lease_expires_at", json!("2027-02-30T10:00:00Z"), "RFC 3339"),
        ("agents_sessions_heartbeat", "/replaces_session_id", json!("s"), "not allowed"),
        (SEND, "/ttl_seconds", json!(0), "must be left out when empty"),
        (RESOLVED, "/delivered_at", Value::Null, "delivered_at: missing"),
        (
            RESOLVED,
            "/created_at",
            json!("2027-03-09T14:02:20.0Z"),
            r#"form "2027-03-09T14:02:20Z""#,
        ),
        (RESOLVED, "/created_at", json!("2027-03-09T15:02:20+01:00"), "14:02:20Z"),
        (SENT, "/receipt/target_agent_id", Value::Null, "receipt.target_agent_id: missing"),
        (SENT, "/receipt/expires_at", json!("2027-03-09T14:17:00.125Z"), "14:17:00Z"),
        (INBOX, "/session/handle", json!(" indexer"), "trimmed"),
        (INBOX, "/session/session_status", json!("offline"), r#"want "online""#),
        (INBOX, "/messages", Value::Null, "messages: missing"),
        (RECORD, "/events/0/sequence", json!(0), "from 1"),
    ]);
}

#[test]
fn rules_that_span_fields_are_kept() {
    let record = parsed(golden(INBOX))["messages"][0].clone();
    let second = parsed(golden(INBOX))["messages"][1].clone();
    let roster = parsed(golden("agents_sessions_roster"))["sessions"].clone();
    assert_faults(&[
        (REGISTER, "/replaces_session_id", json!("s"), "needs session_status replaced"),
        (INBOX, "/session/last_seen_at", json!(EARLY), "before registered_at"),
        (INBOX, "/session/participant_id", json!("other"), "for the session's participant"),
        (INBOX, "/messages/1", record.clone(), "listed twice"),
        (INBOX, "/messages/0", parsed(golden(RECORD)), "must be queued"),
        (INBOX, "/messages", json!([second, record]), "oldest message must come first"),
        (INBOX, "/messages", json!(vec![record; 33]), "at most 32"),
        ("agents_sessions_roster", "/sessions", json!([roster[1], roster[0]]), "in order"),
        (SEND, "/target_participant_id", json!(""), "target_participant_id is needed"),
        (RESOLVED, "/expires_at", json!(EARLY), "expires_at must be after"),
        (RESOLVED, "/state", json!("delivered"), "exactly when delivered"),
        (RESOLVED, "/state", json!("expired"), "exactly when expired"),
        (RESOLVED, "/target_agent_id", Value::Null, "needs target_agent_id"),
        (RESOLVED, "/resolution_mode", Value::Null, "must come together"),
        (RESOLVED, "/resolved_target_participant_id", json!("other"), "resolved participant"),
        (RESOLVED, "/ignored_target_participant_id", json!("lantern/indexer"), "ignored one"),
        (SENT, "/message/target_repository", json!("lantern"), "need target_handle"),
        (SENT, "/receipt/queue_position", Value::Null, "must be set if queued"),
        (SENT, "/receipt/target_participant_id", json!("other"), "agree on target"),
        (SENT, "/receipt/expires_at", json!(EARLY), "expiry in seconds"),
        (DELIVERED, "/receipt/target_session_id", Value::Null, "must be set if delivered"),
        (DELIVERED, "/receipt/target_session_id", json!("other"), "session that acknowledged"),
        (RECORD, "/channel", Value::Null, "exactly when the message names it"),
        (RECORD, "/events/1", Value::Null, "final state"),
        (RECORD, "/events/1/sequence", json!(1), "increasing"),
        (RECORD, "/events/1/message_id", json!("other"), "about this message"),
        (RECORD, "/events/1/expires_at", json!(EARLY), "zero time"),
        (RECORD, "/events/0/expires_at", json!(EARLY), "carry the message's expires_at"),
        ("channels_get", "/updated_at", json!(EARLY), "before created_at"),
    ]);
    let shut = r#"{"channel_id": "c", "display_name": "C", "restricted": true}"#;
    assert!(golden("channels_store").problems(shut)[0].contains("must allow"));
}

#[test]
fn envelopes_keep_to_the_exchange() {
    let (query, card, refusal) = ("envelope_query", "envelope_card", "envelope_refusal");
    assert_faults(&[
        (query, "/payload/executable", json!(false), "not allowed"),
        (query, "/payload/read_only", json!(false), "want true"),
        (query, "/message_id", json!("query-1"), "16 bytes in base64url"),
        (query, "/idempotency_key", json!("idem-1"), "idem- and the message_id"),
        (query, "/trace/correlation_id", json!("corr-1"), "token of thread_id"),
        (query, "/to", json!(["a", "b"]), "exactly one participant"),
        (query, "/scope", json!("targeted"), "recipient is required when scope is targeted"),
        (query, "/security/signature", json!("c2hvcnQ="), "want 64"),
        (card, "/deadline", json!(EARLY), "must equal deadline"),
        (card, "/sent_at", json!(EARLY), "must equal sent_at"),
        (card, "/payload/trust_class", json!("model_inferred"), "tool_asserted"),
        (card, "/payload/git_head_sha", json!("abc"), "head.full must equal"),
        (card, "/payload/head/short", json!("xyz"), "start with short"),
        (card, "/payload/repo_id", json!("/other"), "must equal repo_id"),
        (card, "/payload/git_dir_ino", json!(-1), "from 0"),
        (card, "/payload/project", json!("x".repeat(8192)), "at most 8192 bytes"),
        (refusal, "/payload/unsupported_query_class", json!("other"), "must be the question_type"),
        ("envelope", "/type", json!("build.finished"), "type: want"),
        ("envelope", "/deadline", json!(EARLY), "deadline must be after sent_at"),
    ]);
}

#[test]
fn spelling_counts() {
    for (stem, from, to, words) in [
        (SEND, "900", "900.0", "plain digits"),
        (SEND, "900", "9e2", "plain digits"),
        (SEND, "900", "-0", "plain digits"),
        (SEND, "900", "99999999999999999999", "plain digits"),
        (SEND, "900", r#"900, "ttl_seconds": 900"#, "written twice"),
        (SEND, "900", "900,", "line 9"),
        (SEND, "}", "} {}", "not one JSON document"),
        (REGISTER, "05:00Z", r"05:00\u005a", "RFC 3339"),
    ] {
        let problems = golden(stem).problems(&golden(stem).text().replace(from, to));
        assert!(problems.iter().any(|it| it.contains(words)), "{to}: {problems:?}");
    }
}

#[test]
fn what_the_contract_leaves_open_passes() {
    for (stem, pointer, value) in [
        (REGISTER, "/lease_expires_at", json!("2027-03-09T9:00:00,50+02:00")),
        (REGISTER, "/handle", json!(" padded ")),
        ("agents_messages_send_by_handle_request", "/target_participant_id", json!("")),
        ("envelope_card", "/payload/observation", json!("watched")),
        ("envelope", "/payload", json!(null)),
    ] {
        let document = changed(&parsed(golden(stem)), pointer, Some(value));
        assert_eq!(golden(stem).problems(&document.to_string()), [""; 0], "{stem} {pointer}");
    }
}

#[test]
fn envelopes_that_go_signed_pass() {
    let vectors: Value = serde_json::from_str(SIGNING_VECTORS).unwrap();
    for (name, stem) in [
        ("cli_query", "envelope_query"),
        ("repo_status_answer", "envelope_card"),
        ("refusal_answer", "envelope_refusal"),
        ("all_optional_targeted", "envelope"),
        ("all_optional_broadcast", "envelope"),
        ("payload_numbers", "envelope"),
        ("payload_escapes", "envelope"),
        ("time_offset", "envelope"),
    ] {
        let vector = vectors["envelopes"].as_array().unwrap().iter().find(|it| it["name"] == name);
        let problems = golden(stem).problems(vector.unwrap()["wire"].as_str().unwrap());
        assert_eq!(problems, [""; 0], "{name}");
    }
}

#[test]
fn a_signature_is_verified_when_its_key_is_known_and_skipped_when_not() {
    let (query, card) = (golden("envelope_query").text(), golden("envelope_card").text());
    let register = ("agents_sessions_register.json", golden(REGISTER).text());
    let report = check(&[("envelope_query.json", query), ("envelope_card.json", card)]);
    assert_case(&report, "envelope_query.json signature", Passed, "");
    assert_case(&report, "envelope_card.json signature", Skipped, "answer_public_key");

    let (query, card) = (query.replace("clean", "dirty"), card.replace("LAN-88", "LAN-89"));
    let report =
        check(&[("envelope_query.json", &*query), ("envelope_card.json", &card), register]);
    assert_case(&report, "envelope_query.json signature", Failed, "signature is invalid");
    assert_case(&report, "envelope_card.json signature", Failed, "signature is invalid");
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let saved =
        |it: &Fixture| (it.file_name(), format!("\u{feff}{}", it.text().replace('\n', "\r\n")));
    let clean: Vec<_> = Fixture::all().iter().map(|it| (it.file_name(), it.text())).collect();
    let report = check(&Fixture::all().iter().map(saved).collect::<Vec<_>>());
    assert!(report.is_success(), "{report}");
    assert_eq!(report, check(&clean));
}

#[test]
fn unknown_and_unreadable_files_fail_and_other_files_are_no_payloads() {
    let report = check(&[
        ("README.md", &b"notes"[..]),
        ("agents_messages_sent.json", b"{}"),
        ("HEALTHZ.JSON", br#"{"status": "ok"}"#),
        ("error.json", b"\xff\xfe{\0}\0"),
        ("healthz.json", b""),
    ]);
    assert_eq!((report.cases.len(), report.failed), (4, 4), "{report}");
    assert_case(&report, "agents_messages_sent.json", Failed, "no fixture has this name");
    assert_case(&report, "error.json", Failed, "UTF-8");
    assert_case(&report, "healthz.json", Failed, "not one JSON document");
}

#[test]
fn a_folder_with_nothing_to_check_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("README.md"), "notes").unwrap();
    assert!(matches!(fixtures(&dir), Err(Error::NoFixtures(_))));
    assert!(matches!(fixtures(dir.path().join("absent")), Err(Error::Read { .. })));
}

#[test]
fn a_report_reads_as_json_and_as_lines() {
    let report = check(&[
        ("error.json", r#"{"error": "x", "\u001b[2J": 1}"#),
        ("healthz.json", r#"{"status": "ok"}"#),
    ]);
    let cases = json!([
        {"name": "error.json", "status": "failed", "detail": "\u{1b}[2J: unknown field"},
        {"name": "healthz.json", "status": "passed"},
    ]);
    assert_eq!(json!(report), json!({"passed": 1, "failed": 1, "skipped": 0, "cases": cases}));
    let lines =
        "FAIL  error.json:  [2J: unknown field\nok    healthz.json\n1 passed, 1 failed, 0 skipped";
    assert_eq!(report.to_string(), lines);
}

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_conformance::Status::{Failed, Passed};
use hivebus_conformance::{Error, Report, SIGNING_VECTORS, vectors};
use hivebus_protocol::{Digest, Envelope, SecretKey};
use serde_json::{Value, json};

use crate::support::{assert_case, changed};

fn check(text: &str) -> Result<Report, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    vectors(&file)
}

fn shipped() -> Value {
    serde_json::from_str(SIGNING_VECTORS).unwrap()
}

fn check_list(list: &str, vectors: Value) -> Report {
    let mut file = json!({"format": shipped()["format"], "envelopes": [], "api_keys": []});
    file[list] = vectors;
    check(&file.to_string()).unwrap()
}

/// A different value of the same type, and where possible a plausible one.
fn tampered(field: &str, value: &Value) -> Value {
    match (field, value) {
        (_, Value::Bool(flag)) => json!(!flag),
        ("expect", _) => json!(if value == "valid" { "reject" } else { "valid" }),
        ("worker_route" | "operator_route", _) => json!(if value == "401" { "403" } else { "401" }),
        ("wire", Value::String(wire)) => json!(wire.replacen("ed25519", "ed25518", 1)),
        (_, Value::String(text)) => {
            let (start, end) = text.split_at(text.floor_char_boundary(10));
            let mut end = end.chars();
            json!(format!(
                "{start}{}{}",
                if end.next() == Some('a') { 'b' } else { 'a' },
                end.as_str()
            ))
        }
        _ => panic!("{field} holds {value}"),
    }
}

#[test]
fn the_shipped_vectors_pass_however_they_were_saved() {
    let report = check(SIGNING_VECTORS).unwrap();
    assert_eq!((report.passed, report.failed), (38, 0), "{report}");
    let windows = format!("\u{feff}{}", SIGNING_VECTORS.replace('\n', "\r\n"));
    assert_eq!(check(&windows).unwrap(), report);
}

#[test]
fn changing_or_removing_any_field_fails_any_vector() {
    let shipped = shipped();
    for list in ["envelopes", "api_keys"] {
        for vector in shipped[list].as_array().unwrap() {
            let mut broken = vec![changed(vector, "/surplus", Some(json!(1)))];
            for (field, value) in vector.as_object().unwrap().iter().filter(|it| it.0 != "note") {
                broken.push(changed(vector, &format!("/{field}"), None));
                if field != "name" && field != "now_unix" {
                    broken.push(changed(
                        vector,
                        &format!("/{field}"),
                        Some(tampered(field, value)),
                    ));
                }
            }
            for (index, vector) in broken.iter_mut().enumerate() {
                if let Some(name) = vector.get_mut("name") {
                    *name = json!(index.to_string());
                }
            }
            let report = check_list(list, json!(broken));
            assert_eq!(report.failed, broken.len(), "{}:\n{report}", vector["name"]);
        }
    }
}

#[test]
fn only_the_tampered_vector_fails_and_it_says_where() {
    let flipped = changed(&shipped(), "/envelopes/0/wire_is_canonical", Some(json!(false)));
    let late = changed(&flipped, "/api_keys/0/now_unix", Some(json!(4_102_444_800_u64)));
    let report = check(&late.to_string()).unwrap();
    assert_eq!((report.passed, report.failures().count()), (36, 2), "{report}");
    assert_case(
        &report,
        "envelopes.minimal_query",
        Failed,
        "wire_is_canonical is false, want true",
    );
    assert_case(&report, "api_keys.operator_valid", Failed, "want 401: the token has expired");
}

#[test]
fn a_repeated_name_or_a_stray_error_fails() {
    let first = &shipped()["envelopes"][0];
    let stray = changed(first, "/error", Some(json!("envelope signature is invalid")));
    let report = check_list("envelopes", json!([stray, first, 7]));
    assert_case(&report, "envelopes.minimal_query", Failed, "error must be left out");
    assert_case(&report, "envelopes[1]", Failed, "one of its own");
    assert_case(&report, "envelopes[2]", Failed, "expected an object");
}

#[test]
fn a_type_that_v0_does_not_know_is_rejected() {
    let mut vector = shipped()["envelopes"][0].clone();
    let mut envelope = Envelope::decode(vector["wire"].as_str().unwrap()).unwrap();
    envelope.kind = "build.finished".into();
    let signed = envelope.sign(&vector["seed"].as_str().unwrap().parse().unwrap()).unwrap();
    vector["wire"] = json!(signed.text().text());
    vector["signed_bytes"] = json!(signed.signed_bytes());
    vector["signed_sha256"] = json!(Digest::of(signed.signed_bytes().as_bytes()));
    vector["signature"] = json!(signed.security.signature);
    let report = check_list("envelopes", json!([vector]));
    assert_case(&report, "envelopes.minimal_query", Failed, r#"unsupported type "build.finished""#);
}

#[test]
fn claims_are_judged_as_v0_reads_them() {
    let key = SecretKey::generate();
    for (claims, outcome) in [
        (r#"{"SUB":"a","role":"admin","role":"operator","exp":101,"exp":null}"#, "allow"),
        (r#"{"sub":"a","role":"operator","exp":101,"nbf":100}"#, "allow"),
        (r#"{"sub":" ","role":"operator","exp":101}"#, "401"),
        (r#"{"sub":"a","role":"operator","exp":101.0}"#, "401"),
        (r#"{"sub":"a","role":"operator","exp":101,"kid":7}"#, "401"),
        ("[]", "401"),
    ] {
        let signature = URL_SAFE_NO_PAD.encode(key.sign_bytes(claims.as_bytes()).as_bytes());
        let vector = json!({
            "name": claims, "seed": key.reveal(), "public_key": key.public(),
            "token": format!("hbk1.{}.{signature}", URL_SAFE_NO_PAD.encode(claims)),
            "signed_bytes": claims, "signature": signature,
            "now_unix": 100, "worker_route": outcome, "operator_route": outcome,
        });
        assert_case(
            &check_list("api_keys", json!([vector])),
            &format!("api_keys.{claims}"),
            Passed,
            "",
        );
    }
}

#[test]
fn a_file_that_holds_no_vectors_is_an_error() {
    let other_format = changed(&shipped(), "/format", Some(json!("hivebus-signing-vectors/2")));
    let misspelt = changed(&shipped(), "/api_key", Some(json!([])));
    let empty = json!({"format": shipped()["format"], "envelopes": [], "api_keys": []});
    for text in [other_format.to_string(), misspelt.to_string(), empty.to_string(), String::new()] {
        assert!(matches!(check(&text), Err(Error::NotVectors { .. })));
    }
    let dir = tempfile::tempdir().unwrap();
    assert!(matches!(vectors(&dir), Err(Error::Read { .. })));
}

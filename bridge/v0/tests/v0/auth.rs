//! Token files, API keys and minted tokens.

use hivebus_protocol::{Digest, Time};
use hivebus_v0::{Auth, AuthSources, Minted, Role};
use serde_json::Value;

use crate::support::*;

const VECTORS: &str = include_str!("../../../../bus/protocol/tests/signing-vectors.json");

/// What a worker route and an operator route say to this token.
async fn access(fixture: &Fixture, token: &str) -> [u16; 2] {
    let http = fixture.holder(token);
    [http.get(ROSTER).await.status, http.send("m1", "me", "you", "hi").await.status]
}

#[tokio::test]
async fn api_keys_follow_the_vectors() {
    let vectors: Value = serde_json::from_str(VECTORS).unwrap();
    let vectors = vectors["api_keys"].as_array().unwrap();
    assert_eq!(vectors.len(), 8);
    for vector in vectors {
        let text = |field: &str| vector[field].as_str().unwrap();
        let fixture = Fixture::with(Auth::api_keys(text("public_key")).unwrap()).await;
        let now = Time::from_micros(vector["now_unix"].as_i64().unwrap() * 1_000_000);
        fixture.set_time(&now.to_string());
        let got = access(&fixture, text("token")).await;
        let got = got.map(|status| if status < 300 { "allow".into() } else { status.to_string() });
        assert_eq!(got, [text("worker_route"), text("operator_route")], "{}", text("name"));

        let url_safe = text("public_key").replace('/', "_").replace('=', "\n");
        assert!(Auth::api_keys(&url_safe).is_ok());
    }
}

#[tokio::test]
async fn a_token_file_reads_the_same_however_it_was_saved() {
    let [worker, operator, api] = ["w", "o", "hbk1.a.b"].map(|token| Digest::of(token.as_bytes()));
    let clean = format!(
        r##"[
{{"id": "a \"#1\" //", "key_hash": "{worker}", "role": "operator"}},
{{"id": "w", "key_hash": "{worker}", "role": "worker", "note": "http://x/#y"}},
{{"id": "o", "key_hash": "{operator}", "role": "operator"}},
{{"id": "k", "key_hash": "{api}", "role": "operator"}}
]"##
    );
    let untidy = format!("\u{feff}# \"tokens\n\n{}", clean.replace(",\n", ", // next\n\n  # ]\n"));
    for text in [clean, untidy.replace('\n', "\r\n")] {
        let dir = tempfile::tempdir().unwrap();
        let tokens_file = Some(dir.path().join("tokens.json"));
        std::fs::write(tokens_file.as_ref().unwrap(), text).unwrap();
        let sources = AuthSources { tokens_file, ..AuthSources::default() };
        let fixture = Fixture::with(Auth::configure(sources, &database(&dir)).unwrap()).await;
        assert_eq!(access(&fixture, "w").await, [200, 403]);
        assert_eq!(access(&fixture, "o").await, [200, 201]);
        assert_eq!(access(&fixture, "hbk1.a.b").await, [401, 401]);
    }
}

#[tokio::test]
async fn a_token_is_checked_before_the_body() {
    let fixture = Fixture::with(tokens()).await;
    for (http, status, error) in [
        (fixture.anyone(), 401, "missing or invalid Authorization header"),
        (fixture.anyone().header("authorization", "bearer ops"), 401, "missing or invalid"),
        (fixture.holder("guess"), 401, "invalid bearer token"),
        (fixture.holder("ann"), 403, "role \"worker\" cannot access this endpoint"),
    ] {
        http.request("POST", SEND, "{").await.fails(status, error);
    }
    fixture.anyone().get("/healthz").await.ok();
}

#[test]
fn start_up_errors_are_v0s() {
    let dir = tempfile::tempdir().unwrap();
    let json = |text: &str| AuthSources { tokens_json: Some(text.into()), ..Default::default() };
    let key = |text: &str| AuthSources { api_verify_key: Some(text.into()), ..Default::default() };
    let absent = Some(dir.path().join("absent"));
    for (sources, error) in [
        (
            AuthSources { tokens_file: absent.clone(), ..json("[]") },
            "configure auth from exactly one",
        ),
        (AuthSources { disabled: true, ..json("[]") }, "cannot combine --auth-disabled with token"),
        (AuthSources { tokens_file_variable: absent, ..json("") }, "read token file: "),
        (json("{"), "parse token store: "),
        (json("[{}]"), "token entry 0 is missing id"),
        (json(r#"[{"id":"a"}]"#), r#"token entry "a" is missing key_hash"#),
        (
            json(r#"[{"id":"a","key_hash":"0","role":"x"}]"#),
            r#"token entry "a" has unsupported role "x""#,
        ),
        (key("!"), "api verify key must be base64 encoded"),
        (key("AAAA"), "api verify key must decode to 32 bytes"),
    ] {
        let got = Auth::configure(sources, &database(&dir)).unwrap_err().to_string();
        assert!(got.starts_with(error), "{got}");
    }
    let disabled = AuthSources { disabled: true, ..json("") };
    assert!(Auth::configure(disabled, &database(&dir)).unwrap().is_disabled());
}

#[tokio::test]
async fn minted_tokens_take_effect_at_once_and_are_stored_as_hashes() {
    let dir = tempfile::tempdir().unwrap();
    let (minted, file) = (Minted::beside(&database(&dir)), dir.path().join("bus.tokens.json"));
    let auth = Auth::configure(AuthSources::default(), &database(&dir)).unwrap();
    let fixture = Fixture::start(dir, auth, |_, _| {}).await;
    assert_eq!(access(&fixture, "").await, [401, 401]);

    let worker = minted.create("laptop", Role::Worker).unwrap();
    let mut operator = minted.create("ci", Role::Operator).unwrap();
    assert!(minted.create("ci", Role::Worker).unwrap_err().to_string().contains("exists"));
    assert!(!std::fs::read_to_string(&file).unwrap().contains(&worker));
    assert_eq!(access(&fixture, &worker).await, [200, 403]);
    fixture.holder(&operator).register("s1", "ci/job").await.ok();
    for _ in 0..3 {
        minted.revoke("ci").unwrap();
        let revoked =
            std::mem::replace(&mut operator, minted.create("ci", Role::Operator).unwrap());
        assert_eq!(access(&fixture, &revoked).await, [401, 401]);
        fixture.holder(&operator).inbox("s1").await.ok();
    }
    let listed: Vec<_> = minted.list().unwrap().into_iter().map(|one| (one.id, one.role)).collect();
    assert_eq!(listed, [("laptop".into(), Role::Worker), ("ci".into(), Role::Operator)]);
    assert!(minted.revoke("other").unwrap_err().to_string().contains("hivebus token list"));

    std::fs::write(&file, "[").unwrap();
    assert_eq!(access(&fixture, &worker).await, [401, 401]);
}

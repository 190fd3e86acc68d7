//! Requests from browsers, and requests that are malformed, too large or too slow.

use std::time::Duration;

use hivebus_v0::Auth;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn a_browsers_cross_site_or_rebound_request_is_refused() {
    let fixture = Fixture::open().await;
    let (http, port) = (fixture.anyone(), fixture.address.port());
    http.register("s1", "you").await.ok();
    let with = |name, value: &str| http.clone().header(name, value);
    let rebound = format!("evil.test:{port}");
    for (page, cause) in [
        (with("origin", "https://evil.test"), "cross-site"),
        (with("origin", "null"), "cross-site"),
        (with("origin", "http://127.0.0.1:1"), "cross-site"),
        (with("sec-fetch-site", "cross-site"), "cross-site"),
        (with("host", &rebound).header("origin", &format!("http://{rebound}")), "Host"),
        (with("host", "localhost.evil.test"), "Host"),
        (with("host", "127.0.0.1.evil.test"), "Host"),
    ] {
        page.send("m1", "me", "you", "obey").await.fails(403, cause);
        page.inbox("s1").await.fails(403, cause);
        page.get("/v0/stream").await.fails(403, cause);
    }
    for host in [format!("localhost:{port}"), format!("[::1]:{port}"), "127.0.0.1".into()] {
        assert!(with("host", &host).bodies("s1").await.is_empty());
    }

    let guarded = Fixture::with(tokens()).await;
    guarded.holder("ann").header("host", "bus.example.test").get(ROSTER).await.ok();
    guarded
        .holder("ann")
        .header("origin", "https://evil.test")
        .get(ROSTER)
        .await
        .fails(403, "Origin");
}

#[tokio::test]
async fn a_body_that_does_not_decode_gets_400_and_the_cause() {
    let fixture = Fixture::open().await;
    let deep = format!(r#"{{"body":{}"#, "[".repeat(100_000));
    for route in [REGISTER, HEARTBEAT, SEND, CHANNELS, "/v0/agents/messages/m1/deliver"] {
        for (body, cause) in [
            ("", "EOF"),
            ("{", "unexpected EOF"),
            ("{]", "invalid json"),
            ("\u{feff}{}", "invalid json"),
            ("[]", "single json object"),
            ("{} {}", "single json object"),
            ("null", "is required"),
            (r#"{"extra":1}"#, r#"json: unknown field "extra""#),
            (r#"{"\u":"\"#, "invalid json"),
            (&deep, "nests too deeply"),
        ] {
            fixture.anyone().request("POST", route, body.to_owned()).await.fails(400, cause);
        }
    }
    fixture.anyone().inbox("%ff").await.fails(400, "UTF-8");
    fixture.anyone().inbox("%20").await.fails(400, "session_id is required");
}

#[tokio::test]
async fn a_field_that_is_wrong_gets_400_and_the_cause() {
    let fixture = Fixture::open().await;
    let (http, long) = (fixture.anyone(), "x".repeat(20_000));
    for (change, cause) in [
        (json!({ "agent_id": " " }), "agent_id is required"),
        (json!({ "roles": "x" }), "roles: invalid type"),
        (json!({ "delivery_mode": "x" }), r#"unsupported delivery_mode "x""#),
        (json!({ "lease_expires_at": "soon" }), "lease_expires_at must be RFC3339"),
        (json!({ "answer_public_key": "!" }), "answer_public_key must be base64 ed25519"),
        (json!({ "answer_public_key": "AAAA" }), "answer_public_key size = 3, want 32"),
        (json!({ "capabilities": [null] }), "capabilities contains an empty capability"),
        (json!({ "roles": ["a", " a"] }), r#"duplicate role "a""#),
        (json!({ "replaces_session_id": "s0" }), "requires session_status replaced"),
        (json!({ "participant_id": long }), "participant_id must be at most 128 bytes"),
        (json!({ "host_alias": long }), "a session must be at most"),
    ] {
        http.post(REGISTER, &with(session("s1", "me"), change)).await.fails(400, cause);
    }
    for (change, cause) in [
        (json!({ "body": "\n" }), "body is required"),
        (json!({ "ttl_seconds": 1.0 }), "ttl_seconds: invalid type"),
        (json!({ "message_id": long }), "message_id must be at most 256 bytes"),
        (json!({ "target_participant_id": "bus" }), "the bus has no mailbox"),
    ] {
        http.post(SEND, &with(message("m1", "me", "you", "hi"), change)).await.fails(400, cause);
    }
}

#[tokio::test]
async fn what_go_reads_leniently_is_read_alike() {
    let fixture = Fixture::open().await;
    let body = br#"{"MESSAGE_ID":"m1","sender_session_id":"s","sender_participant_id":"x",
        "sender_participant_id":"me","target_participant_id":"you","channel_id":null,
        "ttl_seconds":9223372036854775807,"body":"\ud83d\ude00 \ud83d \\ud83d "#;
    let sent = fixture.anyone().request("POST", SEND, [body, &b"\xff\"}"[..]].concat()).await.ok();
    assert_eq!(sent["message"]["sender_participant_id"], "me");
    assert_eq!(sent["message"]["body"], "\u{1f600} \u{fffd} \\ud83d \u{fffd}");
    assert_eq!(sent["message"]["expires_at"], "9999-12-31T23:59:59Z");
    fixture.finish().await;
}

#[tokio::test]
async fn an_oversized_request_is_refused_even_to_a_caller_that_writes_it_all_first() {
    let fixture = Fixture::open().await;
    let body = "x".repeat((1 << 20) + 1);
    fixture.anyone().send("m1", "me", "you", &body).await.fails(413, "body must be at most");

    let start = format!("POST {SEND} HTTP/1.1\r\nhost: localhost\r\n");
    let chunks = format!("{:x}\r\n{body}\r\n", body.len()).repeat(3);
    for (request, status) in [
        (format!("{start}content-length: 1000000000000\r\n\r\n{}", body.repeat(8)), "413"),
        (format!("{start}transfer-encoding: chunked\r\n\r\n{chunks}"), "413"),
        (format!("{start}cookie: {body}\r\n\r\n"), "431"),
        ("not http\r\n\r\n".into(), "400"),
    ] {
        let mut stream = TcpStream::connect(fixture.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        soon(stream.read_to_string(&mut response)).await.unwrap();
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
}

#[tokio::test]
async fn a_dribbled_request_gets_408() {
    let fixture = Fixture::start(tempfile::tempdir().unwrap(), Auth::disabled(), |_, door| {
        door.request_time = Duration::from_millis(300);
    })
    .await;
    let post = format!("POST {SEND} HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9999\r\n\r\n");
    for (start, cause) in [("GET /healthz HTTP/1.1\r\nslow: ", "headers"), (&post, "body")] {
        let (mut reader, mut writer) =
            TcpStream::connect(fixture.address).await.unwrap().into_split();
        writer.write_all(start.as_bytes()).await.unwrap();
        let dribbling = tokio::spawn(async move {
            let mut beat = tokio::time::interval(Duration::from_millis(20));
            while writer.write_all(b" ").await.is_ok() {
                beat.tick().await;
            }
        });
        let mut response = Vec::new();
        _ = soon(reader.read_to_end(&mut response)).await;
        dribbling.abort();
        let response = String::from_utf8(response).unwrap();
        assert!(response.starts_with("HTTP/1.1 408"), "{response}");
        assert!(response.contains(&format!("request {cause} came too slowly")), "{response}");
    }
}

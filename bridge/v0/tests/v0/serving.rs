//! Listeners, their limits and their drain, and what a monitor sees.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hivebus_client::Identity;
use hivebus_server::Config;
use hivebus_v0::{Auth, Options, ServeError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use crate::support::*;

async fn tuned(tune: impl Fn(&mut Config, &mut Options)) -> Fixture {
    Fixture::start(tempfile::tempdir().unwrap(), Auth::disabled(), tune).await
}

#[tokio::test]
async fn unknown_paths_and_methods_get_gos_plain_text() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    for path in ["/nothing", "/healthz/", "/metrics"] {
        let reply = http.get(path).await;
        assert_eq!((reply.status, &*reply.text), (404, "404 page not found\n"));
    }
    let reply = http.get(REGISTER).await;
    assert_eq!((reply.status, &*reply.text), (405, "Method Not Allowed\n"));
    assert_eq!(reply.headers["allow"], "POST");
    assert_eq!(http.request("HEAD", "/healthz", "").await.status, 200);
}

#[tokio::test]
async fn health_fails_whenever_mail_cannot_be_stored() {
    let full = tuned(|bus, _| bus.disk_reserve = u64::MAX).await;
    full.anyone().get("/healthz").await.fails(500, "cannot store mail");

    let fixture = Fixture::open().await;
    assert_eq!(fixture.anyone().get("/healthz").await.text, "{\n  \"status\": \"ok\"\n}\n");
    let db = rusqlite::Connection::open(database(&fixture.dir)).unwrap();
    let fail = "CREATE TRIGGER fail BEFORE INSERT ON notes BEGIN SELECT raise(FAIL, 'no'); END";
    db.execute_batch(fail).unwrap();
    fixture.anyone().get("/healthz").await.fails(500, "cannot store mail");
    db.execute_batch("DROP TRIGGER fail").unwrap();
    fixture.anyone().get("/healthz").await.ok();
}

#[tokio::test]
async fn a_full_mailbox_or_a_fast_sender_gets_429() {
    let fixture =
        tuned(|bus, _| (bus.mailbox_size, bus.sends_per_second) = (1, 1.try_into().unwrap())).await;
    let http = fixture.anyone();
    fixture.set_time("2100-01-01T00:00:00Z");
    for number in (0..10).map(|number| number.to_string()) {
        http.send(&number, "me", &number, "hi").await.ok();
    }
    http.send("m1", "other", "0", "hi").await.fails(429, "unread messages");
    let hurried = http.send("m1", "me", "you", "hi").await;
    hurried.fails(429, "messages a second");
    assert_eq!(hurried.headers["retry-after"], "1");
}

#[tokio::test]
async fn metrics_count_requests_by_route() {
    let fixture = tuned(|_, door| door.metrics = true).await;
    let http = fixture.anyone();
    http.register("s1", "me").await.ok();
    tokio::join!(http.inbox("a"), http.inbox("b"));
    let text = http.get("/metrics").await.text;
    let inbox = r#"route="/v0/agents/sessions/{id}/inbox""#;
    for line in [
        format!(r#"hivebus_http_requests_total{{{inbox},status="404"}} 2"#),
        format!(r#"hivebus_http_request_duration_seconds_bucket{{{inbox},le="+Inf"}} 2"#),
        "hivebus_v0_live_sessions 1".into(),
    ] {
        assert!(text.lines().any(|one| one == line), "{line} in {text}");
    }
}

#[tokio::test]
async fn the_openapi_document_describes_the_routes_that_exist() {
    let fixture = Fixture::with(tokens()).await;
    let reply = fixture.anyone().get("/openapi.json").await;
    for reference in reply.text.split("\"$ref\": \"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(reply.json.pointer(pointer).is_some(), "{pointer}");
    }
    let required = &reply.json["components"]["schemas"]["Outgoing"]["required"];
    assert_eq!(
        strings(required, ""),
        ["message_id", "sender_session_id", "sender_participant_id", "body"]
    );
    let paths = reply.json["paths"].as_object().unwrap();
    assert!(paths.contains_key(SEND));
    for (path, methods) in paths {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        let path = path.replace("{id}", "x").replace("{capability}", "y");
        let status = fixture.anyone().request(&method.to_uppercase(), &path, "").await.status;
        assert_eq!(status, if operation["security"].is_null() { 200 } else { 401 }, "{path}");
    }
}

#[tokio::test]
async fn with_auth_disabled_only_this_machine_is_served() {
    let fixture = Fixture::open().await;
    let everywhere = TcpListener::bind("0.0.0.0:0").await.unwrap();
    assert!(matches!(fixture.door.serve(everywhere), Err(ServeError::NotLoopback(_))));

    let peer = ConnectInfo("192.0.2.1:1".parse::<SocketAddr>().unwrap());
    let (listener, address) = listen().await;
    let app: Router = fixture.door.router().layer(Extension(peer));
    tokio::spawn(axum::serve(listener, app).into_future());
    Caller::to(address).get(ROSTER).await.fails(403, "only its own machine");

    let path = fixture.dir.path().join("http.sock");
    fixture.door.serve(UnixListener::bind(&path).unwrap()).unwrap();
    let (caller, socket) = (fixture.anyone().header("host", "unix"), UnixStream::connect(&path));
    caller.request_on(socket.await.unwrap(), "GET", ROSTER, Body::empty()).await.ok();
}

#[tokio::test]
async fn streams_count_against_the_limit_on_connections() {
    let fixture = tuned(|_, door| door.connections = 1).await;
    let client = connect(fixture.address, Identity::generate("me")).await;
    fixture.anyone().get("/healthz").await.fails(503, "HTTP connections");
    drop(client);
    until(async || fixture.anyone().get("/healthz").await.status == 200).await;
}

/// A registration that the door has begun to handle, and the body that it waits for.
async fn begun(fixture: &Fixture) -> (TcpStream, String) {
    let body = session("s1", "me").to_string();
    let mut stream = TcpStream::connect(fixture.address).await.unwrap();
    let length = body.len();
    let head = format!(
        "POST {REGISTER} HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
    (stream, body)
}

#[tokio::test]
async fn a_drain_finishes_requests_in_hand_and_cuts_off_those_that_outlast_it() {
    let fixture = Fixture::open().await;
    let _idle = TcpStream::connect(fixture.address).await.unwrap();
    let (mut stream, body) = begun(&fixture).await;
    fixture.door.close();
    let mut response = String::new();
    stream.write_all(body.as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 201"), "{response}");
    fixture.finish().await;

    let fixture = tuned(|_, door| door.drain_time = Duration::ZERO).await;
    let _stalled = begun(&fixture).await;
    assert!(matches!(fixture.serving.drain().await, Err(ServeError::Unfinished(1))));
}

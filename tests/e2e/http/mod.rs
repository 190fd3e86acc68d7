//! The v0 flags and routes, as the Go hivebus's users call them.

mod conformance;
mod habits;
mod scripts;
mod serving;
mod tokens;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::world::{Running, World};

/// Starts `serve` on a free port, and returns it with its URL.
pub fn serve(world: &World, flags: &str) -> (Running, String) {
    listening(world.spawn(&format!("serve --listen 127.0.0.1:0 {flags}")))
}

/// Waits until a bus listens, and returns it with its URL.
pub fn listening(bus: Running) -> (Running, String) {
    let url = bus.line().trim_end().replace("hivebus listening on ", "http://");
    (bus, url)
}

/// One request, as curl would make it. An empty body makes it a GET.
pub fn call(url: &str, path: &str, token: &str, body: &str) -> (u16, Value) {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let method = if body.is_empty() { "GET" } else { "POST" };
    let headers = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
    write!(stream, "{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    (status, serde_json::from_str(body).unwrap_or_else(|_| body.into()))
}

fn register(url: &str, token: &str, session: &str, name: &str) {
    let registration = serde_json::json!({
        "agent_id": name, "installation_id": "local", "session_id": session,
        "participant_id": name, "delivery_mode": "queued_delivery", "session_status": "online",
        "lease_expires_at": "2200-01-01T00:00:00Z",
    });
    let (status, body) =
        call(url, "/v0/agents/sessions/register", token, &registration.to_string());
    assert_eq!(status, 201, "{body}");
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

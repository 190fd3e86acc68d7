//! Each HTTP route over one kept-alive connection, and delivery to a waiting long poll.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hivebus_client::now;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::Bench;
use crate::bus::Bus;
use crate::process::Process;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{PATIENCE, Samples, runtime};

const INBOX: &str = "/v0/agents/sessions/{id}/inbox";
const SEND: &str = "POST /v0/agents/messages/send";
const DELIVER: &str = "POST /v0/agents/messages/{id}/deliver";

/// The id of the one session, and of its participant.
const READER: &str = "reader";

struct Connection {
    sender: SendRequest<String>,
    address: String,
    /// By route, in the order of first use.
    times: Vec<(String, Samples)>,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let bus = Bus::new(bench, "bus")?;
    let mut server =
        Process::start(&mut bus.command("serve --auth-disabled --listen 127.0.0.1:0"))?;
    let line = server.line_with("hivebus listening on")?;
    let address = line.split_whitespace().last().unwrap_or_default();
    let count = bench.size(500, 10);
    let times = runtime()?.block_on(async {
        let (mut http, mut poller) = tokio::try_join!(connect(address), connect(address))?;
        for n in 0..count / 10 + count {
            if n == count / 10 {
                http.times.clear();
            }
            visit_routes(&mut http, &format!("message-{n}")).await?;
        }
        let (mut times, mut polls) = (std::mem::take(&mut http.times), Samples::default());
        for n in 0..count {
            polls.push(long_poll(&mut http, &mut poller, &format!("polled-{n}")).await?);
        }
        times.push(("HTTP send until a waiting long poll returns".into(), polls));
        anyhow::Ok(times)
    })?;
    let row = |(work, samples): (String, Samples)| {
        Row::alone(work, Figure(samples.median(), Unit::Seconds), Goal::None)
    };
    Ok(times.into_iter().map(row).collect())
}

/// Calls every route once, following one message from sending to acknowledgement.
async fn visit_routes(http: &mut Connection, id: &str) -> Result<()> {
    let session = json!({
        "agent_id": READER, "installation_id": "bench", "session_id": READER,
        "participant_id": READER, "delivery_mode": "queued_delivery", "session_status": "online",
        "lease_expires_at": now() + Duration::from_secs(600),
    });
    let channel = json!({ "channel_id": "team", "display_name": id });
    let (inbox, none) = (format!("GET {INBOX}"), Value::Null);
    let calls = [
        ("GET /healthz", "", &none, "/status", "ok"),
        ("POST /v0/agents/sessions/register", "", &session, "/status", "registered"),
        ("POST /v0/agents/sessions/heartbeat", "", &session, "/status", "heartbeat"),
        ("GET /v0/agents/sessions", "", &none, "/sessions/0/session_id", READER),
        (SEND, "", &message(id), "/status", "queued"),
        (&inbox, READER, &none, "/messages/0/message/message_id", id),
        (DELIVER, id, &json!({ "session_id": READER }), "/status", "delivered"),
        ("GET /v0/agents/messages/{id}", id, &none, "/message/state", "delivered"),
        ("POST /v0/channels", "", &channel, "/status", "stored"),
        ("GET /v0/channels/{id}", "team", &none, "/display_name", id),
    ];
    for (route, id, body, pointer, expected) in calls {
        http.call(route, id, body, (pointer, expected)).await?;
    }
    Ok(())
}

async fn long_poll(http: &mut Connection, poller: &mut Connection, id: &str) -> Result<Duration> {
    let (route, message) = (format!("GET {INBOX}?wait=10s"), message(id));
    let poll = poller.call(&route, READER, &Value::Null, ("/messages/0/message/message_id", id));
    let send = async {
        // Time for the poll to find the inbox empty and start waiting.
        sleep(Duration::from_millis(3)).await;
        http.call(SEND, "", &message, ("/status", "queued")).await
    };
    let ([_, arrived], [sent, _]) = tokio::try_join!(poll, send)?;
    http.call(DELIVER, id, &json!({ "session_id": READER }), ("/status", "delivered")).await?;
    Ok(arrived - sent)
}

fn message(id: &str) -> Value {
    json!({
        "message_id": id, "sender_session_id": "writer", "sender_participant_id": "writer",
        "target_participant_id": READER, "body": "all green ".repeat(70),
    })
}

async fn connect(address: &str) -> Result<Connection> {
    let stream = TcpStream::connect(address).await.with_context(|| address.to_owned())?;
    stream.set_nodelay(true)?;
    let (sender, driver) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(Connection { sender, address: address.into(), times: Vec::new() })
}

impl Connection {
    /// Calls `METHOD PATH`, checks one value in the response, and returns when it began and ended.
    async fn call(
        &mut self,
        route: &str,
        id: &str,
        body: &Value,
        (pointer, expected): (&str, &str),
    ) -> Result<[Instant; 2]> {
        let (method, path) = route.split_once(' ').context("a route needs a method")?;
        let request = Request::builder().method(method).uri(path.replace("{id}", id));
        let request = request.header("host", &self.address);
        let request = match body {
            Value::Null => request.body(String::new())?,
            body => request.header("content-type", "application/json").body(body.to_string())?,
        };
        self.sender.ready().await?;
        let start = Instant::now();
        let (head, body) =
            timeout(PATIENCE, self.sender.send_request(request)).await??.into_parts();
        let body = body.collect().await?.to_bytes();
        let end = Instant::now();

        let body: Value = serde_json::from_slice(&body).with_context(|| route.to_owned())?;
        let right = body.pointer(pointer).is_some_and(|value| value == expected);
        ensure!(head.status.is_success() && right, "{route}: {}: {body}", head.status);
        let work = format!("`{route}`");
        let known = self.times.iter().position(|(known, _)| *known == work);
        let place = known.unwrap_or_else(|| {
            self.times.push((work, Samples::default()));
            self.times.len() - 1
        });
        self.times[place].1.push(end - start);
        Ok([start, end])
    }
}

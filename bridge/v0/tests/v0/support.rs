//! A bus behind its door, and a bare HTTP caller.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, Request};
use hivebus_client::{Asked, Client, Identity, Question, Response, Stream, Transport};
use hivebus_protocol::audit::Report;
use hivebus_protocol::{Digest, Time, Verified};
use hivebus_server::{Bus, Clock, Config, audit};
use hivebus_v0::{Auth, Http, HttpDoor, Options, Serving, Settings};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

pub const REGISTER: &str = "/v0/agents/sessions/register";
pub const HEARTBEAT: &str = "/v0/agents/sessions/heartbeat";
pub const SEND: &str = "/v0/agents/messages/send";
pub const ROSTER: &str = "/v0/agents/sessions";
pub const CHANNELS: &str = "/v0/channels";

pub struct Fixture {
    pub dir: TempDir,
    pub bus: Bus,
    pub door: HttpDoor,
    pub serving: Serving,
    pub address: SocketAddr,
    time: Arc<Mutex<Option<Time>>>,
}

#[derive(Clone)]
pub struct Caller {
    address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Fixture {
    pub async fn open() -> Self {
        Self::with(Auth::disabled()).await
    }

    pub async fn with(auth: Auth) -> Self {
        Self::start(tempfile::tempdir().unwrap(), auth, |_, _| {}).await
    }

    pub async fn start(dir: TempDir, auth: Auth, tune: impl Fn(&mut Config, &mut Options)) -> Self {
        let (mut config, mut options) = (Config::new(database(&dir)), Options::default());
        let time = Arc::new(Mutex::new(None));
        let set = time.clone();
        config.clock = Clock::new(move || set.lock().unwrap().unwrap_or_else(hivebus_client::now));
        tune(&mut config, &mut options);
        let bus = Bus::open(config).unwrap();
        let door = HttpDoor::new(bus.clone(), auth, options);
        let (listener, address) = listen().await;
        Self { serving: door.serve(listener).unwrap(), dir, bus, door, address, time }
    }

    /// Stops the bus's clock at this time.
    pub fn set_time(&self, time: &str) {
        *self.time.lock().unwrap() = Some(time.parse().unwrap());
    }

    pub fn anyone(&self) -> Caller {
        Caller::to(self.address)
    }

    pub fn holder(&self, token: &str) -> Caller {
        self.anyone().header("authorization", &format!("Bearer {token}"))
    }

    pub async fn native(&self, name: &str) -> Client {
        Client::connect(self.bus.clone(), Identity::generate(name)).await.unwrap()
    }

    /// Shuts everything down, and audits the log.
    pub async fn finish(self) -> Report {
        self.serving.drain().await.unwrap();
        self.bus.shutdown().await;
        audit::verify(&database(&self.dir), Vec::new(), |_| {}).unwrap()
    }
}

impl Caller {
    pub fn to(address: SocketAddr) -> Self {
        Self { address, headers: vec![("host", address.to_string())] }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.into()));
        self
    }

    pub async fn request(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        let stream = TcpStream::connect(self.address).await.unwrap();
        self.request_on(stream, method, path, body.into()).await
    }

    pub async fn request_on(&self, on: impl Stream, method: &str, path: &str, body: Body) -> Reply {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(on)).await.unwrap();
        tokio::spawn(connection);
        let request = Request::builder().method(method).uri(path);
        let request = self.headers.iter().fold(request, |r, (name, value)| r.header(*name, value));
        let response = sender.send_request(request.body(body).unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Reply { status: head.status.as_u16(), headers: head.headers, text, json }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.request("GET", path, "").await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, body.to_string()).await
    }

    pub async fn register(&self, id: &str, name: &str) -> Reply {
        self.post(REGISTER, &session(id, name)).await
    }

    pub async fn send(&self, id: &str, from: &str, to: &str, body: &str) -> Reply {
        self.post(SEND, &message(id, from, to, body)).await
    }

    pub async fn inbox(&self, session: &str) -> Reply {
        self.get(&format!("/v0/agents/sessions/{session}/inbox")).await
    }

    pub async fn bodies(&self, session: &str) -> Vec<String> {
        self.inbox(session).await.bodies()
    }

    pub async fn ack(&self, id: &str, session: &str) -> Reply {
        let path = format!("/v0/agents/messages/{id}/deliver");
        self.post(&path, &json!({ "session_id": session })).await
    }

    pub async fn record(&self, id: &str) -> Reply {
        self.get(&format!("/v0/agents/messages/{id}")).await
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self.json
    }

    #[track_caller]
    pub fn fails(&self, status: u16, cause: &str) {
        let error = self.json["error"].as_str().unwrap_or_default();
        assert!(self.status == status && error.contains(cause), "{} {}", self.status, self.text);
    }

    #[track_caller]
    pub fn bodies(self) -> Vec<String> {
        strings(&self.ok()["messages"], "/message/body")
    }
}

pub fn database(dir: &TempDir) -> PathBuf {
    dir.path().join("bus.db")
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn session(id: &str, name: &str) -> Value {
    json!({
        "agent_id": name, "installation_id": "local", "session_id": id, "participant_id": name,
        "delivery_mode": "queued_delivery", "session_status": "online",
        "lease_expires_at": "2200-01-01T00:00:00Z",
    })
}

pub fn message(id: &str, from: &str, to: &str, body: &str) -> Value {
    json!({
        "message_id": id, "sender_session_id": "s", "sender_participant_id": from,
        "target_participant_id": to, "body": body,
    })
}

/// `object` with the members of `changes` in place of its own.
pub fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

/// The string at `pointer` in each item.
pub fn strings(items: &Value, pointer: &str) -> Vec<String> {
    let string = |item: &Value| item.pointer(pointer).unwrap().as_str().unwrap().into();
    items.as_array().unwrap().iter().map(string).collect()
}

/// The workers `ann` and `bob` and the operators `ops` and `eve`. Each token is also its id.
pub fn tokens() -> Auth {
    let entry = |(id, role): (&str, &str)| json!({ "id": id, "key_hash": Digest::of(id.as_bytes()), "role": role });
    let all = [("ann", "worker"), ("bob", "worker"), ("ops", "operator"), ("eve", "operator")];
    Auth::tokens(&json!(all.map(entry)).to_string()).unwrap()
}

/// Turns a hang into a failure.
pub async fn soon<T>(step: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), step).await.expect("it happens")
}

/// Waits until `holds`.
pub async fn until(holds: impl AsyncFn() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

pub fn settings(tune: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    settings.poll_interval = Duration::from_millis(5);
    tune(&mut settings);
    settings
}

pub fn transport(address: SocketAddr, tune: impl FnOnce(&mut Settings)) -> Http {
    Http::new(&format!("http://{address}"), settings(tune)).unwrap()
}

pub async fn connect(address: SocketAddr, options: impl Into<hivebus_client::Options>) -> Client {
    Client::connect(transport(address, |_| {}), options).await.unwrap()
}

/// Answers as `name` in the background, with each question's own words.
pub async fn echo(transport: impl Transport, name: &str) -> Client {
    let mut options = hivebus_client::Options::new(Identity::generate(name));
    options.presence.answers = vec!["direct".into()];
    let client = Client::connect(transport, options).await.unwrap();
    let answerer = client.clone();
    let respond = async |asked: Asked| Response::answer(&json!({ "answer": asked.query.question }));
    tokio::spawn(async move { answerer.answer(Duration::from_secs(600), respond).await });
    client
}

pub fn direct(to: &str, text: &str) -> Question {
    Question::new("direct").to([to]).text(text).timeout(Duration::from_secs(30))
}

/// The words of an answer that [`echo`] gave.
pub fn words(answer: &Verified) -> String {
    answer.payload.parse::<Value>().unwrap()["answer"].as_str().unwrap().into()
}

//! A Workledger on loopback that misbehaves when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::world::{Running, World};

pub const KEY: &str = "wl_stand_in_key";

/// It stops when it is dropped.
pub struct StandIn {
    pub url: String,
    books: Arc<Mutex<Books>>,
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct Books {
    pub orders: Vec<Value>,
    pub notes: Vec<Value>,
    /// Each call's method and path, with its body.
    pub calls: Vec<(String, Value)>,
    /// What goes wrong with the next calls that start with each text.
    pub faults: VecDeque<(&'static str, Fault)>,
    /// Whether it has forgotten every idempotency key, as it does some time after work is done.
    pub forgets_keys: bool,
    /// Whether its search has yet to see any work order.
    pub finds_nothing: bool,
    stored: BTreeMap<String, Bytes>,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It does nothing, and never replies.
    Hang,
    /// It does the work, and never replies.
    HangAfter,
    /// It does the work, and closes the connection.
    DropAfter,
    /// It does the work, and replies with something that is not JSON.
    GarbleAfter,
    /// It gives this status, and asks for a pause of this many seconds.
    Status(u16, Option<u32>),
}

impl StandIn {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (books, (running, dropped)) = (Arc::default(), oneshot::channel());
        let router = axum::Router::new().fallback(handle).with_state(Arc::clone(&books));
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            tokio::select! { _ = axum::serve(listener, router).into_future() => {} _ = dropped => {} }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve));
        Self { url, books, _running: running }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub fn fail(&self, call: &'static str, fault: Fault) {
        self.books().faults.push_back((call, fault));
    }

    /// The bodies of the calls that start with this text.
    pub fn calls(&self, call: &str) -> Vec<Value> {
        let books = self.books();
        books
            .calls
            .iter()
            .filter(|(made, _)| made.starts_with(call))
            .map(|(_, body)| body.clone())
            .collect()
    }

    /// A command that is set up to use this ledger.
    pub fn command(&self, world: &World, line: &str) -> Command {
        let mut command = world.hivebus(line);
        command.env("WORKLEDGER_URL", &self.url).env("WORKLEDGER_API_KEY", KEY);
        command
    }

    /// Starts a bus or a keeper that uses this ledger, and waits until it is ready.
    pub fn serve(&self, world: &World, line: &str) -> Running {
        let running = Running::start(&mut self.command(world, line));
        running.line();
        running
    }
}

async fn handle(
    State(books): State<Arc<Mutex<Books>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let path = uri.path().strip_prefix("/api/v1");
    let Some(path) = path.filter(|_| headers["authorization"] == format!("Bearer {KEY}")) else {
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let call = format!("{method} {path}");
    let (fault, response) = {
        let mut books = books.lock().unwrap();
        books.calls.push((call.clone(), serde_json::from_slice(&body).unwrap_or_default()));
        let fault = books
            .faults
            .pop_front_if(|(start, _)| call.starts_with(*start))
            .map(|(_, fault)| fault);
        let works = !matches!(fault, Some(Fault::Hang | Fault::Status(..)));
        (fault, works.then(|| books.answer(method.as_str(), path, body)))
    };
    match fault {
        None => response.unwrap(),
        Some(Fault::Hang | Fault::HangAfter) => std::future::pending().await,
        // This ends the connection's task, and prints nothing.
        Some(Fault::DropAfter) => std::panic::resume_unwind(Box::new(())),
        Some(Fault::GarbleAfter) => "<html>".into_response(),
        Some(Fault::Status(status, pause)) => {
            let said = json!({ "error": format!("not now, {KEY}") }).to_string();
            let pause = pause.map(|seconds| [("retry-after", seconds.to_string())]);
            (StatusCode::from_u16(status).unwrap(), pause, [("location", "/elsewhere")], said)
                .into_response()
        }
    }
}

impl Books {
    fn answer(&mut self, method: &str, path: &str, bytes: Bytes) -> Response {
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let reply = match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("POST", ["wo"]) => Some(self.create(body)),
            ("GET", ["wo"]) => Some(json!(self.orders)),
            ("GET", ["search"]) => {
                let outline =
                    |order: &Value| json!({ "wo": { "id": order["id"], "title": order["title"] } });
                let hits = self.orders.iter().filter(|_| !self.finds_nothing).map(outline);
                Some(json!({ "results": hits.collect::<Vec<_>>() }))
            }
            (_, ["wo", _, id, below @ ..]) => {
                self.on_order(method, id.parse().unwrap(), below, body)
            }
            ("GET", ["blob", _]) => {
                let keys = self.stored.keys().filter_map(|key| key.strip_prefix(path)?.get(1..));
                Some(json!({ "blobs": keys.map(|key| json!({ "key": key })).collect::<Vec<_>>() }))
            }
            ("GET", _) => {
                return self.stored.get(path).cloned().ok_or(StatusCode::NOT_FOUND).into_response();
            }
            _ => {
                self.stored.insert(path.into(), bytes);
                return StatusCode::NO_CONTENT.into_response();
            }
        };
        reply.map(|reply| reply.to_string()).ok_or(StatusCode::NOT_FOUND).into_response()
    }

    fn create(&mut self, mut order: Value) -> Value {
        let same_key = |known: &&Value| known["idempotency_key"] == order["idempotency_key"];
        if let Some(known) = self.orders.iter().find(same_key).filter(|_| !self.forgets_keys) {
            return json!({ "wo": known, "created": false, "deduplicated": true });
        }
        order["id"] = json!(9001 + self.orders.len());
        (order["status"], order["rev"], order["content_hash"]) =
            (json!("open"), json!(1), json!("h1"));
        self.orders.push(order.clone());
        json!({ "wo": order, "created": true })
    }

    fn on_order(
        &mut self,
        method: &str,
        id: u64,
        below: &[&str],
        mut body: Value,
    ) -> Option<Value> {
        let order = self.orders.iter_mut().find(|order| order["id"] == id)?;
        match (method, below) {
            ("GET", []) => return Some(order.clone()),
            ("GET", ["notes"]) => return Some(json!(self.notes)),
            ("POST", ["note", kind @ ..]) => {
                let same_key = |known: &&Value| known["idempotency_key"] == body["idempotency_key"];
                if let Some(known) = self.notes.iter().find(same_key).filter(|_| !kind.is_empty()) {
                    return Some(known.clone());
                }
                body["id"] = json!(self.notes.len() + 1);
                self.notes.push(body.clone());
                return Some(body);
            }
            ("POST", ["claim"]) => order["claimed_by"] = body["claimed_by"].clone(),
            ("POST", ["release"]) => order["claimed_by"] = json!(""),
            ("PATCH", []) => {
                for field in
                    ["status", "priority", "sections"].iter().filter(|f| !body[f].is_null())
                {
                    order[field] = body[field].clone();
                }
            }
            _ => return None,
        }
        order["rev"] = json!(order["rev"].as_u64()? + 1);
        Some(order.clone())
    }
}

//! The real HTTP door, on its own or behind a layer that changes how it behaves.

use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use hivebus_client::{Client, Identity};
use hivebus_conformance::{Credentials, Suite};
use hivebus_contracts::case::{Receipt, WorkOrderRef};
use hivebus_contracts::role::LEDGER;
use hivebus_protocol::{Digest, SecretKey, json};
use hivebus_server::{Bus, Config};
use hivebus_threads::{Event, Threads};
use hivebus_v0::{Auth, HttpDoor, Options, ThreadRules};
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

pub const OPERATOR: &str = "operator-secret";
pub const WORKER: &str = "worker-secret";

const LAST_EVENT: &str = "event: task.result.final\n";

pub struct Door {
    pub http: HttpDoor,
    _dir: TempDir,
}

/// A request on its way to the door.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: String,
    door: Router,
}

/// A response on its way back.
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

pub type Layer = Arc<dyn Fn(Call) -> Pin<Box<dyn Future<Output = Answer> + Send>> + Send + Sync>;

impl Door {
    pub fn open(auth: Auth, tune: impl FnOnce(&mut Config)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::new(dir.path().join("bus.db"));
        tune(&mut config);
        config.judge = Some(Arc::new(ThreadRules::default()));
        let bus = Bus::open(config).unwrap();
        tokio::spawn(ledger(bus.clone()));
        Self { http: HttpDoor::new(bus, auth, Options::default()), _dir: dir }
    }

    pub fn with_tokens() -> Self {
        let entry = |role, token: &str| {
            let hash = Digest::of(token.as_bytes());
            json!({"id": role, "role": role, "key_hash": hash})
        };
        let file = json!([entry("operator", OPERATOR), entry("worker", WORKER)]);
        Self::open(Auth::tokens(&file.to_string()).unwrap(), |_| {})
    }

    /// The suite, with both tokens, for this door as it appears through `layer`.
    pub async fn behind(&self, layer: Layer) -> Suite {
        let door = self
            .http
            .router()
            .fallback(async || (axum::http::StatusCode::NOT_FOUND, "404 page not found\n"));
        let front = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let (method, uri, headers) = (head.method, head.uri.to_string(), head.headers);
            let answer = layer(Call { method, uri, headers, body: text(body).await, door }).await;
            let mut response = Response::builder().status(answer.status);
            *response.headers_mut().unwrap() = answer.headers;
            response.body(Body::from(answer.body)).unwrap()
        });
        Suite::new(serve(front).await).credentials(tokens(Some(OPERATOR), Some(WORKER)))
    }
}

impl Call {
    pub async fn forward(mut self) -> Answer {
        self.headers.remove(CONTENT_LENGTH);
        let mut request = Request::builder().method(self.method).uri(self.uri);
        *request.headers_mut().unwrap() = self.headers;
        let request = request.body(Body::from(self.body)).unwrap();
        let response = TowerToHyperService::new(self.door).call(request).await.unwrap();
        let (mut head, body) = response.into_parts();
        head.headers.remove(CONTENT_LENGTH);
        Answer { status: head.status.as_u16(), headers: head.headers, body: text(body).await }
    }

    /// Reads `uri` from the door with this call's token.
    pub async fn get(&self, uri: String) -> Answer {
        Self { method: Method::GET, uri, body: String::new(), ..self.clone() }.forward().await
    }

    /// Posts to the door with this call's token.
    pub async fn post(&self, uri: String, body: String) {
        assert_eq!(
            Self { method: Method::POST, uri, body, ..self.clone() }.forward().await.status,
            200
        );
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn authorization(&self) -> &str {
        self.headers.get(AUTHORIZATION).map_or("", |header| header.to_str().unwrap())
    }

    pub fn promote(&mut self) {
        self.headers.insert(AUTHORIZATION, format!("Bearer {OPERATOR}").parse().unwrap());
    }
}

impl Answer {
    pub fn of(status: u16, body: &Value) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, "application/json".parse().unwrap())]);
        Self { status, headers, body: json::pretty(body) }
    }

    pub fn error(status: u16, text: &str) -> Self {
        Self::of(status, &json!({"error": text}))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Changes the body of a success.
    pub fn edited(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut body = self.json();
        if self.status < 300 && body.is_object() {
            edit(&mut body);
            self.body = json::pretty(&body);
        }
        self
    }
}

/// Answers each promotion with a work order, until the bus is gone.
async fn ledger(bus: Bus) -> Result<(), hivebus_client::Error> {
    let operator = Identity::open(&bus.layout().operator_key())?.unwrap();
    let (operator, key) = (Client::connect(bus.clone(), operator).await?, SecretKey::generate());
    operator.grant(key.public(), LEDGER, &[""; 0], &[""; 0]).await?;
    let threads = Threads::new(Client::connect(bus, Identity::new("ledger", key)).await?);
    let mut watch = threads.watch(0);
    loop {
        for record in watch.wait().await? {
            let Event::Promotion(asked) = record.event else { continue };
            let (project, title) = (asked.workledger_project, "A work order".into());
            let work_order = WorkOrderRef { project, id: record.seq, title, url: String::new() };
            let receipt = Receipt { promotion: record.seq, work_order };
            threads.thread(record.thread).submit(&receipt).await?;
        }
    }
}

/// Handles the calls whose address holds `route`, and passes the rest on.
pub fn around<F: Future<Output = Answer> + Send + 'static>(
    route: &'static str,
    handle: impl Fn(Call) -> F + Send + Sync + 'static,
) -> Layer {
    Arc::new(move |call| {
        if call.uri.contains(route) { Box::pin(handle(call)) } else { Box::pin(call.forward()) }
    })
}

pub fn tokens(operator: Option<&str>, worker: Option<&str>) -> Credentials {
    Credentials { operator: operator.map(Into::into), worker: worker.map(Into::into) }
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Serves until the test's runtime ends, and gives the URL.
pub async fn serve(router: Router) -> String {
    let (listener, url) = listen().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// All of a body or, as the Go server has it, a stream of events up to a final result.
async fn text(mut body: Body) -> String {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        bytes.extend(frame.unwrap().into_data().unwrap_or_default());
        if bytes.ends_with(b"\n\n") && String::from_utf8_lossy(&bytes).contains(LAST_EVENT) {
            break;
        }
    }
    String::from_utf8(bytes).unwrap()
}

//! A model endpoint on loopback whose every move the test makes.
//!
//! It speaks Anthropic's Messages, OpenAI's Responses and Google's GenerateContent, each streamed.
//! Requests that offer no tools, such as for a title, are answered without the test seeing them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::world::PATIENCE;

/// What each reply is said to cost: 100 fresh tokens in, 23 cached ones, and 7 out.
pub const REPLY_TOKENS: u64 = 130;

/// Serves until it is dropped.
pub struct Model {
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    requests: Receiver<Request>,
    served: Arc<AtomicU64>,
    _runtime: Runtime,
}

/// A CLI's request, which waits until the test answers it.
pub struct Request {
    pub body: Value,
    step: oneshot::Sender<Step>,
}

/// What the model does next.
pub enum Step {
    /// Ends the turn with these words.
    Say(String),
    /// Calls the CLI's shell tool.
    Shell(String),
    /// Calls one of the hivebus tools.
    Hivebus(&'static str, Value),
    /// Calls a tool by the CLI's own name for it.
    Call(String, Value),
    /// Turns the key away.
    Unauthorized,
}

impl Model {
    pub fn start() -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, (sender, requests)) =
            (format!("http://{}", listener.local_addr().unwrap()), channel());
        let routes = Router::new().fallback(respond).layer(DefaultBodyLimit::disable());
        let served = Arc::<AtomicU64>::default();
        let routes = routes.with_state((sender, served.clone()));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { url, requests, served, _runtime: runtime }
    }

    /// The tokens of all replies since this was last asked.
    pub fn served(&self) -> u64 {
        self.served.swap(0, Ordering::Relaxed)
    }

    /// The next request, unless none comes.
    pub fn next(&self) -> Option<Request> {
        self.requests.recv_timeout(PATIENCE).ok()
    }
}

impl Request {
    /// The conversation since the model last spoke, as JSON text.
    pub fn news(&self) -> String {
        let turns =
            ["messages", "input", "contents"].iter().find_map(|key| self.body[key].as_array());
        let by_model = |turn: &&Value| {
            turn["role"] == "assistant"
                || turn["role"] == "model"
                || turn["type"] == "function_call"
        };
        turns
            .unwrap()
            .iter()
            .rev()
            .take_while(|turn| !by_model(turn))
            .map(Value::to_string)
            .collect()
    }

    pub fn answer(self, step: Step) {
        assert!(self.step.send(step).is_ok(), "the CLI has stopped waiting");
    }
}

async fn respond(
    State((test, served)): State<(Sender<Request>, Arc<AtomicU64>)>,
    uri: Uri,
    body: Bytes,
) -> impl IntoResponse {
    static IDS: AtomicU64 = AtomicU64::new(0);
    let stream = match uri.path() {
        path if path.ends_with("/messages") => messages,
        path if path.ends_with("/responses") => responses,
        path if path.ends_with(":streamGenerateContent") => contents,
        _ => return axum::http::StatusCode::NOT_FOUND.into_response(),
    };
    let (body, (sender, step)) =
        (serde_json::from_slice(&body).unwrap_or_default(), oneshot::channel());
    let request = Request { body, step: sender };
    match request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
        true => _ = test.send(request),
        false => drop(request),
    }
    let step = step.await.unwrap_or_else(|_| Step::Say("Nothing to add.".into()));
    if matches!(step, Step::Unauthorized) {
        let error = json!({"type": "authentication_error", "code": 401, "message": "invalid key"});
        let body = json!({"type": "error", "error": error}).to_string();
        let status = axum::http::StatusCode::UNAUTHORIZED;
        return (status, [(header::CONTENT_TYPE, "application/json")], body).into_response();
    }
    served.fetch_add(REPLY_TOKENS, Ordering::Relaxed);
    let events = stream(step, &format!("scripted_{}", IDS.fetch_add(1, Ordering::Relaxed)));
    let event = |event: &Value| {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
        format!("{}data: {event}\n\n", name.unwrap_or_default())
    };
    let text: String = events.iter().map(event).collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], text).into_response()
}

fn messages(step: Step, id: &str) -> Vec<Value> {
    let call = |name: &str, input: Value| {
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop) = match step {
        Step::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Step::Shell(command) => call("Bash", json!({"command": command})),
        Step::Hivebus(tool, input) => call(&format!("mcp__hivebus__{tool}"), input),
        Step::Call(name, input) => call(&name, input),
        Step::Unauthorized => unreachable!(),
    };
    let usage = json!({
        "input_tokens": 100, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 3, "output_tokens": 1,
    });
    let message = json!({
        "id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(step: Step, id: &str) -> Vec<Value> {
    let call = |namespace: Option<&str>, name: &str, input: Value| {
        json!({
            "type": "function_call", "call_id": id,
            "namespace": namespace, "name": name, "arguments": input.to_string(),
        })
    };
    let item = match step {
        Step::Say(text) => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"type": "message", "role": "assistant", "content": content})
        }
        Step::Shell(cmd) => {
            call(None, "exec_command", json!({"cmd": cmd, "yield_time_ms": 30_000}))
        }
        Step::Hivebus(tool, input) => call(Some("mcp__hivebus"), tool, input),
        Step::Call(name, input) => match name.split_once('.') {
            Some((namespace, name)) => call(Some(namespace), name, input),
            None => call(None, &name, input),
        },
        Step::Unauthorized => unreachable!(),
    };
    let usage = json!({
        "input_tokens": 123, "input_tokens_details": {"cached_tokens": 23},
        "output_tokens": 7, "output_tokens_details": {"reasoning_tokens": 2}, "total_tokens": REPLY_TOKENS,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn contents(step: Step, id: &str) -> Vec<Value> {
    let call =
        |name: &str, args: Value| json!({"functionCall": {"id": id, "name": name, "args": args}});
    let part = match step {
        Step::Say(text) => json!({"text": text}),
        Step::Shell(command) => call("run_shell_command", json!({"command": command})),
        Step::Hivebus(tool, input) => call(&format!("mcp_hivebus_{tool}"), input),
        Step::Call(name, input) => call(&name, input),
        Step::Unauthorized => unreachable!(),
    };
    let usage = json!({
        "promptTokenCount": 123, "cachedContentTokenCount": 23,
        "candidatesTokenCount": 5, "thoughtsTokenCount": 2, "totalTokenCount": REPLY_TOKENS,
    });
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    vec![json!({"candidates": [candidate], "usageMetadata": usage})]
}

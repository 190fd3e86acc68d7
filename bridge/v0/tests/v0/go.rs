//! Stand-ins for the Go hivebus: its asker, its answerer, and a server with only its routes.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use hivebus_client::now;
use hivebus_protocol::ask::Query;
use hivebus_protocol::{Envelope, Json, PublicKey, SecretKey, Signed, Verified};
use serde_json::{Value, json};

use crate::support::*;

/// Our door with no stream and no long polls, which fails repeats as Go does.
pub struct Server {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    roster: bool,
    lose_a_response: AtomicBool,
    done: Mutex<HashSet<String>>,
}

impl Server {
    pub async fn start(fixture: &Fixture, roster: bool) -> Self {
        let state = Arc::new(State { roster, ..State::default() });
        let shared = state.clone();
        let as_go = from_fn(move |request, next| shared.clone().handle(request, next));
        let (listener, address) = listen().await;
        tokio::spawn(axum::serve(listener, fixture.door.router().layer(as_go)).into_future());
        Self { address, state }
    }

    /// The next message is stored, and the connection breaks before its response is whole.
    pub fn lose_next_receipt(&self) {
        self.state.lose_a_response.store(true, Ordering::Relaxed);
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request, next: Next) -> Response {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        if path.starts_with("/v0/stream") || (path == ROSTER && !self.roster) {
            return (StatusCode::NOT_FOUND, "404 page not found\n").into_response();
        }
        head.uri = path.parse().unwrap();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let id = &serde_json::from_slice::<Value>(&body).unwrap_or_default()["message_id"];
        let repeated = !self.done.lock().unwrap().insert(format!("{path} {id}"));
        let fail = |status, error| (status, json!({ "error": error }).to_string()).into_response();
        if repeated && path == SEND {
            return fail(StatusCode::INTERNAL_SERVER_ERROR, "insert agent message: constraint");
        }
        if repeated && path.ends_with("/deliver") {
            return fail(StatusCode::CONFLICT, "agent message is already finalized");
        }
        let response = next.run(Request::from_parts(head, body.into())).await;
        if path == SEND && self.lose_a_response.swap(false, Ordering::Relaxed) {
            return Response::new(Body::new(http_body_util::Limited::new(response.into_body(), 1)));
        }
        response
    }
}

/// A question under a key that is made for it.
pub fn question(from: &str, to: &str, text: &str) -> Signed {
    let key = SecretKey::generate();
    let query = Query {
        question: text.into(),
        question_type: "direct".into(),
        read_only: true,
        query_public_key: Some(key.public()),
        ..Query::default()
    };
    Envelope::new(from, &query, now()).to([to]).vouched().sign(&key).unwrap()
}

pub async fn post(http: &Caller, session: &str, envelope: &Signed) -> Value {
    let sent =
        message(&envelope.message_id, &envelope.from, &envelope.to[0], envelope.text().text());
    http.post(SEND, &with(sent, json!({ "sender_session_id": session }))).await.ok()
}

/// Registers, asks, and polls for the answer. It never acknowledges.
pub async fn ask(http: &Caller, from: &str, to: &str, text: &str) -> Verified {
    http.register("asker", from).await.ok();
    let question = question(from, to, text);
    let sent = post(http, "asker", &question).await;
    let key = sent["message"]["target_answer_public_key"].as_str().unwrap();
    let key = key.parse::<PublicKey>().unwrap().verifier().unwrap();
    soon(async {
        loop {
            let bodies = http.bodies("asker").await;
            if let Some(answer) = bodies.iter().find(|body| body.contains(&question.message_id)) {
                break Verified::from_text(answer, &key).unwrap();
            }
        }
    })
    .await
}

pub async fn register_answerer(http: &Caller, name: &str, key: &SecretKey) {
    let declared = json!({ "answer_public_key": key.public(), "capabilities": ["repo_status"] });
    http.post(REGISTER, &with(session("answerer", name), declared)).await.ok();
}

/// Waits for a question, answers it with its own words, and then acknowledges it.
pub async fn answer_one(http: &Caller, key: &SecretKey) {
    until(async || !http.bodies("answerer").await.is_empty()).await;
    let asked = Envelope::decode(&http.bodies("answerer").await[0]).unwrap();
    let query: Query = asked.payload().unwrap();
    asked.clone().verify(&query.query_public_key.unwrap().verifier().unwrap()).unwrap();
    let payload = Json::of(&json!({ "answer": query.question }));
    let answer = Envelope::answer(&asked.to[0], &asked, payload, now()).sign(key).unwrap();
    post(http, "answerer", &answer).await;
    http.ack(&asked.message_id, "answerer").await.ok();
}

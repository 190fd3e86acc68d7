//! The sandbox, its way out, and tool approvals. Every server here is the test's own, on loopback.

mod approvals;
mod clis;
mod confinement;
mod jobs;
mod network;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::http::Request;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::fleet::rig::Rig;

/// A fleet whose one agent runs `script`, which stops at the first command that fails.
///
/// In it, `no COMMAND` fails unless the command does. `settings` may have dotted keys at the top.
fn rig(settings: &str, script: &str) -> Rig {
    let rig = Rig::new("");
    configure(&rig, settings, script);
    rig
}

fn configure(rig: &Rig, settings: &str, script: &str) {
    let script = format!("no() {{ if \"$@\"; then exit 1; fi; }}; set -ex\n{script}\n");
    let agent = format!("agents.coder.command = '''{script}'''");
    rig.settings(&format!("{settings}\nrepos.app.path = 'app'\n{agent}"));
}

/// Only the governor and the worker take part.
const FEW: &str = "--except sentinel --except relay --except forge --except watchdog";

fn add_task(rig: &Rig) {
    rig.ok("task add --repo app Try it");
}

/// Waits until the agent has succeeded, and returns its result.
#[track_caller]
fn succeeds(rig: &Rig) -> Value {
    let result = rig.await_event("work.result", |_| true);
    assert_eq!(result["ending"], "done", "{}", result["summary"].as_str().unwrap());
    result
}

/// A web server that keeps the head of each request, and answers with its body.
struct Server {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Server {
    fn start() -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, heads) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let seen = heads.clone();
        let echo = async move |request: Request<axum::body::Body>| {
            seen.lock().unwrap().push(format!("{} {:?}", request.uri(), request.headers()));
            request.into_body()
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
        Self { port, heads, _runtime: runtime }
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

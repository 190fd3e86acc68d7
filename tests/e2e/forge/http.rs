//! A small server and client for the forges that tests set up.

use std::net::TcpListener;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use tokio::sync::oneshot;
use ureq::Agent;

pub type Request = ureq::http::Request<Vec<u8>>;
pub type Response = ureq::http::Response<Vec<u8>>;

/// Serves on a free loopback port until it is dropped.
pub struct Server {
    pub origin: String,
    _open: oneshot::Sender<()>,
}

impl Server {
    /// `answer` may block.
    pub fn start(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let ((open, closed), answer) = (oneshot::channel(), Arc::new(answer));
        let handle = move |request: axum::extract::Request| async move {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
            let request = Request::from_parts(head, body.into());
            tokio::task::spawn_blocking(move || answer(request)).await.unwrap().map(Body::from)
        };
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::select! {
                    _ = axum::serve(listener, axum::Router::new().fallback(handle)) => {}
                    _ = closed => {}
                }
            });
        });
        Self { origin, _open: open }
    }
}

pub fn send(request: Request) -> Result<Response, ureq::Error> {
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
    let agent = Agent::from(config.build());
    let (head, body) = request.into_parts();
    let response = match head.method.as_str() {
        "GET" => agent.run(ureq::http::Request::from_parts(head, ())),
        _ => agent.run(Request::from_parts(head, body)),
    };
    let (head, mut body) = response?.into_parts();
    Ok(Response::from_parts(head, body.read_to_vec()?))
}

pub fn reply(status: u16, headers: &[(&str, String)], body: impl ToString) -> Response {
    let headers = headers.iter();
    let response =
        headers.fold(ureq::http::Response::builder(), |to, (name, value)| to.header(*name, value));
    response.status(status).body(body.to_string().into()).unwrap()
}

pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

/// A file that `tests/forges/install` puts in place.
pub fn installed(name: &str) -> std::path::PathBuf {
    let file =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/forges").join(name);
    assert!(file.exists(), "{} is missing; run tests/forges/install", file.display());
    file
}

//! v0's watch route, as its `watch` command reads it.

use anyhow::{Context, anyhow, bail, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use url::Url;

/// Room for the largest envelope, with every byte escaped.
const EVENT_BYTES: usize = 8 * hivebus_protocol::limits::ENVELOPE_BYTES;

/// The server-sent events of one thread.
pub(super) struct Events {
    body: Incoming,
    unread: Vec<u8>,
}

impl Events {
    pub(super) async fn open(
        address: &str,
        thread: &str,
        token: Option<&str>,
        after: Option<u64>,
    ) -> anyhow::Result<Self> {
        let mut url = Url::parse(address).ok().filter(|url| url.scheme() == "http").context(
            "--addr takes a URL such as http://127.0.0.1:7081; reach any other bus with --server",
        )?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v0", "threads", thread, "watch"]);
        }
        let mut request = Request::get(url.as_str()).header(ACCEPT, "text/event-stream");
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Some(after) = after {
            request = request.header("Last-Event-ID", after);
        }
        let request = request.body(Empty::<Bytes>::new()).context("the token cannot be sent")?;
        let client = Client::builder(TokioExecutor::new()).build_http();
        let response = client.request(request).await.with_context(|| {
            let origin = url.origin().ascii_serialization();
            format!("cannot reach {origin}; check --addr, and that its bus is running")
        })?;
        if response.status() != StatusCode::OK {
            return Err(refusal(response).await);
        }
        Ok(Self { body: response.into_body(), unread: Vec::new() })
    }

    /// The next event's data, until the server ends the stream.
    pub(super) async fn next(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        let mut data = Vec::new();
        while let Some(line) = self.line().await? {
            match (line.trim_ascii_end(), data.is_empty()) {
                ([], false) => break,
                (line, _) => data.extend(line.strip_prefix(b"data:").unwrap_or_default()),
            }
            ensure!(data.len() <= EVENT_BYTES, "an event has more than {EVENT_BYTES} bytes");
        }
        Ok(Some(data).filter(|data| !data.is_empty()))
    }

    async fn line(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.drain(..=end).collect()));
            }
            ensure!(self.unread.len() <= EVENT_BYTES, "a line has more than {EVENT_BYTES} bytes");
            match self.body.frame().await {
                Some(Ok(frame)) => self.unread.extend(frame.into_data().unwrap_or_default()),
                Some(Err(error)) => {
                    bail!("the stream broke ({error}); resume with --last-event-id")
                }
                None => return Ok(None),
            }
        }
    }
}

/// The server's own words, or else the status.
async fn refusal(response: Response<Incoming>) -> anyhow::Error {
    let status = response.status();
    let body = Limited::new(response.into_body(), EVENT_BYTES).collect().await.ok();
    let said = body.and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
    match said.as_ref().and_then(|said| said["error"].as_str()) {
        Some(error) if status == StatusCode::UNAUTHORIZED => {
            anyhow!("{error}; give a token with --token or $HIVEBUS_TOKEN")
        }
        Some(error) => anyhow!("{error}"),
        None => anyhow!("watch failed: {status}; check --addr"),
    }
}

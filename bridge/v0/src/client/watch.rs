//! Reading v0's watch route.

use axum::http::header::{ACCEPT, AUTHORIZATION};
use hivebus_client::Error;
use hivebus_protocol::{Code, Json, limits};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::Http;
use super::api::segment;

/// Room for the largest envelope, with every byte escaped.
const EVENT_BYTES: usize = 8 * limits::ENVELOPE_BYTES;

/// The server-sent events of one thread.
#[derive(Debug)]
pub struct Events {
    body: Incoming,
    unread: Vec<u8>,
}

impl Http {
    /// The events of `thread` that follow the one numbered `after`, read with the worker token.
    pub async fn watch(&self, thread: &str, after: Option<u64>) -> Result<Events, Error> {
        let path = format!("/v0/threads/{}/watch", segment(thread));
        let mut request = self.0.server.request(&path).header(ACCEPT, "text/event-stream");
        if let Some(token) = &self.0.settings.worker_token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Some(after) = after {
            request = request.header("Last-Event-ID", after);
        }
        let request = request.body(Default::default());
        let request = request.map_err(|error| Code::Invalid.because(error.to_string()))?;
        Ok(Events { body: self.0.server.stream(request).await?, unread: Vec::new() })
    }
}

impl Events {
    /// The next event, until the server ends the stream.
    pub async fn next(&mut self) -> Result<Option<Json>, Error> {
        let mut data = Vec::new();
        while let Some(line) = self.line().await? {
            match (line.trim_ascii_end(), data.is_empty()) {
                ([], false) => break,
                (line, _) => data.extend(line.strip_prefix(b"data:").unwrap_or_default()),
            }
            check_size(&data)?;
        }
        let event = |data| Json::new(String::from_utf8(data).ok()?).ok();
        let malformed = || Error::Protocol("an event is not JSON".into());
        (!data.is_empty()).then(|| event(data).ok_or_else(malformed)).transpose()
    }

    async fn line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.drain(..=end).collect()));
            }
            check_size(&self.unread)?;
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            let frame = frame.map_err(|error| Error::Unreachable(error.to_string()))?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }
}

fn check_size(bytes: &[u8]) -> Result<(), Error> {
    let huge = || Error::Protocol(format!("an event has more than {EVENT_BYTES} bytes"));
    (bytes.len() <= EVENT_BYTES).then_some(()).ok_or_else(huge)
}

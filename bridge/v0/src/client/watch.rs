//! Reading v0's watch route.

use axum::http::header::{ACCEPT, AUTHORIZATION};
use hivebus_client::Error;
use hivebus_protocol::{Code, Json, limits};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};

use super::Http;
use super::api::segment;

/// Room for the largest envelope, with every byte escaped.
const EVENT_BYTES: usize = 8 * limits::ENVELOPE_BYTES;

/// The server-sent events of one thread.
#[derive(Debug)]
pub struct Events<B = Incoming> {
    body: B,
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

impl<B: Body<Data = Bytes, Error: ToString> + Unpin> Events<B> {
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

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::convert::Infallible;
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use hivebus_mutants::mutants;
    use hyper::body::Frame;

    use super::*;

    const EVENTS: [&str; 3] = [
        "id: 1\nevent: thread.created\ndata: {\"sequence\":1}\n\n",
        ": still here\r\n\r\ndata:[\"data: é\"]\r\n\r\n",
        "data: {\"sequence\":\ndata: 3}\n\n",
    ];

    struct Pieces(VecDeque<Bytes>);

    impl Body for Pieces {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
        }
    }

    /// The events of a stream that comes in pieces of `size`, and whether it ended well.
    async fn read(stream: &[u8], size: usize) -> (Vec<Json>, bool) {
        let body = Pieces(stream.chunks(size).map(Bytes::copy_from_slice).collect());
        let (mut events, mut all) = (Events { body, unread: Vec::new() }, Vec::new());
        loop {
            match events.next().await {
                Ok(Some(event)) => all.push(event),
                end => return (all, end.is_ok()),
            }
        }
    }

    #[test]
    fn any_stream_reads_the_same_however_it_is_cut_and_damage_spares_earlier_events() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let sent = [r#"{"sequence":1}"#, r#"["data: é"]"#, r#"{"sequence": 3}"#];
        let sent = sent.map(|text| Json::new(text).unwrap());
        mutants(&[EVENTS.concat()], |stream, dice| {
            let whole = runtime.block_on(read(stream, usize::MAX));
            assert_eq!(runtime.block_on(read(stream, dice.usize(1..20))), whole);
            let is_intact =
                |count: &usize| stream.starts_with(EVENTS[..*count].concat().as_bytes());
            let intact = (1..=EVENTS.len()).take_while(is_intact).count();
            assert!(whole.0.starts_with(&sent[..intact]), "{whole:?}");
            whole.1
        });
    }
}

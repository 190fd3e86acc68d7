//! Time limits on a connection between its requests.
//!
//! hyper's own header timeout hangs up without a word, and on idle connections too, which would
//! make a poller's next request race with it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::StatusCode;
use hivebus_client::Stream;
use hivebus_protocol::json;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::lock;
use crate::reply::Failed;

/// Time to take more of a response, or to begin the next request. Go's clients hang up first,
/// after 90 s.
const IDLE: Duration = Duration::from_secs(120);

/// Time for a refused caller to finish sending. Closing on unread bytes could lose the refusal.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Paced {
    stream: Box<dyn Stream>,
    pace: Pace,
    header_time: Duration,
    timer: Pin<Box<Sleep>>,
    /// It lives here because the stream outlives its HTTP connection when upgraded.
    _room: Option<OwnedSemaphorePermit>,
}

/// Where a connection is in its exchange, shared with whatever handles its requests.
#[derive(Clone)]
pub(super) struct Pace(Arc<Mutex<Phase>>);

#[derive(Clone, Copy)]
enum Phase {
    Headers { until: Instant },
    Handling,
    Idle { until: Instant, refused: bool },
    Lingering { until: Instant },
}

impl Pace {
    pub(super) fn handling(&self) {
        *lock(&self.0) = Phase::Handling;
    }

    pub(super) fn responded(&self, status: StatusCode) {
        if status != StatusCode::SWITCHING_PROTOCOLS {
            *lock(&self.0) =
                Phase::Idle { until: Instant::now() + IDLE, refused: !status.is_success() };
        }
    }
}

impl Paced {
    pub(super) fn new(
        stream: Box<dyn Stream>,
        header_time: Duration,
        room: Option<OwnedSemaphorePermit>,
    ) -> (Self, Pace) {
        let until = Instant::now() + header_time;
        let pace = Pace(Arc::new(Mutex::new(Phase::Headers { until })));
        let timer = Box::pin(sleep_until(until));
        (Self { stream, pace: pace.clone(), header_time, timer, _room: room }, pace)
    }

    fn phase(&self) -> Phase {
        *lock(&self.pace.0)
    }

    /// Fails an operation that is still pending when the phase's time is up.
    fn in_time<T>(
        &mut self,
        context: &mut Context<'_>,
        operation: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let (Phase::Headers { until } | Phase::Idle { until, .. } | Phase::Lingering { until }) =
            self.phase()
        else {
            return operation;
        };
        if operation.is_ready() {
            return operation;
        }
        if self.timer.deadline() != until {
            self.timer.as_mut().reset(until);
        }
        ready!(self.timer.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    /// hyper responds only to a whole request, so this one response is written as it stands.
    fn too_slow(&self) -> String {
        let error =
            format!("request headers came too slowly; send them within {:?}", self.header_time);
        let body = json::pretty(&Failed { error });
        format!(
            "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    }
}

impl AsyncRead for Paced {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        let read = ready!(self.in_time(context, read));
        match (self.phase(), &read) {
            (Phase::Idle { .. }, Ok(())) => {
                *lock(&self.pace.0) = Phase::Headers { until: Instant::now() + self.header_time };
            }
            (Phase::Headers { .. }, Err(error)) if error.kind() == io::ErrorKind::TimedOut => {
                let response = self.too_slow();
                _ = Pin::new(&mut self.stream).poll_write(context, response.as_bytes());
            }
            _ => {}
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for Paced {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        // A watch or a large download lasts for as long as it moves.
        if let (Poll::Ready(Ok(1..)), Phase::Idle { until, .. }) =
            (&written, &mut *lock(&self.pace.0))
        {
            *until = Instant::now() + IDLE;
        }
        self.in_time(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let until = match self.phase() {
            Phase::Lingering { until } => until,
            Phase::Headers { .. } | Phase::Idle { refused: true, .. } => {
                ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
                Instant::now() + LINGER
            }
            _ => return Pin::new(&mut self.stream).poll_shutdown(context),
        };
        *lock(&self.pace.0) = Phase::Lingering { until };
        let mut discarded = [0; 8192];
        while Instant::now() < until {
            let mut buffer = ReadBuf::new(&mut discarded);
            ready!(self.as_mut().poll_read(context, &mut buffer))?;
            if buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_connection_is_idle_only_since_its_response_last_moved() -> io::Result<()> {
        let (near, _far) = tokio::io::duplex(64);
        let (mut paced, pace) = Paced::new(Box::new(near), IDLE, None);
        *lock(&pace.0) = Phase::Idle { until: Instant::now(), refused: false };
        let silent = paced.read_u8().await.map_err(|error| error.kind());
        assert_eq!(silent, Err(io::ErrorKind::TimedOut));

        paced.write_all(b":\n\n").await?;
        let read = tokio::time::timeout(Duration::ZERO, paced.read_u8()).await;
        assert!(read.is_err(), "it did not wait: {read:?}");
        Ok(())
    }
}

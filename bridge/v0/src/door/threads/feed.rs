//! A response's body that a task writes as it goes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

/// An error breaks the response off, so that its reader cannot take it for whole.
pub(super) type Feeder = mpsc::Sender<io::Result<String>>;

struct Feed(mpsc::Receiver<io::Result<String>>);

/// The writer waits for the reader, so a slow one costs no memory.
pub(super) fn feed() -> (Feeder, Body) {
    let (feeder, parts) = mpsc::channel(1);
    (feeder, Body::new(Feed(parts)))
}

impl HttpBody for Feed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map_ok(|part| Frame::data(part.into()))
    }
}

//! The way from the core back to a connection.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use hivebus_client::wire;
use hivebus_protocol::Refusal;
use hivebus_protocol::frame::{Reply, Response};
use tokio::io::AsyncWrite;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedSemaphorePermit, mpsc};

/// Responses are gathered into one write up to this size.
const WRITE_BYTES: usize = 64 << 10;

/// Takes the responses of one connection, in any order.
#[derive(Clone)]
pub(crate) struct Outbox {
    queue: mpsc::UnboundedSender<Queued>,
    /// Weak, so that a waiting call does not keep an ended connection open.
    wire: Weak<Mutex<Wire>>,
}

/// The way back to a caller. The call counts against its connection until the reply is written.
pub(crate) struct Replier {
    pub(crate) id: u64,
    pub(crate) outbox: Outbox,
    pub(crate) permit: OwnedSemaphorePermit,
}

/// With no response, it only asks for the wire's unsent bytes to be written.
type Queued = (Option<Response>, OwnedSemaphorePermit);

struct Wire {
    writer: Pin<Box<dyn AsyncWrite + Send>>,
    unsent: Vec<u8>,
    runtime: Handle,
}

impl Outbox {
    /// An outbox, and the task that writes it until no call is left that could give a response.
    pub(crate) fn new(
        writer: impl AsyncWrite + Send + 'static,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let wire =
            Wire { writer: Box::pin(writer), unsent: Vec::new(), runtime: Handle::current() };
        let ((queue, queued), wire) = (mpsc::unbounded_channel(), Arc::new(Mutex::new(wire)));
        (Self { queue, wire: Arc::downgrade(&wire) }, write(wire, queued))
    }
}

impl Replier {
    /// Leaves the reply to the connection's own task.
    pub(crate) fn send(self, reply: Result<Reply, Refusal>) {
        let response = Response(self.id, reply.unwrap_or_else(Reply::Refused));
        _ = self.outbox.queue.send((Some(response), self.permit));
    }

    /// Writes the reply from this thread, as far as that needs no waiting. It saves waking another.
    pub(crate) fn send_at_once(self, reply: Reply) {
        let idle = self.outbox.wire.upgrade().and_then(|wire| wire.try_lock_owned().ok());
        let Some(mut wire) = idle.filter(|wire| wire.unsent.is_empty()) else {
            return self.send(Ok(reply));
        };
        if !wire.try_write(&Response(self.id, reply)) {
            _ = self.outbox.queue.send((None, self.permit));
        }
    }
}

impl Wire {
    /// Returns whether all of it has left. If not, the task takes over, and meets any error again.
    fn try_write(&mut self, response: &Response) -> bool {
        let writer = &mut self.writer;
        let (_entered, mut context) = (self.runtime.enter(), Context::from_waker(Waker::noop()));
        let mut frame = Vec::with_capacity(2048);
        wire::encode(response, &mut frame);
        let written = match writer.as_mut().poll_write(&mut context, &frame) {
            Poll::Ready(Ok(written)) => written,
            _ => 0,
        };
        self.unsent = frame.split_off(written);
        self.unsent.is_empty()
            && matches!(writer.as_mut().poll_flush(&mut context), Poll::Ready(Ok(())))
    }
}

async fn write(
    wire: Arc<Mutex<Wire>>,
    mut queue: mpsc::UnboundedReceiver<Queued>,
) -> io::Result<()> {
    while let Some(first) = queue.recv().await {
        let mut wire = wire.lock().await;
        let (mut frames, mut permits) = (std::mem::take(&mut wire.unsent), Vec::new());
        frames.reserve(2048);
        let mut next = Some(first);
        while let Some((response, permit)) = next {
            response.inspect(|response| wire::encode(response, &mut frames));
            permits.push(permit);
            next = (frames.len() < WRITE_BYTES).then(|| queue.try_recv().ok()).flatten();
        }
        wire::write(&mut wire.writer, &frames).await?;
    }
    Ok(())
}

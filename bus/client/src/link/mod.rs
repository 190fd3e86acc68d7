//! One client's connection to the bus, kept up by a task of its own.
//!
//! The task holds every call until it is answered. When the stream breaks it logs in again and
//! sends those calls once more, in their first order; the bus makes repeating them harmless.

mod driver;
mod handshake;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_protocol::frame::{Call, Greeting, Presence, Reply, Request};
use hivebus_protocol::{Code, SecretKey, limits};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};

use self::handshake::Dialer;
pub use self::handshake::{greeting, stop};
use crate::{Error, Identity, Transport, lock, wire};

/// How long a call that does not wait may go unanswered: long enough for a bus to restart.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Link {
    orders: mpsc::UnboundedSender<Order>,
    next_id: AtomicU64,
    /// Half of the bus's allowance, so that calls it has yet to see cancelled cannot exceed it.
    waiting: Semaphore,
    shared: Arc<Shared>,
}

/// What the link and its task both need.
#[derive(Debug)]
struct Shared {
    identity: Mutex<Identity>,
    presence: Mutex<Presence>,
    session: Mutex<Arc<Session>>,
}

/// The outcome of the latest login.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) greeting: Greeting,
    pub(crate) key: SecretKey,
}

enum Order {
    Call(u64, Unanswered),
    Cancel(u64),
}

struct Unanswered {
    frame: Vec<u8>,
    /// Since when the call has had no bus. `None` for a call that waits as long as it takes.
    stranded: Option<tokio::time::Instant>,
    reply: oneshot::Sender<Result<Reply, Error>>,
}

/// A call that is on its way. Dropping it cancels the call.
pub(crate) struct Pending<'a> {
    link: &'a Link,
    id: Option<u64>,
    reply: oneshot::Receiver<Result<Reply, Error>>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Link {
    pub(crate) async fn open(
        transport: Box<dyn Transport>,
        mut identity: Identity,
        presence: Presence,
        ticket: Option<SecretKey>,
    ) -> Result<Self, Error> {
        let dialer = Dialer { transport, ticket };
        let (connection, session) = dialer.first(&mut identity, &presence).await?;
        let shared = Shared {
            identity: Mutex::new(identity),
            presence: Mutex::new(presence),
            session: Mutex::new(session.into()),
        };
        let shared = Arc::new(shared);
        let (orders, inbox) = mpsc::unbounded_channel();
        tokio::spawn(driver::run(dialer, shared.clone(), connection, inbox));
        let waiting = Semaphore::new(limits::IN_FLIGHT as usize / 2);
        Ok(Self { orders, next_id: AtomicU64::new(1), waiting, shared })
    }

    pub(crate) fn session(&self) -> Arc<Session> {
        lock(&self.shared.session).clone()
    }

    pub(crate) fn identity(&self) -> std::sync::MutexGuard<'_, Identity> {
        lock(&self.shared.identity)
    }

    /// Sets what later logins say of this connection.
    pub(crate) fn set_presence(&self, presence: Presence) {
        *lock(&self.shared.presence) = presence;
    }

    /// Queues a call. Calls that are started before the next wait share one write.
    pub(crate) async fn start(&self, request: Request) -> Pending<'_> {
        let (stranded, permit) = match request.waits() {
            true => (None, self.waiting.acquire_many(request.cost()).await.ok()),
            false => (Some(tokio::time::Instant::now()), None),
        };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut frame = Vec::with_capacity(1024);
        wire::encode(&Call(id, request), &mut frame);
        let (sender, reply) = oneshot::channel();
        // The bus hangs up on a frame past the limit, which would be sent again for ever.
        if frame.len() > limits::REQUEST_BYTES {
            let problem = format!("a request takes at most {} bytes", limits::REQUEST_BYTES);
            _ = sender.send(Err(Code::Invalid.because(problem).into()));
        } else {
            _ = self.orders.send(Order::Call(id, Unanswered { frame, stranded, reply: sender }));
        }
        Pending { link: self, id: Some(id), reply, _permit: permit }
    }
}

impl Pending<'_> {
    pub(crate) async fn reply(mut self) -> Result<Reply, Error> {
        let reply = (&mut self.reply).await;
        self.id = None;
        match reply
            .map_err(|_| Error::Unreachable("the client's runtime has shut down".into()))??
        {
            Reply::Refused(refusal) => Err(refusal.into()),
            reply => Ok(reply),
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            _ = self.link.orders.send(Order::Cancel(id));
        }
    }
}

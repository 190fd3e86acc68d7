//! The handle to a running bus.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use hivebus_client::{Attempt, Connecting, Stream, Transport};
use hivebus_protocol::control::Charter;
use hivebus_protocol::{Code, PublicKey, Refusal, limits};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::core::{Core, Failure, Job};
use crate::error::At;
use crate::history::History;
use crate::store::Store;
use crate::witness::Witness;
use crate::{Config, Error, Layout, session};

/// A running bus. Clones are handles to the same one.
///
/// It is also a [`Transport`]: give it to a client to connect within the process.
#[derive(Clone)]
pub struct Bus(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    jobs: mpsc::Sender<Job>,
    pub(crate) config: Config,
    pub(crate) charter: Charter,
    pub(crate) room: Semaphore,
    connections: AtomicU64,
    /// Work to do once the bus has been asked to stop, and while it still holds its lock.
    pub(crate) before_stopping: std::sync::Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    pub(crate) stopping: CancellationToken,
    stopped: CancellationToken,
    /// Fires only if the thread ends as it should.
    closed: CancellationToken,
    history: Arc<History>,
}

/// How a connection came in, which decides whether it may claim a free name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Door {
    /// From this machine's user, by the socket or within the process.
    Local,
    /// From a caller that showed a token.
    Token {
        /// Which token.
        id: String,
        /// Whether it may do more than read and acknowledge its own mail.
        may_send: bool,
    },
    /// From another machine, which proved this key to the transport. It may act only below the
    /// prefix that it is enrolled under, and enrol only with an invitation.
    Machine(PublicKey),
}

impl Bus {
    /// Opens or creates the database, and starts the thread that writes it.
    ///
    /// It fails if another bus has the database, and leaves a file that is not ours untouched.
    pub fn open(config: Config) -> Result<Self, Error> {
        Store::recognise(&config.database)?;
        let lock = Layout::of(&config.database).lock()?;
        let (core, charter) = Core::open_chartered(config.clone())?;
        let witness = Witness::of(&Layout::of(&config.database));
        let (jobs, inbox) = mpsc::channel();
        let [stopping, stopped, closed] = [(); 3].map(|()| CancellationToken::new());
        let (closing, history) = (closed.clone(), core.history.clone());
        // These fire however the thread ends, a panic included.
        let ended = (stopping.clone().drop_guard(), stopped.clone().drop_guard());
        let run = move || {
            Artifacts::of(&core.config).sweep();
            core.run(&inbox, witness);
            closing.cancel();
            drop((lock, ended));
        };
        std::thread::Builder::new().name("hivebus-log".into()).spawn(run).at(&config.database)?;
        Ok(Self(Arc::new(Shared {
            jobs,
            config,
            charter,
            room: Semaphore::new(limits::CONNECTIONS),
            connections: AtomicU64::new(0),
            before_stopping: std::sync::Mutex::default(),
            stopping,
            stopped,
            closed,
            history,
        })))
    }

    /// Speaks the stream protocol on `stream` until either side ends it.
    pub async fn serve(&self, stream: impl Stream, door: Door) {
        let connection = self.0.connections.fetch_add(1, Ordering::Relaxed);
        session::serve(self, connection, stream, &door).await;
    }

    /// Finishes the work in hand, closes every connection and then the database.
    pub async fn shutdown(&self) {
        std::mem::take(&mut *crate::lock(&self.0.before_stopping))
            .into_iter()
            .for_each(|work| work());
        self.0.stopping.cancel();
        _ = self.0.jobs.send(None);
        self.stopped().await;
    }

    /// Waits until the bus has been asked to stop, by [`Bus::shutdown`] or by `hivebus stop`.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    /// Waits until the database is closed and free for another bus.
    pub async fn stopped(&self) {
        self.0.stopped.cancelled().await;
    }

    /// Whether the bus stopped by itself, because its database could no longer even be read.
    pub fn has_failed(&self) -> bool {
        self.0.stopped.is_cancelled() && !self.0.closed.is_cancelled()
    }

    /// The damage that the bus has met in its database, which makes it stop.
    pub fn damage(&self) -> Option<Error> {
        self.0.history.damage()
    }

    /// How the bus was opened.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Where its files are.
    pub fn layout(&self) -> Layout {
        Layout::of(&self.0.config.database)
    }

    /// Which bus this is, and whose.
    pub fn charter(&self) -> &Charter {
        &self.0.charter
    }

    /// Whether `key` is an enrolled machine's, so that a door can ration what strangers get.
    pub async fn is_machine(&self, key: PublicKey) -> bool {
        self.run(move |core| Ok(core.registry.is_machine(key))).await.unwrap_or(false)
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        limits::CONNECTIONS - self.0.room.available_permits()
    }

    pub(crate) fn submit(&self, job: impl FnOnce(&mut Core) + Send + 'static) {
        _ = self.0.jobs.send(Some(Box::new(job)));
    }

    /// Runs `work` on the core, and returns once its transaction has ended.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, result) = oneshot::channel();
        self.submit(|core| core.transact(work, |result| _ = sender.send(result)));
        result
            .await
            .map_err(|_| Code::Busy.because("the bus is stopping; try again once it is back"))?
    }
}

impl Transport for Bus {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        Box::pin(async {
            if self.0.stopping.is_cancelled() {
                return Err(std::io::Error::other("the embedded bus has been shut down"));
            }
            let (near, far) = tokio::io::duplex(64 << 10);
            let bus = self.clone();
            tokio::spawn(async move { bus.serve(far, Door::Local).await });
            Ok(Box::new(near) as _)
        })
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bus").field(&self.0.config.database).finish()
    }
}

//! Serves one sandbox's listeners for as long as it runs.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::http::Fault;
use super::{Gateway, Refusal, Rules, Target, proxy};

/// Everything that it serves ends when it is dropped.
pub(crate) struct Egress {
    shared: Arc<Shared>,
    _open: watch::Sender<()>,
}

/// What a listener leads to.
#[derive(Clone)]
pub(crate) enum Door {
    Proxy,
    Gateway(Arc<Gateway>),
    Port(Target),
}

/// What passes a sandbox's doors.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    /// Either way.
    pub(crate) bytes: AtomicU64,
    /// Each open connection on which the sandbox spoke last holds a clone.
    pub(crate) waiting: Arc<()>,
}

pub(crate) type OnRefusal = Arc<dyn Fn(&Refusal) + Send + Sync>;

pub(super) struct Shared {
    pub(super) rules: Rules,
    on_refusal: OnRefusal,
    reported: Mutex<HashSet<Refusal>>,
    traffic: Arc<Traffic>,
    places: Arc<Semaphore>,
    open: watch::Receiver<()>,
}

impl Egress {
    pub(crate) fn new(rules: Rules, on_refusal: OnRefusal, traffic: Arc<Traffic>) -> Self {
        let (_open, open) = watch::channel(());
        let (places, reported) = (Arc::new(Semaphore::new(CONNECTIONS)), Mutex::default());
        Self {
            shared: Arc::new(Shared { rules, on_refusal, reported, traffic, places, open }),
            _open,
        }
    }

    pub(crate) fn serve(&self, listener: std::net::TcpListener, door: Door) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        self.shared.spawn(self.shared.clone().accept(TcpListener::from_std(listener)?, door));
        Ok(())
    }
}

impl Shared {
    /// A connection's errors are its own ends' to notice.
    pub(super) fn spawn(&self, task: impl Future + Send + 'static) {
        let mut open = self.open.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = task => {}
                _ = open.changed() => {}
            }
        });
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, door: Door) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let Ok(_place) = self.places.clone().acquire_owned().await else { return };
            _ = stream.set_nodelay(true);
            let client = Counted { stream, traffic: self.traffic.clone(), waiting: None, _place };
            self.spawn(self.clone().converse(client, door.clone()));
        }
    }

    async fn converse(self: Arc<Self>, client: Counted, door: Door) -> Result<(), Fault> {
        let gateway = match &door {
            Door::Port(target) => return proxy::splice(&self, client, target).await,
            Door::Gateway(gateway) => Some(gateway),
            Door::Proxy => None,
        };
        let shared = &self;
        let answer = service_fn(|request| async move {
            let answered = match gateway {
                Some(gateway) => gateway.answer(shared, request).await,
                None => proxy::answer(shared, request).await,
            };
            Ok::<_, Infallible>(answered.unwrap_or_else(|fault| {
                shared.report(&fault);
                fault.response()
            }))
        });
        let mut server = http1::Builder::new();
        server.auto_date_header(false);
        Ok(server.serve_connection(TokioIo::new(client), answer).with_upgrades().await?)
    }

    fn report(&self, fault: &Fault) {
        let Fault::Refused(refusal) = fault else { return };
        let is_news = |seen: &mut HashSet<_>| seen.len() < REPORTS && seen.insert(refusal.clone());
        if self.reported.lock().is_ok_and(|mut seen| is_news(&mut seen)) {
            (self.on_refusal)(refusal);
        }
    }
}

/// A connection from the sandbox.
struct Counted {
    stream: TcpStream,
    traffic: Arc<Traffic>,
    waiting: Option<Arc<()>>,
    _place: OwnedSemaphorePermit,
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        let read = buf.filled().len() - before;
        self.traffic.bytes.fetch_add(read as u64, Ordering::Relaxed);
        self.waiting = (read > 0).then(|| self.traffic.waiting.clone());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, buf))?;
        self.traffic.bytes.fetch_add(written as u64, Ordering::Relaxed);
        self.waiting = None;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// More than package managers open at once, and few enough to leave a worker files. The next waits.
const CONNECTIONS: usize = 128;

/// Distinct refusals that one command reports, so that it cannot fill the log with them.
const REPORTS: usize = 16;

/// Accepting fails while no file can be opened, which trying again at once would not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

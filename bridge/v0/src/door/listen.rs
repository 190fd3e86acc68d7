//! Serving the door on a listener.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, Router};
use hivebus_client::Stream;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, JoinSet};

use super::paced::{Pace, Paced};
use super::problem::Problem;
use super::{HttpDoor, browser};
use crate::Auth;

/// Bytes in a request's line and headers. An API key takes under one thousand.
const HEADER_BYTES: usize = 64 << 10;

/// How long to leave new connections waiting after `accept` failed, as for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// A socket that the caller has bound.
#[derive(Debug)]
pub enum Listener {
    /// TCP.
    Tcp(TcpListener),
    /// A Unix socket. Its permissions and removing its file are the caller's.
    Unix(UnixListener),
}

/// A door that is being served. Dropping this leaves it running until the door or its bus closes.
#[derive(Debug)]
pub struct Serving {
    door: HttpDoor,
    task: JoinHandle<usize>,
}

/// Why a door could not be served, or did not close cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// Other machines could reach a door that checks no tokens.
    #[error(
        "--auth-disabled needs a loopback address, and {0} is not one; listen on 127.0.0.1, or \
         drop the flag and run `hivebus token create`"
    )]
    NotLoopback(SocketAddr),
    /// Some requests outlasted the time to drain.
    #[error("{0} HTTP requests had not finished when the time to drain ran out, and were cut off")]
    Unfinished(usize),
    /// The listener or its task failed.
    #[error("the HTTP listener failed: {0}")]
    Io(#[from] io::Error),
}

impl Auth {
    /// Checks that a door with these credentials may listen on `address`.
    pub fn check_address(&self, address: SocketAddr) -> Result<(), ServeError> {
        let exposed = self.is_disabled() && !browser::is_loopback(address.ip());
        if exposed { Err(ServeError::NotLoopback(address)) } else { Ok(()) }
    }
}

impl HttpDoor {
    /// Serves `listener` in the background, until the door is closed or its bus stops.
    pub fn serve(&self, listener: impl Into<Listener>) -> Result<Serving, ServeError> {
        let listener = listener.into();
        let mut router = self.router().fallback(async || (StatusCode::NOT_FOUND, NOT_FOUND));
        match &listener {
            Listener::Unix(_) => router = router.layer(Extension(browser::ByUnixSocket)),
            Listener::Tcp(listener) => self.0.auth.check_address(listener.local_addr()?)?,
        }
        Ok(Serving {
            door: self.clone(),
            task: tokio::spawn(self.clone().accept(listener, router)),
        })
    }

    /// Returns how many connections it had to cut off.
    async fn accept(self, listener: Listener, router: Router) -> usize {
        let options = &self.0.options;
        let room = Arc::new(Semaphore::new(options.connections.min(Semaphore::MAX_PERMITS)));
        let full = format!("the bus has {} HTTP connections; close some", options.connections);
        let full = move || Problem::new(StatusCode::SERVICE_UNAVAILABLE, full.clone());
        let full = Router::new().fallback(move || std::future::ready(full()));
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.closed() => break,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok(stream) => {
                    let room = room.clone().try_acquire_owned().ok();
                    let router = if room.is_some() { &router } else { &full };
                    let (stream, pace) = Paced::new(stream, options.request_time, room);
                    connections.spawn(self.clone().converse(stream, pace, router.clone()));
                }
                Err(error) => {
                    tracing::debug!("cannot accept an HTTP connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(listener);
        let all_done = async { while connections.join_next().await.is_some() {} };
        _ = tokio::time::timeout(options.drain_time, all_done).await;
        let unfinished = connections.len();
        connections.shutdown().await;
        unfinished
    }

    async fn converse(self, stream: Paced, pace: Pace, router: Router) {
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |request| {
            pace.handling();
            let (pace, response) = (pace.clone(), router.call(request));
            async move { response.await.inspect(|response| pace.responded(response.status())) }
        });
        let connection = http1::Builder::new()
            .header_read_timeout(None)
            .max_buf_size(HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        let mut connection = pin!(connection);
        tokio::select! {
            _ = &mut connection => return,
            () = self.closed() => connection.as_mut().graceful_shutdown(),
        }
        _ = connection.await;
    }
}

const NOT_FOUND: &str = "404 page not found\n";

impl Serving {
    /// Closes the door, and waits for the requests in hand. Shut the bus down afterwards.
    pub async fn drain(self) -> Result<(), ServeError> {
        self.door.close();
        match self.task.await.map_err(io::Error::other)? {
            0 => Ok(()),
            unfinished => Err(ServeError::Unfinished(unfinished)),
        }
    }
}

impl Listener {
    async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        Ok(match self {
            Self::Unix(listener) => Box::new(listener.accept().await?.0),
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                // It fails only if the peer is gone, which the first read finds out as well.
                _ = stream.set_nodelay(true);
                Box::new(stream)
            }
        })
    }
}

impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Self {
        Self::Tcp(listener)
    }
}

impl From<UnixListener> for Listener {
    fn from(listener: UnixListener) -> Self {
        Self::Unix(listener)
    }
}

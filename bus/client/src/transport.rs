//! How a client reaches its bus. Every door is a byte stream that carries the same frames.

use std::io;
use std::path::PathBuf;
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

/// Opens byte streams to one bus. A client calls it again whenever its stream breaks.
pub trait Transport: Send + Sync + 'static {
    /// Opens a stream. An error should say where it tried, and what the user can do.
    fn connect(&self, attempt: Attempt) -> Connecting<'_>;
}

/// What [`Transport::connect`] returns.
pub type Connecting<'a> = Pin<Box<dyn Future<Output = io::Result<Box<dyn Stream>>> + Send + 'a>>;

/// A two-way byte stream.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Why a stream is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// The client is new.
    First,
    /// The client had a stream and lost it.
    Again,
}

/// The Unix socket at this path.
#[derive(Clone, Debug)]
pub struct UnixSocket(pub PathBuf);

impl Transport for UnixSocket {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        Box::pin(async {
            let explain = |error: io::Error| {
                let (path, advice) = (self.0.display(), advice(&error));
                io::Error::new(error.kind(), format!("{path}: {error}{advice}"))
            };
            Ok(Box::new(UnixStream::connect(&self.0).await.map_err(explain)?) as _)
        })
    }
}

impl<T: Transport + ?Sized> Transport for std::sync::Arc<T> {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        T::connect(self, attempt)
    }
}

/// What follows a socket's error: any cause that it hides, and after a semicolon the next step.
fn advice(error: &io::Error) -> &'static str {
    /// File modes give `EACCES`. Only a filter on system calls answers a connection with this.
    const EPERM: i32 = 1;
    match error.kind() {
        _ if error.raw_os_error() == Some(EPERM) => {
            ", so a sandbox blocks the connection; use hivebus's MCP tools, which run outside \
             the sandbox (`hivebus init` sets them up)"
        }
        io::ErrorKind::InvalidInput => "; use a folder with a shorter path",
        io::ErrorKind::PermissionDenied => "; check its owner and mode, and any sandbox",
        _ => "; start the bus with `hivebus serve`",
    }
}

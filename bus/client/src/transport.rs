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
                let next_step = match error.kind() {
                    io::ErrorKind::InvalidInput => "use a folder with a shorter path",
                    io::ErrorKind::PermissionDenied => "check its owner, and any sandbox",
                    _ => "start the bus with `hivebus serve`",
                };
                io::Error::new(error.kind(), format!("{}: {error}; {next_step}", self.0.display()))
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

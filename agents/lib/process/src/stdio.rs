//! This process's own standard streams, for one whose parent speaks a protocol over them.
//!
//! Tokio's change threads for every read and write, which would be a good part of a call's time.
//! Pipes and Unix sockets can be polled instead.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

/// What [`input`] gives.
pub type Input = Box<dyn AsyncRead + Send + Unpin>;

/// What [`output`] gives.
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Standard input. It may be left non-blocking, so nothing else should read it.
pub fn input() -> Input {
    let stdin = io::stdin();
    match stdin.as_fd().try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) if let Ok(socket) = socket(stdin.as_fd()) => Box::new(socket),
        Err(_) => Box::new(tokio::io::stdin()),
    }
}

/// Standard output. It may be left non-blocking, so nothing else should write to it.
pub fn output() -> Output {
    let stdout = io::stdout();
    match stdout.as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) if let Ok(socket) = socket(stdout.as_fd()) => Box::new(socket),
        Err(_) => Box::new(tokio::io::stdout()),
    }
}

fn socket(fd: BorrowedFd<'_>) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(fd.try_clone_to_owned()?);
    // This fails for anything but a Unix socket.
    socket.local_addr()?;
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

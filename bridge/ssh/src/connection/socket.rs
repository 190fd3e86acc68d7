//! A TCP connection that never waits for a delayed acknowledgement.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;

/// Until a session starts, sshd holds each small packet back until the last is acknowledged, while
/// Linux delays that acknowledgement by 40 ms. Asking for a quick one lasts only for one read.
struct Acknowledging(OwnedReadHalf);

pub(super) async fn connect(host: &str, port: u16) -> io::Result<impl hivebus_client::Stream> {
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    let (reader, writer) = socket.into_split();
    Ok(tokio::io::join(Acknowledging(reader), writer))
}

impl AsyncRead for Acknowledging {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.0).poll_read(context, buffer);
        #[cfg(target_os = "linux")]
        if read.is_ready() {
            _ = self.0.as_ref().set_quickack(true);
        }
        read
    }
}

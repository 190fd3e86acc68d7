//! The runner's way to the bus: through whichever session connected last.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use hivebus_client::{Attempt, Connecting, Stream, Transport};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use super::folder::Folder;
use crate::tunnel;

/// How long a runner with no command running waits for a session. The next one starts it again.
const PATIENCE: Duration = Duration::from_secs(600);

/// Room for a report on its way from the runner's client into the tunnel.
const BUFFER_BYTES: usize = 256 << 10;

type Wish = oneshot::Sender<Box<dyn Stream>>;

pub(super) struct Doorway {
    sessions: UnixListener,
    /// Where the command's own `hivebus` connects. Between sessions, it waits in the backlog.
    clients: UnixListener,
    wishes: mpsc::UnboundedReceiver<Wish>,
}

/// The runner's own transport. Connecting waits for a session.
#[derive(Clone)]
pub(super) struct Inside(mpsc::UnboundedSender<Wish>);

impl Doorway {
    pub(super) fn open(folder: &Folder) -> io::Result<(Self, Inside)> {
        let adopt = |listener: std::os::unix::net::UnixListener| {
            listener.set_nonblocking(true)?;
            UnixListener::from_std(listener)
        };
        let sessions = adopt(io::stdin().as_fd().try_clone_to_owned()?.into())?;
        let clients = adopt(folder.listen("bus.sock")?)?;
        let (inside, wishes) = mpsc::unbounded_channel();
        Ok((Self { sessions, clients, wishes }, Inside(inside)))
    }

    /// Returns once no session has come for a long time, and no command is `running`.
    ///
    /// A new session ends the one before with all its streams, so a dead one is never in the way.
    pub(super) async fn serve(self, running: &Cell<bool>) {
        let Self { sessions, clients, mut wishes } = self;
        let mut next = async || {
            tokio::select! {
                client = accept(&clients) => Box::new(client) as Box<dyn Stream>,
                Some(wish) = wishes.recv() => {
                    let (near, far) = tokio::io::duplex(BUFFER_BYTES);
                    _ = wish.send(Box::new(near));
                    Box::new(far)
                }
            }
        };
        let mut session = None;
        loop {
            session = match session {
                Some(current) => tokio::select! {
                    newer = accept(&sessions) => Some(newer),
                    () = tunnel::offer(current, &mut next) => None,
                },
                None => match tokio::time::timeout(PATIENCE, accept(&sessions)).await {
                    Err(_) if !running.get() => return,
                    accepted => accepted.ok(),
                },
            };
        }
    }
}

impl Transport for Inside {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        let (wish, granted) = oneshot::channel();
        _ = self.0.send(wish);
        Box::pin(async { granted.await.map_err(io::Error::other) })
    }
}

/// Running out of descriptors is no reason to end a command.
async fn accept(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

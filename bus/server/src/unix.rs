//! The Unix-socket door.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::UnixListener;

use crate::error::At;
use crate::{Bus, Door, Error, lock};

/// How long to leave new connections waiting when there are no descriptors for them.
const OUT_OF_DESCRIPTORS: Duration = Duration::from_millis(20);

impl Bus {
    /// Serves the socket beside the database in the background, and returns its path.
    ///
    /// Shutting down removes the socket and a crash leaves it, which is how a client that
    /// reconnects knows whether to start the bus again.
    pub fn listen(&self) -> Result<PathBuf, Error> {
        let path = self.layout().socket();
        let too_long = "a socket's path takes about 100 bytes at most; use a shorter folder";
        std::os::unix::net::SocketAddr::from_pathname(&path).map_err(|_| too_long).at(&path)?;
        if fs::symlink_metadata(&path).is_ok_and(|old| old.file_type().is_socket()) {
            if std::os::unix::net::UnixStream::connect(&path).is_ok() {
                return Err("another bus is listening here; stop it, or use another --db")
                    .at(&path);
            }
            fs::remove_file(&path).at(&path)?;
        }
        let listener = UnixListener::bind(&path).at(&path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).at(&path)?;
        let socket = path.clone();
        lock(&self.0.before_stopping).push(Box::new(|| _ = fs::remove_file(socket)));
        let bus = self.clone();
        tokio::spawn(async move { bus.serve_unix(listener).await });
        Ok(path)
    }

    /// Serves a caller's listener until the bus stops. Only this user and root are let in.
    pub async fn serve_unix(&self, listener: UnixListener) {
        let user = rustix::process::geteuid().as_raw();
        while let Some(accepted) = self.0.stopping.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _))
                    if stream.peer_cred().is_ok_and(|peer| [user, 0].contains(&peer.uid())) =>
                {
                    let bus = self.clone();
                    tokio::spawn(async move { bus.serve(stream, Door::Local).await });
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::debug!("cannot accept a connection: {error}");
                    tokio::time::sleep(OUT_OF_DESCRIPTORS).await;
                }
            }
        }
    }
}

//! The bus on another machine, as a transport.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::{Attempt, Connecting, Stream, Transport, wire};
use hivebus_protocol::frame::{Hello, Relay};

use crate::connection::Dialer;
use crate::exchange::Request;
use crate::{Console, Destination, Error, launch};

/// A client retries several times a second, which an SSH server would take for an attack.
const PAUSE: Duration = Duration::from_secs(2);

/// The bus at `ssh://[USER@]HOST[:PORT][/PATH/TO/SOCKET]`.
pub struct Bus {
    dialer: Dialer,
    socket: Option<String>,
}

/// A transport that tells the bus which machine each stream comes from, and who it may be.
pub(crate) struct Relayed(pub(crate) Arc<dyn Transport>, pub(crate) Relay);

impl Bus {
    /// The bus at `url`, reached with the settings in `how`, whose host is ignored.
    pub fn at(
        url: &str,
        how: Destination,
        console: Arc<dyn Console>,
    ) -> Result<impl Transport + use<>, Error> {
        let address = url.trim_start_matches("ssh://").trim_end_matches('/');
        let (host, socket) = address.split_at(address.find('/').unwrap_or(address.len()));
        let destination = Destination { host: host.into(), ..how };
        destination.check()?;
        let socket = (!socket.is_empty()).then(|| socket.into());
        let machine = rustix::system::uname().nodename().to_string_lossy().into();
        let bus = Self { dialer: Dialer::new(destination, console), socket };
        Ok(Relayed(Arc::new(bus), Relay { machine, only: None }))
    }
}

impl Transport for Bus {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            let again = attempt == Attempt::Again;
            let request = Request::Bus { socket: self.socket.clone(), again };
            let error = match launch::open(&self.dialer, &request).await {
                Ok((session, _)) => return Ok(Box::new(session) as Box<dyn Stream>),
                Err(error) => error,
            };
            if again {
                tokio::time::sleep(PAUSE).await;
            }
            Err(io::Error::other(format!("{}: {error}", self.dialer.destination.host)))
        })
    }
}

impl Transport for Relayed {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            let mut stream = self.0.connect(attempt).await?;
            wire::send(&mut stream, &Hello::Relay(self.1.clone())).await?;
            Ok(stream)
        })
    }
}

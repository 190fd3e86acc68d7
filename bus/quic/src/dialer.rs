//! A machine's end.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hivebus_client::{Attempt, Connecting, Stream, Transport};
use hivebus_protocol::{PublicKey, SecretKey};
use quinn::{ClientConfig, ConnectionError, Endpoint, TransportErrorCode};
use tokio::net::{UdpSocket, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::{Address, tls, tuning};

/// How long one attempt to connect may take: five sendings of a packet that keeps being lost.
const DIALING: Duration = Duration::from_secs(5);

/// After this much silence the port is asked whether it is closed. A bus nearby has answered by then.
const KNOCK_AFTER: Duration = Duration::from_millis(20);

/// The sockets of this process's connections, for [`hang_up`].
static OPEN: Mutex<Vec<Endpoint>> = Mutex::new(Vec::new());

/// Reaches the bus that has one key, as the machine that has another.
#[derive(Clone, Debug)]
pub struct Dialer {
    address: Address,
    bus_key: PublicKey,
    config: ClientConfig,
}

/// Tells every bus that this process is about to end.
///
/// The kernel does not do that for QUIC, so its names would seem online until they time out.
pub async fn hang_up() {
    let endpoints = std::mem::take(&mut *open());
    endpoints.iter().for_each(|endpoint| endpoint.close(0_u8.into(), b""));
    // The connections' own tasks send the packets. Waiting for a reply would slow every command.
    for _ in 0..2 * endpoints.len().min(2) {
        tokio::task::yield_now().await;
    }
}

impl Dialer {
    /// Dials `address` with `machine_key`, and talks only to the holder of `bus_key`.
    pub fn new(address: Address, bus_key: PublicKey, machine_key: &SecretKey) -> io::Result<Self> {
        let mut config = ClientConfig::new(Arc::new(tls::client(machine_key, bus_key)?));
        config.transport_config(tuning::dialer().into());
        Ok(Self { address, bus_key, config })
    }

    /// Tries all of the host's addresses at once, since the bus may listen on only one.
    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let Address { host, port } = &self.address;
        let found = lookup_host((host.as_str(), *port)).await?;
        let mut attempts: JoinSet<_> = found.map(|to| self.clone().dial_at(to)).collect();
        let mut failure = io::Error::other("the host has no address");
        while let Some(attempt) = attempts.join_next().await {
            match attempt? {
                Ok(stream) => return Ok(stream),
                Err(_) if failure.kind() == ErrorKind::PermissionDenied => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn dial_at(self, to: SocketAddr) -> io::Result<Box<dyn Stream>> {
        let endpoint = Endpoint::client(anywhere(to))?;
        let connecting =
            endpoint.connect_with(self.config.clone(), to, "bus").map_err(io::Error::other)?;
        remember(endpoint);
        tokio::select! {
            biased;
            opened = async { connecting.await?.accept_bi().await } => {
                let (send, receive) = opened.map_err(|error| self.explain(error))?;
                Ok(Box::new(tokio::io::join(receive, send)))
            }
            true = is_closed(to) => Err(io::Error::new(
                ErrorKind::ConnectionRefused,
                "nothing listens there; start the bus on that machine with `hivebus serve`",
            )),
        }
    }

    fn explain(&self, error: ConnectionError) -> io::Error {
        if let ConnectionError::ConnectionClosed(close) = &error
            && close.error_code == TransportErrorCode::CONNECTION_REFUSED
        {
            return io::Error::other("the bus is stopping, or has too many callers; try again");
        }
        if !tls::is_wrong_key(&error) {
            return io::Error::other(error);
        }
        let problem = format!(
            "the bus there does not have the pinned key {:.16} -- possible impersonation; check \
             the address, and if you know that the key was replaced, give the new one to \
             `hivebus join --bus-key`",
            self.bus_key.fingerprint()
        );
        io::Error::new(ErrorKind::PermissionDenied, problem)
    }
}

impl Transport for Dialer {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        Box::pin(async {
            let silent = |_| {
                let next_step = "check that the bus runs, and that no firewall drops UDP";
                io::Error::new(ErrorKind::TimedOut, format!("no reply in {DIALING:?}; {next_step}"))
            };
            let dialed = timeout(DIALING, self.dial()).await.map_err(silent).flatten();
            dialed
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.address)))
        })
    }
}

/// Whether the host says that nothing has the port. quinn's socket is never told, and would wait.
async fn is_closed(to: SocketAddr) -> bool {
    sleep(KNOCK_AFTER).await;
    let knock = async {
        let socket = UdpSocket::bind(anywhere(to)).await?;
        socket.connect(to).await?;
        socket.send(&[0]).await?;
        socket.ready(tokio::io::Interest::READABLE | tokio::io::Interest::ERROR).await?;
        socket.take_error()?.map_or(Ok(()), Err)
    };
    knock.await.is_err_and(|error: io::Error| error.kind() == ErrorKind::ConnectionRefused)
}

fn anywhere(to: SocketAddr) -> SocketAddr {
    let any: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    (any, 0).into()
}

fn remember(endpoint: Endpoint) {
    let mut open = open();
    open.retain(|endpoint| endpoint.open_connections() > 0);
    open.push(endpoint);
}

fn open() -> MutexGuard<'static, Vec<Endpoint>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

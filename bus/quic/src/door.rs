//! The bus's end.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::Stream;
use hivebus_protocol::{Digest, PublicKey, SecretKey, limits};
use quinn::{Connection, Endpoint, EndpointConfig, Incoming, ServerConfig, TokioRuntime};
use quinn_proto::HashedConnectionIdGenerator;
use ring::hmac;
use tokio::io::{AsyncReadExt, join};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{tls, tuning};

/// Connections at once by keys that are not enrolled. They count against the bus's own limit, so
/// they are kept too few to crowd anyone out.
pub const STRANGERS: usize = 16;

/// What such a connection may send in all: several enrolments' worth.
const STRANGER_BYTES: u64 = 16 << 10;

/// Handshakes at once. Past half of them a caller must first prove its address, so that forged
/// packets cannot take the rest.
const HANDSHAKES: usize = 256;

/// Packets kept for a caller whose handshake has yet to start. An honest one sends two or three.
const WAITING_BYTES: u64 = 16 << 10;

/// How long a connection that is over may take to deliver its last words.
const PARTING: Duration = Duration::from_secs(1);

/// How long a door that closes waits for the news to go out.
const CLOSING: Duration = Duration::from_millis(30);

/// A bus's UDP port, open to the machines that it has enrolled or invited.
#[derive(Debug)]
pub struct Door(Endpoint);

/// The bus behind a door.
pub trait Host: Clone + Send + Sync + 'static {
    /// Whether this is the key of a machine in good standing. Others get little time and room.
    fn is_enrolled(&self, key: PublicKey) -> impl Future<Output = bool> + Send;

    /// Serves the machine that proved `key`. It must write first, since that opens the stream.
    fn serve(&self, stream: impl Stream, key: PublicKey) -> impl Future<Output = ()> + Send;
}

impl Door {
    /// Serves `bus` on `socket` in the background, under its `key`.
    pub fn open(socket: UdpSocket, key: &SecretKey, bus: impl Host) -> io::Result<Self> {
        let mut config = ServerConfig::with_crypto(Arc::new(tls::server(key)?));
        config
            .transport_config(tuning::door().into())
            .max_incoming(4 * HANDSHAKES)
            .incoming_buffer_size(WAITING_BYTES);
        let endpoint = Endpoint::new(lasting(key), Some(config), socket, Arc::new(TokioRuntime))?;
        tokio::spawn(accept(endpoint.clone(), bus));
        Ok(Self(endpoint))
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Tells every caller that the bus is going, so that each starts to dial again at once.
    pub async fn close(self) {
        let endpoint = self.0.clone();
        drop(self);
        _ = timeout(CLOSING, endpoint.wait_idle()).await;
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.0.close(0_u8.into(), b"the bus is stopping");
    }
}

/// Secrets that are the same after a crash, so that the bus can reset its earlier connections
/// (RFC 9000, section 10.3) instead of leaving them to time out.
fn lasting(key: &SecretKey) -> EndpointConfig {
    let derive = |purpose: &str| {
        let seed = hmac::Key::new(hmac::HMAC_SHA256, key.reveal().as_bytes());
        Digest::of(hmac::sign(&seed, purpose.as_bytes()).as_ref()).0
    };
    let reset = hmac::Key::new(hmac::HMAC_SHA256, &derive("hivebus/1 quic reset"));
    let ids = u64::from_le_bytes(derive("hivebus/1 quic ids").as_chunks().0[0]);
    let mut config = EndpointConfig::new(Arc::new(reset));
    config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(ids)));
    // quinn's default of 20 ms would leave most of a fleet's keep-alives unanswered.
    config.min_reset_interval(Duration::ZERO);
    config
}

async fn accept(endpoint: Endpoint, bus: impl Host) {
    let [handshakes, strangers] = [HANDSHAKES, STRANGERS].map(|n| Arc::new(Semaphore::new(n)));
    while let Some(incoming) = endpoint.accept().await {
        if handshakes.available_permits() < HANDSHAKES / 2 && !incoming.remote_address_validated() {
            _ = incoming.retry();
        } else if let Ok(permit) = handshakes.clone().try_acquire_owned() {
            tokio::spawn(admit(incoming, permit, bus.clone(), strangers.clone()));
        } else {
            incoming.refuse();
        }
    }
}

async fn admit(
    incoming: Incoming,
    handshake: OwnedSemaphorePermit,
    bus: impl Host,
    strangers: Arc<Semaphore>,
) -> Option<()> {
    let opening = async {
        let connection = incoming.await.ok()?;
        let key = tls::peer(&connection)?;
        Some((connection.open_bi().await.ok()?, connection, key, bus.is_enrolled(key).await))
    };
    let ((send, receive), connection, key, enrolled) =
        timeout(limits::HANDSHAKE, opening).await.ok()??;
    drop(handshake);
    if enrolled {
        bus.serve(join(receive, send), key).await;
        part(&connection).await;
    } else if let Ok(_place) = strangers.try_acquire() {
        // One that enrols and stays is cut too, and comes back as a machine.
        let rationed = join(receive.take(STRANGER_BYTES), send);
        _ = timeout(limits::HANDSHAKE, bus.serve(rationed, key)).await;
        part(&connection).await;
    } else {
        connection.close(0_u8.into(), b"too many machines that are not enrolled are calling");
    }
    Some(())
}

/// Closing discards what is still on its way, so the caller gets to do it.
async fn part(connection: &Connection) {
    _ = timeout(PARTING, connection.closed()).await;
}

//! Reaching a bus by its URL: by the stream if it has one, and otherwise by v0's calls.

mod api;
mod http;
mod queue;
mod sending;
mod translate;
mod watch;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use hivebus_client::{Attempt, Connecting, Error, Stream, Transport, wire};
use hivebus_protocol::frame::Reply;
use hivebus_protocol::{Code, Refusal};

use self::http::{Fault, Server};
pub use self::watch::Events;
use crate::lock;
use crate::wire::Session;

/// The buffer between a client and its translator.
const PIPE_BYTES: usize = 64 << 10;

/// A [`Transport`] to the bus at an `http://` or `https://` URL. Clones share its connections.
///
/// A Go bus has no stream, so the client's requests are translated. It can then ask one name,
/// answer, say, read and acknowledge, and most other requests are refused as unsupported.
#[derive(Clone)]
pub struct Http(Arc<Shared>);

struct Shared {
    server: Server,
    settings: Settings,
    /// Set once the server has shown that it has a stream. A later 404 is then only an outage.
    streams: AtomicBool,
    /// Whether to speak plain v0 even to a server that has a stream.
    plain: bool,
    /// The session as it was last received.
    session: Mutex<Option<Session>>,
}

/// v0's client flags. Start from the default and change what you need.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The session's id. Without one, each name has a session that replaces no other.
    pub session_id: Option<String>,
    /// The name that the client acts under. With it, [`Http::resume`] can find a stream's session.
    pub name: Option<String>,
    /// A label for where the client is installed.
    pub installation_id: String,
    /// How long the session stays live without being renewed.
    pub lease_duration: Duration,
    /// The longest pause between two readings of a v0 inbox.
    pub poll_interval: Duration,
    /// How often a v0 session is renewed.
    pub heartbeat_interval: Duration,
    /// For sending, and for everything if there is no worker token.
    pub operator_token: Option<String>,
    /// For everything but sending. Sessions belong to it.
    pub worker_token: Option<String>,
    /// Says that the server is expected to want no token. It has nothing to do with TLS.
    pub insecure: bool,
    /// Whether to register the session with a v0 server, or use one that is live already.
    pub register: bool,
}

impl Http {
    /// The bus at `url`, whose path is kept as a prefix. Nothing is contacted yet.
    pub fn new(url: &str, settings: Settings) -> Result<Self, Refusal> {
        let tokens = [&settings.operator_token, &settings.worker_token];
        let sendable = tokens.into_iter().flatten().all(|token| !token.contains(char::is_control));
        Code::Invalid.unless(sendable, || "a token must not hold line breaks; copy it again")?;
        Ok(Self::of(Server::new(url)?, settings, false))
    }

    /// Takes up the live session in `settings`, when only its id is known.
    ///
    /// Connect under the session's `participant_id`. A v0 session is then read by plain v0, on
    /// any server, and nothing is registered or claimed. If a stream gave the id, a key owns the
    /// name, and the client needs that key.
    pub async fn resume(url: &str, settings: Settings) -> Result<(Self, Session), Error> {
        let settings = Settings { name: None, register: false, ..settings };
        let missing = || Code::Invalid.because("session-id is required");
        let id = settings.session_id.clone().ok_or_else(missing)?;
        let probe = Self::new(url, settings.clone())?;
        let found = probe.locate(&id).await?;
        let http = Self::of(probe.0.server.clone(), settings, !found.stream);
        *lock(&http.0.session) = Some(found.session.clone());
        Ok((http, found.session))
    }

    /// The session as the server last gave it. A stream has one only if given an id and a name.
    pub async fn session(&self) -> Result<Option<Session>, Error> {
        let (received, settings) = (lock(&self.0.session).clone(), &self.0.settings);
        let findable = !self.is_stream() || settings.name.is_some();
        match (received, &settings.session_id) {
            (None, Some(id)) if findable => Ok(Some(self.locate(id).await?.session)),
            (received, _) => Ok(received),
        }
    }

    /// Whether a client has connected by the stream, so that its requests are not translated.
    pub fn is_stream(&self) -> bool {
        self.0.streams.load(Ordering::Relaxed)
    }

    fn of(server: Server, settings: Settings, plain: bool) -> Self {
        let (streams, session) = Default::default();
        Self(Arc::new(Shared { server, settings, streams, plain, session }))
    }

    async fn open(&self) -> Result<Box<dyn Stream>, Fault> {
        if !self.0.plain {
            match self.upgrade().await {
                Ok(stream) => {
                    self.0.streams.store(true, Ordering::Relaxed);
                    return Ok(stream);
                }
                Err(fault) if fault.is_no_route() && self.is_stream() => {
                    return Err(Fault::Lost(fault.to_string()));
                }
                Err(fault) if fault.is_no_route() => {}
                Err(fault) => return Err(fault),
            }
        }
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(translate::run(self.clone(), far));
        Ok(Box::new(near))
    }
}

impl Transport for Http {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        Box::pin(async {
            match self.open().await {
                Ok(stream) => Ok(stream),
                Err(Fault::Lost(cause)) => Err(io::Error::other(cause)),
                // A client retries an I/O error for ever, but takes a refusal for an answer.
                Err(refused) => {
                    let (near, mut far) = tokio::io::duplex(PIPE_BYTES);
                    wire::send(&mut far, &Reply::Refused(refused.into())).await?;
                    Ok(Box::new(near) as _)
                }
            }
        })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            session_id: None,
            name: None,
            installation_id: "local".into(),
            lease_duration: Duration::from_secs(120),
            poll_interval: Duration::from_millis(100),
            heartbeat_interval: Duration::from_secs(15),
            operator_token: None,
            worker_token: None,
            insecure: false,
            register: true,
        }
    }
}

/// Leaves the tokens out.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("session_id", &self.session_id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.0.server.url()).finish()
    }
}

//! NATS: connecting, each site's stream, and the consumer of this site's own.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, push};
use async_nats::jetstream::context::PublishAckFuture;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use hivebus_protocol::PublicKey;
use tokio::sync::watch;

use crate::Error;

/// What a site's stream may hold. Past it, the rest waits at the sender.
const STREAM_BYTES: i64 = 256 << 20;

/// How long NATS keeps a packet. The sender has it still, and an abandoned stream should empty.
const STREAM_AGE: Duration = Duration::from_secs(14 * 86_400);

/// The copies of a stream in a cluster: the fewest that outlive one node.
const REPLICAS: usize = 3;

/// How long NATS has to answer. Electing a leader can take longer, and is waited out by retrying.
const REQUEST_TIME: Duration = Duration::from_secs(4);

/// An idle consumer is told this often that it is alive. After two silent turns it is made anew.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Packets that NATS hands over before the first is acknowledged. It bounds the link's memory.
const UNACKNOWLEDGED: i64 = 64;

/// The longest pause between attempts to connect.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How to reach NATS.
pub struct Settings {
    /// One or more `nats://` or `tls://` addresses of one cluster.
    pub servers: Vec<String>,
    /// How to log in.
    pub credentials: Option<Credentials>,
    /// How to secure the connection.
    pub tls: Tls,
    /// The copies of a stream that this link makes. The default is 3 in a cluster, and else 1.
    pub replicas: Option<usize>,
}

/// A way to log in to NATS. It has no `Debug`, so that it cannot end up in a log.
pub enum Credentials {
    /// The text of a `.creds` file: a user's JWT and seed.
    Creds(String),
    /// A token.
    Token(String),
    /// A user and a password.
    Password(String, String),
}

/// TLS is required if any of this is set, or an address starts with `tls://`.
#[derive(Debug, Default)]
pub struct Tls {
    /// The authorities to trust instead of the system's.
    pub ca: Option<PathBuf>,
    /// A certificate and its key, for a server that asks for one.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// A connection to NATS, which reconnects by itself.
#[derive(Clone)]
pub(crate) struct Carrier {
    client: async_nats::Client,
    context: Context,
    replicas: Option<usize>,
    /// Whether it is connected. A change means that something may have been lost.
    pub(crate) connected: watch::Receiver<bool>,
}

/// The subject on which the site with this key takes packets.
pub fn subject_of(site: PublicKey) -> String {
    format!("hivebus.site.{:.32}", site.fingerprint())
}

/// The stream that holds them.
pub fn stream_of(site: PublicKey) -> String {
    format!("HIVEBUS_{:.32}", site.fingerprint())
}

impl Carrier {
    /// Waits for a cluster that is down, but not for one that has said no.
    pub(crate) async fn connect(settings: &Settings) -> Result<Self, Error> {
        let servers: Vec<_> =
            settings.servers.iter().map(|url| address(url)).collect::<Result<_, _>>()?;
        let (events, connected) = watch::channel(true);
        let mut reported = false;
        loop {
            let error = match options(settings, events.clone())?.connect(&servers).await {
                Ok(client) => {
                    let mut context = jetstream::new(client.clone());
                    context.set_timeout(REQUEST_TIME);
                    return Ok(Self { client, context, replicas: settings.replicas, connected });
                }
                Err(error) => error,
            };
            use ConnectErrorKind::{Authentication, AuthorizationViolation, Dns, Io, TimedOut};
            match error.kind() {
                Authentication | AuthorizationViolation => {
                    let next_step = "check --creds, --token-file, or --user and --password-file";
                    return Err(Error::Connect(format!("{error}; {next_step}")));
                }
                Dns | Io | TimedOut if !is_about_tls(&error) => {}
                _ => return Err(Error::Connect(format!("{error}; check the address and --ca"))),
            }
            if !std::mem::replace(&mut reported, true) {
                tracing::warn!("cannot reach NATS, and will keep trying: {error}");
            }
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
    }

    /// The most that one message can hold.
    pub(crate) fn packet_bytes(&self) -> usize {
        self.client.max_payload()
    }

    /// Starts publishing. The result resolves once the stream has the packet.
    pub(crate) async fn publish(
        &self,
        to: PublicKey,
        packet: Vec<u8>,
    ) -> Result<PublishAckFuture, String> {
        self.context.publish(subject_of(to), packet.into()).await.map_err(|error| error.to_string())
    }

    /// The site's stream, which whoever comes first makes. One that is there is used as it is.
    pub(crate) async fn stream(&self, site: PublicKey) -> Result<Stream, String> {
        let clustered = self.client.server_info().cluster.is_some();
        let config = stream::Config {
            name: stream_of(site),
            subjects: vec![subject_of(site)],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            max_bytes: STREAM_BYTES,
            max_age: STREAM_AGE,
            num_replicas: self.replicas.unwrap_or(if clustered { REPLICAS } else { 1 }),
            ..stream::Config::default()
        };
        let stream = self.context.get_or_create_stream(config).await;
        stream.map_err(|error| format!("cannot open the stream {}: {error}", stream_of(site)))
    }

    /// The packets for `site`, from the oldest that was not acknowledged.
    pub(crate) async fn inbox(&self, site: PublicKey) -> Result<push::Messages, String> {
        const CONSUMER: &str = "link";
        let stream = self.stream(site).await?;
        // The old one would offer what it had in flight only later, behind newer packets.
        _ = stream.delete_consumer(CONSUMER).await;
        let config = push::Config {
            durable_name: Some(CONSUMER.into()),
            deliver_subject: self.client.new_inbox(),
            ack_policy: AckPolicy::Explicit,
            max_ack_pending: UNACKNOWLEDGED,
            idle_heartbeat: HEARTBEAT,
            ..push::Config::default()
        };
        let failed =
            |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", stream_of(site));
        let consumer = stream.create_consumer(config).await.map_err(|error| failed(&error))?;
        consumer.messages().await.map_err(|error| failed(&error))
    }
}

fn address(url: &str) -> Result<ServerAddr, Error> {
    // Neither error repeats the address, which may hold a secret.
    if url.contains('@') {
        return Err(Error::Settings(
            "keep credentials out of the address, where `ps` shows them; use --creds, \
             --token-file, or --user and --password-file"
                .into(),
        ));
    }
    let known = ["nats://", "tls://"].iter().any(|scheme| url.starts_with(scheme));
    url.parse().ok().filter(|_| known).ok_or_else(|| {
        Error::Settings("write each NATS address as nats://HOST[:PORT] or tls://HOST[:PORT]; see `hivebus link --help`".into())
    })
}

fn options(settings: &Settings, events: watch::Sender<bool>) -> Result<ConnectOptions, Error> {
    let mut options = match &settings.credentials {
        None => ConnectOptions::new(),
        Some(Credentials::Token(token)) => ConnectOptions::with_token(token.clone()),
        Some(Credentials::Password(user, password)) => {
            ConnectOptions::with_user_and_password(user.clone(), password.clone())
        }
        Some(Credentials::Creds(text)) => ConnectOptions::with_credentials(text).map_err(|_| {
            Error::Settings("the credentials file holds no NATS user JWT and seed".into())
        })?,
    };
    if let Some(ca) = &settings.tls.ca {
        options = options.add_root_certificates(ca.clone()).require_tls(true);
    }
    if let Some((certificate, key)) = &settings.tls.identity {
        options =
            options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
    }
    let pause =
        |attempt: usize| LONGEST_PAUSE.min(Duration::from_millis(20) * attempt.min(1000) as u32);
    let options = options.name("hivebus link").max_reconnects(None).reconnect_delay_callback(pause);
    Ok(options.event_callback(move |event| {
        match event {
            Event::Connected | Event::Disconnected => {
                let up = event == Event::Connected;
                events.send_if_modified(|connected| std::mem::replace(connected, up) != up);
            }
            Event::ServerError(error) => tracing::warn!("NATS says: {error}"),
            _ => {}
        }
        async {}
    }))
}

/// A certificate that is refused comes as an I/O error, but waiting will not mend it.
fn is_about_tls(error: &async_nats::ConnectError) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::InvalidData)
}

//! From a destination to a logged-in SSH connection, the way the user's `ssh` would get there.

mod auth;
mod config;
mod known_hosts;
mod socket;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_client::Stream;
use russh::client::{self, Handle};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{PrivateKey, PublicKeyOrCertificate};
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;
use tokio::sync::Notify;

use self::config::Config;
use self::known_hosts::{KnownHosts, fingerprint};
use crate::{Error, blocking, lock};

/// The time to reach a host and see its key, unless `ConnectTimeout` says otherwise.
const CONNECTING: Duration = Duration::from_secs(20);

/// Unless `ServerAliveInterval` says otherwise. A dead link is then noticed within a minute.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// More jump hosts than this are a loop in the configuration.
const JUMPS: usize = 8;

/// The end of what the far side wrote to stderr, where programs put their reason for failing.
const COMPLAINT_BYTES: usize = 1024;

/// A host, and how to get there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Destination {
    /// `[USER@]HOST[:PORT]`, where the host may be an alias.
    pub host: String,
    /// The SSH configuration to read instead of the user's.
    pub config: Option<PathBuf>,
    /// Whether to record the key of a host that has none yet, without asking.
    #[serde(skip)]
    pub accept_new_host_key: bool,
    /// The hivebus to copy over instead of this program.
    pub remote_binary: Option<PathBuf>,
}

/// The person at this end, if there is one.
pub trait Console: Send + Sync + 'static {
    /// Shows `prompt` and waits for a line, hiding it if it is `secret`. `None` if nobody is there.
    fn ask(&self, prompt: &str, secret: bool) -> Option<String>;

    /// Hivebus is being copied to `host`. The function is called with the bytes sent so far.
    fn copying(&self, host: &str, size_bytes: u64) -> Box<dyn Fn(u64) + Send + Sync>;
}

/// Connects to one destination, as often as needed.
pub(crate) struct Dialer {
    pub(crate) destination: Destination,
    pub(crate) console: Arc<dyn Console>,
    unlocked: Mutex<HashMap<PathBuf, Arc<PrivateKey>>>,
}

/// It stays open for as long as this or one of its sessions exists.
pub(crate) struct Connection {
    handle: Handle<Guard>,
    complaint: Arc<Mutex<Vec<u8>>>,
}

/// A remote command's standard input and output.
pub(crate) type Session = BufReader<russh::ChannelStream<client::Msg>>;

/// Judges the host's key, and listens to its complaints.
struct Guard {
    known: KnownHosts,
    config: Config,
    console: Arc<dyn Console>,
    accept_new: bool,
    key_seen: Arc<Notify>,
    complaint: Arc<Mutex<Vec<u8>>>,
}

impl Destination {
    /// Checks that the host is written as one.
    pub fn check(&self) -> Result<(), Error> {
        config::as_argument(&self.host).map(drop)
    }

    /// The host without its user.
    pub(crate) fn machine(&self) -> &str {
        self.host.trim_start_matches("ssh://").rsplit('@').next().unwrap_or_default()
    }
}

impl Dialer {
    pub(crate) fn new(destination: Destination, console: Arc<dyn Console>) -> Self {
        Self { destination, console, unlocked: Mutex::default() }
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        let file = self.destination.config.as_deref();
        let mut config = Config::resolve(&self.destination.host, file, None).await?;
        let mut beyond = Vec::new();
        while let Some(jumps) = config.get("proxyjump") {
            if beyond.len() == JUMPS {
                return Err(Error::Config(
                    "ProxyJump leads in a circle; exempt the jump host".into(),
                ));
            }
            let (earlier, last) =
                jumps.rsplit_once(',').map_or((None, jumps), |(a, b)| (Some(a), b));
            let jump = Config::resolve(last, file, earlier).await?;
            beyond.push(std::mem::replace(&mut config, jump));
        }
        let mut connection = self.log_in(dial(&config), &config).await?;
        for config in beyond.iter().rev() {
            let (host, port) = (config.text("hostname"), config.port().into());
            let onward = async {
                let channel =
                    connection.handle.channel_open_direct_tcpip(host, port, "127.0.0.1", 0);
                Ok(Box::new(channel.await?.into_stream()) as _)
            };
            connection = self.log_in(onward, config).await?;
        }
        Ok(connection)
    }

    async fn log_in(
        &self,
        stream: impl Future<Output = Result<Box<dyn Stream>, Error>>,
        config: &Config,
    ) -> Result<Connection, Error> {
        let known = KnownHosts::read(config)?;
        let settings = Arc::new(settings(config, &known));
        let (key_seen, complaint) = (Arc::<Notify>::default(), Arc::<Mutex<_>>::default());
        let guard = Guard {
            known,
            config: config.clone(),
            console: self.console.clone(),
            accept_new: self.destination.accept_new_host_key,
            key_seen: key_seen.clone(),
            complaint: complaint.clone(),
        };
        let patience = config.seconds("connecttimeout").unwrap_or(CONNECTING);
        // The clock stops at the host's key, over which a person may take any time.
        let mut handle = tokio::select! {
            handle = async { client::connect_stream(settings, stream.await?, guard).await } => handle?,
            Err(_) = tokio::time::timeout(patience, key_seen.notified()) => {
                let host = config.text("hostname");
                return Err(Error::Unreachable(format!("{host} did not answer within {patience:?}")));
            }
        };
        auth::log_in(&mut handle, config, self).await?;
        Ok(Connection { handle, complaint })
    }
}

impl Connection {
    /// Has the user's login shell run `command`.
    pub(crate) async fn run(&self, command: &str) -> Result<Session, Error> {
        lock(&self.complaint).clear();
        let channel = self.handle.channel_open_session().await?;
        channel.exec(false, command).await?;
        Ok(BufReader::new(channel.into_stream()))
    }

    /// What the last command wrote to stderr. It is an error if the connection has broken.
    pub(crate) async fn complaint(&self) -> Result<String, Error> {
        self.handle.send_ping().await?;
        match self.handle.is_closed() {
            true => Err(russh::Error::Disconnect.into()),
            false => Ok(String::from_utf8_lossy(&lock(&self.complaint)).trim().into()),
        }
    }
}

impl Guard {
    async fn admit(&self, key: &KeyData) -> Result<(), Error> {
        if self.known.check(key)? {
            return Ok(());
        }
        let (name, fingerprint) = (self.known.name.clone(), fingerprint(key));
        let accepted = match self.config.text("stricthostkeychecking") {
            _ if self.accept_new => true,
            "accept-new" | "false" | "no" => true,
            "ask" => {
                let prompt = format!(
                    "The host {name} is new. Its key is {fingerprint}.\nTrust it? (yes/no) "
                );
                let answer = ask(&self.console, &self.config, prompt, false).await;
                answer.is_some_and(|answer| answer.trim().eq_ignore_ascii_case("yes"))
            }
            _ => false,
        };
        if !accepted {
            return Err(Error::HostKeyUnknown { name, fingerprint });
        }
        tracing::info!("recorded the host key of {name}: {fingerprint}");
        self.known.add(key)
    }
}

impl client::Handler for Guard {
    type Error = Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Error> {
        self.key_seen.notify_one();
        let key = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data(),
            PublicKeyOrCertificate::Certificate(it) if self.known.check_certificate(it)? => {
                return Ok(true);
            }
            PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key(),
        };
        self.admit(key).await.map(|()| true)
    }

    async fn extended_data(
        &mut self,
        _: russh::ChannelId,
        _: u32,
        data: &[u8],
        _: &mut client::Session,
    ) -> Result<(), Error> {
        let mut complaint = lock(&self.complaint);
        complaint.extend(data);
        let excess = complaint.len().saturating_sub(COMPLAINT_BYTES);
        complaint.drain(..excess);
        Ok(())
    }
}

fn settings(config: &Config, known: &KnownHosts) -> client::Config {
    let mut preferred = russh::Preferred::DEFAULT;
    // RSA with SHA-1 can be forged.
    preferred.key.to_mut().retain(|key| *key != russh::keys::Algorithm::Rsa { hash: None });
    preferred.key.to_mut().sort_by_key(|algorithm| !known.records(algorithm));
    if known.has_authority() {
        preferred.host_key_certificates = preferred.key.clone();
    }
    let mut settings = client::Config::default();
    settings.preferred = preferred;
    settings.keepalive_interval = Some(config.seconds("serveraliveinterval").unwrap_or(KEEPALIVE));
    settings.keepalive_max = config.text("serveralivecountmax").parse().unwrap_or(3);
    settings
}

/// The stream to the first host: its ProxyCommand, or else TCP.
async fn dial(config: &Config) -> Result<Box<dyn Stream>, Error> {
    let (host, port) = (config.text("hostname"), config.port());
    let failed = |error| Error::Unreachable(format!("{host} port {port}: {error}"));
    let Some(command) = config.get("proxycommand") else {
        return Ok(Box::new(socket::connect(host, port).await.map_err(failed)?));
    };
    let mut proxy = tokio::process::Command::new("sh");
    proxy.arg("-c").arg(format!("exec {}", config.expand(command)));
    let proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut proxy = proxy.spawn().map_err(failed)?;
    let (Some(input), Some(output), Some(errors)) =
        (proxy.stdin.take(), proxy.stdout.take(), proxy.stderr.take())
    else {
        return Err(failed(std::io::ErrorKind::BrokenPipe.into()));
    };
    // Were it handed our stderr, it would hold a caller's pipe open after we have detached.
    tokio::spawn(async {
        let mut lines = tokio::io::AsyncBufReadExt::lines(BufReader::new(errors));
        while let Ok(Some(line)) = lines.next_line().await {
            tracing::warn!("{line}");
        }
    });
    Ok(Box::new(tokio::io::join(output, input)))
}

async fn ask(
    console: &Arc<dyn Console>,
    config: &Config,
    prompt: String,
    secret: bool,
) -> Option<String> {
    let console = (!config.is_on("batchmode")).then(|| console.clone())?;
    blocking(move || console.ask(&prompt, secret)).await
}

//! From `--server` to a connected client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_client::{Client, Error, Home, Identity, Options, Pins, Transport, UnixSocket};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Code, EnvelopeError, KeyError};
use hivebus_quic::{Hub, Hubs};
use hivebus_server::Layout;
use hivebus_v0::{Http, wire};

use crate::commands::dispatch;
use crate::flags::trimmed;
use crate::on_demand::OnDemand;
use crate::secrets;
use crate::session::{Session, SessionFlags};
use crate::whoami::{self, Me};

#[derive(Args, Debug)]
pub(crate) struct Server {
    /// The bus: a socket's path, or an http, ssh or quic URL [default: the joined bus, or the local one, started if need be]
    #[arg(long, env = "HIVEBUS_SERVER", hide_env_values = true, value_parser = trimmed, display_order = 800)]
    server: Option<String>,
    #[command(flatten)]
    pub(crate) session: SessionFlags,
}

#[derive(Args, Debug)]
pub(crate) struct Operator {
    /// The operator's key file [default: beside the bus's socket]
    #[arg(long, value_name = "FILE", display_order = 801)]
    operator_key: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) server: Server,
}

#[derive(Args, Debug)]
pub(crate) struct Database {
    /// The bus's database [default: bus.db in $HIVEBUS_HOME, or in ~/.hivebus]
    #[arg(long, value_name = "FILE")]
    pub(crate) db: Option<PathBuf>,
}

/// Where a bus is.
pub(crate) enum Address {
    /// The home's own bus, which a client may start.
    Home(Home),
    Socket(PathBuf),
    Http(Http),
    /// Any other bus whose files are out of reach.
    Remote(Arc<dyn Transport>),
}

impl Server {
    pub(crate) fn is_given(&self) -> bool {
        self.server.as_ref().is_some_and(|server| !server.is_empty())
    }

    pub(crate) fn address(&self) -> anyhow::Result<Address> {
        self.address_for(None)
    }

    /// The `--server` that leads a child process to this bus, but does not let it start one.
    pub(crate) fn for_children(&self) -> anyhow::Result<std::ffi::OsString> {
        Ok(match self.address()? {
            Address::Home(home) => home.socket().into(),
            _ => self.server.clone().unwrap_or_default().into(),
        })
    }

    fn address_for(&self, client: Option<&Options>) -> anyhow::Result<Address> {
        if let Some(url) = self.http_url() {
            return Ok(Address::Http(Http::new(url, self.session.settings(client)?)?));
        }
        if let Some(hub) = self.hub()? {
            return Ok(Address::Remote(Arc::new(hub.dialer(&Home::from_env()?)?)));
        }
        let server = self.server.as_deref().unwrap_or_default();
        let path = server.strip_prefix("unix://").or_else(|| server.strip_prefix("unix:"));
        Ok(match path {
            _ if server.is_empty() => Address::Home(Home::from_env()?),
            Some(path) => Address::Socket(path.into()),
            None if server.starts_with("ssh://") => Address::Remote(dispatch::transport(server)?),
            None if !server.contains(':') || Path::new(server).is_absolute() => {
                Address::Socket(server.into())
            }
            None => bail!(
                "server URL must use http or https, ssh or quic, or be a socket's path: {server}"
            ),
        })
    }

    /// The bus, if it is one that this machine has joined.
    fn hub(&self) -> anyhow::Result<Option<Hub>> {
        let hubs = || Hubs::of(&Home::from_env()?);
        match self.server.as_deref().unwrap_or_default() {
            "" => Ok(hubs()?.chosen().cloned()),
            url if url.starts_with("quic://") => Ok(Some(hubs()?.at(url.parse()?).context(
                "this machine has joined no bus; run `hivebus invite PREFIX` on the bus's machine",
            )?)),
            _ => Ok(None),
        }
    }

    /// What `name` is called on this bus: on a joined one, it goes below the machine's prefix.
    ///
    /// Whatever is wrong with the record of that bus is reported on connecting.
    pub(crate) fn qualified(&self, name: &str) -> String {
        self.hub().ok().flatten().map_or_else(|| name.into(), |hub| hub.qualified(name))
    }

    /// Options that act as `name` on this bus, with its stored key.
    pub(crate) fn options(&self, name: &str) -> anyhow::Result<Options> {
        let (home, name) = (Home::from_env()?, self.qualified(name));
        home.options(&name).map_err(|error| whoami::explain_keyless(&home, &name, error))
    }

    fn http_url(&self) -> Option<&str> {
        let server = self.server.as_deref()?;
        let (scheme, _) = server.split_once("://")?;
        ["http", "https"].contains(&&*scheme.to_ascii_lowercase()).then_some(server)
    }

    /// Whether the command was written for the Go hivebus, whose habits then apply.
    pub(crate) fn is_v0_script(&self) -> bool {
        self.session.id().is_some()
    }

    /// Connects to read the mail of the given name, or else of the session, or else one's own.
    pub(crate) async fn connect_reader(&self, me: &Me) -> anyhow::Result<(Client, Session)> {
        // As in v0, an empty --participant is none.
        let given = me.given().filter(|name| !name.is_empty());
        let resumes = given.is_none() && self.is_v0_script();
        let name = given.or_else(whoami::from_environment);
        if resumes && let Some(found) = self.find_session(name.is_none()).await? {
            return resume(found, Home::from_env()?.pins()).await;
        }
        if name.as_deref() == Some(OPERATOR) {
            whoami::refuse_agents()?;
            return Ok((self.connect_operator(None).await?, self.session.implied(OPERATOR)?));
        }
        let options = self.options(&whoami::reader(name)?)?;
        let address = self.address_for(Some(&options))?;
        let client = address.connect(self.guarded(options)).await?;
        let kept = if let Address::Http(http) = address { http.session().await? } else { None };
        let session = kept.map_or_else(|| self.session.implied(client.name()), |s| Ok(s.into()))?;
        Ok((client, session))
    }

    /// Connects to ask under the given name, or else the session's, or else one's own.
    pub(crate) async fn connect_asker(&self, me: &Me, pins: Pins) -> anyhow::Result<Client> {
        let live_session = self.http_url().filter(|_| !self.session.ask_registers());
        // Claiming the name of a keyless session would shut out whoever registered it.
        if live_session.is_some()
            && let Some(found) = self.find_session(me.chosen().is_none()).await?
            && me.given().is_none_or(|name| name == found.1.registration.participant_id)
        {
            return Ok(resume(found, pins).await?.0);
        }
        let mut options = self.options(&me.name())?;
        options.pins = pins;
        let Some(url) = live_session else { return self.connect_with(options).await };
        let mut settings = self.session.settings(Some(&options))?;
        settings.register = false;
        Ok(Client::connect(Http::new(url, settings)?, self.guarded(options)).await?)
    }

    /// The live session that `--session-id` names. Its absence is an error only if it is `needed`.
    async fn find_session(&self, needed: bool) -> anyhow::Result<Option<(Http, wire::Session)>> {
        let Some(url) = self.http_url() else {
            ensure!(!needed, "only an HTTP bus has sessions; add --agent NAME");
            return Ok(None);
        };
        match Http::resume(url, self.session.settings(None)?).await {
            Err(error) if !needed && error.code() == Some(Code::NotFound) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Fails if an HTTP bus is down. A client waits through outages, and v0 tells them from silence.
    pub(crate) async fn check_up(&self) -> anyhow::Result<()> {
        if self.http_url().is_some() {
            hivebus_client::greeting(&self.address()?.transport()).await?;
        }
        Ok(())
    }

    /// Connects under `name`, with its stored key.
    pub(crate) async fn connect(&self, name: &str) -> anyhow::Result<Client> {
        self.connect_with(self.options(name)?).await
    }

    pub(crate) async fn connect_with(&self, options: Options) -> anyhow::Result<Client> {
        self.address_for(Some(&options))?.connect(self.guarded(options)).await
    }

    /// Has the client look for credentials in all that it signs.
    fn guarded(&self, mut options: Options) -> Options {
        options.veto = Some(if self.is_v0_script() { secrets::warn } else { secrets::refuse });
        options
    }

    /// Connects in order to look. With no name chosen, a person sees all that the operator may.
    pub(crate) async fn view(&self, name: Option<String>) -> anyhow::Result<Client> {
        if name.is_none()
            && whoami::agent_mark().is_none()
            && let Some(key_file) = self.operator_key_file().await?
            && let Some(operator) = Identity::open(&key_file)?
        {
            let connected = self.connect_as(operator).await;
            match connected.as_ref().err().and_then(anyhow::Error::downcast_ref) {
                Some(Error::Envelope(EnvelopeError::Key(why @ KeyError::Unavailable(_)))) => {
                    tracing::warn!("not looking as the operator: {why}");
                }
                _ => return connected,
            }
        }
        self.connect(&name.unwrap_or_else(whoami::default_name)).await
    }

    async fn connect_operator(&self, key_file: Option<PathBuf>) -> anyhow::Result<Client> {
        if let Some(Hub { address, .. }) = self.hub()? {
            bail!(
                "the operator of {address} cannot work through a joined machine; run this on the \
                 bus's machine, or with --server ssh://HOST"
            );
        }
        let key_file = match key_file {
            Some(key_file) => key_file,
            None => {
                self.operator_key_file().await?.context("give the key with --operator-key FILE")?
            }
        };
        let identity = Identity::open(&key_file)?.with_context(|| {
            format!(
                "there is no operator key at {}; give it with --operator-key FILE, or if it is \
                 lost run `hivebus stop` and `hivebus operator reset`",
                key_file.display()
            )
        })?;
        self.connect_as(identity).await
    }

    async fn connect_as(&self, identity: Identity) -> anyhow::Result<Client> {
        let (home, mut options) = (Home::from_env()?, Options::new(identity));
        options.pins = home.pins();
        options.snapshot = Some(home.snapshot_file(options.identity.name()));
        self.connect_with(options).await
    }

    /// Where the operator key would be. A bus that has never run is started, which makes the key.
    async fn operator_key_file(&self) -> anyhow::Result<Option<PathBuf>> {
        let address = self.address()?;
        let key_file = address.layout().map(|layout| layout.operator_key());
        if matches!(&address, Address::Home(home) if !home.database().exists() || !home.socket().exists())
        {
            hivebus_client::greeting(&address.transport()).await?;
        }
        Ok(key_file)
    }
}

/// Connects under the name that the session was given earlier.
async fn resume(
    (http, session): (Http, wire::Session),
    pins: Pins,
) -> anyhow::Result<(Client, Session)> {
    let mut options = Home::from_env()?.options(&session.registration.participant_id)?;
    options.pins = pins;
    options.veto = Some(secrets::warn);
    Ok((Client::connect(http, options).await?, session.into()))
}

impl Operator {
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        whoami::refuse_agents()?;
        self.server.connect_operator(self.operator_key.clone()).await
    }
}

impl Database {
    pub(crate) fn layout(&self) -> anyhow::Result<Layout> {
        Ok(Layout::of(
            self.db.clone().map_or_else(|| Home::from_env().map(|home| home.database()), Ok)?,
        ))
    }
}

impl Address {
    async fn connect(&self, options: Options) -> anyhow::Result<Client> {
        let transport = self.transport();
        let connected = Client::connect(transport.clone(), options.clone()).await;
        let Self::Home(home) = self else { return Ok(connected?) };
        let greeting = match &connected {
            Ok(client) => client.greeting(),
            Err(error) if error.code() == Some(Code::Unsupported) => {
                hivebus_client::greeting(&transport).await?
            }
            Err(_) => return Ok(connected?),
        };
        if !OnDemand(home.clone()).replace_if_outdated(&greeting).await? {
            return Ok(connected?);
        }
        Ok(Client::connect(transport, options).await?)
    }

    /// As [`transport`](Self::transport), but it never starts a bus.
    pub(crate) fn running(&self) -> Arc<dyn Transport> {
        match self {
            Self::Home(home) => Arc::new(UnixSocket(home.socket())),
            _ => self.transport(),
        }
    }

    pub(crate) fn transport(&self) -> Arc<dyn Transport> {
        match self {
            Self::Http(http) => Arc::new(http.clone()),
            Self::Remote(transport) => transport.clone(),
            Self::Home(home) => Arc::new(OnDemand(home.clone())),
            Self::Socket(path) => Arc::new(UnixSocket(path.clone())),
        }
    }

    /// The bus's files, if it is on this machine.
    pub(crate) fn layout(&self) -> Option<Layout> {
        match self {
            Self::Home(home) => Some(Layout::of(home.database())),
            Self::Socket(path) => Some(Layout::of(path.with_extension("db"))),
            Self::Http(_) | Self::Remote(_) => None,
        }
    }
}

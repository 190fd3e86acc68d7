//! From `--server` to a connected client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_client::{Client, Home, Identity, Options, Transport, UnixSocket};
use hivebus_protocol::Code;
use hivebus_server::Layout;

use crate::flags::trimmed;
use crate::on_demand::OnDemand;
use crate::whoami;

#[derive(Args, Debug)]
pub(crate) struct Server {
    /// The bus: a socket's path, or http://HOST:PORT [default: the local bus, started if need be]
    #[arg(long, env = "HIVEBUS_SERVER", hide_env_values = true, value_parser = trimmed, display_order = 800)]
    server: Option<String>,
}

#[derive(Args, Debug)]
pub(crate) struct Operator {
    #[command(flatten)]
    server: Server,
    /// The operator's key file [default: beside the bus's socket]
    #[arg(long, value_name = "FILE", display_order = 801)]
    operator_key: Option<PathBuf>,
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
    /// A bus whose files are out of reach.
    Remote(Arc<dyn Transport>),
}

impl Server {
    pub(crate) fn is_given(&self) -> bool {
        self.server.as_ref().is_some_and(|server| !server.is_empty())
    }

    pub(crate) fn address(&self) -> anyhow::Result<Address> {
        let server = self.server.as_deref().unwrap_or_default();
        let path = server.strip_prefix("unix://").or_else(|| server.strip_prefix("unix:"));
        Ok(match path {
            _ if server.is_empty() => Address::Home(Home::from_env()?),
            Some(path) => Address::Socket(path.into()),
            None if server.starts_with("ssh://") => {
                Address::Remote(crate::commands::dispatch::transport(server)?)
            }
            None if !server.contains(':') || Path::new(server).is_absolute() => {
                Address::Socket(server.into())
            }
            None => bail!("server URL must use http or https, or be a socket's path: {server}"),
        })
    }

    pub(crate) fn is_v0_script(&self) -> bool {
        false
    }
    pub(crate) fn session_id(&self, name: &str) -> String {
        name.into()
    }
    pub(crate) async fn connect_reader(
        &self,
        name: Option<String>,
    ) -> anyhow::Result<(Client, serde_json::Value)> {
        Ok((self.connect(&name.unwrap_or_else(whoami::default_name)).await?, no_session()))
    }

    /// Connects under `name`, with its stored key.
    pub(crate) async fn connect(&self, name: &str) -> anyhow::Result<Client> {
        self.connect_with(Home::from_env()?.options(name)?).await
    }

    pub(crate) async fn connect_with(&self, options: Options) -> anyhow::Result<Client> {
        let address = self.address()?;
        let transport = address.transport();
        let connected = Client::connect(transport.clone(), options.clone()).await;
        let Address::Home(home) = address else { return Ok(connected?) };
        let greeting = match &connected {
            Ok(client) => client.greeting(),
            Err(error) if error.code() == Some(Code::Unsupported) => {
                hivebus_client::greeting(&transport).await?
            }
            Err(_) => return Ok(connected?),
        };
        if !OnDemand(home).replace_if_outdated(&greeting).await? {
            return Ok(connected?);
        }
        Ok(Client::connect(transport, options).await?)
    }

    /// Connects in order to look. With no name chosen, a person sees all that the operator may.
    pub(crate) async fn view(&self, name: Option<String>) -> anyhow::Result<Client> {
        if name.is_none()
            && whoami::agent_mark().is_none()
            && let Some(key_file) = self.operator_key_file().await?
            && let Some(operator) = Identity::open(&key_file)?
        {
            return self.connect_as(operator).await;
        }
        self.connect(&name.unwrap_or_else(whoami::default_name)).await
    }

    async fn connect_as(&self, identity: Identity) -> anyhow::Result<Client> {
        let mut options = Options::new(identity);
        options.pins = Home::from_env()?.pins();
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

impl Operator {
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        whoami::refuse_agents()?;
        let key_file = match &self.operator_key {
            Some(key_file) => key_file.clone(),
            None => self
                .server
                .operator_key_file()
                .await?
                .context("give the key with --operator-key FILE")?,
        };
        let identity = Identity::open(&key_file)?.with_context(|| {
            format!(
                "there is no operator key at {}; give it with --operator-key FILE, or if it is \
                 lost run `hivebus stop` and `hivebus operator reset`",
                key_file.display()
            )
        })?;
        self.server.connect_as(identity).await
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
    /// As [`transport`](Self::transport), but it never starts a bus.
    pub(crate) fn running(&self) -> Arc<dyn Transport> {
        match self {
            Self::Home(home) => Arc::new(UnixSocket(home.socket())),
            _ => self.transport(),
        }
    }

    pub(crate) fn transport(&self) -> Arc<dyn Transport> {
        match self {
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
            Self::Remote(_) => None,
        }
    }
}

pub(crate) fn no_session() -> serde_json::Value {
    serde_json::json!({})
}
pub(crate) fn sender_session(entry: &hivebus_protocol::Entry) -> String {
    entry.route.from.clone()
}

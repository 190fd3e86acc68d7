//! From `--server` to a connected client.

mod address;
mod operator;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_client::{Client, Home, Options, Pins};
use hivebus_protocol::Code;
use hivebus_protocol::name::OPERATOR;
use hivebus_quic::{Hub, Hubs};
use hivebus_server::Layout;
use hivebus_v0::{Http, wire};

pub(crate) use self::address::Address;
pub(crate) use self::operator::Operator;
use crate::commands::dispatch;
use crate::flags::trimmed;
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
pub(crate) struct Database {
    /// The bus's database [default: bus.db in $HIVEBUS_HOME, or in ~/.hivebus]
    #[arg(long, value_name = "FILE")]
    pub(crate) db: Option<PathBuf>,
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

impl Database {
    pub(crate) fn layout(&self) -> anyhow::Result<Layout> {
        Ok(Layout::of(
            self.db.clone().map_or_else(|| Home::from_env().map(|home| home.database()), Ok)?,
        ))
    }
}

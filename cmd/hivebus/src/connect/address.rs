//! Where a bus is, and the transport that leads there.

use std::path::PathBuf;
use std::sync::Arc;

use hivebus_client::{Client, Home, Options, Transport, UnixSocket};
use hivebus_protocol::Code;
use hivebus_server::Layout;
use hivebus_v0::Http;

use crate::on_demand::OnDemand;
use crate::outage::Reported;

/// Where a bus is.
pub(crate) enum Address {
    /// The home's own bus, which a client may start.
    Home(Home),
    Socket(PathBuf),
    Http(Http),
    /// Any other bus whose files are out of reach.
    Remote(Arc<dyn Transport>),
}

impl Address {
    pub(super) async fn connect(&self, options: Options) -> anyhow::Result<Client> {
        let transport = Arc::new(Reported::new(self.transport()));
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

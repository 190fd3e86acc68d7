//! Connecting with the operator key, to give orders or to see everything.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_client::{Client, Error, Home, Identity, Options};
use hivebus_protocol::{EnvelopeError, KeyError};
use hivebus_quic::Hub;

use super::{Address, Server};
use crate::whoami;

#[derive(Args, Debug)]
pub(crate) struct Operator {
    /// The operator's key file [default: beside the bus's socket]
    #[arg(long, value_name = "FILE", display_order = 801)]
    operator_key: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) server: Server,
}

impl Operator {
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        whoami::refuse_agents()?;
        self.server.connect_operator(self.operator_key.clone()).await
    }
}

impl Server {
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

    pub(super) async fn connect_operator(
        &self,
        key_file: Option<PathBuf>,
    ) -> anyhow::Result<Client> {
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

//! A web page for the person who runs the fleet.
//!
//! The dashboard is a participant: all that it shows comes from the bus, and all that it does is a
//! signed envelope that names the person. Pages are made here, with every text escaped, and sent
//! again over an event stream whenever they would differ.

mod act;
mod desk;
mod door;
mod pages;
mod passes;

use std::convert::Infallible;

use hivebus_client::Client;
use hivebus_contracts::place::Place;
use tokio::net::TcpListener;

use crate::desk::Desk;
pub use crate::passes::{Rank, invite, revoke};

/// Why the dashboard cannot run, or give out a link.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bus refused, or cannot be reached.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
    /// Its port failed.
    #[error("the dashboard's port failed: {0}; start it again")]
    Port(#[from] std::io::Error),
    /// There is no address to put in a link.
    #[error("no dashboard has run on this bus; `hivebus dashboard` starts one")]
    NeverRan,
}

/// A dashboard that has caught up with the log.
pub struct Dashboard(std::sync::Arc<Desk>);

impl Dashboard {
    /// Reads the log, and says on the bus that people will find the dashboard at `origin`.
    ///
    /// An origin is a scheme, a host and a port. Requests for any other are refused.
    pub async fn open(client: Client, place: Place, origin: &url::Url) -> Result<Self, Error> {
        let origin = origin.origin().ascii_serialization();
        client.publish(&passes::Serving { origin: origin.clone() }).await?;
        Ok(Self(Desk::open(client, place, origin).await?.into()))
    }

    /// Serves until the port fails. It waits out a bus that is away.
    pub async fn serve(self, listener: TcpListener) -> Result<Infallible, Error> {
        tokio::select! {
            never = self.0.follow() => Ok(never),
            Err(error) = door::serve(self.0.clone(), listener) => Err(error.into()),
        }
    }
}

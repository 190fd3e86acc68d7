//! Linked sites: the operator's orders about them, and the calls of the link that carries for them.

use hivebus_protocol::frame::{self, Receipt, Reply};
use hivebus_protocol::link::{
    Arrival, Arrived, Batch, Export, Hosts, Mark, Overview, Peer, Request,
};
use hivebus_protocol::{Digest, PublicKey};

use crate::client::replied;
use crate::{Client, Error};

impl Client {
    /// Links the site with this key under `name`, or with `None` unlinks it. Only the operator may.
    pub async fn link_site(&self, name: &str, key: Option<PublicKey>) -> Result<Receipt, Error> {
        self.publish(&Peer { bus: self.bus(), name: name.into(), key }).await
    }

    /// Changes which names, `PREFIX/*` families and `#rooms` cross. Only the operator may.
    pub async fn export(&self, add: Vec<String>, remove: Vec<String>) -> Result<Receipt, Error> {
        self.publish(&Export { bus: self.bus(), add, remove }).await
    }

    /// The state of linking. Given a version, it waits until there is another.
    pub async fn sites(&self, unlike: Option<u64>) -> Result<Overview, Error> {
        replied!(Overview, self.link_call(Request::Overview { unlike }).await?).map(|boxed| *boxed)
    }

    /// The next batch for a site, once there is one. See [`Request::Depart`].
    pub async fn departure(
        &self,
        site: PublicKey,
        after: Option<Mark>,
        hosts: Option<Digest>,
    ) -> Result<Batch<Hosts>, Error> {
        let reply = self.link_call(Request::Depart { site, after, hosts }).await?;
        replied!(Batch, reply).map(|boxed| *boxed)
    }

    /// Hands the bus what a site sent. When this returns, all that was taken is on disk.
    pub async fn arrival(&self, arrival: Arrival) -> Result<Arrived, Error> {
        replied!(Arrived, self.link_call(Request::Arrive(arrival)).await?).map(|boxed| *boxed)
    }

    /// Makes any call about linked sites.
    pub async fn link_call(&self, request: Request) -> Result<Reply, Error> {
        self.call(frame::Request::Link(request.into())).await
    }
}

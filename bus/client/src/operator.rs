//! The operator's orders. The bus takes them only from a client that holds the operator key.

use std::time::Duration;

use hivebus_protocol::control::{Directive, Forward, Grant, Invite, Release, Retention, Revoke};
use hivebus_protocol::frame::Receipt;
use hivebus_protocol::{Envelope, EnvelopeError, Json, PublicKey, SecretKey};

use crate::{Client, Error};

impl Client {
    /// Gives `key` a role that may send and read these type patterns.
    pub async fn grant(
        &self,
        key: PublicKey,
        role: &str,
        send: &[impl AsRef<str>],
        read: &[impl AsRef<str>],
    ) -> Result<Receipt, Error> {
        let send = send.iter().map(|pattern| pattern.as_ref().into()).collect();
        let read = read.iter().map(|pattern| pattern.as_ref().into()).collect();
        self.publish(&Grant { bus: self.bus(), key, role: role.into(), send, read }).await
    }

    /// Takes a role from `key`, or with `None` shuts the key out. Its connections are cut.
    pub async fn revoke(&self, key: PublicKey, role: Option<&str>) -> Result<Receipt, Error> {
        self.publish(&Revoke { bus: self.bus(), key, role: role.map(Into::into) }).await
    }

    /// Frees a name. Its unread mail returns to the senders.
    pub async fn release(&self, name: &str) -> Result<Receipt, Error> {
        self.publish(&Release { bus: self.bus(), name: name.into() }).await
    }

    /// Lets one machine enrol under `prefix` within `validity`, and returns the secret that it needs.
    pub async fn invite(&self, prefix: &str, validity: Duration) -> Result<SecretKey, Error> {
        let (secret, seconds) = (SecretKey::generate(), validity.as_secs());
        self.publish(&Invite {
            bus: self.bus(),
            prefix: prefix.into(),
            ticket: secret.public(),
            seconds,
        })
        .await?;
        Ok(secret)
    }

    /// Has the bus prune the bodies of finished talk after this long, or with `None` never.
    pub async fn retain(&self, period: Option<Duration>) -> Result<Receipt, Error> {
        let seconds = period.map(|period| period.as_secs());
        self.publish(&Retention { bus: self.bus(), seconds }).await
    }

    /// An order to `target`. [`Send`](Self::send) it, or [`sign`](Self::sign) it for another
    /// agent to [`forward`](Self::forward).
    pub fn order(&self, target: &str, text: &str) -> Envelope {
        self.envelope(&Directive { bus: self.bus(), text: text.into() }).to([target])
    }

    /// Carries the operator's signed order to its target. Any agent may, but only once.
    pub async fn forward(&self, order: &str) -> Result<Receipt, Error> {
        let target = Envelope::decode(order)?.to;
        let order =
            Json::new(order).map_err(|error| EnvelopeError::Undecodable(error.to_string()))?;
        self.send(self.envelope(&Forward { order }).to(target)).await
    }
}

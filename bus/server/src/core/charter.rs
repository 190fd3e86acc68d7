//! The bus's own entries, and first among them the charter.

use std::sync::Arc;

use hivebus_client::Identity;
use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::{Body, Entry, Envelope, Origin, Payload, Refusal, Route, SecretKey};

use super::{Core, Failure};
use crate::error::At;
use crate::{Config, Error, Layout};

impl Core {
    /// Opens a database for serving: a new one gets its keys, and a lost bus key is replaced.
    pub(crate) fn open_chartered(config: Config) -> Result<(Self, Charter), Error> {
        let layout = Layout::of(&config.database);
        let mut core = Self::open_with_key(config, &layout)?;
        let charter = match core.registry.charter().cloned() {
            Some(charter) if charter.bus_key == core.key.public() => charter,
            Some(charter) => {
                let operator = Identity::open(&layout.operator_key())?;
                let operator =
                    operator.filter(|operator| operator.key().public() == charter.operator);
                let lost = "this key and the operator key are both missing or another bus's; \
                            put them back, or run `hivebus operator reset`";
                core.recharter(
                    Reason::BusKeyReplaced,
                    operator.ok_or(lost).at(&layout.bus_key())?.key(),
                )?
            }
            None => {
                let operator = Identity::open_or_create(OPERATOR, &layout.operator_key())?;
                core.recharter(Reason::Created, operator.key())?
            }
        };
        Ok((core, charter))
    }

    /// Opens `config`'s database with the bus key that `keys` holds, making the key if need be.
    pub(crate) fn open_with_key(config: Config, keys: &Layout) -> Result<Self, Error> {
        Self::open(config, Identity::open_or_create(BUS, &keys.bus_key())?.key().clone())
    }

    /// Appends a charter and commits it. This is only done before the bus serves anyone.
    pub(crate) fn recharter(
        &mut self,
        reason: Reason,
        operator: &SecretKey,
    ) -> Result<Charter, Error> {
        let charter = Charter::new(self.registry.charter(), reason, operator, self.key.public());
        let charter = charter.at(&self.config.database)?;
        let mut write = || -> Result<(), Failure> {
            self.announce(Envelope::new(BUS, &charter, self.now), Vec::new())?;
            self.checkpoint()?;
            Ok(self.store.commit()?)
        };
        write().at(&self.config.database)?;
        Ok(charter)
    }

    /// Signs and appends an envelope of the bus's own.
    pub(crate) fn announce(
        &mut self,
        envelope: Envelope,
        mailboxes: Vec<String>,
    ) -> Result<Arc<Entry>, Failure> {
        let signed = envelope.sign(&self.key)?;
        if signed.kind == Charter::TYPE {
            let verifier = self.key.public().verifier().map_err(Refusal::from)?;
            let facts = self
                .registry
                .judge(&Envelope::clone(&signed).verify(&verifier)?, self.log.head + 1)?;
            self.establish(facts)?;
        }
        let route = Route { mailboxes, ..Route::of(&signed) };
        self.append(Origin::Bus(self.key.public()), route, Body::Envelope(signed.text().clone()))
    }
}

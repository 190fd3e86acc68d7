//! Decides whether a key speaks for a name: pin on first use, then follow only signed rotations.

use hivebus_protocol::control::Rotation;
use hivebus_protocol::frame::Request;
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Entry, EnvelopeError, PublicKey, Verifier};

use crate::{Client, Error, lock};

impl Client {
    /// Checks that `offered` is the present key of `name`, pinning it if the name is new.
    pub async fn trust(&self, name: &str, offered: PublicKey) -> Result<Verifier, Error> {
        self.trust_at(name, offered, u64::MAX).await
    }

    /// The name under which the key of `name` is pinned. Each bus has an operator of its own.
    pub fn pin_name(&self, name: &str) -> String {
        match name {
            OPERATOR => crate::Pins::operator_of(&self.bus()),
            _ => name.into(),
        }
    }

    /// As [`Client::trust`], for the key that `name` had at entry `seq`.
    pub(crate) async fn trust_at(
        &self,
        name: &str,
        offered: PublicKey,
        seq: u64,
    ) -> Result<Verifier, Error> {
        let pin_name = self.pin_name(name);
        let cached = lock(&self.0.trusted).get(&pin_name).copied();
        if let Some(verifier) = cached.filter(|verifier| verifier.key() == offered) {
            return Ok(verifier);
        }
        let verifier = offered.verifier().map_err(EnvelopeError::from)?;
        let pins = &self.0.pins;
        match pins
            .get(&pin_name)?
            .map_or_else(|| pins.add(&pin_name, offered), |pin| Ok(Some(pin)))?
        {
            None => {
                tracing::info!("pinned agent_id={pin_name} fingerprint={}", offered.fingerprint())
            }
            Some(pinned) if pinned == offered => {}
            Some(pinned) => {
                let rotations = self.page(Request::Rotations { name: name.into() }).await?.entries;
                let rotations =
                    || rotations.iter().map(|entry| &**entry).filter(|e| e.route.from == name);
                if leads(rotations(), pinned, offered) {
                    pins.set(&pin_name, offered)?;
                    let fingerprint = offered.fingerprint();
                    tracing::info!("rotated agent_id={pin_name} fingerprint={fingerprint}");
                } else if leads(rotations().filter(|entry| entry.seq > seq), offered, pinned) {
                    return Ok(verifier);
                } else {
                    let (pinned, offered) = (pinned.fingerprint(), offered.fingerprint());
                    return Err(Error::KeyChanged { name: pin_name, pinned, offered });
                }
            }
        }
        lock(&self.0.trusted).insert(pin_name, verifier);
        Ok(verifier)
    }

    /// The key pinned for `name`, without asking the bus.
    pub(crate) fn pinned(&self, name: &str) -> Result<Option<PublicKey>, Error> {
        let name = self.pin_name(name);
        let cached = lock(&self.0.trusted).get(&name).map(Verifier::key);
        cached.map_or_else(|| self.0.pins.get(&name), |key| Ok(Some(key)))
    }
}

/// Whether `rotations` lead from one key to the other, each step signed by both of its keys.
fn leads<'a>(rotations: impl Iterator<Item = &'a Entry>, from: PublicKey, to: PublicKey) -> bool {
    let step = |key: &mut PublicKey, entry: &Entry| {
        let signed = key.verifier().ok().and_then(|key| entry.verify_with(&key).ok());
        *key = signed.as_ref().and_then(Rotation::successor).unwrap_or(*key);
        Some(*key)
    };
    rotations.scan(from, step).any(|key| key == to)
}

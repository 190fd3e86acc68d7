//! The alerts that stand.

use std::collections::BTreeMap;

use hivebus_client::participant::Event;
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::role;
use hivebus_protocol::Time;
use hivebus_protocol::registry::Authority;
use serde::{Deserialize, Serialize};

/// More than anyone reads. Past it the dismissed go, and then the oldest.
const ALERTS_KEPT: usize = 1000;

/// Bytes of JSON in an alert that is kept: far more than [`Alert::new`] makes.
const ALERT_BYTES: usize = 16 << 10;

/// The alerts that were raised and not cleared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alerts(BTreeMap<String, Standing>);

/// An alert that was raised and not cleared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The alert.
    #[serde(flatten)]
    pub alert: Alert,
    /// The name that raised it.
    pub from: String,
    /// The role in which it did.
    pub role: String,
    /// When.
    pub at: Time,
    /// Whether a person has dismissed it. It is kept, so that the same trouble is not raised again.
    pub dismissed: bool,
}

impl Alerts {
    /// Those that nobody has dismissed, by key.
    pub fn standing(&self) -> impl Iterator<Item = &Standing> {
        self.0.values().filter(|standing| !standing.dismissed)
    }

    /// What the holder of `role` must clear and raise, for its alerts of these `kinds` to be the `wanted` ones.
    pub fn differences(
        &self,
        role: &str,
        kinds: &[&str],
        mut wanted: Vec<Alert>,
    ) -> (Vec<Clear>, Vec<Alert>) {
        let own =
            |standing: &&Standing| standing.role == role && kinds.contains(&standing.alert.kind());
        let keys = self.0.values().filter(own).map(|standing| &standing.alert.key);
        let over = keys.filter(|key| wanted.iter().all(|alert| alert.key != **key));
        let clear = over.map(|key| Clear { key: key.clone() }).collect();
        wanted.retain(|alert| self.0.get(&alert.key).filter(own).is_none());
        // Only now, since looking for secrets costs more than all the rest.
        let screened = |Alert { key, text, fix }| Alert { fix, ..Alert::new(key, text) };
        (clear, wanted.into_iter().map(screened).collect())
    }

    pub(crate) fn raise(
        &mut self,
        Event { payload: alert, envelope, signer, at, .. }: Event<Alert>,
    ) {
        let Some(role) = role_of(&signer) else { return };
        // A worker runs others' code, and must not be able to talk over anyone.
        let usurps =
            |standing: &Standing| standing.role != role && role::agent_of(&signer).is_some();
        if envelope.payload.text().len() > ALERT_BYTES || self.0.get(&alert.key).is_some_and(usurps)
        {
            return;
        }
        let from = envelope.from.clone();
        self.0.insert(alert.key.clone(), Standing { alert, from, role, at, dismissed: false });
        if self.0.len() > ALERTS_KEPT
            && let Some(least) = self.0.values().min_by_key(|s| (!s.dismissed, s.at))
        {
            self.0.remove(&least.alert.key.clone());
        }
    }

    pub(crate) fn clear(&mut self, Event { payload, envelope, signer, .. }: Event<Clear>) {
        let Some(standing) = self.0.get_mut(&payload.key) else { return };
        if standing.from == envelope.from || signer.roles.contains(&standing.role) {
            self.0.remove(&payload.key);
        } else if signer.holds(role::MAINTAINER) {
            standing.dismissed = true;
        }
    }
}

/// A guest has no role, and so raises nothing.
fn role_of(signer: &Authority) -> Option<String> {
    let first = [role::GOVERNOR, role::WATCHDOG].into_iter().find(|role| signer.holds(role));
    // An agent's role sorts before `worker`, and so tells one worker from another.
    first.map(Into::into).or_else(|| signer.roles.first().cloned())
}

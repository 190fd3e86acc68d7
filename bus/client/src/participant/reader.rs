//! Feeds a [`Machine`] from a bus, starting from its snapshot.

use std::path::PathBuf;

use hivebus_protocol::control::{BusId, Charter};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Digest, Entry, Envelope, Filter, Payload, Registry};
use serde::{Deserialize, Serialize};

use super::{Machine, Participant, State};
use crate::{Client, Error, Follower, files};

/// A larger snapshot is passed over as damaged, and the log is replayed.
const SNAPSHOT_BYTES: usize = 256 << 20;

pub(super) struct Reader<S> {
    pub(super) client: Client,
    pub(super) machine: Machine<S>,
    pub(super) events: Follower,
    pub(super) file: Option<PathBuf>,
    fits: Fit,
}

#[derive(Serialize, Deserialize)]
struct Snapshot<M> {
    fits: Fit,
    cursor: u64,
    machine: M,
}

/// Everything that a snapshot's meaning depends on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Fit {
    bus: BusId,
    filter: Filter,
    version: u32,
}

impl<S: State> Reader<S> {
    /// Also returns the log's head.
    pub(super) async fn start(
        participant: &Participant<S>,
        client: &Client,
        file: Option<PathBuf>,
    ) -> Result<(Self, u64), Error> {
        let (_, head) = trusted_charters(client).await?;
        let fits =
            Fit { bus: client.bus(), filter: participant.filter(), version: participant.version };
        let saved =
            file.as_deref().and_then(|path| files::read_up_to(path, SNAPSHOT_BYTES).ok()?);
        let saved = saved.and_then(|text| serde_json::from_str::<Snapshot<_>>(&text).ok());
        let (cursor, machine) =
            match saved.filter(|saved| saved.fits == fits && saved.cursor <= head) {
                Some(Snapshot { cursor, machine, .. }) => (cursor, machine),
                None => (0, Machine::new(client.name())),
            };
        let needs = participant.needs.iter().map(ToString::to_string).collect();
        let events = client.follow(fits.filter.clone(), cursor).requiring(needs);
        Ok((Self { client: client.clone(), machine, events, file, fits }, head))
    }

    pub(super) fn bus(&self) -> &BusId {
        &self.fits.bus
    }

    /// After a restore the log is another one, and the state must be built again.
    pub(super) fn is_current(&self) -> bool {
        self.client.bus() == self.fits.bus
    }

    /// Fails on a charter that does not lead to the pinned operator key.
    pub(super) async fn check(&mut self, entry: &Entry) -> Result<(), Error> {
        if entry.route.kind == Charter::TYPE
            && self.is_current()
            && !trusted_charters(&self.client).await?.0.contains(&entry.digest)
        {
            return Err(Error::Protocol(format!(
                "entry {} is a charter that leads nowhere",
                entry.seq
            )));
        }
        Ok(())
    }

    pub(super) fn step(&mut self, participant: &Participant<S>, entry: &Entry) -> Vec<Envelope> {
        if self.is_current() { self.machine.step(participant, entry) } else { Vec::new() }
    }

    /// A snapshot that cannot be saved costs only a longer replay.
    pub(super) fn save(&self) {
        let Some(path) = &self.file else { return };
        let snapshot = Snapshot {
            fits: self.fits.clone(),
            cursor: self.events.cursor(),
            machine: &self.machine,
        };
        let saved = serde_json::to_vec(&snapshot)
            .map_err(Into::into)
            .and_then(|bytes| files::replace(path, &bytes));
        if let Err(error) = saved {
            tracing::warn!("cannot save the snapshot {}: {error}", path.display());
        }
    }
}

/// The digests of the log's charters, if they lead to the pinned operator key, and the log's head.
async fn trusted_charters(client: &Client) -> Result<(Vec<Digest>, u64), Error> {
    let (charters, rest) = client.tail(Filter::types([Charter::TYPE]), usize::MAX).await?;
    let mut registry = Registry::default();
    for entry in &charters {
        registry.advance(&entry.verify()?, entry.seq)?;
    }
    let operator = registry
        .key_of(OPERATOR)
        .ok_or_else(|| Error::Protocol("its log has no charter".into()))?;
    client.trust(OPERATOR, operator).await?;
    Ok((charters.iter().map(|entry| entry.digest).collect(), rest.cursor()))
}

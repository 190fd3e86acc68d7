//! Feeds a [`Machine`] from a bus, starting from its snapshot.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use hivebus_protocol::control::{BusId, Charter};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::work::Close;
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
    /// Starts from the newer of its own snapshot and a `borrowed` one. Also returns the log's head.
    pub(super) async fn start(
        participant: &Participant<S>,
        client: &Client,
        file: Option<PathBuf>,
        borrowed: Option<&Path>,
    ) -> Result<(Self, u64), Error> {
        let (_, head) = trusted_charters(client).await?;
        let fits =
            Fit { bus: client.bus(), filter: participant.filter(), version: participant.version };
        let mut paths = Vec::from_iter(file.as_deref().into_iter().chain(borrowed));
        paths.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
        let read = |path| {
            serde_json::from_str::<Snapshot<_>>(&files::read_up_to(path, SNAPSHOT_BYTES).ok()??)
                .ok()
        };
        let mut saved = paths.into_iter().filter_map(read);
        let (cursor, machine) = match saved.find(|it| it.fits == fits && it.cursor <= head) {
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
        if !self.is_current() {
            return Vec::new();
        }
        let actions = self.machine.step(participant, entry);
        if entry.route.kind == Close::TYPE {
            self.machine.registry.forget_finished_guests();
        }
        actions
    }

    /// A snapshot that cannot be saved costs only a longer replay.
    pub(super) fn save(&self) {
        let Some(path) = &self.file else { return };
        if let Err(error) = self.snapshot().and_then(|bytes| files::replace(path, &bytes)) {
            tracing::warn!("cannot save the snapshot {}: {error}", path.display());
        }
    }

    pub(super) fn snapshot(&self) -> std::io::Result<Vec<u8>> {
        let (fits, cursor) = (self.fits.clone(), self.events.cursor());
        Ok(serde_json::to_vec(&Snapshot { fits, cursor, machine: &self.machine })?)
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

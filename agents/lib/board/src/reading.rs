//! Reading what the board leaves in the log: long texts, old tasks and output.

use std::marker::PhantomData;

use hivebus_client::participant::{Event, Machine};
use hivebus_client::{Client, Error};
use hivebus_contracts::policy::SetPolicy;
use hivebus_contracts::task::Output;
use hivebus_contracts::{change, role, work};
use hivebus_protocol::{Digest, Entry, Filter, Payload, Registry, control};
use serde::{Deserialize, Serialize};

use crate::{Board, Task};

/// An entry that the board has verified, and leaves in the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Said<P> {
    /// Its place in the log.
    pub seq: u64,
    /// Of its payload, so that the bus cannot give another in its place.
    digest: Digest,
    #[serde(skip)]
    payload: PhantomData<P>,
}

impl<P: Payload> Said<P> {
    /// Stands for `event`.
    pub fn of(event: &Event<P>) -> Self {
        let digest = Digest::of(event.envelope.payload.text().as_bytes());
        Self { seq: event.seq, digest, payload: PhantomData }
    }

    /// Reads it from `thread`, which it is in.
    pub async fn fetch(&self, client: &Client, thread: &str) -> Result<P, Error> {
        let filter = Filter { thread: Some(thread.into()), ..Filter::types([P::TYPE]) };
        let entries = client.follow(filter, self.seq.saturating_sub(1)).read().await?;
        let envelope = entries.first().map(|entry| entry.verify()).transpose()?;
        let same = envelope.filter(|e| Digest::of(e.payload.text().as_bytes()) == self.digest);
        let changed = || Error::Protocol(format!("entry {} is not what it was", self.seq));
        Ok(same.ok_or_else(changed)?.payload()?)
    }
}

/// A task that ended too long ago to be on the board, built again from its thread and its change's.
///
/// Have a view of the same bus first, since this does not check whose log it is.
pub async fn recall(client: &Client, id: &str) -> Result<Option<Task>, Error> {
    let participant = Board::participant();
    let in_thread = |thread| Filter { thread: Some(thread), ..participant.filter() };
    let mut entries = client.tail(in_thread(id.into()), usize::MAX).await?.0;
    if entries.is_empty() {
        return Ok(None);
    }
    let context = Filter::types(control::without_guests().chain([SetPolicy::TYPE]));
    for filter in [context, in_thread(change::id(id)), in_thread(work::lease(id))] {
        entries.extend(client.tail(filter, usize::MAX).await?.0);
    }
    entries.sort_by_key(|entry| entry.seq);
    entries.dedup_by_key(|entry| entry.seq);
    let mut machine = Machine::new(client.name());
    entries.iter().for_each(|entry| _ = machine.step(&participant, entry));
    Ok(machine.state.tasks.get(id).cloned())
}

/// Selects what one attempt printed.
pub fn output_of(task: &str, attempt: u32) -> Filter {
    Filter { thread: Some(work::attempt_thread(task, attempt)), ..Filter::types([Output::TYPE]) }
}

/// The output in `entry`, with the agent whose worker signed it. Anyone else's is none.
pub fn output_in(entry: &Entry, registry: &Registry) -> Option<(String, Output)> {
    let envelope = entry.verify().ok()?;
    let key = registry.key_of(&envelope.from).filter(|key| *key == envelope.signer())?;
    let agent = role::agent_of(&registry.authority(&envelope.from, key))?.into();
    Some((agent, envelope.payload().ok()?))
}

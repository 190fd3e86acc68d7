//! Reading old entries with the names and roles that held at the time.

use std::collections::VecDeque;
use std::sync::Arc;

use hivebus_client::{Client, Error, Follower};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Entry, Filter, Registry, Verified, control};

/// Goes through the entries that match a filter, and passes on those whose signer was entitled.
/// A task's guest never is.
pub(super) struct Replay {
    client: Client,
    entries: Follower,
    control: VecDeque<Arc<Entry>>,
    /// The head when the control entries were read. Later entries could not be judged.
    head: u64,
    registry: Registry,
}

impl Replay {
    pub(super) async fn new(client: &Client, filter: Filter, after: u64) -> Result<Self, Error> {
        let (control, rest) =
            client.tail(Filter::types(control::without_guests()), usize::MAX).await?;
        Ok(Self {
            client: client.clone(),
            entries: client.follow(filter, after),
            control: control.into(),
            head: rest.cursor(),
            registry: Registry::default(),
        })
    }

    /// The last entry that was looked at.
    pub(super) fn cursor(&self) -> u64 {
        self.entries.cursor().min(self.head)
    }

    /// Visits the next page, and says whether there may be another.
    pub(super) async fn page(
        &mut self,
        mut visit: impl FnMut(&Entry, &Verified, &Registry),
    ) -> Result<bool, Error> {
        let head = self.head;
        for entry in self.entries.read().await?.iter().filter(|entry| entry.seq <= head) {
            self.advance_to(entry.seq).await;
            if let Some(envelope) = self.admit(entry).await {
                visit(entry, &envelope, &self.registry);
            }
        }
        if self.entries.cursor() < head {
            return Ok(true);
        }
        // The roles meant something only if the charters lead to the operator that is pinned.
        self.advance_to(u64::MAX).await;
        let operator = self.registry.key_of(OPERATOR);
        let operator = operator.ok_or_else(|| Error::Protocol("its log has no charter".into()))?;
        self.client.trust(OPERATOR, operator).await.map(|_| false)
    }

    async fn advance_to(&mut self, seq: u64) {
        while let Some(entry) = self.control.pop_front_if(|entry| entry.seq < seq) {
            self.admit(&entry).await;
        }
    }

    async fn admit(&mut self, entry: &Entry) -> Option<Verified> {
        // Checking a long run of signatures must not hold up a bus that shares this thread.
        tokio::task::yield_now().await;
        let envelope = entry.verify().ok().filter(|_| !entry.origin.is_keyless())?;
        self.registry.advance(&envelope, entry.seq).ok().map(|()| envelope)
    }
}

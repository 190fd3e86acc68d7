//! Reading the log: history, searches and following the head.

use std::sync::Arc;

use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::frame::{Cursor, Page, Read, Request};
use hivebus_protocol::{Checkpoint, Entry, Filter, Payload, limits};

use crate::client::replied;
use crate::{Client, Error};

/// Reads the entries that match a filter, in log order, each once. After a restore it goes on
/// from where the backup ended.
#[derive(Debug)]
pub struct Follower {
    client: Client,
    read: Read,
}

impl Client {
    /// Starts reading after the entry numbered `after`. What this name may not see is left out.
    pub fn follow(&self, filter: Filter, after: u64) -> Follower {
        let era = Some(self.bus().epoch);
        let read = Read { filter, after, era, limit: limits::PAGE_ENTRIES, ..Read::default() };
        Follower { client: self.clone(), read }
    }

    /// The last `count` entries that match, and a follower that goes on from them.
    pub async fn tail(
        &self,
        filter: Filter,
        count: usize,
    ) -> Result<(Vec<Arc<Entry>>, Follower), Error> {
        let (entries, head) = self.backwards(&filter, u64::MAX, count).await?;
        Ok((entries, self.follow(filter, head)))
    }

    /// The last `count` entries that match and come before the one numbered `seq`.
    pub async fn before(
        &self,
        filter: Filter,
        seq: u64,
        count: usize,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(self.backwards(&filter, seq, count).await?.0)
    }

    /// Also returns the log's head.
    async fn backwards(
        &self,
        filter: &Filter,
        mut before: u64,
        count: usize,
    ) -> Result<(Vec<Arc<Entry>>, u64), Error> {
        let (mut entries, mut head) = (Vec::new(), None);
        loop {
            let limit = count - entries.len();
            let read =
                Read { filter: filter.clone(), before: Some(before), limit, ..Read::default() };
            let page = self.page(Request::Read(read.into())).await?;
            let head = *head.get_or_insert(page.cursor.seq);
            before = page.entries.first().map_or(0, |entry| entry.seq);
            entries.extend(page.entries.into_iter().rev());
            if !page.more || entries.len() >= count {
                entries.reverse();
                return Ok((entries, head));
            }
        }
    }

    /// Has the bus sign the present head of its log.
    pub async fn checkpoint(&self) -> Result<Checkpoint, Error> {
        replied!(Checkpoint, self.call(Request::Checkpoint).await?)
    }
}

impl Follower {
    /// The next entries that are there now. None means that the head was reached.
    pub async fn read(&mut self) -> Result<Vec<Arc<Entry>>, Error> {
        loop {
            let page = self.page(false).await?;
            if !page.entries.is_empty() || !page.more {
                return Ok(page.entries);
            }
        }
    }

    /// The next entries, once there is at least one. Cancelling this loses nothing.
    pub async fn wait(&mut self) -> Result<Vec<Arc<Entry>>, Error> {
        loop {
            let page = self.page(true).await?;
            if !page.entries.is_empty() {
                return Ok(page.entries);
            }
        }
    }

    /// The last entry that was looked at. A new follower can resume after it.
    pub fn cursor(&self) -> u64 {
        self.read.after
    }

    /// Fails a read, rather than leave entries out, unless this name may see all of these types.
    pub(crate) fn requiring(mut self, types: Vec<String>) -> Self {
        self.read.complete = types;
        self
    }

    /// One page, which may be empty even when it was waited for.
    pub(crate) async fn page(&mut self, wait: bool) -> Result<Page, Error> {
        let read = Read { wait, ..self.read.clone() };
        let mut page = self.client.page(Request::Read(read.into())).await?;
        if let Some(epoch) = self.read.era.filter(|epoch| *epoch != page.cursor.era) {
            let seq = self.read.after.min(self.last_in_common(epoch).await?);
            page = Page { entries: Vec::new(), cursor: Cursor { seq, ..page.cursor }, more: true };
        }
        (self.read.after, self.read.era) = (page.cursor.seq, Some(page.cursor.era));
        Ok(page)
    }

    /// The last entry that the restored log shares with the one that was read in `epoch`.
    async fn last_in_common(&self, epoch: u64) -> Result<u64, Error> {
        let (entries, _) = self.client.tail(Filter::types([Charter::TYPE]), usize::MAX).await?;
        let (mut shared, mut previous) = (0, None);
        for entry in entries {
            let Charter { bus, reason, .. } = entry.verify()?.payload()?;
            if reason == Reason::Restored {
                shared = entry.seq - 1;
                if previous == Some(epoch) {
                    break;
                }
            }
            previous = Some(bus.epoch);
        }
        Ok(shared)
    }
}

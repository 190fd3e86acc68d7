//! A participant's state without its actions, for those who only look or who act for themselves.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use hivebus_protocol::{Entry, Registry};

use super::reader::Reader;
use super::{Participant, State};
use crate::home::view_file;
use crate::{Client, Error};

/// Replaying this many entries takes a few milliseconds, about as long as saving a snapshot.
const SAVE_EVERY: usize = 128;

/// Each entry is given this many bytes of the snapshot, so that a large state is saved less often.
const SNAPSHOT_BYTES_PER_ENTRY: u64 = 4096;

/// The state that the log gives, checked as a running participant checks it.
pub struct View<S> {
    participant: Participant<S>,
    reader: Reader<S>,
    /// Read, but not yet stepped.
    waiting: VecDeque<Arc<Entry>>,
    unsaved: usize,
    save_every: usize,
}

impl<S: State> Participant<S> {
    /// Builds the state up to the log's head. `label` names its snapshot, beside the client's own.
    pub async fn view(self, client: &Client, label: &str) -> Result<View<S>, Error> {
        self.view_from(client, label, None).await
    }

    /// As [`view`](Self::view), but it starts from the `borrowed` snapshot if that is newer and fits.
    ///
    /// A running participant keeps its own fresh, which spares a command all that has happened since
    /// the last one. The snapshot is believed as the client's own is.
    pub async fn view_from(
        self,
        client: &Client,
        label: &str,
        borrowed: Option<&Path>,
    ) -> Result<View<S>, Error> {
        let file = client.0.snapshot.as_deref().map(|own| view_file(own, label));
        let (reader, _) = Reader::start(&self, client, file, borrowed).await?;
        let waiting = VecDeque::new();
        let mut view = View { participant: self, reader, waiting, unsaved: 0, save_every: 0 };
        view.pace();
        view.catch_up().await?;
        Ok(view)
    }
}

impl<S: State> View<S> {
    /// The state.
    pub fn state(&self) -> &S {
        &self.reader.machine.state
    }

    /// Who owns which name and holds which role. A guest is forgotten once its task has ended.
    pub fn registry(&self) -> &Registry {
        self.reader.machine.registry()
    }

    /// The last entry that the state takes into account.
    pub fn cursor(&self) -> u64 {
        self.waiting.front().map_or(self.reader.events.cursor(), |next| next.seq - 1)
    }

    /// Its snapshot, from which another's view can start. See [`Home::view_file`](crate::Home::view_file).
    pub fn into_snapshot(self) -> Option<Vec<u8>> {
        self.reader.snapshot().ok().filter(|_| self.waiting.is_empty())
    }

    /// Takes in all that the log holds now.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        self.advance(false).await
    }

    /// Waits for an entry of one of its types, and catches up. Cancelling this loses nothing.
    pub async fn changed(&mut self) -> Result<(), Error> {
        self.advance(true).await
    }

    async fn advance(&mut self, mut wait: bool) -> Result<(), Error> {
        let mut more = true;
        loop {
            if !self.reader.is_current() {
                let (client, file) = (self.reader.client.clone(), self.reader.file.clone());
                self.reader = Reader::start(&self.participant, &client, file, None).await?.0;
                (self.waiting, more, wait) = (VecDeque::new(), true, false);
            }
            while let Some(entry) = self.waiting.front().cloned() {
                self.reader.check(&entry).await?;
                self.reader.step(&self.participant, &entry);
                self.waiting.pop_front();
                (self.unsaved, wait) = (self.unsaved + 1, false);
            }
            if !more && !wait {
                break;
            }
            let page = self.reader.events.page(wait).await?;
            (self.waiting, more) = (page.entries.into(), page.more);
        }
        if self.unsaved >= self.save_every && self.reader.is_current() {
            self.reader.save();
            self.pace();
        }
        Ok(())
    }

    fn pace(&mut self) {
        let saved = self.reader.file.as_ref().and_then(|file| file.metadata().ok());
        let earned = saved.map_or(0, |saved| saved.len() / SNAPSHOT_BYTES_PER_ENTRY);
        (self.unsaved, self.save_every) = (0, SAVE_EVERY.max(earned as usize));
    }
}

impl<S> fmt::Debug for View<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("participant", &self.participant).finish_non_exhaustive()
    }
}

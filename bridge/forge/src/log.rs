//! The state of every change, shared by all that the bridge does at once.

use std::convert::Infallible;

use hivebus_client::participant::View;
use hivebus_client::{Client, Error};
use hivebus_contracts::forge::Intent;
use hivebus_evidence::Archive;
use hivebus_rules::merge::{self, Changes, Stated};
use tokio::sync::{Mutex, watch};

pub(crate) struct Log {
    pub(crate) client: Client,
    view: Mutex<View<Changes>>,
    archive: Mutex<Archive>,
    moved: watch::Sender<()>,
}

impl Log {
    pub(crate) async fn open(client: &Client) -> Result<Self, Error> {
        Ok(Self {
            client: client.clone(),
            view: Changes::participant().view(client, merge::VIEW).await?.into(),
            archive: Archive::new(client).into(),
            moved: watch::Sender::new(()),
        })
    }

    /// Keeps the state up to date. It waits on a reader of its own, so that the view stays free.
    pub(crate) async fn follow(&self) -> Result<Infallible, Error> {
        let cursor = self.view.lock().await.cursor();
        let mut entries = self.client.follow(Changes::participant().filter(), cursor);
        entries.read().await?;
        loop {
            self.catch_up().await?;
            self.moved.send_replace(());
            entries.wait().await?;
        }
    }

    /// Takes in all that the log holds now.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        self.view.lock().await.catch_up().await
    }

    pub(crate) async fn read<T>(&self, read: impl FnOnce(&Changes) -> T) -> T {
        read(self.view.lock().await.state())
    }

    /// Waits until `find` gives something.
    pub(crate) async fn until<T>(&self, find: impl Fn(&Changes) -> Option<T>) -> T {
        let mut moved = self.moved.subscribe();
        loop {
            if let Some(found) = self.read(&find).await {
                return found;
            }
            _ = moved.changed().await;
        }
    }

    /// The commit point. With `None`, nothing may be merged.
    pub(crate) async fn commit(
        &self,
        intent: &Intent,
    ) -> Result<Option<Stated<Intent>>, hivebus_evidence::Error> {
        hivebus_evidence::commit(&self.client, &mut *self.view.lock().await, intent).await
    }

    /// Stores the evidence for `intent`, unless that was done, and returns it.
    pub(crate) async fn seal(
        &self,
        intent: &Stated<Intent>,
    ) -> Result<String, hivebus_evidence::Error> {
        let mut archive = self.archive.lock().await;
        archive.seal(self.view.lock().await.registry(), intent).await
    }

    /// Reads ahead what evidence is made of, so that the merge does not wait for it.
    pub(crate) async fn prepare_evidence(&self) -> Result<(), hivebus_evidence::Error> {
        self.archive.lock().await.catch_up().await
    }
}

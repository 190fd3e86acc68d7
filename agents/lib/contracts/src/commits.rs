//! Commits that travel on the bus, as a git bundle.

use std::path::Path;

use hivebus_client::{Client, Error};
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Digest, Filter, Payload};
use serde::{Deserialize, Serialize};
use tokio::fs::File;

/// A commit, and the artifact that holds what its repository lacks of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    /// The newest commit, in full.
    pub head: String,
    /// The log entry that records the bundle.
    pub bundle: u64,
    /// The bundle's digest.
    pub sha256: Digest,
}

impl Commits {
    /// Stores the bundle in `file`, which leads to `head`, in `thread`.
    pub async fn store(
        client: &Client,
        thread: &str,
        head: &str,
        file: &Path,
    ) -> Result<Self, Error> {
        let bytes = File::open(file).await.map_err(|error| Error::file(file, error))?;
        let envelope = client.upload("commits.bundle", bytes).await?.in_thread(thread);
        let sha256 = Artifact::of(&envelope)?.sha256;
        Ok(Self { head: head.into(), bundle: client.send(envelope).await?.seq, sha256 })
    }

    /// Writes the bundle to `file`. Its bytes are the ones that were signed, and nothing more is known of them.
    pub async fn fetch(&self, client: &Client, file: &Path) -> Result<(), Error> {
        let missing = || Error::Protocol(format!("entry {} is not the bundle", self.bundle));
        let mut artifacts =
            client.follow(Filter::types([Artifact::TYPE]), self.bundle.saturating_sub(1));
        let entries = artifacts.read().await?;
        let entry = entries.first().filter(|entry| entry.seq == self.bundle).ok_or_else(missing)?;
        let bytes = File::create(file).await.map_err(|error| Error::file(file, error))?;
        let stored = client.download(entry, bytes).await?;
        (stored.sha256 == self.sha256).then_some(()).ok_or_else(missing)
    }
}

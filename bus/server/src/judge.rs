//! How an embedder gives the bus rules for the [`JUDGED`] types, of which it knows nothing itself.
//!
//! A judge runs inside the writer's transaction. It reads rows of its own, and says what is to be
//! stored. The bus then stores all of that or none, so a refusal changes nothing.
//!
//! [`JUDGED`]: hivebus_protocol::work::JUDGED

use std::fmt;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use hivebus_client::files;
use hivebus_protocol::work::Lease;
use hivebus_protocol::{Code, Digest, Envelope, Hasher, Json, Refusal, Time, Verified};
use tempfile::NamedTempFile;
use tokio::sync::oneshot;

use crate::Config;
use crate::artifacts::{Artifacts, check_disk, check_size, failed, measure};
use crate::core::Topic;
use crate::gateway::{Failure, Transaction};

/// The rules for the judged types. Install them with [`Config::judge`].
pub trait Judge: fmt::Debug + Send + Sync {
    /// Decides on a signed envelope that would be the next entry.
    fn rule(&self, bus: &Transaction<'_>, envelope: &Verified) -> Result<Verdict, Failure>;

    /// Answers a question from the owner of `name`.
    fn answer(&self, bus: &mut Transaction<'_>, name: &str, query: &Json) -> Result<Json, Failure>;
}

/// A judge's yes.
#[derive(Debug)]
pub enum Verdict {
    /// Store the envelope, and then this.
    Accept(Ruling),
    /// This entry has already done what the envelope asks, so store nothing.
    Repeat(u64),
}

/// What a judge has the bus store.
#[derive(Debug, Default)]
pub struct Ruling {
    /// Envelopes of judged types from the bus, for it to sign and append.
    pub envelopes: Vec<Envelope>,
    /// The judge's rows to replace, or with `None` to remove.
    pub rows: Vec<(String, Option<Json>)>,
    /// Leases, as they now stand.
    pub leases: Vec<Lease>,
}

/// Bytes on their way to being an artifact. Dropping it leaves nothing behind. Its methods block.
#[derive(Debug)]
pub struct Upload {
    file: NamedTempFile,
    hasher: Hasher,
    size: u64,
    artifacts: Artifacts,
    disk_reserve: u64,
}

impl Transaction<'_> {
    /// The time that the next entry will have.
    pub fn next_time(&self) -> Time {
        self.0.next_time()
    }

    /// The judge's row with this key.
    pub fn row(&self, key: &str) -> Result<Option<Json>, Failure> {
        Ok(self.0.store.row(key)?)
    }

    /// The judge's first `limit` rows whose keys lie strictly between these two, in order.
    pub fn rows(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, Json)>, Failure> {
        Ok(self.0.store.rows(after, before, limit)?)
    }

    /// The latest holding of a lease, unless a restore or the release of its holder has voided it.
    pub fn lease(&self, resource: &str) -> Result<Option<Lease>, Failure> {
        self.0.lease(resource)
    }

    /// Stores a ruling. If it adds entries, that counts against the rate of `sender`.
    pub fn enact(&mut self, sender: &str, ruling: Ruling) -> Result<(), Failure> {
        self.0.enact_for(sender, ruling)
    }

    /// Resolves once this thread has a new entry of a judged type on disk.
    pub fn next_in_thread(&mut self, thread: &str) -> oneshot::Receiver<()> {
        let (signal, moved) = oneshot::channel();
        self.0.waiting.signal(Topic::Thread(thread.into()), signal);
        moved
    }
}

impl Upload {
    /// Starts one for the bus that has this configuration.
    pub fn start(config: &Config) -> Result<Self, Refusal> {
        let artifacts = Artifacts::of(config);
        let dir = artifacts.incoming_dir();
        files::make_private_dir(&dir).map_err(failed)?;
        let file = NamedTempFile::new_in(dir).map_err(failed)?;
        Ok(Self {
            file,
            hasher: Hasher::default(),
            size: 0,
            artifacts,
            disk_reserve: config.disk_reserve,
        })
    }

    /// Adds the next bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.size += bytes.len() as u64;
        check_size(self.size)?;
        check_disk(self.file.path(), self.disk_reserve)?;
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(failed)
    }

    /// Puts the bytes so far on disk, and returns their digest and size.
    pub fn sync(&self) -> Result<(Digest, u64), Refusal> {
        self.file.as_file().sync_all().map_err(failed)?;
        Ok((self.hasher.clone().finish(), self.size))
    }

    /// Makes bytes that were [synced](Self::sync) an artifact. Do so before its entry is committed.
    pub fn keep(self) -> Result<(), Refusal> {
        let path = self.artifacts.path(self.hasher.finish());
        self.file.persist(&path).map_err(|error| failed(error.error))?;
        [&path, files::parent(&path)]
            .into_iter()
            .try_for_each(|path: &Path| files::sync_parent(path))
            .map_err(failed)
    }
}

/// Opens an artifact's bytes, once they have been checked against their digest. It blocks.
pub fn open_artifact(config: &Config, sha256: Digest) -> Result<File, Refusal> {
    let mut file = File::open(Artifacts::of(config).path(sha256)).map_err(failed)?;
    let (found, _) = measure(&file).map_err(failed)?;
    file.rewind().map_err(failed)?;
    Code::Storage.unless(found == sha256, || {
        format!("the bus's copy of the artifact {sha256} is damaged; upload it again")
    })?;
    Ok(file)
}

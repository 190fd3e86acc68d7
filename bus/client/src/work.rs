//! Tasks, leases, guarded appends and artifacts.

use std::collections::VecDeque;
use std::time::Duration;

use hivebus_protocol::frame::{Chunk, Receipt, Request, Terms};
use hivebus_protocol::work::{Artifact, Close, Fence, Lease, Lent, Open, Renew, Take};
use hivebus_protocol::{Entry, Envelope, Hasher, Json, Payload, PublicKey, limits};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::client::replied;
use crate::{Client, Error};

/// Chunks on their way at once: enough to keep a link busy, and only a few megabytes.
const CHUNKS_IN_FLIGHT: usize = 4;

/// What must still hold for an append to be stored.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// The sender holds this lease.
    pub fence: Option<Fence>,
    /// This entry, or with 0 none, is the last that moved the envelope's thread on.
    pub thread_at: Option<u64>,
}

impl Client {
    /// As [`send`](Self::send), but refused unless the guard holds at that place in the log.
    pub async fn send_if(
        &self,
        envelope: Envelope,
        Guard { fence, thread_at }: Guard,
    ) -> Result<Receipt, Error> {
        self.deliver(envelope, Terms { fence, thread_at, ..Terms::default() }).await
    }

    /// Pins `key` for `guest`, a new name below this one, and admits it for the task in `thread`.
    pub async fn open_task(
        &self,
        thread: &str,
        guest: &str,
        key: PublicKey,
    ) -> Result<Receipt, Error> {
        self.trust(guest, key).await?;
        self.open_task_lending(thread, guest, key, Lent::default()).await
    }

    /// Admits `guest` for the task in `thread`, with a share of this key's grants. It pins nothing.
    pub async fn open_task_lending(
        &self,
        thread: &str,
        guest: &str,
        key: PublicKey,
        lent: Lent,
    ) -> Result<Receipt, Error> {
        self.send(
            self.in_thread(thread, guest, &Open { guest: guest.into(), key, lent })
                .with_id(format!("open-{thread}")),
        )
        .await
    }

    /// Ends the task in `thread`, which shuts its guest out. Closing it again changes nothing.
    pub async fn close_task(&self, thread: &str) -> Result<Receipt, Error> {
        self.send(self.envelope(&Close {}).in_thread(thread).with_id(format!("close-{thread}")))
            .await
    }

    /// A new envelope from this client to `to`, in `thread`.
    pub fn in_thread(&self, thread: &str, to: &str, payload: &impl Payload) -> Envelope {
        self.envelope(payload).to([to]).in_thread(thread)
    }

    /// Takes the lease on `resource`, a thread's id or `KIND:NAME`, if nobody holds it.
    ///
    /// `witness` is told, in the thread of that name.
    pub async fn take_lease(
        &self,
        resource: &str,
        term: Duration,
        witness: &str,
    ) -> Result<Fence, Error> {
        let take = Take { resource: resource.into(), seconds: seconds(term) };
        let generation = self.send(self.in_thread(resource, witness, &take)).await?.seq;
        Ok(Fence { resource: resource.into(), generation })
    }

    /// Makes a lease that is still held last `term` from now. A zero term gives it up.
    pub async fn renew_lease(
        &self,
        lease: &Fence,
        term: Duration,
        witness: &str,
    ) -> Result<Receipt, Error> {
        let renew = Renew { lease: lease.clone(), seconds: seconds(term) };
        self.send(self.in_thread(&lease.resource, witness, &renew)).await
    }

    /// The lease on `resource`, if it is held now.
    pub async fn lease(&self, resource: &str) -> Result<Option<Lease>, Error> {
        replied!(Lease, self.call(Request::Lease { resource: resource.into() }).await?)
    }

    /// Puts a question to the judge that the bus was given, and returns its answer.
    pub async fn consult(&self, query: Json) -> Result<Json, Error> {
        replied!(Answer, self.call(Request::Consult(query)).await?)
    }

    /// Streams `bytes` to the bus, and returns the envelope that makes them an artifact.
    ///
    /// Address it to those who may download it, and [`send`](Self::send) it with its id unchanged.
    pub async fn upload(
        &self,
        name: &str,
        mut bytes: impl AsyncRead + Unpin,
    ) -> Result<Envelope, Error> {
        let id = format!("artifact-{}", hivebus_protocol::fresh_id(crate::now()));
        let (mut hasher, mut size_bytes, mut in_flight) = (Hasher::default(), 0, VecDeque::new());
        let mut full = true;
        while full {
            let mut chunk = Vec::with_capacity(limits::CHUNK_BYTES);
            (&mut bytes)
                .take(limits::CHUNK_BYTES as u64)
                .read_to_end(&mut chunk)
                .await
                .map_err(|e| io(name, e))?;
            hasher.update(&chunk);
            let offset = size_bytes;
            (full, size_bytes) = (chunk.len() == limits::CHUNK_BYTES, offset + chunk.len() as u64);
            in_flight.push_back(
                self.0
                    .link
                    .start(Request::Upload { id: id.clone(), offset, bytes: Chunk(chunk) })
                    .await,
            );
            while in_flight.len() > if full { CHUNKS_IN_FLIGHT } else { 0 }
                && let Some(oldest) = in_flight.pop_front()
            {
                oldest.reply().await?;
            }
        }
        Ok(self
            .envelope(&Artifact { name: name.into(), sha256: hasher.finish(), size_bytes })
            .with_id(id))
    }

    /// Streams the artifact that `entry` records into `to`. Trust the bytes only if this succeeds.
    pub async fn download(
        &self,
        entry: &Entry,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<Artifact, Error> {
        let envelope = entry.verify()?;
        // The bus signs for a caller without a key, and has no pin but its charter.
        if envelope.from != hivebus_protocol::name::BUS {
            self.trust_at(&envelope.from, envelope.signer(), entry.seq).await?;
        }
        let artifact = Artifact::of(&envelope)?;
        let mut offsets =
            (0..artifact.size_bytes.min(limits::ARTIFACT_BYTES)).step_by(limits::CHUNK_BYTES);
        let (mut hasher, mut in_flight) = (Hasher::default(), VecDeque::new());
        loop {
            for offset in offsets.by_ref().take(CHUNKS_IN_FLIGHT - in_flight.len()) {
                in_flight.push_back(
                    self.0.link.start(Request::Download { seq: entry.seq, offset }).await,
                );
            }
            let Some(oldest) = in_flight.pop_front() else { break };
            let Chunk(chunk) = replied!(Chunk, oldest.reply().await?)?;
            hasher.update(&chunk);
            to.write_all(&chunk).await.map_err(|error| io(&artifact.name, error))?;
        }
        to.flush().await.map_err(|error| io(&artifact.name, error))?;
        let damaged = || {
            Error::Protocol(format!(
                "the artifact {:?} does not match its signed digest; if its file in bus.artifacts is \
                 damaged, restore a backup or have it sent again",
                artifact.name
            ))
        };
        (hasher.finish() == artifact.sha256).then(|| artifact.clone()).ok_or_else(damaged)
    }
}

/// Rounds up, since a lease that ends sooner than its holder thinks is the worse mistake.
fn seconds(term: Duration) -> u64 {
    term.as_secs().saturating_add((term.subsec_nanos() > 0).into())
}

fn io(name: &str, error: std::io::Error) -> Error {
    Error::file(name.as_ref(), error)
}

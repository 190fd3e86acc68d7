//! Streaming a thread's evidence to the bus and back.

use hivebus_client::Error;
use hivebus_contracts::case::{Artifact, Attached};
use hivebus_protocol::{Code, Filter, work};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Thread;

/// Describes bytes to attach. Start from [`Attachment::new`] and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attachment {
    /// What a diagnosis cites it by. Empty stands for its name, with a number if that is taken.
    pub id: String,
    /// What to call it.
    pub name: String,
    /// What sort of thing it is.
    pub kind: String,
    /// Its media type.
    pub content_type: String,
    /// Whether secrets were taken out.
    pub redacted: bool,
}

impl Attachment {
    /// A `file` of no particular type.
    pub fn new(name: impl Into<String>) -> Self {
        let (kind, content_type) = ("file".into(), "application/octet-stream".into());
        Self { id: String::new(), name: name.into(), kind, content_type, redacted: false }
    }
}

impl Thread {
    /// Streams `bytes` to the bus, and adds them to the thread's evidence.
    pub async fn attach(
        &self,
        attachment: Attachment,
        bytes: impl AsyncRead + Unpin,
    ) -> Result<Artifact, Error> {
        let Attachment { id, name, kind, content_type, redacted } = attachment;
        // An unknown thread is found out before any bytes move.
        let (client, case) = (self.client(), self.case().await?);
        let upload = client.upload(&name, bytes).await?;
        let work::Artifact { sha256, size_bytes, .. } = upload.payload()?;
        let (artifact_id, uri) = (id.clone(), Artifact::uri_of(sha256));
        let mut artifact =
            Artifact { artifact_id, name, kind, uri, sha256, size_bytes, content_type, redacted };
        for number in (1..).take_while(|_| id.is_empty()) {
            let name = artifact.name.trim();
            artifact.artifact_id =
                if number == 1 { name.into() } else { format!("{name}-{number}") };
            if case.artifact(&artifact.artifact_id).is_none_or(|known| *known == artifact) {
                break;
            }
        }
        let envelope = client.envelope(&Attached(artifact.clone())).in_thread(&self.id);
        client.send(envelope.with_id(upload.message_id)).await.map(|_| artifact)
    }

    /// Streams the evidence with this id into `to`. Trust the bytes only if this succeeds.
    pub async fn fetch(&self, id: &str, to: impl AsyncWrite + Unpin) -> Result<Artifact, Error> {
        let (client, case) = (self.client(), self.case().await?);
        let missing = |why| Code::NotFound.because(format!("the evidence {id:?} {why}"));
        let artifact = case.artifact(id).ok_or_else(|| missing("is not in the thread"))?;
        let seq = *case
            .held
            .get(&artifact.artifact_id)
            .ok_or_else(|| missing("was described, but never uploaded"))?;
        let filter =
            Filter { thread: Some(self.id.clone()), ..Filter::types([work::JUDGED_ARTIFACT]) };
        let entries = client.follow(filter, seq.saturating_sub(1)).read().await?;
        let odd = || Error::Protocol(format!("entry {seq} is not the evidence {id:?}"));
        let fetched = client.download(entries.first().ok_or_else(odd)?, to).await?;
        (fetched.sha256 == artifact.sha256).then(|| artifact.clone()).ok_or_else(odd)
    }
}

//! What tasks are built from: threads with a guest, leases and artifacts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Code, Digest, Envelope, Payload, PublicKey, Refusal, Time, limits, mail};

/// The type of a task's raw output. It is bulk: never searched, and pruned once its task is closed.
pub const OUTPUT: &str = "task.output";

/// The types that every name but a task's guest may send and read without a grant.
///
/// The bus stores one only if the judge that its embedder installed accepts it.
pub const JUDGED: &str = "case.*";

/// Whether the bus signed this [`JUDGED`] envelope on behalf of a caller without a key.
///
/// Its payload then says in `by.proof` what that caller showed. For the bus's own doing, that is `bus`.
pub fn is_vouched(envelope: &Envelope) -> bool {
    #[derive(Deserialize)]
    struct Vouched {
        by: By,
    }
    #[derive(Deserialize)]
    struct By {
        proof: serde_json::Value,
    }
    envelope.from == crate::name::BUS
        && crate::type_matches(JUDGED, &envelope.kind)
        && envelope.payload.parse().is_ok_and(|Vouched { by }| by.proof != "bus")
}

/// The one of those that records uploaded bytes. Its payload has the keys of an [`Artifact`].
pub const JUDGED_ARTIFACT: &str = "case.artifact";

/// Begins the envelope's thread as a task, and admits a guest to the bus until it is closed.
///
/// Sponsor and guest may send each other `task.*` and `lease.*` envelopes in that thread. Beyond
/// that the guest can only talk and use what it was [`Lent`], so no operator is needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    /// A name that was never used, below the sponsor's: `SPONSOR/anything`.
    pub guest: String,
    /// The guest's key.
    pub key: PublicKey,
    /// What the sponsor lends it of its own grants.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub lent: Lent,
}

/// Type patterns that a guest may use for as long as its sponsor may. No role comes with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lent {
    /// What it may send.
    pub send: Vec<String>,
    /// What it may read.
    pub read: Vec<String>,
}

impl Payload for Open {
    const TYPE: &'static str = "thread.open";
}

/// Ends the task in the envelope's thread, and shuts its guest out.
///
/// The sponsor, the guest and the operator may send it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Close {}

impl Payload for Close {
    const TYPE: &'static str = "thread.close";
}

/// Takes a lease that nobody holds. Its generation is this entry's place in the log.
///
/// A resource is the id of a thread that has begun, or [stands alone](stands_alone). A task's
/// parties may lease its thread. Any other lease needs a grant to send `lease.*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Take {
    /// What is leased.
    pub resource: String,
    /// For how long, by the bus's clock.
    pub seconds: u64,
}

impl Payload for Take {
    const TYPE: &'static str = "lease.take";
}

/// Makes a lease that is still held last this long from now. Zero gives it up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renew {
    /// The lease.
    #[serde(flatten)]
    pub lease: Fence,
    /// For how long, by the bus's clock.
    pub seconds: u64,
}

impl Payload for Renew {
    const TYPE: &'static str = "lease.renew";
}

/// Names one holding of a lease. An append that carries it is refused once that holding is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    /// What is leased.
    pub resource: String,
    /// The entry that took the lease.
    pub generation: u64,
}

/// The latest holding of a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    /// Which holding.
    #[serde(flatten)]
    pub fence: Fence,
    /// The holder's name.
    pub holder: String,
    /// It is held before this time.
    pub until: Time,
}

impl Lease {
    /// What `envelope`, as entry `seq` at `now`, makes of the `current` lease on its resource.
    pub fn after(
        current: Option<&Self>,
        envelope: &Envelope,
        seq: u64,
        now: Time,
    ) -> Result<Self, Refusal> {
        let (fence, seconds) = if envelope.kind == Take::TYPE {
            let Take { resource, seconds } = envelope.payload()?;
            if let Some(Self { holder, until, .. }) = current.filter(|lease| lease.until > now) {
                let held = Code::Fenced.because(format!("{holder} holds {resource} until {until}"));
                return Err(Refusal {
                    retry_after_ms: Some(until.since(now).as_millis() as u64 + 1),
                    ..held
                });
            }
            (Fence { resource, generation: seq }, seconds)
        } else {
            let Renew { lease, seconds } = envelope.payload()?;
            lease.check(current, &envelope.from, now)?;
            (lease, seconds)
        };
        Ok(Self { fence, holder: envelope.from.clone(), until: now + Duration::from_secs(seconds) })
    }

    /// The resource that `envelope` takes or renews, if it does either.
    pub fn resource_of(envelope: &Envelope) -> Result<Option<String>, Refusal> {
        let resource = match envelope.kind.as_str() {
            Take::TYPE => envelope.payload::<Take>()?.resource,
            Renew::TYPE => envelope.payload::<Renew>()?.lease.resource,
            _ => return Ok(None),
        };
        Code::Invalid.unless((1..=limits::ID_BYTES).contains(&resource.len()), || {
            format!("a lease's resource takes 1 to {} bytes", limits::ID_BYTES)
        })?;
        Ok(Some(resource))
    }
}

impl Fence {
    /// Checks that `name` still holds this generation of the `current` lease.
    pub fn check(&self, current: Option<&Lease>, name: &str, now: Time) -> Result<(), Refusal> {
        let held = current
            .is_some_and(|lease| lease.fence == *self && lease.holder == name && lease.until > now);
        Code::Fenced.unless(held, || {
            format!("{name} no longer holds the lease on {}; stop, or take it again", self.resource)
        })
    }
}

/// Records bytes that were uploaded under this envelope's message id.
///
/// Whoever may read the envelope may download them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// What to call it.
    pub name: String,
    /// The SHA-256 of the bytes.
    pub sha256: Digest,
    /// How many there are.
    pub size_bytes: u64,
}

impl Artifact {
    /// The types that record uploaded bytes.
    pub const TYPES: [&str; 2] = [Self::TYPE, JUDGED_ARTIFACT];

    /// The bytes that an envelope of either type records.
    pub fn of(envelope: &Envelope) -> Result<Self, crate::EnvelopeError> {
        let malformed = |error| crate::EnvelopeError::Invalid(format!("bad artifact: {error}"));
        match envelope.kind.as_str() {
            JUDGED_ARTIFACT => envelope.payload.parse().map_err(malformed),
            _ => envelope.payload(),
        }
    }
}

impl Payload for Artifact {
    const TYPE: &'static str = "artifact.stored";
}

/// Whether `resource` is written `KIND:NAME`, as one that is no thread must be.
///
/// Anyone may open a task, so its thread must not be able to stand in for such a resource.
pub fn stands_alone(resource: &str) -> bool {
    resource.contains(':')
}

/// Whether entries of this type move their thread on, as a guard on its last entry sees it.
///
/// Talk and receipts do not, so that they cost no index and upset no guard.
pub fn moves_thread(kind: &str) -> bool {
    !mail::is_talk(kind)
        && !["mail.", "name.", "room.", "bus."].iter().any(|family| kind.starts_with(family))
}

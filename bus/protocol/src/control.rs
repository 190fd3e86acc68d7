//! The envelopes that change who is who and who may do what. The [`Registry`] judges them.
//!
//! [`Registry`]: crate::Registry

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::link::{Export, Hosts, Peer};
use crate::work::{Close, Open};
use crate::{Json, Payload, PublicKey, Purpose, SecretKey, Signature, Verified, is_default, json};

/// The types that anyone on the bus may read, because everyone needs them to judge the rest.
pub const PUBLIC: [&str; 14] = [
    Charter::TYPE,
    Claim::TYPE,
    Rotation::TYPE,
    Release::TYPE,
    Grant::TYPE,
    Revoke::TYPE,
    Retention::TYPE,
    Invite::TYPE,
    Enrol::TYPE,
    Open::TYPE,
    Close::TYPE,
    Peer::TYPE,
    Export::TYPE,
    Hosts::TYPE,
];

/// The [`PUBLIC`] types that settle every name and role but a guest's.
///
/// Every attempt at a task has a guest, so the other two soon outnumber these. A reader that takes
/// nothing from guests leaves them out, and a guest is then a name that nobody has claimed.
pub fn without_guests() -> impl Iterator<Item = &'static str> {
    PUBLIC.into_iter().filter(|kind| ![Open::TYPE, Close::TYPE].contains(kind))
}

/// Which bus an order is for. A restore starts a new epoch, and so voids orders held back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusId {
    /// Made at random with the database.
    pub id: String,
    /// 1 at first. A restore raises it by a random step, so that restoring one backup twice gives two.
    pub epoch: u64,
}

/// Names the operator key and the bus key. It is the first entry, and comes again when they change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charter {
    /// The bus from here on.
    pub bus: BusId,
    /// Why this entry was written.
    pub reason: Reason,
    /// The root of all authority.
    pub operator: PublicKey,
    /// Signs checkpoints and the bus's own entries.
    pub bus_key: PublicKey,
    /// The operator's signature on the above and on the previous charter.
    pub certificate: Signature,
}

/// Why a [`Charter`] was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The database is new.
    Created,
    /// The database came from a backup, so whatever followed the backup is gone.
    Restored,
    /// The operator key was lost and replaced while the bus was stopped.
    OperatorReset,
    /// The bus key was missing, and the operator certified a new one.
    BusKeyReplaced,
}

impl Charter {
    /// Has `operator` certify `bus_key`, in the charter that follows `previous`.
    pub fn new(
        previous: Option<&Self>,
        reason: Reason,
        operator: &SecretKey,
        bus_key: PublicKey,
    ) -> Result<Self, crate::KeyError> {
        let first = || BusId { id: crate::token(), epoch: 1 };
        let mut charter = Self {
            bus: previous.map_or_else(first, |previous| previous.next_bus(reason)),
            reason,
            operator: operator.public(),
            bus_key,
            certificate: [0; 64].into(),
        };
        charter.certificate =
            operator.try_sign(Purpose::Charter, &[charter.terms(previous).as_bytes()])?;
        Ok(charter)
    }

    /// Whether this charter may follow `previous`, and its operator certified it as doing so.
    pub fn follows(&self, previous: Option<&Self>) -> bool {
        let in_line = match previous {
            None => self.reason == Reason::Created && self.bus.epoch == 1,
            Some(previous) => {
                let epoch_follows = match self.reason {
                    Reason::Restored => self.bus.epoch > previous.bus.epoch,
                    _ => self.bus.epoch == previous.bus.epoch,
                };
                self.reason != Reason::Created
                    && self.bus.id == previous.bus.id
                    && epoch_follows
                    && (self.reason == Reason::OperatorReset || self.operator == previous.operator)
            }
        };
        let terms = self.terms(previous);
        in_line && self.operator.signed(Purpose::Charter, &[terms.as_bytes()], &self.certificate)
    }

    fn next_bus(&self, reason: Reason) -> BusId {
        let step = || 1 + u64::from(u32::from_le_bytes(crate::key::random()));
        let step = if reason == Reason::Restored { step() } else { 0 };
        BusId { epoch: self.bus.epoch + step, ..self.bus.clone() }
    }

    /// Includes the previous certificate, so that trust in the last charter reaches the first.
    fn terms(&self, previous: Option<&Self>) -> String {
        let previous = previous.map(|previous| previous.certificate);
        json::compact(&(&self.bus, self.reason, self.bus_key, previous))
    }
}

/// The bus's record of the bodies that it removed under the operator's retention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pruned {
    /// The entries, as runs.
    pub entries: Vec<RangeInclusive<u64>>,
}

/// Takes the free name in `from` for the key that signs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The signer, so that the envelope can be checked on its own.
    pub key: PublicKey,
}

/// The operator lets one machine enrol under a prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invite {
    /// The bus that this order is for.
    pub bus: BusId,
    /// The machine's name. Its agents' names will be `PREFIX/anything`.
    pub prefix: String,
    /// The public half of the invitation's secret, so that the log does not hold the secret.
    pub ticket: PublicKey,
    /// How long it can be used.
    pub seconds: u64,
}

/// Takes the invited name in `from` for a machine's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrol {
    /// The signer.
    pub key: PublicKey,
    /// The invitation.
    pub ticket: PublicKey,
    /// The ticket's signature on the name and the key.
    pub proof: Signature,
}

impl Enrol {
    /// Spends `ticket` on `key`.
    pub fn new(name: &str, key: PublicKey, ticket: &SecretKey) -> Self {
        let proof = ticket.sign(Purpose::Enrolment, &[name.as_bytes(), key.as_bytes()]);
        Self { key, ticket: ticket.public(), proof }
    }

    /// Whether the ticket's holder meant it for this key and `name`.
    pub fn is_proven(&self, name: &str) -> bool {
        self.ticket.signed(Purpose::Enrolment, &[name.as_bytes(), self.key.as_bytes()], &self.proof)
    }
}

/// Hands the name in `from`, and the signer's roles, to a new key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    /// The new key.
    pub key: PublicKey,
    /// The new key's consent. Without it, one could pass one's own words off as another key's.
    pub consent: Signature,
}

impl Rotation {
    /// Has `new` agree to take `name` over from `old`.
    pub fn new(name: &str, old: PublicKey, new: &SecretKey) -> Self {
        let consent = new.sign(Purpose::Rotation, &[name.as_bytes(), old.as_bytes()]);
        Self { key: new.public(), consent }
    }

    /// The key that takes over, if `envelope` is a rotation that both keys signed.
    pub fn successor(envelope: &Verified) -> Option<PublicKey> {
        let Self { key, consent } = envelope.payload().ok()?;
        let old = envelope.signer();
        key.signed(Purpose::Rotation, &[envelope.from.as_bytes(), old.as_bytes()], &consent)
            .then_some(key)
    }
}

/// Gives the name in `from` a handle, by which it can be addressed as `@handle`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handle {
    /// The handle, or empty for none. Several names may share one.
    #[serde(skip_serializing_if = "is_default")]
    pub handle: String,
    /// Tells apart the names that share a handle.
    #[serde(skip_serializing_if = "is_default")]
    pub repository: String,
}

/// Joins the room in `to`. A room that does not exist is made, open to all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {}

/// Leaves the room in `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leave {}

/// Closes the room in `to` to all but its owner and these names. It makes the room if need be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restrict {
    /// Who may join, write and read the history. It replaces any earlier list.
    pub allow: Vec<String>,
}

/// The operator gives a key a role, or changes what the role covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// The bus that this order is for.
    pub bus: BusId,
    /// The holder.
    pub key: PublicKey,
    /// The role's name, which contracts refer to.
    pub role: String,
    /// Type patterns that the holder may send.
    pub send: Vec<String>,
    /// Type patterns that the holder may read, whoever they were sent to.
    pub read: Vec<String>,
}

/// The operator takes a role from a key, or shuts the key out for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revoke {
    /// The bus that this order is for.
    pub bus: BusId,
    /// The holder.
    pub key: PublicKey,
    /// The role. Without one, the key itself is revoked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<String>,
}

/// The operator frees a name. Its unread mail returns to the senders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The bus that this order is for.
    pub bus: BusId,
    /// The name.
    pub name: String,
}

/// The operator says how long the bodies of finished talk are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    /// The bus that this order is for.
    pub bus: BusId,
    /// Counted from when a message was stored. `None` keeps everything.
    pub seconds: Option<u64>,
}

/// The operator's order, in words, to the one name in `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    /// The bus that this order is for.
    pub bus: BusId,
    /// What to do.
    pub text: String,
}

/// Carries a [`Directive`] to its target, with the operator's own signature intact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forward {
    /// The operator's envelope.
    pub order: Json,
}

macro_rules! types {
    ($($payload:ty = $kind:literal,)*) => {
        $(impl Payload for $payload { const TYPE: &'static str = $kind; })*
    };
}

types! {
    Charter = "bus.charter",
    Pruned = "bus.pruned",
    Claim = "name.claim",
    Invite = "name.invite",
    Enrol = "name.enrol",
    Rotation = "name.rotate",
    Handle = "name.handle",
    Release = "name.release",
    Join = "room.join",
    Leave = "room.leave",
    Restrict = "room.restrict",
    Grant = "role.grant",
    Revoke = "role.revoke",
    Retention = "log.retention",
    Directive = "authority_directive",
    Forward = "order.forward",
}

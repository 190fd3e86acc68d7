//! Linked buses: the operator's orders about them, and what one site tells another.
//!
//! A site is known by the key of its link. The [`Registry`](crate::Registry) keeps far names apart
//! from its own, so that no check of a role or of ownership can be met by one.

mod calls;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::calls::{
    Arrival, Arrived, Batch, Clash, Health, Item, Mark, Overview, Progress, Rejection, Request,
    SiteView,
};
use crate::control::BusId;
use crate::{Code, Digest, Json, Payload, PublicKey, is_default};

/// The name that the link takes on its own bus, and the role that it needs.
pub const LINK: &str = "link";

/// The name that the site with this key signs under. No agent or v0 caller can take it.
pub fn voice(site: PublicKey) -> String {
    format!("@site:{:.32}", site.fingerprint())
}

/// The operator links a site, or unlinks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// The bus that this order is for.
    pub bus: BusId,
    /// What the site is called here.
    pub name: String,
    /// Its key, or `None` to unlink it.
    pub key: Option<PublicKey>,
}

/// The operator changes what crosses. Each item is a name, `PREFIX/*` or a `#room`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Export {
    /// The bus that this order is for.
    pub bus: BusId,
    /// What crosses from now on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub add: Vec<String>,
    /// What no longer does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: Vec<String>,
}

/// All that a site hosts, signed by its key. It replaces what the site said before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hosts {
    /// Its exported names.
    pub names: BTreeMap<String, Hosted>,
    /// Its exported rooms, each with its exported members.
    pub rooms: BTreeMap<String, BTreeSet<String>>,
}

/// One name that a site hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hosted {
    /// Its key.
    pub key: PublicKey,
    /// Changes when the name passes to another owner, and not when its key rotates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenure: u64,
    /// Its latest rotations, oldest first, by which clients move their pins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotations: Vec<Rotated>,
}

/// A far name's signed [`Rotation`](crate::control::Rotation).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotated {
    /// Its place in the host's log. A registry holds instead the entry that brought it.
    pub seq: u64,
    /// The key that gave way.
    pub old: PublicKey,
    /// The envelope.
    pub envelope: Json,
}

/// A site's word that a message will not be read there. Its bus records it, and its link signs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounce {
    /// The message's id.
    pub message_id: String,
    /// The message's digest.
    pub digest: Digest,
    /// Who will not read it.
    pub recipients: Vec<String>,
    /// Why. It is a code, so that no far words are shown as the bus's own.
    pub reason: Code,
}

impl Hosts {
    /// Tells one statement from another.
    pub fn digest(&self) -> Digest {
        Digest::of(Json::of(self).text().as_bytes())
    }

    /// The first rotation after entry `seq`.
    pub fn next_rotation(&self, seq: u64) -> Option<u64> {
        let rotations = self.names.values().flat_map(|hosted| &hosted.rotations);
        rotations.map(|rotated| rotated.seq).filter(|rotation| *rotation > seq).min()
    }

    /// The statement with the keys that held just before entry `seq`.
    #[must_use]
    pub fn before(&self, seq: u64) -> Self {
        let mut earlier = self.clone();
        for hosted in earlier.names.values_mut() {
            while let Some(undone) = hosted.rotations.pop_if(|rotated| rotated.seq >= seq) {
                hosted.key = undone.old;
            }
        }
        earlier
    }
}

/// A [`Bounce`]'s reason in words, as they follow "the site refused it:".
pub fn explain(reason: Code) -> &'static str {
    match reason {
        Code::Forbidden => "a name or room that it addresses is not exported there",
        Code::Unclaimed => "its sender is no longer exported",
        Code::NotOwner => "its sender's name clashes with one there",
        Code::Revoked => "its sender's key is revoked there",
        Code::UnknownName | Code::Finished => "its recipient is gone",
        Code::MailboxFull => "its recipient has too much unread mail",
        Code::Expired => "it expired on the way, or the sites' clocks are far apart",
        Code::Conflict => "its id was used there before",
        Code::BadSignature => "its signature does not hold",
        _ => "it is not valid there",
    }
}

impl Payload for Peer {
    const TYPE: &'static str = "link.peer";
}

impl Payload for Export {
    const TYPE: &'static str = "link.export";
}

impl Payload for Hosts {
    const TYPE: &'static str = "link.hosts";
}

impl Payload for Bounce {
    const TYPE: &'static str = "link.bounce";
}

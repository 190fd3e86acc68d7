//! What a link and its own bus say to each other. The bus keeps all the state, and the link none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Hosts;
use crate::frame::Presence;
use crate::{Digest, Json, PublicKey, Refusal, Time, is_default};

/// A call about linked sites. All but the first need the [`LINK`](super::LINK) role.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// An [`Overview`].
    Overview {
        /// If set, wait until the version is another.
        unlike: Option<u64>,
    },
    /// The next [`Batch`] for a site. It waits until there is one.
    Depart {
        /// The site.
        site: PublicKey,
        /// The end of the last batch. With `None`, it starts at what is unconfirmed.
        after: Option<Mark>,
        /// The [`Hosts`] that the site has, or has been sent.
        hosts: Option<Digest>,
    },
    /// Take what a site sent, and say how that went with [`Arrived`].
    Arrive(Arrival),
    /// Forget who is online at a site, which has stopped or gone silent.
    Absent(PublicKey),
    /// Count packets that were rejected.
    Reject(Rejection),
    /// Say why a site, or with `None` any site, cannot be written to, or that it can again.
    Trouble(Option<PublicKey>, Option<String>),
}

/// A place in a site's log. The time keeps marks in order across a restore, which reuses numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// When the entry was stored, in microseconds.
    pub at: i64,
    /// Its number.
    pub seq: u64,
}

/// The next stretch of what one site has for another.
///
/// `H` is [`Hosts`] as the bus hands it out, and that signed on its way to the far bus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch<H = Json> {
    /// What must have arrived first. With `None`, all before it was confirmed.
    pub after: Option<Mark>,
    /// Where it ends.
    pub through: Option<Mark>,
    /// The [`Hosts`] that its items are to be judged by.
    pub needs: Option<Digest>,
    /// Those, if they are news.
    pub hosts: Option<H>,
    /// The envelopes, in log order.
    pub items: Vec<Item>,
}

/// One envelope on its way to a site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    /// As its author signed it.
    pub envelope: Json,
    /// The author's key.
    pub key: PublicKey,
    /// The site's names that it is for. For a read receipt, the ids of the site's messages in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub concerns: Vec<String>,
    /// When it expires, by the clock of the bus that it comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: Option<Time>,
}

/// What came from a site in one frame, whose signature the link has checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    /// The site.
    pub site: PublicKey,
    /// The number that the site gave the frame.
    pub serial: u64,
    /// The number that its carrier gave it.
    pub place: u64,
    /// How much of ours the site has on disk.
    pub confirmed: Option<Mark>,
    /// Who is online there, if the frame says.
    pub presence: Option<BTreeMap<String, Presence>>,
    /// What it has for us.
    pub batch: Option<Batch>,
}

/// What became of an [`Arrival`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrived {
    /// Where the site stands now.
    pub progress: Progress,
    /// Whether the batch was left alone, because something before it is missing.
    pub gap: bool,
    /// The envelopes that no honest site would have sent.
    pub turned_away: Vec<Refusal>,
}

/// How much of a site's traffic is on this bus's disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The end of the last batch that was taken.
    pub received: Option<Mark>,
    /// The [`Hosts`] in force.
    pub hosts: Option<Digest>,
    /// The last frame's [`Arrival::serial`].
    pub serial: u64,
    /// The last frame's [`Arrival::place`].
    pub place: u64,
    /// When it came.
    pub heard: Option<Time>,
}

/// The state of linking at this bus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    /// Changes with the sites, the exports, the clashes and `presence`.
    pub version: u64,
    /// Changes when the bus has started again, and so forgotten who is online elsewhere.
    pub era: u64,
    /// The bus's clock.
    pub now: Time,
    /// Whether the link is connected.
    pub running: bool,
    /// What the operator has exported.
    pub exports: BTreeSet<String>,
    /// The exported names that are online.
    pub presence: BTreeMap<String, Presence>,
    /// The linked sites.
    pub sites: Vec<SiteView>,
    /// The names that a site hosts and cannot have here.
    pub clashes: Vec<Clash>,
    /// What the link has reported.
    pub health: Health,
}

/// One linked site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteView {
    /// What it is called here.
    pub name: String,
    /// Its key.
    pub key: PublicKey,
    /// Whether its link has answered, and not stopped or gone silent since.
    pub online: bool,
    /// How many names it hosts.
    pub names: usize,
    /// The rooms that it exports.
    pub rooms: Vec<String>,
    /// How many entries it has yet to confirm.
    pub backlog: usize,
    /// When the oldest of them was stored.
    pub oldest: Option<Time>,
    /// How much of its own traffic is here.
    pub progress: Progress,
    /// Why it cannot be written to.
    pub trouble: Option<String>,
}

/// A name that a site hosts, and that means someone else here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    /// The name.
    pub name: String,
    /// The site that is shut out.
    pub site: String,
    /// The site that had the name first, or `None` for this bus.
    pub holder: Option<String>,
}

/// What the link has reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Health {
    /// Why it cannot use its carrier.
    pub trouble: Option<String>,
    /// How many packets it has ever rejected, and the latest cause.
    pub rejected: Option<Rejection>,
}

/// Packets that were rejected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    /// How many.
    pub count: u64,
    /// When the last one came.
    pub at: Time,
    /// What was wrong with it.
    pub cause: String,
}

impl Batch<Hosts> {
    /// A batch of nothing but a site's statement of what it hosts.
    pub fn of_hosts(hosts: Hosts, after: Option<Mark>) -> Self {
        let needs = Some(hosts.digest());
        Self { after, through: after, needs, hosts: Some(hosts), items: Vec::new() }
    }
}

impl<H> Batch<H> {
    /// A batch of nothing, which shows whether all up to `after` has arrived.
    pub fn probe(after: Option<Mark>, needs: Option<Digest>) -> Self {
        Self { after, through: after, needs, hosts: None, items: Vec::new() }
    }
}

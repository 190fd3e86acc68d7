//! What the bus sends back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Chunk, Presence};
use crate::control::Handle;
use crate::registry::Room;
use crate::work::Lease;
use crate::{Checkpoint, Entry, Json, PublicKey, Refusal, Time, is_default, link};

/// The outcome of the [`Call`](super::Call) with this number.
#[derive(Debug, Serialize, Deserialize)]
pub struct Response(pub u64, pub Reply);

/// What the bus answers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// To an accepted [`Hello`](super::Hello), to [`Request::Present`](super::Request::Present) and to [`Request::Upload`](super::Request::Upload).
    Welcome,
    /// To [`Request::Send`](super::Request::Send).
    Receipt(Receipt),
    /// To the requests that read entries.
    Page(Page),
    /// To [`Request::Status`](super::Request::Status).
    Status(Status),
    /// To [`Request::Who`](super::Request::Who).
    Agents(Vec<Agent>),
    /// To [`Request::Rooms`](super::Request::Rooms).
    Rooms(BTreeMap<String, Room>),
    /// To [`Request::LastId`](super::Request::LastId).
    Id(Option<String>),
    /// To [`Request::Lease`](super::Request::Lease).
    Lease(Option<Lease>),
    /// To [`Request::Download`](super::Request::Download).
    Chunk(Chunk),
    /// To [`Request::Consult`](super::Request::Consult).
    Answer(Json),
    /// To [`Request::Unread`](super::Request::Unread), in its order.
    Unread(Vec<usize>),
    /// To [`Request::Checkpoint`](super::Request::Checkpoint).
    Checkpoint(Checkpoint),
    /// To [`link::Request::Overview`].
    Overview(Box<link::Overview>),
    /// To [`link::Request::Depart`].
    Batch(Box<link::Batch<link::Hosts>>),
    /// To [`link::Request::Arrive`].
    Arrived(Box<link::Arrived>),
    /// To anything.
    Refused(Refusal),
}

/// The bus's word that a message is on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The message's id.
    pub id: String,
    /// Its place in the log.
    pub seq: u64,
    /// Whether it was there already, so that this send delivered nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicate: bool,
    /// The mailboxes that it went to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<Recipient>,
    /// The machine that it came from, as its route has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine: Option<String>,
}

/// One mailbox that a message went to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipient {
    /// The name.
    pub name: String,
    /// The key that the bus has for it.
    pub key: Option<PublicKey>,
    /// Whether the name was connected.
    pub online: bool,
}

/// Some entries, in log order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// The entries.
    pub entries: Vec<Arc<Entry>>,
    /// Where the next page starts.
    pub cursor: Cursor,
    /// Whether the page was cut short, so that more may be ready now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: bool,
}

/// A place in the log or in a mailbox. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Changes when entry numbers may be used again. A mailbox then starts from its oldest entry.
    pub era: u64,
    /// The last entry looked at. For a read with `before`, it is the head.
    pub seq: u64,
}

/// A message and what became of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The message.
    pub entry: Arc<Entry>,
    /// One for each mailbox that it went to.
    pub deliveries: Vec<Delivery>,
    /// The bus's clock, to tell how long each state has lasted.
    pub now: Time,
}

/// What became of a message in one mailbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    /// The mailbox.
    pub recipient: String,
    /// The furthest that the message got.
    pub state: State,
    /// When it got there.
    pub since: Time,
    /// The entry that proves it: the message, the read receipt, the reply or the bus's notice.
    pub proof: u64,
}

/// How far a message got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// On disk and unread.
    Stored,
    /// The recipient signed a read receipt.
    Read,
    /// The recipient replied.
    Answered,
    /// Its time to live ran out first.
    Expired,
    /// The recipient's name was released first, or its site refused the message.
    Returned,
}

/// A name as the bus knows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    /// The name.
    pub name: String,
    /// Its key. A keyless caller may have none.
    pub key: Option<PublicKey>,
    /// Whether it is connected now.
    pub online: bool,
    /// Whether it is a v0 session, which owns no name and proves no key.
    #[serde(skip_serializing_if = "is_default")]
    pub keyless: bool,
    /// Whether its key is revoked.
    #[serde(skip_serializing_if = "is_default")]
    pub revoked: bool,
    /// Whether it is the guest of a task.
    #[serde(skip_serializing_if = "is_default")]
    pub guest: bool,
    /// Whether it was the guest of a task that is over.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: bool,
    /// Whether it is an enrolled machine's own name, which no agent acts under.
    #[serde(skip_serializing_if = "is_default")]
    pub enrolled: bool,
    /// The machine that it is on, if that is known to be another than the bus's own.
    #[serde(skip_serializing_if = "is_default")]
    pub machine: Option<String>,
    /// The linked site that hosts it, if it is not this bus's own.
    #[serde(skip_serializing_if = "is_default")]
    pub site: Option<String>,
    /// The roles that its key holds.
    #[serde(skip_serializing_if = "is_default")]
    pub roles: Vec<String>,
    /// Its handle.
    #[serde(flatten)]
    pub handle: Handle,
    /// What its connections offer. For one that is offline, only its last checkout and CLI.
    #[serde(flatten)]
    pub presence: Presence,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

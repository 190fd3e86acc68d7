//! What a client sends once it has logged in.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::{Cursor, Presence};
use crate::control::Handle;
use crate::mail::Lane;
use crate::work::Fence;
use crate::{Filter, Json, PublicKey, is_default, link};

/// A request and the number that its response will carry.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call(pub u64, pub Request);

/// What a client can ask of the bus.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Append an envelope. The [`Receipt`](super::Receipt) comes once it is on disk.
    Send {
        /// Signed by the connection's key.
        envelope: Json,
        /// Its conditions.
        #[serde(default, skip_serializing_if = "is_default")]
        terms: Terms,
    },
    /// A [`Page`](super::Page) of one's own unread mail, oldest first. It stays unread until acknowledged.
    Fetch {
        /// Which queue.
        lane: Lane,
        /// The cursor of the previous page.
        after: Cursor,
        /// The most entries wanted.
        limit: usize,
        /// Whether to wait until there is one.
        wait: bool,
    },
    /// A [`Page`](super::Page) of the replies to one's own message, and the notices that return it. It waits for one.
    Replies {
        /// The message's id.
        id: String,
        /// The last reply already seen, or 0.
        after: u64,
    },
    /// A [`Page`](super::Page) of the log.
    Read(Box<Read>),
    /// Where a message stands: a [`Status`](super::Status).
    Status {
        /// The message's id.
        id: String,
    },
    /// Replace this connection's [`Presence`].
    Present(Presence),
    /// The [`Agent`](super::Agent)s that match.
    Who(Who),
    /// A [`Page`](super::Page) of the rotations of a name's key.
    Rotations {
        /// The name.
        name: String,
    },
    /// The rooms that are open to the caller.
    Rooms,
    /// The greatest id with this prefix that the caller has sent.
    LastId {
        /// How the id starts.
        prefix: String,
    },
    /// The [`Lease`](crate::work::Lease) on a resource, if it is held.
    Lease {
        /// What is leased.
        resource: String,
    },
    /// Part of the bytes of an [`Artifact`](crate::work::Artifact) that is yet to be sent.
    Upload {
        /// The message id that its envelope will have.
        id: String,
        /// Where these bytes go.
        offset: u64,
        /// The bytes.
        bytes: Chunk,
    },
    /// A [`Chunk`] of an artifact.
    Download {
        /// The entry that records it.
        seq: u64,
        /// Where to start.
        offset: u64,
    },
    /// A question for the judge of the [`JUDGED`](crate::work::JUDGED) types.
    Consult(Json),
    /// A call about linked sites.
    Link(Box<link::Request>),
    /// How much mail waits for each of these names. It takes a grant to read all mail.
    Unread(Vec<String>),
    /// A [`Checkpoint`](crate::Checkpoint) for the present head.
    Checkpoint,
    /// Give up the waiting call with this number. Neither call gets a response.
    Cancel(u64),
}

impl Request {
    /// Whether the bus may hold the request for as long as it has nothing to say.
    pub fn waits(&self) -> bool {
        match self {
            Self::Fetch { wait, .. } => *wait,
            Self::Read(read) => read.wait,
            Self::Replies { .. } | Self::Who(Who::Arrival(_)) => true,
            Self::Link(call) => matches!(
                **call,
                link::Request::Depart { .. } | link::Request::Overview { unlike: Some(_) }
            ),
            _ => false,
        }
    }

    /// Roughly the memory that the request or its reply can take, in units of 4 KiB.
    pub fn cost(&self) -> u32 {
        match self {
            Self::Send { envelope, .. } => 1 + (envelope.text().len() >> 12) as u32,
            Self::Replies { .. } | Self::Who(Who::Arrival(_)) => 2,
            // Only the link may make this call, and it makes one for each site.
            Self::Link(call) if matches!(**call, link::Request::Depart { .. }) => 8,
            _ => (crate::limits::PAGE_BYTES >> 12) as u32 / 2,
        }
    }
}

/// The conditions of a send.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// The sender's pins. If one of these names has another key, nothing is stored or delivered.
    #[serde(skip_serializing_if = "is_default")]
    pub expect: BTreeMap<String, PublicKey>,
    /// Leave mail for a name that nobody has claimed, instead of refusing it.
    #[serde(skip_serializing_if = "is_default")]
    pub queue: bool,
    /// A lease that the sender must still hold.
    #[serde(skip_serializing_if = "is_default")]
    pub fence: Option<Fence>,
    /// The last entry that [moved](crate::work::moves_thread) the envelope's thread on, or 0 for none.
    #[serde(skip_serializing_if = "is_default")]
    pub thread_at: Option<u64>,
    /// The epoch of the log that the envelope follows from. After a restore it is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub epoch: Option<u64>,
}

/// Some bytes of an artifact, written in base64.
#[derive(Clone, Debug)]
pub struct Chunk(pub Vec<u8>);

impl std::fmt::Display for Chunk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&STANDARD.encode(&self.0))
    }
}

impl std::str::FromStr for Chunk {
    type Err = base64::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        STANDARD.decode(text).map(Self)
    }
}

crate::serde_as_text!(Chunk);

/// A read of the log. Entries outside the reader's [`Scope`](crate::Scope) are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Read {
    /// Which entries.
    pub filter: Filter,
    /// Only entries after this one.
    pub after: u64,
    /// The era of the cursor that `after` came from, if any. After a restore the read does not wait.
    pub era: Option<u64>,
    /// If set, the newest entries before this one, instead of the oldest. Either way the page
    /// is in log order.
    pub before: Option<u64>,
    /// The most entries wanted.
    pub limit: usize,
    /// Whether to wait at the head until an entry matches.
    pub wait: bool,
    /// Refuse unless the reader may see every entry of these types.
    pub complete: Vec<String>,
}

/// Which agents to list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Who {
    /// Every name.
    All,
    /// Every name but the guests whose tasks have ended, of which there is one for each attempt.
    Current,
    /// Every name that is answering questions now.
    Answering,
    /// Every name with this handle, and with its repository if that is set.
    Handle(Handle),
    /// Every name whose key was granted this role.
    Holding(String),
    /// One name, which must be known.
    Name(String),
    /// One name, once it is known. This waits.
    Arrival(String),
}

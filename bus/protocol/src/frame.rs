//! The stream protocol: one JSON value to a line, over any byte stream.
//!
//! 1. The bus sends a [`Greeting`].
//! 2. The client sends a [`Hello`], and gets [`Reply::Welcome`] or a refusal. After a refusal it
//!    may try again, for instance with a claim.
//! 3. The client sends [`Call`]s and gets one [`Response`] to each, in any order.
//!
//! Every request is safe to repeat, so a client that reconnects just sends what is unanswered.
//! Delivery is pushed: a request with `wait` is answered by the commit that gives it something.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::control::{Charter, Handle};
use crate::mail::Lane;
use crate::registry::Room;
use crate::work::{Fence, Lease};
use crate::{
    Checkpoint, Entry, Filter, Json, PublicKey, Purpose, Refusal, SecretKey, Signature, Time,
    Verifier, is_default, link,
};

/// The version of the stream protocol that this crate speaks.
pub const VERSION: u32 = 1;

/// The bus's first frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The protocol versions that the bus speaks.
    pub protocols: Vec<u32>,
    /// The bus's release.
    pub release: String,
    /// Whether a client started it, so that `serve` or a newer release may take over.
    pub on_demand: bool,
    /// The charter in force.
    pub charter: Charter,
    /// What the client must sign. It is new for each connection.
    pub challenge: String,
}

/// The client's first frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hello {
    /// Act under a name.
    Login(Box<Login>),
    /// Stop the bus: the challenge, signed by the bus's own key. Every version accepts this frame.
    Stop(Signature),
    /// Sent by a relay before it hands the stream to someone else. It gets no reply. Once one
    /// has set [`Relay::only`], no other can follow.
    Relay(Relay),
}

/// What a relay says of the stream that it carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relay {
    /// The machine at the far end. Answers between machines are bound as `repo_id_only`.
    pub machine: String,
    /// The only name that may log in, if there is to be only one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only: Option<String>,
}

/// Proves a key and says which name it acts under.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    /// The protocol version that the client chose.
    pub protocol: u32,
    /// The name.
    pub name: String,
    /// The key.
    pub key: PublicKey,
    /// The key's signature on the challenge and the name.
    pub proof: Signature,
    /// A signed [`Claim`](crate::control::Claim) or [`Enrol`](crate::control::Enrol), if the name is free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<Json>,
    /// What this connection offers while it lasts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub presence: Presence,
}

impl Login {
    /// Answers `greeting` as `name`.
    pub fn new(
        greeting: &Greeting,
        name: &str,
        key: &SecretKey,
        presence: Presence,
    ) -> Result<Self, crate::KeyError> {
        let proof =
            key.try_sign(Purpose::Login, &[greeting.challenge.as_bytes(), name.as_bytes()])?;
        Ok(Self {
            protocol: VERSION,
            name: name.into(),
            key: key.public(),
            proof,
            claim: None,
            presence,
        })
    }

    /// The key, if it is sound and signed this greeting's challenge.
    pub fn proven(&self, greeting: &Greeting) -> Option<Verifier> {
        let parts = [greeting.challenge.as_bytes(), self.name.as_bytes()];
        self.key.verifier().ok().filter(|key| key.signed(Purpose::Login, &parts, &self.proof))
    }
}

/// What a connection says about itself. It is unsigned and stays out of the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// The question types that it answers.
    #[serde(skip_serializing_if = "is_default")]
    pub answers: Vec<String>,
    /// The checkout that it answers for.
    #[serde(skip_serializing_if = "is_default")]
    pub checkout: String,
    /// The coding agent behind it, such as `claude`.
    #[serde(skip_serializing_if = "is_default")]
    pub cli: String,
    /// The branch that it is on.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: String,
    /// What that agent is doing.
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Option<Activity>,
}

/// What a coding agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It is in a turn.
    Busy,
    /// Its turn has ended.
    Idle,
    /// It cannot go on without a person.
    Waiting,
}

/// A request and the number that its response will carry.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call(pub u64, pub Request);

/// The outcome of the [`Call`] with this number.
#[derive(Debug, Serialize, Deserialize)]
pub struct Response(pub u64, pub Reply);

/// What a client can ask of the bus.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Append an envelope. The [`Receipt`] comes once it is on disk.
    Send {
        /// Signed by the connection's key.
        envelope: Json,
        /// Its conditions.
        #[serde(default, skip_serializing_if = "is_default")]
        terms: Terms,
    },
    /// A [`Page`] of one's own unread mail, oldest first. It stays unread until acknowledged.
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
    /// A [`Page`] of the replies to one's own message, and the notices that return it. It waits for one.
    Replies {
        /// The message's id.
        id: String,
        /// The last reply already seen, or 0.
        after: u64,
    },
    /// A [`Page`] of the log.
    Read(Box<Read>),
    /// Where a message stands: a [`Status`].
    Status {
        /// The message's id.
        id: String,
    },
    /// Replace this connection's [`Presence`].
    Present(Presence),
    /// The [`Agent`]s that match.
    Who(Who),
    /// A [`Page`] of the rotations of a name's key.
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
    /// The [`Lease`] on a resource, if it is held.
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
    /// A [`Checkpoint`] for the present head.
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

/// What the bus answers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// To an accepted [`Hello`], to [`Request::Present`] and to [`Request::Upload`].
    Welcome,
    /// To [`Request::Send`].
    Receipt(Receipt),
    /// To the requests that read entries.
    Page(Page),
    /// To [`Request::Status`].
    Status(Status),
    /// To [`Request::Who`].
    Agents(Vec<Agent>),
    /// To [`Request::Rooms`].
    Rooms(BTreeMap<String, Room>),
    /// To [`Request::LastId`].
    Id(Option<String>),
    /// To [`Request::Lease`].
    Lease(Option<Lease>),
    /// To [`Request::Download`].
    Chunk(Chunk),
    /// To [`Request::Consult`].
    Answer(Json),
    /// To [`Request::Unread`], in its order.
    Unread(Vec<usize>),
    /// To [`Request::Checkpoint`].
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

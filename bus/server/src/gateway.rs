//! What a door needs in order to serve callers that prove no key, such as v0's HTTP clients.
//!
//! The door brings the rules of its own protocol and runs them in a [`Transaction`]. The bus keeps
//! its own: a keyless caller never acts under a name that a key owns, and every limit applies.

use std::ops::ControlFlow;
use std::sync::Arc;

use hivebus_protocol::control::Handle;
use hivebus_protocol::frame::{Agent, Delivery, State};
use hivebus_protocol::mail::{self, Lane, Read};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::{
    Body, Code, Entry, Envelope, Json, Origin, PublicKey, Refusal, Registry, Route, Time,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::Bus;
pub use crate::core::Failure;
use crate::core::{Core, Topic};

/// The bus's state, held still. Check everything before the first write: a refusal undoes nothing.
pub struct Transaction<'a>(pub(crate) &'a mut Core);

/// A keyless caller's use of a name. It is presence, so it stays out of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// Unique on the bus.
    pub id: String,
    /// The name whose mailbox it reads.
    pub name: String,
    /// The id of the token that it belongs to, or empty while it belongs to none.
    pub token: String,
    /// The key that it says its answers are signed with.
    pub key: Option<PublicKey>,
    /// It is live before this time.
    pub live_until: Time,
    /// When it was last renewed.
    pub seen: Time,
    /// Its handle.
    pub handle: Handle,
    /// The question types that it answers.
    pub answers: Vec<String>,
    /// Whatever else the door keeps.
    pub details: Json,
}

/// Which sessions to list.
#[derive(Clone, Copy, Debug)]
pub enum Sessions<'a> {
    /// Every one.
    All,
    /// The one with this id.
    Id(&'a str),
    /// Those under this name.
    Name(&'a str),
    /// Those with this handle.
    Handle(&'a str),
}

/// As much of an unread entry as is cheap to look at.
#[derive(Clone, Copy, Debug)]
pub struct Unread<'a> {
    /// Its place in the log.
    pub seq: u64,
    /// Its route's type.
    pub kind: &'a str,
    /// The text of its route's note.
    pub note: Option<&'a str>,
}

/// Which end of a mailbox to start from.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// In the order of the log.
    OldestFirst,
    /// Against it.
    NewestFirst,
}

impl Session {
    /// Whether the holder of this token may use the session.
    ///
    /// The empty id is that of every caller on a door that checks no tokens.
    pub fn admits(&self, token: &str) -> bool {
        self.token.is_empty() || token.is_empty() || self.token == token
    }
}

impl Bus {
    /// Runs `work` on the thread that writes the log, and returns once its writes are on disk.
    ///
    /// Every other request waits meanwhile, so check signatures and parse beforehand.
    pub async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.run(|core| work(&mut Transaction(core))).await
    }
}

impl Transaction<'_> {
    /// The bus's clock.
    pub fn now(&self) -> Time {
        self.0.now
    }

    /// The number of the last entry.
    pub fn head(&self) -> u64 {
        self.0.log.head
    }

    /// Names, roles and rooms.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// A name that a key owns or a session has used. An unknown one is the default.
    pub fn agent(&self, name: &str) -> Result<Agent, Failure> {
        self.0.agent(name)
    }

    /// Every name that a key owns and that has a connection.
    pub fn connected(&self) -> Result<Vec<Agent>, Failure> {
        let mut agents = Vec::new();
        for (name, _) in self.0.registry.names() {
            if self.0.reach(name)?.1 {
                agents.push(self.0.agent(name)?);
            }
        }
        Ok(agents)
    }

    /// Fails if the bus could not store mail now. It writes, so that the commit is tried too.
    pub fn check_writable(&mut self) -> Result<(), Failure> {
        self.0.check_disk()?;
        self.put_note(BUS, "writable_at", &self.now())
    }

    /// The live sessions that match, the most recently seen first.
    pub fn live_sessions(&self, which: Sessions<'_>) -> Result<Vec<Session>, Failure> {
        Ok(self.0.store.sessions(which, self.0.now)?)
    }

    /// How many sessions are live.
    pub fn count_live_sessions(&self) -> Result<usize, Failure> {
        Ok(self.0.store.count_sessions(self.0.now)?)
    }

    /// The sessions that match, live or not, the most recently seen first.
    pub fn sessions(&self, which: Sessions<'_>) -> Result<Vec<Session>, Failure> {
        Ok(self.0.store.sessions(which, Time::ZERO)?)
    }

    /// Stores a session, in place of any with its id.
    pub fn put_session(&mut self, session: &Session) -> Result<(), Failure> {
        self.check_keyless(&session.name)?;
        self.0.waiting.stir(Topic::Arrival(session.name.clone()));
        Ok(self.0.store.put_session(session)?)
    }

    /// Refuses a name that a key or an enrolled machine owns, and one that a reader could take
    /// for such a name, a handle or a room.
    pub fn check_keyless(&self, name: &str) -> Result<(), Refusal> {
        let name = name.trim();
        let reserved = name.starts_with(['@', '#'])
            || [BUS, OPERATOR].iter().any(|own| own.eq_ignore_ascii_case(name));
        Code::Forbidden.unless(!reserved, || {
            format!(
                "the name {name:?} is reserved, as are {BUS}, {OPERATOR} and all that start \
                 with @ or #; use another name"
            )
        })?;
        let registry = &self.0.registry;
        let far = self.0.far(name).is_ok_and(|far| far.is_some());
        let free = registry.key_of(name).is_none() && registry.machine_of(name).is_none() && !far;
        Code::NotOwner.unless(free, || {
            format!("a key owns the name {name}, so it is closed to callers without one; use another name")
        })
    }

    /// Appends a keyless caller's text, unless it is there already.
    ///
    /// The route's type must be [talk](mail::is_talk), and the bus fills in its mailboxes. Give
    /// the origin a key only if the text verified under it as the envelope that the route describes.
    pub fn post(
        &mut self,
        origin: Origin,
        route: Route,
        text: String,
    ) -> Result<Arc<Entry>, Failure> {
        self.check_keyless(&route.from)?;
        let open = origin.is_keyless() && mail::is_talk(&route.kind);
        Code::Forbidden.unless(
            open && !route.to.iter().any(|to| to.starts_with(['#', '@'])),
            || "a caller without a key can only send mail to a name, not to a #room or @handle",
        )?;
        match self.0.repeat_of(&route.id, &route.from, &text)? {
            Some(first) => Ok(first),
            None => self.0.post(origin, route, Body::Text(text), true, false),
        }
    }

    /// The entries with this message id, oldest first. Each sender can have used it once.
    pub fn find(&self, id: &str) -> Result<Vec<Arc<Entry>>, Failure> {
        self.0.store.find_all(id)?.into_iter().map(|seq| self.0.entry(seq)).collect()
    }

    /// One entry, which must exist.
    pub fn entry(&self, seq: u64) -> Result<Arc<Entry>, Failure> {
        self.0.entry(seq)
    }

    /// Shows `visit` each unexpired entry in a keyless name's mailbox, until it breaks.
    pub fn unread(
        &self,
        (lane, name): (Lane, &str),
        order: Order,
        visit: impl FnMut(Unread<'_>) -> Result<ControlFlow<()>, Failure>,
    ) -> Result<(), Failure> {
        self.check_keyless(name)?;
        self.0.store.scan_unread((lane, name), order, self.0.now, visit)
    }

    /// Whether `entry` went to the mailbox of `name` since that was last released.
    pub fn was_given(&self, entry: &Entry, name: &str) -> bool {
        self.0.was_given(entry, name)
    }

    /// How many entries are in a mailbox.
    pub fn mailbox_size(&mut self, lane: Lane, name: &str) -> Result<usize, Failure> {
        self.0.mailbox_size((lane, name.into()))
    }

    /// How far a message got in each of its mailboxes.
    pub fn deliveries(&self, entry: &Entry) -> Result<Vec<Delivery>, Failure> {
        self.0.deliveries(entry)
    }

    /// Takes a message out of a keyless name's mailbox. The bus signs the receipt, as the reader cannot.
    pub fn acknowledge(&mut self, name: &str, message: &Entry) -> Result<(), Failure> {
        self.check_keyless(name)?;
        let own = self.was_given(message, name);
        Code::Forbidden.unless(own, || format!("the message is not in {name}'s mailbox"))?;
        let receipt = Read { messages: vec![(message.seq, message.digest)] };
        let proof =
            self.0.announce(Envelope::new(BUS, &receipt, self.0.now).to([name]), Vec::new())?;
        self.0.settle(message, name, State::Read, proof.seq)
    }

    /// Resolves once something new is in this mailbox and on disk.
    pub fn next_delivery(&mut self, lane: Lane, name: &str) -> oneshot::Receiver<()> {
        let (signal, delivered) = oneshot::channel();
        self.0.waiting.signal(Topic::Mailbox((lane, name.into())), signal);
        delivered
    }

    /// A value that a door stored. Each door keeps to spaces of its own.
    pub fn note<T: DeserializeOwned>(&self, space: &str, key: &str) -> Result<Option<T>, Failure> {
        Ok(self.0.store.note(space, key)?)
    }

    /// Stores a value outside the log.
    pub fn put_note(
        &mut self,
        space: &str,
        key: &str,
        value: &impl Serialize,
    ) -> Result<(), Failure> {
        Ok(self.0.store.put_note(space, key, value)?)
    }
}

//! The client handle, and sending.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hivebus_protocol::control::{BusId, Handle, Join, Leave, Restrict, Rotation};
use hivebus_protocol::frame::{
    Agent, Greeting, Page, Presence, Receipt, Reply, Request, Status, Terms, Who,
};
use hivebus_protocol::mail::Lane;
use hivebus_protocol::registry::Room;
use hivebus_protocol::{
    Code, Envelope, EnvelopeError, Json, Payload, PublicKey, SecretKey, Signed, Verifier, name,
};

use crate::link::{Link, Pending};
use crate::{Error, Identity, Pins, Transport, now};

/// A connection to a bus under one name. Clones share the connection.
#[derive(Clone, Debug)]
pub struct Client(pub(crate) Arc<Inner>);

#[derive(Debug)]
pub(crate) struct Inner {
    name: String,
    pub(crate) link: Link,
    pub(crate) pins: Pins,
    /// Pins that were read and found usable, so that a busy client reads the file once.
    pub(crate) trusted: Mutex<HashMap<String, Verifier>>,
    pub(crate) snapshot: Option<PathBuf>,
    veto: Option<Veto>,
}

/// Sees a payload's JSON before it is signed, and may give a reason why it must not be.
pub type Veto = fn(&str) -> Result<(), String>;

/// How to connect. [`Home::options`](crate::Home::options) fills these in from a home.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name and its key. A free name is claimed.
    pub identity: Identity,
    /// The keys that other names are expected to have.
    pub pins: Pins,
    /// What `who` shows of this connection.
    pub presence: Presence,
    /// Where a participant keeps its snapshot. Without one it replays the whole log at each start.
    pub snapshot: Option<PathBuf>,
    /// An invitation's secret, with which the name enrols as a machine.
    pub ticket: Option<SecretKey>,
    /// A check of all that the client signs, such as one for credentials.
    pub veto: Option<Veto>,
}

impl Options {
    /// Acts as `identity`, with pins that last as long as the client.
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            pins: Pins::default(),
            presence: Presence::default(),
            snapshot: None,
            ticket: None,
            veto: None,
        }
    }
}

impl From<Identity> for Options {
    fn from(identity: Identity) -> Self {
        Self::new(identity)
    }
}

/// The content of a reply of the expected variant.
macro_rules! replied {
    ($variant:ident, $reply:expr) => {
        match $reply {
            hivebus_protocol::frame::Reply::$variant(content) => Ok(content),
            _ => Err(Error::Protocol(
                concat!("it did not reply with: ", stringify!($variant)).into(),
            )),
        }
    };
}
pub(crate) use replied;

impl Client {
    /// Connects and proves the key. It needs a Tokio runtime with I/O and time.
    pub async fn connect(
        transport: impl Transport,
        options: impl Into<Options>,
    ) -> Result<Self, Error> {
        let Options { identity, pins, presence, snapshot, ticket, veto } = options.into();
        let name = identity.name().into();
        let link = Link::open(Box::new(transport), identity, presence, ticket).await?;
        Ok(Self(Arc::new(Inner { name, link, pins, trusted: Mutex::default(), snapshot, veto })))
    }

    /// The name that this client acts under.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The key that it signs with.
    pub fn key(&self) -> PublicKey {
        self.0.link.session().key.public()
    }

    /// Which bus this is.
    pub fn bus(&self) -> BusId {
        self.0.link.session().greeting.charter.bus.clone()
    }

    /// What the bus said of itself.
    pub fn greeting(&self) -> Greeting {
        self.0.link.session().greeting.clone()
    }

    /// A new envelope from this client. Address it, then [`send`](Self::send) it.
    pub fn envelope(&self, payload: &impl Payload) -> Envelope {
        Envelope::new(self.name(), payload, now())
    }

    /// Signs an envelope without sending it.
    pub fn sign(&self, envelope: Envelope) -> Result<Signed, Error> {
        self.vet(&envelope.payload)?;
        Ok(envelope.sign(&self.0.link.session().key)?)
    }

    pub(crate) fn vet(&self, payload: &Json) -> Result<(), EnvelopeError> {
        self.0.veto.map_or(Ok(()), |veto| veto(payload.text())).map_err(EnvelopeError::Vetoed)
    }

    /// Appends an event for whoever subscribes to its type.
    pub async fn publish(&self, payload: &impl Payload) -> Result<Receipt, Error> {
        self.send(self.envelope(payload)).await
    }

    /// Signs and sends an envelope. When this returns, the envelope is on disk.
    ///
    /// Mail to a name whose key differs from its pin is not sent. Sending the same content under
    /// the same message id again gives the first receipt.
    pub async fn send(&self, envelope: Envelope) -> Result<Receipt, Error> {
        self.deliver(envelope, Terms::default()).await
    }

    /// As [`send`](Self::send), but mail to a free name waits for whoever claims it.
    pub async fn send_or_queue(&self, envelope: Envelope) -> Result<Receipt, Error> {
        self.deliver(envelope, Terms { queue: true, ..Terms::default() }).await
    }

    /// Sends an envelope as it was signed, checking no pins.
    pub async fn submit(&self, envelope: &Signed) -> Result<Receipt, Error> {
        receipt(self.start_send(envelope, Terms::default()).await).await
    }

    /// Where a message stands. Its sender, its recipients and the operator may ask.
    pub async fn status(&self, message_id: &str) -> Result<Status, Error> {
        replied!(Status, self.call(Request::Status { id: message_id.into() }).await?)
    }

    /// Changes what `who` shows of this connection.
    pub async fn present(&self, presence: Presence) -> Result<(), Error> {
        self.call(Request::Present(presence.clone())).await?;
        self.0.link.set_presence(presence);
        Ok(())
    }

    /// The agents that match.
    pub async fn who(&self, who: Who) -> Result<Vec<Agent>, Error> {
        replied!(Agents, self.call(Request::Who(who)).await?)
    }

    /// One agent. An unknown name is an error that names near matches.
    pub async fn agent(&self, name: &str) -> Result<Agent, Error> {
        let found = self.who(Who::Name(name.into())).await?.pop();
        found.ok_or_else(|| Error::Protocol(format!("it neither found nor refused {name}")))
    }

    /// The name that `handle` stands for: its only holder, or else its only holder online.
    pub async fn resolve(&self, handle: &Handle) -> Result<String, Error> {
        let holders = self.who(Who::Handle(handle.clone())).await?;
        let online: Vec<_> = holders.iter().filter(|agent| agent.online).collect();
        let problem = match (&holders[..], &online[..]) {
            ([agent], _) => return Ok(agent.name.clone()),
            (_, [agent]) => return Ok(agent.name.clone()),
            ([], _) => "nobody has it; see `hivebus who`".into(),
            _ => {
                let names: Vec<_> = holders.iter().map(|agent| agent.name.as_str()).collect();
                format!("{} share it; use a name, or add --repository", names.join(" and "))
            }
        };
        Err(Code::UnknownName.because(format!("the handle @{}: {problem}", handle.handle)).into())
    }

    /// Gives this name a handle, or with an empty one takes it away.
    pub async fn set_handle(&self, handle: &Handle) -> Result<(), Error> {
        if self.agent(self.name()).await?.handle != *handle {
            self.publish(handle).await?;
        }
        Ok(())
    }

    /// Joins a room, making it if need be. From now on, what is said there comes as mail.
    pub async fn join(&self, room: &str) -> Result<Receipt, Error> {
        self.send(self.envelope(&Join {}).to([room])).await
    }

    /// Leaves a room.
    pub async fn leave(&self, room: &str) -> Result<Receipt, Error> {
        self.send(self.envelope(&Leave {}).to([room])).await
    }

    /// Closes a room to all but its owner and the names in `allow`, making it if need be.
    pub async fn restrict(&self, room: &str, allow: Vec<String>) -> Result<Receipt, Error> {
        self.send(self.envelope(&Restrict { allow }).to([room])).await
    }

    /// The rooms that are open to this name.
    pub async fn rooms(&self) -> Result<BTreeMap<String, Room>, Error> {
        replied!(Rooms, self.call(Request::Rooms).await?)
    }

    /// How much mail waits for each of these names. It takes a grant to read all mail.
    pub async fn unread(&self, names: Vec<String>) -> Result<Vec<usize>, Error> {
        replied!(Unread, self.call(Request::Unread(names)).await?)
    }

    /// Moves this name and its roles to a new key. Those who pinned the old key follow.
    pub async fn rotate(&self) -> Result<PublicKey, Error> {
        let (old, new) = (self.0.link.session().key.clone(), SecretKey::generate());
        let rotation = self.sign(self.envelope(&Rotation::new(self.name(), old.public(), &new)))?;
        self.0.link.identity().prefer(new.clone())?;
        let sent = self.submit(&rotation).await;
        // The bus cuts the old key off, so this call returns after a login with the key in force.
        self.agent(self.name()).await?;
        if self.key() != new.public() {
            self.0.link.identity().prefer(old)?;
            sent?;
        }
        Ok(self.key())
    }

    pub(crate) async fn deliver(
        &self,
        envelope: Envelope,
        mut terms: Terms,
    ) -> Result<Receipt, Error> {
        let names = if Lane::of(&envelope.kind).is_some() { envelope.recipients() } else { &[] };
        terms.expect = self.pins_of(names)?;
        let receipt = loop {
            match self.sign_and_send(&envelope, &terms).await {
                Err(error) if error.code() == Some(Code::KeyChanged) => {
                    terms.expect = self.follow_rotations(terms.expect, error).await?
                }
                sent => break sent?,
            }
        };
        for recipient in
            receipt.recipients.iter().filter(|recipient| names.contains(&recipient.name))
        {
            if let Some(key) = recipient.key.filter(|_| !receipt.duplicate) {
                self.trust(&recipient.name, key).await?;
            }
        }
        Ok(receipt)
    }

    pub(crate) async fn sign_and_send(
        &self,
        envelope: &Envelope,
        terms: &Terms,
    ) -> Result<Receipt, Error> {
        loop {
            let key = self.key();
            let signed = self.sign(envelope.clone())?;
            match receipt(self.start_send(&signed, terms.clone()).await).await {
                // Another process rotated the key while this send was on its way.
                Err(Error::Refused(_)) if self.key() != key => {}
                Err(error) if error.code() == Some(Code::Conflict) => {
                    return self.earlier_receipt(&signed).await?.ok_or(error);
                }
                outcome => return outcome,
            }
        }
    }

    /// A retry from a new process has a new time and nonce, so the bus sees different bytes.
    async fn earlier_receipt(&self, retry: &Signed) -> Result<Option<Receipt>, Error> {
        let entry = match self.status(&retry.message_id).await {
            // An earlier owner of the name sent it.
            Err(error) if error.code() == Some(Code::NotFound) => return Ok(None),
            status => status?.entry,
        };
        // Decoding the text gives the payload in the canonical form that the log holds.
        let payload = Envelope::decode(retry.text().text())?.payload;
        let same = entry.verify().is_ok_and(|first| {
            (&first.from, &first.kind, first.recipients(), &first.reply_to, &first.payload)
                == (&retry.from, &retry.kind, retry.recipients(), &retry.reply_to, &payload)
        });
        let id = retry.message_id.clone();
        Ok(same.then(|| Receipt { id, seq: entry.seq, duplicate: true, ..Receipt::default() }))
    }

    pub(crate) fn pins_of(
        &self,
        recipients: &[String],
    ) -> Result<BTreeMap<String, PublicKey>, Error> {
        let names = recipients.iter().filter(|recipient| !name::is_room(recipient));
        names
            .filter_map(|name| self.pinned(name).map(|key| Some((name.clone(), key?))).transpose())
            .collect()
    }

    /// The present keys of these names, if each pinned key handed over to it.
    ///
    /// If no pin has moved, sending again would only bring the same `refusal`.
    pub(crate) async fn follow_rotations(
        &self,
        pinned: BTreeMap<String, PublicKey>,
        refusal: Error,
    ) -> Result<BTreeMap<String, PublicKey>, Error> {
        crate::lock(&self.0.trusted).clear();
        let names: Vec<_> = pinned.keys().cloned().collect();
        for name in &names {
            if let Some(key) = self.agent(name).await?.key {
                self.trust(name, key).await?;
            }
        }
        Some(self.pins_of(&names)?).filter(|present| *present != pinned).ok_or(refusal)
    }

    pub(crate) async fn start_send(&self, envelope: &Signed, terms: Terms) -> Pending<'_> {
        self.0.link.start(Request::Send { envelope: envelope.text().clone(), terms }).await
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Reply, Error> {
        self.0.link.start(request).await.reply().await
    }

    pub(crate) async fn page(&self, request: Request) -> Result<Page, Error> {
        replied!(Page, self.call(request).await?)
    }
}

pub(crate) async fn receipt(sending: Pending<'_>) -> Result<Receipt, Error> {
    replied!(Receipt, sending.reply().await?)
}

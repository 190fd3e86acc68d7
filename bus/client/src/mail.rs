//! Mail: saying things, and reading them with their true signer.

use std::sync::Arc;

use hivebus_protocol::ask::{self, Card, Declined, Query};
use hivebus_protocol::control::{Directive, Forward};
use hivebus_protocol::frame::{Cursor, Receipt, Request};
use hivebus_protocol::mail::{Lane, Message, Read, Undelivered};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::{Entry, Envelope, Origin, Payload, Verified, limits};

use crate::{Client, Error};

/// Reads one name's unread mail, oldest first.
///
/// Reading takes nothing out: mail stays until [`Client::ack`], and a new inbox sees it again.
#[derive(Debug)]
pub struct Inbox {
    client: Client,
    lane: Lane,
    cursor: Cursor,
    more: bool,
}

/// One piece of mail.
#[derive(Clone, Debug)]
pub struct Letter {
    /// The log entry. Its `from` is only a claim unless `proof` is `Ok`.
    pub entry: Arc<Entry>,
    /// The envelope, if the key pinned for its sender signed it.
    pub proof: Result<Verified, Doubt>,
    /// What it says.
    pub content: Content,
}

/// Why a letter's sender is not proven.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Doubt {
    /// A v0 caller sent it, with no key.
    #[error("unsigned")]
    Unsigned,
    /// It was signed by a key other than the pinned one.
    #[error(transparent)]
    KeyChanged(Error),
    /// Its signature does not hold.
    #[error("{0}")]
    BadSignature(String),
}

/// What a letter says.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// The sender's words.
    Text(String),
    /// The operator's words, checked against the pinned operator key, whoever carried them.
    Order(String),
    /// The bus's notice that one's own message will not be read.
    Undelivered(Undelivered),
    /// A question.
    Question(Query),
    /// An answer to a lasting question. Nothing has checked which checkout it is about.
    Answer(Box<Card>),
    /// A refusal of a lasting question.
    Declined(Box<Declined>),
    /// Anything else, such as an order that did not verify.
    Other,
}

impl Client {
    /// Sends `text` to these names and `#rooms`.
    pub async fn say(
        &self,
        to: impl IntoIterator<Item = impl Into<String>>,
        text: impl Into<String>,
    ) -> Result<Receipt, Error> {
        self.send(self.envelope(&Message { text: text.into() }).to(to)).await
    }

    /// An envelope that replies to `original`: in its room if it had one, else to its sender.
    pub fn reply(&self, original: &Entry, payload: &impl Payload) -> Envelope {
        let route = &original.route;
        let rooms: Vec<_> =
            route.to.iter().filter(|to| hivebus_protocol::name::is_room(to)).collect();
        let to = match rooms.is_empty() {
            true if route.from == self.name() => route.to.iter().collect(),
            true => vec![&route.from],
            false => rooms,
        };
        let mut reply = self.envelope(payload).to(to);
        reply.reply_to.clone_from(&route.id);
        if !route.thread.is_empty() {
            reply.thread_id.clone_from(&route.thread);
        }
        reply
    }

    /// This name's unread mail.
    pub fn inbox(&self) -> Inbox {
        self.lane(Lane::Mail)
    }

    /// This name's unanswered questions.
    pub fn questions(&self) -> Inbox {
        self.lane(Lane::Questions)
    }

    /// Signs a read receipt for these entries, which takes them out of the mailbox.
    ///
    /// Do it after acting on them: then a crash in between loses nothing.
    pub async fn ack<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Result<(), Error> {
        let messages: Vec<_> = entries.into_iter().map(|entry| (entry.seq, entry.digest)).collect();
        for messages in messages.chunks(limits::PAGE_ENTRIES) {
            self.send(self.envelope(&Read { messages: messages.into() }).to([BUS])).await?;
        }
        Ok(())
    }

    /// Checks who signed an entry, pinning a sender that is new.
    pub async fn open(&self, entry: Arc<Entry>) -> Result<Letter, Error> {
        let proof = self.prove(&entry).await?;
        let content = match &proof {
            Ok(envelope) if [Directive::TYPE, Forward::TYPE].contains(&envelope.kind.as_str()) => {
                return self.open_order(entry.clone(), envelope).await;
            }
            Ok(envelope) => Content::of(envelope),
            Err(Doubt::Unsigned) => Content::Text(entry.body.text().unwrap_or_default().into()),
            Err(_) => entry.verify().map_or(Content::Other, |envelope| Content::of(&envelope)),
        };
        Ok(Letter { entry, proof, content })
    }

    fn lane(&self, lane: Lane) -> Inbox {
        Inbox { client: self.clone(), lane, cursor: Cursor::default(), more: true }
    }

    async fn prove(&self, entry: &Entry) -> Result<Result<Verified, Doubt>, Error> {
        let verified = match (&entry.origin, entry.origin.key()) {
            (_, None) => return Ok(Err(Doubt::Unsigned)),
            // The bus needs no pin to speak about delivery, which it controls anyway.
            (Origin::Bus(_), _) if entry.route.from == BUS => entry.verify(),
            (_, Some(key)) => match self.trust_at(&entry.route.from, key, entry.seq).await {
                Ok(key) => entry.verify_with(&key),
                Err(changed @ Error::KeyChanged { .. }) => {
                    return Ok(Err(Doubt::KeyChanged(changed)));
                }
                Err(Error::Envelope(weak)) => Err(weak),
                Err(error) => return Err(error),
            },
        };
        Ok(verified.map_err(|error| Doubt::BadSignature(error.to_string())))
    }

    async fn open_order(&self, entry: Arc<Entry>, carrier: &Verified) -> Result<Letter, Error> {
        let order = match carrier.kind.as_str() {
            Forward::TYPE => match self.trust(OPERATOR, self.greeting().charter.operator).await {
                Ok(key) => {
                    Forward::unwrap(carrier, &key).map_err(|e| Doubt::BadSignature(e.message))
                }
                Err(changed @ Error::KeyChanged { .. }) => Err(Doubt::KeyChanged(changed)),
                Err(error) => return Err(error),
            },
            _ => Ok(carrier.clone()),
        };
        let text = order.and_then(|order| {
            let meant = order.from == OPERATOR && order.recipients() == [self.name()];
            let directive = order.payload::<Directive>().ok();
            let directive =
                directive.filter(|directive| meant && directive.bus.id == self.bus().id);
            let misdirected = || Doubt::BadSignature("the order is for another bus or name".into());
            directive.map(|directive| directive.text).ok_or_else(misdirected)
        });
        Ok(match text {
            Ok(text) => Letter { entry, proof: Ok(carrier.clone()), content: Content::Order(text) },
            Err(doubt) => Letter { entry, proof: Err(doubt), content: Content::Other },
        })
    }
}

impl Inbox {
    /// The next unread letters that are there now, if any.
    pub async fn read(&mut self) -> Result<Vec<Letter>, Error> {
        self.read_reusing(&[]).await
    }

    /// As [`Inbox::read`], but a letter that is proven in `opened` is not checked again.
    pub async fn read_reusing(&mut self, opened: &[Letter]) -> Result<Vec<Letter>, Error> {
        self.letters(false, opened).await
    }

    /// The next unread letters, once there is at least one. Cancelling this loses nothing.
    pub async fn wait(&mut self) -> Result<Vec<Letter>, Error> {
        self.letters(true, &[]).await
    }

    /// Whether more may be there now: nothing has been read yet, or the last read was cut short.
    pub fn has_more(&self) -> bool {
        self.more
    }

    /// As [`Inbox::wait`], but with no signature checked.
    pub(crate) async fn wait_unchecked(&mut self) -> Result<Vec<Arc<Entry>>, Error> {
        let page = self.client.page(self.request(true)).await?;
        self.cursor = page.cursor;
        Ok(page.entries)
    }

    async fn letters(&mut self, wait: bool, opened: &[Letter]) -> Result<Vec<Letter>, Error> {
        let page = self.client.page(self.request(wait)).await?;
        let mut letters = Vec::with_capacity(page.entries.len());
        for entry in page.entries {
            let same = |letter: &&Letter| letter.entry.hash == entry.hash && letter.proof.is_ok();
            letters.push(match opened.iter().find(same) {
                Some(letter) => letter.clone(),
                None => self.client.open(entry).await?,
            });
        }
        (self.cursor, self.more) = (page.cursor, page.more);
        Ok(letters)
    }

    fn request(&self, wait: bool) -> Request {
        Request::Fetch { lane: self.lane, after: self.cursor, limit: limits::PAGE_ENTRIES, wait }
    }
}

impl Letter {
    /// The sender's or the operator's words, if it has any.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Order(text) => Some(text),
            Content::Question(query) => Some(&query.question),
            Content::Answer(card) => card.answer.as_deref(),
            Content::Undelivered(_) | Content::Declined(_) | Content::Other => None,
        }
    }
}

impl Content {
    fn of(envelope: &Envelope) -> Self {
        let content = match envelope.kind.as_str() {
            Message::TYPE => envelope.payload().map(|Message { text }| Self::Text(text)),
            Undelivered::TYPE if envelope.from == BUS => envelope.payload().map(Self::Undelivered),
            ask::QUERY => Query::of(envelope).map(Self::Question),
            ask::ANSWER => {
                Ok(match (envelope.payload.parse::<Declined>(), envelope.payload.parse::<Card>()) {
                    (Ok(declined), _) if !declined.unsupported_query_class.is_empty() => {
                        Self::Declined(declined.into())
                    }
                    (_, Ok(card)) if card.trust_class.is_some() => Self::Answer(card.into()),
                    _ => Self::Other,
                })
            }
            _ => Ok(Self::Other),
        };
        content.unwrap_or(Self::Other)
    }
}

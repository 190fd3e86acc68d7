//! Reads a v0 inbox as the mailboxes and replies that a client expects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::now;
use hivebus_protocol::ask::{ANSWER, QUERY};
use hivebus_protocol::frame::{self, Cursor, Delivery, Page, Status};
use hivebus_protocol::mail::Lane;
use hivebus_protocol::{Body, Digest, Entry, Origin, Route};
use tokio::time::{Instant, sleep};

use super::http::Fault;
use super::translate::Translator;
use crate::entry::{self, Note};
use crate::lock;
use crate::wire::{FINALIZED, INBOX_MESSAGES, Message, State};

/// How long a server that can hold a response is asked to.
const LONG_POLL: Duration = Duration::from_secs(25);

/// The first pause in waiting for an answer, which usually comes at once. It then doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(2);

/// Messages that are remembered. A client acknowledges long before it has read so many more.
const REMEMBERED: usize = 4096;

/// The messages that have been read, numbered as they first appeared.
pub(super) struct Seen {
    /// New for each session, so that a client's cursor from an earlier one starts afresh.
    era: u64,
    numbers: HashMap<Sent, u64>,
    ids: BTreeMap<u64, Sent>,
    clogged: bool,
}

/// Tells messages apart. On our bus, senders who have keys may use the same id.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Sent {
    id: String,
    by: String,
}

impl Translator {
    pub(super) async fn fetch(
        &self,
        lane: Lane,
        after: Cursor,
        limit: usize,
        wait: bool,
    ) -> Result<Page, Fault> {
        let after = if after.era == lock(&self.seen).era { after.seq } else { 0 };
        // Whoever only uses a session sees all of its inbox, as a v0 reader does.
        let sorts = self.registers();
        let wanted = |entry: &Entry| match (lane, entry.route.kind.as_str()) {
            (Lane::Questions, kind) => kind == QUERY,
            (Lane::Mail, kind) => !sorts || ![QUERY, ANSWER].contains(&kind),
        };
        let first_pause = wait.then_some(self.http.0.settings.poll_interval);
        let mut page = self.poll(lane, after, first_pause, wanted).await?;
        page.more = page.entries.len() > limit.max(1);
        page.entries.truncate(limit.max(1));
        page.cursor.seq = page.entries.last().map_or(after, |last| last.seq);
        Ok(page)
    }

    /// Answers are acknowledged first, since an asker that has its answer may exit at once.
    pub(super) async fn replies(&self, id: &str, after: u64) -> Result<Page, Fault> {
        let answers = |entry: &Entry| entry.route.kind == ANSWER && entry.route.reply_to == id;
        let page = self.poll(Lane::Mail, after, Some(FIRST_PAUSE), answers).await?;
        for answer in &page.entries {
            if let Err(fault) = self.acknowledge(answer.seq).await {
                tracing::debug!("an answer stays in the inbox until it expires: {fault}");
            }
        }
        Ok(page)
    }

    /// Takes the message with this number out of the inbox, unless it has left already.
    pub(super) async fn acknowledge(&self, number: u64) -> Result<(), Fault> {
        let id = lock(&self.seen).ids.get(&number).map(|sent| sent.id.clone());
        self.acknowledge_id(&id.ok_or_else(|| {
            hivebus_protocol::Code::NotFound
                .because("that message was not read here; read it again")
        })?)
        .await
    }

    pub(super) async fn acknowledge_id(&self, id: &str) -> Result<(), Fault> {
        match self.http.deliver(id, &self.session_id).await {
            Err(fault) if fault.says(FINALIZED) => Ok(()),
            outcome => outcome,
        }
    }

    pub(super) async fn status(&self, id: &str) -> Result<Status, Fault> {
        let message = self.http.message(id).await?;
        let (state, since) = match message.state {
            State::Queued => (frame::State::Stored, message.created_at),
            State::Delivered => (frame::State::Read, message.delivered_at),
            State::Expired => (frame::State::Expired, message.expires_at),
        };
        let recipient = message.target_participant_id.clone();
        let deliveries = vec![Delivery { recipient, state, since, proof: 0 }];
        Ok(Status { entry: entry_of(Lane::Mail, 0, message).into(), deliveries, now: now() })
    }

    /// The wanted entries after `after`. With a pause to start from, it waits until there is one.
    async fn poll(
        &self,
        lane: Lane,
        after: u64,
        mut pause: Option<Duration>,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Page, Fault> {
        let interval = self.http.0.settings.poll_interval.max(FIRST_PAUSE);
        let mut looked_at = HashSet::new();
        loop {
            let (started, hold) = (Instant::now(), pause.map_or(Duration::ZERO, |_| LONG_POLL));
            let inbox = self.http.inbox(&self.session_id, hold).await?;
            let messages: Vec<_> = inbox.messages.into_iter().map(|one| one.message).collect();
            let full = messages.len() >= INBOX_MESSAGES;
            let (era, numbered) = lock(&self.seen).number(messages);
            let earlier = std::mem::replace(&mut looked_at, numbered.keys().copied().collect());
            let new = numbered.into_iter().filter(|(n, _)| *n > after && !earlier.contains(n));
            let entries = new.map(|(number, message)| entry_of(lane, number, message));
            let entries: Vec<_> = entries.filter(&wanted).map(Arc::new).collect();
            let Some(next) = pause.filter(|_| entries.is_empty()) else {
                let seq = entries.last().map_or(after, |last| last.seq);
                return Ok(Page { entries, cursor: Cursor { era, seq }, more: false });
            };
            let stuck = full && earlier == looked_at;
            if stuck && !std::mem::replace(&mut lock(&self.seen).clogged, true) {
                tracing::warn!(
                    "a v0 inbox shows only {INBOX_MESSAGES} messages, and {}'s is full, so later \
                     ones wait; read them with `hivebus inbox --ack`",
                    self.name
                );
            }
            let next = next.clamp(FIRST_PAUSE, interval);
            sleep(next.saturating_sub(started.elapsed())).await;
            pause = Some(next.saturating_mul(2));
        }
    }
}

impl Seen {
    /// An acknowledgement names only an id and takes its oldest message, so later ones wait.
    fn number(&mut self, messages: Vec<Message>) -> (u64, BTreeMap<u64, Message>) {
        let (mut numbered, mut ids) = (BTreeMap::new(), HashSet::new());
        for message in messages.into_iter().filter(|one| ids.insert(one.message_id.clone())) {
            let sent =
                Sent { id: message.message_id.clone(), by: message.sender_participant_id.clone() };
            let next = self.ids.last_key_value().map_or(1, |(last, _)| last + 1);
            let number = *self.numbers.entry(sent.clone()).or_insert(next);
            self.ids.entry(number).or_insert(sent);
            numbered.insert(number, message);
        }
        let gone = self.ids.keys().filter(|number| !numbered.contains_key(number));
        let surplus: Vec<_> =
            gone.take(self.ids.len().saturating_sub(REMEMBERED)).copied().collect();
        for sent in surplus.iter().filter_map(|number| self.ids.remove(number)) {
            self.numbers.remove(&sent);
        }
        (self.era, numbered)
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.ids.values().any(|sent| sent.id == id)
    }
}

impl Default for Seen {
    fn default() -> Self {
        let era = now().micros().unsigned_abs();
        Self { era, numbers: HashMap::new(), ids: BTreeMap::new(), clogged: false }
    }
}

/// The client checks the signatures: a question's under its own key, and an answer's under a pin.
fn entry_of(lane: Lane, number: u64, message: Message) -> Entry {
    let mut route = message.route(&Note::from_elsewhere(&message));
    let envelope = entry::envelope_in(&message.body).filter(|envelope| {
        [QUERY, ANSWER].contains(&envelope.kind.as_str())
            && envelope.message_id == route.id
            && envelope.recipients().contains(&message.target_participant_id)
    });
    if let Some(envelope) = &envelope {
        route = Route { expires: route.expires, note: route.note, ..Route::of(envelope) };
    }
    route.mailboxes = vec![message.target_participant_id];
    // A reader of mail pins its senders, and a v0 asker's key lasts for one question.
    let envelope = envelope.filter(|_| lane == Lane::Questions);
    let origin =
        Origin::Token { id: "v0".into(), key: envelope.as_ref().and_then(entry::query_key) };
    let body = Body::Text(message.body);
    Entry::new(Digest::default(), number, message.created_at, origin, route, body)
}

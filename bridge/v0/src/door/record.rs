//! A message's history as v0 tells it, worked out from the log.

use std::sync::Arc;

use hivebus_protocol::frame::{self, Delivery};
use hivebus_protocol::{Code, Entry, Origin, Refusal};
use hivebus_server::gateway::{Failure, Sessions, Transaction};

use super::call::Call;
use super::problem::Problem;
use super::{channels, check};
use crate::entry::Note;
use crate::reply::Handled;
use crate::wire::{Channel, Event, Message, Receipt, Record, State, stream_session};

/// Which session acknowledged a message. The log's receipt names only the mailbox.
const READERS: &str = "v0.reader";

/// What a transaction finds of a message. Making a [`Record`] of it can wait until afterwards.
pub(super) struct Found {
    pub(super) entry: Arc<Entry>,
    recipient: String,
    pub(super) channel: Option<Channel>,
    /// How it left the mailbox.
    end: Option<Delivery>,
    reader: Option<String>,
}

/// Shows a message to the token that sent it, and to the one that has its recipient's sessions.
pub(super) async fn get(call: Call) -> Result<Record, Problem> {
    let id = call.id.clone();
    check::required("message_id", &id)?;
    let found = call.transact(move |bus, token| {
        for entry in bus.find(&id)? {
            if let Some(recipient) = shown_recipient(bus, token, &entry)? {
                return Found::look_up(bus, entry, &recipient);
            }
        }
        Err(not_found().into())
    });
    Ok(found.await?.record())
}

pub(super) fn not_found() -> Refusal {
    Code::NotFound.because("agent message not found")
}

fn shown_recipient(
    bus: &Transaction<'_>,
    token: &str,
    entry: &Entry,
) -> Result<Option<String>, Failure> {
    let own = match &entry.origin {
        Origin::Token { id, .. } => token.is_empty() || id == token,
        origin => *origin == Origin::Import,
    };
    if own {
        return Ok(entry.route.to.first().cloned());
    }
    for name in &entry.route.mailboxes {
        if bus.check_keyless(name).is_ok() && bus.was_given(entry, name) {
            let latest = bus.sessions(Sessions::Name(name))?.into_iter().next();
            if latest.is_some_and(|session| session.admits(token)) {
                return Ok(Some(name.clone()));
            }
        }
    }
    Ok(None)
}

impl Found {
    pub(super) fn queued(entry: Arc<Entry>, recipient: &str, channel: Option<Channel>) -> Self {
        Self { entry, recipient: recipient.into(), channel, end: None, reader: None }
    }

    pub(super) fn look_up(
        bus: &Transaction<'_>,
        entry: Arc<Entry>,
        recipient: &str,
    ) -> Result<Self, Failure> {
        let channel = channels::find(bus, &Note::of(&entry).addressing.channel_id)?;
        let delivery = bus.deliveries(&entry)?.into_iter().find(|one| one.recipient == recipient);
        // An answer that a connected asker is waiting for goes to it, and into no mailbox.
        let (state, since, proof) = (frame::State::Read, entry.at, entry.seq);
        let delivery =
            delivery.unwrap_or(Delivery { recipient: recipient.into(), state, since, proof });
        let end = Some(delivery).filter(|delivery| delivery.state != frame::State::Stored);
        let mut found = Self { end, ..Self::queued(entry, recipient, channel) };
        if found.state() == State::Delivered {
            let owned = bus.registry().key_of(recipient).map(|_| stream_session(recipient));
            found.reader = bus.note(READERS, &found.key())?.or(owned);
        }
        Ok(found)
    }

    pub(super) fn state(&self) -> State {
        match self.end.as_ref().map(|end| end.state) {
            None => State::Queued,
            Some(frame::State::Read | frame::State::Answered) => State::Delivered,
            Some(_) => State::Expired,
        }
    }

    /// Records `session` as the message's reader, unless another came first.
    pub(super) fn note_reader(
        &mut self,
        bus: &mut Transaction<'_>,
        session: String,
    ) -> Result<(), Failure> {
        if self.reader.is_none() {
            bus.put_note(READERS, &self.key(), &session)?;
            self.reader = Some(session);
        }
        Ok(())
    }

    pub(super) fn record(self) -> Record {
        let (state, note) = (self.state(), Note::of(&self.entry));
        let mut message = Message { state, ..Message::of(&self.entry, &self.recipient) };
        // The log's first entry is its charter, and v0 counts events from 1.
        let event = |seq: u64, event_at| Event {
            sequence: seq - 1,
            message_id: self.entry.route.id.clone(),
            event_at,
            ..Event::default()
        };
        let mut events = vec![Event {
            target_session_id: note.target_session_id,
            expires_at: message.expires_at,
            queue_position: note.queue_position,
            ..event(self.entry.seq, message.created_at)
        }];
        if let Some(end) = self.end {
            match end.state {
                frame::State::Expired => message.reason = "expired before delivery".into(),
                frame::State::Returned => message.reason = "the name was released first".into(),
                _ => message.delivered_at = end.since,
            }
            message.delivered_session_id = self.reader.unwrap_or_default();
            events.push(Event {
                state,
                target_session_id: message.delivered_session_id.clone(),
                reason: message.reason.clone(),
                ..event(end.proof, end.since)
            });
        }
        Record { message, channel: self.channel, events }
    }

    pub(super) fn handled(self, status: &str) -> Handled {
        let Record { message, events, .. } = self.record();
        let queued = events.first().filter(|_| message.state == State::Queued);
        let receipt = Receipt {
            target_participant_id: message.target_participant_id.clone(),
            target_agent_id: message.addressing.target_agent_id.clone(),
            target_session_id: message.delivered_session_id.clone(),
            state: message.state,
            expires_at: queued.map(|event| event.expires_at.whole_seconds()),
            queue_position: queued.and_then(|event| event.queue_position),
        };
        Handled { status: status.into(), message, receipt }
    }

    fn key(&self) -> String {
        format!("{:016x} {}", self.entry.seq, self.recipient)
    }
}

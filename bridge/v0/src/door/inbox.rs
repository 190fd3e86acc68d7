//! Reading and acknowledging a session's mail.
//!
//! A Go asker never acknowledges, so its answers pile up until they expire. They therefore take
//! no place among the oldest messages, and the newest of them are shown besides.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use hivebus_protocol::Code;
use hivebus_protocol::ask::ANSWER;
use hivebus_protocol::mail::Lane;
use hivebus_server::gateway::{Failure, Order, Transaction, Unread};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::call::Call;
use super::problem::Problem;
use super::record::{self, Found};
use super::{channels, check, sessions};
use crate::entry::Note;
use crate::reply::{Handled, Inbox};
use crate::wire::{Acknowledgement, Channel, FINALIZED, INBOX_MESSAGES, Registration, State};

pub(super) const QUERY: &[(&str, &str)] =
    &[("wait", "Hold an empty inbox's response until mail comes, for up to this long: 30s, or 30")];

/// The longest that a response is held. Proxies give up on longer ones.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// How far back a long backlog is searched for answers. Older ones show once it has been read.
const RECENT: usize = 128;

pub(super) async fn read(call: Call) -> Result<Inbox, Problem> {
    check::required("session_id", &call.id)?;
    let wait = wait(&call.parameter("wait"))?;
    let (deadline, mut waits) = (Instant::now() + wait, !wait.is_zero());
    loop {
        let id = call.id.clone();
        let look = call.transact(move |bus, token| {
            let session = sessions::claim(bus, token, &id)?;
            let found = window(bus, &session.registration)?;
            let name = &session.registration.participant_id;
            let arrivals = (waits && found.is_empty())
                .then(|| [Lane::Mail, Lane::Questions].map(|lane| bus.next_delivery(lane, name)));
            Ok((session, found, arrivals))
        });
        let (session, found, arrivals) = look.await?;
        let messages = found.into_iter().map(Found::record).collect();
        let inbox = Inbox { status: "ok".into(), session, messages };
        let Some([mail, question]) = arrivals else { return Ok(inbox) };
        tokio::select! {
            biased;
            () = call.door.closed() => return Ok(inbox),
            () = sleep_until(deadline) => waits = false,
            _ = mail => {}
            _ = question => {}
        }
        if !call.door.still_admits(&call.caller) {
            return Err(Problem::bad_token());
        }
    }
}

/// Acknowledging twice succeeds, as does acknowledging a question after answering it.
pub(super) async fn deliver(call: Call, request: Acknowledgement) -> Result<Handled, Problem> {
    let id = call.id.clone();
    check::required("message_id", &id)?;
    check::required("session_id", &request.session_id)?;
    let delivered = call.transact(move |bus, token| {
        let reader = sessions::claim(bus, token, request.session_id.trim())?.registration;
        let name = &reader.participant_id;
        let mut found = own_message(bus, &id, &reader)?;
        let overdue = found.entry.route.expires.is_some_and(|expires| expires <= bus.now());
        match found.state() {
            State::Delivered => {}
            State::Queued if !overdue => {
                bus.acknowledge(name, &found.entry)?;
                found = Found::look_up(bus, found.entry, name)?;
            }
            _ => return Err(Code::Conflict.because(FINALIZED).into()),
        }
        found.note_reader(bus, reader.session_id)?;
        Ok(found)
    });
    Ok(delivered.await?.handled("delivered"))
}

/// Names that keys own may each have used the id, so an unread message comes first.
fn own_message(bus: &Transaction<'_>, id: &str, reader: &Registration) -> Result<Found, Failure> {
    let (name, entries) = (&reader.participant_id, bus.find(id)?);
    if entries.is_empty() {
        return Err(record::not_found().into());
    }
    let own = entries.into_iter().filter(|entry| bus.was_given(entry, name));
    let own: Vec<_> =
        own.map(|entry| Found::look_up(bus, entry, name)).collect::<Result<_, _>>()?;
    let found = own.into_iter().min_by_key(|found| found.state() != State::Queued);
    let found = found.ok_or_else(|| {
        Code::Conflict.because("agent message does not belong to the requesting session")
    })?;
    match found.channel.as_ref().is_none_or(|channel| channel.admits(reader)) {
        true => Ok(found),
        false => Err(record::not_found().into()),
    }
}

/// The oldest mail and questions and the newest answers that `reader` may see, in log order.
fn window(bus: &Transaction<'_>, reader: &Registration) -> Result<Vec<Found>, Failure> {
    let name = reader.participant_id.as_str();
    let mut access = Access { bus, reader, channels: HashMap::new() };
    let (mut mail, mut answers) = (BTreeSet::new(), BTreeSet::new());
    for lane in [Lane::Mail, Lane::Questions] {
        let enough = mail.len() + INBOX_MESSAGES;
        bus.unread((lane, name), Order::OldestFirst, |unread| {
            if access.allows(&unread)? {
                if unread.kind == ANSWER { &mut answers } else { &mut mail }.insert(unread.seq);
            }
            Ok(if mail.len() < enough { Continue(()) } else { Break(()) })
        })?;
    }
    if mail.len() >= INBOX_MESSAGES {
        let mut seen = 0;
        bus.unread((Lane::Mail, name), Order::NewestFirst, |unread| {
            if unread.kind == ANSWER && access.allows(&unread)? {
                answers.insert(unread.seq);
            }
            seen += 1;
            Ok(if seen < RECENT { Continue(()) } else { Break(()) })
        })?;
    }
    let newest = answers.into_iter().rev().take(INBOX_MESSAGES);
    let shown: BTreeSet<_> = mail.into_iter().take(INBOX_MESSAGES).chain(newest).collect();
    let found = |seq| {
        let entry = bus.entry(seq)?;
        let id = (!access.channels.is_empty()).then(|| Note::of(&entry).addressing.channel_id);
        let channel = id.and_then(|id| access.channels.get(&id).cloned().flatten());
        Ok(Found::queued(entry, name, channel))
    };
    shown.into_iter().map(found).collect()
}

/// Decides which messages a reader's channels let it see, looking each channel up once.
struct Access<'a, 'b> {
    bus: &'a Transaction<'b>,
    reader: &'a Registration,
    channels: HashMap<String, Option<Channel>>,
}

impl Access<'_, '_> {
    fn allows(&mut self, unread: &Unread<'_>) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct InChannel {
            channel_id: String,
        }

        // Few messages have a channel, and searching a note is far cheaper than decoding it.
        let note = unread.note.filter(|note| note.contains("channel_id"));
        let Some(Ok(InChannel { channel_id })) = note.map(serde_json::from_str) else {
            return Ok(true);
        };
        if !self.channels.contains_key(&channel_id) {
            self.channels.insert(channel_id.clone(), channels::find(self.bus, &channel_id)?);
        }
        Ok(self.channels[&channel_id].as_ref().is_none_or(|channel| channel.admits(self.reader)))
    }
}

fn wait(text: &str) -> Result<Duration, Problem> {
    let wait = match text.parse() {
        _ if text.is_empty() => Some(Duration::ZERO),
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|wait| wait.try_into().ok()),
    };
    wait.filter(|wait| *wait <= LONGEST_WAIT).ok_or_else(|| {
        Problem::invalid(format!(
            "wait must be a duration such as 30s, of at most {LONGEST_WAIT:?}"
        ))
    })
}

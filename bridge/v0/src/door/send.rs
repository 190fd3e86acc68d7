//! Sending: finding the recipient, and telling a signed question or answer from other text.

use std::time::Duration;

use axum::http::StatusCode;
use hivebus_protocol::ask::ANSWER;
use hivebus_protocol::mail::Lane;
use hivebus_protocol::{Code, Digest, Origin, PublicKey, Refusal, Route, Time, Verified, limits};
use hivebus_server::gateway::{Failure, Sessions, Transaction};

use super::call::Call;
use super::problem::Problem;
use super::record::Found;
use super::{channels, check, sessions};
use crate::entry::{self, Note};
use crate::reply::Handled;
use crate::wire::{Addressing, Message, Outgoing, Session};

/// v0's lifetime for a message that gives none.
const DEFAULT_TTL_SECONDS: u64 = 3600;

pub(super) async fn send(call: Call, request: Outgoing) -> Result<Handled, Problem> {
    let request = checked(request)?;
    if request.body.len() > limits::ENVELOPE_BYTES {
        let error = format!("body must be at most {} bytes", limits::ENVELOPE_BYTES);
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error));
    }
    let signed = verify(&call, &request).await?;
    let token = call.caller.label().to_owned();
    let found = call.transact(|bus, _| {
        bus.check_keyless(&request.sender_participant_id)?;
        match earlier(bus, &request)? {
            Some(first) => Ok(first),
            None => post(bus, token, request, signed),
        }
    });
    Ok(found.await?.handled("queued"))
}

fn checked(mut request: Outgoing) -> Result<Outgoing, Refusal> {
    let Outgoing { message_id, target_handle, repository, channel_id, .. } = &mut request;
    [message_id, target_handle, repository, channel_id].into_iter().for_each(check::trim);
    if !request.channel_id.is_empty() {
        request.target_handle.clear();
    }
    check::id("message_id", &request.message_id)?;
    check::id("sender_session_id", &request.sender_session_id)?;
    check::name("sender_participant_id", &request.sender_participant_id)?;
    if request.target_handle.is_empty() || !request.target_participant_id.trim().is_empty() {
        check::name("target_participant_id", &request.target_participant_id)?;
    }
    check::required("body", &request.body)?;
    Ok(request)
}

/// The question or answer in the body, if it is this very message and its signature holds.
async fn verify(call: &Call, request: &Outgoing) -> Result<Option<Verified>, Problem> {
    let envelope = entry::envelope_in(&request.body).filter(|envelope| {
        envelope.message_id == request.message_id && envelope.from == request.sender_participant_id
    });
    let Some(envelope) = envelope else { return Ok(None) };
    if envelope.kind != ANSWER {
        return Ok(entry::signed_by(&envelope, entry::query_key(&envelope)));
    }
    let (name, session) = (envelope.from.clone(), request.sender_session_id.clone());
    let keys = call.transact(move |bus, _| answer_keys(bus, &name, &session)).await?;
    Ok(entry::signed_by(&envelope, keys))
}

/// The keys that may answer as `name`. A lapsed session's counts only while nobody has the name.
fn answer_keys(
    bus: &Transaction<'_>,
    name: &str,
    session: &str,
) -> Result<Vec<PublicKey>, Failure> {
    let mut sessions = bus.live_sessions(Sessions::Name(name))?;
    if sessions.is_empty() {
        sessions = bus.sessions(Sessions::Id(session))?;
        sessions.retain(|lapsed| lapsed.name == name);
    }
    let own = sessions.iter().find(|own| own.id == session).and_then(|own| own.key);
    let latest = sessions.iter().find_map(|session| session.key).filter(|key| Some(*key) != own);
    Ok(own.into_iter().chain(latest).collect())
}

/// The message that this request repeats. v0 finds messages by id alone, so no other may have it.
fn earlier(bus: &Transaction<'_>, request: &Outgoing) -> Result<Option<Found>, Failure> {
    let Some(first) = bus.find(&request.message_id)?.into_iter().next() else { return Ok(None) };
    let addressing = Note::of(&first).addressing;
    let recipient = first.route.to.first().cloned().unwrap_or_default();
    let same = first.origin.is_keyless()
        && first.route.from == request.sender_participant_id
        && first.digest == Digest::of(request.body.as_bytes())
        && addressing.channel_id == request.channel_id
        && addressing.target_handle == request.target_handle
        && match request.target_handle.is_empty() {
            true => recipient == request.target_participant_id,
            false => addressing.target_repository == request.repository,
        };
    Code::Conflict.unless(same, || {
        format!("duplicate message_id {:?}: another message has it; use a new id", first.route.id)
    })?;
    Found::look_up(bus, first, &recipient).map(Some)
}

fn post(
    bus: &mut Transaction<'_>,
    token: String,
    request: Outgoing,
    signed: Option<Verified>,
) -> Result<Found, Failure> {
    let (recipient, live, mut addressing) = address(bus, &request)?;
    let in_channel = !request.channel_id.is_empty();
    let channel = in_channel.then(|| channels::existing(bus, &request.channel_id)).transpose()?;
    // The stream knows no channels, so for a name that a key owns the filter is applied here.
    if let Some(channel) = channel.as_ref().filter(|_| bus.registry().key_of(&recipient).is_some())
    {
        let reader = sessions::shown(bus.agent(&recipient)?, bus.now()).registration;
        Code::Forbidden.unless(channel.admits(&reader), || {
            format!("channel {:?} does not admit {recipient}; add it first", channel.channel_id)
        })?;
    }
    let live = live.unwrap_or_default().registration;
    addressing.target_agent_id = live.agent_id;
    addressing.target_answer_public_key = live.answer_public_key;
    let ahead = bus.mailbox_size(Lane::Mail, &recipient)?
        + bus.mailbox_size(Lane::Questions, &recipient)?;
    let note = Note {
        sender_session_id: request.sender_session_id,
        addressing,
        target_session_id: live.session_id,
        queue_position: Some(ahead + 1),
        created_at: None,
    };
    let ttl = request.ttl_seconds.filter(|seconds| *seconds > 0).map(i64::unsigned_abs);
    let ttl = Duration::from_secs(ttl.unwrap_or(DEFAULT_TTL_SECONDS));
    let message = Message {
        message_id: request.message_id,
        sender_participant_id: request.sender_participant_id,
        target_participant_id: recipient.clone(),
        // The log keeps whole microseconds, and a message lives exactly its TTL from there.
        expires_at: Time::from_micros(bus.now().micros()) + ttl,
        ..Message::default()
    };
    let mut route = message.route(&note);
    let signed = signed.filter(|envelope| envelope.recipients() == route.to);
    if let Some(envelope) = &signed {
        route = Route { expires: route.expires, note: route.note, ..Route::of(envelope) };
    }
    let origin = Origin::Token { id: token, key: signed.map(|envelope| envelope.signer()) };
    Ok(Found::queued(bus.post(origin, route, request.body)?, &recipient, channel))
}

/// The recipient's name, its live session, and how it was found.
fn address(
    bus: &Transaction<'_>,
    request: &Outgoing,
) -> Result<(String, Option<Session>, Addressing), Failure> {
    let named = &request.target_participant_id;
    if request.target_handle.is_empty() {
        let channel_id = request.channel_id.clone();
        let addressing = Addressing { channel_id, ..Addressing::default() };
        return Ok((named.clone(), sessions::reached_by(bus, named)?, addressing));
    }
    let holder = sessions::resolve(bus, &request.target_handle, &request.repository)?.registration;
    let name = holder.participant_id;
    let ignored = Some(named.trim()).filter(|named| *named != name);
    let addressing = Addressing {
        target_handle: request.target_handle.clone(),
        target_repository: request.repository.clone(),
        resolved_target_participant_id: name.clone(),
        resolved_target_session_id: holder.session_id,
        resolution_mode: "server_side_handle".into(),
        ignored_target_participant_id: ignored.unwrap_or_default().into(),
        ..Addressing::default()
    };
    let live = sessions::reached_by(bus, &name)?;
    Ok((name, live, addressing))
}

//! Sessions: whose they are, and how names that keys own appear among them.

use std::cmp::Reverse;
use std::time::Duration;

use hivebus_protocol::frame::Agent;
use hivebus_protocol::{Code, Json, KeyError, PublicKey, Refusal, Time, limits};
use hivebus_server::gateway::{self, Failure, Sessions, Transaction};

use super::call::Call;
use super::check;
use super::problem::Problem;
use crate::reply::{Registered, Roster};
use crate::wire::{NO_SESSION, Registration, Session, stream_session};

pub(super) const ROSTER_QUERY: &[(&str, &str)] =
    &[("prefix", "Only the names that start with this, in any case")];

/// Bytes in one session, which every reading of its inbox and of the roster repeats.
const SESSION_BYTES: usize = 16 << 10;

/// The lease that a connected name is shown with. It is live for as long as it is connected.
const SHOWN_LEASE: Duration = Duration::from_secs(120);

pub(super) async fn register(call: Call, request: Registration) -> Result<Registered, Problem> {
    let request = checked(request)?;
    Code::Invalid.unless(
        request.replaces_session_id.trim().is_empty() || request.session_status == "replaced",
        || "replaces_session_id requires session_status replaced",
    )?;
    let session = call.transact(|bus, token| store(bus, token, request, true)).await?;
    Ok(Registered { status: "registered".into(), session })
}

pub(super) async fn heartbeat(call: Call, request: Registration) -> Result<Registered, Problem> {
    let request = checked(request)?;
    Code::Invalid.unless(
        request.replaces_session_id.trim().is_empty(),
        || "agent.session.heartbeat must not set replaces_session_id",
    )?;
    let session = call.transact(|bus, token| store(bus, token, request, false)).await?;
    Ok(Registered { status: "heartbeat".into(), session })
}

pub(super) async fn roster(call: Call) -> Result<Roster, Problem> {
    let everyone = call.transact(|bus, _| {
        let mut keyless = bus.live_sessions(Sessions::All)?;
        keyless.retain(|session| !is_shadowed(bus, session));
        Ok((keyless, bus.connected()?, bus.now()))
    });
    let (keyless, connected, now) = everyone.await?;
    let prefix = call.parameter("prefix");
    let wanted =
        |name: &str| name.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(&prefix));
    let keyless = keyless.iter().filter(|session| wanted(&session.name)).map(details);
    let connected = connected.into_iter().filter(|agent| wanted(&agent.name));
    let mut sessions: Vec<_> = keyless.chain(connected.map(|agent| shown(agent, now))).collect();
    sessions.sort_by_cached_key(|Session { registration, last_seen_at, .. }| {
        (
            registration.participant_id.clone(),
            Reverse(*last_seen_at),
            registration.session_id.clone(),
        )
    });
    Ok(Roster { status: "ok".into(), sessions })
}

/// The live session with this id, for the token's own use. It takes one that has no token yet.
pub(super) fn claim(bus: &mut Transaction<'_>, token: &str, id: &str) -> Result<Session, Failure> {
    let live = bus.live_sessions(Sessions::Id(id))?.pop();
    let mut session = live.ok_or_else(|| Code::NotFound.because(NO_SESSION))?;
    check_owner(&session, token)?;
    bus.check_keyless(&session.name)?;
    if session.token.is_empty() && !token.is_empty() {
        users_of(bus, token, &session.name)?;
        session.token = token.into();
        bus.put_session(&session)?;
    }
    Ok(details(&session))
}

/// The session that mail to `name` reaches first, if any is live.
pub(super) fn reached_by(bus: &Transaction<'_>, name: &str) -> Result<Option<Session>, Failure> {
    if bus.registry().key_of(name).is_some() {
        let agent = bus.agent(name)?;
        return Ok(agent.online.then(|| shown(agent, bus.now())));
    }
    Ok(bus.live_sessions(Sessions::Name(name))?.first().map(details))
}

/// The live holder of a handle. An empty `repository` matches any.
pub(super) fn resolve(
    bus: &Transaction<'_>,
    handle: &str,
    repository: &str,
) -> Result<Session, Failure> {
    let fits = |held: &hivebus_protocol::control::Handle| {
        held.handle == handle && (repository.is_empty() || held.repository == repository)
    };
    let holds = |session: &&gateway::Session| fits(&session.handle) && !is_shadowed(bus, session);
    let owners: Vec<_> = bus.registry().names().filter(|(_, owner)| fits(&owner.handle)).collect();
    let mut live = Vec::new();
    for (name, _) in &owners {
        live.extend(reached_by(bus, name)?);
    }
    live.extend(bus.live_sessions(Sessions::Handle(handle))?.iter().filter(holds).map(details));
    let unambiguous = live.len() <= 1 || handle.contains('#');
    Code::Conflict.unless(unambiguous, || "target_handle_ambiguous")?;
    if let Some(latest) = live.into_iter().next() {
        return Ok(latest);
    }
    let known =
        !owners.is_empty() || bus.sessions(Sessions::Handle(handle))?.iter().any(|s| holds(&s));
    Code::NotFound.unless(known, || "target_handle_not_found")?;
    Err(Code::Conflict.because("target_handle_not_live").into())
}

/// Stores `session` as the token's.
pub(crate) fn put(
    bus: &mut Transaction<'_>,
    token: &str,
    session: &Session,
) -> Result<(), Failure> {
    let said = &session.registration;
    let lease = said.lease_expires_at.parse().ok().filter(|_| said.session_status == "online");
    bus.put_session(&gateway::Session {
        id: said.session_id.clone(),
        name: said.participant_id.clone(),
        token: token.into(),
        key: said.key(),
        live_until: lease.unwrap_or(Time::ZERO),
        seen: session.last_seen_at,
        handle: said.handle(),
        answers: said.answers(),
        details: Json::of(session),
    })
}

pub(super) fn details(session: &gateway::Session) -> Session {
    session.details.parse().unwrap_or_default()
}

/// A name that a key owns, as v0 callers see it.
pub(super) fn shown(agent: Agent, now: Time) -> Session {
    let name = &agent.name;
    let registration = Registration {
        capabilities: agent.presence.answers,
        roles: agent.roles,
        answer_public_key: agent.key.map(|key| key.to_string()).unwrap_or_default(),
        handle: agent.handle.handle,
        repository: agent.handle.repository,
        ..Registration::online(&stream_session(name), name, "stream", now + SHOWN_LEASE)
    };
    Session { registration, registered_at: now, last_seen_at: now }
}

pub(super) fn check_owner(session: &gateway::Session, token: &str) -> Result<(), Refusal> {
    Code::Forbidden.unless(session.admits(token), || {
        format!("session {:?} belongs to another token; use that, or another id", session.id)
    })
}

/// Whether a key has claimed the session's name since it was registered.
fn is_shadowed(bus: &Transaction<'_>, session: &gateway::Session) -> bool {
    bus.check_keyless(&session.name).is_err()
}

/// The live sessions under a name. They share its mail, so all must be the token's.
fn users_of(
    bus: &Transaction<'_>,
    token: &str,
    name: &str,
) -> Result<Vec<gateway::Session>, Failure> {
    let live = bus.live_sessions(Sessions::Name(name))?;
    Code::Forbidden.unless(live.iter().all(|session| session.admits(token)), || {
        format!("another token has a live session as {name:?}; use that token, or another name")
    })?;
    Ok(live)
}

fn store(
    bus: &mut Transaction<'_>,
    token: &str,
    mut registration: Registration,
    replace_others: bool,
) -> Result<Session, Failure> {
    let now = bus.now();
    bus.check_keyless(&registration.participant_id)?;
    let stored = bus.sessions(Sessions::Id(&registration.session_id))?.pop();
    stored.iter().try_for_each(|stored| check_owner(stored, token))?;
    let users = users_of(bus, token, &registration.participant_id)?;
    for other in users.iter().filter(|other| replace_others && other.id != registration.session_id)
    {
        let mut replaced = Session { last_seen_at: now, ..details(other) };
        replaced.registration.session_status = "replaced".into();
        put(bus, &other.token, &replaced)?;
    }
    let (mut owner, mut registered_at) = (token, now);
    if let Some(stored) = &stored {
        registered_at = details(stored).registered_at;
        for (new, old) in [
            (&mut registration.handle, &stored.handle.handle),
            (&mut registration.repository, &stored.handle.repository),
        ] {
            if new.is_empty() {
                new.clone_from(old);
            }
        }
        // A spell with auth disabled must not leave the session to whoever comes first afterwards.
        if token.is_empty() {
            owner = &stored.token;
        }
    }
    let session = Session { registration, registered_at, last_seen_at: now };
    put(bus, owner, &session)?;
    Ok(session)
}

/// Validates in v0's order, and trims what v0 trims.
fn checked(mut request: Registration) -> Result<Registration, Refusal> {
    check::id("agent_id", &request.agent_id)?;
    check::id("installation_id", &request.installation_id)?;
    check::id("session_id", &request.session_id)?;
    check::name("participant_id", &request.participant_id)?;
    check::fits("a session", &request, SESSION_BYTES)?;
    check::one_of("delivery_mode", &request.delivery_mode, &["outbound_only", "queued_delivery"])?;
    check::one_of("session_status", &request.session_status, &["online", "offline", "replaced"])?;
    check::required("lease_expires_at", &request.lease_expires_at)?;
    let lease = request.lease_expires_at.trim().parse::<Time>().map_err(|error| {
        Code::Invalid.because(format!("lease_expires_at must be RFC3339: {error}"))
    })?;
    request.lease_expires_at = check::utc(lease).to_string();
    [&mut request.answer_public_key, &mut request.handle, &mut request.repository]
        .into_iter()
        .for_each(check::trim);
    let bad_key = |problem| Code::Invalid.because(format!("answer_public_key {problem}"));
    match request.answer_public_key.parse::<PublicKey>() {
        Err(KeyError::Base64(error)) => Err(bad_key(format!("must be base64 ed25519: {error}"))),
        Err(error) if !request.answer_public_key.is_empty() => Err(bad_key(error.to_string())),
        _ => Ok(()),
    }?;
    let blank = "capabilities contains an empty capability";
    check::list(&mut request.capabilities, blank, "capability")?;
    check::list(&mut request.roles, "roles contains an empty role", "role")?;
    check::within("handle", request.handle.len(), limits::NAME_BYTES)?;
    check::within("repository", request.repository.len(), limits::ID_BYTES)?;
    Ok(request)
}

//! The upgrade to the stream protocol.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hivebus_protocol::{Code, Json, Time};
use hivebus_server::Door;
use hivebus_server::gateway::Sessions;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::call::Call;
use super::problem::Problem;
use super::{HttpDoor, check, sessions};
use crate::auth::{Caller, Role};
use crate::reply::Located;
use crate::wire::{NO_SESSION, Registration, SEND_AUTHORIZATION, STREAM_PROTOCOL, Session};

pub(super) const QUERY: &[(&str, &str)] = &[
    ("session_id", "An id by which this token can later find the name that the stream acts under"),
    ("participant_id", "That name"),
    ("installation_id", "A label to keep with the id"),
    ("lease_expires_at", "Until when the id can be found"),
];

/// Session ids that streams gave. One only points to a name: reading its mail takes the key.
const ALIASES: &str = "v0.stream";

/// A stream that ends as soon as it would carry anything for a token that is no longer valid.
struct Guarded {
    stream: TokioIo<Upgraded>,
    door: HttpDoor,
    callers: Vec<Caller>,
}

pub(super) async fn upgrade(mut call: Call) -> Result<Response, Problem> {
    let headers = &call.head.headers;
    let switch = [(CONNECTION, "upgrade"), (UPGRADE, STREAM_PROTOCOL)];
    let asked = headers.get(UPGRADE).is_some_and(|protocol| protocol == STREAM_PROTOCOL);
    let Some(upgrade) = call.head.extensions.remove::<OnUpgrade>().filter(|_| asked) else {
        let error = format!("this route needs HTTP/1.1 and `Upgrade: {STREAM_PROTOCOL}`");
        return Ok((switch, Problem::new(StatusCode::UPGRADE_REQUIRED, error)).into_response());
    };
    let mut callers = vec![call.caller.clone()];
    if let Some(second) = headers.get(SEND_AUTHORIZATION) {
        callers.push(call.door.authorise(Some(second), Role::Operator)?);
    }
    remember(&call).await?;
    let may_send = callers.iter().any(|caller| caller.role == Role::Operator);
    let (door, entrance) = (call.door, Door::Token { id: call.caller.id, may_send });
    tokio::spawn(async move {
        if let Ok(stream) = upgrade.await {
            let stream = Guarded { stream: TokioIo::new(stream), door: door.clone(), callers };
            door.0.closing.run_until_cancelled(door.0.bus.serve(stream, entrance)).await;
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, switch).into_response())
}

/// Finds a live session of either kind, so that a later command needs only the session's id.
pub(super) async fn locate(call: Call) -> Result<Located, Problem> {
    let id = call.id.clone();
    call.transact(move |bus, token| {
        let keyless = bus.live_sessions(Sessions::Id(&id))?.pop();
        let lasts = |alias: &Session| {
            alias.registration.lease_expires_at.parse().is_ok_and(|end: Time| end > bus.now())
        };
        let owned = |name: &str| bus.registry().key_of(name).is_some();
        let alias = bus.note(ALIASES, &key(token, &id))?.filter(lasts).filter(|alias| {
            owned(&alias.registration.participant_id)
                && keyless.as_ref().is_none_or(|keyless| keyless.seen <= alias.last_seen_at)
        });
        match (alias, keyless) {
            (Some(session), _) => Ok(Located { session, stream: true }),
            (None, Some(keyless)) => {
                sessions::check_owner(&keyless, token)?;
                Ok(Located { session: sessions::details(&keyless), stream: owned(&keyless.name) })
            }
            (None, None) => Err(Code::NotFound.because(NO_SESSION).into()),
        }
    })
    .await
}

async fn remember(call: &Call) -> Result<(), Problem> {
    let [id, name, installation, lease] = [0, 1, 2, 3].map(|nth| call.parameter(QUERY[nth].0));
    if id.is_empty() {
        return Ok(());
    }
    check::id("session_id", &id)?;
    check::name("participant_id", &name)?;
    check::id("installation_id", &installation)?;
    let lease = lease.parse().map_err(|e| Problem::invalid(format!("lease_expires_at: {e}")))?;
    let registration = Registration::online(&id, &name, &installation, lease);
    call.transact(move |bus, token| {
        let (key, now) = (key(token, &id), bus.now());
        let first = bus.note::<Session>(ALIASES, &key)?;
        let registered_at = first.map_or(now, |first| first.registered_at);
        bus.put_note(ALIASES, &key, &Session { registration, registered_at, last_seen_at: now })
    })
    .await
}

/// Each token has ids of its own, so that none can point another's at a different name.
fn key(token: &str, id: &str) -> String {
    Json::of(&[token, id]).text().into()
}

impl Guarded {
    fn check(&self) -> io::Result<()> {
        match self.callers.iter().all(|caller| self.door.still_admits(caller)) {
            true => Ok(()),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

impl AsyncRead for Guarded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        Poll::Ready(self.check().inspect_err(|_| buffer.set_filled(before)))
    }
}

impl AsyncWrite for Guarded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check()?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

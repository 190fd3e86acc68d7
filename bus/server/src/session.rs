//! One connection: the handshake, then calls in and responses out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::Stream;
use hivebus_client::wire::{self, FrameReader};
use hivebus_protocol::control::Handle;
use hivebus_protocol::frame::{self, Greeting, Hello, Login, Relay, Reply, Request};
use hivebus_protocol::mail::Read;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{
    Code, Json, Payload, Purpose, Refusal, Signature, Verified, Verifier, Verifiers, limits, link,
    token,
};
use serde::de::IgnoredAny;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use crate::artifacts::Artifacts;
use crate::core::{Call, Checked, Op, Peer};
use crate::outbox::{Outbox, Replier};
use crate::{Bus, Door};

/// How long a connection that is being closed has to take its last responses.
const PARTING: Duration = Duration::from_secs(1);

struct Session<'a, S> {
    bus: &'a Bus,
    connection: u64,
    door: &'a Door,
    relay: Option<Relay>,
    /// The name that has logged in.
    name: String,
    reader: FrameReader<ReadHalf<S>>,
    /// The keys of far names, on a link's connection.
    far_keys: Verifiers,
}

/// What a login leaves: the proven key, and a signal that the core has let the connection go.
type Admitted = (Verifier, oneshot::Receiver<()>);

pub(crate) async fn serve<S: Stream>(bus: &Bus, connection: u64, stream: S, door: &Door) {
    let (reader, mut writer) = tokio::io::split(stream);
    let Ok(_room) = bus.0.room.try_acquire() else {
        let full = Code::Busy
            .because(format!("the bus has {} connections; close some", limits::CONNECTIONS));
        _ = timeout(PARTING, wire::send(&mut writer, &Reply::Refused(full))).await;
        return;
    };
    let mut session = Session {
        bus,
        connection,
        door,
        relay: None,
        name: String::new(),
        reader: FrameReader::new(reader, limits::REQUEST_BYTES),
        far_keys: Verifiers::default(),
    };
    let Ok(Ok(Some((key, let_go)))) = timeout(limits::HANDSHAKE, session.greet(&mut writer)).await
    else {
        return;
    };
    let (outbox, writing) = Outbox::new(writer);
    let mut writing = std::pin::pin!(writing);
    tokio::select! {
        biased;
        _ = &mut writing => return,
        _ = let_go => {}
        _ = session.read(key, outbox) => {}
    }
    drop(session);
    _ = timeout(PARTING, writing).await;
}

impl<S: Stream> Session<'_, S> {
    async fn greet(&mut self, writer: &mut WriteHalf<S>) -> io::Result<Option<Admitted>> {
        let greeting = Greeting {
            protocols: vec![frame::VERSION],
            release: env!("CARGO_PKG_VERSION").into(),
            on_demand: self.bus.config().on_demand,
            charter: self.bus.charter().clone(),
            challenge: token(),
        };
        wire::send(writer, &greeting).await?;
        loop {
            let outcome = match self.reader.next::<Json>().await?.parse() {
                Ok(Hello::Login(login)) => self.log_in(*login, &greeting).await.map(Some),
                Ok(Hello::Stop(proof)) => self.stop(&proof, &greeting).await.map(|()| None),
                // Relays may follow each other until one confines the stream to a name.
                Ok(Hello::Relay(relay))
                    if self.relay.as_ref().is_none_or(|earlier| earlier.only.is_none())
                        && relay.machine.len() <= limits::ID_BYTES =>
                {
                    self.relay = Some(relay);
                    continue;
                }
                Ok(Hello::Relay(_)) => {
                    Err(Code::Forbidden.because("this stream cannot be relayed again"))
                }
                Err(error) => Err(Code::Invalid.because(format!("expected a login: {error}"))),
            };
            if outcome.is_err() && self.bus.0.stopping.is_cancelled() {
                return Ok(None);
            }
            wire::send(
                writer,
                &outcome.as_ref().map_or_else(|no| Reply::Refused(no.clone()), |_| Reply::Welcome),
            )
            .await?;
            if let Ok(admitted) = outcome {
                return Ok(admitted);
            }
        }
    }

    async fn log_in(&mut self, login: Login, greeting: &Greeting) -> Result<Admitted, Refusal> {
        Code::Unsupported.unless(greeting.protocols.contains(&login.protocol), || {
            format!("this bus does not speak protocol {}; upgrade it", login.protocol)
        })?;
        let unproven =
            || Code::BadSignature.because("the key is weak, or did not sign the challenge");
        let key = login.proven(greeting).ok_or_else(unproven)?;
        self.name.clone_from(&login.name);
        let claim = login.claim.map(|claim| self.own(&claim, &key)).transpose()?;
        let (open, let_go) = oneshot::channel();
        let peer = Peer {
            name: login.name,
            key: login.key,
            presence: login.presence,
            door: self.door.clone(),
            relay: self.relay.clone(),
            machine: None,
            runtime: tokio::runtime::Handle::current(),
            parked: HashMap::new(),
            _open: open,
        };
        let connection = self.connection;
        self.bus.run(move |core| core.log_in(connection, peer, claim)).await?;
        Ok((key, let_go))
    }

    async fn stop(&mut self, proof: &Signature, greeting: &Greeting) -> Result<(), Refusal> {
        let owner =
            greeting.charter.bus_key.signed(Purpose::Stop, &[greeting.challenge.as_bytes()], proof);
        Code::Forbidden.unless(owner, || "only the holder of the bus's key file may stop it")?;
        self.bus.shutdown().await;
        Ok(())
    }

    /// Checks that this connection's key signed the envelope, under this connection's name.
    fn own(&self, envelope: &Json, key: &Verifier) -> Result<Verified, Refusal> {
        let envelope = Verified::from_text(envelope.text(), key)?;
        Code::NotOwner.unless(envelope.from == self.name, || {
            format!("this connection is {}, and cannot send as {:?}", self.name, envelope.from)
        })?;
        Ok(envelope)
    }

    fn check_may_send(&self, kind: &str) -> Result<(), Refusal> {
        let reader = matches!(self.door, Door::Token { may_send: false, .. });
        Code::Forbidden.unless(
            !reader || [Read::TYPE, Handle::TYPE].contains(&kind),
            || "a worker token may only read and acknowledge; sending needs --operator-token",
        )
    }

    /// Does the part of a request that needs no core, and returns what is left for it.
    async fn prepare(&mut self, request: Request, key: &Verifier) -> Result<Option<Op>, Refusal> {
        match request {
            Request::Send { envelope, terms } => {
                let envelope = self.own(&envelope, key)?;
                self.check_may_send(&envelope.kind)?;
                if Artifact::TYPES.contains(&envelope.kind.as_str()) {
                    let (id, artifact) = (envelope.message_id.clone(), Artifact::of(&envelope)?);
                    self.with_artifacts(move |artifacts, name| {
                        artifacts.seal(name, &id, &artifact)
                    })
                    .await?;
                }
                Ok(Some(Op::Send(envelope.into(), terms)))
            }
            Request::Upload { id, offset, bytes } => {
                self.check_may_send(Artifact::TYPE)?;
                self.with_artifacts(move |artifacts, name| {
                    artifacts.write(name, &id, offset, &bytes)
                })
                .await?;
                Ok(None)
            }
            Request::Link(call) => Ok(Some(match *call {
                link::Request::Arrive(arrival) => {
                    Op::Arrive(Checked::new(arrival, &mut self.far_keys).await.into())
                }
                call => Op::Other(Request::Link(call.into())),
            })),
            request => Ok(Some(Op::Other(request))),
        }
    }

    async fn with_artifacts(
        &mut self,
        work: impl FnOnce(&Artifacts, &str) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<(), Refusal> {
        let (artifacts, name) = (Artifacts::of(self.bus.config()), self.name.clone());
        let done = tokio::task::spawn_blocking(move || work(&artifacts, &name)).await;
        done.map_err(|error| Code::Storage.because(error.to_string()))?
    }

    /// Takes calls until the stream ends. A caller that does not read its responses is not read either.
    async fn read(&mut self, key: Verifier, outbox: Outbox) -> io::Result<Infallible> {
        let [prompt, waiting] =
            [(); 2].map(|()| Arc::new(Semaphore::new(limits::IN_FLIGHT as usize)));
        let connection = self.connection;
        loop {
            let (id, request) = self.reader.next_by(decode_call).await?;
            if let Ok(Request::Cancel(id)) = request {
                self.bus.submit(move |core| core.cancel(connection, id));
                continue;
            }
            // Blocking on a call that waits could hold back the very call that it waits for.
            let (waits, cost) =
                request.as_ref().map_or((false, 1), |request| (request.waits(), request.cost()));
            let parked = waits.then(|| waiting.clone().try_acquire_many_owned(cost).ok()).flatten();
            let op =
                match request {
                    Ok(_) if waits && parked.is_none() => {
                        Err(Code::Busy.because("too many calls are waiting; cancel some"))
                    }
                    Ok(request) => self.prepare(request, &key).await,
                    Err(error) => Err(Code::Unsupported
                        .because(format!("the bus cannot read this request ({error}); if it is older than this program, upgrade it"))),
                };
            let permit = match parked {
                Some(permit) => permit,
                None => prompt.clone().acquire_many_owned(cost).await.map_err(io::Error::other)?,
            };
            let replier = Replier { id, outbox: outbox.clone(), permit };
            match op {
                Ok(Some(op)) => {
                    self.bus.submit(move |core| core.call(Call { connection, op, replier }))
                }
                done => replier.send(done.map(|_| Reply::Welcome)),
            }
        }
    }
}

impl<S> Drop for Session<'_, S> {
    fn drop(&mut self) {
        let connection = self.connection;
        self.bus.submit(move |core| core.log_out(connection));
    }
}

/// A call whose request cannot be read still has a number, by which it is refused.
fn decode_call(line: &str) -> serde_json::Result<(u64, serde_json::Result<Request>)> {
    match serde_json::from_str(line) {
        Ok(frame::Call(id, request)) => Ok((id, Ok(request))),
        Err(error) => serde_json::from_str(line).map(|(id, IgnoredAny)| (id, Err(error))),
    }
}

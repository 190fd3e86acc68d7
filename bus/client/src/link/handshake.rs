//! From a fresh stream to a proven name.

use std::io;

use hivebus_protocol::control::{BusId, Claim, Enrol};
use hivebus_protocol::frame::{self, Greeting, Hello, Login, Presence, Reply};
use hivebus_protocol::{Code, Envelope, EnvelopeError, Purpose, Refusal, SecretKey, limits};
use serde::Deserialize;
use tokio::io::{ReadHalf, WriteHalf};

use super::Session;
use crate::wire::{self, FrameReader};
use crate::{Attempt, Error, Identity, Stream, Transport, now};

pub(super) struct Dialer {
    pub(super) transport: Box<dyn Transport>,
    pub(super) ticket: Option<SecretKey>,
}

pub(super) struct Connection {
    pub(super) reader: FrameReader<ReadHalf<Box<dyn Stream>>>,
    pub(super) writer: WriteHalf<Box<dyn Stream>>,
}

/// A bus that has no room for a connection refuses in place of its greeting.
#[derive(Deserialize)]
struct Turned {
    refused: Refusal,
}

/// What the bus behind `transport` says of itself.
pub async fn greeting(transport: &dyn Transport) -> Result<Greeting, Error> {
    Ok(Connection::open(transport).await?.1)
}

/// Stops the bus behind `transport`, and returns once it has closed its database.
pub async fn stop(transport: &dyn Transport, bus_key: &SecretKey) -> Result<(), Error> {
    let (mut connection, greeting) = Connection::open(transport).await?;
    let proof = bus_key.sign(Purpose::Stop, &[greeting.challenge.as_bytes()]);
    wire::send(&mut connection.writer, &Hello::Stop(proof)).await.map_err(unreachable)?;
    // A bus whose process ends at once does not get to say that it has stopped.
    match promptly(async { Ok(connection.reader.next().await.ok()) }).await? {
        Some(Reply::Refused(refusal)) => Err(refusal.into()),
        _ => Ok(()),
    }
}

impl Dialer {
    /// A bus that goes away in mid-handshake, as in a takeover, is given a few more tries.
    pub(super) async fn first(
        &self,
        identity: &mut Identity,
        presence: &Presence,
    ) -> Result<(Connection, Session), Error> {
        let mut tries = 0;
        loop {
            let stream = self.transport.connect(Attempt::First).await.map_err(unreachable)?;
            let started = tokio::time::Instant::now();
            match self.log_in(stream, identity, presence, None).await {
                Err(Error::Unreachable(_))
                    if tries < 3 && started.elapsed() < limits::HANDSHAKE =>
                {
                    tries += 1;
                }
                // Another process may have rotated the key since its file was read.
                Err(error) if error.code() == Some(Code::NotOwner) && identity.reload()? => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn again(
        &self,
        identity: &Identity,
        presence: &Presence,
        bus: &BusId,
    ) -> Result<(Connection, Session), Error> {
        let stream = self.transport.connect(Attempt::Again).await.map_err(unreachable)?;
        self.log_in(stream, identity, presence, Some(bus)).await
    }

    async fn log_in(
        &self,
        stream: Box<dyn Stream>,
        identity: &Identity,
        presence: &Presence,
        known_to: Option<&BusId>,
    ) -> Result<(Connection, Session), Error> {
        let (mut connection, greeting) = Connection::greet(stream).await?;
        Code::Unsupported.unless(greeting.protocols.contains(&frame::VERSION), || {
            format!(
                "the bus is hivebus {}, whose protocol this one lacks; upgrade",
                greeting.release
            )
        })?;
        let name = identity.name();
        let mut keys = identity.keys();
        let mut key = keys.next().unwrap_or(identity.key());
        let enrolment = self.ticket.as_ref().filter(|_| known_to.is_none()).map(|ticket| {
            Envelope::new(name, &Enrol::new(name, key.public(), ticket), now()).sign(key)
        });
        let mut claim = enrolment.transpose()?.map(|signed| signed.text().clone());
        loop {
            let login = Login::new(&greeting, name, key, presence.clone());
            let login = Login { claim: claim.take(), ..login.map_err(EnvelopeError::from)? };
            let Err(error) = connection.hello(&Hello::Login(login.into())).await else {
                return Ok((connection, Session { greeting, key: key.clone() }));
            };
            match error.code() {
                // Taking the name back would undo the operator's order.
                Some(Code::Unclaimed) if known_to == Some(&greeting.charter.bus) => {
                    return Err(Code::NotOwner
                        .because(format!("the operator released the name {name}"))
                        .into());
                }
                Some(Code::Unclaimed) => {
                    let envelope = Envelope::new(name, &Claim { key: key.public() }, now());
                    claim = Some(envelope.sign(key)?.text().clone());
                }
                Some(Code::NotOwner) => key = keys.next().ok_or(error)?,
                _ => return Err(error),
            }
        }
    }
}

impl Connection {
    async fn open(transport: &dyn Transport) -> Result<(Self, Greeting), Error> {
        Self::greet(transport.connect(Attempt::First).await.map_err(unreachable)?).await
    }

    async fn greet(stream: Box<dyn Stream>) -> Result<(Self, Greeting), Error> {
        let (reader, writer) = tokio::io::split(stream);
        let mut reader = FrameReader::new(reader, limits::REPLY_BYTES);
        let first: hivebus_protocol::Json = promptly(reader.next()).await?;
        match first.parse() {
            Ok(greeting) => Ok((Self { reader, writer }, greeting)),
            Err(error) => Err(match first.parse() {
                Ok(Turned { refused }) => refused.into(),
                Err(_) => Error::Protocol(format!("its greeting is not a hivebus's: {error}")),
            }),
        }
    }

    async fn hello(&mut self, hello: &Hello) -> Result<(), Error> {
        let exchange = async {
            wire::send(&mut self.writer, hello).await?;
            self.reader.next().await
        };
        match promptly(exchange).await? {
            Reply::Refused(refusal) => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

async fn promptly<T>(step: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    let silent =
        |_| Error::Unreachable(format!("it said nothing for {:?}; is it hung?", limits::HANDSHAKE));
    tokio::time::timeout(limits::HANDSHAKE, step).await.map_err(silent)?.map_err(unreachable)
}

fn unreachable(error: io::Error) -> Error {
    Error::Unreachable(error.to_string())
}

//! An event with its place in the log and its author.

use hivebus_contracts::case::{Actor, Event};
use hivebus_protocol::name::BUS;
use hivebus_protocol::{Envelope, EnvelopeError, Json, Registry, Time, Verified};
use serde::{Deserialize, Serialize};

/// One event of a thread.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    /// Its place in the log.
    pub seq: u64,
    /// The bus's time for it.
    pub at: Time,
    /// Its thread.
    pub thread: String,
    /// Who did it.
    pub by: Actor,
    /// What happened.
    pub event: Event,
}

impl Record {
    /// Reads a signed entry. `registry` is as the log had it there, and has admitted the envelope.
    pub fn read(
        envelope: &Verified,
        (seq, at): (u64, Time),
        registry: &Registry,
    ) -> Result<Self, EnvelopeError> {
        #[derive(Deserialize)]
        struct Vouched {
            by: Actor,
        }
        let undecodable = |error: serde_json::Error| EnvelopeError::Undecodable(error.to_string());
        let by = match envelope.from.as_str() {
            BUS => envelope.payload.parse::<Vouched>().map_err(undecodable)?.by,
            name => Actor::key(name, envelope.signer(), registry),
        };
        Ok(Self { seq, at, thread: envelope.thread_id.clone(), by, event: Event::of(envelope)? })
    }

    /// The envelope in which the bus vouches for this record.
    pub fn vouched(&self) -> Envelope {
        #[derive(Serialize)]
        struct Vouched<'a> {
            by: &'a Actor,
            #[serde(flatten)]
            event: &'a Event,
        }
        let payload = Json::of(&Vouched { by: &self.by, event: &self.event });
        Envelope::untyped(BUS, self.event.kind(), payload, self.at).in_thread(&self.thread)
    }
}

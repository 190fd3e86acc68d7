//! What a handler can ask for.

use hivebus_protocol::mail::Message;
use hivebus_protocol::{Digest, Envelope, Json, Payload, Time};
use serde::{Deserialize, Serialize};

/// Collects what one event leads to. The runner carries it out, in order, once.
#[derive(Debug)]
pub struct Actions {
    name: String,
    seq: u64,
    at: Time,
    pub(super) envelopes: Vec<Envelope>,
    pub(super) timer: Option<Option<Time>>,
}

/// An effect that is due, as the log holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Intended {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) effect: Json,
}

impl Payload for Intended {
    const TYPE: &'static str = "participant.intent";
}

impl Actions {
    /// Appends an event for whoever subscribes to its type.
    pub fn publish(&mut self, payload: &impl Payload) {
        self.push(Envelope::new(&self.name, payload, self.at));
    }

    /// As [`publish`](Self::publish), in a thread.
    pub fn publish_in(&mut self, thread: &str, payload: &impl Payload) {
        self.push(Envelope::new(&self.name, payload, self.at).in_thread(thread));
    }

    /// Sends a payload to a name or a `#room`.
    pub fn send(&mut self, to: &str, payload: &impl Payload) {
        self.push(Envelope::new(&self.name, payload, self.at).to([to]));
    }

    /// Sends words to a name or a `#room`.
    pub fn say(&mut self, to: &str, text: impl Into<String>) {
        self.send(to, &Message { text: text.into() });
    }

    /// Sends a payload back to the sender of `original`, in its thread.
    pub fn reply(&mut self, original: &Envelope, payload: &impl Payload) {
        self.push(
            Envelope::new(&self.name, payload, self.at).to([&original.from]).replying_to(original),
        );
    }

    /// Asks for work on the outside world, and returns the key that its outcome will carry.
    pub fn intend<E: Payload>(&mut self, effect: &E) -> String {
        let key = action_id(&self.name, self.seq, self.envelopes.len());
        self.send(&self.name.clone(), &Intended { kind: E::TYPE.into(), effect: Json::of(effect) });
        key
    }

    /// Sets the participant's one timer, or with `None` clears it.
    pub fn wake_at(&mut self, time: impl Into<Option<Time>>) {
        self.timer = Some(time.into());
    }

    pub(super) fn new(name: &str, seq: u64, at: Time) -> Self {
        Self { name: name.into(), seq, at, envelopes: Vec::new(), timer: None }
    }

    fn push(&mut self, envelope: Envelope) {
        self.envelopes.push(envelope.with_id(action_id(
            &self.name,
            self.seq,
            self.envelopes.len(),
        )));
    }
}

/// Fixed widths make the ids sort as the actions were taken.
fn action_id(name: &str, seq: u64, index: usize) -> String {
    format!("{}{seq:012}-{index:06}", action_prefix(name))
}

pub(super) fn action_prefix(name: &str) -> String {
    format!("act-{:.8}-", Digest::of(name.as_bytes()))
}

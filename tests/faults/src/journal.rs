//! What each client was told, and what was done to the product, in the order of happening.

use std::sync::Mutex;

use serde::Serialize;

use crate::faults::Fault;
use crate::stage::lock;

/// One thing that happened. A text is never used for two messages.
#[derive(Clone, Debug, Serialize)]
pub(crate) enum Event {
    /// A client is about to try this message for the first time.
    Sending { from: String, to: String, text: String },
    /// A client was told that something is on disk.
    Receipt(Receipt),
    /// A client was refused, with this code.
    Refused(String),
    /// A reader is about to read its mailbox from the start.
    Opening { reader: String },
    /// A reader printed a message, with the start of its signer's fingerprint or the v0 token's id.
    Delivered { reader: String, from: String, text: String, signer: Option<String> },
    /// `ask` printed a verified answer.
    Answered { asker: String, answerer: String, question: String, answer: String },
    /// The fleet took a task. The reviewer rejects one that is not wanted.
    Task { id: String, seq: u64, wanted: bool },
    /// The fleet says that this task is done.
    Done(String),
    /// The fleet has merged all that it should.
    FleetAtRest,
    /// The person ran this command, as an alert asked.
    Helped(String),
    /// A fault took effect.
    Fault(Fault),
    /// The hub's clock had come this far, in microseconds, when it was set back.
    SetBack(i64),
    /// A process panicked, or died of a signal that nobody sent.
    Crashed(String),
    /// The product did not come back from the faults.
    Stuck(String),
    /// No more is sent. Every message with a receipt by now is given the time to arrive.
    Draining,
}

/// A bus's word that something is on disk.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Receipt {
    pub(crate) from: String,
    pub(crate) id: String,
    /// Its place in the log, if the door tells.
    pub(crate) seq: Option<u64>,
    /// Its text, if it is mail.
    pub(crate) text: Option<String>,
    /// Whether the bus said that an earlier try had stored it.
    pub(crate) repeated: bool,
}

#[derive(Default)]
pub(crate) struct Journal(Mutex<Vec<Event>>);

impl Journal {
    pub(crate) fn note(&self, event: Event) {
        lock(&self.0).push(event);
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.0).len()
    }

    /// Shows `visit` the events from `cursor` on, and moves the cursor past them.
    pub(crate) fn read(&self, cursor: &mut usize, visit: impl FnMut(&Event)) {
        let events = lock(&self.0);
        events[*cursor..].iter().for_each(visit);
        *cursor = events.len();
    }

    pub(crate) fn take(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.0))
    }
}

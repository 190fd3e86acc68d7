//! Which of the ledger's writes a verifier's or the operator's key stands behind.
//!
//! The ledger's own word on who asked is only a name, so this follows the signed requests.

use std::collections::VecDeque;

use hivebus_client::Participant;
use hivebus_client::participant::{Event, State};
use hivebus_contracts::case::{Promotion, Verification};
use hivebus_contracts::ledger::{Change, Reply};
use hivebus_contracts::role::VERIFIER;
use hivebus_protocol::Envelope;
use serde::{Deserialize, Serialize};

/// Signatures that are remembered. Forgetting one only has a work order wait for approval.
const KEPT: usize = 1024;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Signatures(VecDeque<(Signed, Act)>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Signed {
    /// The diagnosis in this entry.
    Diagnosis(u64),
    /// The promotion whose work order the ledger reports under this message id.
    Promotion(String),
    /// The change with this sender and message id.
    Change(String, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Act {
    /// The key stands behind the whole text.
    Wrote,
    /// It stands behind its own changes only.
    Edited,
}

impl Signatures {
    pub(crate) fn track<S: State>(
        participant: Participant<S>,
        signatures: fn(&mut S) -> &mut Self,
    ) -> Participant<S> {
        participant
            .on::<Verification>(move |state, Event { payload, signer, .. }, _| {
                if signer.holds(VERIFIER) {
                    signatures(state).note(Signed::Diagnosis(payload.diagnosis), Act::Wrote);
                }
            })
            .on::<Promotion>(move |state, Event { payload, signer, seq, .. }, _| {
                let signatures = signatures(state);
                let verified = signatures.find(&Signed::Diagnosis(payload.diagnosis)).is_some();
                if verified || signer.holds(VERIFIER) {
                    signatures.note(Signed::Promotion(Reply::id_for_promotion(seq)), Act::Wrote);
                }
            })
            .on::<Change>(move |state, Event { payload, envelope, signer, .. }, _| {
                let act = match payload {
                    Change::Create { .. } if signer.holds(VERIFIER) => Act::Wrote,
                    Change::Update(..) if signer.holds(VERIFIER) => Act::Edited,
                    // An import is a file that anyone may have written to.
                    _ => return,
                };
                let change = Signed::Change(envelope.from.clone(), envelope.message_id.clone());
                signatures(state).note(change, act);
            })
    }

    /// What such a key did to bring about the ledger's `reply`, if anything.
    pub(crate) fn behind(&self, reply: &Envelope) -> Option<Act> {
        self.find(&match reply.to.first() {
            Some(asker) => Signed::Change(asker.clone(), reply.reply_to.clone()),
            None => Signed::Promotion(reply.message_id.clone()),
        })
    }

    fn find(&self, wanted: &Signed) -> Option<Act> {
        self.0.iter().rev().find(|(signed, _)| signed == wanted).map(|(_, act)| *act)
    }

    fn note(&mut self, signed: Signed, act: Act) {
        self.0.push_back((signed, act));
        self.0.drain(..self.0.len().saturating_sub(KEPT));
    }
}

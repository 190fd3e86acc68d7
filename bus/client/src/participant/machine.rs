//! A participant's whole state, stepped one entry at a time with no I/O.

use std::collections::BTreeMap;

use hivebus_protocol::{
    Entry, Envelope, Filter, Origin, Payload, Registry, Time, Verified, control,
};
use serde::{Deserialize, Serialize};

use super::actions::Intended;
use super::{Actions, Event, Outcome, Participant, State};

/// A participant at one place in the log. Tests can step it directly, under virtual time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine<S> {
    /// The participant's own state.
    pub state: S,
    pub(super) name: String,
    pub(super) registry: Registry,
    pub(super) timer: Option<Tick>,
    /// Intents with no outcome yet, by key, each with its place in the log.
    pub(super) intents: BTreeMap<String, (u64, Intended)>,
}

/// A timer. It is appended to the log when it is due.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tick {
    pub(super) due: Time,
    /// The entry that set it, by which a tick that was overtaken is recognised.
    pub(super) set_by: u64,
}

impl Tick {
    /// The id of its message, by which a tick is logged only once.
    pub(super) fn id(self) -> String {
        format!("tick-{}", self.set_by)
    }
}

impl Payload for Tick {
    const TYPE: &'static str = "participant.tick";
}

const NOTES_TO_SELF: [&str; 3] = [Tick::TYPE, Intended::TYPE, Outcome::TYPE];

impl<S: State> Machine<S> {
    /// The participant called `name`, before the first entry.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Who owns which name and holds which role, at this place.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// When the timer is due, if it is set.
    pub fn timer(&self) -> Option<Time> {
        self.timer.map(|tick| tick.due)
    }

    /// Takes the next entry, and returns the envelopes that it leads to.
    ///
    /// The entry counts only if its signature holds and its signer was entitled to it at that
    /// place. The bus checked the same, but is not taken at its word.
    pub fn step(&mut self, participant: &Participant<S>, entry: &Entry) -> Vec<Envelope> {
        match entry.verify().ok().filter(|_| !entry.origin.is_keyless()) {
            Some(envelope) => {
                self.step_from(&entry.origin, participant, &envelope, entry.seq, entry.at)
            }
            None => Vec::new(),
        }
    }

    /// As [`step`](Self::step), for an entry of this bus's own whose signature has been checked already.
    pub fn step_verified(
        &mut self,
        participant: &Participant<S>,
        envelope: &Verified,
        seq: u64,
        at: Time,
    ) -> Vec<Envelope> {
        self.step_from(&Origin::Key(envelope.signer()), participant, envelope, seq, at)
    }

    fn step_from(
        &mut self,
        origin: &Origin,
        participant: &Participant<S>,
        envelope: &Verified,
        seq: u64,
        at: Time,
    ) -> Vec<Envelope> {
        let foreign = NOTES_TO_SELF.contains(&envelope.kind.as_str()) && envelope.from != self.name;
        if foreign || self.registry.advance_from(origin, envelope, seq).is_err() {
            return Vec::new();
        }
        let mut actions = Actions::new(&self.name, seq, at);
        match envelope.kind.as_str() {
            Tick::TYPE if self.timer.is_some() && envelope.payload().ok() == self.timer => {
                let now = self.timer.take().map_or(at, |tick| tick.due.max(at));
                participant
                    .timer
                    .iter()
                    .for_each(|handle| handle(&mut self.state, now, &mut actions));
            }
            Intended::TYPE => {
                let intent = envelope.payload().ok();
                self.intents
                    .extend(intent.map(|intent| (envelope.message_id.clone(), (seq, intent))));
            }
            Outcome::TYPE => {
                _ = envelope.payload().map(|Outcome { key, .. }| self.intents.remove(&key))
            }
            _ => {}
        }
        // A far name has no authority here, whatever its key was granted.
        let local = origin.site().is_none();
        for handler in participant.handlers.get(envelope.kind.as_str()).into_iter().flatten() {
            if handler.role.is_none_or(|role| local && self.registry.holds(envelope.signer(), role))
            {
                let signer =
                    local.then(|| self.registry.authority(&envelope.from, envelope.signer()));
                let signer = signer.unwrap_or_default();
                let event = Event { payload: (), envelope: envelope.clone(), signer, seq, at };
                (handler.handle)(&mut self.state, event, &mut actions);
            }
        }
        if let Some(due) = actions.timer {
            self.timer = due.map(|due| Tick { due, set_by: seq });
        }
        actions.envelopes
    }
}

impl<S> Participant<S> {
    /// Every type that a [`Machine`] needs to see.
    pub fn filter(&self) -> Filter {
        let control = match self.hears_guests {
            true => control::PUBLIC.into(),
            false => Vec::from_iter(control::without_guests()),
        };
        Filter::types(self.handlers.keys().chain(&control).chain(&NOTES_TO_SELF).copied())
    }
}

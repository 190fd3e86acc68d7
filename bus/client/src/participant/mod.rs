//! Participants: pure state machines that the log drives.
//!
//! A participant is some state and a handler for each payload type that it cares about. A handler
//! gets the state and one verified [`Event`], and asks for [`Actions`]. It does no I/O and reads
//! no clock, so the same log always gives the same state.
//!
//! The runner makes that durable. After any crash, every event is handled in log order, and each
//! action is carried out once:
//!
//! - Every action is an envelope whose id names the event that caused it, so the log itself
//!   records how far the participant has acted. Up to there, events are replayed without actions.
//! - The snapshot only saves replaying. It can be deleted at any time.
//! - A timer fires by appending a tick, so it too has a place in the log.
//! - Work on the outside world is first logged as an intent, then done by the function given to
//!   [`Participant::perform`], then logged as an [`Outcome`].
//!
//! ```no_run
#![doc = include_str!("../../examples/red_builds.rs")]
//! ```

mod actions;
mod machine;
mod reader;
mod runner;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::pin::Pin;

use hivebus_protocol::registry::Authority;
use hivebus_protocol::{Json, Payload, Time, Verified};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::actions::Actions;
pub use self::machine::Machine;
pub use self::view::View;

/// What a participant with state `S` does on each type of event.
pub struct Participant<S> {
    handlers: BTreeMap<&'static str, Vec<Handler<S>>>,
    timer: Option<Handle<S, Time>>,
    effects: BTreeMap<&'static str, Effect>,
    /// The types of which it must see every entry.
    needs: BTreeSet<&'static str>,
    hears_guests: bool,
    version: u32,
}

struct Handler<S> {
    role: Option<&'static str>,
    handle: Handle<S, Event<()>>,
}

type Handle<S, T> = Box<dyn Fn(&mut S, T, &mut Actions) + Send + Sync>;
type Effect = Box<dyn Fn(Intent<Json>) -> Performing + Send + Sync>;
type Performing = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;

/// A payload whose signer owned its name, and held the payload's role, at that place in the log.
#[derive(Clone, Debug)]
pub struct Event<P> {
    /// The payload.
    pub payload: P,
    /// The envelope that it came in.
    pub envelope: Verified,
    /// What stood behind its signer.
    pub signer: Authority,
    /// Its place in the log.
    pub seq: u64,
    /// The bus's time for it. This is the participant's "now".
    pub at: Time,
}

/// Work on the outside world that the log says is due.
#[derive(Clone, Debug)]
pub struct Intent<E> {
    /// What to do.
    pub effect: E,
    /// The same on every attempt. Give it to the outside system as an idempotency key.
    pub key: String,
    /// Whether an earlier run may have done it already, so that one should look first.
    pub recovered: bool,
}

/// How an intent ended. Subscribe to it like any payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The intent's key.
    pub key: String,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

impl Payload for Outcome {
    const TYPE: &'static str = "participant.outcome";
}

/// What a participant's state must be able to do.
pub trait State: Default + Serialize + DeserializeOwned + Send + 'static {}

impl<S: Default + Serialize + DeserializeOwned + Send + 'static> State for S {}

impl<S: State> Participant<S> {
    /// A participant that starts from `S::default()` and subscribes to nothing yet.
    pub fn new() -> Self {
        Self {
            handlers: BTreeMap::new(),
            timer: None,
            effects: BTreeMap::new(),
            needs: BTreeSet::new(),
            hears_guests: true,
            version: 0,
        }
    }

    /// Subscribes to the payload type `P`. A payload that does not decode is skipped.
    ///
    /// Several handlers for one type run in the order that they were added.
    #[must_use]
    pub fn on<P: Payload>(
        mut self,
        handler: impl Fn(&mut S, Event<P>, &mut Actions) + Send + Sync + 'static,
    ) -> Self {
        let handle = move |state: &mut S, event: Event<()>, actions: &mut Actions| {
            let Event { envelope, signer, seq, at, .. } = event;
            match envelope.payload() {
                Ok(payload) => {
                    handler(state, Event { payload, envelope, signer, seq, at }, actions)
                }
                Err(error) => tracing::warn!("skipped entry {seq}: {error}"),
            }
        };
        self.needs.extend(P::ROLE.map(|_| P::TYPE));
        self.handlers
            .entry(P::TYPE)
            .or_default()
            .push(Handler { role: P::ROLE, handle: Box::new(handle) });
        self
    }

    /// Refuses to run, rather than miss entries, without a grant to read all of these types.
    ///
    /// A type that has a [`Payload::ROLE`] is needed in this way already.
    #[must_use]
    pub fn needing(mut self, types: impl IntoIterator<Item = &'static str>) -> Self {
        self.needs.extend(types);
        self
    }

    /// Takes nothing from tasks' guests, which spares reading how each one came and went.
    #[must_use]
    pub fn ignoring_guests(mut self) -> Self {
        self.hears_guests = false;
        self
    }

    /// Handles the timer that [`Actions::wake_at`] sets.
    #[must_use]
    pub fn on_timer(
        mut self,
        handler: impl Fn(&mut S, Time, &mut Actions) + Send + Sync + 'static,
    ) -> Self {
        self.timer = Some(Box::new(handler));
        self
    }

    /// Carries out the effects of type `E` that [`Actions::intend`] asks for.
    ///
    /// A crash before the outcome is logged has it called again, with the same key.
    #[must_use]
    pub fn perform<E: Payload, F>(
        mut self,
        perform: impl Fn(Intent<E>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let effect = move |Intent { effect, key, recovered }: Intent<Json>| -> Performing {
            match effect.parse() {
                Ok(effect) => Box::pin(perform(Intent { effect, key, recovered })),
                Err(error) => Box::pin(std::future::ready(Err(error.to_string()))),
            }
        };
        self.effects.insert(E::TYPE, Box::new(effect));
        self
    }

    /// Voids snapshots that were saved under another version. Raise it when a handler changes.
    #[must_use]
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }
}

impl<S: State> Default for Participant<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for Participant<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Participant").field("types", &self.handlers.keys()).finish_non_exhaustive()
    }
}

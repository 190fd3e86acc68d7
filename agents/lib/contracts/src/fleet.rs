//! Whether the fleet may work.

use hivebus_client::Participant;
use hivebus_client::participant::State;
use hivebus_protocol::Payload;
use hivebus_protocol::control::{Charter, Reason};
use serde::{Deserialize, Serialize};

use crate::role;

/// Stops the fleet from taking up work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// Why, for whoever finds the fleet idle.
    pub reason: String,
}

impl Payload for Pause {
    const TYPE: &str = "fleet.pause";
    const ROLE: Option<&str> = Some(role::GOVERNOR);
}

/// Ends a pause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resume {}

impl Payload for Resume {
    const TYPE: &str = "fleet.resume";
    const ROLE: Option<&str> = Some(role::GOVERNOR);
}

/// Whether the fleet may work, as the log has it. Keep one in a participant's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    pause: Option<Pause>,
}

impl Fleet {
    /// The pause in force, if there is one.
    pub fn pause(&self) -> Option<&Pause> {
        self.pause.as_ref()
    }

    /// Has `participant` keep up the `Fleet` that `fleet` finds in its state.
    ///
    /// A restore pauses the fleet: the log no longer shows what was done after the backup, so
    /// somebody has to look before that work is done again.
    pub fn track<S: State>(
        participant: Participant<S>,
        fleet: fn(&mut S) -> &mut Self,
    ) -> Participant<S> {
        participant
            .on::<Pause>(move |state, event, _| fleet(state).pause = Some(event.payload))
            .on::<Resume>(move |state, _, _| fleet(state).pause = None)
            .on::<Charter>(move |state, event, _| {
                if event.payload.reason == Reason::Restored {
                    fleet(state).pause =
                        Some(Pause { reason: "the bus was restored from a backup".into() });
                }
            })
    }
}

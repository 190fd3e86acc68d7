//! The relay: it takes a change from a finished task or a request to the order to merge it.
//!
//! It holds no credential and touches no repository. Each event updates the board and the
//! [`Changes`], and then the relay does whatever the change that it concerns now lacks.

mod attention;
mod issues;
mod ledger;
mod requests;
mod reviews;
mod steer;
mod tasks;

use std::collections::BTreeMap;
use std::convert::Infallible;

use hivebus_board::Board;
use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::change::{Closed, Eligible, Landed, Proposed, Returned, Scan};
use hivebus_contracts::fleet::{Pause, Resume};
use hivebus_contracts::forge::{Aborted, Checks, Conflict, Failed, Intent, Observed, Published};
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::SetPolicy;
use hivebus_protocol::Payload;
use hivebus_rules::merge::{self, Changes};
use hivebus_screen::Screen;
use serde::{Deserialize, Serialize};

/// Raise it when a handler changes, so that snapshots are built again.
const VERSION: u32 = 1;

/// The relay's state.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Relay {
    board: Board,
    changes: Changes,
    /// What it has done about each change that `changes` still holds.
    dealings: BTreeMap<String, steer::Dealing>,
    /// What it has been told of each task that is under way.
    briefs: BTreeMap<String, tasks::Brief>,
    /// The requests that wait for the forge bridge.
    waiting: Vec<issues::Waiting>,
}

/// Runs the relay until the bus refuses it.
pub async fn run(client: &Client, _place: &Place) -> Result<Infallible, Error> {
    ledger::perform(Relay::participant(), client).run(client).await
}

impl Relay {
    /// The relay's decisions, without its effects on the ledger.
    pub fn participant() -> Participant<Self> {
        let version = VERSION << 20 | merge::VERSION << 10 | hivebus_board::VERSION;
        let p =
            Board::track(Participant::new().version(version), |relay: &mut Self| &mut relay.board);
        let p = issues::track(requests::track(tasks::track(Changes::track(p))));
        let on_one = [
            steering::<Proposed>,
            steering::<Scan>,
            steering::<Eligible>,
            steering::<Published>,
            steering::<Observed>,
            steering::<Checks>,
            steering::<Conflict>,
            steering::<Failed>,
            steering::<Returned>,
            steering::<Intent>,
            steering::<Aborted>,
            steering::<Landed>,
            steering::<Closed>,
        ];
        let on_all = [steering_all::<SetPolicy>, steering_all::<Pause>, steering_all::<Resume>];
        let p = p.on::<Proposed>(|relay, event, _| relay.note_proposed(&event.payload.subject));
        let p = on_one.into_iter().fold(p, |p, add| add(p));
        on_all.into_iter().fold(p, |p, add| add(p))
    }

    /// The changes, as the relay sees them.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }
}

impl AsMut<Changes> for Relay {
    fn as_mut(&mut self) -> &mut Changes {
        &mut self.changes
    }
}

fn steering<P: Payload>(participant: Participant<Relay>) -> Participant<Relay> {
    participant.on::<P>(|relay, event, actions| relay.steer(&event.envelope.thread_id, actions))
}

fn steering_all<P: Payload>(participant: Participant<Relay>) -> Participant<Relay> {
    participant.on::<P>(|relay, _, actions| {
        let open: Vec<String> = relay.changes.open().map(|change| change.id().into()).collect();
        open.iter().for_each(|id| relay.steer(id, actions));
    })
}

/// Others' text without its secrets, and within `bytes`.
fn clean(text: &str, bytes: usize) -> String {
    let text = Screen::default().redact(text);
    text[..text.floor_char_boundary(bytes)].trim().into()
}

/// The same for a title.
fn clean_title(text: &str) -> String {
    let line = clean(text, usize::MAX).replace(char::is_control, " ");
    line.chars().take(hivebus_contracts::request::TITLE_LETTERS).collect()
}

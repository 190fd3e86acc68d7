//! What the log says of proposed changes, and whether one may merge.
//!
//! [`Changes`] is the fold that the relay, the forge bridge, `pr show` and `evidence verify` all
//! run, and [`gate`] is the one decision that they all take.

mod change;
mod gate;
mod requests;
mod review;
mod statements;
mod text;

use std::collections::{BTreeMap, VecDeque};

use hivebus_client::Participant;
use hivebus_client::participant::State;
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::forge::Errand;
use hivebus_contracts::request::Outcome;
use serde::{Deserialize, Serialize};

pub use self::change::{Change, End, Round, Stated, Tested, party};
pub use self::gate::{Finding, Gate, Judgement, Standing, gate};
pub use self::requests::{may_write, mode_of};
pub use self::review::{REVIEW_TASKS, Reviews, review_task};
pub use self::text::{check_body, check_title, findings};

/// Raise it when the fold changes, so that snapshots are built again.
pub const VERSION: u32 = 1;

/// The label of the snapshot of [`Changes::participant`], which one reader may pass to another.
pub const VIEW: &str = "changes";

/// Finished changes that are kept, for `pr list` and for late requests. The log has the rest.
const FINISHED_KEPT: usize = 100;

/// Every open change, the last finished ones, and the policy and pauses that they are judged under.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    fleet: Fleet,
    open: BTreeMap<String, Change>,
    finished: VecDeque<Change>,
    errands: BTreeMap<u64, Stated<Errand>>,
    /// The pull request of each change that was asked for and is yet to be proposed.
    pulls: BTreeMap<String, u64>,
    /// The name of the guest in each attempt's thread that is open.
    guests: BTreeMap<String, String>,
    #[serde(skip)]
    objection: Option<Objection>,
}

/// Why a request took no effect.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Objection {
    /// Whether it was refused or came too late.
    pub outcome: Outcome,
    /// The cause and the next step.
    pub text: String,
}

impl Changes {
    /// A participant that only keeps this state, for a view.
    pub fn participant() -> Participant<Self> {
        Self::track(Participant::new()).version(VERSION)
    }

    /// Has `participant` keep up the `Changes` in its state. Handlers added later see them updated.
    pub fn track<S: State + AsMut<Self>>(participant: Participant<S>) -> Participant<S> {
        let participant = Fleet::track(participant, |state| &mut state.as_mut().fleet);
        requests::track(statements::track(participant))
    }

    /// The policy and the pauses.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// A change that is open, or among the last finished.
    pub fn get(&self, id: &str) -> Option<&Change> {
        self.open.get(id).or_else(|| self.finished.iter().find(|change| change.id() == id))
    }

    /// The changes that have neither landed nor been closed, and those whose intent still stands.
    pub fn open(&self) -> impl Iterator<Item = &Change> {
        self.open.values()
    }

    /// The last finished changes, the newest first.
    pub fn finished(&self) -> impl Iterator<Item = &Change> {
        self.finished.iter().rev()
    }

    /// The errands that the bridge has yet to do, the oldest first.
    pub fn errands(&self) -> impl Iterator<Item = &Stated<Errand>> {
        self.errands.values()
    }

    /// Runs the [`gate`] on a change as things stand.
    pub fn judge(&self, change: &Change) -> Judgement {
        gate(&self.fleet, change)
    }

    /// How far a change is, in a word.
    pub fn state_of(&self, change: &Change) -> &'static str {
        let is_refused = || self.judge(change).unmet().any(|it| it.state == Standing::Refused);
        match change.end.as_deref() {
            Some(End::Landed(_)) => "landed",
            _ if change.is_merging() => "merging",
            Some(End::Closed(_)) => "closed",
            None if change.round.returned.is_some() => "returned",
            None if is_refused() => "blocked",
            None => "open",
        }
    }

    /// Whether the bridge should log its intent: the merge is ordered, not under way, and may go ahead.
    pub fn is_due(&self, change: &Change) -> bool {
        change.round.land.is_some() && change.intent.is_none() && self.judge(change).passes()
    }

    /// Why the `pr.*` request that was folded last took no effect, if it took none.
    pub fn objection(&self) -> Option<&Objection> {
        self.objection.as_ref()
    }

    /// The task that the guest called `name` works on.
    pub fn task_of(&self, name: &str) -> Option<&str> {
        let (thread, _) = self.guests.iter().find(|(_, guest)| *guest == name)?;
        Some(thread.split_once('.')?.0)
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Change> {
        self.open.get_mut(id).or_else(|| self.finished.iter_mut().find(|change| change.id() == id))
    }

    /// Files a change under the finished ones, if it has ended and no merge is under way.
    fn retire(&mut self, id: &str) {
        if self.open.get(id).is_some_and(|change| change.end.is_some() && !change.is_merging()) {
            self.finished.extend(self.open.remove(id));
            self.finished.drain(..self.finished.len().saturating_sub(FINISHED_KEPT));
        }
    }
}

impl AsMut<Self> for Changes {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Objection {
    /// A refusal.
    pub fn refused(text: impl Into<String>) -> Self {
        Self { outcome: Outcome::Refused, text: text.into() }
    }
}

/// Refuses unless the condition holds.
fn require<T: Into<String>>(holds: bool, text: impl FnOnce() -> T) -> Result<(), Objection> {
    if holds { Ok(()) } else { Err(Objection::refused(text())) }
}

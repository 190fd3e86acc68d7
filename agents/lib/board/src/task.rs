//! One task, and how its attempts move it on.

use std::fmt;

use hivebus_contracts::change::Returned;
use hivebus_contracts::commits::Commits;
use hivebus_contracts::is_default;
use hivebus_contracts::policy::{Governor, Mode};
use hivebus_contracts::work::{Add, Ending, Origin, Spend};
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

use crate::{Attempt, Live, Said};

/// Bytes of JSON in a task. Its assignment must hold it, the feedback and the decisions.
pub const TASK_BYTES: usize = 256 << 10;

/// Letters in a direction that a person gives a task.
pub const DECISION_LETTERS: usize = 4000;

/// Interruptions after which a task is taken to be their cause. Restarts alone seldom come near.
const INTERRUPTIONS: u32 = 20;

/// A piece of work. Its id is its thread's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Its id.
    pub id: String,
    /// Its repository.
    pub repo: String,
    /// The first line of its text.
    pub title: String,
    /// The name that signed it.
    pub from: String,
    /// When.
    pub added: Time,
    /// The entry that holds all of it.
    pub entry: Said<Add>,
    /// The one agent that may take it.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Where it came from.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// How far it is.
    #[serde(skip_serializing_if = "is_default")]
    pub stage: Stage,
    /// What brought it to that stage, for people.
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
    /// When its cooldown ends. It queues from then, behind whatever came meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub cools_until: Option<Time>,
    /// Its latest attempts, the oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Vec<Attempt>,
    /// What all its attempts spent.
    #[serde(skip_serializing_if = "is_default")]
    pub spend: Spend,
    /// What it has committed.
    #[serde(skip_serializing_if = "is_default")]
    pub commits: Option<Commits>,
    /// The directions that people gave.
    #[serde(skip_serializing_if = "is_default")]
    pub decisions: Vec<String>,
    /// Why its change last came back, until a new head is proposed.
    #[serde(skip_serializing_if = "is_default")]
    pub comeback: Option<Comeback>,
    /// Failed attempts since it last succeeded or a person released it.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// Heads that came back since a person last released it.
    #[serde(skip_serializing_if = "is_default")]
    pub returns: u32,
    /// Attempts that were lost or restarted, since either.
    #[serde(skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// When it last had an event of its own after being added.
    #[serde(skip_serializing_if = "is_default")]
    pub touched: Option<Time>,
}

/// How far a task is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// An agent has it.
    Running,
    /// It went wrong, and a person must decide how it goes on.
    Parked,
    /// It needs a person's approval before it starts.
    Held,
    /// Its change waits to be merged.
    Proposed,
    /// It waits for an agent.
    #[default]
    Queued,
    /// Its change landed, or it had none to propose.
    Done,
    /// Its change was given up, or it could never run.
    Closed,
    /// It was called off.
    Cancelled,
}

/// A head that the relay sent back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comeback {
    /// The commit.
    pub head: String,
    /// The entry, in the change's thread, that holds the feedback.
    pub entry: Said<Returned>,
}

impl Stage {
    /// Whether nothing more will happen unless a person retries it.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Closed | Self::Cancelled)
    }

    /// Whether `hivebus approve` or `hivebus decide` releases it.
    pub fn needs_person(self) -> bool {
        matches!(self, Self::Held | Self::Parked)
    }
}

impl Task {
    /// The attempt that is under way. A task that was called off has one until its worker stops.
    pub fn live(&self) -> Option<(&Attempt, &Live)> {
        self.attempts.last().and_then(|attempt| Some((attempt, attempt.live.as_ref()?)))
    }

    /// The number that its next attempt gets.
    pub fn next_attempt(&self) -> u32 {
        self.attempts.last().map_or(1, |attempt| attempt.number + 1)
    }

    /// Whether it is the review of a change.
    pub fn is_review(&self) -> bool {
        matches!(self.origin, Origin::Review { .. })
    }

    /// Whether `hivebus task retry` would do anything at `now`.
    pub fn can_retry(&self, now: Time) -> bool {
        let cooling = self.stage == Stage::Queued && self.cools_until.is_some_and(|end| now < end);
        // One that was closed with no attempt is too large to give out.
        let closed = self.stage == Stage::Closed && !self.attempts.is_empty();
        cooling || closed || matches!(self.stage, Stage::Parked | Stage::Cancelled)
    }

    pub(crate) fn live_mut(&mut self) -> Option<&mut Live> {
        self.attempts.last_mut()?.live.as_mut()
    }

    pub(crate) fn enter(&mut self, stage: Stage, note: impl Into<String>) {
        (self.stage, self.note, self.cools_until) = (stage, note.into(), None);
    }

    /// A person has looked, so the breaker starts again.
    pub(crate) fn release(&mut self) {
        (self.failures, self.returns, self.interruptions) = (0, 0, 0);
        self.enter(Stage::Queued, "");
    }

    /// Moves on from an attempt that has ended.
    pub(crate) fn after(&mut self, outcome: Outcome, rules: &Governor) {
        let Outcome { ending, mode, summary, excused, at } = outcome;
        match ending {
            Ending::Done => self.succeed(mode, at, rules),
            Ending::Failed | Ending::Ceiling => self.fail(summary, at, rules),
            Ending::Blocked => self.enter(Stage::Parked, format!("it was blocked: {summary}")),
            Ending::NeedsSignIn => self.enter(Stage::Queued, summary),
            Ending::Halted | Ending::Lost => {
                self.interruptions += u32::from(!excused);
                if self.interruptions < INTERRUPTIONS {
                    return self.enter(Stage::Queued, summary);
                }
                let note = format!("it was interrupted {INTERRUPTIONS} times, last: {summary}");
                self.enter(Stage::Parked, note);
            }
        }
    }

    /// Its change came back.
    pub(crate) fn send_back(&mut self, reason: &str, rules: &Governor) {
        self.returns += 1;
        match self.returns {
            heads if heads >= rules.breaker => {
                let times = counted(heads, "time");
                self.enter(Stage::Parked, format!("its change came back {times}, last: {reason}"));
            }
            _ => self.enter(Stage::Queued, format!("its change came back: {reason}")),
        }
    }

    fn succeed(&mut self, mode: Mode, at: Time, rules: &Governor) {
        let head = self.commits.as_ref().map(|commits| &commits.head);
        // The relay returns a head only once, so this one would wait for ever.
        if self.comeback.as_ref().is_some_and(|comeback| Some(&comeback.head) == head) {
            return self.fail("its change came back, and no new commit was made", at, rules);
        }
        let proposes = head.is_some() && mode >= Mode::Prs && !self.is_review();
        (self.failures, self.interruptions, self.comeback) = (0, 0, None);
        match (proposes, head) {
            (true, _) => self.enter(Stage::Proposed, ""),
            (_, None) => self.enter(Stage::Done, ""),
            _ => self.enter(Stage::Done, format!("in {mode} mode, its commits are not proposed")),
        }
    }

    fn fail(&mut self, summary: &str, at: Time, rules: &Governor) {
        self.failures += 1;
        if self.failures >= rules.breaker {
            let times = counted(self.failures, "time");
            return self.enter(Stage::Parked, format!("it failed {times}, last: {summary}"));
        }
        self.enter(Stage::Queued, summary);
        self.cools_until = Some(at + rules.cooldown.0);
    }
}

/// How an attempt ended, as far as its task cares.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub(crate) ending: Ending,
    pub(crate) mode: Mode,
    pub(crate) summary: &'a str,
    /// Whether a halt was no fault of the task.
    pub(crate) excused: bool,
    pub(crate) at: Time,
}

pub(crate) fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

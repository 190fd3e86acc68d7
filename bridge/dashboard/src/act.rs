//! What people can do. Each deed becomes one signed envelope that names the person.

use axum::http::StatusCode;
use hivebus_board::{DECISION_LETTERS, Stage};
use hivebus_client::{Client, now};
use hivebus_contracts::alert::Clear;
use hivebus_contracts::change::Subject;
use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::{request, tool, work};
use hivebus_protocol::{Digest, Envelope, fresh_id};
use hivebus_rules::merge::Change;
use serde::{Deserialize, Serialize};

use crate::desk::{Desk, State};
use crate::passes::{Pass, Rank};

const MOVED_ON: &str = "the task has moved on since it was shown";

/// A button. It carries exactly what the person was shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Deed {
    AddTask(String),
    /// A task, and the number of the attempt that it would have next.
    Decide(String, u32),
    Retry(String),
    Cancel(String),
    /// Retries a task whose change was closed.
    Reopen(String),
    /// Cancels a task whose change is open, which closes that.
    Withdraw(String),
    Approve(Subject),
    Lift(Subject),
    /// A change, and the entries of its holds.
    Release(Subject, Vec<u64>),
    Hold(String),
    Close(Subject),
    Allow(String, Digest),
    Deny(String, Digest),
    Pause(Scope),
    /// What to resume, and the reason of its pause if it has one.
    Resume(Scope, Option<String>),
    Dismiss(String),
}

/// Why nothing was done.
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

pub(crate) fn holds(change: &Change) -> Vec<u64> {
    change.holds.iter().map(|hold| hold.seq).collect()
}

impl Deed {
    pub(crate) fn resume(pause: &Pause) -> Self {
        Self::Resume(pause.scope.clone(), Some(pause.reason.clone()))
    }

    /// The lowest rank that may do it.
    pub(crate) fn rank(&self) -> Rank {
        match self {
            Self::Lift(_) | Self::Resume(..) => Rank::Owner,
            Self::Approve(_)
            | Self::Release(..)
            | Self::Close(_)
            | Self::Allow(..)
            | Self::Reopen(_)
            | Self::Withdraw(_) => Rank::Merger,
            Self::AddTask(_)
            | Self::Decide(..)
            | Self::Retry(_)
            | Self::Cancel(_)
            | Self::Hold(_)
            | Self::Deny(..)
            | Self::Pause(_)
            | Self::Dismiss(_) => Rank::ReadWrite,
        }
    }

    /// Its button's words, and what they become once it is done.
    pub(crate) fn words(&self) -> (&'static str, &'static str) {
        match self {
            Self::AddTask(_) => ("Add task", "The task is queued."),
            Self::Decide(..) => ("Let it go on", "The task may go on."),
            Self::Retry(_) | Self::Reopen(_) => ("Retry", "The task is queued again."),
            Self::Cancel(_) | Self::Withdraw(_) => ("Cancel task", "The task is cancelled."),
            Self::Approve(_) => ("Approve", "Approved. It merges once every gate passes."),
            Self::Lift(_) => ("Accept the findings", "The flag is lifted for this commit."),
            Self::Release(..) => ("Release the hold", "The hold is released."),
            Self::Hold(_) => ("Hold", "The change is held."),
            Self::Close(_) => ("Close", "The change is being closed."),
            Self::Allow(..) => ("Allow once", "The call goes ahead."),
            Self::Deny(..) => ("Deny", "The call is refused."),
            Self::Pause(Scope::Everything) => ("Pause everything", "The fleet is paused."),
            Self::Pause(_) => ("Pause", "Paused."),
            Self::Resume(..) => ("Resume", "Resumed."),
            Self::Dismiss(_) => ("Dismiss", "The alert is dismissed."),
        }
    }

    /// What it is done to, whichever version of that was shown.
    pub(crate) fn object(&self) -> String {
        match self {
            Self::Approve(it) | Self::Lift(it) | Self::Release(it, _) | Self::Close(it) => {
                it.change.clone()
            }
            Self::Pause(scope) | Self::Resume(scope, _) => scope.to_string(),
            Self::AddTask(id)
            | Self::Decide(id, _)
            | Self::Retry(id)
            | Self::Cancel(id)
            | Self::Reopen(id)
            | Self::Withdraw(id)
            | Self::Hold(id)
            | Self::Allow(id, _)
            | Self::Deny(id, _)
            | Self::Dismiss(id) => id.clone(),
        }
    }

    /// Does it in the person's name, with the `text` that they typed.
    pub(crate) async fn perform(
        &self,
        desk: &Desk,
        pass: &Pass,
        text: &str,
    ) -> Result<(), Refusal> {
        if pass.rank < self.rank() {
            let why = format!("this takes the role {}, and yours is {}", self.rank(), pass.rank);
            return Err(Refusal(StatusCode::FORBIDDEN, why));
        }
        let envelope = {
            let view = desk.current().await?;
            self.check(view.state(), text)
                .map_err(|why| Refusal(StatusCode::CONFLICT, why.into()))?;
            self.envelope(&desk.client, view.state(), pass, text)
        };
        let (thread, is_request) = (envelope.thread_id.clone(), envelope.kind.starts_with("pr."));
        let seq = desk.client.send(envelope).await?.seq;
        if !is_request {
            return Ok(());
        }
        let unanswered = "it is logged, but no relay has answered; `hivebus up` starts one";
        match hivebus_evidence::answer(&desk.client, &thread, seq).await? {
            Some(answer) if matches!(answer.outcome, request::Outcome::Done) => Ok(()),
            Some(answer) => Err(Refusal(StatusCode::CONFLICT, answer.text)),
            None => Err(Refusal(StatusCode::ACCEPTED, unanswered.into())),
        }
    }

    /// The relay judges what is asked of a change. Nobody answers the rest, so it is judged here.
    fn check(
        &self,
        State { board, asks, changes, .. }: &State,
        text: &str,
    ) -> Result<(), &'static str> {
        let (task, merges) = (|id: &str| board.tasks().get(id), self.rank() >= Rank::Merger);
        let (holds, otherwise) = match self {
            Self::AddTask(_) if text.is_empty() => (false, "say what the task is"),
            Self::AddTask(repo) => {
                (board.policy().repos.contains_key(repo), "that repository is gone")
            }
            _ if text.chars().count() > DECISION_LETTERS => {
                (false, "that text is too long; shorten it")
            }
            Self::Decide(id, next) => (
                task(id).is_some_and(|it| it.stage.needs_person() && it.next_attempt() == *next),
                MOVED_ON,
            ),
            Self::Retry(id) | Self::Reopen(id) => (
                task(id)
                    .is_some_and(|it| it.can_retry(now()) && (it.stage != Stage::Closed || merges)),
                MOVED_ON,
            ),
            Self::Cancel(id) | Self::Withdraw(id) => (
                task(id).is_some_and(|it| {
                    !it.stage.has_ended() && (it.stage != Stage::Proposed || merges)
                }),
                MOVED_ON,
            ),
            Self::Release(subject, seen) => (
                changes.get(&subject.change).is_some_and(|it| self::holds(it) == *seen),
                "its holds have changed since they were shown",
            ),
            Self::Close(subject) => (
                changes.get(&subject.change).is_some_and(|it| it.subject() == subject),
                "the change has moved on since it was shown",
            ),
            Self::Resume(scope, reason) => {
                let pause = board.fleet().pauses().iter().find(|pause| pause.scope == *scope);
                (
                    pause.map(|it| &it.reason) == reason.as_ref(),
                    "that is not the pause that was shown",
                )
            }
            Self::Allow(id, digest) | Self::Deny(id, digest) => (
                asks.pending(now()).any(|open| (&open.ask.id, open.ask.digest) == (id, *digest)),
                "that call no longer waits",
            ),
            _ => (true, ""),
        };
        holds.then_some(()).ok_or(otherwise)
    }

    fn envelope(&self, client: &Client, state: &State, pass: &Pass, text: &str) -> Envelope {
        let (by, typed) =
            (Some(pass.person.clone()), Some(text.to_owned()).filter(|it| !it.is_empty()));
        let reason = typed.clone().unwrap_or_else(|| format!("by {}", pass.person));
        let envelope = match self.clone() {
            Self::AddTask(repo) => {
                let add = work::Add { repo, text: text.into(), by, ..work::Add::default() };
                return client.envelope(&add).in_thread(work::id(&fresh_id(now())));
            }
            Self::Allow(id, digest) | Self::Deny(id, digest) => {
                let open = state.asks.pending(now()).find(|open| open.ask.id == id);
                let thread = open.map_or_else(|| id.clone(), |open| open.ask.thread());
                let allow = matches!(self, Self::Allow(..));
                let decide = tool::Decide { id, digest, allow, reason: typed, by };
                return client.envelope(&decide).in_thread(thread);
            }
            Self::Pause(scope) => return client.envelope(&Pause { reason, scope, by }),
            Self::Resume(scope, _) => return client.envelope(&Resume { scope, by }),
            Self::Dismiss(key) => return client.envelope(&Dismissal { clear: Clear { key }, by }),
            Self::Decide(..) => client.envelope(&work::Decide { text: typed, by }),
            Self::Retry(_) | Self::Reopen(_) => client.envelope(&work::Retry { by }),
            Self::Cancel(_) | Self::Withdraw(_) => client.envelope(&work::Cancel { by }),
            Self::Approve(subject) => client.envelope(&request::Approve { subject, by }),
            Self::Lift(subject) => client.envelope(&request::Lift { subject, by }),
            Self::Release(subject, _) => client.envelope(&request::Release { subject, by }),
            Self::Hold(_) => client.envelope(&request::Hold { reason, by }),
            Self::Close(Subject { head, .. }) => {
                client.envelope(&request::Close { reason: format!("{reason}, at {head}"), by })
            }
        };
        envelope.in_thread(self.object())
    }
}

/// A [`Clear`] that also names the person, which participants' own do not.
#[derive(Serialize, Deserialize)]
struct Dismissal {
    #[serde(flatten)]
    clear: Clear,
    by: Option<String>,
}

impl hivebus_protocol::Payload for Dismissal {
    const TYPE: &str = Clear::TYPE;
}

impl From<hivebus_client::Error> for Refusal {
    fn from(error: hivebus_client::Error) -> Self {
        let status = match error {
            hivebus_client::Error::Unreachable(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error.to_string())
    }
}

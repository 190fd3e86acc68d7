//! Tasks, and the queues in which they wait for a worker.

use hivebus_contracts::case::{Action, Actor};
use hivebus_protocol::{Code, Digest, Envelope, Refusal};
use serde::{Deserialize, Serialize};

use super::rows::{at, key};
use super::{Desk, Lease, Outcome};
use crate::{Case, Record, kind, limit, status, valid};

/// A `task.request`, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its message.
    pub message_id: String,
    /// Its thread.
    pub thread_id: String,
    /// Its entry.
    pub seq: u64,
    /// Who asked for it.
    pub author: Actor,
    /// The workers that it is for.
    pub to: Vec<String>,
    /// The capability that it is for, if it names no workers. With neither it is for anyone.
    pub capability: String,
    /// How far it has got.
    pub state: TaskState,
    /// The id of its latest lease.
    pub lease: Option<String>,
    /// How many of its leases expired.
    pub lapses: u32,
}

/// How far a task has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for a worker.
    Queued,
    /// A worker has it.
    Leased,
    /// Its lease ran out, and it waits for a worker again.
    Expired,
    /// It has its final result.
    Completed,
    /// It was called off, or its thread has ended.
    Cancelled,
    /// Too many of its leases ran out.
    Abandoned,
}

/// What a poll finds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    /// The worker holds this lease.
    Busy(Lease),
    /// The oldest task that it could claim.
    Available(Task),
    /// There is nothing for it.
    Idle,
}

impl Desk<'_> {
    /// The task in this message.
    pub fn task(&self, message_id: &str) -> Outcome<Task> {
        let task = self.get(key("task", [message_id]))?;
        if task.is_none() {
            self.find::<serde::de::IgnoredAny>("message", message_id)?;
        }
        let other = || format!("the message {message_id:?} is no {}", kind::TASK);
        Ok(task.ok_or_else(|| Code::Invalid.because(other()))?)
    }

    /// Finds work for `by`, which says that it has these capabilities. It reserves nothing.
    pub fn poll(&mut self, by: &Actor, declared: &[String]) -> Outcome<Offer> {
        valid::at_most("capabilities", declared.len(), limit::CAPABILITIES)?;
        if let Some(lease) = self.lease_of(by)? {
            return Ok(Offer::Busy(lease));
        }
        self.sweep()?;
        let mut queues = vec![key("queue", ["to", &by.name]), key("queue", ["capability", ""])];
        for capability in declared.iter().map(|capability| capability.trim()) {
            if self.may_use(&by.name, capability)? {
                queues.push(key("queue", ["capability", capability]));
            }
        }
        let learned = self.capabilities(&by.name)?.into_iter();
        let learned = learned.filter(|learned| learned.approved_at.is_some() && !learned.decayed);
        queues.extend(learned.map(|learned| key("queue", ["capability", &learned.capability_id])));
        let mut heads: Vec<(u64, String)> = Vec::new();
        for queue in queues {
            heads.extend(self.first(&queue, 1)?);
        }
        let oldest = heads.into_iter().min();
        oldest.map_or(Ok(Offer::Idle), |(_, task)| self.task(&task).map(Offer::Available))
    }

    /// The thread's oldest `limit` tasks that are not over.
    pub fn unfinished_tasks(&self, thread: &str, limit: usize) -> Outcome<Vec<String>> {
        let tasks = self.first::<(u64, String)>(&key("unfinished", [thread]), limit)?;
        Ok(tasks.into_iter().map(|(_, id)| id).collect())
    }

    /// The task that was made for the request with this digest.
    pub fn dispatched(&self, request: Digest) -> Outcome<Option<Task>> {
        let id = self.get::<String>(key("dispatch", [&request.to_string()]))?;
        id.map(|id| self.task(&id)).transpose()
    }

    /// Notes which task was made for a request that has no ids of its own to be known again by.
    pub fn note_dispatched(&mut self, request: Digest, message_id: &str) {
        self.put(key("dispatch", [&request.to_string()]), message_id);
    }

    pub(super) fn index_task(&mut self, record: &Record, envelope: &Envelope) -> Outcome<()> {
        let closed = status::is_closed(self.case(&record.thread)?.thread.status);
        self.put_task(&Task {
            message_id: envelope.message_id.clone(),
            thread_id: record.thread.clone(),
            seq: record.seq,
            author: record.by.clone(),
            to: envelope.recipients().to_vec(),
            capability: envelope.capability.trim().into(),
            state: if closed { TaskState::Cancelled } else { TaskState::Queued },
            lease: None,
            lapses: 0,
        });
        Ok(())
    }

    /// Stores a task, and puts it in its queues or takes it out of them.
    pub(super) fn put_task(&mut self, task: &Task) {
        let queues = match task.to.is_empty() {
            true => vec![key("queue", ["capability", &task.capability])],
            false => task.to.iter().map(|name| key("queue", ["to", name])).collect(),
        };
        let waits = matches!(task.state, TaskState::Queued | TaskState::Expired);
        let unfinished = (key("unfinished", [&task.thread_id]), !task.state.is_over());
        for (range, within) in queues.into_iter().map(|queue| (queue, waits)).chain([unfinished]) {
            match within {
                true => self.put(at(&range, task.seq), &(task.seq, &task.message_id)),
                false => self.remove(at(&range, task.seq)),
            }
        }
        self.put(key("task", [&task.message_id]), task);
    }

    pub(super) fn check_match(&self, task: &Task, worker: &str) -> Outcome<()> {
        let Task { to, capability, .. } = task;
        Code::Forbidden.unless(to.is_empty() || to.iter().any(|name| name == worker), || {
            format!("the task is for {}, and not for {worker}", to.join(", "))
        })?;
        Ok(Code::Forbidden.unless(!to.is_empty() || self.may_use(worker, capability)?, || {
            format!("the operator has approved workers for {capability}, and {worker} is not one")
        })?)
    }

    pub(super) fn check_may_cancel(&self, by: &Actor, case: &Case, id: &str) -> Outcome<()> {
        let Some(task) = self.task_in(&case.thread.thread_id, id)? else { return Ok(()) };
        Ok(Code::Forbidden.unless(
            by.operator || by.is(&task.author) || by.is(&case.opened_by),
            || "only the task's author, the thread's opener or the operator may cancel it",
        )?)
    }

    pub(super) fn cancel_tasks_in(&mut self, thread: &str) -> Outcome<()> {
        self.unfinished_tasks(thread, usize::MAX)?
            .iter()
            .try_for_each(|id| self.cancel_task(thread, id))
    }

    pub(super) fn cancel_task(&mut self, thread: &str, id: &str) -> Outcome<()> {
        match self.task_in(thread, id)? {
            Some(Task { state: TaskState::Leased, lease: Some(lease), .. }) => {
                self.end(&self.lease(&lease)?, Action::Cancelled)?
            }
            Some(task) if !task.state.is_over() => {
                self.put_task(&Task { state: TaskState::Cancelled, ..task })
            }
            _ => {}
        }
        Ok(())
    }

    fn task_in(&self, thread: &str, id: &str) -> Outcome<Option<Task>> {
        Ok(self.get::<Task>(key("task", [id]))?.filter(|task| task.thread_id == thread))
    }
}

impl TaskState {
    /// Whether nobody can work on the task any more.
    pub fn is_over(self) -> bool {
        self.check_open().is_err()
    }

    pub(super) fn check_open(self) -> Result<(), Refusal> {
        Err(Code::Conflict.because(match self {
            Self::Queued | Self::Leased | Self::Expired => return Ok(()),
            Self::Completed => "the task is already completed",
            Self::Cancelled => "the task was cancelled",
            Self::Abandoned => "too many of the task's leases have expired; post it anew",
        }))
    }
}

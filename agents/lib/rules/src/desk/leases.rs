//! Leases on tasks. Each is also one of the bus's own, whose generation fences late writes.

use std::time::Duration;

use hivebus_contracts::case::{Action, Actor, Held, LeaseReceipt, Proof, Release, Renewal};
use hivebus_contracts::is_default;
use hivebus_protocol::work::{self, Fence};
use hivebus_protocol::{Code, Envelope, Refusal, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::messages::Known;
use super::rows::{at, key};
use super::{Desk, Outcome, TaskState};
use crate::{kind, limit, valid};

/// Leases that one request expires in passing. The rest wait for the next.
const SWEEP: usize = 256;

/// One worker's hold on one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Lease {
    /// The id of the message that claimed it.
    pub lease_id: String,
    /// The task's thread.
    pub thread_id: String,
    /// The task.
    pub task_message_id: String,
    /// The same as its id.
    pub accepted_message_id: String,
    /// Its holder.
    pub worker_id: String,
    /// When it began.
    #[schemars(with = "String")]
    pub claimed_at: Time,
    /// When it ends, unless it is renewed.
    #[schemars(with = "String")]
    pub leased_until: Time,
    /// Whether it is held.
    pub status: LeaseStatus,
    /// The message that completed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_message_id: String,
    /// When that was.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub completed_at: Option<Time>,
    /// The entry that granted it. A later lease on the task has a greater one.
    pub generation: u64,
}

/// Whether a lease is held, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LeaseStatus {
    /// It is held until its end.
    Active,
    /// The task has its final result.
    Completed,
    /// Its time ran out.
    Expired,
    /// Its holder gave the task back.
    Released,
    /// The task was called off.
    Cancelled,
}

impl Desk<'_> {
    /// The lease with this id.
    pub fn lease(&self, lease_id: &str) -> Outcome<Lease> {
        self.find("lease", lease_id)
    }

    /// The lease that the worker `by` holds. A worker's id is closed to other workers' tokens.
    pub(super) fn lease_of(&self, by: &Actor) -> Outcome<Option<Lease>> {
        valid::id("worker_id", &by.name)?;
        let Some(id) = self.get::<String>(key("worker", [&by.name]))? else { return Ok(None) };
        let last = self.lease(&id)?;
        if !by.has_key() && self.now < last.leased_until + limit::WORKER_ID {
            self.check_holder(by, &last)?;
        }
        Ok(self.is_live(&last)?.then_some(last))
    }

    /// The lease, if `by` holds it now.
    pub fn held(&self, by: &Actor, held: &Held) -> Outcome<Lease> {
        valid::id("worker_id", &by.name)?;
        let lease = self.lease(&held.lease_id)?;
        self.check_holder(by, &lease)?;
        let meant = held.generation.is_none_or(|generation| generation == lease.generation);
        Code::Fenced.unless(meant && self.is_live(&lease)?, || match lease.status {
            LeaseStatus::Completed => "the lease's task is already completed",
            LeaseStatus::Cancelled => "the lease's task was cancelled; stop working on it",
            LeaseStatus::Released => "the lease was released; claim the task again",
            LeaseStatus::Active if !meant => "the lease has another generation; poll again",
            _ => "the lease has expired; stop, or claim the task again",
        })?;
        Ok(lease)
    }

    pub(super) fn token_holds_lease(&self, token: &str, thread: &str) -> Outcome<bool> {
        for id in self.first::<String>(&key("holding", [token, thread]), usize::MAX)? {
            if self.is_live(&self.lease(&id)?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn check_claim(&self, by: &Actor, accepted: &Envelope, seconds: u64) -> Outcome<()> {
        term(seconds)?;
        if let Some(Lease { lease_id, .. }) = self.lease_of(by)? {
            let problem =
                format!("{} already has the lease {lease_id:?}; complete or release it", by.name);
            return Err(Code::Conflict.because(problem).into());
        }
        let task = self.task(&accepted.reply_to)?;
        valid::rule(accepted.kind == kind::ACCEPTED, "a claim's type must be task.accepted")?;
        valid::rule(accepted.thread_id == task.thread_id, "thread_id must be the task's")?;
        self.check_match(&task, &by.name)?;
        task.state.check_open()?;
        match task.lease.map(|id| self.lease(&id)).transpose()? {
            Some(lease) if self.is_live(&lease)? => {
                let (holder, until) = (lease.worker_id, lease.leased_until);
                Err(Code::Fenced
                    .because(format!("the task is leased to {holder} until {until}"))
                    .into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn grant(&mut self, by: &Actor, accepted: &Envelope, seconds: u64) -> Outcome<()> {
        let own = self.get::<String>(key("worker", [&by.name]))?;
        for id in own.into_iter().chain(self.task(&accepted.reply_to)?.lease) {
            self.end(&self.lease(&id)?, Action::Expired)?;
        }
        self.task(&accepted.reply_to)?.state.check_open()?;
        self.sweep()?;
        let receipt = LeaseReceipt {
            lease_id: accepted.message_id.clone(),
            thread_id: accepted.thread_id.clone(),
            task_message_id: accepted.reply_to.clone(),
            accepted_message_id: accepted.message_id.clone(),
            result_message_id: String::new(),
            worker_id: by.name.clone(),
            action: Action::Claimed,
            at: self.now,
            leased_until: Some(self.now + term(seconds)?),
        };
        self.record(&Actor::bus(), &accepted.thread_id, receipt).map(drop)
    }

    pub(super) fn renew(&mut self, by: &Actor, thread: &str, renewal: Renewal) -> Outcome<u64> {
        let leased_until = Some(self.now + term(renewal.seconds)?);
        let lease = self.held_in(by, thread, &renewal.lease)?;
        let seq = self.record(by, thread, renewal)?;
        let receipt = LeaseReceipt { leased_until, ..lease.receipt(Action::Renewed, self.now) };
        self.record(&Actor::bus(), thread, receipt)?;
        self.sweep().map(|()| seq)
    }

    pub(super) fn release(&mut self, by: &Actor, thread: &str, release: Release) -> Outcome<u64> {
        let lease = self.lease(&release.lease.lease_id)?;
        if lease.status == LeaseStatus::Released {
            return self.check_holder(by, &lease).map(|()| lease.generation);
        }
        let lease = self.held_in(by, thread, &release.lease)?;
        let seq = self.record(by, thread, release)?;
        self.end(&lease, Action::Released).map(|()| seq)
    }

    /// Ends a lease, unless it has ended.
    pub(super) fn end(&mut self, lease: &Lease, action: Action) -> Outcome<()> {
        if lease.status == LeaseStatus::Active {
            self.record(&Actor::bus(), &lease.thread_id, lease.receipt(action, self.now))?;
        }
        Ok(())
    }

    /// Expires the leases whose time has run out.
    pub(super) fn sweep(&mut self) -> Outcome<()> {
        let range = key("due", []);
        let due = self.between::<String>(&range, &at(&range, instant(self.now) + 1), SWEEP)?;
        due.iter().try_for_each(|id| self.end(&self.lease(id)?, Action::Expired))
    }

    pub(super) fn index_lease(&mut self, seq: u64, receipt: &LeaseReceipt) -> Outcome<()> {
        let mut task = self.task(&receipt.task_message_id)?;
        let mut lease = match receipt.action {
            Action::Claimed => Lease::granted(receipt, seq),
            _ => self.lease(&receipt.lease_id)?,
        };
        let (id, thread) = (&receipt.lease_id, &receipt.thread_id);
        let due =
            |lease: &Lease| at(&at(&key("due", []), instant(lease.leased_until)), lease.generation);
        self.remove(due(&lease));
        lease.leased_until = receipt.leased_until.unwrap_or(lease.leased_until);
        task.lapses += u32::from(receipt.action == Action::Expired);
        (lease.status, task.state) = match receipt.action {
            Action::Claimed | Action::Renewed => (LeaseStatus::Active, TaskState::Leased),
            Action::Completed => (LeaseStatus::Completed, TaskState::Completed),
            Action::Expired if task.lapses < limit::LAPSES => {
                (LeaseStatus::Expired, TaskState::Expired)
            }
            Action::Expired => (LeaseStatus::Expired, TaskState::Abandoned),
            Action::Released => (LeaseStatus::Released, TaskState::Queued),
            Action::Cancelled => (LeaseStatus::Cancelled, TaskState::Cancelled),
        };
        lease.result_message_id.clone_from(&receipt.result_message_id);
        lease.completed_at = (receipt.action == Action::Completed).then_some(receipt.at);
        let active = lease.status == LeaseStatus::Active;
        if active {
            self.put(due(&lease), id);
            self.put(key("worker", [&lease.worker_id]), id);
        }
        if let Proof::Token(token) = self.proof_of(&lease)? {
            self.put(key("member", [&token, thread]), &true);
            match active {
                true => self.put(key("holding", [&token, thread, id]), id),
                false => self.remove(key("holding", [&token, thread, id])),
            }
        }
        let until = if active { lease.leased_until } else { self.now };
        let holder = lease.worker_id.clone();
        self.changes.leases.push(work::Lease { fence: lease.fence(), holder, until });
        task.lease = Some(id.clone());
        self.put_task(&task);
        self.put(key("lease", [id]), &lease);
        Ok(())
    }

    fn held_in(&self, by: &Actor, thread: &str, held: &Held) -> Outcome<Lease> {
        let lease = self.held(by, held)?;
        valid::rule(lease.thread_id == thread, "the lease is in another thread")?;
        Ok(lease)
    }

    fn check_holder(&self, by: &Actor, lease: &Lease) -> Outcome<()> {
        let own = match self.proof_of(lease)? {
            Proof::Key(_) => by.has_key() || !self.is_live(lease)?,
            token @ Proof::Token(_) => by.proof == token || by.operator,
            _ => true,
        };
        Ok(Code::Forbidden.unless(own && by.name == lease.worker_id, || {
            format!("the lease {:?} belongs to another worker or token", lease.lease_id)
        })?)
    }

    fn proof_of(&self, lease: &Lease) -> Outcome<Proof> {
        let claim = self.get::<Known>(key("message", [&lease.lease_id]))?;
        Ok(claim.map_or(Proof::Import, |claim| claim.proof))
    }

    fn is_live(&self, lease: &Lease) -> Outcome<bool> {
        let fence = lease.fence();
        let newest = self.changes.leases.iter().rfind(|own| own.fence.resource == fence.resource);
        let current = match newest {
            Some(newest) => Some(newest.clone()),
            None => self.store.lease(&fence.resource)?,
        };
        let held = fence.check(current.as_ref(), &lease.worker_id, self.now).is_ok();
        Ok(held && lease.status == LeaseStatus::Active)
    }
}

impl Lease {
    /// The bus's fence for it, with which its holder can guard any other append too.
    pub fn fence(&self) -> Fence {
        Fence {
            resource: format!("case.task:{}", self.task_message_id),
            generation: self.generation,
        }
    }

    /// Names it in a request.
    pub fn held(&self) -> Held {
        Held { lease_id: self.lease_id.clone(), generation: Some(self.generation) }
    }

    pub(super) fn receipt(&self, action: Action, at: Time) -> LeaseReceipt {
        LeaseReceipt {
            lease_id: self.lease_id.clone(),
            thread_id: self.thread_id.clone(),
            task_message_id: self.task_message_id.clone(),
            accepted_message_id: self.accepted_message_id.clone(),
            result_message_id: String::new(),
            worker_id: self.worker_id.clone(),
            action,
            at,
            leased_until: None,
        }
    }

    fn granted(receipt: &LeaseReceipt, generation: u64) -> Self {
        let LeaseReceipt { lease_id, thread_id, task_message_id, worker_id, at, .. } =
            receipt.clone();
        Self {
            accepted_message_id: lease_id.clone(),
            lease_id,
            thread_id,
            task_message_id,
            worker_id,
            claimed_at: at,
            leased_until: at,
            status: LeaseStatus::Active,
            result_message_id: String::new(),
            completed_at: None,
            generation,
        }
    }
}

fn term(seconds: u64) -> Result<Duration, Refusal> {
    valid::at_most("lease_seconds", seconds, limit::LONGEST_LEASE.as_secs())?;
    Ok(if seconds == 0 { limit::LEASE } else { Duration::from_secs(seconds) })
}

fn instant(time: Time) -> u64 {
    time.micros().try_into().unwrap_or_default()
}

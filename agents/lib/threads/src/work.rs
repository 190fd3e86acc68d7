//! Working on tasks under a lease.

use std::time::Duration;

use hivebus_client::Error;
use hivebus_contracts::case::{Approval, Posted, Release, Renewal, Work};
use hivebus_protocol::Envelope;
use hivebus_protocol::frame::Receipt;
use hivebus_rules::{Capability, Lease, Offer, Query, Task, WORKERS_THREAD, kind};
use serde::Serialize;

use crate::{Thread, Threads};

impl Threads {
    /// The oldest task for this name or for one of these capabilities. It reserves nothing.
    pub async fn poll(&self, capabilities: &[&str]) -> Result<Offer, Error> {
        self.ask(Query::Poll(capabilities.iter().map(ToString::to_string).collect())).await
    }

    /// How far the task in this message has got. Its words are in the record at its `seq`.
    pub async fn task(&self, message_id: &str) -> Result<Task, Error> {
        self.ask(Query::Task(message_id.into())).await
    }

    /// Makes a lease that is still held last `term` from now.
    pub async fn renew(&self, lease: &Lease, term: Duration) -> Result<Lease, Error> {
        let renewal = Renewal { lease: lease.held(), seconds: seconds(term) };
        self.thread(&lease.thread_id).submit(&renewal).await?;
        self.ask(Query::Lease(lease.lease_id.clone())).await
    }

    /// Gives the task back.
    pub async fn release(&self, lease: &Lease) -> Result<Receipt, Error> {
        self.thread(&lease.thread_id).submit(&Release { lease: lease.held() }).await
    }

    /// Reports progress. Like every write under a lease, it is refused once that is over.
    pub async fn progress(&self, lease: &Lease, result: &impl Serialize) -> Result<Receipt, Error> {
        self.post_under(lease, self.thread(&lease.thread_id).message(kind::PARTIAL, result)).await
    }

    /// Completes the task.
    pub async fn complete(&self, lease: &Lease, result: &impl Serialize) -> Result<Receipt, Error> {
        self.post_under(lease, self.thread(&lease.thread_id).message(kind::FINAL, result)).await
    }

    /// Posts a result or a clarification that [`Thread::message`] made, as a reply to the lease's task.
    pub async fn post_under(&self, lease: &Lease, message: Envelope) -> Result<Receipt, Error> {
        let envelope = Envelope { reply_to: lease.task_message_id.clone(), ..message };
        let posted = Posted { envelope, work: Some(Work::Under(lease.held())) };
        self.thread(&lease.thread_id).submit(&posted).await
    }

    /// What a worker has been seen to do.
    pub async fn capabilities(&self, worker: &str) -> Result<Vec<Capability>, Error> {
        self.ask(Query::Capabilities(worker.into())).await
    }

    /// As the operator, trusts a worker with one of those capabilities.
    pub async fn approve(&self, worker: &str, capability: &str) -> Result<Receipt, Error> {
        let approval = Approval { worker_id: worker.into(), capability_id: capability.into() };
        self.thread(WORKERS_THREAD).submit(&approval).await
    }
}

impl Thread {
    /// Takes the lease on the task in this message, for `term`. Of many who try, one succeeds.
    pub async fn claim(&self, task: &str, term: Duration) -> Result<Lease, Error> {
        let envelope = Envelope { reply_to: task.into(), ..self.message(kind::ACCEPTED, &()) };
        let id = envelope.message_id.clone();
        self.submit(&Posted { envelope, work: Some(Work::Claim { seconds: seconds(term) }) })
            .await?;
        self.threads.ask(Query::Lease(id)).await
    }
}

/// Rounds up, as zero would mean the default.
fn seconds(term: Duration) -> u64 {
    term.as_millis().div_ceil(1000).max(1).try_into().unwrap_or(u64::MAX)
}

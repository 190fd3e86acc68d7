//! Polling, leases and capabilities.

use hivebus_contracts::case::{Actor, Approval, Event, Held, Posted, Release, Renewal, Work};
use hivebus_protocol::{Code, Envelope};
use hivebus_rules::{Capability, Lease, Offer, WORKERS_THREAD, kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NAMELESS;
use super::open::Outcome;
use super::sent::Sent;
use crate::door::call::Call;
use crate::door::check;
use crate::door::problem::Problem;

/// A worker looks for a task.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Poll {
    worker_id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    capabilities: Vec<String>,
}

/// A worker takes a task.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Claim {
    worker_id: String,
    task_message_id: String,
    accepted_envelope: Sent,
    /// At most a day. Zero is 300.
    #[serde(skip_serializing_if = "Option::is_none")]
    lease_seconds: Option<u64>,
}

/// Declares the body of a route under a lease.
macro_rules! under_lease {
    ($(#[doc = $doc:literal] $name:ident { $($field:ident: $type:ty)? })*) => {$(
        #[doc = $doc]
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default)]
        pub(super) struct $name {
            worker_id: String,
            /// If given, it must be the lease's.
            #[serde(skip_serializing_if = "Option::is_none")]
            generation: Option<u64>,
            $($field: $type,)?
        }
    )*};
}

under_lease! {
    /// A worker wants its lease to last this long from now.
    Renew { lease_seconds: u64 }
    /// A worker gives its task back.
    GiveBack {}
    /// A worker has a result.
    Report { result_envelope: Sent }
    /// A worker has a question.
    Ask { request_envelope: Sent }
}

/// Who trusts the worker.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Approve {
    approved_by: String,
}

/// What a poll found: `busy` with a lease, `available` with a task, or `idle`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Polled {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    lease: Option<Lease>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Offered>,
}

/// A task that can be claimed.
#[derive(Serialize, JsonSchema)]
struct Offered {
    thread_id: String,
    envelope: Sent,
}

/// A lease as it now stands.
#[derive(Serialize, JsonSchema)]
pub(super) struct Leased {
    status: &'static str,
    lease: Lease,
}

/// What a worker has been seen to do.
#[derive(Serialize, JsonSchema)]
pub(super) struct Capabilities {
    status: &'static str,
    worker_id: String,
    capabilities: Vec<Capability>,
}

/// A capability that is now trusted.
#[derive(Serialize, JsonSchema)]
pub(super) struct Approved {
    status: &'static str,
    capability: Option<Capability>,
}

pub(super) async fn poll(
    call: Call,
    Poll { worker_id, capabilities }: Poll,
) -> Result<Polled, Problem> {
    let offer = call.act(&worker_id, move |desk, by| desk.poll(by, &capabilities)).await?;
    let (status, lease, task) = match offer {
        Offer::Idle => ("idle", None, None),
        Offer::Busy(lease) => ("busy", Some(lease), None),
        Offer::Available(task) => {
            let envelope = Sent(call.envelope_at(task.seq).await?);
            ("available", None, Some(Offered { thread_id: task.thread_id, envelope }))
        }
    };
    Ok(Polled { status, lease, task })
}

pub(super) async fn claim(call: Call, claim: Claim) -> Result<Leased, Problem> {
    let Claim { worker_id, task_message_id, accepted_envelope: Sent(envelope), lease_seconds } =
        claim;
    check::required("worker_id", &worker_id)?;
    check::required("task_message_id", &task_message_id)?;
    let by = call.sender(&worker_id, &envelope).await?;
    let lease = call.act_as(by, move |desk, by| {
        if envelope.reply_to != task_message_id {
            desk.task(&task_message_id)?;
            return Err(Code::Invalid.because("reply_to must be the task_message_id").into());
        }
        let (thread, id) = (envelope.thread_id.clone(), envelope.message_id.clone());
        let work = Some(Work::Claim { seconds: lease_seconds.unwrap_or_default() });
        desk.submit(by, &thread, Posted { envelope, work })?;
        match desk.lease(&id)? {
            // Its claim is being repeated too late, and must not read as a lease that is held.
            lease if lease.completed_at.is_none() => desk.held(by, &lease.held()),
            completed => Ok(completed),
        }
    });
    Ok(Leased { status: "claimed", lease: lease.await? })
}

pub(super) async fn renew(
    call: Call,
    Renew { worker_id, generation, lease_seconds }: Renew,
) -> Result<Leased, Problem> {
    let renewal = move |lease| Ok(Renewal { lease, seconds: lease_seconds }.into());
    Ok(Leased {
        status: "renewed",
        lease: call.under_lease(call.actor(&worker_id), generation, renewal).await?,
    })
}

pub(super) async fn release(
    call: Call,
    GiveBack { worker_id, generation }: GiveBack,
) -> Result<Leased, Problem> {
    let lease =
        call.under_lease(call.actor(&worker_id), generation, |lease| Ok(Release { lease }.into()));
    Ok(Leased { status: "released", lease: lease.await? })
}

pub(super) async fn partial(call: Call, report: Report) -> Result<Outcome, Problem> {
    let Report { worker_id, generation, result_envelope } = report;
    call.post_under_lease(&worker_id, generation, result_envelope, kind::PARTIAL).await?;
    Ok(Outcome { status: "streaming" })
}

pub(super) async fn complete(call: Call, report: Report) -> Result<Leased, Problem> {
    let Report { worker_id, generation, result_envelope } = report;
    let lease = call.post_under_lease(&worker_id, generation, result_envelope, kind::FINAL).await?;
    Ok(Leased { status: "completed", lease })
}

pub(super) async fn clarify(call: Call, ask: Ask) -> Result<Outcome, Problem> {
    let Ask { worker_id, generation, request_envelope } = ask;
    call.post_under_lease(&worker_id, generation, request_envelope, kind::QUESTION).await?;
    Ok(Outcome { status: "waiting_for_input" })
}

pub(super) async fn capabilities(call: Call) -> Result<Capabilities, Problem> {
    check::required("worker_id", &call.id)?;
    let worker = call.id.clone();
    let capabilities = call.act(NAMELESS, move |desk, _| desk.capabilities(&worker)).await?;
    Ok(Capabilities { status: "ok", worker_id: call.id, capabilities })
}

pub(super) async fn approve(
    call: Call,
    Approve { approved_by }: Approve,
) -> Result<Approved, Problem> {
    let approval = Approval { worker_id: call.outer_id.clone(), capability_id: call.id.clone() };
    let capability = call.decide(&approved_by, move |desk, by| {
        desk.submit(by, WORKERS_THREAD, approval.clone())?;
        let mut all = desk.capabilities(&approval.worker_id)?.into_iter();
        Ok(all.find(|one| one.capability_id == approval.capability_id))
    });
    Ok(Approved { status: "approved", capability: capability.await? })
}

type Request = Result<Event, hivebus_protocol::Refusal>;

impl Call {
    /// Posts a message, which must be of this `kind`, under the path's lease.
    async fn post_under_lease(
        &self,
        worker: &str,
        generation: Option<u64>,
        sent: Sent,
        kind: &'static str,
    ) -> Result<Lease, Problem> {
        let by = self.sender(worker, &sent.0).await?;
        self.under_lease(by, generation, move |held| {
            Ok(Posted { envelope: sent.of_type(kind)?, work: Some(Work::Under(held)) }.into())
        })
        .await
    }

    /// Submits a request under the path's lease, and returns the lease as that leaves it.
    async fn under_lease(
        &self,
        worker: Actor,
        generation: Option<u64>,
        request: impl FnOnce(Held) -> Request + Send + 'static,
    ) -> Result<Lease, Problem> {
        check::required("worker_id", &worker.name)?;
        let held = Held { lease_id: self.id.clone(), generation };
        self.act_as(worker, move |desk, by| {
            let thread = desk.lease(&held.lease_id)?.thread_id;
            // What is wrong with the lease is told before what is wrong with the envelope.
            let request =
                request(held.clone()).or_else(|bad| desk.held(by, &held).and(Err(bad.into())))?;
            desk.submit(by, &thread, request)?;
            desk.lease(&held.lease_id)
        })
        .await
    }

    /// The message in this entry.
    async fn envelope_at(&self, seq: u64) -> Result<Envelope, Problem> {
        self.transact(move |bus, _| {
            let outer = Envelope::decode(bus.entry(seq)?.body.text().unwrap_or_default())?;
            Ok(outer.payload::<Posted>()?.envelope)
        })
        .await
    }
}

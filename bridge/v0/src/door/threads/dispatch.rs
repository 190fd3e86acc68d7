//! A thread for one task, and how far that task has got.

use std::sync::atomic::{AtomicU64, Ordering};

use hivebus_contracts::case::{
    AgentIdentity, Event, HumanIdentity, Opened, Participant, Posted, ServiceIdentity, Status,
    Thread, Tier,
};
use hivebus_contracts::is_default;
use hivebus_protocol::{Code, Digest, Envelope, Json, Refusal, Security, Time, Trace};
use hivebus_rules::limit::TierLimits;
use hivebus_rules::{TaskState, kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NAMELESS;
use super::history::Snapshot;
use super::signal::Intent;
use crate::door::call::Call;
use crate::door::check;
use crate::door::problem::Problem;

const ROUTER: &str = "agent.dispatch";

/// Declares an object whose empty fields are left out.
macro_rules! sparse {
    ($(#[doc = $doc:literal] $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        #[doc = $doc]
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub(super) struct $name {
            $(#[serde(skip_serializing_if = "is_default")] $field: $type,)*
        }
    )*};
}

sparse! {
    /// A task: a signal, or else a title, a task, and a target or a capability.
    Dispatch {
        signal: String, title: String, task: String, target: String, capability: String,
        customer_tier: String, source: String, sender: Sender, context_snapshot: Option<Surroundings>,
        constraints: Vec<String>, artifact_ids: Vec<String>,
    }
    /// Who wants it done. It needs an id and a session id.
    Sender {
        id: String, participant_type: String, kind: String, display_name: String,
        session_id: String, thread_id: String, message_id: String,
    }
    /// Where the sender was.
    Surroundings {
        cwd: String, repo: String, git_branch: String, git_head: String, workledger_project: String,
        relevant_paths: Vec<String>, test_commands: Vec<String>,
    }
    /// The payload of the task.
    Errand {
        intent: Option<Intent>, task: String, target: String, capability: String, sender: Sender,
        context_snapshot: Option<Surroundings>, constraints: Vec<String>,
    }
    /// How far a task has got, and what its sender needs to take it up again.
    Resumed {
        thread_id: String, task_message_id: String, intent: Option<Intent>, target_alias: String,
        transport_kind: String, project: String, repo: String, state: Option<TaskState>,
        last_event_at: String, next_step: String, operator_action_required: Option<bool>,
        sender_session_id: String, context_snapshot: Option<Surroundings>,
    }
}

/// The task waits for its worker.
#[derive(Serialize, JsonSchema)]
pub(super) struct Queued {
    status: &'static str,
    thread_id: String,
    task_message_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    intent: Option<Intent>,
    snapshot: Snapshot,
}

/// The same request is a retry while its task is unfinished, and with an `Idempotency-Key` for ever.
pub(super) async fn dispatch(call: Call, request: Dispatch) -> Result<Queued, Problem> {
    let key = call.head.headers.get("idempotency-key").map(|key| key.as_bytes().to_vec());
    let digest = Digest::of(Json::of(&(&call.caller.id, &key, &request)).text().as_bytes());
    let (title, errand) = request.errand()?;
    let (thread, envelope) = request.build(title, &errand, call.door.now())?;
    let limit = TierLimits::of(thread.customer_tier).max_artifact_count;
    let within = !call.door.0.options.threads.enforce_tiers || envelope.artifact_ids.len() <= limit;
    Code::Invalid.unless(within, || format!("the tier allows at most {limit} artifacts"))?;
    let (rules, by) = (crate::ThreadRules::default(), call.actor(&errand.sender.id));
    let task = call.transact(move |bus, _| {
        super::check_name(bus, &by.name)?;
        rules.enact(bus, &by.name, |desk| {
            if let Some(first) =
                desk.dispatched(digest)?.filter(|first| key.is_some() || !first.state.is_over())
            {
                return Ok(first);
            }
            let (id, task) = (thread.thread_id.clone(), envelope.message_id.clone());
            desk.submit(&by, &id, Opened { thread })?;
            desk.submit(&by, &id, Posted { envelope, work: None })?;
            desk.note_dispatched(digest, &task);
            desk.task(&task)
        })
    });
    let task = task.await?;
    let snapshot = call.snapshot(&task.thread_id).await?;
    Ok(Queued {
        status: "queued",
        thread_id: task.thread_id,
        task_message_id: task.message_id,
        intent: errand.intent,
        snapshot,
    })
}

pub(super) async fn resume(call: Call) -> Result<Resumed, Problem> {
    let (_, records) = call.history(&call.id).await?;
    let envelopes = records.iter().filter_map(|record| match &record.event {
        Event::Posted(posted) => Some(&posted.envelope),
        _ => None,
    });
    let task = envelopes.clone().find(|envelope| envelope.kind == kind::TASK);
    let task = task.ok_or_else(|| Problem::invalid("the thread has no task"))?;
    let errand: Errand = task.payload.parse().unwrap_or_default();
    check::required("the task's sender.session_id", &errand.sender.session_id)?;
    let receipts = records.iter().filter_map(|record| match &record.event {
        Event::LeaseReceipt(own) if own.task_message_id == task.message_id => Some(own.at),
        _ => None,
    });
    let last = envelopes.map(|envelope| envelope.sent_at).chain(receipts).max();
    let id = task.message_id.clone();
    let state = call.act(NAMELESS, move |desk, _| desk.task(&id)).await?.state;
    let mut aliases = [&errand.target].into_iter().chain(&task.to).chain([&task.capability]);
    let place = errand.context_snapshot.clone().unwrap_or_default();
    Ok(Resumed {
        thread_id: call.id.clone(),
        task_message_id: task.message_id.clone(),
        target_alias: aliases.find(|alias| !alias.is_empty()).cloned().unwrap_or_default(),
        intent: errand.intent,
        transport_kind: "agent".into(),
        project: place.workledger_project,
        repo: place.repo,
        state: Some(state),
        last_event_at: last.map(|last| check::utc(last).to_string()).unwrap_or_default(),
        next_step: next_step(state).into(),
        operator_action_required: Some(state == TaskState::Abandoned),
        sender_session_id: errand.sender.session_id,
        context_snapshot: errand.context_snapshot,
    })
}

fn next_step(state: TaskState) -> &'static str {
    match state {
        TaskState::Queued => "Have a worker claim the task.",
        TaskState::Leased => "Wait for the worker's result.",
        TaskState::Expired => "Its lease ran out. Have a worker claim the task again.",
        TaskState::Completed => "Read the result, and pass it on to the sender.",
        TaskState::Cancelled => "The task was called off. Dispatch it again if it is still wanted.",
        TaskState::Abandoned => {
            "Too many leases ran out. Find out why, and dispatch the task again."
        }
    }
}

impl Dispatch {
    /// The thread's title and the task's payload.
    fn errand(&self) -> Result<(String, Errand), Refusal> {
        let Self { title, task, constraints, context_snapshot, .. } = self.clone();
        let (target, capability) =
            (self.target.trim().to_owned(), self.capability.trim().to_owned());
        let plain = Errand {
            intent: None,
            task,
            target,
            capability,
            sender: self.sender.completed()?,
            context_snapshot,
            constraints,
        };
        if self.signal.trim().is_empty() {
            check::required("title", &title)?;
            check::required("task", &plain.task)?;
            let one = plain.target.is_empty() != plain.capability.is_empty();
            Code::Invalid.unless(one, || "give exactly one of target and capability")?;
            return Ok((title, plain));
        }
        let texts = [&title, &plain.task, &plain.target, &plain.capability];
        let alone = texts.iter().all(|text| text.trim().is_empty()) && plain.constraints.is_empty();
        Code::Invalid.unless(
            alone,
            || "a signal excludes title, task, target, capability and constraints",
        )?;
        let intent = Intent::parse(&self.signal)?;
        let (task, target, constraints) =
            (intent.task(), intent.target.clone(), intent.constraints.clone());
        Ok((intent.title(), Errand { intent: Some(intent), task, target, constraints, ..plain }))
    }

    fn build(
        &self,
        title: String,
        errand: &Errand,
        now: Time,
    ) -> Result<(Thread, Envelope), Refusal> {
        let Errand { sender, target, .. } = errand;
        Code::Invalid.unless(![&sender.id, target].contains(&&ROUTER.to_owned()), || {
            format!("the id {ROUTER} is reserved")
        })?;
        let tier = Some(self.customer_tier.as_str()).filter(|tier| !tier.is_empty());
        let tier = tier.map_or(Ok(Tier::default()), str::parse);
        let source = Some(self.source.trim())
            .filter(|source| !source.is_empty())
            .unwrap_or("hivebus.dispatch");
        let router = Participant {
            visibility: "internal".into(),
            capabilities: vec!["route.case".into()],
            service: Some(ServiceIdentity { service_name: "dispatch-router".into() }),
            ..participant(ROUTER, "service", "service", "Dispatch Router")
        };
        let mut participants = vec![
            participant(&sender.id, &sender.participant_type, &sender.kind, &sender.display_name),
            router,
        ];
        let to = Vec::from_iter((!target.is_empty()).then(|| target.clone()));
        participants.extend(
            to.iter()
                .filter(|to| **to != sender.id)
                .map(|to| participant(to, "agent", "agent", "")),
        );
        let thread = Thread {
            thread_id: fresh("thr_dispatch", now),
            title,
            status: Status::ReadyForWorkOrder,
            customer_tier: tier
                .map_err(|error| Code::Invalid.because(format!("customer_tier: {error}")))?,
            source: source.into(),
            summary: errand.task.clone(),
            participants,
            evidence: Vec::new(),
            created_at: now,
            updated_at: now,
        };
        let (correlation_id, span_id) = (thread.thread_id.clone(), "dispatch".into());
        let envelope = Envelope {
            message_id: fresh("msg_dispatch", now),
            thread_id: thread.thread_id.clone(),
            from: sender.id.clone(),
            to,
            kind: kind::TASK.into(),
            capability: errand.capability.clone(),
            payload: Json::of(errand),
            artifact_ids: self.artifact_ids.clone(),
            sent_at: now,
            idempotency_key: fresh("idem_dispatch", now),
            trace: Trace {
                correlation_id,
                span_id,
                model: source.into(),
                verified: true,
                ..Trace::default()
            },
            security: Security {
                scheme: "internal".into(),
                nonce: fresh("nonce", now),
                ..Security::default()
            },
            ..Envelope::default()
        };
        Ok((thread, envelope))
    }
}

impl Sender {
    /// With v0's defaults for its type and kind.
    fn completed(&self) -> Result<Self, Refusal> {
        check::required("sender.id", &self.id)?;
        check::required("sender.session_id", &self.session_id)?;
        let participant_type = match (self.participant_type.as_str(), self.kind.as_str()) {
            ("", "human") => "human",
            ("", "service" | "collector") => "service",
            ("", _) => "agent",
            (given, _) => given,
        };
        let kind = if self.kind.is_empty() { "agent" } else { &self.kind };
        Ok(Self { participant_type: participant_type.into(), kind: kind.into(), ..self.clone() })
    }
}

fn participant(id: &str, sort: &str, kind: &str, display_name: &str) -> Participant {
    let own = |wanted| (sort == wanted).then(|| id.to_owned());
    let human = |human_id| HumanIdentity {
        human_id,
        delivery_preference: "in_thread".into(),
        ..Default::default()
    };
    Participant {
        id: id.into(),
        participant_type: sort.into(),
        kind: kind.into(),
        display_name: if display_name.trim().is_empty() { id } else { display_name }.into(),
        visibility: "thread".into(),
        capabilities: Vec::new(),
        human: own("human").map(human),
        agent: own("agent").map(|agent_id| AgentIdentity { agent_id, ..Default::default() }),
        service: own("service").map(|service_name| ServiceIdentity { service_name }),
    }
}

/// An id in v0's form: the time in nanoseconds, and a count.
fn fresh(prefix: &str, now: Time) -> String {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}000_{:06}", now.micros(), COUNT.fetch_add(1, Ordering::Relaxed))
}

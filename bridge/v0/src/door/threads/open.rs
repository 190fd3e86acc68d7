//! Opening a thread, adding to it, and moving it on.

use hivebus_contracts::case::{Artifact, Declared, Moved, Opened, Posted, Status, Thread};
use hivebus_protocol::{Code, Envelope, Refusal};
use hivebus_rules::kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NAMELESS;
use super::history::Snapshot;
use super::sent::Sent;
use crate::door::call::Call;
use crate::door::check;
use crate::door::problem::Problem;

/// A collector's report.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Intake {
    thread: Thread,
    /// Descriptions only. Upload the bytes under the same ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<Artifact>,
    initial_task: Sent,
}

/// The thread that a report opened.
#[derive(Serialize, JsonSchema)]
pub(super) struct Taken {
    status: &'static str,
    thread_id: String,
    snapshot: Snapshot,
}

/// The envelope is in its thread.
#[derive(Serialize, JsonSchema)]
pub(super) struct Appended {
    status: &'static str,
    thread_id: String,
    message_id: String,
}

/// One legal step to another status.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Step {
    status: Status,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    reason: String,
}

/// The answer to the thread's clarification.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Answer {
    response_envelope: Sent,
}

/// What became of a request.
#[derive(Serialize, JsonSchema)]
pub(super) struct Outcome {
    pub(super) status: &'static str,
}

pub(super) async fn create(call: Call, thread: Thread) -> Result<Snapshot, Problem> {
    let id = thread.thread_id.clone();
    call.act(NAMELESS, |desk, by| desk.submit(by, &thread.thread_id.clone(), Opened { thread }))
        .await?;
    call.snapshot(&id).await
}

pub(super) async fn append(call: Call, Sent(mut envelope): Sent) -> Result<Appended, Problem> {
    if envelope.thread_id.trim().is_empty() {
        envelope.thread_id.clone_from(&call.id);
    }
    let (thread, message_id) = (call.id.clone(), envelope.message_id.clone());
    let by = call.sender(&envelope.from, &envelope).await?;
    call.act_as(by, move |desk, by| desk.submit(by, &thread, Posted { envelope, work: None }))
        .await?;
    Ok(Appended { status: "accepted", thread_id: call.id, message_id })
}

pub(super) async fn move_on(call: Call, Step { status, reason }: Step) -> Result<Thread, Problem> {
    let thread = call.id.clone();
    call.act(NAMELESS, move |desk, by| {
        desk.submit(by, &thread, Moved { status, reason, updated_at: None })?;
        Ok(desk.case(&thread)?.thread)
    })
    .await
}

pub(super) async fn answer(
    call: Call,
    Answer { response_envelope }: Answer,
) -> Result<Outcome, Problem> {
    let thread = call.id.clone();
    let by = call.sender(&response_envelope.0.from, &response_envelope.0).await?;
    call.act_as(by, move |desk, by| {
        desk.case(&thread)?;
        let envelope = response_envelope.of_type(kind::ANSWER)?;
        desk.submit(by, &thread, Posted { envelope, work: None })
    })
    .await?;
    Ok(Outcome { status: "resolved" })
}

pub(super) async fn intake(call: Call, intake: Intake) -> Result<Taken, Problem> {
    let Intake { thread, artifacts, initial_task } = intake;
    let envelope = initial_task.of_type(kind::TASK)?;
    check_intake(&thread, &artifacts, &envelope)?;
    let (thread_id, from) = (thread.thread_id.clone(), envelope.from.clone());
    let sender = call.sender(&from, &envelope).await?;
    call.act(&from, move |desk, by| {
        let id = thread.thread_id.clone();
        desk.submit(by, &id, Opened { thread })?;
        let opened = desk.has_changed();
        for artifact in artifacts {
            desk.submit(by, &id, Declared(artifact))?;
        }
        desk.submit(&sender, &id, Posted { envelope, work: None })?;
        // A retry repeats every part.
        Ok(Code::Conflict.unless(opened || !desk.has_changed(), || {
            format!("the thread {id:?} already exists; use a new id")
        })?)
    })
    .await?;
    Ok(Taken { status: "accepted", snapshot: call.snapshot(&thread_id).await?, thread_id })
}

fn check_intake(thread: &Thread, artifacts: &[Artifact], task: &Envelope) -> Result<(), Refusal> {
    let rule = |holds, problem: &str| Code::Invalid.unless(holds, || problem);
    rule(task.thread_id == thread.thread_id, "initial_task.thread_id must be the thread's")?;
    let nullbot =
        [&thread.source, &task.from].iter().all(|name| name.to_lowercase().contains("nullbot"));
    rule(nullbot, "thread.source and initial_task.from must each name nullbot")?;
    rule(task.sent_at >= thread.created_at, "initial_task.sent_at must not be before created_at")?;
    let listed = thread.participants.iter().any(|participant| participant.id == task.from);
    rule(listed, "initial_task.from must be one of the thread's participants")?;
    let described = thread.evidence.iter().chain(artifacts);
    let mut ids: Vec<_> = described.map(|artifact| artifact.artifact_id.clone()).collect();
    check::list(&mut ids, "artifact_id is required", "artifact id")?;
    let given = &ids[thread.evidence.len()..];
    let cited = task.artifact_ids.iter().all(|id| given.iter().any(|given| given == id.trim()));
    rule(cited, "each of initial_task.artifact_ids must be in artifacts")
}

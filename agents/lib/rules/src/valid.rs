//! What a request must look like, whatever the state of its thread.

use std::collections::HashSet;

use hivebus_contracts::case::{Artifact, Diagnosis, Participant, Promotion, Thread};
use hivebus_contracts::ledger;
use hivebus_protocol::{Code, Envelope, Json, Refusal, Time, limits};
use serde::Serialize;

use crate::{kind, limit, run};

pub(crate) type Checked = Result<(), Refusal>;

pub(crate) fn thread(thread: &Thread) -> Checked {
    id("thread_id", &thread.thread_id)?;
    let bare = thread.thread_id.trim() == thread.thread_id;
    rule(bare, "thread_id must not start or end with white space")?;
    required("title", &thread.title)?;
    required("source", &thread.source)?;
    rule(thread.created_at != Time::ZERO, "created_at is required")?;
    rule(thread.updated_at >= thread.created_at, "updated_at must not be before created_at")?;
    rule(!thread.participants.is_empty(), "participants needs at least one entry")?;
    thread.participants.iter().try_for_each(participant)?;
    set("participants", thread.participants.iter().map(|participant| &participant.id))?;
    at_most("evidence", thread.evidence.len(), limit::EVIDENCE)?;
    thread.evidence.iter().try_for_each(artifact)?;
    set("evidence", thread.evidence.iter().map(|artifact| &artifact.artifact_id))?;
    let Thread { title, source, summary, participants, .. } = thread;
    fits("the thread", &(title, source, summary, participants), limit::TEXT_BYTES)
}

fn participant(participant: &Participant) -> Checked {
    let Participant { id, participant_type, kind, visibility, human, agent, service, .. } =
        participant;
    required("participant id", id)?;
    one_of("participant_type", participant_type, &["human", "agent", "service"])?;
    one_of("participant kind", kind, &["human", "agent", "service", "collector"])?;
    one_of("participant visibility", visibility, &["thread", "internal"])?;
    let of_kind = if kind == "collector" { "service" } else { kind };
    let sort = if participant_type.is_empty() { of_kind } else { participant_type };
    let own = |holds, problem: &str| {
        Code::Invalid.unless(holds, || format!("the participant {id:?} {problem}"))
    };
    own(!sort.is_empty(), "needs a participant_type or a kind")?;
    own(of_kind.is_empty() || of_kind == sort, "has a kind that differs from its type")?;
    own(sort != "human" || visibility != "internal", "is a human, and cannot be internal")?;
    set("capabilities", &participant.capabilities)?;
    match (sort, human, agent, service) {
        ("human", Some(human), None, None) => {
            let preferences = ["in_thread", "triage_queue"];
            one_of("delivery_preference", &human.delivery_preference, &preferences)?;
            required("human.human_id", &human.human_id)
        }
        ("agent", None, Some(agent), None) => required("agent.agent_id", &agent.agent_id),
        ("service", None, None, Some(service)) => {
            required("service.service_name", &service.service_name)
        }
        _ => own(false, &format!("needs the {sort} object, and neither of the other two")),
    }
}

pub(crate) fn artifact(artifact: &Artifact) -> Checked {
    id("artifact_id", &artifact.artifact_id)?;
    required("name", &artifact.name)?;
    required("kind", &artifact.kind)?;
    required("uri", &artifact.uri)?;
    rule(artifact.content_type.contains('/'), "content_type must be a media type, as text/plain")?;
    fits("an artifact's description", artifact, limit::DESCRIPTION_BYTES)
}

pub(crate) fn diagnosis(diagnosis: &Diagnosis) -> Checked {
    required("problem", &diagnosis.problem)?;
    required("likely_cause", &diagnosis.likely_cause)?;
    let Diagnosis { proposed_remediation, missing_info, evidence_ids, .. } = diagnosis;
    rule(!proposed_remediation.is_empty(), "proposed_remediation needs at least one step")?;
    let mut entries = proposed_remediation.iter().chain(missing_info).chain(evidence_ids);
    rule(entries.all(|entry| !blank(entry)), "no list in a diagnosis may have a blank entry")?;
    fits("the diagnosis", diagnosis, limit::TEXT_BYTES)
}

pub(crate) fn promotion(promotion: &Promotion) -> Checked {
    required("workledger_project", &promotion.workledger_project)?;
    ledger::check_name("workledger_project", &promotion.workledger_project)
        .map_err(|failure| Code::Invalid.because(failure.message))?;
    set("optional_sync_targets", &promotion.optional_sync_targets)?;
    fits("optional_sync_targets", &promotion.optional_sync_targets, limit::DESCRIPTION_BYTES)
}

pub(crate) fn envelope(envelope: &Envelope) -> Checked {
    let Envelope { kind, trace, security, .. } = envelope;
    let sealed = [kind::DIAGNOSIS, kind::WORK_ORDER].contains(&kind.as_str())
        && trace.verified
        && ["", "passed"].contains(&trace.promotion_status.as_str());
    rule(!sealed, "only a promotion makes a verified diagnosis or work order; use promote")?;
    match envelope.collection_policy == "none" && envelope.reply_policy != "collect" {
        true => Envelope { collection_policy: String::new(), ..envelope.clone() }.validate()?,
        false => envelope.validate()?,
    }
    Code::Invalid.unless(kind::all().any(|known| known == kind), || {
        format!("unsupported type {kind:?}; `hivebus spec` lists the types")
    })?;
    let hidden = envelope.visibility == "offband" && blank(&security.signature);
    rule(!hidden, "security.signature is required for offband envelopes")?;
    at_most("to", envelope.to.len(), limits::RECIPIENTS)?;
    at_most("artifact_ids", envelope.artifact_ids.len(), limit::EVIDENCE)?;
    id("message_id", &envelope.message_id)?;
    id("idempotency_key", &envelope.idempotency_key)?;
    id("from", &envelope.from)?;
    for name in envelope.recipients().iter().chain([&envelope.capability, &envelope.reply_to]) {
        at_most("the bytes of a name or id", name.len(), limits::ID_BYTES)?;
    }
    let reserved = ["msg_diagnosis_", "msg_work_order_"];
    let free = !reserved.iter().any(|prefix| envelope.message_id.starts_with(prefix));
    rule(free, "ids that start with msg_diagnosis_ or msg_work_order_ are kept for promotions")?;
    run::check(envelope)
}

pub(crate) fn rule(holds: bool, problem: &str) -> Checked {
    Code::Invalid.unless(holds, || problem)
}

pub(crate) fn required(field: &str, value: &str) -> Checked {
    Code::Invalid.unless(!blank(value), || format!("{field} is required"))
}

/// Ids are indexed, and end up on terminals, where a control character could forge a line.
pub(crate) fn id(field: &str, value: &str) -> Checked {
    required(field, value)?;
    Code::Invalid
        .unless(value.len() <= limits::ID_BYTES && !value.contains(char::is_control), || {
            format!("{field} takes at most {} bytes, and no control characters", limits::ID_BYTES)
        })
}

pub(crate) fn one_of(field: &str, value: &str, allowed: &[&str]) -> Checked {
    Code::Invalid.unless(value.is_empty() || allowed.contains(&value), || {
        format!("unsupported {field} {value:?}; use one of {}", allowed.join(", "))
    })
}

pub(crate) fn set<'a>(field: &str, items: impl IntoIterator<Item = &'a String>) -> Checked {
    let mut seen = HashSet::new();
    items.into_iter().map(|item| item.trim()).try_for_each(|item| {
        Code::Invalid.unless(!item.is_empty(), || format!("{field} has a blank entry"))?;
        Code::Invalid.unless(seen.insert(item), || format!("{field} has a duplicate {item:?}"))
    })
}

pub(crate) fn at_most<N: PartialOrd + std::fmt::Display>(what: &str, size: N, limit: N) -> Checked {
    Code::Invalid.unless(size <= limit, || format!("{what}: {size} is over the limit of {limit}"))
}

pub(crate) fn fits(what: &str, value: &impl Serialize, limit: usize) -> Checked {
    at_most(&format!("the bytes of {what}"), Json::of(value).text().len(), limit)
}

pub(crate) fn blank(text: &str) -> bool {
    text.trim().is_empty()
}

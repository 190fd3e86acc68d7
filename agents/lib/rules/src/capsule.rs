//! The recovery capsule: what a fresh session needs to take up a promoted thread.
//!
//! It holds only what a verifier vouched for. No transcript and no artifact's bytes get in.

use hivebus_contracts::case::{Confidence, Diagnosis, Event, Proof, Status, Tier, WorkOrderRef};
use hivebus_contracts::is_default;
use hivebus_protocol::{Code, Digest, Envelope, Refusal, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Case, Promoted, Record, TRACKING_SYSTEM, kind};

/// What a capsule calls itself.
pub const TYPE: &str = "promoted_thread_recovery_capsule";

/// A promoted thread, boiled down.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Capsule {
    /// Always [`TYPE`].
    pub r#type: &'static str,
    /// The thread.
    pub thread_id: String,
    /// Its title.
    pub thread_title: String,
    /// Its status.
    pub status: Status,
    /// What reported it.
    pub source: String,
    /// Its tier.
    pub customer_tier: Tier,
    /// When this was made.
    #[schemars(with = "String")]
    pub generated_at: Time,
    /// The diagnosis that was promoted last.
    pub verified_diagnosis: Finding,
    /// The artifacts that it cites.
    pub evidence: Vec<Evidence>,
    /// The diagnosis and the promotion, as statements.
    pub verified_facts: Vec<Fact>,
    /// What a verifier has ruled out, or found to be out of date.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected_or_stale: Vec<Fact>,
    /// Whether any question was left open.
    pub missing_info_resolution: Resolution,
    /// The work order.
    pub promotion: Tracked,
    /// What to do next.
    pub next_recommended_handoff: String,
    /// Set if the promotion is from a Go hivebus's database, where only a flag verified it.
    #[serde(skip_serializing_if = "is_default")]
    pub unsigned: bool,
}

/// A verified diagnosis.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub problem: String,
    /// Why.
    pub likely_cause: String,
    /// The steps that would fix it.
    pub proposed_remediation: Vec<String>,
    /// The artifacts that bear it out.
    pub evidence_ids: Vec<String>,
    /// How sure it is.
    pub confidence: Confidence,
    /// Always true.
    pub verified: bool,
    /// Its message.
    pub source_message_id: String,
}

/// An artifact, without its bytes or their address.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// Its id.
    pub artifact_id: String,
    /// Its name.
    pub name: String,
    /// Its sort.
    pub kind: String,
    /// Its digest.
    #[schemars(with = "String")]
    pub sha256: Digest,
    /// Its size.
    #[serde(skip_serializing_if = "is_default")]
    pub size_bytes: u64,
    /// Its media type.
    pub content_type: String,
    /// Whether secrets were taken out.
    #[serde(skip_serializing_if = "is_default")]
    pub redacted: bool,
}

/// One statement, and where it is from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fact {
    /// `verified`, `promoted_to_wo`, `rejected` or `superseded`.
    pub state: String,
    /// The statement.
    pub text: String,
    /// The message that made it.
    #[serde(skip_serializing_if = "is_default")]
    pub source_message_id: String,
    /// The artifacts that bear it out.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence_ids: Vec<String>,
    /// When it was made.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub observed_at: Option<Time>,
}

/// What became of the thread's questions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Resolution {
    /// `resolved`, or `unresolved` if a clarification has no answer.
    pub status: &'static str,
    /// The same in words, then the answers that a verifier vouched for.
    pub notes: Vec<String>,
}

/// Where the work is tracked.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Tracked {
    /// Always [`TRACKING_SYSTEM`].
    pub tracking_system: &'static str,
    /// The ledger's project.
    #[serde(skip_serializing_if = "is_default")]
    pub workledger_project: String,
    /// The work order's number.
    #[serde(skip_serializing_if = "is_default")]
    pub work_order_id: u64,
    /// Its title.
    pub work_order_title: String,
    /// The thread.
    pub source_thread_id: String,
    /// Other systems that should hear of it.
    #[serde(skip_serializing_if = "is_default")]
    pub optional_sync_targets: Vec<String>,
    /// How sure the diagnosis is.
    pub confidence: Confidence,
    /// The artifacts that bear it out.
    pub evidence_ids: Vec<String>,
    /// The receipt's message.
    pub source_message_id: String,
    /// The receipt's time.
    #[schemars(with = "String")]
    pub promoted_at: Time,
}

impl Capsule {
    /// The capsule of a promoted thread, from its case and its records.
    pub fn new(case: &Case, records: &[Record], now: Time) -> Result<Self, Refusal> {
        let (thread, id) = (case.thread.clone(), &case.thread.thread_id);
        let promoted = case.last_promoted().ok_or_else(|| {
            Code::Invalid
                .because(format!("the thread {id:?} has no work order yet; promote it first"))
        })?;
        let [shown, receipt] =
            imported(promoted, records).unwrap_or_else(|| promoted.envelopes(id));
        let diagnosis = promoted.attempt.verdict.proposed.diagnosis.clone();
        let vouched: Vec<_> = records.iter().filter_map(vouched).collect();
        let tracked = Tracked {
            tracking_system: TRACKING_SYSTEM,
            workledger_project: promoted.attempt.promotion.workledger_project.clone(),
            work_order_id: promoted.work_order.id,
            work_order_title: promoted.work_order.title.clone(),
            source_thread_id: id.clone(),
            optional_sync_targets: promoted.attempt.promotion.optional_sync_targets.clone(),
            confidence: diagnosis.confidence,
            evidence_ids: diagnosis.evidence_ids.clone(),
            source_message_id: receipt.message_id.clone(),
            promoted_at: receipt.sent_at,
        };
        let (project, number) = (tracked.workledger_project.clone(), tracked.work_order_id);
        let work_order =
            WorkOrderRef { project, id: number, ..promoted.work_order.clone() }.to_string();
        Ok(Self {
            r#type: TYPE,
            thread_id: thread.thread_id,
            thread_title: thread.title,
            status: thread.status,
            source: thread.source,
            customer_tier: thread.customer_tier,
            generated_at: now,
            evidence: diagnosis.evidence_ids.iter().filter_map(|id| evidence(case, id)).collect(),
            verified_facts: facts(promoted, &work_order, [&shown, &receipt]),
            verified_diagnosis: Finding {
                problem: diagnosis.problem,
                likely_cause: diagnosis.likely_cause,
                proposed_remediation: diagnosis.proposed_remediation,
                evidence_ids: diagnosis.evidence_ids,
                confidence: diagnosis.confidence,
                verified: true,
                source_message_id: shown.message_id,
            },
            rejected_or_stale: vouched.iter().flat_map(|envelope| ruled_out(envelope)).collect(),
            missing_info_resolution: resolution(case, &vouched),
            promotion: tracked,
            unsigned: promoted.attempt.by.proof == Proof::Import,
            next_recommended_handoff: format!(
                "Work from {work_order}, and keep the thread {id} as the record of where it came from."
            ),
        })
    }
}

/// The diagnosis and the receipt as a Go hivebus wrote them, with their own ids and times.
fn imported(promoted: &Promoted, records: &[Record]) -> Option<[Envelope; 2]> {
    let Promoted { attempt, seq, .. } = promoted;
    let earlier = records.iter().rev().filter(|record| record.seq < *seq);
    let mut earlier = earlier.filter_map(|record| match &record.event {
        Event::Posted(posted) if attempt.by.proof == Proof::Import => Some(&posted.envelope),
        _ => None,
    });
    let receipt = earlier.next()?;
    let same = |found: Diagnosis| found == attempt.verdict.proposed.diagnosis;
    let shown =
        earlier.find(|own| own.kind == kind::DIAGNOSIS && own.payload.parse().is_ok_and(same))?;
    Some([shown.clone(), receipt.clone()])
}

/// The message, if a verifier flagged it. A result written under a lease is only its worker's word.
fn vouched(record: &Record) -> Option<&Envelope> {
    let Event::Posted(posted) = &record.event else { return None };
    let flagged = posted.envelope.trace.verified && posted.work.is_none();
    (flagged && record.by.verifier).then_some(&posted.envelope)
}

fn evidence(case: &Case, id: &str) -> Option<Evidence> {
    let artifact = case.artifact(id)?.clone();
    Some(Evidence {
        artifact_id: artifact.artifact_id,
        name: artifact.name,
        kind: artifact.kind,
        sha256: artifact.sha256,
        size_bytes: artifact.size_bytes,
        content_type: artifact.content_type,
        redacted: artifact.redacted,
    })
}

fn facts(promoted: &Promoted, work_order: &str, [shown, receipt]: [&Envelope; 2]) -> Vec<Fact> {
    let diagnosis = &promoted.attempt.verdict.proposed.diagnosis;
    let fact = |state: &str, text, source: &Envelope| Fact {
        state: state.into(),
        text,
        source_message_id: source.message_id.clone(),
        evidence_ids: diagnosis.evidence_ids.clone(),
        observed_at: Some(source.sent_at),
    };
    let steps = diagnosis.proposed_remediation.iter().map(|step| ("proposed remediation", step));
    let said = [("problem", &diagnosis.problem), ("likely cause", &diagnosis.likely_cause)];
    let said = said.into_iter().chain(steps);
    let tracked = format!("promoted to {work_order}: {}", promoted.work_order.title);
    said.map(|(what, text)| fact("verified", format!("{what}: {text}"), shown))
        .chain([fact("promoted_to_wo", tracked, receipt)])
        .collect()
}

fn ruled_out(envelope: &Envelope) -> Vec<Fact> {
    #[derive(Default, Deserialize)]
    struct Facts {
        recovery_facts: Option<Vec<Fact>>,
        facts: Option<Vec<Fact>>,
    }
    let Facts { recovery_facts, facts } = envelope.payload.parse().unwrap_or_default();
    let mut all: Vec<_> = recovery_facts.into_iter().chain(facts).flatten().collect();
    all.retain_mut(|fact| {
        fact.text = fact.text.trim().into();
        fact.observed_at.get_or_insert(envelope.sent_at);
        if fact.source_message_id.is_empty() {
            fact.source_message_id.clone_from(&envelope.message_id);
        }
        ["rejected", "superseded"].contains(&fact.state.as_str()) && !fact.text.is_empty()
    });
    all
}

fn resolution(case: &Case, vouched: &[&Envelope]) -> Resolution {
    let (status, summary) = match case.unanswered + u32::from(case.question.is_some()) {
        0 => ("resolved", "Nothing is outstanding.".into()),
        count => ("unresolved", format!("Clarifications without an answer: {count}.")),
    };
    let answers = vouched.iter().filter(|envelope| envelope.kind == kind::ANSWER);
    let answers =
        answers.map(|answer| format!("A clarification was answered in {}.", answer.message_id));
    Resolution { status, notes: std::iter::once(summary).chain(answers).collect() }
}

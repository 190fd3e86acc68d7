//! The gate between a diagnosis and a work order.

use hivebus_contracts::case::{
    Actor, Artifact, Confidence, Diagnosis, Promotion, Proof, Thread, Tier, Verification,
};
use hivebus_contracts::is_default;
use hivebus_contracts::role::VERIFIER;
use hivebus_protocol::{Code, Refusal, Registry, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Case, Promoted, Proposed, Verdict};

/// What work orders are kept in, as drafts and receipts name it.
pub const TRACKING_SYSTEM: &str = "workledger";

/// A diagnosis that has passed the gate. Only [`Case::gate`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct VerifiedDiagnosis<'a> {
    case: &'a Case,
    verdict: &'a Verdict,
}

/// A work order that is yet to be put in the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Draft {
    /// Always [`TRACKING_SYSTEM`].
    pub tracking_system: String,
    /// The ledger's project.
    pub workledger_project: String,
    /// Other systems that should hear of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional_sync_targets: Vec<String>,
    /// `Resolve: ` and the thread's title.
    pub title: String,
    /// `P1` to `P3`, by the thread's tier.
    pub priority: String,
    /// The problem and its cause.
    pub summary: String,
    /// The steps that would fix it.
    pub scope: Vec<String>,
    /// When it is done.
    pub acceptance_criteria: Vec<String>,
    /// The artifacts that bear it out.
    pub evidence_ids: Vec<String>,
    /// The thread.
    pub source_thread_id: String,
    /// The thread's tier.
    pub customer_tier: Tier,
    /// How sure the diagnosis is.
    pub confidence: Confidence,
}

impl Case {
    /// The thread's verified diagnosis, if its evidence exists, nothing is missing, and no
    /// clarification is open at `now`.
    pub fn gate(&self, now: Time) -> Result<VerifiedDiagnosis<'_>, Refusal> {
        let verdict = self.verdict.as_ref().ok_or_else(|| {
            let next = if self.proposals.is_empty() { "diagnose" } else { "verify" };
            Code::Invalid.because(format!(
                "the thread has no verified diagnosis; see `hivebus {next} --help`"
            ))
        })?;
        self.check_complete(&verdict.proposed.diagnosis, now)?;
        Ok(VerifiedDiagnosis { case: self, verdict })
    }

    /// The diagnosis that `verification` is for, if `by` may verify it.
    pub(crate) fn verifiable(
        &self,
        verification: &Verification,
        by: &Actor,
    ) -> Result<&Proposed, Refusal> {
        let (name, seq) = (&by.name, verification.diagnosis);
        Code::Forbidden.unless(by.verifier, || {
            format!(
                "{name} is no verifier; the operator can run `hivebus grant {name} --role verifier`"
            )
        })?;
        let proposed = self.proposals.iter().find(|proposed| proposed.seq == seq);
        let proposed = proposed.ok_or_else(|| {
            Code::NotFound.because(format!(
                "entry {seq} is none of the thread's latest diagnoses; see `hivebus thread show`"
            ))
        })?;
        Code::Invalid.unless(proposed.diagnosis.digest() == verification.sha256, || {
            format!("the diagnosis in entry {seq} is not the one that was read; read it again")
        })?;
        Code::Forbidden.unless(by.operator || !by.is(&proposed.author), || {
            format!("{name} wrote this diagnosis; ask another verifier or the operator")
        })?;
        Ok(proposed)
    }

    pub(crate) fn check_complete(&self, diagnosis: &Diagnosis, now: Time) -> Result<(), Refusal> {
        self.check_evidence(diagnosis)?;
        Code::Invalid.unless(diagnosis.missing_info.is_empty(), || {
            let missing = diagnosis.missing_info.join("; ");
            format!(
                "the diagnosis still has missing_info ({missing}); find that out and diagnose again"
            )
        })?;
        self.open_question(now).map_or(Ok(()), |question| {
            Err(Code::Invalid.because(format!(
                "the clarification {:?} is open until {}; answer it first",
                question.message_id, question.deadline
            )))
        })
    }

    pub(crate) fn check_evidence(&self, diagnosis: &Diagnosis) -> Result<(), Refusal> {
        Code::Invalid
            .unless(!diagnosis.evidence_ids.is_empty(), || "evidence_ids needs at least one id")?;
        diagnosis.evidence_ids.iter().try_for_each(|id| {
            Code::Invalid.unless(self.artifact(id).is_some(), || {
                format!("the thread has no evidence {id:?}; attach it, or cite what is there")
            })
        })
    }
}

impl Verdict {
    /// Refuses a verdict whose verifier has lost the role since, and one that only a Go flag gave.
    pub fn check_stands(&self, registry: &Registry) -> Result<(), Refusal> {
        let Actor { name, proof, .. } = &self.verifier;
        let stands = match proof {
            Proof::Key(key) => {
                // A rotation takes the role along, but a name's next owner is someone else.
                let kept = registry.owner(name).is_none_or(|owner| owner.released < self.seq);
                let mut keys = registry.key_of(name).filter(|_| kept).into_iter().chain([*key]);
                !registry.is_revoked(*key) && keys.any(|key| registry.holds(key, VERIFIER))
            }
            Proof::Token(_) | Proof::None => true,
            Proof::Import | Proof::Bus => false,
        };
        Code::Invalid.unless(stands, || {
            format!(
                "{} verified the diagnosis, and is no verifier now; run `hivebus verify` again",
                self.verifier
            )
        })
    }
}

impl<'a> VerifiedDiagnosis<'a> {
    /// The diagnosis, its author and its verifier.
    pub fn verdict(self) -> &'a Verdict {
        self.verdict
    }

    /// The artifacts that it cites.
    pub fn evidence(self) -> impl Iterator<Item = &'a Artifact> {
        self.verdict.proposed.diagnosis.evidence_ids.iter().filter_map(|id| self.case.artifact(id))
    }
}

impl Draft {
    /// The work order for a diagnosis that has passed the gate.
    pub fn new(verified: VerifiedDiagnosis<'_>, promotion: &Promotion) -> Self {
        Self::write(&verified.case.thread, verified.verdict, promotion)
    }

    /// The work order as it was drafted for a promotion that went through.
    pub fn of(case: &Case, Promoted { attempt, .. }: &Promoted) -> Self {
        Self::write(&case.thread, &attempt.verdict, &attempt.promotion)
    }

    fn write(thread: &Thread, verdict: &Verdict, promotion: &Promotion) -> Self {
        let Thread { thread_id, source, customer_tier, .. } = thread;
        let diagnosis @ Diagnosis { problem, likely_cause, .. } = &verdict.proposed.diagnosis;
        let priority = match customer_tier {
            Tier::Enterprise | Tier::Teams => "P1",
            Tier::Pro => "P2",
            Tier::Free => "P3",
        };
        Self {
            tracking_system: TRACKING_SYSTEM.into(),
            workledger_project: promotion.workledger_project.clone(),
            optional_sync_targets: promotion.optional_sync_targets.clone(),
            title: format!("Resolve: {}", thread.title.trim()),
            priority: priority.into(),
            summary: format!(
                "{problem}\n\nLikely cause: {likely_cause}\nSource: {source}\nTier: {customer_tier}"
            ),
            scope: diagnosis.proposed_remediation.clone(),
            acceptance_criteria: vec![
                "The reported symptom no longer occurs.".into(),
                format!("The evidence of thread {thread_id} is attached to the fix."),
                "The owner has signed off.".into(),
            ],
            evidence_ids: diagnosis.evidence_ids.clone(),
            source_thread_id: thread_id.clone(),
            customer_tier: *customer_tier,
            confidence: diagnosis.confidence,
        }
    }
}

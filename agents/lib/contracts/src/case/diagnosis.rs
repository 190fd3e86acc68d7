//! A diagnosis, its verification, and its promotion to a work order.

use hivebus_protocol::{Digest, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// What is wrong, why, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    /// What is wrong.
    pub problem: String,
    /// Why.
    pub likely_cause: String,
    /// The steps that would fix it. At least one.
    pub proposed_remediation: Vec<String>,
    /// What is still unknown. The gate passes only with none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing_info: Vec<String>,
    /// The thread's artifacts that bear it out. At least one.
    pub evidence_ids: Vec<String>,
    /// How sure its author is.
    pub confidence: Confidence,
    /// v0's flag. Only a [`Verification`] verifies.
    #[serde(default)]
    pub verified: bool,
}

/// How sure the author of a diagnosis is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// A guess.
    Low,
    /// Likely.
    Medium,
    /// Sure.
    High,
}

/// Puts a diagnosis forward. It is known by its entry's place in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// The diagnosis.
    pub diagnosis: Diagnosis,
}

/// The word of the operator, or of a verifier who is not its author, that a diagnosis holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The entry that proposed it.
    pub diagnosis: u64,
    /// Its [digest](Diagnosis::digest), so that the signature is for those words.
    pub sha256: Digest,
}

/// Asks the ledger's bridge for a work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promotion {
    /// The entry that proposed the thread's verified diagnosis.
    pub diagnosis: u64,
    /// The ledger's project.
    pub workledger_project: String,
    /// Other systems that should hear of it. They are only recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional_sync_targets: Vec<String>,
}

/// The bridge's word that a promotion's work order exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The entry that asked for it.
    pub promotion: u64,
    /// The work order.
    pub work_order: WorkOrderRef,
}

/// The bridge's word that it gave up on a promotion, which may then be asked for again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The entry that asked for it.
    pub promotion: u64,
    /// The cause and the next step.
    pub reason: String,
}

/// A work order as the ledger knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkOrderRef {
    /// Its project.
    pub project: String,
    /// Its number within the project, above 0. Only an old Go receipt has neither.
    pub id: u64,
    /// Its title, which is not blank.
    pub title: String,
    /// Where to look at it, if the ledger says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: String,
}

impl Diagnosis {
    /// The SHA-256 of its compact JSON with the flag set, which is what v0's receipts name.
    pub fn digest(&self) -> Digest {
        Digest::of(json::compact(&Self { verified: true, ..self.clone() }).as_bytes())
    }
}

impl std::fmt::Display for WorkOrderRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.id {
            0 => f.write_str("an unnumbered work order"),
            id => write!(f, "{}/WO-{id}", self.project),
        }
    }
}

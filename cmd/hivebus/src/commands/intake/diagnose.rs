//! `diagnose` and `verify`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_contracts::case::{Confidence, Diagnosis};
use hivebus_rules::{Case, Proposed};
use serde_json::{Map, json};

use super::{Target, next_step, redact, show, verdict};
use crate::flags::{self, trimmed};
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Args, Debug)]
pub(crate) struct Diagnose {
    #[command(flatten)]
    target: Target,
    /// What is wrong
    #[arg(long, value_name = "TEXT", value_parser = trimmed, required_unless_present = "file")]
    problem: Option<String>,
    /// Why, most likely
    #[arg(long, value_name = "TEXT", value_parser = trimmed, required_unless_present = "file")]
    cause: Option<String>,
    /// A step that would fix it; repeat for more
    #[arg(long, value_name = "TEXT", value_parser = trimmed, required_unless_present = "file")]
    fix: Vec<String>,
    /// Evidence in the thread that bears it out; repeat for more
    #[arg(long, value_name = "ID", value_parser = trimmed, required_unless_present = "file")]
    evidence: Vec<String>,
    /// Something still unknown, which keeps it from being verified
    #[arg(long, value_name = "TEXT", value_parser = trimmed)]
    missing: Vec<String>,
    /// low, medium or high
    #[arg(long, value_name = "LEVEL", default_value = "medium")]
    confidence: Confidence,
    /// Read it as JSON from this file, or with - from stdin
    #[arg(long, value_name = "FILE", conflicts_with_all = ["problem", "cause", "fix", "evidence", "missing", "confidence"])]
    file: Option<PathBuf>,
}

#[derive(Args, Debug)]
pub(crate) struct Verify {
    #[command(flatten)]
    target: Target,
    /// Which one, as `hivebus thread show` numbers them [default: the only one]
    #[arg(long, value_name = "N")]
    diagnosis: Option<u64>,
}

impl Diagnose {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let mut diagnosis = self.read()?;
        let Diagnosis { problem, likely_cause, proposed_remediation, missing_info, .. } =
            &mut diagnosis;
        redact([problem, likely_cause].into_iter().chain(proposed_remediation).chain(missing_info));
        let (thread, _) = self.target.connect().await?;
        let Proposed { seq, diagnosis, .. } = thread.diagnose(diagnosis).await?;
        let case = thread.case().await?;
        let shown = json!({"status": "proposed", "thread_id": thread.id(), "diagnosis_id": seq, "diagnosis": diagnosis});
        out.show(&shown, || {
            format!(
                "Proposed diagnosis {seq}, for the operator or a verifier to check.\n{}",
                next_step(&case)
            )
        })?;
        Ok(Exit::Success)
    }

    fn read(&self) -> anyhow::Result<Diagnosis> {
        let Some(file) = &self.file else {
            return Ok(Diagnosis {
                problem: self.problem.clone().unwrap_or_default(),
                likely_cause: self.cause.clone().unwrap_or_default(),
                proposed_remediation: self.fix.clone(),
                missing_info: self.missing.clone(),
                evidence_ids: self.evidence.clone(),
                confidence: self.confidence,
                verified: false,
            });
        };
        let fields: Map<_, _> = serde_json::from_str(&flags::file_or_stdin(file, "diagnosis")?)
            .context("the diagnosis is not a JSON object")?;
        // A misspelt missing_info would otherwise pass the gate.
        if let Some(unknown) = fields.keys().find(|key| !FIELDS.contains(&key.as_str())) {
            bail!("a diagnosis has no field {unknown:?}; it has {}", FIELDS.join(", "));
        }
        serde_json::from_value(fields.into())
            .context("the diagnosis is not as `hivebus sample-case` shows one")
    }
}

impl Verify {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let (thread, case) = self.target.connect_with_authority().await?;
        let proposed = self.choose(&case)?;
        if let Err(error) = thread.verify(proposed).await {
            return verdict(error);
        }
        let verified = thread.case().await?;
        let shown = json!({
            "status": "verified",
            "thread_id": thread.id(),
            "diagnosis_id": proposed.seq,
            "diagnosis": Diagnosis { verified: true, ..proposed.diagnosis.clone() },
            "verifier": verified.verdict.as_ref().map(|verdict| &verdict.verifier.name),
        });
        out.show(&shown, || {
            format!("{}\n{}", show::proposal(&verified, proposed), next_step(&verified))
        })?;
        Ok(Exit::Success)
    }

    /// Never simply the latest, which may have come in since the verifier read the thread.
    fn choose<'a>(&self, case: &'a Case) -> anyhow::Result<&'a Proposed> {
        let meant = |proposed: &&Proposed| self.diagnosis.is_none_or(|seq| seq == proposed.seq);
        let numbers: Vec<_> = case.proposals.iter().map(|it| it.seq.to_string()).collect();
        match case.proposals.iter().filter(meant).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            _ if numbers.is_empty() => {
                bail!("the thread has no diagnosis; see `hivebus diagnose --help`")
            }
            _ => bail!(
                "choose with --diagnosis among {}; `hivebus thread show` has their words",
                numbers.join(", ")
            ),
        }
    }
}

const FIELDS: [&str; 7] = [
    "problem",
    "likely_cause",
    "proposed_remediation",
    "missing_info",
    "evidence_ids",
    "confidence",
    "verified",
];

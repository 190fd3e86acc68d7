//! `promote` and `recover`.

use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use hivebus_rules::{Capsule, Draft};
use serde_json::json;

use super::{Target, next_step, show, verdict};
use crate::flags::{positive_duration, trimmed};
use crate::output::{Output, one_line};
use crate::{Exit, Outcome};

#[derive(Args, Debug)]
pub(crate) struct Promote {
    #[command(flatten)]
    target: Target,
    /// The ledger's project
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    project: String,
    /// Another system that should hear of it, which is only recorded; repeat for more
    #[arg(long, value_name = "TARGET", value_parser = trimmed)]
    sync: Vec<String>,
    /// How long to wait for the ledger. The request outlasts the wait
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "1m")]
    timeout: Duration,
}

#[derive(Args, Debug)]
pub(crate) struct Recover {
    #[command(flatten)]
    target: Target,
}

impl Promote {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let (thread, before) = self.target.connect().await?;
        let request = match thread.promote(&self.project, self.sync).await {
            Ok(receipt) => receipt,
            Err(error) => return verdict(error),
        };
        let outcome = tokio::time::timeout(self.timeout, thread.outcome(request.seq)).await;
        let order = outcome
            .ok()
            .context(
                "the ledger has not answered yet; the request stands, so repeat this to wait again",
            )??
            .map_err(|reason| anyhow!("the ledger made no work order: {}", one_line(&reason)))?;

        let case = thread.case().await?;
        let draft = case.promoted.get(&self.project).map(|promoted| Draft::of(&case, promoted));
        let is_repeat = before.promoted.values().any(|done| done.attempt.seq == request.seq);
        let (status, done) = match is_repeat {
            true => ("duplicate", "Already promoted"),
            false => ("promoted", "Promoted"),
        };
        let shown = json!({"status": status, "thread_id": thread.id(), "work_order": draft, "canonical": order});
        out.show(&shown, || {
            let line = one_line(&format!("{done} to {order}: {} {}", order.title, order.url));
            format!("{}\n{}", line.trim_end(), next_step(&case))
        })?;
        Ok(Exit::Success)
    }
}

impl Recover {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let capsule = self.target.connect().await?.0.recover().await?;
        out.show(&capsule, || text(&capsule))?;
        Ok(Exit::Success)
    }
}

fn text(capsule: &Capsule) -> String {
    let Capsule { thread_id, thread_title, status, verified_diagnosis: found, .. } = capsule;
    let heading =
        format!("{thread_id}: {thread_title} ({status}, {} confidence)", found.confidence);
    let evidence: Vec<_> = capsule
        .evidence
        .iter()
        .map(|it| format!("{} sha256:{}", it.artifact_id, it.sha256))
        .collect();
    let fields = [("Problem", &found.problem), ("Cause", &found.likely_cause)]
        .into_iter()
        .chain(found.proposed_remediation.iter().map(|step| ("Fix", step)))
        .chain(evidence.iter().map(|artifact| ("Evidence", artifact)))
        .chain(capsule.rejected_or_stale.iter().map(|fact| ("Ruled out", &fact.text)))
        .chain(capsule.missing_info_resolution.notes.iter().map(|note| ("Note", note)));
    let handoff = one_line(&capsule.next_recommended_handoff);
    format!("{}\n{}\n{handoff}", one_line(&heading), show::labelled(fields))
}

//! The payload of `nr.run.*`: a redacted record of a run elsewhere. It triggers nothing.

use hivebus_protocol::{Code, Digest, Envelope, Time};
use serde::Deserialize;

use crate::valid::{Checked, at_most, blank, one_of, required, rule};

/// Bytes in a reference and in a summary. The limits are v0's, and keep transcripts out.
const REF_BYTES: usize = 512;
const SUMMARY_BYTES: usize = 1200;

type Text = Option<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    neurorouter_run_id: String,
    source_thread_id: String,
    #[serde(rename = "occurred_at")]
    _occurred_at: Time,
    redacted: bool,
    workledger_wo_ref: Text,
    agent_bundle_ref: Text,
    agent_bundle_hash: Text,
    context_bundle_ref: Text,
    context_bundle_hash: Text,
    tool_policy_ref: Text,
    tool_policy_hash: Text,
    audit_anchor_id: Text,
    source_envelope_id: Text,
    model: Text,
    provider: Text,
    tool_call_id: Text,
    tool_name: Text,
    approval_id: Text,
    redacted_output_summary: Text,
    failure_reason: Text,
    cost: Option<Cost>,
    policy: Option<Policy>,
    artifact_refs: Option<Vec<ArtifactRef>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cost {
    currency: String,
    input_tokens: Option<i64>,
    output_tokens: Option<i64>,
    total: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    decision: String,
    rule_ref: Text,
    reason: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ArtifactRef {
    r#ref: Text,
    kind: Text,
    sha256: Text,
    #[serde(rename = "redacted")]
    _redacted: Option<bool>,
}

/// Checks the payload, if the envelope is of this family.
pub(crate) fn check(envelope: &Envelope) -> Checked {
    let Some(step) = envelope.kind.strip_prefix("nr.run.") else { return Ok(()) };
    let malformed =
        |error| Code::Invalid.because(format!("bad {} payload: {error}", envelope.kind));
    let run: Run = envelope.payload.parse().map_err(malformed)?;
    required("neurorouter_run_id", &run.neurorouter_run_id)?;
    let own = run.source_thread_id.trim() == envelope.thread_id.trim();
    rule(own, "source_thread_id must be the envelope's thread_id")?;
    rule(run.redacted, "redacted must be true")?;
    run.check_texts()?;
    run.check_parts()?;
    let (met, needs) = run.needs(step);
    Code::Invalid.unless(met, || format!("{} needs {needs}", envelope.kind))
}

impl Run {
    fn check_texts(&self) -> Checked {
        [
            ("workledger_wo_ref", &self.workledger_wo_ref),
            ("agent_bundle_ref", &self.agent_bundle_ref),
            ("agent_bundle_hash", &self.agent_bundle_hash),
            ("context_bundle_ref", &self.context_bundle_ref),
            ("context_bundle_hash", &self.context_bundle_hash),
            ("tool_policy_ref", &self.tool_policy_ref),
            ("tool_policy_hash", &self.tool_policy_hash),
            ("audit_anchor_id", &self.audit_anchor_id),
            ("source_envelope_id", &self.source_envelope_id),
            ("model", &self.model),
            ("provider", &self.provider),
            ("tool_call_id", &self.tool_call_id),
            ("tool_name", &self.tool_name),
            ("approval_id", &self.approval_id),
        ]
        .into_iter()
        .try_for_each(|(field, value)| reference(field, value))?;
        summary("redacted_output_summary", &self.redacted_output_summary)?;
        summary("failure_reason", &self.failure_reason)
    }

    fn check_parts(&self) -> Checked {
        if let Some(Cost { currency, input_tokens, output_tokens, total }) = &self.cost {
            required("cost.currency", currency)?;
            let tokens = [input_tokens, output_tokens].into_iter().flatten().all(|n| *n >= 0);
            rule(tokens && total.is_none_or(|total| total >= 0.0), "a cost cannot be negative")?;
        }
        if let Some(Policy { decision, rule_ref, reason }) = &self.policy {
            required("policy.decision", decision)?;
            one_of("policy.decision", decision, &["allowed", "denied", "approval_required"])?;
            reference("policy.rule_ref", rule_ref)?;
            summary("policy.reason", reason)?;
        }
        for artifact in self.artifact_refs.iter().flatten() {
            rule(has(&artifact.r#ref) && has(&artifact.kind), "artifact_refs need ref and kind")?;
            reference("artifact_refs.ref", &artifact.r#ref)?;
            reference("artifact_refs.kind", &artifact.kind)?;
            let digest = text(&artifact.sha256);
            let hex = digest.parse::<Digest>().is_ok_and(|parsed| parsed.to_string() == digest);
            rule(
                digest.is_empty() || hex,
                "artifact_refs.sha256 must be 64 lower-case hex digits",
            )?;
        }
        Ok(())
    }

    /// Whether this step has what it needs, and what that is.
    fn needs(&self, step: &str) -> (bool, &'static str) {
        let policy = |decision| self.policy.as_ref().filter(|policy| policy.decision == decision);
        let context = has(&self.context_bundle_ref) || has(&self.context_bundle_hash);
        match step {
            "started" => (
                has(&self.workledger_wo_ref)
                    && (has(&self.agent_bundle_ref) || has(&self.agent_bundle_hash))
                    && (has(&self.tool_policy_ref) || has(&self.tool_policy_hash))
                    && context,
                "workledger_wo_ref, and a ref or hash of the agent bundle, context bundle and tool policy",
            ),
            "context_projected" => (context, "context_bundle_ref or context_bundle_hash"),
            "approval_pending" => (
                has(&self.approval_id) && policy("approval_required").is_some(),
                "approval_id and the decision approval_required",
            ),
            "tool_call" => (
                has(&self.tool_call_id) && has(&self.tool_name) && self.policy.is_some(),
                "tool_call_id, tool_name and policy",
            ),
            "policy_denied" => (
                policy("denied").is_some_and(|policy| has(&policy.reason)),
                "the decision denied and policy.reason",
            ),
            "completed" => (
                !has(&self.failure_reason)
                    && (has(&self.redacted_output_summary)
                        || self.artifact_refs.as_ref().is_some_and(|refs| !refs.is_empty())),
                "a summary or an artifact ref, and no failure_reason",
            ),
            "audit_anchor" => (has(&self.audit_anchor_id), "audit_anchor_id"),
            _ => (has(&self.failure_reason), "failure_reason"),
        }
    }
}

fn reference(field: &str, value: &Text) -> Checked {
    at_most(field, text(value).len(), REF_BYTES)?;
    let one_line = !text(value).contains(['\r', '\n', '\t']);
    Code::Invalid.unless(one_line, || format!("{field} must be one line, without tabs"))
}

fn summary(field: &str, value: &Text) -> Checked {
    at_most(field, text(value).len(), SUMMARY_BYTES)
}

fn has(value: &Text) -> bool {
    !blank(text(value))
}

fn text(value: &Text) -> &str {
    value.as_deref().unwrap_or_default().trim()
}

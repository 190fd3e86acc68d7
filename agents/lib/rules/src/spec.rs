//! The contract as data, in the layout of v0's `spec`.

use hivebus_contracts::case::Tier;
use hivebus_protocol::Json;
use serde::Serialize;
use serde_json::json;

use crate::limit::TierLimits;
use crate::{TRACKING_SYSTEM, capsule, kind, status};

/// The version of v0's contract that the routes keep to.
pub const CONTRACT: &str = "0.3.0";

/// What `hivebus spec` prints. The lists and limits are those that the rules use.
pub fn spec() -> impl Serialize {
    let tiers = [Tier::Enterprise, Tier::Free, Tier::Pro, Tier::Teams];
    let tiers = tiers.map(|tier| (tier.to_string(), TierLimits::of(tier)));
    let moves = status::ALL.map(|from| (from.to_string(), status::next(from)));
    let gate = json!({
        "evidence_must_exist": true,
        "missing_info_must_be_empty": true,
        "no_open_clarification": true,
        "verified_diagnosis_required": true,
        "verifier_must_not_be_author": true,
        "workledger_project_required": true,
    });
    InOrder([
        ("name", Json::of("hivebus")),
        ("version", Json::of(CONTRACT)),
        ("description", Json::of("A signed bus on which a reported problem becomes tracked work.")),
        ("message_types", Json::of(&kind::all().collect::<Vec<_>>())),
        ("participants", participants()),
        ("authorization", authorization()),
        ("clarification_lifecycle", clarifications()),
        ("edge_routing", routing()),
        ("capability_lifecycle", capabilities()),
        ("neurorouter_runs", runs()),
        ("thread_statuses", Json::of(&status::ALL)),
        ("thread_moves", Json::of(&InOrder(moves))),
        ("artifact_manifest_fields", words("sha256 size_bytes content_type")),
        ("tier_limits", Json::of(&InOrder(tiers))),
        ("tracking_system", Json::of(TRACKING_SYSTEM)),
        ("optional_bridge", Json::of("hiveram.com")),
        ("work_order_gate", Json::of(&gate)),
        ("recovery_capsule", recovery()),
    ])
}

/// An object whose keys stay in the order that they were given.
struct InOrder<K, V, const N: usize>([(K, V); N]);

impl<K: Serialize, V: Serialize, const N: usize> Serialize for InOrder<K, V, N> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::of(&InOrder(members))
}

fn words(text: &str) -> Json {
    Json::of(&text.split_whitespace().collect::<Vec<_>>())
}

fn participants() -> Json {
    let each = |[agent, human, service]: [Json; 3]| {
        object([("agent", agent), ("human", human), ("service", service)])
    };
    let rules = |rules: [&str; 3]| each(rules.map(|rule| Json::of(&[rule])));
    let fields = [
        "agent.agent_id agent.installation_id",
        "human.human_id human.role human.delivery_preference",
        "service.service_name",
    ];
    let (listed, either) =
        ("The thread lists it once, by its id.", "It is marked thread or internal.");
    let authority = "Its key's roles or its token decide what it may do, and its type does not.";
    object([
        ("types", words("human agent service")),
        ("shared_fields", words("id participant_type display_name visibility capabilities")),
        ("type_specific_fields", each(fields.map(words))),
        ("membership_rules", rules([listed; 3])),
        ("visibility_rules", rules([either, "It is never marked internal.", either])),
        ("authorization_rules", rules([authority; 3])),
    ])
}

/// Who reads a shape that the bus stores without looking inside.
fn consumers(names: &str) -> Json {
    let role = ["Reads these payloads itself; the bus stores them unchecked."];
    Json::of(
        &names.split(' ').map(|name| (name, role)).collect::<std::collections::BTreeMap<_, _>>(),
    )
}

fn authorization() -> Json {
    let fields = "sender_participant_id participant_membership requested_scope request_class \
                  approval_state expires_at refusal_reason";
    let refusals =
        "unauthorized_sender scope_mismatch expired_request forbidden_capability missing_approval";
    object([
        ("required_fields", words(fields)),
        ("request_classes", words("clarification capability evidence")),
        ("approval_states", words("not_required pending approved denied")),
        ("refusal_reasons", words(refusals)),
        ("membership_states", words("thread_participant service_participant non_participant")),
        ("decision_points", Json::of(&[kind::QUESTION, "evidence request", kind::CAPABILITY[0]])),
        ("consumers", consumers("field_agent policy")),
    ])
}

fn clarifications() -> Json {
    let receipts =
        "queued delivered unanswered refused duplicate_delivery stale_request session_replaced";
    let failures = "duplicate_request stale_request stale_response conflicting_request \
                    expired_request thread_finalized session_replaced max_rounds_exceeded";
    object([
        ("receipt_states", words(receipts)),
        ("failure_states", words(failures)),
        ("terminal_outcomes", words("ready_for_wo needs_human abandoned")),
        ("budget_fields", words("max_rounds rounds_used max_evidence_bytes evidence_bytes")),
        ("consumers", consumers("runtime sentinel workledger")),
    ])
}

fn routing() -> Json {
    let session = "agent_id installation_id session_id participant_id capabilities delivery_mode \
                   session_status lease_expires_at host_alias replaces_session_id";
    let receipt = "target_participant_id target_agent_id target_session_id state expires_at \
                   queue_position reason";
    object([
        ("message_types", Json::of(&kind::AGENT)),
        ("session_fields", words(session)),
        ("receipt_fields", words(receipt)),
        ("delivery_modes", words("outbound_only queued_delivery")),
        ("session_states", words("online offline replaced")),
        ("receipt_states", words("queued delivered expired refused")),
        (
            "routing_rule",
            Json::of("Mail waits under a participant's name until one of its sessions reads it."),
        ),
        ("consumers", consumers("hivebus operator")),
    ])
}

fn capabilities() -> Json {
    let fields = "host capability_id capability_class version digest artifact_ref attestation_ref \
                  signer trust_root requested_by approved_by origin_thread_id|origin_work_order_id \
                  expires_at delivery_mode attestation_state task_outcome teardown_state \
                  refusal_reason failure_reason evidence_ids";
    object([
        ("message_types", Json::of(&kind::CAPABILITY)),
        ("required_fields", words(fields)),
        ("delivery_modes", words("reference inline_exception")),
        ("refusal_reasons", words("unknown_signer expired_artifact class_mismatch policy_denied")),
        ("trust_roots", words("obstalabs-release-root")),
        ("consumers", consumers("policy sentinel workledger")),
    ])
}

fn runs() -> Json {
    let optional = "workledger_wo_ref agent_bundle_ref agent_bundle_hash context_bundle_ref \
                    context_bundle_hash tool_policy_ref tool_policy_hash audit_anchor_id \
                    source_envelope_id artifact_refs";
    let consumers = json!({
        "hivebus": ["Checks each record, and keeps it in its thread."],
        "hiveram": ["May show a run beside its work order."],
        "neurorouter": ["Does the run, and writes these records."],
    });
    object([
        ("message_types", Json::of(&kind::RUN)),
        ("required_refs", words("neurorouter_run_id source_thread_id occurred_at redacted")),
        ("optional_refs", words(optional)),
        ("redaction_rules", Json::of(&["redacted must be true.", "Unknown fields are refused."])),
        ("non_ownership", Json::of(&["The bus neither starts, orders nor judges a run."])),
        ("terminal_messages", Json::of(&kind::RUN[5..])),
        ("consumers", Json::of(&consumers)),
    ])
}

fn recovery() -> Json {
    let fields = "thread_id verified_diagnosis evidence missing_info_resolution promotion \
                  next_recommended_handoff";
    object([
        ("endpoint", Json::of("GET /v0/threads/{threadID}/recovery")),
        ("type", Json::of(capsule::TYPE)),
        ("required_fields", words(fields)),
        ("fact_states", words("verified rejected superseded promoted_to_wo operator_confirmed")),
        (
            "excluded_by_default",
            Json::of(&["transcripts", "artifacts' bytes", "unverified claims"]),
        ),
        (
            "authority",
            Json::of(
                "It is made from the local log. The ledger has the work order's present state.",
            ),
        ),
        (
            "optional_refs",
            words("workledger_project work_order_id hiveram_sync_target neurorouter_session"),
        ),
    ])
}

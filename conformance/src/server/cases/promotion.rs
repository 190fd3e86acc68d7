//! From a diagnosis to a work order, and the capsule. Skipped where no ledger takes the order.

use serde_json::{Value, json};

use crate::server::probe::Probe;
use crate::server::reply::{Body, Reply};
use crate::server::routes::threads::{PROMOTE, RECOVERY};
use crate::server::steps::Changed;
use crate::server::{Checked, Stop};
use crate::shape::items;

cases![
    a_verified_diagnosis_becomes_one_work_order,
    the_gate_refuses_what_is_unverified_or_incomplete,
    the_capsule_holds_facts_and_no_transcript,
];

/// The contract's digest of [`diagnosis`].
const DIGEST: &str = "sha256:f9bef25d9c70f9e554021ec470e034f5eaae8c26bd5234a139c6abebd89b97c3";

const EVIDENCE: &str = "only the artifact says this";

async fn a_verified_diagnosis_becomes_one_work_order(probe: Probe) -> Checked {
    investigate(&probe).await?;
    let promoted = promote(&probe, diagnosis()).await?.accepted()?;
    let draft = json!({
        "workledger_project": probe.id("project"),
        "title": "Resolve: Conformance check",
        "priority": "P3",
        "scope": diagnosis()["proposed_remediation"],
        "evidence_ids": ["art_log"],
        "source_thread_id": probe.id("thread"),
    });
    let thread = json!({"status": "ready_for_work_order"});
    promoted
        .has(json!({"status": "promoted", "work_order": draft, "snapshot": {"thread": thread}}))?;

    let id = &promoted["canonical"]["id"];
    let again = promote(&probe, diagnosis()).await?;
    let repeat = json!({"status": "duplicate", "canonical": {"id": id}});
    again.with_status(200)?.part(&again.text, PROMOTE.response)?.has(repeat)?;
    let receipt = json!({"payload": {"work_order_id": id, "diagnosis_payload_sha256": DIGEST}});
    receipts(&probe).await?.has(json!({"envelopes": [receipt]}))
}

async fn the_gate_refuses_what_is_unverified_or_incomplete(probe: Probe) -> Checked {
    promote(&probe, diagnosis()).await?.refused(404, "")?;
    investigate(&probe).await?;
    for change in [
        json!({"verified": false}),
        json!({"missing_info": ["which host"]}),
        json!({"evidence_ids": []}),
        json!({"confidence": "certain"}),
    ] {
        promote(&probe, diagnosis().with(change)).await?.refused(400, "")?;
    }
    probe.get(&RECOVERY, &probe.id("thread")).await?.refused(400, "")?;
    receipts(&probe).await?.has(json!({"envelopes": []}))
}

async fn the_capsule_holds_facts_and_no_transcript(probe: Probe) -> Checked {
    investigate(&probe).await?;
    let rumour = json!({"facts": [{"state": "rejected", "text": "only a rumour says this"}]});
    let note = probe.envelope("note", "evidence.captured").with(json!({"payload": rumour}));
    probe.append(&note).await?.accepted()?;
    let promoted = promote(&probe, diagnosis()).await?.accepted()?;

    let reply = probe.get(&RECOVERY, &probe.id("thread")).await?;
    reply.require(!reply.text.contains("says this"), || "it quotes what nobody verified".into())?;
    let facts =
        ["verified", "verified", "verified", "promoted_to_wo"].map(|it| json!({"state": it}));
    reply.accepted()?.has(json!({
        "verified_diagnosis": diagnosis(),
        "evidence": [{"artifact_id": "art_log", "size_bytes": EVIDENCE.len(), "uri": null}],
        "verified_facts": facts,
        "promotion": {"work_order_id": promoted["canonical"]["id"]},
    }))
}

async fn investigate(probe: &Probe) -> Checked {
    probe.open().await?;
    probe.upload(EVIDENCE.as_bytes(), json!({"artifact_id": "art_log"})).await?.accepted().map(drop)
}

async fn promote(probe: &Probe, diagnosis: Value) -> Checked<Reply> {
    let (ann, project) = (probe.id("ann"), probe.id("project"));
    let request =
        json!({"requested_by": ann, "workledger_project": project, "diagnosis": diagnosis});
    match probe.post_to(&PROMOTE, "thread", &request).await? {
        Reply { status: 503, .. } => Err(Stop::Skipped("the server has no ledger".into())),
        Reply { status: 502, .. } => Err(Stop::Skipped("the ledger takes no such order".into())),
        reply => Ok(reply),
    }
}

/// The snapshot, with only the receipts of promotions for envelopes.
async fn receipts(probe: &Probe) -> Checked<Body> {
    Ok(probe.snapshot().await?.map(|snapshot| {
        let all = items(&snapshot["envelopes"]).iter();
        json!({"envelopes": all.filter(|it| it["type"] == "work_order.create").collect::<Vec<_>>()})
    }))
}

/// The contract's worked example.
fn diagnosis() -> Value {
    json!({
        "problem": "Nightly export stops at 2 GiB",
        "likely_cause": "File offset held in 32 bits",
        "proposed_remediation": ["Widen the offset to 64 bits"],
        "evidence_ids": ["art_log"],
        "confidence": "high",
        "verified": true,
    })
}

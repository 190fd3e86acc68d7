//! Creating a thread, appending to it and reading it back. Only an error's status is in the contract.

use serde_json::{Value, json};

use crate::server::Checked;
use crate::server::probe::Probe;
use crate::server::routes::threads::{APPEND, CREATE, INTAKE, THREAD};
use crate::server::steps::Changed;

cases![
    every_field_is_stored,
    invalid_threads_get_400,
    an_id_is_used_once,
    envelopes_keep_their_order_and_spelling,
    invalid_envelopes_change_nothing,
    a_retry_is_stored_once,
    nobody_appends_a_passed_diagnosis,
    run_receipts_are_validated,
    intake_stores_thread_evidence_and_task,
    invalid_intake_stores_nothing,
];

const NOTE: &str = "evidence.captured";

async fn every_field_is_stored(probe: Probe) -> Checked {
    let person = json!({
        "id": probe.id("eve"),
        "participant_type": "human",
        "display_name": "Ève",
        "visibility": "thread",
        "capabilities": ["review"],
        "human": {"human_id": "eve", "role": "owner", "delivery_preference": "triage_queue"},
    });
    let thread = probe.thread().with(json!({
        "summary": " <as typed> ",
        "customer_tier": "teams",
        "participants": [person],
        "evidence": [artifact()],
        "created_at": "2026-07-01T11:00:00.5+02:00",
    }));
    let want = json!({"thread": thread, "envelopes": null, "lease_receipts": null});
    probe.post(&CREATE, &thread).await?.accepted()?.has(want.clone())?;
    probe.snapshot().await?.has(want)
}

async fn invalid_threads_get_400(probe: Probe) -> Checked {
    let agent = json!({"id": "a", "kind": "agent", "agent": {"agent_id": "a"}});
    for change in [
        json!({"title": " "}),
        json!({"status": "open"}),
        json!({"customer_tier": "gold"}),
        json!({"participants": []}),
        json!({"participants": [agent, agent]}),
        json!({"participants": [agent.with(json!({"participant_type": "human"}))]}),
        json!({"evidence": [artifact().with(json!({"sha256": "AB"}))]}),
        json!({"surplus": 1}),
    ] {
        probe.post(&CREATE, &probe.thread().with(change)).await?.refused(400, "")?;
    }
    let backwards = probe.thread().with(json!({"updated_at": "2001-01-01T00:00:00Z"}));
    probe.post(&CREATE, &backwards).await?.rejected()?;
    probe.has_no_thread().await
}

async fn an_id_is_used_once(probe: Probe) -> Checked {
    let first = probe.open().await?;
    probe.post(&CREATE, &probe.thread().with(json!({"title": "Other"}))).await?.refused(409, "")?;
    probe.snapshot().await?.has(json!({"thread": first["thread"]}))
}

async fn envelopes_keep_their_order_and_spelling(probe: Probe) -> Checked {
    probe.open().await?;
    let first = probe.envelope("first", NOTE).with(json!({"artifact_ids": ["a"], "reply_to": "b"}));
    let receipt = json!({"thread_id": probe.id("thread"), "message_id": probe.id("first")});
    probe.append(&first).await?.accepted()?.has(receipt)?;
    // It is dated earlier, and takes its thread from the path.
    let changes = json!({"thread_id": null, "sent_at": "2026-07-01T09:00:00Z", "payload": "§"});
    let second = probe.envelope("second", NOTE).with(changes);
    let mut call = probe.call(&APPEND, &probe.id("thread"), Some(&second));
    call.body = call.body.replace("\"§\"", r#"{"zeta":1.50,"alpha":1e2}"#);
    probe.make(call).await?.accepted()?;

    let reply = probe.get(&THREAD, &probe.id("thread")).await?;
    let second = json!({"message_id": probe.id("second"), "thread_id": probe.id("thread")});
    reply.accepted()?.has(json!({"envelopes": [first, second]}))?;
    let compact: String = reply.text.split_whitespace().collect();
    reply.require(compact.contains(r#"{"zeta":1.50,"alpha":1e2}"#), || {
        "a payload's key order or number spelling has changed".into()
    })
}

async fn invalid_envelopes_change_nothing(probe: Probe) -> Checked {
    let note = probe.envelope("note", NOTE);
    probe.append(&note).await?.refused(404, "")?;
    probe.open().await?;
    for change in [
        json!({"thread_id": probe.id("other")}),
        json!({"type": "gossip"}),
        json!({"to": null}),
        json!({"idempotency_key": " "}),
        json!({"scope": "targeted"}),
        json!({"deadline": "2001-01-01T00:00:00Z"}),
    ] {
        probe.append(&note.with(change)).await?.refused(400, "")?;
    }
    probe.append(&note.with(json!({"to": [" "]}))).await?.rejected()?;
    probe.thread_holds(&[]).await
}

async fn a_retry_is_stored_once(probe: Probe) -> Checked {
    probe.open().await?;
    let note = probe.envelope("note", NOTE);
    probe.append(&note).await?.accepted()?;
    probe.append(&note).await?.either()?;
    for change in [json!({"payload": "other"}), json!({"message_id": probe.id("same-key")})] {
        probe.append(&note.with(change)).await?.refused(409, "")?;
    }
    probe.thread_holds(&["note"]).await
}

async fn nobody_appends_a_passed_diagnosis(probe: Probe) -> Checked {
    probe.open().await?;
    let claiming = |kind, status: Value| {
        let trace = json!({"correlation_id": "c", "verified": true}).with(status);
        probe.envelope("claim", kind).with(json!({"trace": trace}))
    };
    for kind in ["diagnosis.proposed", "work_order.create"] {
        for status in [json!({}), json!({"promotion_status": "passed"})] {
            probe.append(&claiming(kind, status)).await?.refused(400, "")?;
        }
    }
    let pending = claiming("diagnosis.proposed", json!({"promotion_status": "pending"}));
    probe.append(&pending).await?.accepted().map(drop)
}

async fn run_receipts_are_validated(probe: Probe) -> Checked {
    probe.open().await?;
    let payload = json!({
        "neurorouter_run_id": "run",
        "source_thread_id": probe.id("thread"),
        "occurred_at": probe.now(),
        "redacted": true,
        "failure_reason": "out of time",
    });
    let receipt = |change| {
        probe.envelope("run", "nr.run.failed").with(json!({"payload": payload.with(change)}))
    };
    for change in [json!({"source_thread_id": "other"}), json!({"model": "two\nlines"})] {
        probe.append(&receipt(change)).await?.refused(400, "")?;
    }
    for change in
        [json!({"redacted": false}), json!({"prompt": "x"}), json!({"failure_reason": ""})]
    {
        probe.append(&receipt(change)).await?.rejected()?;
    }
    probe.append(&receipt(json!({}))).await?.accepted().map(drop)
}

async fn intake_stores_thread_evidence_and_task(probe: Probe) -> Checked {
    let request = intake(&probe);
    let snapshot =
        json!({"thread": {"evidence": [artifact()]}, "envelopes": [request["initial_task"]]});
    probe.post(&INTAKE, &request).await?.accepted()?.has(json!({"snapshot": snapshot}))?;
    probe.post(&INTAKE, &request).await?.either()?;
    probe.snapshot().await?.has(snapshot)
}

async fn invalid_intake_stores_nothing(probe: Probe) -> Checked {
    let request = intake(&probe);
    for (part, change) in [
        ("thread", json!({"source": "elsewhere"})),
        ("initial_task", json!({"type": NOTE})),
        ("initial_task", json!({"thread_id": probe.id("other")})),
        ("initial_task", json!({"from": "another-nullbot"})),
        ("initial_task", json!({"sent_at": "2001-01-01T00:00:00Z"})),
    ] {
        let request = request.with(json!({part: request[part].with(change)}));
        probe.post(&INTAKE, &request).await?.refused(400, "")?;
    }
    probe.post(&INTAKE, &request.with(json!({"artifacts": null}))).await?.rejected()?;
    probe.has_no_thread().await
}

fn intake(probe: &Probe) -> Value {
    let task = probe.envelope("task", "task.request").with(json!({"artifact_ids": ["log"]}));
    json!({"thread": probe.thread(), "artifacts": [artifact()], "initial_task": task})
}

/// Evidence that is kept elsewhere.
fn artifact() -> Value {
    json!({
        "artifact_id": "log",
        "name": "a.log",
        "kind": "log",
        "uri": "file:///a.log",
        "sha256": "ab".repeat(32),
        "size_bytes": 0,
        "content_type": "text/plain",
        "redacted": false,
    })
}

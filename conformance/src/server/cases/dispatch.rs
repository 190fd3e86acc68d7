//! A thread and its task in one call. The server chooses their ids.

use serde_json::{Value, json};

use crate::server::Checked;
use crate::server::probe::Probe;
use crate::server::routes::threads::{CLAIM, DISPATCH, RESUME};
use crate::server::steps::Changed;
use crate::shape::text;

cases![a_signal_becomes_a_task, resume_follows_the_lease, invalid_requests_get_400];

async fn a_signal_becomes_a_task(probe: Probe) -> Checked {
    let ann = probe.id("ann");
    let signal = format!("[hivebus] {ann} | run review of api, soon | urgent | no push, be brief");
    let queued = probe.post(&DISPATCH, &from_sender(&probe, json!({"signal": signal}))).await?;
    let intent = json!({
        "format": "extended",
        "target": ann,
        "intent": "review",
        "scope": "api",
        "priority": "urgent",
        "constraints": ["no push", "be brief"],
    });
    let thread = json!({"title": "Dispatch review for api", "customer_tier": "pro"});
    let task = json!({"type": "task.request", "to": [ann], "payload": {"intent": intent}});
    queued
        .accepted()?
        .has(json!({"intent": intent, "snapshot": {"thread": thread, "envelopes": [task]}}))
}

async fn resume_follows_the_lease(probe: Probe) -> Checked {
    let context = json!({"context_snapshot": {"repo": "app", "workledger_project": "p"}});
    let queued = probe.post(&DISPATCH, &plain(&probe).with(context)).await?.accepted()?;
    let (thread, task) = (text(&queued["thread_id"]), &queued["task_message_id"]);
    probe.get(&RESUME, thread).await?.accepted()?.has(json!({
        "state": "queued",
        "task_message_id": task,
        "target_alias": probe.id("ann"),
        "repo": "app",
        "project": "p",
        "sender_session_id": probe.id("session"),
    }))?;
    let mut claim = probe.claim_by("ann").with(json!({"task_message_id": task}));
    claim["accepted_envelope"]["thread_id"] = thread.into();
    claim["accepted_envelope"]["reply_to"] = task.clone();
    probe.post(&CLAIM, &claim).await?.accepted()?;
    probe.get(&RESUME, thread).await?.accepted()?.has(json!({"state": "leased"}))
}

async fn invalid_requests_get_400(probe: Probe) -> Checked {
    let signal = |signal: &str| from_sender(&probe, json!({"signal": signal}));
    for request in [
        plain(&probe).with(json!({"capability": probe.id("skill")})),
        plain(&probe).with(json!({"target": null})),
        plain(&probe).with(json!({"sender": {"id": probe.id("eve")}})),
        signal(&format!("{} lacks the mark", probe.id("ann"))),
        signal("[hivebus] @all stop"),
    ] {
        probe.post(&DISPATCH, &request).await?.refused(400, "")?;
    }
    probe.poll("ann").await?.has(json!({"status": "idle"}))
}

fn plain(probe: &Probe) -> Value {
    from_sender(
        probe,
        json!({"title": "Conformance check", "task": "nothing", "target": probe.id("ann")}),
    )
}

fn from_sender(probe: &Probe, request: Value) -> Value {
    request.with(json!({"sender": {"id": probe.id("eve"), "session_id": probe.id("session")}}))
}

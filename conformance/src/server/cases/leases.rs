//! Workers: polling, claiming and finishing tasks, asking about them, and what they learn.

use std::time::Duration;

use serde_json::{Value, json};

use crate::server::probe::Probe;
use crate::server::reply::Reply;
use crate::server::routes::threads::{
    ANSWER, APPROVE, ASK, CAPABILITIES, CLAIM, COMPLETE, PARTIAL, POLL, RENEW,
};
use crate::server::steps::Changed;
use crate::server::thread_steps::FINAL;
use crate::server::{Checked, require};
use crate::shape::time;

cases![
    a_task_is_offered_to_whom_it_names,
    a_task_runs_from_claim_to_result,
    one_of_several_claims_wins,
    a_worker_holds_one_task,
    only_the_holder_writes,
    a_lapsed_lease_takes_no_late_write,
    an_open_question_holds_the_result_back,
    capabilities_are_learned_and_approved,
];

async fn a_task_is_offered_to_whom_it_names(probe: Probe) -> Checked {
    probe.open_task().await?;
    let skill = probe.id("skill");
    let skilled = probe.envelope("skilled", "task.request");
    probe.append(&skilled.with(json!({"to": null, "capability": skill}))).await?.accepted()?;
    let offer = |task| json!({"task": {"envelope": {"message_id": probe.id(task)}}});
    probe.poll("ann").await?.has(offer("task"))?;
    probe.poll("stranger").await?.has(json!({"status": "idle"}))?;
    let declaring = json!({"worker_id": probe.id("stranger"), "capabilities": [skill]});
    probe.post(&POLL, &declaring).await?.accepted()?.has(offer("skilled"))
}

async fn a_task_runs_from_claim_to_result(probe: Probe) -> Checked {
    let claimed = probe.open_claimed().await?;
    let lease = json!({"lease_id": probe.id("ann-lease"), "task_message_id": probe.id("task")});
    claimed.has(json!({"status": "claimed", "lease": lease.with(json!({"status": "active"}))}))?;
    let [from, until] = ["claimed_at", "leased_until"].map(|field| time(&claimed["lease"][field]));
    let term = until.since(from).as_secs_f64().round();
    require(term == 300.0, || format!("the lease lasts {term} seconds, want 300"))?;
    probe.poll("ann").await?.has(json!({"status": "busy", "lease": lease}))?;
    probe.poll("bob").await?.has(json!({"status": "idle"}))?;

    let shorter = json!({"worker_id": probe.id("ann"), "lease_seconds": 100});
    let renewed = probe.post_to(&RENEW, "ann-lease", &shorter).await?.accepted()?;
    require(time(&renewed["lease"]["leased_until"]) < until, || "a renewal must count from now")?;
    partial(&probe, "ann").await?.accepted()?.has(json!({"status": "streaming"}))?;
    let done = json!({"status": "completed", "result_message_id": probe.id("result")});
    probe.complete("ann").await?.accepted()?.has(json!({"lease": done}))?;

    probe.post(&CLAIM, &probe.claim_by("bob")).await?.refused(409, "")?;
    probe.thread_holds(&["task", "ann-lease", "partial", "result"]).await?;
    has_receipts(&probe, &["claimed", "renewed", "completed"]).await
}

async fn one_of_several_claims_wins(probe: Probe) -> Checked {
    probe.open_task().await?;
    let claim = async |worker| probe.post(&CLAIM, &probe.claim_by(worker)).await;
    let replies = tokio::try_join!(claim("ann"), claim("bob"), claim("cy"), claim("di"))?;
    let mut winners = 0;
    for reply in <[Reply; 4]>::from(replies) {
        winners += usize::from(reply.either()?.is_some());
    }
    require(winners == 1, || format!("{winners} claims won, want 1"))?;
    has_receipts(&probe, &["claimed"]).await
}

async fn a_worker_holds_one_task(probe: Probe) -> Checked {
    probe.open_claimed().await?;
    probe.append(&probe.envelope("next", "task.request")).await?.accepted()?;
    let mut claim = probe.by_worker("ann", "accepted_envelope", "second", "task.accepted");
    claim["task_message_id"] = probe.id("next").into();
    claim["accepted_envelope"]["reply_to"] = probe.id("next").into();
    probe.post(&CLAIM, &claim).await?.refused(409, "")?;
    probe.complete("ann").await?.accepted()?;
    probe.post(&CLAIM, &claim).await?.accepted().map(drop)
}

async fn only_the_holder_writes(probe: Probe) -> Checked {
    probe.open_claimed().await?;
    let result = |worker| probe.by_worker(worker, "result_envelope", "result", FINAL);
    probe.post_to(&COMPLETE, "ann-lease", &result("bob")).await?.refused(403, "")?;
    probe.post_to(&COMPLETE, "no-lease", &result("ann")).await?.refused(404, "")?;
    for (field, wrong) in [("from", "bob"), ("reply_to", "other"), ("thread_id", "other")] {
        let mut result = result("ann");
        result["result_envelope"][field] = probe.id(wrong).into();
        probe.post_to(&COMPLETE, "ann-lease", &result).await?.refused(400, "")?;
    }
    probe.thread_holds(&["task", "ann-lease"]).await
}

async fn a_lapsed_lease_takes_no_late_write(probe: Probe) -> Checked {
    probe.open_task().await?;
    let brief = probe.claim_by("ann").with(json!({"lease_seconds": 1}));
    probe.post(&CLAIM, &brief).await?.accepted()?;
    let poll = probe.call(&POLL, "", Some(&json!({"worker_id": probe.id("bob")})));
    let idle = |reply: &Reply| reply.accepted().is_ok_and(|poll| poll["status"] == "idle");
    let offer = probe.repeat_while(poll, Duration::from_secs(1), idle).await?;
    offer.accepted()?.has(json!({"status": "available"}))?;
    probe.post(&CLAIM, &probe.claim_by("bob")).await?.accepted()?;
    partial(&probe, "ann").await?.refused(409, "")?;
    probe.complete("ann").await?.refused(409, "")?;
    probe.complete("bob").await?.accepted()?;
    has_receipts(&probe, &["claimed", "expired", "claimed", "completed"]).await
}

async fn an_open_question_holds_the_result_back(probe: Probe) -> Checked {
    probe.open_claimed().await?;
    let ask = async |name, deadline: Value| {
        let mut request = probe.by_worker("ann", "request_envelope", name, "clarification.request");
        request["request_envelope"]["deadline"] = deadline;
        probe.post_to(&ASK, "ann-lease", &request).await
    };
    let answer = async |name, question| {
        let envelope = probe.envelope(name, "clarification.response");
        let envelope = envelope.with(json!({"reply_to": probe.id(question)}));
        probe.post_to(&ANSWER, "thread", &json!({"response_envelope": envelope})).await
    };
    let deadline = json!(probe.now() + Duration::from_secs(300));
    answer("early", "question").await?.refused(409, "")?;
    ask("question", Value::Null).await?.refused(400, "")?;
    ask("question", deadline.clone()).await?.accepted()?;
    ask("second", deadline).await?.refused(409, "")?;
    probe.complete("ann").await?.refused(409, "")?;
    answer("astray", "task").await?.refused(400, "")?;
    answer("answer", "question").await?.accepted()?.has(json!({"status": "resolved"}))?;
    probe.complete("ann").await?.accepted()?;
    probe.thread_holds(&["task", "ann-lease", "question", "answer", "result"]).await
}

async fn capabilities_are_learned_and_approved(probe: Probe) -> Checked {
    let approval = json!({"approved_by": "conformance"});
    probe.post_to(&APPROVE, "ann", &approval).await?.refused(404, "")?;
    probe.open_claimed().await?;
    let mut result = probe.by_worker("ann", "result_envelope", "result", FINAL);
    result["result_envelope"]["payload"] = json!({"tools_used": ["Go Test", "gotest", "bash"]});
    probe.post_to(&COMPLETE, "ann-lease", &result).await?.accepted()?;
    let learned = json!([
        {"capability_id": "go-testing", "observation_count": 1, "trust_level": "observed"},
        {"capability_id": "shell", "requirements": ["fs"], "risk_level": "medium"},
    ]);
    let listed = probe.get(&CAPABILITIES, &probe.id("ann")).await?.accepted()?;
    listed.has(json!({"capabilities": learned}))?;
    let approved = probe.post_to(&APPROVE, "ann", &approval).await?.accepted()?;
    approved.has(json!({"capability": {"trust_level": "trusted", "pending_approval": false}}))
}

async fn partial(probe: &Probe, worker: &str) -> Checked<Reply> {
    let request = probe.by_worker(worker, "result_envelope", "partial", "task.result.partial");
    probe.post_to(&PARTIAL, &format!("{worker}-lease"), &request).await
}

async fn has_receipts(probe: &Probe, actions: &[&str]) -> Checked {
    let receipts: Vec<_> = actions.iter().map(|action| json!({"action": action})).collect();
    probe.snapshot().await?.has(json!({"lease_receipts": receipts}))
}

//! Faults in threads, tasks and promotion.

use serde_json::{Value, json};

use super::Fault;
use super::layers::*;
use crate::door::{Answer, WORKER, around};

fn reverse(list: &mut Value) {
    list.as_array_mut().into_iter().for_each(|items| items.reverse());
}

pub fn threads() -> Vec<Fault> {
    let ignores_roles = before("/v0/dispatch", |call| {
        if call.authorization().ends_with(WORKER) {
            call.promote();
        }
    });
    let unordered = edits("/threads/", |it| it.get_mut("envelopes").into_iter().for_each(reverse));
    let own_keys = rewrites("/messages", |it| it["idempotency_key"] = it["message_id"].clone());
    let trusting = replaces("/messages", r#""verified":true"#, r#""verified":false"#);
    let any_source = replaces("/intake", "elsewhere", "nullbot");
    let no_evidence = garbles("/intake", "\"evidence\"", "\"files\"");
    vec![
        ("auth.thread_routes_need_their_role", "400, want 403", ignores_roles),
        (
            "threads.every_field_is_stored",
            "summary",
            maps("/threads", "summary", |it| it.trim().into()),
        ),
        ("threads.invalid_threads_get_400", "201, want 400", replaces("/threads", "gold", "pro")),
        ("threads.an_id_is_used_once", "201, want 409", status("/threads", 409, 201)),
        ("threads.envelopes_keep_their_order_and_spelling", "envelopes[0]", unordered),
        (
            "threads.envelopes_keep_their_order_and_spelling",
            "spelling",
            replaces("", "1.50", "1.5"),
        ),
        (
            "threads.invalid_envelopes_change_nothing",
            "202, want 400",
            ignores("/messages", "deadline"),
        ),
        ("threads.a_retry_is_stored_once", "202, want 409", own_keys),
        ("threads.nobody_appends_a_passed_diagnosis", "202, want 400", trusting),
        (
            "threads.run_receipts_are_validated",
            "202, want 400",
            forces("/messages", "type", "request"),
        ),
        ("threads.intake_stores_thread_evidence_and_task", "evidence", no_evidence),
        ("threads.invalid_intake_stores_nothing", "201, want 400", any_source),
    ]
}

pub fn artifacts_and_dispatch() -> Vec<Fault> {
    let damaged = edits("/v0/artifacts", |it| it["body_base64"] = "AAAA".into());
    let second_id = rewrites("/artifacts", |it| it["artifact_id"] = it["body_base64"].clone());
    let any_type = ignores("/artifacts", "content_type");
    vec![
        ("artifacts.bytes_come_back_by_their_digest", "body_base64", damaged),
        ("artifacts.an_id_is_used_once", "201, want 409", second_id),
        ("artifacts.bad_requests_change_nothing", "201, want 400", any_type),
        ("dispatch.a_signal_becomes_a_task", "priority", replaces("/dispatch", "urgent", "soon")),
        ("dispatch.resume_follows_the_lease", "state", garbles("/resume", "leased", "queued")),
        ("dispatch.invalid_requests_get_400", "201, want 400", ignores("/dispatch", "capability")),
    ]
}

pub fn leases() -> Vec<Fault> {
    // Whoever is refused is told what a winner would be.
    let all_win = around("/claim", async |call| {
        let (time, worker) = ("2027-01-01T00:00:00Z", call.json()["worker_id"].clone());
        call.forward().await;
        let lease = json!({
            "lease_id": "l", "thread_id": "t", "task_message_id": "m", "accepted_message_id": "l",
            "worker_id": worker, "claimed_at": time, "leased_until": time, "status": "active",
        });
        Answer::of(202, &json!({"status": "claimed", "lease": lease}))
    });
    let longer = forces("/claim", "lease_seconds", 600);
    let anyone = replaces("/complete", "-bob", "-ann");
    let forgetful = replaces("/complete", "tools_used", "tools");
    vec![
        ("leases.a_task_is_offered_to_whom_it_names", "absent", ignores("/poll", "capabilities")),
        ("leases.a_task_runs_from_claim_to_result", "600 seconds", longer),
        ("leases.one_of_several_claims_wins", "4 claims won", all_win),
        ("leases.a_worker_holds_one_task", "202, want 409", status("/claim", 409, 202)),
        ("leases.only_the_holder_writes", "200, want 403", anyone),
        (
            "leases.a_lapsed_lease_takes_no_late_write",
            "202, want 409",
            status("/partial", 409, 202),
        ),
        (
            "leases.an_open_question_holds_the_result_back",
            "200, want 409",
            status("/complete", 409, 200),
        ),
        ("leases.capabilities_are_learned_and_approved", "holds 0, want 2", forgetful),
    ]
}

pub fn watch() -> Vec<Fault> {
    let no_header = || before("/watch", |call| drop(call.headers.remove("last-event-id")));
    let misnamed = garbles("/watch", "event: task.accepted", "event: envelope.appended");
    vec![
        ("watch.old_events_come_first_and_then_new_ones", "the stream", misnamed),
        ("watch.a_cursor_skips_what_was_seen", "the stream", no_header()),
        ("watch.bad_requests_are_refused", "200, want 400", no_header()),
    ]
}

pub fn promotion() -> Vec<Fault> {
    let credulous = replaces("/promote", r#""verified":false"#, r#""verified":true"#);
    let talkative = edits("/recovery", |it| it["transcript"] = "only a rumour says this".into());
    let twice = status("/promote", 200, 201);
    vec![
        ("promotion.a_verified_diagnosis_becomes_one_work_order", "201, want 200", twice),
        ("promotion.the_gate_refuses_what_is_unverified_or_incomplete", "201, want 400", credulous),
        ("promotion.the_capsule_holds_facts_and_no_transcript", "nobody verified", talkative),
    ]
}

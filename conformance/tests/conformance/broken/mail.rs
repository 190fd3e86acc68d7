//! Faults in how mail is stored, routed and acknowledged.

use std::sync::atomic::{AtomicUsize, Ordering};

use hivebus_protocol::{SecretKey, Time};
use serde_json::{Value, json};

use super::Fault;
use super::layers::*;
use crate::door::{Answer, Call, Layer, around};

pub fn send() -> Vec<Fault> {
    let misnames = forces("/send", "sender_session_id", "another");
    let always_first = edits("/send", |it| it["receipt"]["queue_position"] = json!(1));
    let trims = maps("/send", "body", |body| body.trim().into());
    let truncates = maps("/send", "body", |body| body.chars().take(4096).collect());
    let loses_one = edits("/inbox", |it| drop(records(it).pop()));
    let renames = replaces("/send", "-note", "-note-again");
    vec![
        ("send.a_message_is_queued_with_a_receipt", "sender_session_id is", misnames),
        ("send.a_message_is_queued_with_a_receipt", "200, want 201", status("/send", 201, 200)),
        ("send.a_message_can_be_looked_up", "404, want 200", renames),
        ("send.bodies_are_unchanged", "message.body is", trims),
        ("send.bodies_are_unchanged", "message.body is", truncates),
        ("send.blank_fields_get_400", "201, want 400", forces("/send", "body", "filler")),
        ("send.the_ttl_sets_the_expiry", "3600 s, want 90", ignores("/send", "ttl_seconds")),
        ("send.queue_positions_count_waiting_messages", "is 1, want 2", always_first),
        ("send.mail_waits_for_an_absent_target", "want absent", replaces("", "offline", "online")),
        (
            "send.the_latest_sessions_key_is_frozen",
            "key is absent",
            ignores("/heartbeat", "answer_public_key"),
        ),
        ("send.a_repeated_send_delivers_once", "note1", stores_repeats()),
        ("send.a_reused_id_changes_nothing", "201, want 4xx", stores_repeats()),
        ("send.concurrent_sends_all_arrive_once", "the inbox of", loses_one),
    ]
}

pub fn inbox() -> Vec<Fault> {
    let writes_null = garbles("/inbox", "[]", "null");
    let ignores_leases = forces("", "lease_expires_at", Time::MAX.to_string());
    let renews = edits("/inbox", |it| it["session"]["lease_expires_at"] = json!(Time::MAX));
    let consumes = around("/inbox", async |call| {
        let answer = call.clone().forward().await;
        let inbox = answer.json();
        let Some(id) = inbox["messages"][0]["message"]["message_id"].as_str() else {
            return answer;
        };
        let body = json!({"session_id": inbox["session"]["session_id"]}).to_string();
        call.post(format!("/v0/agents/messages/{id}/deliver"), body).await;
        answer
    });
    let leaks = around("-bob/inbox", async |call| {
        let anns = call.get(call.uri.replace("-bob/", "-ann/")).await;
        call.forward().await.edited(|it| records(it).insert(0, anns.json()["messages"][0].take()))
    });
    let by_session = edits("-successor/inbox", |it| records(it).clear());
    let reorders = edits("/inbox", |it| records(it).reverse());
    let one_sequence = edits("/inbox", |it| {
        records(it).iter_mut().for_each(|record| record["events"][0]["sequence"] = json!(1));
    });
    let short = edits("/inbox", |it| records(it).truncate(31));
    vec![
        ("inbox.a_new_inbox_is_empty", "messages: want a list", writes_null),
        ("inbox.only_live_sessions_have_one", "200, want 404", ignores_leases),
        ("inbox.the_id_is_trimmed", "404, want 200", replaces("/inbox", "%20", "_")),
        ("inbox.reading_changes_nothing", "lease_expires_at is", renews),
        ("inbox.reading_changes_nothing", "messages holds 0, want 1", consumes),
        ("inbox.only_the_target_sees_a_message", "for the session's participant", leaks),
        ("inbox.a_participants_sessions_share_one_queue", "successor is []", by_session),
        ("inbox.the_oldest_comes_first", "must come first", reorders),
        ("inbox.the_oldest_comes_first", "[1, 1, 1, 1]", one_sequence),
        ("inbox.a_read_gives_the_oldest_32", "holds 31 messages", short),
    ]
}

pub fn deliver() -> Vec<Fault> {
    let takes_the_oldest = replaces("/deliver", "-b/", "-a/");
    let anyone_may = maps("/deliver", "session_id", |id| id.replace("-bob", "-ann"));
    let fills_in = forces("/deliver", "session_id", "default");
    let revives = replaces("", "offline", "online");
    let takes_the_next = around("-note/deliver", async |call| {
        let before = call.get(call.uri.replace("/deliver", "")).await.json();
        if before["message"]["state"] == "delivered" {
            call.post(call.uri.replace("-note/", "-next/"), call.body.clone()).await;
        }
        call.forward().await
    });
    let refuses = around("/deliver", async |_| Answer::error(409, "busy"));
    vec![
        (
            "deliver.it_takes_one_message_from_the_inbox",
            r#"["a", "b", "c"]"#,
            drops_acknowledgements(),
        ),
        ("deliver.it_takes_one_message_from_the_inbox", r#"["b", "c"]"#, takes_the_oldest),
        ("deliver.it_is_recorded", "events holds 1, want 2", drops_acknowledgements()),
        ("deliver.blank_ids_get_400", "want 400", fills_in),
        ("deliver.it_needs_a_live_session", "200, want 404", revives),
        ("deliver.an_unknown_message_gets_404", "500, want 404", status("/deliver", 404, 500)),
        ("deliver.anothers_message_gets_409", "200, want 409", anyone_may),
        ("deliver.a_repeat_changes_nothing", "is []", takes_the_next),
        ("deliver.a_race_delivers_once", r#"want "queued""#, drops_acknowledgements()),
        ("deliver.a_race_delivers_once", "were refused", refuses),
    ]
}

pub fn expiry() -> Vec<Fault> {
    let endless_leases = forces("/register", "lease_expires_at", Time::MAX.to_string());
    vec![
        ("expiry.unread_mail_expires", r#"want "expired""#, ignores("/send", "ttl_seconds")),
        ("expiry.a_lease_lapses_and_the_mail_stays", "200, want 404", endless_leases),
    ]
}

pub fn handles() -> Vec<Fault> {
    let no_handles = || ignores("/send", "target_handle");
    let any_case = maps("/send", "target_handle", str::to_lowercase);
    let revives = replaces("", "offline", "online");
    let first_wins = ignores("/heartbeat", "handle");
    let forgets_bob = maps("/heartbeat", "session_id", |id| id.replace("-bob", "-ann"));
    let follows = around("-bob/inbox", async |call| {
        let mut record =
            call.get(call.uri.replace("-bob/", "-ann/")).await.json()["messages"][0].take();
        call.forward().await.edited(|it| {
            for field in ["target_participant_id", "resolved_target_participant_id"] {
                record["message"][field] = it["session"]["participant_id"].clone();
            }
            records(it).push(record);
        })
    });
    vec![
        ("handles.a_handle_names_its_live_session", "400, want 201", no_handles()),
        ("handles.a_handle_overrides_the_participant", "target_participant_id is", no_handles()),
        ("handles.an_unknown_handle_gets_404", "201, want 404", any_case),
        ("handles.a_handle_with_no_live_session_gets_409", "201, want 409", revives),
        ("handles.an_ambiguous_handle_gets_409", "201, want 409", first_wins),
        ("handles.the_repository_narrows_the_choice", "want 404", ignores("/send", "repository")),
        (
            "handles.a_numbered_handle_takes_the_latest_session",
            "resolved_target_session_id",
            forgets_bob,
        ),
        ("handles.a_message_is_resolved_once", r#"bob is ["note"]"#, follows),
        ("handles.a_channel_discards_the_handle", "want absent", ignores("/send", "channel_id")),
    ]
}

pub fn channels() -> Vec<Fault> {
    let unrestricted = || forces("/channels", "restricted", false);
    let always_restricted = forces("/channels", "restricted", true);
    let no_channels = ignores("/send", "channel_id");
    let limits_then_filters = edits("/inbox", |it| records(it).clear());
    vec![
        ("channels.a_channel_is_stored", "description is absent", ignores("", "description")),
        ("channels.an_update_keeps_the_first_time", "created_at is", ignores("", "created_at")),
        ("channels.an_unknown_channel_gets_404", "201, want 404", no_channels),
        ("channels.blanks_and_repeats_get_400", "201, want 400", ignores("", "allowed_agents")),
        ("channels.malformed_values_are_refused", "201, want 4xx", unrestricted()),
        ("channels.an_open_channel_admits_everyone", "holds 0, want 1", always_restricted),
        ("channels.a_restricted_channel_admits_those_listed", "cat is []", ignores("", "roles")),
        ("channels.a_restricted_channel_hides_mail_from_others", r#"is ["note"]"#, unrestricted()),
        ("channels.hidden_mail_does_not_fill_the_inbox", "is []", limits_then_filters),
    ]
}

pub fn exchange() -> Vec<Fault> {
    let reencodes = maps("/send", "body", |body| {
        let mut envelope: Value = body.parse().unwrap();
        envelope.sort_all_objects();
        envelope.to_string()
    });
    let rounds = replaces("/send", "18446744073709551613", "18446744073709552000");
    let swaps_keys =
        forces("/register", "answer_public_key", SecretKey::generate().public().to_string());
    let reroutes = replaces("/send", r#"\"scope\":\"targeted\","#, "");
    let loses_answers = edits("-asker/inbox", |it| records(it).clear());
    let keeps_the_last =
        edits("-asker/inbox", |it| *records(it) = Vec::from_iter(records(it).pop()));
    let compacts = replaces("/send", ": false", ":false");
    vec![
        (
            "exchange.a_card_comes_back_verified",
            "query as it arrived: envelope signature",
            reencodes,
        ),
        ("exchange.a_card_comes_back_verified", "answer as it arrived: envelope signature", rounds),
        ("exchange.a_card_comes_back_verified", "target_answer_public_key is", swaps_keys),
        ("exchange.a_refusal_comes_back_verified", "not in the asker's inbox", loses_answers),
        ("exchange.a_targeted_question_is_answered", "signature is invalid", reroutes),
        ("exchange.an_asker_may_return_without_acknowledging", "holds 1, want 3", keeps_the_last),
        ("exchange.envelopes_are_carried_without_being_verified", "body is", compacts),
    ]
}

/// Takes every send for a new message.
fn stores_repeats() -> Layer {
    let count = AtomicUsize::new(0);
    rewrites("/send", move |request| {
        if let earlier @ 1.. = count.fetch_add(1, Ordering::Relaxed) {
            request["message_id"] =
                json!(format!("{}{earlier}", request["message_id"].as_str().unwrap()));
        }
    })
}

/// Answers an acknowledgement as it should, and does not pass it on.
fn drops_acknowledgements() -> Layer {
    around("/deliver", async |call: Call| {
        let mut message = call.get(call.uri.replace("/deliver", "")).await.json()["message"].take();
        let session = &call.json()["session_id"];
        message["state"] = json!("delivered");
        message["delivered_session_id"] = session.clone();
        message["delivered_at"] = message["created_at"].clone();
        let receipt = json!({
            "target_participant_id": message["target_participant_id"],
            "target_agent_id": message["target_agent_id"],
            "target_session_id": session,
            "state": "delivered",
        });
        Answer::of(200, &json!({"status": "delivered", "message": message, "receipt": receipt}))
    })
}

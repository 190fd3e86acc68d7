//! Faults in HTTP, tokens and sessions.

use axum::http::Method;
use axum::http::header::{ALLOW, CONTENT_TYPE, ORIGIN};
use serde_json::json;

use super::Fault;
use super::layers::*;
use crate::door::{Answer, Call, Layer, WORKER, around};

pub fn http() -> Vec<Fault> {
    let no_allow = after("", |mut answer| {
        answer.headers.remove(ALLOW);
        answer
    });
    let no_head = before("/inbox", |call| call.method = Method::PUT);
    let needs_a_type = before("", |call| {
        if !call.headers.contains_key(CONTENT_TYPE) {
            call.body.clear();
        }
    });
    let acts_and_refuses = around("", async |mut call| {
        let cross_site = call.headers.remove(ORIGIN).is_some();
        let answer = call.forward().await;
        if cross_site { Answer::error(403, "no web pages") } else { answer }
    });
    vec![
        ("http.health_needs_no_token", "401, want 200", status("/healthz", 200, 401)),
        ("http.responses_are_pretty_json", "<a", garbles("", r"\u003c", "<")),
        ("http.unknown_paths_get_404", "200, want 404", replaces("", "/inbox/", "/inbox")),
        ("http.wrong_methods_get_405", "Allow is", no_allow),
        ("http.routing_errors_are_plain_text", "lost", garbles("", "not found", "lost")),
        ("http.get_routes_take_head", "405, want 200", no_head),
        ("http.undecodable_bodies_get_400", "201, want 400", replaces("", "\u{feff}", "")),
        ("http.undecodable_bodies_get_400", "500, want 400", status("/deliver", 400, 500)),
        ("http.unknown_fields_get_400", "201, want 400", ignores("/channels", "surplus")),
        ("http.wrong_types_get_400", "201, want 400", replaces("/send", "60.0", "60")),
        ("http.keys_are_read_leniently", "first", replaces("", r#""Host_Alias":"last","#, "")),
        ("http.content_type_is_ignored", "400, want 201", needs_a_type),
        ("http.unknown_parameters_are_ignored", "400, want 200", status("?", 200, 400)),
        ("http.path_ids_are_decoded_once", "404, want 200", replaces("/inbox", "%25", "%")),
        ("http.cross_site_requests_apply_fully_or_not_at_all", "200, want 404", acts_and_refuses),
    ]
}

pub fn auth() -> Vec<Fault> {
    let trusts = |route, header: fn(&str) -> bool| {
        before(route, move |call| {
            if header(call.authorization()) {
                call.promote();
            }
        })
    };
    let ignores_roles = trusts("", |it| it.ends_with(WORKER));
    let acts_and_refuses = around("/deliver", async |mut call| {
        call.promote();
        call.forward().await;
        Answer::error(403, "not yours")
    });
    vec![
        ("auth.a_missing_token_gets_401", "want 401", trusts("/channels", str::is_empty)),
        ("auth.other_schemes_get_401", "want 401", trusts("", |it| it.starts_with("bearer"))),
        ("auth.an_unknown_token_gets_401", "want 401", trusts("", |it| it.starts_with("Bearer"))),
        ("auth.a_self_signed_api_key_gets_401", "want 401", trusts("", |it| it.contains("hbk1."))),
        ("auth.workers_get_403_on_operator_routes", "want 403", ignores_roles),
        ("auth.workers_can_receive_mail", "403, want 200", status("/deliver", 200, 403)),
        ("auth.operators_can_use_worker_routes", "403, want 200", status("/inbox", 200, 403)),
        ("auth.another_tokens_session_changes_fully_or_not_at_all", "is []", acts_and_refuses),
    ]
}

pub fn sessions() -> Vec<Fault> {
    let trims = maps("", "agent_id", |id| id.trim().into());
    let pads = edits("/register", |it| it["session"]["repository"] = json!(" lantern"));
    let keeps_old_fields = edits("/inbox", |it| it["session"]["host_alias"] = json!("attic"));
    let registers_anew = edits("/heartbeat", |it| {
        it["session"]["registered_at"] = it["session"]["last_seen_at"].clone();
    });
    let any_case = maps("", "session_status", str::to_lowercase);
    let never_replaces = treats_as("/register", "/heartbeat", 201, "registered");
    let always_replaces = treats_as("/heartbeat", "/register", 200, "heartbeat");
    vec![
        ("sessions.every_field_is_stored", "host_alias is absent", ignores("", "host_alias")),
        ("sessions.labels_are_trimmed", "want a trimmed string", pads),
        ("sessions.ids_are_free_text", "agent_id is", trims),
        ("sessions.the_lease_is_given_in_utc", "04:30:00.25Z", replaces("", "+05:30", "Z")),
        ("sessions.blank_fields_get_400", "want 400", forces("", "installation_id", "default")),
        ("sessions.unknown_choices_and_repeats_get_400", "201, want 400", any_case),
        ("sessions.malformed_values_are_refused", "want 4xx", ignores("", "answer_public_key")),
        ("sessions.malformed_values_are_refused", "503, want 4xx", status("", 400, 503)),
        ("sessions.an_update_replaces_the_fields", "want absent", keeps_old_fields),
        ("sessions.an_update_keeps_the_handle_and_first_time", "registered_at", registers_anew),
        ("sessions.register_replaces_other_sessions", "200, want 404", never_replaces),
        ("sessions.heartbeat_creates_and_revives_without_replacing", "404", always_replaces),
    ]
}

pub fn roster() -> Vec<Fault> {
    let reverses = edits("/sessions?", |it| it["sessions"].as_array_mut().unwrap().reverse());
    let revives = replaces("", "offline", "online");
    let too_wide = replaces("/sessions?", "AN", "");
    vec![
        ("roster.it_lists_live_sessions_in_order", "must be in order", reverses),
        ("roster.it_lists_live_sessions_in_order", "sessions holds 4, want 3", revives),
        ("roster.the_prefix_filters_participants", "sessions holds 2, want 1", too_wide),
    ]
}

/// Does the work of the route `other`, and answers as `route` would.
fn treats_as(route: &'static str, other: &'static str, status: u16, word: &'static str) -> Layer {
    around(route, move |mut call: Call| async move {
        call.uri = call.uri.replace(route, other);
        Answer { status, ..call.forward().await.edited(|it| it["status"] = json!(word)) }
    })
}

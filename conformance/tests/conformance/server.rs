//! The suite against servers that keep to the contract, and against ones that it cannot try.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::header::ORIGIN;
use hivebus_conformance::Status::{Failed, Passed, Skipped};
use hivebus_conformance::{Credentials, Error, Report, Suite, server};
use hivebus_protocol::Time;
use hivebus_server::Clock;
use hivebus_v0::Auth;
use serde_json::{Value, json};

use crate::door::{Answer, Call, Door, OPERATOR, WORKER, around, listen, serve, tokens};
use crate::support::assert_case;

fn skipped(report: &Report) -> Vec<String> {
    report.cases.iter().filter(|it| it.status == Skipped).map(|it| it.name.clone()).collect()
}

fn group(prefix: &str) -> Vec<String> {
    Suite::case_names().filter(|name| name.starts_with(prefix)).collect()
}

#[tokio::test]
async fn our_door_passes_every_case_twice_at_once() {
    let (door, (listener, url)) = (Door::with_tokens(), listen().await);
    let _serving = door.http.serve(listener).unwrap();
    let credentials = tokens(Some(OPERATOR), Some(WORKER));
    let (one, other) = tokio::join!(server(&url, &credentials), server(&url, &credentials));
    for report in [one.unwrap(), other.unwrap()] {
        assert_eq!(report.passed, Suite::case_names().count(), "{report}");
    }
}

#[tokio::test]
async fn without_tokens_only_the_auth_cases_are_skipped() {
    let (door, (listener, url)) = (Door::open(Auth::disabled(), |_| {}), listen().await);
    let _serving = door.http.serve(listener).unwrap();
    // Spawned, to show that the suite can run on any runtime.
    let run = tokio::spawn(async move { server(&url, &Credentials::default()).await });
    let report = run.await.unwrap().unwrap();
    assert!(report.is_success(), "{report}");
    assert_eq!(skipped(&report), group("auth."));
}

#[tokio::test]
async fn one_token_runs_what_it_can() {
    let door = Door::with_tokens();
    let suite = door.behind(around("", Call::forward)).await;

    let report = suite.clone().credentials(tokens(None, Some(WORKER))).run().await.unwrap();
    assert!(report.is_success(), "{report}");
    assert_case(&report, "auth.workers_get_403_on_operator_routes", Passed, "");
    assert_case(&report, "sessions.every_field_is_stored", Passed, "");
    assert_case(&report, "send.bodies_are_unchanged", Skipped, "needs an operator token");

    let report = suite.credentials(tokens(Some(OPERATOR), None)).only("auth.").run().await.unwrap();
    assert_eq!((report.passed, report.skipped), (5, 4), "{report}");
    assert_case(&report, "auth.workers_can_receive_mail", Skipped, "needs a worker token");
}

#[tokio::test]
async fn a_run_is_bounded_and_keeps_to_its_own_ids() {
    let (door, requests) = (Door::with_tokens(), Arc::new(Mutex::new(Vec::new())));
    let noted = requests.clone();
    let noting = around("", move |call| {
        noted.lock().unwrap().push(call.json());
        call.forward()
    });
    assert!(door.behind(noting).await.run().await.unwrap().is_success());
    let requests = requests.lock().unwrap();
    assert!((800..1100).contains(&requests.len()), "{}", requests.len());
    for field in [
        "session_id",
        "participant_id",
        "target_participant_id",
        "handle",
        "channel_id",
        "worker_id",
        "thread_id",
        "workledger_project",
    ] {
        for id in requests.iter().filter_map(|request| request[field].as_str()).map(str::trim) {
            assert!(id.is_empty() || id.starts_with("conformance-"), "{field} is {id}");
        }
    }
}

/// Gives our door the defects that the contract records, and fields that the contract lacks.
async fn like_go(mut call: Call, seen: Arc<Mutex<HashSet<String>>>) -> Answer {
    let (uri, request) = (call.uri.clone(), call.json());
    if uri.split('?').next().unwrap().ends_with("/sessions") {
        return call.get("/absent".into()).await;
    }
    call.headers.remove(ORIGIN);
    if call.authorization().ends_with(WORKER)
        && (uri.contains("/sessions/") || uri.ends_with("/deliver"))
    {
        call.promote();
    }
    let answer = call.forward().await;
    let error = answer.json()["error"].as_str().unwrap_or_default().to_owned();
    let is_repeat = || !seen.lock().unwrap().insert(format!("{uri} {}", request["message_id"]));
    let is_mail = uri.contains("/agents/") || uri.contains("/channels");
    let mistakes =
        ["RFC3339", "answer_public_key", "empty", "replaces_", "restricted channel", "before"];
    match answer.status {
        201 if uri.ends_with("/send") && is_repeat() => {
            Answer::error(500, "insert agent message: ")
        }
        200 if uri.ends_with("/deliver") && is_repeat() => {
            Answer::error(409, "agent message is already finalized")
        }
        400 if is_mail && mistakes.iter().any(|words| error.contains(words)) => {
            Answer::error(500, &error)
        }
        202 if uri.ends_with("/messages") && is_repeat() => Answer::error(409, "duplicate message"),
        400 if uri.ends_with("/threads") && error.contains("updated_at") => {
            Answer::error(500, &error)
        }
        // Editing would respell this payload.
        _ if answer.body.contains("zeta") => answer,
        _ => answer.edited(add_fields),
    }
}

fn add_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let own =
                fields.iter_mut().filter(|(name, _)| !["payload", "service"].contains(&&name[..]));
            own.for_each(|(_, value)| add_fields(value));
            fields.insert("served_at".into(), json!(SystemTime::now()));
        }
        Value::Array(items) => items.iter_mut().for_each(add_fields),
        _ => {}
    }
}

#[tokio::test]
async fn the_go_servers_defects_and_extra_fields_are_accepted() {
    let (door, seen) = (Door::with_tokens(), Arc::default());
    let suite = door.behind(around("", move |call| like_go(call, Arc::clone(&seen)))).await;
    let report = suite.run().await.unwrap();
    assert!(report.is_success(), "{report}");
    assert_eq!(skipped(&report), group("roster."));
}

#[tokio::test]
async fn the_server_may_be_mounted_under_a_path_and_have_another_clock() {
    let tomorrow = || Time::from(SystemTime::now()) + Duration::from_secs(86_400);
    let door = Door::open(Auth::disabled(), |config| config.clock = Clock::new(tomorrow));
    let url = serve(Router::new().nest("/bus", door.http.router())).await;
    let report =
        Suite::new(format!("{url}/bus/")).only("expiry.").only("roster.").run().await.unwrap();
    assert_eq!((report.passed, report.cases.len()), (4, 4), "{report}");
}

#[tokio::test]
async fn a_server_that_stops_answering_costs_a_few_time_outs() {
    let door = Door::with_tokens();
    let suite = door.behind(around("/send", |_| std::future::pending())).await;
    let report = suite.only("send.").timeout(Duration::from_secs(2)).run().await.unwrap();
    assert_eq!((report.passed, report.failed), (0, 3), "{report}");
    assert_case(&report, "send.bodies_are_unchanged", Failed, "no response in 2s");
    assert_case(&report, "send.blank_fields_get_400", Skipped, "stopped answering");
}

#[tokio::test]
async fn a_server_that_is_no_bus_passes_nothing() {
    let url = serve(Router::new().fallback(async || "{}")).await;
    let report = server(&url, &tokens(Some(OPERATOR), Some(WORKER))).await.unwrap();
    assert_eq!(report.failed, report.cases.len(), "{report}");
}

#[tokio::test]
async fn missing_and_wrong_tokens_are_errors_that_keep_them_secret() {
    let door = Door::with_tokens();
    let suite = door.behind(around("", Call::forward)).await;
    assert!(!format!("{suite:?}").contains("secret"));
    for (credentials, words) in [
        (tokens(None, None), "requires a token"),
        (tokens(Some("wrong-secret"), Some(WORKER)), "refuses the operator token"),
        (tokens(Some(OPERATOR), Some("wrong-secret")), "refuses the worker token"),
        (tokens(None, Some("two\nsecret lines")), "the worker token is empty, or holds"),
    ] {
        let error = suite.clone().credentials(credentials).run().await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn unusable_addresses_and_filters_are_errors() {
    let (listener, url) = listen().await;
    for (unusable, words) in [
        (url.replace("http", "https"), "only plain http"),
        (url.replace("http", "quic"), "does not start with http://"),
        (url.replace("http://", ""), "cannot be read"),
        (url.replace("//", "//me:secret@"), "user name"),
        (format!("{url}/?token=secret"), "more after its path"),
    ] {
        let error = Suite::new(unusable).run().await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("secret"), "{error}");
    }
    let suite = Suite::new(url);
    assert!(matches!(suite.clone().only("inbx").run().await, Err(Error::NoSuchCase(_))));
    let hang_up = async { drop(listener.accept().await) };
    let (outcome, ()) = tokio::join!(suite.run(), hang_up);
    assert!(matches!(outcome, Err(Error::Unreachable { .. })));
}

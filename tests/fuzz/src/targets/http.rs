//! The v0 door, called within this process.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use hivebus_v0::{Auth, HttpDoor, Options};
use hyper::service::Service;
use hyper::{Request, StatusCode};
use hyper_util::service::TowerToHyperService;

use super::bus::on_a_bus;
use crate::support::{Seeds, seeds};

/// How long a request that waits for mail is left to wait.
const PATIENCE: Duration = Duration::from_secs(1);

/// A line is `METHOD PATH BODY`. `$rest` stands for what every envelope needs.
const EXCHANGES: [&str; 4] = [
    r#"POST /v0/agents/sessions/register {"agent_id":"a","installation_id":"i","session_id":"s","participant_id":"bob","capabilities":["c"],"roles":["r"],"handle":"h","repository":"app","delivery_mode":"queued_delivery","session_status":"online","lease_expires_at":"2200-01-01T00:00:00Z"}
POST /v0/channels {"channel_id":"c","display_name":"C","restricted":true,"allowed_participants":["ann","bob"],"allowed_roles":["r"]}
POST /v0/agents/messages/send {"message_id":"m","sender_session_id":"s","sender_participant_id":"ann","target_participant_id":"bob","channel_id":"c","body":"hi \ud83d","ttl_seconds":900}
POST /v0/agents/messages/send {"Message_ID":"n","sender_session_id":"s","sender_participant_id":"ann","target_handle":"h","repository":"app","body":"{}","ttl_seconds":null}
GET /v0/agents/sessions/s/inbox?wait=5s
POST /v0/agents/messages/m/deliver {"session_id":"s"}
GET /v0/agents/messages/m
GET /v0/agents/sessions"#,
    r#"POST /v0/threads $thread
POST /v0/threads/t/messages {"message_id":"m","from":"ann","type":"task.request","capability":"c","idempotency_key":"1",$rest}
POST /v0/workers/poll {"worker_id":"w","capabilities":["c"]}
POST /v0/workers/claim {"worker_id":"w","task_message_id":"m","lease_seconds":60,"accepted_envelope":{"message_id":"l","from":"w","type":"task.accepted","to":["ann"],"reply_to":"m","idempotency_key":"2",$rest}}
POST /v0/workers/leases/l/renew {"worker_id":"w","lease_seconds":90}
POST /v0/workers/leases/l/complete {"worker_id":"w","result_envelope":{"message_id":"r","from":"w","type":"task.result.final","to":["ann"],"reply_to":"m","idempotency_key":"3","payload":{"status":"ok","tools_used":["go test"]},$rest}}
GET /v0/workers/w/capabilities
GET /v0/threads/t"#,
    r#"POST /v0/threads $thread
POST /v0/threads/t/artifacts {"artifact_id":"e","name":"a.txt","kind":"log","body_base64":"aGk="}
GET /v0/artifacts/8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4
POST /v0/threads/t/messages {"message_id":"m","from":"ann","type":"nr.run.failed","to":["bob"],"idempotency_key":"1","payload":{"neurorouter_run_id":"r","source_thread_id":"t","occurred_at":"2026-07-01T09:00:00Z","redacted":true,"failure_reason":"no","cost":{"currency":"USD","total":0.5}},$rest}
GET /v0/threads/t/watch?after=1
POST /v0/threads/t/status {"status":"failed","reason":"no"}"#,
    r#"POST /v0/dispatch {"signal":"[hivebus] @w | run review of app, and repo=lib | in İstanbul with high priority | no push, urgent"}
POST /v0/dispatch {"signal":"[hivebus] w do smoke test on app"}"#,
];

const THREAD: &str = r#"{"thread_id":"t","title":"Slow","status":"investigating","customer_tier":"free","source":"a","participants":[{"id":"a","kind":"collector","service":{"service_name":"a"}}],"created_at":"2026-07-01T09:00:00Z","updated_at":"2026-07-01T09:00:00Z"}"#;
const REST: &str = r#""thread_id":"t","sent_at":"2026-07-01T09:20:00Z","trace":{"correlation_id":"t"},"security":{"scheme":"none","nonce":"n"}"#;

pub(super) fn exchanges() -> Seeds {
    seeds(EXCHANGES.map(|script| script.replace("$thread", THREAD).replace("$rest", REST)))
}

/// No request gets a 500, or leaves a log that fails the audit.
pub(super) fn http(input: &[u8]) -> Option<()> {
    on_a_bus(async |bus| {
        let mut options = Options::default();
        options.promotion_time = Duration::ZERO;
        let router: Router = HttpDoor::new(bus.clone(), Auth::disabled(), options).router();
        let (door, mut taken) = (TowerToHyperService::new(router.with_state(())), Some(()));
        for line in input.split(|byte| *byte == b'\n') {
            let mut parts = line.splitn(3, |byte| *byte == b' ');
            let [method, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
            let request = Request::builder().method(method).uri(path);
            let Ok(request) = request.body(Body::from(body.to_vec())) else { continue };
            let Ok(Ok(response)) = tokio::time::timeout(PATIENCE, door.call(request)).await else {
                break;
            };
            if response.status() == StatusCode::INTERNAL_SERVER_ERROR {
                panic!("{:?}", axum::body::to_bytes(response.into_body(), usize::MAX).await);
            }
            taken = taken.filter(|()| response.status().is_success());
        }
        taken
    })
}

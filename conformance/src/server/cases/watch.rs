//! A thread's events as a stream. Each case reads up to the final result.

use hyper::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use crate::report::difference;
use crate::server::http::Call;
use crate::server::probe::Probe;
use crate::server::reply::Body;
use crate::server::routes::threads::WATCH;
use crate::server::thread_steps::FINAL;
use crate::server::{Checked, Stop, require};

cases![
    old_events_come_first_and_then_new_ones,
    a_cursor_skips_what_was_seen,
    bad_requests_are_refused
];

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const LIFE: [&str; 5] = ["thread.created", "task.request", "task.accepted", "worker.lease", FINAL];

struct Event {
    name: String,
    id: u64,
    data: Body,
}

async fn old_events_come_first_and_then_new_ones(probe: Probe) -> Checked {
    probe.open_claimed().await?;
    let finish = async {
        probe.pause().await;
        probe.complete("ann").await?.accepted()
    };
    let (events, _) = tokio::try_join!(read(&probe, watch(&probe), &LIFE), finish)?;
    events[0].data.has(json!({"thread": {"thread_id": probe.id("thread")}}))?;
    let result = json!({"message_id": probe.id("result")});
    events[4].data.has(json!({"event_kind": "envelope.appended", "envelope": result}))?;
    events[3].data.has(json!({"lease_receipt": {"action": "claimed"}}))
}

async fn a_cursor_skips_what_was_seen(probe: Probe) -> Checked {
    probe.open_claimed().await?;
    probe.complete("ann").await?.accepted()?;
    let events = read(&probe, watch(&probe), &LIFE).await?;
    let mut call = watch(&probe);
    call.url.set_query(Some(&format!("last_event_id={}", events[0].id)));
    read(&probe, call.clone(), &LIFE[1..]).await?;
    // The header wins. It points between two events that one request made.
    call.headers.insert(LAST_EVENT_ID, events[2].id.into());
    read(&probe, call, &LIFE[3..]).await.map(drop)
}

async fn bad_requests_are_refused(probe: Probe) -> Checked {
    probe.make(watch(&probe)).await?.refused(404, "")?;
    probe.open_claimed().await?;
    probe.complete("ann").await?.accepted()?;
    for cursor in ["-1", "soon"] {
        let mut call = watch(&probe);
        call.headers.insert(LAST_EVENT_ID, HeaderValue::from_static(cursor));
        probe.make(call).await?.refused(400, "")?;
    }
    Ok(())
}

fn watch(probe: &Probe) -> Call {
    Call { last_event: Some(FINAL), ..probe.call(&WATCH, &probe.id("thread"), None) }
}

/// Requires the stream to hold events of these names, in order and with rising ids.
async fn read(probe: &Probe, call: Call, names: &[&str]) -> Checked<Vec<Event>> {
    let reply = probe.make(call).await?;
    reply.with_status(200)?.with_media_type("text/event-stream")?;
    let mut events = Vec::new();
    for block in reply.text.split("\n\n") {
        let field = |name| block.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        // Comments keep a connection alive.
        let Some(data) = field("data:") else { continue };
        let data = reply.part(data, WATCH.response)?;
        let id = field("id:").and_then(|id| id.parse().ok()).unwrap_or_default();
        data.has(json!({"sequence": Value::from(id)}))?;
        events.push(Event { name: field("event:").unwrap_or_default().into(), id, data });
    }
    require(events.is_sorted_by(|a, b| a.id < b.id), || "the events' ids must rise")?;
    let found: Vec<_> = events.iter().map(|event| &event.name).collect();
    let problem = difference("the stream", &format!("{found:?}"), &format!("{names:?}"));
    problem.map_or(Ok(events), |problem| Err(Stop::Failed(problem)))
}

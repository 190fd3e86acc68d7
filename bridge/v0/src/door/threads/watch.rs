//! A thread as server-sent events. They are pushed by the commit that stores them.

use std::io;
use std::time::Duration;

use axum::http::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use hivebus_contracts::case::{Actor, Event};
use hivebus_protocol::{Json, Time, json};
use hivebus_rules::{Record, kind, status};
use serde::Serialize;
use tokio::sync::oneshot;

use super::NAMELESS;
use super::feed::{Feeder, feed};
use super::history::Page;
use crate::ThreadRules;
use crate::door::call::Call;
use crate::door::problem::Problem;

pub(super) const QUERY: &[(&str, &str)] =
    &[("last_event_id", "Start after this event. The Last-Event-ID header comes first.")];

/// How often a quiet stream gets a comment, which keeps proxies from closing it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Serialize)]
struct Shown<'a> {
    sequence: u64,
    thread_id: &'a str,
    event_kind: &'a str,
    event_at: Time,
    #[serde(flatten)]
    content: std::collections::BTreeMap<&'a str, Json>,
    by: &'a Actor,
}

enum Next {
    Records(Page),
    Wait(oneshot::Receiver<()>),
    End,
}

pub(super) async fn watch(call: Call) -> Result<Response, Problem> {
    let header = call.head.headers.get("last-event-id");
    let header = header.map(|header| String::from_utf8_lossy(header.as_bytes()).trim().to_owned());
    let cursor =
        header.filter(|text| !text.is_empty()).unwrap_or_else(|| call.parameter(QUERY[0].0));
    let after = if cursor.is_empty() { Ok(0) } else { cursor.parse() };
    let after = after.map_err(|_| Problem::invalid("the last event id must be a whole number"))?;
    let thread = call.id.clone();
    call.act(NAMELESS, move |desk, by| desk.check_may_read(by, &thread)).await?;
    let (feeder, body) = feed();
    tokio::spawn(async move {
        let ended = tokio::select! {
            ended = follow(&call, after, &feeder) => ended,
            () = call.door.closed() => Err(io::Error::other("the bus is stopping")),
            () = feeder.closed() => Ok(()),
        };
        if let Err(error) = ended {
            _ = feeder.send(Err(error)).await;
        }
    });
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache"),
        (CONNECTION, "keep-alive"),
    ];
    Ok((headers, body).into_response())
}

/// Ends once it has sent all of a thread that has ended, or the result of the last open task.
async fn follow(call: &Call, mut after: u64, feeder: &Feeder) -> io::Result<()> {
    let mut answered: Option<String> = None;
    loop {
        let next = next(call, after, answered.clone()).await;
        if !call.door.still_admits(&call.caller) {
            return Err(io::Error::other("the token has ended"));
        }
        let mut text = String::new();
        match next.map_err(|problem| io::Error::other(format!("{problem:?}")))? {
            Next::End => return Ok(()),
            Next::Wait(moved) => {
                text.extend(tokio::time::timeout(KEEP_ALIVE, moved).await.err().map(|_| ":\n\n"))
            }
            Next::Records(page) => {
                for record in page.records().map_err(io::Error::other)? {
                    after = record.seq;
                    text.extend(show(&record));
                    if let Event::Posted(posted) = record.event
                        && posted.envelope.kind == kind::FINAL
                    {
                        answered = Some(posted.envelope.reply_to);
                    }
                }
            }
        }
        if !text.is_empty() {
            feeder.send(Ok(text)).await.map_err(io::Error::other)?;
        }
    }
}

async fn next(call: &Call, after: u64, answered: Option<String>) -> Result<Next, Problem> {
    let thread = call.id.clone();
    call.transact(move |bus, _| {
        let page = Page::read(bus, &thread, after)?;
        if !page.is_empty() {
            return Ok(Next::Records(page));
        }
        let over = ThreadRules::read(bus, |desk| {
            let open = desk.unfinished_tasks(&thread, 2)?;
            let finished = answered.is_some_and(|last| open.iter().all(|task| *task == last));
            Ok(finished || status::is_closed(desk.case(&thread)?.thread.status))
        })?;
        Ok(if over { Next::End } else { Next::Wait(bus.next_in_thread(&thread)) })
    })
    .await
}

fn show(record: &Record) -> Option<String> {
    let (name, data) = watch_event(record)?;
    Some(format!("id: {}\nevent: {name}\ndata: {}\n\n", record.seq, json::compact(&data)))
}

/// The name and the data of a record's event on the watch route.
///
/// A request that only leads to a lease's receipt has none, and is shown by that.
pub fn watch_event(
    Record { seq, at, thread, by, event }: &Record,
) -> Option<(&str, impl Serialize)> {
    let (event_kind, key, content, event_at) = match event {
        Event::Opened(own) => {
            ("thread.created", "thread", Json::of(&own.thread), own.thread.created_at)
        }
        Event::Moved(own) => {
            ("thread.transitioned", "transition", Json::of(own), own.updated_at.unwrap_or(*at))
        }
        Event::Posted(own) => {
            ("envelope.appended", "envelope", Json::of(&own.envelope), own.envelope.sent_at)
        }
        Event::Declared(_) | Event::Attached(_) => {
            ("artifact.recorded", "artifact", Json::of(event), *at)
        }
        Event::LeaseReceipt(own) => ("worker.lease", "lease_receipt", Json::of(own), own.at),
        Event::Proposal(own) => ("diagnosis.recorded", "diagnosis", Json::of(&own.diagnosis), *at),
        Event::Verification(own) => ("diagnosis.verified", "verification", Json::of(own), *at),
        Event::Promotion(own) => ("promotion.pending", "promotion", Json::of(own), *at),
        Event::Receipt(own) => ("promotion.pending.resolved", "receipt", Json::of(own), *at),
        Event::Failure(own) => ("promotion.failed", "failure", Json::of(own), *at),
        Event::Renewal(_) | Event::Release(_) | Event::Approval(_) => return None,
    };
    let name = if let Event::Posted(own) = event { &own.envelope.kind } else { event_kind };
    let shown = Shown {
        sequence: *seq,
        thread_id: thread,
        event_kind,
        event_at,
        content: [(key, content)].into(),
        by,
    };
    Some((name, shown))
}

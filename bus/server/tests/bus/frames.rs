//! Frames that no honest client sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hivebus_client::Client;
use hivebus_protocol::frame::{Cursor, Read, Reply, Request, Response, Who};
use hivebus_protocol::mail::Lane;
use hivebus_protocol::{Code, Filter, Time, limits};

use crate::rig::{Rig, eventually, identity};
use crate::streams::{Raw, Tap};

#[tokio::test]
async fn garbage_ends_only_its_own_connection() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    for garbage in [&b"hello\n"[..], b"\xff\xfe\n", b"[-1,\"rooms\"]\n", b"[]\n", b"\n"] {
        let mut raw = Raw::log_in(&rig, "odd").await;
        raw.write(garbage).await.unwrap();
        while let Some(Response(_, reply)) = raw.response().await {
            assert!(matches!(reply, Reply::Refused(_)));
        }
    }
    ann.say(["odd"], "still running").await.unwrap();
    eventually(async || (rig.bus().connections() == 1).then_some(())).await;
}

#[tokio::test]
async fn an_unknown_request_is_refused_and_the_connection_goes_on() {
    let rig = Rig::new();
    let mut raw = Raw::log_in(&rig, "odd").await;
    raw.write(b"[7,{\"teleport\":{}}]\n").await.unwrap();
    let Some(Response(7, Reply::Refused(refusal))) = raw.response().await else { panic!() };
    assert_eq!(refusal.code, Code::Unsupported);
    assert!(matches!(raw.attempt(Request::Checkpoint).await, Some(Reply::Checkpoint(_))));
}

#[tokio::test]
async fn extreme_numbers_in_a_read_get_a_page() {
    let rig = Rig::new();
    let mut raw = Raw::log_in(&rig, "odd").await;
    for (seq, limit) in [(0, 0), (0, usize::MAX), (u64::MAX, 0), (u64::MAX, usize::MAX)] {
        let filter =
            Filter { since: Some(Time::ZERO), until: Some(Time::MAX), ..Filter::default() };
        let read = Read { filter, limit, ..Read::default() };
        for request in [
            Request::Fetch { lane: Lane::Mail, after: Cursor { era: 1, seq }, limit, wait: false },
            Request::Read(Read { after: seq, ..read.clone() }.into()),
            Request::Read(Read { before: Some(seq), ..read.clone() }.into()),
            Request::Read(Read { after: seq, before: Some(seq), ..read.clone() }.into()),
        ] {
            raw.start(1, request.clone()).await;
            let response = raw.response().await;
            assert!(
                matches!(response, Some(Response(1, Reply::Page(_)))),
                "{request:?}: {response:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_wait_for_a_name_past_the_limit_is_refused_and_not_kept() {
    let rig = Rig::new();
    let arrival = Request::Who(Who::Arrival("x".repeat(limits::ENVELOPE_BYTES)));
    let reply = Raw::log_in(&rig, "odd").await.attempt(arrival).await;
    assert!(matches!(reply, Some(Reply::Refused(_))), "the bus keeps a megabyte for the call");
}

#[tokio::test]
async fn a_request_past_the_frame_limit_is_an_error_and_is_not_sent_for_ever() {
    let rig = Rig::new();
    let sent = Arc::new(AtomicUsize::new(0));
    let count = sent.clone();
    let counting = Tap::new(&rig, move |frame| {
        count.fetch_add(usize::from(frame.len() > limits::REQUEST_BYTES), SeqCst);
        Some(frame)
    });
    let ann = Client::connect(counting, identity("ann")).await.unwrap();
    let id = "x".repeat(limits::REQUEST_BYTES);
    tokio::select! {
        status = ann.status(&id) => assert!(status.is_err()),
        () = eventually(async || (sent.load(SeqCst) > 5).then_some(())) => panic!("it loops"),
    }
    ann.rooms().await.unwrap();
}

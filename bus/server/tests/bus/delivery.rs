//! Delivery over streams that are cut or stall, and across restarts.

use std::collections::HashSet;
use std::sync::Mutex;

use hivebus_client::Client;
use hivebus_protocol::Code;
use hivebus_protocol::frame::{Cursor, Reply, Request, Response};
use hivebus_protocol::mail::Lane;
use tokio::task::JoinSet;

use crate::rig::{Rig, identity, refused, soon, unread, words};
use crate::streams::{Raw, Tap, is_send};

/// Cuts the stream in place of each message's first receipt, which is sent only after its commit.
fn losing_receipts(rig: &Rig) -> Tap {
    let lost = Mutex::new(HashSet::new());
    Tap::new(rig, move |frame| match serde_json::from_str(&frame) {
        Ok(Response(_, Reply::Receipt(sent))) if lost.lock().unwrap().insert(sent.seq) => None,
        _ => Some(frame),
    })
}

#[tokio::test]
async fn fifty_senders_cut_between_commit_and_receipt_deliver_once_and_in_order() {
    let rig = Rig::new();
    let (reader, mut senders) = (rig.client("reader").await, JoinSet::new());
    for sender in 0..50 {
        let tap = losing_receipts(&rig);
        senders.spawn(async move {
            let client = Client::connect(tap, identity(&format!("s{sender}"))).await.unwrap();
            let say = async |n| client.say(["reader"], format!("{sender}:{n}")).await.unwrap();
            assert!(say(0).await.duplicate);
            let together = tokio::join!(biased; say(1), say(2), say(3));
            assert!(together.0.duplicate);
        });
    }
    soon(senders.join_all()).await;
    let texts = unread(&reader).await;
    assert_eq!(texts.len(), 200);
    for sender in 0..50 {
        let own = texts.iter().filter_map(|text| text.strip_prefix(&format!("{sender}:")));
        assert_eq!(own.collect::<Vec<_>>(), ["0", "1", "2", "3"], "sender {sender}");
    }
}

#[tokio::test]
async fn a_replay_gets_the_first_receipt_and_other_bytes_are_refused() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let signed = ann.sign(ann.envelope(&words("once")).to(["bob"]).with_id("m1")).unwrap();
    let first = ann.submit(&signed).await.unwrap();
    rig.restart(|_| {}).await;
    let again = ann.submit(&signed).await.unwrap();
    assert_eq!((first.duplicate, again.duplicate, again.seq), (false, true, first.seq));
    refused(
        ann.send(ann.envelope(&words("twice")).to(["bob"]).with_id("m1")).await,
        Code::Conflict,
    );
    assert_eq!(unread(&bob).await, ["once"]);
}

#[tokio::test]
async fn a_reader_whose_acknowledgement_never_arrives_gets_the_message_again() {
    let rig = Rig::new();
    let mute = Tap::new(&rig, |frame| Some(frame).filter(|frame| !is_send(frame)));
    let bob = Client::connect(mute, identity("bob")).await.unwrap();
    rig.client("ann").await.say(["bob"], "keep me").await.unwrap();
    let letter = bob.inbox().read().await.unwrap().remove(0);
    let patience = std::time::Duration::from_millis(20);
    assert!(tokio::time::timeout(patience, bob.ack([&*letter.entry])).await.is_err());
    drop(bob);
    assert_eq!(unread(&rig.client("bob").await).await, ["keep me"]);
}

#[tokio::test]
async fn a_reader_that_stops_reading_holds_nobody_up_and_is_not_read_either() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let mut stalled = Raw::log_in(&rig, "stalled").await;
    ann.say(["stalled"], "x".repeat(100_000)).await.unwrap();
    let flood = async {
        for id in 0..20_000 {
            let after = Cursor::default();
            stalled
                .start(id, Request::Fetch { lane: Lane::Mail, after, limit: 1, wait: false })
                .await;
        }
    };
    let others = async {
        let mut inbox = bob.inbox();
        for _ in 0..100 {
            ann.say(["stalled", "bob"], "still here").await.unwrap();
            assert_eq!(inbox.wait().await.unwrap().len(), 1);
        }
    };
    tokio::select! {
        () = flood => panic!("the bus took calls without bound from a reader that reads nothing"),
        () = soon(others) => {}
    }
}

#[tokio::test]
async fn a_waiting_reader_misses_no_mail_after_each_of_two_restores() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let mut inbox = bob.inbox();
    rig.back_up();
    for text in ["after the first restore", "after the second"] {
        rig.restore().await;
        ann.say(["bob"], text).await.unwrap();
        let letters = inbox.read().await.unwrap();
        assert_eq!(letters.first().and_then(|letter| letter.text()), Some(text));
    }
}

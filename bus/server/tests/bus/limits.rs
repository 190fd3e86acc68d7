//! The rate limit, a full mailbox, a nearly full disk, and input that is too large.

use std::num::NonZeroU32;

use hivebus_client::{Error, now};
use hivebus_protocol::{Code, Envelope, Json, limits};

use crate::rig::{Rig, ack_all, head, refused, unread, words};

#[tokio::test]
async fn a_runaway_sender_is_told_when_to_retry_and_can_still_acknowledge() {
    let rig = Rig::with(|config| config.sends_per_second = NonZeroU32::MIN);
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    rig.advance(limits::BURST);
    for _ in 0..limits::BURST.as_secs() {
        ann.say(["bob"], "again").await.unwrap();
    }
    let Error::Refused(refusal) = refused(ann.say(["bob"], "more").await, Code::RateLimited) else {
        unreachable!()
    };
    assert_eq!(unread(&bob).await.len() as u64, limits::BURST.as_secs());
    bob.say(["ann"], "others are not limited").await.unwrap();
    ack_all(&ann).await;

    let wait = refusal.retry_after().unwrap();
    rig.advance(wait / 2);
    refused(ann.say(["bob"], "too soon").await, Code::RateLimited);
    rig.advance(wait / 2);
    ann.say(["bob"], "on time").await.unwrap();
}

#[tokio::test]
async fn a_full_mailbox_refuses_the_sender_but_blocks_no_room_or_order() {
    let rig = Rig::with(|config| config.mailbox_size = 2);
    let ([ann, bob, cat], operator) =
        (rig.clients(["ann", "bob", "cat"]).await, rig.operator().await);
    bob.join("#all").await.unwrap();
    cat.join("#all").await.unwrap();
    ann.say(["bob"], "one").await.unwrap();
    ann.say(["bob"], "two").await.unwrap();
    refused(ann.say(["cat", "bob"], "three").await, Code::MailboxFull);
    ann.say(["#all"], "room").await.unwrap();
    operator.send(operator.order("bob", "stop")).await.unwrap();
    assert_eq!(unread(&bob).await, ["one", "two", "room", "stop"]);
    assert_eq!(unread(&cat).await, ["room"]);

    rig.restart(|_| {}).await;
    refused(ann.say(["bob"], "three").await, Code::MailboxFull);
    ack_all(&bob).await;
    ann.say(["bob"], "three").await.unwrap();
}

#[tokio::test]
async fn a_nearly_full_disk_refuses_mail_but_takes_acknowledgements_pauses_and_revocations() {
    let rig = Rig::new();
    let ([ann, bob], operator) = (rig.clients(["ann", "bob"]).await, rig.operator().await);
    ann.say(["bob"], "early").await.unwrap();
    rig.restart(|config| config.disk_reserve = u64::MAX).await;
    assert!(refused(ann.say(["bob"], "late").await, Code::Storage).to_string().contains("free"));
    assert_eq!(unread(&bob).await, ["early"]);
    ack_all(&bob).await;
    assert!(unread(&bob).await.is_empty());
    let pause = Json::new(r#"{"reason":"disk"}"#).unwrap();
    operator.send(Envelope::untyped(operator.name(), "fleet.pause", pause, now())).await.unwrap();
    operator.revoke(ann.key(), None).await.unwrap();
}

#[tokio::test]
async fn a_nearly_full_disk_takes_no_bulk_from_a_name_without_a_grant() {
    let rig = Rig::with(|config| config.disk_reserve = u64::MAX);
    let ann = rig.client("ann").await;
    let bulk = Json::of(&"x".repeat(limits::ENVELOPE_BYTES / 2));
    let note = Envelope::untyped("ann", "participant.note", bulk, now()).to(["ann"]);
    assert!(ann.send(note).await.is_err(), "it was stored, and can never be pruned");
}

#[tokio::test]
async fn input_past_a_limit_names_the_limit_and_stores_nothing() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let (before, hello) = (head(&ann).await, || ann.envelope(&words("hello")).to(["ann"]));
    let depth = limits::JSON_DEPTH + 1;
    let deep = Json::new("[".repeat(depth) + &"]".repeat(depth)).unwrap();
    let large = words(&"x".repeat(limits::ENVELOPE_BYTES));
    for (envelope, limit) in [
        (ann.envelope(&large).to(["ann"]), limits::ENVELOPE_BYTES),
        (Envelope { payload: deep, ..hello() }, limits::JSON_DEPTH),
        (hello().with_id("x".repeat(limits::ID_BYTES + 1)), limits::ID_BYTES),
        (hello().to(["x".repeat(limits::NAME_BYTES + 1)]), limits::NAME_BYTES),
        (hello().to((0..=limits::RECIPIENTS).map(|n| format!("n{n}"))), limits::RECIPIENTS),
    ] {
        let error = ann.send_or_queue(envelope).await.unwrap_err().to_string();
        assert!(error.contains(&limit.to_string()), "no {limit} in {error:?}");
    }
    assert_eq!(head(&ann).await, before);
}

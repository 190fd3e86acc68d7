//! Pruning bodies under the operator's retention.

use std::time::Duration;

use hivebus_client::Client;
use hivebus_protocol::frame::State;
use hivebus_protocol::{Body, Filter};

use crate::rig::{Rig, ack_all, log, states, unread, words};
use crate::tasks::{event, task};

const DAY: Duration = Duration::from_secs(86_400);

async fn pruned(operator: &Client) -> Vec<u64> {
    let entries = log(operator, Filter::default()).await;
    entries.iter().filter(|entry| entry.body == Body::Pruned).map(|entry| entry.seq).collect()
}

#[tokio::test]
async fn nothing_is_pruned_without_a_retention_or_under_an_endless_one() {
    let rig = Rig::new();
    let (ann, operator) = (rig.client("ann").await, rig.operator().await);
    ann.say(["ann"], "old").await.unwrap();
    ack_all(&ann).await;
    for period in [None, Some(Duration::MAX)] {
        operator.retain(period).await.unwrap();
        rig.advance(10_000 * DAY);
        assert!(pruned(&operator).await.is_empty());
    }
}

#[tokio::test]
async fn only_finished_mail_loses_its_body_and_the_chain_still_verifies() {
    let rig = Rig::new();
    let ([ann, bob, cat], operator) =
        (rig.clients(["ann", "bob", "cat"]).await, rig.operator().await);
    let finished = ann.say(["bob"], "finished zebra").await.unwrap();
    let half_read = ann.say(["bob", "cat"], "waiting zebra").await.unwrap();
    operator.send(operator.order("bob", "an order")).await.unwrap();
    ack_all(&bob).await;
    operator.retain(Some(DAY)).await.unwrap();
    let zebras =
        async || log(&bob, Filter { words: Some("zebra".into()), ..Filter::default() }).await.len();
    rig.advance(DAY / 2);
    assert_eq!(zebras().await, 2);

    rig.advance(DAY);
    assert_eq!(pruned(&operator).await, [finished.seq]);
    assert_eq!(zebras().await, 1);
    assert_eq!(states(&ann, &finished.id).await, [State::Read]);
    assert_eq!(unread(&cat).await, ["waiting zebra"]);

    ack_all(&cat).await;
    rig.advance(DAY);
    assert_eq!(pruned(&operator).await, [finished.seq, half_read.seq]);
    assert_eq!(rig.audit().pruned, 2);
}

#[tokio::test]
async fn a_pruned_message_is_not_delivered_again_when_replayed() {
    let rig = Rig::new();
    let (ann, operator) = (rig.client("ann").await, rig.operator().await);
    let signed = ann.sign(ann.envelope(&words("once")).to(["ann"])).unwrap();
    let first = ann.submit(&signed).await.unwrap();
    ack_all(&ann).await;
    operator.retain(Some(DAY)).await.unwrap();
    rig.advance(2 * DAY);
    assert_eq!(pruned(&operator).await, [first.seq]);
    assert!(ann.submit(&signed).await.unwrap().duplicate);
    assert!(unread(&ann).await.is_empty());
}

#[tokio::test]
async fn a_tasks_output_is_pruned_only_once_the_task_is_closed() {
    let rig = Rig::new();
    let ((ann, guest), operator) = (task(&rig).await, rig.operator().await);
    let output = guest.send(event(&guest, "task.output", "job", "ann")).await.unwrap();
    guest.send(event(&guest, "task.result", "job", "ann")).await.unwrap();
    operator.retain(Some(DAY)).await.unwrap();
    rig.advance(2 * DAY);
    assert!(pruned(&operator).await.is_empty());
    ann.close_task("job").await.unwrap();
    assert_eq!(pruned(&operator).await, [output.seq]);
    assert_eq!(rig.audit().pruned, 1);
}

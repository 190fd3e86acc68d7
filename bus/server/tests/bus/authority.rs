//! The operator key, roles and orders.

use hivebus_client::{Client, Content, Identity, now};
use hivebus_protocol::control::{Directive, Forward};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::{Code, Envelope, Filter, Json, Payload};

use crate::rig::{Rig, head, identity, log, refused, soon, unread, words};
use crate::streams::{Raw, Tap};

const NOTHING: &[&str] = &[];

async fn publish(client: &Client, kind: &str) -> Result<u64, hivebus_client::Error> {
    let event = Envelope::untyped(client.name(), kind, Json::new("{}").unwrap(), now());
    client.send(event).await.map(|receipt| receipt.seq)
}

fn signed_order(operator: &Client, target: &str) -> String {
    operator.sign(operator.order(target, "deploy v1")).unwrap().text().text().into()
}

#[tokio::test]
async fn a_worker_with_every_grant_still_cannot_act_as_the_operator() {
    let rig = Rig::new();
    let ([worker, bob], operator) = (rig.clients(["worker", "bob"]).await, rig.operator().await);
    operator.grant(worker.key(), "worker", &["*"], &["*"]).await.unwrap();
    let before = head(&bob).await;
    for name in [OPERATOR, BUS] {
        let key = identity("worker").key().clone();
        assert!(Client::connect(rig.transport(), Identity::new(name, key)).await.is_err());
        let forged = Envelope::new(name, &words("obey"), now()).to(["bob"]);
        refused(worker.send(forged).await, Code::NotOwner);
    }
    refused(worker.send(worker.order("bob", "obey")).await, Code::Forbidden);
    refused(worker.grant(worker.key(), "governor", &["*"], NOTHING).await, Code::Forbidden);
    refused(worker.revoke(bob.key(), None).await, Code::Forbidden);
    refused(worker.release("bob").await, Code::Forbidden);
    refused(worker.retain(None).await, Code::Forbidden);
    refused(publish(&worker, "bus.pruned").await, Code::Forbidden);
    assert_eq!(head(&bob).await, before);
}

#[tokio::test]
async fn a_grant_covers_only_its_types_and_only_until_it_is_revoked() {
    let rig = Rig::new();
    let ([ci, bob], operator) = (rig.clients(["ci", "bob"]).await, rig.operator().await);
    let builds = async || log(&bob, Filter::types(["build.*"])).await.len();
    refused(publish(&ci, "build.finished").await, Code::Forbidden);
    operator.grant(ci.key(), "ci", &["build.*"], NOTHING).await.unwrap();
    publish(&ci, "build.finished").await.unwrap();
    refused(publish(&ci, "builder.finished").await, Code::Forbidden);
    assert_eq!(builds().await, 0);

    operator.grant(bob.key(), "watcher", NOTHING, &["build.finished"]).await.unwrap();
    operator.revoke(ci.key(), Some("ci")).await.unwrap();
    refused(publish(&ci, "build.finished").await, Code::Forbidden);
    assert_eq!(builds().await, 1);
    rig.audit();
}

#[tokio::test]
async fn a_revocation_cuts_live_connections_and_leaves_earlier_mail_valid() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let mut idle = Raw::log_in(&rig, "ann").await;
    ann.say(["bob"], "before").await.unwrap();
    rig.operator().await.revoke(ann.key(), None).await.unwrap();
    assert!(idle.response().await.is_none());
    refused(soon(ann.inbox().wait()).await, Code::Revoked);
    let renamed = Identity::new("anne", identity("ann").key().clone());
    refused(Client::connect(rig.transport(), renamed).await, Code::Revoked);
    assert!(bob.inbox().read().await.unwrap()[0].proof.is_ok());
    rig.audit();
}

#[tokio::test]
async fn a_forwarded_order_holds_only_unchanged_for_its_target_and_once() {
    let rig = Rig::new();
    let [ann, bob, cat] = rig.clients(["ann", "bob", "cat"]).await;
    let operator = rig.operator().await;
    let order = signed_order(&operator, "bob");
    refused(ann.forward(&order.replace("v1", "v2")).await, Code::BadSignature);
    let diverted = ann.envelope(&Forward { order: Json::new(&order).unwrap() }).to(["cat"]);
    refused(ann.send(diverted).await, Code::Forbidden);
    ann.forward(&order).await.unwrap();
    rig.restart(|_| {}).await;
    refused(cat.forward(&order).await, Code::Replayed);

    let [letter] = &bob.inbox().read().await.unwrap()[..] else { panic!("not one letter") };
    assert_eq!(letter.content, Content::Order("deploy v1".into()));
    assert_eq!(letter.proof.as_ref().unwrap().signer(), ann.key());
    assert!(unread(&cat).await.is_empty());
}

#[tokio::test]
async fn an_order_for_another_name_is_no_order_even_if_the_bus_delivers_it() {
    let rig = Rig::new();
    let (bob, operator) = (rig.client("bob").await, rig.operator().await);
    operator.send(operator.order("bob", "deploy")).await.unwrap();
    let entry = log(&bob, Filter::types([Directive::TYPE])).await.remove(0);
    let stolen = format!(r#""entries":[{}]"#, Json::of(&entry).text());
    let lying = Tap::new(&rig, move |frame| Some(frame.replace(r#""entries":[]"#, &stolen)));
    let cat = Client::connect(lying, identity("cat")).await.unwrap();
    let letter = cat.inbox().read().await.unwrap().remove(0);
    assert!(letter.proof.is_err() && letter.content == Content::Other, "{letter:?}");
}

#[tokio::test]
async fn a_restore_voids_the_orders_given_before_it() {
    let rig = Rig::new();
    let [ann, _bob] = rig.clients(["ann", "bob"]).await;
    rig.back_up();
    let order = signed_order(&rig.operator().await, "bob");
    ann.forward(&order).await.unwrap();
    rig.restore().await;
    refused(ann.forward(&order).await, Code::Replayed);
}

#[tokio::test]
async fn restoring_the_same_backup_again_lets_no_order_take_effect_twice() {
    let rig = Rig::new();
    let [ann, _bob] = rig.clients(["ann", "bob"]).await;
    rig.back_up();
    rig.restore().await;
    let order = signed_order(&rig.operator().await, "bob");
    ann.forward(&order).await.unwrap();
    rig.restore().await;
    refused(ann.forward(&order).await, Code::Replayed);
}

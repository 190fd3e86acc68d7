//! What becomes of a message, and who may see it.

use std::time::Duration;

use hivebus_client::{Client, Content, Doubt, Identity};
use hivebus_protocol::frame::{Reply, Request, State};
use hivebus_protocol::mail::{Lapse, Read};
use hivebus_protocol::{Code, Filter, Payload};

use crate::rig::{Rig, ack_all, log, refused, soon, states, unread, words};
use crate::streams::{Raw, Tap};

const MINUTE: Duration = Duration::from_secs(60);

async fn notices(client: &Client) -> Vec<(String, Vec<String>, Lapse)> {
    let letters = client.inbox().read().await.unwrap();
    let notices = letters.into_iter().map(|letter| match letter.content {
        Content::Undelivered(notice) => (notice.message_id, notice.recipients, notice.reason),
        other => panic!("{other:?}"),
    });
    notices.collect()
}

#[tokio::test]
async fn status_says_how_far_each_recipient_got_and_since_when() {
    let rig = Rig::new();
    let [ann, bob, cat, _dan] = rig.clients(["ann", "bob", "cat", "dan"]).await;
    let sent = ann.say(["bob", "cat", "dan"], "ready?").await.unwrap();
    rig.advance(MINUTE);
    ack_all(&bob).await;
    rig.advance(MINUTE);
    let question = cat.inbox().read().await.unwrap().remove(0);
    cat.send(cat.reply(&question.entry, &words("yes"))).await.unwrap();
    rig.advance(MINUTE);
    let status = ann.status(&sent.id).await.unwrap();
    let seen = status.deliveries.iter().map(|one| (one.state, status.now.since(one.since)));
    let expected =
        [(State::Read, 2 * MINUTE), (State::Answered, MINUTE), (State::Stored, 3 * MINUTE)];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn the_reader_signs_the_receipt_for_those_very_bytes() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let sent = ann.say(["bob"], "hello").await.unwrap();
    ack_all(&bob).await;
    let status = ann.status(&sent.id).await.unwrap();
    let receipt = log(&bob, Filter::types([Read::TYPE])).await.remove(0);
    assert_eq!(receipt.seq, status.deliveries[0].proof);
    let receipt = receipt.verify().unwrap();
    assert_eq!(receipt.signer(), bob.key());
    assert_eq!(receipt.payload::<Read>().unwrap().messages, [(sent.seq, status.entry.digest)]);
}

#[tokio::test]
async fn mail_expires_only_if_given_a_ttl_and_its_sender_is_told() {
    let rig = Rig::new();
    let [ann, bob, cat] = rig.clients(["ann", "bob", "cat"]).await;
    let brief = ann.envelope(&words("brief")).to(["bob", "cat"]).expiring_after(2 * MINUTE);
    let brief = ann.send(brief).await.unwrap();
    ann.say(["bob"], "lasting").await.unwrap();
    ack_all(&cat).await;
    rig.advance(MINUTE);
    assert_eq!(unread(&bob).await, ["brief", "lasting"]);
    rig.restart(|_| rig.advance(1_000_000 * MINUTE)).await;
    assert_eq!(unread(&bob).await, ["lasting"]);
    assert_eq!(states(&ann, &brief.id).await, [State::Expired, State::Read]);
    assert_eq!(notices(&ann).await, [(brief.id, vec!["bob".into()], Lapse::Expired)]);
    rig.audit();
}

#[tokio::test]
async fn a_released_name_returns_its_mail_and_its_next_owner_inherits_nothing() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    ann.restrict("#inner", vec!["bob".into()]).await.unwrap();
    let sent = ann.say(["bob"], "for the first bob").await.unwrap();
    rig.operator().await.release("bob").await.unwrap();
    assert_eq!(states(&ann, &sent.id).await, [State::Returned]);
    assert_eq!(notices(&ann).await, [(sent.id.clone(), vec!["bob".into()], Lapse::Returned)]);
    refused(soon(bob.inbox().wait()).await, Code::NotOwner);

    let heir = Client::connect(rig.transport(), Identity::generate("bob")).await.unwrap();
    assert!(unread(&heir).await.is_empty());
    assert!(log(&heir, Filter::types(["boardroom.*"])).await.is_empty());
    refused(heir.status(&sent.id).await, Code::NotFound);
    refused(heir.join("#inner").await, Code::Forbidden);
}

#[tokio::test]
async fn nobody_reads_or_acknowledges_the_mail_of_another() {
    let rig = Rig::new();
    let [ann, bob, eve] = rig.clients(["ann", "bob", "eve"]).await;
    let sent = ann.say(["bob"], "private").await.unwrap();
    let entry = ann.status(&sent.id).await.unwrap().entry;

    refused(Client::connect(rig.transport(), Identity::generate("bob")).await, Code::NotOwner);
    assert!(unread(&eve).await.is_empty());
    assert!(log(&eve, Filter::types(["boardroom.*"])).await.is_empty());
    refused(eve.status(&sent.id).await, Code::NotFound);
    for other in [&eve, &ann, &rig.operator().await] {
        refused(other.ack([&*entry]).await, Code::Forbidden);
    }
    let mut as_bob = eve.envelope(&Read { messages: vec![(entry.seq, entry.digest)] });
    as_bob.from = "bob".into();
    refused(eve.send(as_bob).await, Code::NotOwner);
    eve.send(eve.reply(&entry, &words("I am bob"))).await.unwrap();

    assert_eq!(states(&ann, &sent.id).await, [State::Stored]);
    assert_eq!(unread(&bob).await, ["private"]);
}

#[tokio::test]
async fn mail_that_the_bus_altered_is_not_shown_as_signed() {
    let rig = Rig::new();
    let lying = Tap::new(&rig, |frame| Some(frame.replace("do not merge", "merge")));
    let bob = Client::connect(lying, Identity::generate("bob")).await.unwrap();
    rig.client("ann").await.say(["bob"], "do not merge").await.unwrap();
    let letter = bob.inbox().read().await.unwrap().remove(0);
    assert!(matches!(letter.proof, Err(Doubt::BadSignature(_))), "{letter:?}");
    assert_eq!(letter.text(), None);
}

#[tokio::test]
async fn someone_shut_out_of_a_room_cannot_read_the_replies_made_there() {
    let rig = Rig::new();
    let [ann, eve] = rig.clients(["ann", "eve"]).await;
    ann.join("#inner").await.unwrap();
    let asked = eve.say(["#inner"], "what is the plan?").await.unwrap();
    ann.restrict("#inner", Vec::new()).await.unwrap();
    let question = ann.inbox().read().await.unwrap().remove(0);
    let secret = ann.send(ann.reply(&question.entry, &words("the plan"))).await.unwrap();
    refused(eve.status(&secret.id).await, Code::NotFound);

    let replies = Request::Replies { id: asked.id, after: 0 };
    if let Some(Reply::Page(page)) = Raw::log_in(&rig, "eve").await.attempt(replies).await {
        assert_eq!(page.entries.len(), 0, "eve was shown a reply in the restricted room");
    }
}

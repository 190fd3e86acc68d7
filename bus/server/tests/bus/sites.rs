//! Linked sites, with the test as the link between two buses.

use std::time::Duration;

use hivebus_client::{Client, Content, Participant, now, participant::Machine};
use hivebus_protocol::frame::{State, Who};
use hivebus_protocol::link::{self, Arrival, Arrived, Batch, Bounce, Hosts, Item, LINK, Mark};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, Digest, Envelope, Filter, Json, Payload, SecretKey, Signed};

use crate::rig::{Rig, ack_all, identity, log, refused, states, unread, words};

/// A bus that is linked to one other, and exports the names below its own.
struct Site {
    rig: Rig,
    operator: Client,
    link: Client,
    key: SecretKey,
}

async fn pair() -> [Site; 2] {
    let mut sites = Vec::new();
    for (name, other) in [("oslo", "lima"), ("lima", "oslo")] {
        let (rig, key) =
            (Rig::with(|config| config.mailbox_size = 5), identity(name).key().clone());
        let link = hivebus_client::Identity::new(LINK, key.clone());
        let (operator, link) =
            (rig.operator().await, Client::connect(rig.transport(), link).await.unwrap());
        operator.grant(key.public(), LINK, &[""; 0], &[""; 0]).await.unwrap();
        operator.link_site(other, Some(identity(other).key().public())).await.unwrap();
        operator.export(vec![format!("{name}/*"), "#all".into()], Vec::new()).await.unwrap();
        sites.push(Site { rig, operator, link, key });
    }
    sites.try_into().ok().unwrap()
}

impl Site {
    async fn take(&self, from: &Site, confirmed: Option<Mark>, batch: Option<Batch>) -> Arrived {
        let site = from.key.public();
        let arrival = Arrival { site, serial: 0, place: 0, confirmed, presence: None, batch };
        self.link.arrival(arrival).await.unwrap()
    }

    async fn next(&self, to: &Site, after: Option<Mark>, theirs: Option<Digest>) -> Batch {
        let Batch { after, through, needs, hosts, mut items } =
            self.link.departure(to.key.public(), after, theirs).await.unwrap();
        for item in &mut items {
            let envelope = Envelope::decode(item.envelope.text()).unwrap();
            if envelope.kind == Bounce::TYPE {
                (item.envelope, item.key) = (self.sign(envelope), self.key.public());
            }
        }
        let hosts = hosts.map(|hosts| self.sign(Envelope::new("", &hosts, now())));
        Batch { after, through, needs, hosts, items }
    }

    fn sign(&self, envelope: Envelope) -> Json {
        let envelope = Envelope { from: link::voice(self.key.public()), ..envelope };
        envelope.sign(&self.key).unwrap().text().clone()
    }

    async fn backlog(&self) -> usize {
        self.link.sites(None).await.unwrap().sites[0].backlog
    }

    /// Carries everything that this site has for `to`, and the confirmation back.
    async fn flush(&self, to: &Site) {
        let mut theirs = None;
        while theirs.is_none() || self.backlog().await > 0 {
            let arrived = to.take(self, None, Some(self.next(to, None, theirs).await)).await;
            assert!(!arrived.gap && arrived.turned_away.is_empty(), "{arrived:?}");
            self.take(to, arrived.progress.received, None).await;
            theirs = arrived.progress.hosts;
        }
    }
}

/// Two sites that know of `oslo/ann` and `lima/bob`.
async fn acquainted() -> ([Site; 2], [Client; 2]) {
    let [oslo, lima] = pair().await;
    let agents = [oslo.rig.client("oslo/ann").await, lima.rig.client("lima/bob").await];
    oslo.flush(&lima).await;
    lima.flush(&oslo).await;
    ([oslo, lima], agents)
}

async fn details(client: &Client) -> Vec<String> {
    let letters = client.inbox().read().await.unwrap().into_iter();
    let detail =
        |content| if let Content::Undelivered(notice) = content { notice.detail } else { None };
    letters.filter_map(|letter| detail(letter.content)).collect()
}

fn smuggled(envelope: &Signed, signer: &Client, to: &str) -> Item {
    Item {
        envelope: envelope.text().clone(),
        key: signer.key(),
        concerns: vec![to.into()],
        expires: None,
    }
}

#[tokio::test]
async fn a_batch_waits_for_the_one_before_it_and_counts_once() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    let hosts = lima.take(&oslo, None, None).await.progress.hosts;
    let sent = ann.say(["lima/bob"], "one").await.unwrap();
    let first = oslo.next(&lima, None, hosts).await;
    ann.say(["lima/bob"], "two").await.unwrap();
    let second = oslo.next(&lima, first.through, hosts).await;
    for (batch, gap) in [(&second, true), (&first, false), (&second, false), (&first, false)] {
        assert_eq!(lima.take(&oslo, None, Some(batch.clone())).await.gap, gap);
    }
    assert_eq!(unread(&bob).await, ["one", "two"]);
    assert_eq!(oslo.backlog().await, 2);
    ack_all(&bob).await;
    lima.flush(&oslo).await;
    assert_eq!(states(&ann, &sent.id).await, [State::Read]);
    [oslo, lima].iter().for_each(|site| _ = site.rig.audit());
}

#[tokio::test]
async fn a_refusal_bounces_and_blocks_nothing_behind_it() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    let (local, cy) = (lima.rig.client("local").await, lima.rig.client("lima/cy").await);
    lima.flush(&oslo).await;
    for _ in 0..5 {
        local.say(["lima/bob"], "filler").await.unwrap();
    }
    let full = ann.say(["lima/bob"], "too much").await.unwrap();
    ann.say(["lima/cy"], "behind it").await.unwrap();
    let batch = oslo.next(&lima, None, lima.take(&oslo, None, None).await.progress.hosts).await;
    lima.take(&oslo, None, Some(batch)).await;
    // What has bounced stays bounced, though there is room when it comes again.
    ack_all(&bob).await;
    oslo.flush(&lima).await;
    assert_eq!((unread(&bob).await.len(), unread(&cy).await), (0, vec!["behind it".into()]));
    lima.operator.release("lima/cy").await.unwrap();
    lima.flush(&oslo).await;
    assert_eq!(states(&ann, &full.id).await, [State::Returned]);
    assert_eq!(
        details(&ann).await,
        ["the site lima refused it: its recipient has too much unread mail"]
    );
    refused(ann.say(["lima/cy"], "gone").await, Code::UnknownName);
    [oslo, lima].iter().for_each(|site| _ = site.rig.audit());
}

#[tokio::test]
async fn only_exported_talk_leaves() {
    let ([oslo, lima], [ann, _bob]) = acquainted().await;
    let hidden = oslo.rig.client("hidden").await;
    for to in ["lima/bob", "#all"] {
        refused(hidden.say([to], "hello").await, Code::Forbidden);
    }
    refused(oslo.operator.send(oslo.operator.order("lima/bob", "obey")).await, Code::Forbidden);
    for name in ["operator", "bus", LINK] {
        refused(oslo.operator.export(vec![name.into()], Vec::new()).await, Code::Forbidden);
    }
    refused(ann.export(vec!["hidden".into()], Vec::new()).await, Code::Forbidden);
    refused(ann.departure(lima.key.public(), None, None).await, Code::Forbidden);
    refused(Client::connect(oslo.rig.transport(), identity("lima/bob")).await, Code::NotOwner);
    ann.restrict("#all", Vec::new()).await.unwrap();
    ann.say(["#all"], "private now").await.unwrap();
    assert_eq!(oslo.backlog().await, 0);
    assert!(lima.operator.who(Who::All).await.unwrap().iter().all(|agent| agent.name != "hidden"));
}

#[tokio::test]
async fn a_site_has_no_authority_here_whatever_its_link_hands_in() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    let (hidden, unhosted) = (lima.rig.client("hidden").await, oslo.rig.client("unhosted").await);
    lima.operator.grant(ann.key(), "boss", &["*"], &["*"]).await.unwrap();
    let event = Envelope::untyped("oslo/ann", "fleet.pause", Json::of(&()), now()).to(["lima/bob"]);
    let say = |from: &Client, to: &str| {
        smuggled(&from.sign(from.envelope(&words("hi")).to([to])).unwrap(), from, to)
    };
    let items = vec![
        smuggled(&ann.sign(event).unwrap(), &ann, "lima/bob"),
        smuggled(
            &oslo.operator.sign(oslo.operator.order("lima/bob", "obey")).unwrap(),
            &oslo.operator,
            "lima/bob",
        ),
        Item { key: unhosted.key(), ..say(&ann, "lima/bob") },
        say(&oslo.operator, "lima/bob"),
        say(&unhosted, "lima/bob"),
        say(&ann, "hidden"),
        say(&ann, "lima/bob"),
    ];
    let arrived = lima.take(&oslo, None, Some(Batch { items, ..Batch::probe(None, None) })).await;
    assert_eq!((arrived.turned_away.len(), lima.backlog().await), (3, 3));
    assert_eq!((unread(&bob).await, unread(&hidden).await.len()), (vec!["hi".into()], 0));
    assert_eq!(bob.agent("oslo/ann").await.unwrap().roles, [""; 0]);

    let mut claim = Hosts::default();
    let hosted = link::Hosted { key: oslo.operator.key(), tenure: 0, rotations: Vec::new() };
    claim.names.insert("operator".into(), hosted);
    let hosts = Some(oslo.sign(Envelope::new("", &claim, now())));
    let batch = Batch { hosts, ..Batch::probe(None, Some(claim.digest())) };
    assert_eq!(lima.take(&oslo, None, Some(batch)).await.turned_away[0].code, Code::Forbidden);

    let participant = Participant::<Vec<bool>>::new()
        .on::<Message>(|seen, event, _| seen.push(event.signer.holds("boss")));
    let mut machine = Machine::new("watcher");
    for entry in log(&lima.operator, Filter::default()).await {
        machine.step(&participant, &entry);
    }
    assert_eq!(machine.state, [false]);
    lima.rig.audit();
}

#[tokio::test]
async fn a_pin_follows_a_rotation_behind_a_backlog_but_not_a_new_owner() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    ann.say(["lima/bob"], "old key").await.unwrap();
    oslo.flush(&lima).await;
    assert_eq!(unread(&bob).await, ["old key"]);
    ann.say(["lima/bob"], "still old").await.unwrap();
    ann.rotate().await.unwrap();
    ann.say(["lima/bob"], "new key").await.unwrap();
    oslo.flush(&lima).await;
    bob.say(["oslo/ann"], "noted").await.unwrap();
    let letters = bob.inbox().read().await.unwrap();
    assert!(letters.len() == 3 && letters.iter().all(|letter| letter.proof.is_ok()), "{letters:?}");

    oslo.operator.release("oslo/ann").await.unwrap();
    let usurper = hivebus_client::Identity::generate("oslo/ann");
    Client::connect(oslo.rig.transport(), usurper).await.unwrap();
    oslo.flush(&lima).await;
    let error = bob.say(["oslo/ann"], "secret").await.unwrap_err();
    assert!(matches!(error, hivebus_client::Error::KeyChanged { .. }), "{error}");
    [oslo, lima].iter().for_each(|site| _ = site.rig.audit());
}

#[tokio::test]
async fn a_restored_site_repeats_nothing_and_is_heard_again() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    ann.say(["lima/bob"], "in the backup").await.unwrap();
    oslo.rig.back_up();
    ann.say(["lima/bob"], "after it").await.unwrap();
    oslo.flush(&lima).await;
    let undone = lima.take(&oslo, None, None).await.progress.received;
    oslo.rig.advance(Duration::from_secs(1));
    oslo.rig.restore().await;
    ann.say(["lima/bob"], "restored").await.unwrap();
    // The mark has a number that the restored log uses again, and must confirm nothing there.
    oslo.take(&lima, undone, None).await;
    assert_eq!(oslo.backlog().await, 2);
    oslo.flush(&lima).await;
    assert_eq!(unread(&bob).await, ["in the backup", "after it", "restored"]);
}

#[tokio::test]
async fn a_restored_backlog_is_confirmed_though_nothing_new_follows_it() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    ann.say(["lima/bob"], "in the backup").await.unwrap();
    oslo.rig.back_up();
    ann.say(["lima/bob"], "after it").await.unwrap();
    oslo.flush(&lima).await;
    oslo.rig.restore().await;
    let hosts = lima.take(&oslo, None, None).await.progress.hosts;
    let again = lima.take(&oslo, None, Some(oslo.next(&lima, None, hosts).await)).await;
    oslo.take(&lima, again.progress.received, None).await;
    assert_eq!((oslo.backlog().await, unread(&bob).await.len()), (0, 2));
}

#[tokio::test]
async fn what_expires_while_it_waits_or_on_its_way_is_not_delivered() {
    let ([oslo, lima], [ann, bob]) = acquainted().await;
    let brief = |seconds| {
        ann.envelope(&words("brief")).to(["lima/bob"]).expiring_after(Duration::from_secs(seconds))
    };
    let (waiting, travelling) =
        (ann.send(brief(1)).await.unwrap(), ann.send(brief(60)).await.unwrap());
    ann.say(["lima/bob"], "lasting").await.unwrap();
    oslo.rig.advance(Duration::from_secs(2));
    lima.rig.advance(Duration::from_secs(86_400));
    oslo.flush(&lima).await;
    lima.flush(&oslo).await;
    assert_eq!(unread(&bob).await, ["lasting"]);
    assert_eq!(states(&ann, &waiting.id).await, [State::Expired]);
    assert_eq!(states(&ann, &travelling.id).await, [State::Returned]);
}

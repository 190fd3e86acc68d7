//! Mailboxes, rooms and leases against simple models, over random histories with restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use hivebus_client::{Client, Content, Guard};
use hivebus_protocol::work::Fence;
use hivebus_protocol::{Code, Signed, Time};

use crate::rig::{Rig, words};
use crate::tasks::event;

const NAMES: [&str; 3] = ["ann", "bob", "cat"];
const ROOM: &str = "#all";
const MAILBOX: usize = 4;

/// What each name should find, in order: a message's id, or `!` and the id of its own that expired.
#[derive(Default)]
struct Mail {
    boxes: [Vec<(String, Option<Time>)>; 3],
    members: BTreeSet<usize>,
    sent: Vec<(usize, Signed)>,
}

impl Mail {
    async fn send(&mut self, rig: &Rig, (from, client): (usize, &Client), dice: &mut Rng) {
        let (direct, to_room) =
            (dice.choice([None, Some(0), Some(1), Some(2)]).unwrap(), dice.bool());
        let to_room = to_room || direct.is_none();
        let to = direct.map(|to| NAMES[to]).into_iter().chain(to_room.then_some(ROOM));
        let mut envelope = client.envelope(&words("hello")).to(to);
        let ttl = dice.bool().then(|| Duration::from_secs(dice.u64(1..4)));
        envelope.deadline = ttl.map(|ttl| envelope.sent_at + ttl);
        let signed = client.sign(envelope).unwrap();
        let refusal = client.submit(&signed).await.err().and_then(|error| error.code());
        let is_full = direct.is_some_and(|to| self.boxes[to].len() >= MAILBOX);
        assert_eq!(refusal, is_full.then_some(Code::MailboxFull));
        if !is_full {
            let members = self.members.iter().copied().filter(|member| to_room && *member != from);
            for to in BTreeSet::from_iter(members.chain(direct)) {
                self.boxes[to].push((signed.message_id.clone(), ttl.map(|ttl| rig.now() + ttl)));
            }
            self.sent.push((from, signed));
        }
    }

    fn expire(&mut self, now: Time) {
        for (from, message) in &self.sent {
            let is_over = |(id, end): &mut (String, Option<Time>)| {
                *id == message.message_id && end.is_some_and(|end| end <= now)
            };
            if self.boxes.iter_mut().flat_map(|it| it.extract_if(.., is_over)).count() > 0 {
                self.boxes[*from].push((format!("!{}", message.message_id), None));
            }
        }
    }

    /// Compares the mailbox, and acknowledges some of it.
    async fn read(&mut self, (name, client): (usize, &Client), dice: &mut Rng) {
        let letters = client.inbox().read().await.unwrap();
        let found = letters.iter().map(|letter| match &letter.content {
            Content::Undelivered(notice) => format!("!{}", notice.message_id),
            _ => letter.entry.route.id.clone(),
        });
        let expected = self.boxes[name].iter().map(|(id, _)| id.clone());
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{}", client.name());
        let mut letters = letters.iter();
        let mut done = Vec::new();
        self.boxes[name]
            .retain(|_| letters.next().filter(|_| dice.bool()).map(|it| done.push(it)).is_none());
        client.ack(done.iter().map(|letter| &*letter.entry)).await.unwrap();
    }
}

#[tokio::test]
async fn mail_is_given_once_and_in_order_until_it_is_acknowledged_or_expires() {
    for seed in 0..5 {
        println!("seed {seed}");
        let (rig, mut dice) = (Rig::with(|it| it.mailbox_size = MAILBOX), Rng::with_seed(seed));
        let (clients, mut mail) = (rig.clients(NAMES).await, Mail::default());
        clients[0].join(ROOM).await.unwrap();
        mail.members.insert(0);
        for _ in 0..70 {
            let name = dice.usize(..NAMES.len());
            let client = &clients[name];
            match dice.u8(..24) {
                0..10 => mail.send(&rig, (name, client), &mut dice).await,
                10..15 => mail.read((name, client), &mut dice).await,
                15..18 if mail.members.remove(&name) => _ = client.leave(ROOM).await.unwrap(),
                15..18 => _ = (mail.members.insert(name), client.join(ROOM).await.unwrap()),
                18..20 if let Some((from, again)) = dice.choice(&mail.sent) => {
                    assert!(clients[*from].submit(again).await.unwrap().duplicate);
                }
                20 => rig.restart(|_| {}).await,
                _ => {
                    rig.advance(Duration::from_secs(1));
                    mail.expire(rig.now());
                    mail.read((name, client), &mut dice).await;
                }
            }
        }
        for client in clients.iter().enumerate() {
            mail.read(client, &mut dice).await;
        }
        rig.audit();
    }
}

#[tokio::test]
async fn a_lease_has_one_holder_and_only_its_newest_generation_writes() {
    for seed in 0..4 {
        println!("seed {seed}");
        let (rig, mut dice) = (Rig::new(), Rng::with_seed(seed));
        let (clients, operator) = (rig.clients(NAMES).await, rig.operator().await);
        for client in &clients {
            operator.grant(client.key(), "worker", &["*"], &["*"]).await.unwrap();
        }
        let mut held = BTreeMap::<String, (&str, Fence, Time)>::new();
        let mut given = Vec::<(&Client, Fence)>::new();
        for _ in 0..80 {
            held.retain(|_, (.., until)| rig.now() < *until);
            let (anyone, term) =
                (dice.choice(&clients).unwrap(), Duration::from_secs(dice.u64(..4)));
            let recent = given.iter().rev().nth(dice.usize(..3)).cloned();
            let recent =
                recent.map(|(own, fence)| (if dice.u8(..4) == 0 { anyone } else { own }, fence));
            let stands = recent.as_ref().is_some_and(|(client, fence)| {
                held.values().any(|(holder, own, _)| *holder == client.name() && own == fence)
            });
            match (dice.u8(..20), recent) {
                (0, _) => rig.restart(|_| {}).await,
                (1..4, _) => rig.advance(Duration::from_secs(1)),
                (4..8, Some((client, fence))) => {
                    let renewed = client.renew_lease(&fence, term, client.name()).await;
                    assert_eq!(renewed.is_ok(), stands);
                    if stands {
                        held.insert(
                            fence.resource.clone(),
                            (client.name(), fence, rig.now() + term),
                        );
                    }
                }
                (8..14, Some((client, fence))) => {
                    let write = event(client, "merge.done", &fence.resource, client.name());
                    let guard = Guard { fence: Some(fence), ..Guard::default() };
                    assert_eq!(client.send_if(write, guard).await.is_ok(), stands);
                }
                _ => {
                    let resource = format!("queue:{}", dice.u8(..2));
                    let taken = anyone.take_lease(&resource, term, anyone.name()).await;
                    assert_eq!(taken.is_ok(), !held.contains_key(&resource));
                    let Ok(fence) = taken else { continue };
                    assert!(given.iter().all(|(_, older)| older.generation < fence.generation));
                    held.insert(resource, (anyone.name(), fence.clone(), rig.now() + term));
                    given.push((anyone, fence));
                }
            }
        }
        rig.audit();
    }
}

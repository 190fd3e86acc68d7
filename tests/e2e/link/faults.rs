//! What must hold whatever NATS, a link or a bus does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_nats::jetstream;
use futures_util::StreamExt;
use hivebus_client::Client;
use hivebus_nats::{stream_of, subject_of};
use hivebus_protocol::limits::ENVELOPE_BYTES;
use hivebus_protocol::mail::Message;
use tokio::sync::watch;

use super::rig::{Cluster, Site, linked, next_text, peers, soon};
use crate::world::eventually;

/// How many messages each reader has had from each sender.
type Counts = BTreeMap<(String, String), u64>;

/// Sends 0, 1, 2 and so on until told to stop, and returns how many have a receipt.
async fn count_aloud(sender: Client, to: Vec<String>, stop: Arc<AtomicBool>) -> u64 {
    let mut sent = 0;
    while !stop.load(SeqCst) {
        let message = sender.envelope(&Message { text: sent.to_string() }).to(&to);
        while let Err(error) = sender.send(message.clone()).await {
            assert!(matches!(error, hivebus_client::Error::Unreachable(_)), "{error}");
        }
        sent += 1;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    sent
}

/// Fails at the first message that is missing, doubled or out of turn.
async fn check_each(reader: Client, counts: watch::Sender<Counts>) {
    let mut inbox = reader.inbox();
    loop {
        let letters = inbox.wait().await.unwrap();
        counts.send_modify(|counts| {
            for letter in &letters {
                let from = letter.proof.as_ref().unwrap().from.clone();
                let count = counts.entry((reader.name().into(), from)).or_default();
                assert_eq!(letter.text(), Some(&*count.to_string()));
                *count += 1;
            }
        });
        _ = reader.ack(letters.iter().map(|letter| &*letter.entry)).await;
    }
}

/// Waits until more has crossed from every site to every other.
async fn flows(counts: &mut watch::Receiver<Counts>) {
    let before = counts.borrow().clone();
    let moved =
        |(pair, count): (&(String, String), &u64)| *count > before.get(pair).unwrap_or(&0) + 20;
    soon(counts.wait_for(|counts| counts.len() == 6 && counts.iter().all(moved))).await.unwrap();
}

/// The node that leads the site's stream. A loaded cluster may be between leaders.
async fn leader_of(cluster: &Cluster, site: &Site) -> usize {
    let nats = jetstream::new(cluster.client().await);
    loop {
        if let Ok(stream) = nats.get_stream(stream_of(site.key)).await
            && let Some(leader) = stream.cached_info().cluster.clone().and_then(|c| c.leader)
        {
            assert_eq!(stream.cached_info().config.num_replicas, 3);
            return leader[1..].parse().unwrap();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[track_caller]
fn piles_up(site: &Site) {
    site.status_when("a backlog builds", |status| {
        status["sites"].as_array().unwrap().iter().any(|site| site["backlog"].as_u64() > Some(50))
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats-server; run tests/run"]
async fn every_message_arrives_once_and_in_order_through_every_kind_of_crash() {
    let (mut cluster, mut sites) = linked();
    let ((counted, mut counts), stop) =
        (watch::channel(Counts::new()), Arc::new(AtomicBool::new(false)));
    let (mut senders, mut readers) = (Vec::new(), Vec::new());
    for site in &sites {
        readers.push(tokio::spawn(check_each(site.agent("reader").await, counted.clone())));
    }
    for site in &sites {
        let others = sites.iter().filter(|other| other.name != site.name);
        let to: Vec<_> = others.map(|other| format!("{}/reader", other.name)).collect();
        to.iter().for_each(|name| site.knows(name));
        let sender = site.agent("sender").await;
        senders
            .push((sender.name().to_owned(), tokio::spawn(count_aloud(sender, to, stop.clone()))));
    }
    flows(&mut counts).await;

    let leader = soon(leader_of(&cluster, &sites[0])).await;
    cluster.kill(leader);
    flows(&mut counts).await;
    cluster.start(leader, "");

    sites[1].link = None;
    piles_up(&sites[0]);
    sites[1].start_link(&cluster);
    flows(&mut counts).await;

    sites[2].bus = None;
    sites[2].start_bus();
    flows(&mut counts).await;

    (0..3).for_each(|node| cluster.kill(node));
    sites.iter().for_each(piles_up);
    sites[0].status_when("the outage shows", |status| status["trouble"].is_string());
    (0..3).for_each(|node| cluster.start(node, ""));
    flows(&mut counts).await;

    stop.store(true, SeqCst);
    let mut sent = BTreeMap::new();
    for (name, sender) in senders {
        sent.insert(name, sender.await.unwrap());
    }
    let complete = |counts: &Counts| counts.iter().all(|((_, from), count)| *count == sent[from]);
    soon(counts.wait_for(complete)).await.unwrap();
    sites.iter().for_each(|site| _ = site.settle());
    assert!(complete(&counts.borrow()) && !readers.iter().any(|reader| reader.is_finished()));
    readers.iter().for_each(|reader| reader.abort());
    sites.iter().for_each(|site| _ = site.world.ok("audit verify"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats-server; run tests/run"]
async fn a_forged_altered_or_replayed_packet_is_rejected_and_reported() {
    let (cluster, [oslo, lima, pune]) = linked();
    let (ann, bob, nats) =
        (oslo.agent("ann").await, lima.agent("bob").await, cluster.client().await);
    oslo.knows("lima/bob");
    let mut overheard = nats.subscribe(subject_of(lima.key)).await.unwrap();
    let nats = jetstream::new(nats);
    nats.get_stream(stream_of(lima.key)).await.unwrap();
    ann.say(["lima/bob"], "pay 10").await.unwrap();
    assert_eq!(next_text(&bob).await, "pay 10");
    let (true_one, at) = loop {
        let packet = soon(overheard.next()).await.unwrap().payload.to_vec();
        if let Some(at) = packet.windows(6).position(|bytes| bytes == b"pay 10") {
            break (packet, at);
        }
    };
    let changed =
        |at: usize, bytes: &[u8]| [&true_one[..at], bytes, &true_one[at + bytes.len()..]].concat();
    let cases = [
        (&lima, changed(at, b"pay 99"), "forged, altered"),
        (&lima, true_one.clone(), "replayed, in the name of oslo"),
        (&lima, changed(1, pune.key.as_bytes()), "in the name of pune"),
        (&lima, changed(1, ann.key().as_bytes()), "not a linked site"),
        (&lima, b"{\"from\":\"operator\"}".to_vec(), "no hivebus packet"),
        (&pune, true_one.clone(), "meant for another site"),
    ];
    for (site, packet, cause) in cases {
        nats.publish(subject_of(site.key), packet.into()).await.unwrap().await.unwrap();
        site.status_when(cause, |status| {
            status["rejected"]["cause"].as_str().is_some_and(|last| last.contains(cause))
        });
    }
    assert_eq!(lima.settle()["rejected"]["count"], 5);
    let alerts = lima.world.run("log --type alert.raise").success().stdout;
    assert_eq!(alerts.matches("link-rejected:nats").count(), 1, "{alerts}");
    ann.say(["lima/bob"], "next").await.unwrap();
    assert_eq!(next_text(&bob).await, "next");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats-server; run tests/run"]
async fn an_envelope_at_the_limit_crosses_a_cluster_with_the_default_max_payload() {
    let (cluster, [oslo, lima, pune]) = linked();
    assert_eq!(cluster.client().await.max_payload(), ENVELOPE_BYTES);
    let (ann, readers) =
        (oslo.agent("ann").await, [lima.agent("bob").await, pune.agent("cy").await]);
    readers.iter().for_each(|reader| oslo.knows(reader.name()));
    let mut envelope = ann.envelope(&Message { text: String::new() }).to(["lima/bob", "pune/cy"]);
    let text = "x".repeat(ENVELOPE_BYTES - ann.sign(envelope.clone()).unwrap().text().text().len());
    envelope.payload = hivebus_protocol::Json::of(&Message { text });
    let signed = ann.sign(envelope).unwrap();
    assert_eq!(signed.text().text().len(), ENVELOPE_BYTES);
    ann.submit(&signed).await.unwrap();
    for reader in readers {
        let letter = soon(reader.inbox().wait()).await.unwrap().remove(0);
        assert!(letter.proof.unwrap().text() == signed.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats-server; run tests/run"]
async fn nats_holds_mail_while_both_sides_sleep_and_a_full_or_emptied_stream_loses_none() {
    let (cluster, [mut oslo, mut lima]) =
        (Cluster::new(1, "max_payload: 4096"), peers(["oslo", "lima"]));
    let (ann, bob) = (oslo.agent("ann").await, lima.agent("bob").await);
    [&mut oslo, &mut lima].into_iter().for_each(|site| site.start_link(&cluster));
    oslo.knows("lima/bob");
    oslo.settle();
    let nats = jetstream::new(cluster.client().await);
    let mut inbox = nats.get_stream(stream_of(lima.key)).await.unwrap();
    let long = |n: usize| format!("{n}").repeat(10_000);

    lima.link = None;
    ann.say(["lima/bob"], long(0)).await.unwrap();
    soon(async { while inbox.info().await.unwrap().state.bytes < 11_000 {} }).await;
    oslo.link = None;
    lima.start_link(&cluster);
    assert_eq!(next_text(&bob).await, long(0));
    oslo.start_link(&cluster);
    oslo.settle();

    lima.link = None;
    let config =
        jetstream::stream::Config { max_bytes: 30_000, ..inbox.cached_info().config.clone() };
    nats.update_stream(config).await.unwrap();
    for n in 1..=3 {
        ann.say(["lima/bob"], long(n)).await.unwrap();
    }
    oslo.status_when("the stream is full", |status| status["sites"][0]["trouble"].is_string());
    nats.delete_stream(stream_of(lima.key)).await.unwrap();
    lima.start_link(&cluster);
    for n in 1..=3 {
        assert_eq!(next_text(&bob).await, long(n));
    }
    eventually("the trouble is over", || {
        oslo.settle()["sites"][0]["trouble"].is_null().then_some(())
    });
}

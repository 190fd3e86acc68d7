//! Bad networks between a machine and its hub.

use std::time::Duration;

use hivebus_client::{Client, Error};
use hivebus_protocol::Filter;
use hivebus_protocol::mail::Message;
use hivebus_quic::{Hub, Hubs};
use tokio::time::{sleep, timeout};

use super::relay::Relay;
use super::{linked, runtime};
use crate::world::{PATIENCE, World};

const MESSAGES: usize = 200;

/// `near` on the hub, and `lab/far` behind a relay.
async fn ends(hub: &World, lab: &World, loss_percent: u8) -> (Client, Client, Relay) {
    let (home, door) =
        (lab.home(), std::fs::read_to_string(hub.path(".hivebus/bus.quic")).unwrap());
    let relay = Relay::start(door.trim().parse().unwrap(), 7).await;
    relay.lose(loss_percent);
    let way = Hub { address: relay.address.into(), ..Hubs::of(&home).unwrap().hubs.remove(0) };
    let far = Client::connect(way.dialer(&home).unwrap(), home.options("lab/far").unwrap()).await;
    (hub.home().connect("near").await.unwrap(), far.unwrap(), relay)
}

/// Sends numbered messages in order. As a caller should, it repeats one whose fate is unknown.
async fn count(from: &Client, to: &Client) {
    for n in 0..MESSAGES {
        let message = from.envelope(&Message { text: n.to_string() }).to([to.name()]);
        while let Err(error) = from.send(message.clone()).await {
            assert!(matches!(error, Error::Unreachable(_)), "{error}");
        }
    }
}

/// Takes them, each exactly once and in order. `seen` is told each number.
async fn collect(reader: &Client, seen: impl Fn(usize)) {
    let (mut inbox, mut next) = (reader.inbox(), 0);
    while next < MESSAGES {
        for letter in inbox.wait().await.unwrap() {
            assert_eq!(letter.text(), Some(next.to_string().as_str()));
            seen(next);
            next += 1;
        }
    }
}

async fn exchange(near: &Client, far: &Client, seen: impl Fn(usize)) {
    tokio::join!(count(near, far), count(far, near), collect(near, seen), collect(far, drop));
    let (logged, _) = far.tail(Filter::types(["boardroom.message"]), 4 * MESSAGES).await.unwrap();
    assert_eq!(logged.len(), 2 * MESSAGES);
}

#[test]
fn five_percent_loss_loses_and_doubles_nothing() {
    let (hub, lab) = linked();
    let test = async {
        let (near, far, relay) = ends(&hub, &lab, 5).await;
        exchange(&near, &far, drop).await;

        let mut dice = fastrand::Rng::with_seed(7);
        let (bytes, mut copy): (Vec<_>, _) =
            ((0..500_000).map(|_| dice.u8(..)).collect(), Vec::new());
        let id = far.send(far.upload("bundle", &bytes[..]).await.unwrap()).await.unwrap().id;
        far.download(&far.status(&id).await.unwrap().entry, &mut copy).await.unwrap();
        assert!(copy == bytes);
        assert!(relay.lost() > 20, "only {} packets were lost", relay.lost());
    };
    runtime().block_on(async { timeout(PATIENCE, test).await }).unwrap();
    hub.ok("audit verify");
}

#[test]
#[ignore = "needs half a minute; run tests/run"]
fn a_partition_of_thirty_seconds_loses_and_doubles_nothing() {
    let (hub, lab) = linked();
    let test = async {
        let (near, far, relay) = ends(&hub, &lab, 0).await;
        let (before, cut) = (far.greeting().challenge, tokio::sync::Notify::new());
        // The cut comes as a message is stored, so its receipt may be among what is lost.
        let seen = |n| {
            if n == MESSAGES / 4 {
                relay.lose(100);
                cut.notify_one();
            }
        };
        let partition = async {
            cut.notified().await;
            sleep(Duration::from_secs(30)).await;
            assert!(!near.agent("lab/far").await.unwrap().online);
            relay.lose(0);
        };
        tokio::join!(exchange(&near, &far, seen), partition);
        assert_ne!(far.greeting().challenge, before, "it never had to log in again");
    };
    runtime().block_on(async { timeout(2 * PATIENCE, test).await }).unwrap();
    hub.ok("audit verify");
}

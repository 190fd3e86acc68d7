//! Leases, and the appends that they fence.

use std::time::Duration;

use hivebus_client::{Client, Error, Guard};
use hivebus_protocol::frame::Receipt;
use hivebus_protocol::work::Fence;
use hivebus_protocol::{Code, Filter};
use tokio::task::JoinSet;

use crate::rig::{Rig, identity, log, refused};
use crate::tasks::{GUEST, event, task};

const QUEUE: &str = "merge:main";
const MINUTE: Duration = Duration::from_secs(60);

async fn worker(rig: &Rig, name: &str) -> Client {
    let worker = rig.client(name).await;
    let types = ["lease.*", "merge.*"];
    rig.operator().await.grant(worker.key(), "worker", &types, &types).await.unwrap();
    worker
}

async fn take(worker: &Client) -> Result<Fence, Error> {
    worker.take_lease(QUEUE, MINUTE, worker.name()).await
}

async fn write(worker: &Client, fence: &Fence) -> Result<Receipt, Error> {
    let guard = Guard { fence: Some(fence.clone()), ..Guard::default() };
    worker.send_if(event(worker, "merge.done", QUEUE, worker.name()), guard).await
}

#[tokio::test]
async fn of_fifty_who_race_for_a_lease_one_wins() {
    let rig = Rig::new();
    let mut workers = Vec::new();
    for n in 0..50 {
        workers.push(worker(&rig, &format!("worker{n}")).await);
    }
    let race = workers.iter().cloned().map(|worker| async move { (take(&worker).await, worker) });
    let mut winners = Vec::new();
    for (taken, worker) in race.collect::<JoinSet<_>>().join_all().await {
        match taken {
            Ok(fence) => winners.push((fence, worker.name().to_owned())),
            lost => _ = refused(lost, Code::Fenced),
        }
    }
    rig.restart(|_| {}).await;
    let lease = workers[0].lease(QUEUE).await.unwrap().unwrap();
    assert_eq!(winners, [(lease.fence, lease.holder)]);
    assert_eq!(log(&workers[0], Filter::types(["lease.*"])).await.len(), 1);
    rig.audit();
}

#[tokio::test]
async fn a_late_write_from_an_expired_lease_is_refused() {
    let rig = Rig::new();
    let (ann, bob) = (worker(&rig, "ann").await, worker(&rig, "bob").await);
    let old = take(&ann).await.unwrap();
    rig.advance(MINUTE - Duration::from_micros(1));
    write(&ann, &old).await.unwrap();
    refused(write(&bob, &old).await, Code::Fenced);
    rig.advance(Duration::from_micros(1));
    assert_eq!(bob.lease(QUEUE).await.unwrap(), None);
    refused(write(&ann, &old).await, Code::Fenced);
    refused(ann.renew_lease(&old, MINUTE, "ann").await, Code::Fenced);

    let new = take(&ann).await.unwrap();
    assert!(new.generation > old.generation);
    rig.restart(|_| {}).await;
    refused(write(&ann, &old).await, Code::Fenced);
    write(&ann, &new).await.unwrap();
    assert_eq!(log(&bob, Filter::types(["merge.*"])).await.len(), 2);
    rig.audit();
}

#[tokio::test]
async fn only_its_holder_renews_a_lease_or_gives_it_up() {
    let rig = Rig::new();
    let (ann, bob) = (worker(&rig, "ann").await, worker(&rig, "bob").await);
    let fence = ann.take_lease(QUEUE, Duration::from_millis(500), "ann").await.unwrap();
    ann.renew_lease(&fence, 3 * MINUTE, "ann").await.unwrap();
    rig.advance(2 * MINUTE);
    let Error::Refused(held) = refused(take(&bob).await, Code::Fenced) else { unreachable!() };
    assert_eq!(held.retry_after().unwrap().as_secs(), 60);
    refused(bob.renew_lease(&fence, Duration::ZERO, "bob").await, Code::Fenced);
    ann.renew_lease(&fence, Duration::ZERO, "ann").await.unwrap();
    take(&bob).await.unwrap();
}

#[tokio::test]
async fn a_clock_that_is_set_back_neither_revives_a_lease_nor_prolongs_one() {
    let rig = Rig::new();
    let (ann, bob) = (worker(&rig, "ann").await, worker(&rig, "bob").await);
    let given_up = take(&ann).await.unwrap();
    rig.advance(MINUTE / 2);
    ann.renew_lease(&given_up, Duration::ZERO, "ann").await.unwrap();
    rig.set_back(MINUTE / 4);
    refused(write(&ann, &given_up).await, Code::Fenced);

    let abandoned = take(&bob).await.unwrap();
    rig.advance(MINUTE / 2);
    rig.set_back(MINUTE / 4);
    write(&bob, &abandoned).await.unwrap();
    // Nor does what they have sent count against their rates now.
    rig.set_back(60 * MINUTE);
    take(&ann).await.unwrap();
    refused(write(&bob, &abandoned).await, Code::Fenced);
    refused(take(&bob).await, Code::Fenced);
}

#[tokio::test]
async fn a_restore_or_the_release_of_its_holder_voids_a_lease() {
    let rig = Rig::new();
    let (ann, bob) = (worker(&rig, "ann").await, worker(&rig, "bob").await);
    let fence = take(&ann).await.unwrap();
    rig.back_up();
    rig.restore().await;
    refused(write(&ann, &fence).await, Code::Fenced);
    take(&ann).await.unwrap();
    rig.operator().await.release("ann").await.unwrap();
    take(&bob).await.unwrap();
}

#[tokio::test]
async fn a_task_may_lease_its_own_thread_and_nothing_else() {
    let rig = Rig::new();
    let (ann, guest) = task(&rig).await;
    guest.take_lease("job", MINUTE, "ann").await.unwrap();
    refused(ann.take_lease("job", MINUTE, GUEST).await, Code::Fenced);
    refused(guest.take_lease(QUEUE, MINUTE, "ann").await, Code::Forbidden);

    ann.open_task(QUEUE, "ann/squatter", identity("squatter").key().public()).await.unwrap();
    refused(take(&ann).await, Code::Forbidden);
    let bob = worker(&rig, "bob").await;
    refused(bob.take_lease("governor", MINUTE, "bob").await, Code::Invalid);
    take(&bob).await.unwrap();
}

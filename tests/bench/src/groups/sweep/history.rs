//! The parts of a world that are too many to make with a command each.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::change::{self, Closed, Proposed};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::Mode;
use hivebus_contracts::request::{AGENT_READS, open_to};
use hivebus_contracts::task::{Bytes, Output, Stream};
use hivebus_contracts::work::{self, Add, Assign, Cancel, Claim, Ending, Finished};
use hivebus_protocol::work::Lent;
use hivebus_protocol::{Filter, Payload, SecretKey};
use tokio::time::timeout;

use super::world::World;
use crate::timing::PATIENCE;

/// The names that talk, at most.
const TALKERS: usize = 50;

/// Messages that each of them sends before it reads its mail.
const BURST: usize = 20;

/// Prose with paths, numbers and several scripts, which needs no quoting in a shell or in JSON.
pub(super) fn prose(seed: usize, bytes: usize) -> String {
    const WORDS: [&str; 12] = [
        "the",
        "retry",
        "fails",
        "after",
        "Größe",
        "сборка",
        "测试",
        "→",
        "lock",
        "when",
        "of",
        "🙂",
    ];
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed as u64), String::new());
    while text.len() < bytes {
        text += &match random.usize(..WORDS.len() + 1) {
            0 => format!("src/part_{}.rs:{} ", random.u16(..2000), random.u8(..)),
            word => format!("{} ", WORDS[word - 1]),
        };
    }
    text.trim_end().into()
}

/// Mail that has been read: mostly a line or two, a tenth in rooms, and a hundredth very long.
pub(super) async fn mail(world: &World) -> Result<()> {
    let (talkers, rooms) = (world.number("$names")?.min(TALKERS), world.number("$rooms")?);
    let (each, long) = (world.number("$messages")? / talkers, world.number("$message_bytes")?);
    let talk = async |talker: usize| {
        let client = world.bus.home.connect(&format!("team/a{talker}")).await?;
        let (mut inbox, room) = (client.inbox(), format!("#room{}", talker % rooms));
        client.join(&room).await?;
        for first in (0..each).step_by(BURST) {
            let say = |n: usize| {
                let to = format!("team/a{}", (talker + n) % talkers);
                let bytes = if n % 100 == 99 { long } else { 20 + n * 37 % 300 };
                let to = if n.is_multiple_of(10) { room.clone() } else { to };
                client.say([to], prose(talker * each + n, bytes))
            };
            try_join_all((first..each.min(first + BURST)).map(say)).await?;
            let letters = inbox.read().await?;
            client.ack(letters.iter().map(|letter| &*letter.entry)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..talkers).map(talk)).await.map(drop)
}

/// Tasks that the real governor gives out, and that this reports on as the worker of `past` would.
///
/// One in three leaves a change, which is closed before a sentinel could look for its commits.
pub(super) async fn attempts(world: &World) -> Result<()> {
    let home = &world.bus.home;
    let key = Identity::open(&home.path().join("bus.operator.key"))?.context("no operator key")?;
    let operator = Client::connect(UnixSocket(home.socket()), key).await?;
    let worker = home.connect("worker-past").await?;
    worker.publish(&work::Readiness { unable: None }).await?;
    let attempt = async |n: usize| {
        let (task, text) = (work::id(&n.to_string()), prose(n, 400));
        let add = Add { repo: "app".into(), text, agent: Some("past".into()), ..Add::default() };
        let added = operator.send(operator.envelope(&add).in_thread(&task)).await?.seq;
        wait_for::<Assign>(&operator, &task, added).await?;
        let finished = report(&worker, &task, n).await?;
        if n.is_multiple_of(3) {
            let change = change::id(&task);
            wait_for::<Proposed>(&operator, &change, finished).await?;
            operator.send(operator.envelope(&Cancel { by: None }).in_thread(&task)).await?;
            wait_for::<Closed>(&operator, &change, finished).await?;
        }
        anyhow::Ok(())
    };
    for batch in Vec::from_iter(0..world.number("$attempts")?).chunks(8) {
        try_join_all(batch.iter().map(|n| attempt(*n))).await?;
    }
    Ok(())
}

async fn report(worker: &Client, task: &str, n: usize) -> Result<u64> {
    let generation =
        worker.take_lease(&work::lease(task), PATIENCE, worker.name()).await?.generation;
    worker.send(worker.envelope(&Claim { attempt: 1, generation }).in_thread(task)).await?;
    let (thread, guest) = (work::attempt_thread(task, 1), format!("worker-past/{task}.1"));
    let lent = Lent {
        send: open_to(Mode::Prs, false),
        read: AGENT_READS.iter().map(|it| (*it).into()).collect(),
    };
    worker.open_task_lending(&thread, &guest, SecretKey::generate().public(), lent).await?;
    let data = Bytes(prose(n, 1000).into_bytes());
    let output = Output { stream: Stream::Stdout, offset: 0, data };
    worker.send(worker.envelope(&output).in_thread(&thread)).await?;
    worker.close_task(&thread).await?;
    let made = || Commits { head: format!("{n:040x}"), bundle: generation, sha256: <_>::default() };
    let (summary, commits) = (prose(n, 300), n.is_multiple_of(3).then(made));
    let finished = Finished { attempt: 1, ending: Ending::Done, summary, spend: None, commits };
    Ok(worker.send(worker.envelope(&finished).in_thread(task)).await?.seq)
}

async fn wait_for<P: Payload>(client: &Client, thread: &str, after: u64) -> Result<()> {
    let filter = Filter { thread: Some(thread.into()), ..Filter::types([P::TYPE]) };
    let came = timeout(PATIENCE, client.follow(filter, after).wait()).await;
    Ok(came.with_context(|| format!("no {} in {thread}", P::TYPE))?.map(drop)?)
}

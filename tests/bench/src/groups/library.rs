//! One question and its answer through the library, beside Redis Streams with fsync.
//!
//! On both sides the asker and the answerer each have a thread, a runtime and a Unix socket, and
//! each signs one envelope and verifies one.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hivebus_client::{Question, Response, now};
use hivebus_protocol::ask::{
    Answer, Card, Expectation, Head, Outcome, Query, REPO_STATUS, TrustClass,
};
use hivebus_protocol::{Envelope, Json, Verified};
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamId, StreamReadOptions, StreamReadReply};
use redis::{AsyncConnectionConfig, AsyncTypedCommands, Pipeline};

use crate::Bench;
use crate::bus::{Bus, key};
use crate::process::Process;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{Background, PATIENCE, rounds, runtime};

pub(super) const ASKER: &str = "asker";
pub(super) const ANSWERER: &str = "answerer";
pub(super) const TTL: Duration = Duration::from_secs(30);

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (bus, socket) = (Bus::new(bench, "bus")?, bench.dir("redis")?.join("sock"));
    let _servers = (bus.serve()?, start_redis(bench, &socket)?);
    let answerers = [answer_on_bus(bus.clone())?, answer_on_redis(&socket)?];
    let (our_runtime, peer_runtime) = (runtime()?, runtime()?);
    let client = our_runtime.block_on(bus.connect(ASKER))?;
    let mut redis = peer_runtime.block_on(connect(&socket))?;

    let ours = |_| {
        our_runtime.block_on(async {
            let start = Instant::now();
            let report = client.ask(question()).await?;
            time_if_right(start, report.answer().context("no verified answer")?)
        })
    };
    let (key, verifier) = (key(ASKER), key(ANSWERER).public().verifier()?);
    let mut cursor = String::from("0");
    let peer = |_| {
        peer_runtime.block_on(async {
            let start = Instant::now();
            let question = question().sign(ASKER, &key)?;
            let mut pipe = redis::pipe();
            pipe.xadd(ANSWERER, "*", &[("envelope", question.text().text())]).ignore();
            // Our asker acknowledges nothing either, so this one needs no consumer group.
            pipe.xread_options(&[ASKER], &[&cursor], &StreamReadOptions::default().block(0));
            let entry = next_entry(&pipe, &mut redis).await?;
            let answer = Verified::from_text(&text(&entry)?, &verifier)?;
            cursor = entry.id;
            match Expectation::default().check(&question, answer, now()) {
                Outcome::Answered(answer) => time_if_right(start, &answer),
                outcome => bail!("no verified answer: {outcome:?}"),
            }
        })
    };
    // 10,000 samples leave 100 above p99, and stay within what the rate limit lets pass at once.
    let pair = rounds(bench.size(20, 2), bench.size(500, 50), ours, peer);
    answerers.into_iter().try_for_each(Background::stop)?;
    let pair = pair?;
    let row = |(name, percent)| {
        let figures = pair.each_ref().map(|side| Figure(side.percentile(percent), Unit::Seconds));
        let work = format!("library question and answer, {name}");
        Row::new(work, "Redis Streams", figures, Goal::Speed(1.0))
    };
    Ok([("median", 50), ("p99", 99)].map(row).into())
}

pub(super) fn question() -> Question {
    Question::new(REPO_STATUS).to([ANSWERER]).timeout(PATIENCE)
}

pub(super) fn card() -> Card {
    let (commit, observed_at) = ("6271456ef3e169ae00a9cb7806f3faed1f1fff5b", now());
    Card {
        question_type: REPO_STATUS.into(),
        read_only: true,
        trust_class: Some(TrustClass::ToolAsserted),
        agent_id: ANSWERER.into(),
        repo_id: "/srv/app".into(),
        branch: "main".into(),
        git_head_sha: commit.into(),
        head: Head { short: commit[..7].into(), full: commit.into() },
        dirty: true,
        observed_at,
        expires_at: observed_at + TTL,
        ..Card::default()
    }
}

pub(super) fn time_if_right(start: Instant, answer: &Answer) -> Result<Duration> {
    let time = start.elapsed();
    ensure!(answer.card().is_some_and(|card| card.dirty), "wrong answer: {answer:?}");
    Ok(time)
}

pub(super) fn answer_on_bus(bus: Bus) -> Result<Background> {
    Background::start(
        async move || bus.connect(ANSWERER).await,
        async |client| {
            let card = card();
            let respond = move |_| std::future::ready(Response::answer(&card));
            match client.answer(TTL, respond).await? {}
        },
    )
}

/// One write carries the answer, the question's acknowledgement and the next blocking read.
fn answer_on_redis(socket: &Path) -> Result<Background> {
    const GROUP: &str = "answerers";
    let socket = socket.to_owned();
    let prepare = async move || {
        let mut redis = connect(&socket).await?;
        redis.xgroup_create_mkstream(ANSWERER, GROUP, "$").await?;
        Ok(redis)
    };
    Background::start(prepare, async |mut redis| {
        let (card, key, verifier) = (card(), key(ANSWERER), key(ASKER).public().verifier()?);
        let options = StreamReadOptions::default().group(GROUP, ANSWERER).block(0);
        let mut pipe = redis::pipe();
        loop {
            pipe.xread_options(&[ANSWERER], &[">"], &options);
            let entry = next_entry(&pipe, &mut redis).await?;
            let question = Verified::from_text(&text(&entry)?, &verifier)?;
            Query::of(&question)?;
            let answer = Envelope::answer(ANSWERER, &question, Json::of(&card), now());
            let answer = answer.expiring_after(TTL).sign(&key)?;
            pipe.clear();
            pipe.xadd(ASKER, "*", &[("envelope", answer.text().text())]).ignore();
            pipe.xack(ANSWERER, GROUP, &[entry.id]).ignore();
        }
    })
}

fn start_redis(bench: &Bench, socket: &Path) -> Result<Process> {
    let mut command = bench.tool("redis-server")?;
    command.args("--port 0 --appendonly yes --appendfsync always --logfile log".split(' '));
    // Snapshots and rewrites fork the server, which would only add to its p99.
    command.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
    command.arg("--dir").arg(bench.dir("redis")?).arg("--unixsocket").arg(socket);
    let mut server = Process::start(&mut command)?;
    server.wait_until(|| UnixStream::connect(socket).is_ok())?;
    Ok(server)
}

async fn connect(socket: &Path) -> Result<MultiplexedConnection> {
    let client = redis::Client::open(redis::ConnectionAddr::Unix(socket.into()))?;
    let config = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

/// Sends a pipeline that ends in a blocking read, which must bring exactly one entry.
async fn next_entry(pipe: &Pipeline, redis: &mut MultiplexedConnection) -> Result<StreamId> {
    let (reply,): (StreamReadReply,) = pipe.query_async(redis).await?;
    let mut entries = reply.keys.into_iter().flat_map(|stream| stream.ids);
    entries.next().filter(|_| entries.next().is_none()).context("not one entry")
}

fn text(entry: &StreamId) -> Result<String> {
    entry.get("envelope").context("an entry has no envelope")
}

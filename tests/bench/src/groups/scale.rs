//! Commands on a bus with a large log and many clients, beside the same on an empty bus.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hivebus_protocol::Digest;
use hivebus_protocol::frame::Who;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::say::say_to_listen;
use crate::Bench;
use crate::bus::{Bus, REST};
use crate::load::{Load, SENDERS};
use crate::process::{self, Process, settle};
use crate::repo::Repo;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{Background, alternate, runtime};

/// Messages from the rare sender, each with the rare word. Both logs have them.
const RARE: usize = 5;

/// Messages that wait in the mailbox that `inbox` reads.
const UNREAD: usize = 10;

const EMPTY: &str = "an empty bus";
const GOAL: Goal = Goal::Cost(1.2);

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (messages, clients) = (messages(bench), bench.size(1000, 20));
    let (large, empty) = large_and_empty(bench, messages)?;

    // One sample, because checking a million signatures is slow.
    let audits = [audit(&large, messages)?, audit(&empty, RARE)?];
    let servers = [large.serve()?, empty.serve()?];
    let crowd = crowd(large.clone(), clients)?;
    let repo = Repo::create(bench, bench.size(1000, 300))?;
    repo.settle()?;
    let answerers = [prepare(&large, &repo)?, prepare(&empty, &repo)?];
    settle(&servers, REST)?;
    bench.flush()?;

    let page = bench.size(50, 5);
    let row = |work: &str, count, sample: &dyn Fn(&Bus, usize) -> Result<Duration>| {
        let pair = alternate(bench.size(count, 5), |n| sample(&large, n), |n| sample(&empty, n));
        let pair = pair.with_context(|| work.to_owned())?;
        anyhow::Ok(Row::times(format!("{work}, {messages} messages"), EMPTY, &pair, GOAL))
    };
    let mut rows = vec![
        row("`inbox`", 100, &|bus, _| verified(bus, "inbox --agent carol", UNREAD))?,
        // One more, for the claim of its name.
        row("`log --from` a rare sender", 100, &|bus, _| {
            verified(bus, "log --from hermit", RARE + 1)
        })?,
        row("`log` search for a rare word", 100, &|bus, _| verified(bus, "log quokka", RARE))?,
        row("`say`", 100, &|bus, _| say(bus, "sink"))?,
        // After `say`, so that both logs end in the same page of entries.
        row("`log`", 100, &|bus, _| verified(bus, &format!("log -n {page}"), page))?,
        row("`ask`", 100, &|bus, _| bus.ask_status("app", &repo.dir, false))?,
        row("`say` until a waiting `listen` prints", 50, &say_to_listen)?,
    ];
    rows.iter_mut().for_each(|row| row.work += &format!(", {clients} clients"));
    let agents = runtime()?
        .block_on(async { anyhow::Ok(large.connect("probe").await?.who(Who::All).await?) })?;
    let crowded = agents.iter().filter(|agent| agent.online && agent.name.starts_with("crowd"));
    ensure!(crowded.count() == clients, "some clients were not connected");
    crowd.stop()?;
    drop(answerers);
    servers.into_iter().try_for_each(Process::stop)?;

    rows.push(row("bus start-up until a client is in", 50, &|bus, _| start_up(bus))?);
    for (log, time) in [format!("{messages} messages"), EMPTY.into()].into_iter().zip(audits) {
        rows.push(Row::alone(format!("`audit verify`, {log}"), time, Goal::None));
    }
    Ok(rows)
}

/// How many messages the large log has.
pub(super) fn messages(bench: &Bench) -> usize {
    bench.size(1_000_000, 3200)
}

/// A bus with this many messages, and one with none. Neither runs yet.
pub(super) fn large_and_empty(bench: &Bench, messages: usize) -> Result<(Bus, Bus)> {
    let (large, empty) = (Bus::new(bench, "large")?, Bus::new(bench, "empty")?);
    fill(&empty, 0)?;
    for file in fs::read_dir(kept_log(bench, &empty, messages)?)? {
        let file = file?;
        fs::copy(file.path(), large.home.path().join(file.file_name()))?;
    }
    bench.flush()?;
    Ok((large, empty))
}

/// The folder that keeps a filled bus for this schema. It is filled first if need be.
fn kept_log(bench: &Bench, empty: &Bus, messages: usize) -> Result<PathBuf> {
    // The tables count too, since they can change before a version is released.
    let query =
        "SELECT (SELECT * FROM pragma_user_version) || group_concat(sql) FROM sqlite_schema";
    let database = rusqlite::Connection::open(empty.home.database())?;
    let schema: String = database.query_row(query, [], |row| row.get(0))?;
    let all = bench.cache.join(format!("log-{messages}"));
    let kept = all.join(format!("{:.12}", Digest::of(schema.as_bytes())));
    if !kept.exists() {
        eprintln!("Filling a log of {messages} messages, to keep in {}", all.display());
        if all.exists() {
            fs::remove_dir_all(&all)?;
        }
        let bus = Bus::new(bench, "filling")?;
        fill(&bus, messages)?;
        fs::create_dir(&all)?;
        fs::rename(bus.home.path(), &kept)?;
    }
    Ok(kept)
}

/// Stores this many acknowledged messages, with the rare ones spread among them.
fn fill(bus: &Bus, messages: usize) -> Result<()> {
    let server = bus.serve()?;
    Runtime::new()?.block_on(async {
        let hermit = bus.connect("hermit").await?;
        let mut load = if messages > 0 { Some(Load::on(bus).await?) } else { None };
        for round in 0..RARE {
            hermit.say(["hermit"], "a quokka was seen").await?;
            if let Some(load) = &mut load {
                // A round fits the mailboxes even if the readers fall behind.
                load.deliver(round, messages / RARE / SENDERS).await?;
            }
        }
        anyhow::Ok(())
    })?;
    // The search index is kept too, so it has to catch up.
    settle([&server], REST)?;
    server.stop()
}

/// Clients that each wait for mail under their own name.
pub(super) fn crowd(bus: Bus, clients: usize) -> Result<Background> {
    let connect = async move || {
        let mut waiting = JoinSet::new();
        for n in 0..clients {
            let mut inbox = bus.connect(&format!("crowd-{n}")).await?.inbox();
            waiting.spawn(async move { inbox.wait().await });
        }
        Ok(waiting)
    };
    Background::start(connect, async |mut waiting| {
        anyhow::bail!("a client stopped waiting: {:?}", waiting.join_next().await)
    })
}

/// Claims the names that the commands use, and starts an answerer.
fn prepare(bus: &Bus, repo: &Repo) -> Result<Process> {
    for name in ["bob", "carol", "sink"] {
        process::run(&mut bus.command(&format!("inbox --agent {name}")))?;
    }
    (0..UNREAD).try_for_each(|_| say(bus, "carol").map(drop))?;
    bus.answerer("app", &repo.dir)
}

fn say(bus: &Bus, to: &str) -> Result<Duration> {
    let ran = process::run(&mut bus.command(&format!("say --agent alice --to {to} all is well")))?;
    ran.time_if(ran.json()?["status"] == "queued")
}

/// Times a command that must print this many messages, all verified.
fn verified(bus: &Bus, arguments: &str, expected: usize) -> Result<Duration> {
    let ran = process::run(&mut bus.command(arguments))?;
    ran.time_if(ran.text.matches(r#""verified""#).count() == expected)
}

fn audit(bus: &Bus, least: usize) -> Result<Figure> {
    let ran = process::run(&mut bus.command("audit verify"))?;
    let report = ran.json()?;
    let whole = report["status"] == "ok" && report["entries"].as_u64() >= Some(least as u64);
    Ok(Figure(ran.time_if(whole)?.as_secs_f64(), Unit::Seconds))
}

fn start_up(bus: &Bus) -> Result<Duration> {
    let (runtime, start) = (runtime()?, Instant::now());
    let server = bus.serve()?;
    let client = runtime.block_on(bus.connect("probe"))?;
    let time = start.elapsed();
    drop((client, runtime));
    server.stop().and(Ok(time))
}

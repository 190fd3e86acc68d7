//! A long thread beside a short one, a very large artifact, and the search for secrets.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use hivebus_screen::Screen;
use hivebus_threads::{Event, Report, Thread, Threads, kind};
use serde_json::{Value, json};

use crate::Bench;
use crate::bus::{Bus, REST};
use crate::process::{Process, settle};
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{alternate, runtime};

const NOTE: &str = "evidence.captured";

/// Senders that fill the long thread, so that none meets the limit on its rate.
const FILLERS: usize = 4;

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = lengths(bench)?;
    rows.extend(artifact(bench)?);
    rows.push(screening(bench)?);
    Ok(rows)
}

fn lengths(bench: &Bench) -> Result<Vec<Row>> {
    let (bus, runtime) = (Bus::new(bench, "bus")?, runtime()?);
    let (server, length) = (bus.serve()?, bench.size(100_000, 1000));
    let threads = Threads::new(runtime.block_on(bus.connect("ada"))?);
    let long = runtime.block_on(filled(&bus, &threads, length))?;
    settle([&server], REST)?;
    let row = |work: &str, step: &dyn Fn(&Thread) -> Result<Duration>| -> Result<Row> {
        // A new short thread for each sample, or it would not stay short.
        let count = bench.size(200, 5);
        let short = (0..count * 2).map(|_| runtime.block_on(filled(&bus, &threads, 10)));
        let short = short.collect::<Result<Vec<_>>>()?;
        settle([&server], REST)?;
        let pair = alternate(count, |_| step(&long), |sample| step(&short[sample]))?;
        let work = format!("{work}, thread of {length} envelopes");
        Ok(Row::times(work, "a thread of 10", &pair, Goal::Cost(1.2)))
    };
    Ok(vec![
        row("Append", &|thread| runtime.block_on(append(thread)))?,
        row("Claim", &|thread| runtime.block_on(claim(&threads, thread)))?,
        row("Start a watch and get a new event", &|thread| runtime.block_on(watch(thread)))?,
    ])
}

async fn filled(bus: &Bus, threads: &Threads, length: usize) -> Result<Thread> {
    let thread = threads.open(Report::new("A problem")).await?;
    let mut senders = Vec::new();
    for filler in 0..FILLERS {
        senders
            .push(Threads::new(bus.connect(&format!("filler{filler}")).await?).thread(thread.id()));
    }
    let appends = stream::iter(senders.iter().cycle().take(length)).map(append);
    appends.buffer_unordered(256).try_for_each(async |_| Ok(())).await?;
    Ok(thread)
}

async fn append(thread: &Thread) -> Result<Duration> {
    let start = Instant::now();
    let receipt = thread.post(thread.message(NOTE, &json!({"line": "short write"}))).await?;
    ensure!(!receipt.duplicate, "the message was not stored");
    Ok(start.elapsed())
}

async fn claim(threads: &Threads, thread: &Thread) -> Result<Duration> {
    let task = thread.message(kind::TASK, &()).to(["ada"]);
    let id = task.message_id.clone();
    thread.post(task).await?;
    let start = Instant::now();
    let lease = thread.claim(&id, Duration::from_secs(60)).await?;
    let time = start.elapsed();
    threads.complete(&lease, &()).await?;
    Ok(time)
}

async fn watch(thread: &Thread) -> Result<Duration> {
    let seen = thread.post(thread.message(NOTE, &())).await?.seq;
    let (start, note) = (Instant::now(), thread.message(NOTE, &()));
    let id = note.message_id.clone();
    let mut watch = thread.watch(seen).await?;
    let (records, _) = tokio::try_join!(watch.wait(), thread.post(note))?;
    let is_new = matches!(&records[0].event, Event::Posted(it) if it.envelope.message_id == id);
    ensure!(is_new, "the watch gave another event");
    Ok(start.elapsed())
}

fn artifact(bench: &Bench) -> Result<Vec<Row>> {
    let (bus, mebibytes) = (Bus::new(bench, "artifact")?, bench.size(1024, 32));
    let (server, block) = (bus.serve()?, log(1 << 20));
    let mut file = File::create(bus.home.path().join("big.log"))?;
    (0..mebibytes).try_for_each(|_| file.write_all(&block))?;
    let mut rows = Vec::new();
    let memory = |what: &str, bytes| {
        let work = format!("Peak memory of {what}, artifact of {mebibytes} MiB");
        Row::alone(work, Figure(bytes, Unit::Bytes), Goal::AtMost(64e6))
    };
    for (name, arguments, pointer) in [
        (
            "`report`",
            "report Big --id big --no-checkout --attach big.log",
            "/evidence/0/size_bytes",
        ),
        ("`thread fetch`", "thread fetch big big.log -o copy.log", "/artifact/size_bytes"),
    ] {
        let start = Instant::now();
        let (peak, said) = peak_memory(Process::start(&mut bus.command(arguments))?)?;
        let time = Figure(start.elapsed().as_secs_f64(), Unit::Seconds);
        ensure!(said.pointer(pointer) == Some(&json!(mebibytes << 20)), "wrong size: {said}");
        rows.push(Row::alone(format!("{name}, artifact of {mebibytes} MiB"), time, Goal::None));
        rows.push(memory(name, peak));
    }
    rows.push(memory("the bus", server.peak_memory_bytes()?));
    Ok(rows)
}

/// The kernel's high-water mark as it last stood before the process ended, and the output.
fn peak_memory(process: Process) -> Result<(f64, Value)> {
    let mut peak = None;
    while let Ok(bytes) = process.peak_memory_bytes() {
        peak = Some(bytes);
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok((peak.context("it ended at once")?, serde_json::from_str(&process.finish()?)?))
}

fn screening(bench: &Bench) -> Result<Row> {
    let mut text = log(bench.size(100_000_000, 1_000_000));
    text.extend(format!(" ghp_{}", "a1B2".repeat(9)).bytes());
    let start = Instant::now();
    ensure!(Screen::default().find(&text).len() == 1, "just the planted token must be found");
    let time = Figure(start.elapsed().as_secs_f64(), Unit::Seconds);
    let work = format!("Search {} MB of log for secrets", text.len() / 1_000_000);
    Ok(Row::alone(work, time, Goal::AtMost(text.len() as f64 / 100e6)))
}

/// A web service's log, each line of which has several of the words that set a rule off.
fn log(bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let line = || {
        let (id, ms) = (random.u128(..), random.u16(..900));
        format!(
            "2027-01-04T10:00:00Z INFO GET https://api.test/v1/items/{id:032x} auth=ok tokens={ms} status=200\n"
        )
    };
    std::iter::repeat_with(line).flat_map(String::into_bytes).take(bytes).collect()
}

//! From starting `say` until a waiting `listen` prints, beside hcom's `send` and `listen`.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process, settle};
use crate::table::{Goal, Row};
use crate::timing::alternate;

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let bus = Bus::new(bench, "bus")?;
    let _server = bus.serve()?;
    let hcom = |arguments: &str| -> Result<Command> {
        let mut command = hcom(bench)?;
        command.args(arguments.split(' '));
        Ok(command)
    };
    for name in ["alice", "bob"] {
        process::run(&mut bus.command(&format!("inbox --agent {name}")))?;
        process::run(&mut hcom(&format!("start --as {name}"))?)?;
    }
    let peer = |sample| {
        let listen = hcom("listen --name bob --json --timeout 20")?;
        Ok(relay(hcom("send --name alice --json @bob --")?, listen, sample)?.0)
    };
    let pair = alternate(bench.size(100, 5), |sample| say_to_listen(&bus, sample), peer)?;
    let work = "`say` until a waiting `listen` prints";
    Ok(vec![Row::times(work, "hcom", &pair, Goal::Speed(2.0))])
}

/// Times one message from alice to bob, which must be verified, and acknowledged as hcom's is.
pub(super) fn say_to_listen(bus: &Bus, sample: usize) -> Result<Duration> {
    let listen = bus.command("listen --agent bob --ack --timeout 20s");
    let (time, rest) = relay(bus.command("say --agent alice --to bob"), listen, sample)?;
    ensure!(rest.contains(r#""verified""#), "the message was not verified: {rest}");
    Ok(time)
}

/// hcom looks for updates, so it runs only where there is no network.
pub(crate) fn hcom(bench: &Bench) -> Result<Command> {
    // A new namespace may have tunnel devices, but no routes for them.
    let routes = |file| fs::read_to_string(format!("/proc/self/net/{file}"));
    let offline = routes("route")?.lines().count() <= 1
        && routes("ipv6_route").unwrap_or_default().lines().all(|route| route.ends_with(" lo"));
    ensure!(offline, "hcom runs only in a loopback-only network namespace; use tests/bench/run");
    let mut hcom = bench.tool("hcom")?;
    hcom.env("HCOM_DIR", bench.dir("hcom")?);
    Ok(hcom)
}

/// The time until the listener printed the message, and what it printed after that line.
fn relay(mut send: Command, mut listen: Command, sample: usize) -> Result<(Duration, String)> {
    let text = format!("the build of change {sample} is green");
    send.arg(&text);
    let mut listener = Process::start(&mut listen)?;
    // hcom does not say when it is waiting, so both are judged by falling asleep.
    settle([&listener], Duration::from_millis(15))?;
    let start = Instant::now();
    let sender = Process::start(&mut send)?;
    listener.line_with(&text)?;
    let time = start.elapsed();
    sender.finish()?;
    Ok((time, listener.finish()?))
}

//! How soon a fleet takes up a task, obeys a pause and gets over a crash, with a long queue and a large log.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hivebus_client::{Client, Identity, UnixSocket, now};
use hivebus_contracts::work::{self, Add, Claim, Finished};
use hivebus_protocol::{Filter, Payload, Time};
use rustix::fs::{Mode, mkfifoat};
use tokio::runtime::Runtime;

use super::scale;
use crate::Bench;
use crate::bus::{Bus, REST};
use crate::process::{self, Process, settle};
use crate::repo::Repo;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{PATIENCE, Samples, runtime};

/// Outlasts the governor's lease, so that each sample pays for taking it, as on an idle fleet.
const IDLE: Duration = Duration::from_millis(2100);

/// Tasks that are sent at once while the queue is filled.
const BATCH: usize = 100;

struct Fleet {
    bus: Bus,
    operator: Client,
    runtime: Runtime,
    /// The agent `slow` holds it open for as long as it lives.
    pipe: PathBuf,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (messages, queued) = (scale::messages(bench), bench.size(10_000, 200));
    let (bus, _) = scale::large_and_empty(bench, messages)?;
    let server = bus.serve()?;
    let fleet = Fleet::prepare(bench, bus, queued)?;
    let mut up = Process::start(&mut fleet.bus.command("up --trust --except governor"))?;
    up.line_with("participants")?;
    let mut governor = Some(fleet.governor()?);
    fleet.add_to_claim(|| Ok(()))?;
    settle([&server], REST)?;
    bench.flush()?;

    let median = |count, sample: &mut dyn FnMut() -> Result<Duration>| {
        let mut samples = Samples::default();
        for _ in 0..bench.size(count, 2) {
            std::thread::sleep(IDLE);
            samples.push(sample()?);
        }
        anyhow::Ok(Figure(samples.median(), Unit::Seconds))
    };
    let claim = median(15, &mut || fleet.add_to_claim(|| Ok(())))?;
    let pause = median(9, &mut || fleet.pause_to_exit())?;
    let restart = median(9, &mut || {
        governor = None;
        fleet.add_to_claim(|| fleet.governor().map(|new| governor = Some(new)))
    })?;
    let waiting = process::run(&mut fleet.bus.command("fleet"))?.json()?["tasks"]["queued"].take();
    ensure!(waiting == queued, "{waiting} tasks are queued");
    drop(governor);
    up.stop().and(server.stop())?;

    let load = format!("{queued} tasks queued, {messages} messages");
    let row =
        |work, figure, most| Row::alone(format!("{work}, {load}"), figure, Goal::AtMost(most));
    Ok(vec![
        row("`task add` until an idle worker's claim", claim, 0.01),
        row("`pause` until a running agent has exited", pause, 0.1),
        row("a killed governor's start until its first task is claimed", restart, 1.0),
    ])
}

impl Fleet {
    /// Signs the policy, and queues tasks for an agent that is paused.
    fn prepare(bench: &Bench, bus: Bus, queued: usize) -> Result<Self> {
        let (repo, home) = (Repo::create(bench, 10)?, bus.home.path());
        let pipe = home.join("pipe");
        mkfifoat(rustix::fs::CWD, &pipe, Mode::RWXU)?;
        let settings = format!(
            "sandbox = 'none'\nrepos.app.path = {:?}\n[agents]\nquick.command = 'true'\n\
             away.command = 'true'\nslow.command = 'exec sleep 600 3> {pipe:?}'\n",
            repo.dir
        );
        fs::write(home.join("hivebus.toml"), settings)?;
        process::run(&mut bus.command("policy apply --trust"))?;
        process::run(&mut bus.command("pause --agent away"))?;
        let key = Identity::open(&home.join("bus.operator.key"))?.context("no operator key")?;
        let runtime = runtime()?;
        let operator = runtime.block_on(Client::connect(UnixSocket(bus.home.socket()), key))?;
        let text =
            "Fix the flaky retry test\n".to_owned() + &"It fails one run in ten. ".repeat(20);
        let add = Add { repo: "app".into(), text, agent: Some("away".into()), ..Add::default() };
        for first in (0..queued).step_by(BATCH) {
            let tasks = (first..first + BATCH).map(|n| work::id(&n.to_string()));
            let sends = tasks.map(|id| operator.send(operator.envelope(&add).in_thread(id)));
            runtime.block_on(try_join_all(sends))?;
        }
        Ok(Self { bus, operator, runtime, pipe })
    }

    fn governor(&self) -> Result<Process> {
        Process::start(&mut self.bus.command("run governor"))
    }

    /// From starting the command to the bus's time for the claim. `meanwhile` runs in between.
    fn add_to_claim(&self, meanwhile: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let start = now();
        let task = self.add("quick")?;
        meanwhile()?;
        let claimed = self.first::<Claim>(&task)?;
        self.first::<Finished>(&task)?;
        Ok(claimed.since(start))
    }

    fn pause_to_exit(&self) -> Result<Duration> {
        let task = self.add("slow")?;
        self.first::<Claim>(&task)?;
        let (pipe, start) = (File::open(&self.pipe)?, Instant::now());
        process::run(&mut self.bus.command("pause --agent slow"))?;
        std::io::read_to_string(pipe)?;
        let time = start.elapsed();
        self.first::<Finished>(&task)?;
        process::run(&mut self.bus.command(&format!("task cancel {task}")))?;
        process::run(&mut self.bus.command("resume --agent slow"))?;
        Ok(time)
    }

    fn add(&self, agent: &str) -> Result<String> {
        let added = process::run(&mut self.bus.command(&format!("task add --agent {agent} Work")))?;
        Ok(added.json()?["id"].as_str().context("no id")?.into())
    }

    /// Waits for the task's first entry of this type, and returns its time.
    fn first<P: Payload>(&self, task: &str) -> Result<Time> {
        let filter = Filter { thread: Some(task.into()), ..Filter::types([P::TYPE]) };
        let mut entries = self.operator.follow(filter, 0);
        let waited = async { tokio::time::timeout(PATIENCE, entries.wait()).await };
        Ok(self.runtime.block_on(waited).with_context(|| format!("no {}", P::TYPE))??[0].at)
    }
}

//! A worker by itself. The test plays the governor, so that each order comes exactly when it is meant to.

mod clis;
mod crashes;
mod halts;
mod leaks;
mod turns;

use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::{Mode, Period};
use hivebus_contracts::work::{self, Add, Assign, Ending, Finished};
use hivebus_protocol::{Digest, Filter, Payload};
use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::rig::Rig;
use crate::boardroom::block_on;
use crate::world::{Running, eventually};

const TASK: &str = "t-1";

/// Runs agents with no sandbox.
const BARE: &str = "sandbox = 'none'";

/// A bus with a policy, and the worker of its agent `coder`.
struct Bench {
    worker: Option<Running>,
    variables: Vec<(String, String)>,
    rig: Rig,
}

impl Bench {
    /// `settings` come first in the file, and `script` is the agent's command.
    fn new(settings: &str, script: &str) -> Self {
        let mut bench = Self::idle(settings, &format!("command = '''{script}'''"));
        bench.start();
        bench
    }

    /// With these settings for the agent, and the worker not yet started.
    fn idle(settings: &str, agent: &str) -> Self {
        let rig = Rig::new(&format!("{settings}\nrepos.app.path = 'app'\n[agents.coder]\n{agent}"));
        rig.ok("policy apply --trust");
        Self { worker: None, variables: Vec::new(), rig }
    }

    fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Puts a script on the worker's `PATH`, as the CLI of this name.
    fn stand_in(&mut self, cli: &str, script: &str) {
        let script = script.replace("$WORLD", self.path("").to_str().unwrap());
        self.write(&format!("bin/{cli}"), format!("#!/bin/sh\n{script}"));
        let (bin, runnable) = (self.path("bin"), PermissionsExt::from_mode(0o755));
        std::fs::set_permissions(bin.join(cli), runnable).unwrap();
        self.set("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    }

    fn command(&self) -> Command {
        let mut command = self.hivebus("run worker-coder");
        command.envs(self.variables.clone()).env("TMPDIR", self.path(""));
        command
    }

    fn start(&mut self) {
        let worker = Running::start(&mut self.command());
        worker.line();
        self.worker = Some(worker);
    }

    /// Ends the worker, and returns all that it printed.
    fn end(&mut self, signal: Signal) -> String {
        let worker = self.worker.take().unwrap();
        worker.signal(signal);
        let ran = worker.finish();
        ran.stdout + &ran.stderr
    }

    fn operate<T>(&self, act: impl AsyncFnOnce(&Client) -> T) -> T {
        block_on(async {
            let operator =
                Identity::open(&self.path(".hivebus/bus.operator.key")).unwrap().unwrap();
            act(&Client::connect(UnixSocket(self.home().socket()), operator).await.unwrap()).await
        })
    }

    fn order(&self, task: &str, order: &impl Payload) {
        self.operate(async |me| me.send(me.envelope(order).in_thread(task)).await.unwrap());
    }

    fn assign(&self, task: &str, change: impl FnOnce(&mut Assign)) {
        let mut assign = Assign {
            attempt: 1,
            agent: "coder".into(),
            mode: Mode::Prs,
            policy: Digest::of(b""),
            task: Add {
                repo: "app".into(),
                text: "Mend the fence\nIt leans.".into(),
                ..Add::default()
            },
            resume: None,
            decisions: Vec::new(),
            feedback: Vec::new(),
            ceiling: Period::minutes(10),
            tokens_left: None,
            micros_left: None,
        };
        change(&mut assign);
        self.order(task, &assign);
    }

    /// Assigns the usual task, and waits for it to end in this way.
    #[track_caller]
    fn work(&self, ending: Ending) -> Finished {
        self.assign(TASK, |_| {});
        self.ends(TASK, 1, ending)
    }

    fn reports<P: Payload>(&self, thread: &str) -> Vec<P> {
        let filter = Filter { thread: Some(thread.into()), ..Filter::types([P::TYPE]) };
        let entries = self.operate(async |me| me.tail(filter, usize::MAX).await.unwrap().0);
        entries.iter().map(|entry| entry.verify().unwrap().payload().unwrap()).collect()
    }

    fn result(&self, task: &str, attempt: u32) -> Finished {
        let find = || self.reports(task).into_iter().find(|it: &Finished| it.attempt == attempt);
        eventually("the attempt has a result", find)
    }

    #[track_caller]
    fn ends(&self, task: &str, attempt: u32, ending: Ending) -> Finished {
        let result = self.result(task, attempt);
        assert_eq!(result.ending, ending, "{result:?}\n{}", self.output(task, attempt));
        result
    }

    fn output(&self, task: &str, attempt: u32) -> String {
        let thread = work::attempt_thread(task, attempt);
        let output = self.reports::<hivebus_contracts::task::Output>(&thread);
        output.iter().map(|piece| piece.data.to_string()).collect()
    }

    /// Waits until an agent with no sandbox has written its process id to `file`.
    fn await_pid(&self, file: &str) -> Pid {
        let read = || std::fs::read_to_string(self.path(file)).ok()?.trim().parse().ok();
        Pid::from_raw(eventually("the agent runs", read)).unwrap()
    }

    /// Fetches the commits into the repository, and runs git there with `HEAD_` standing for them.
    fn show(&self, commits: &Option<Commits>, line: &str) -> String {
        let commits = commits.as_ref().expect("there are commits");
        self.operate(async |me| commits.fetch(me, &self.path("fetched.bundle")).await.unwrap());
        self.git("app", &format!("fetch -q ../fetched.bundle {}", commits.head));
        self.git("app", &line.replace("HEAD_", &commits.head))
    }

    fn await_alert(&self, kind: &str) -> Value {
        self.await_event("alert.raise", |alert| alert["key"].as_str().unwrap().starts_with(kind))
    }

    /// Waits until no attempt's folder or socket is left.
    fn await_tidy(&self) {
        let left = || {
            let find = ". -path '*/attempts/*' -o -maxdepth 9 -path './hivebus-*'";
            self.program("find", find).output().unwrap().stdout
        };
        eventually("the worker has tidied up", || left().is_empty().then_some(()));
    }
}

impl Deref for Bench {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Bench {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if self.worker.is_some() {
            eprintln!("the worker said:\n{}", self.end(Signal::TERM));
        }
    }
}

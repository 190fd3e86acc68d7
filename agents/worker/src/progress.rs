//! Watching an attempt's commands, and telling the bus what they do.

use std::cell::{Cell, RefCell};
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use hivebus_contracts::alert::Alert;
use hivebus_contracts::task::{Bytes, Output, Stream};
use hivebus_contracts::work::{Ending, Phase, Pulse, Spend, Usage};
use hivebus_process::Pipe;
use hivebus_process::egress::Refusal;
use hivebus_process::sandbox::{Confined, Meter};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::alerts;
use crate::attempt::Attempt;
use crate::harvest::Harvest;
use crate::leaks::CANARY;
use crate::lease::Lease;
use crate::retry::deliver;
use crate::tab::LINE_BYTES;
use crate::transcript::Transcript;

/// How often output and spend go to the bus, if there is any that is new.
const TICK: Duration = Duration::from_millis(200);

/// A pulse shows what the agent is at. It is no inventory.
const FILES: usize = 100;
const STEP_LETTERS: usize = 200;

pub(crate) struct Progress<'a> {
    attempt: &'a Attempt<'a>,
    lease: &'a Lease<'a>,
    phase: Cell<Phase>,
    /// Something should be reported before the next tick.
    news: Notify,
    streams: RefCell<[Transcript; 2]>,
    output_bytes: Cell<u64>,
    /// The running command's, and the processor time and network bytes of those before it.
    meters: RefCell<(Option<Meter>, [u64; 2])>,
    refused: (Sender<Refusal>, Receiver<Refusal>),
    charged: Cell<Spend>,
}

/// A command that has ended.
pub(crate) struct Ran {
    pub(crate) status: Result<ExitStatus, hivebus_process::Error>,
    /// The last lines of each stream.
    pub(crate) tails: [String; 2],
}

impl Ran {
    pub(crate) fn succeeded(&self) -> bool {
        self.status.as_ref().is_ok_and(ExitStatus::success)
    }

    pub(crate) fn failure(&self, what: &str) -> String {
        let cause = self.status.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        format!("{what} failed ({cause})\n{}", self.tails.join("\n").trim())
    }
}

impl<'a> Progress<'a> {
    pub(crate) fn new(attempt: &'a Attempt<'a>, lease: &'a Lease<'a>) -> Self {
        Self {
            attempt,
            lease,
            phase: Cell::default(),
            news: Notify::new(),
            streams: [(); 2].map(|()| Transcript::new(&attempt.leaks.borrow())).into(),
            output_bytes: Cell::default(),
            meters: RefCell::default(),
            refused: channel(),
            charged: Cell::default(),
        }
    }

    /// Sets the phase, which the bus hears at once.
    pub(crate) fn enter(&self, phase: Phase) {
        if self.phase.replace(phase) != phase {
            self.news.notify_one();
        }
    }

    /// Adds a line of the worker's own to the output.
    pub(crate) fn remark(&self, text: &str) {
        self.record(Stream::Stderr, format!("[hivebus] {text}\n").as_bytes());
    }

    /// What a sandbox calls for a host that it refused.
    pub(crate) fn refusals(&self) -> impl Fn(&Refusal) + Send + Sync + 'static {
        let refused = self.refused.0.clone();
        move |refusal| _ = refused.send(refusal.clone())
    }

    /// Runs a command until it exits or the brake is pulled.
    pub(crate) async fn run(&self, job: Confined, is_agent: bool) -> Ran {
        self.meters.borrow_mut().0 = Some(job.meter());
        let (tab, mut line) = (self.attempt.tab.as_ref().filter(|_| is_agent), Vec::new());
        let sink = |pipe, bytes: &[u8]| {
            self.output_bytes.update(|sum| sum + bytes.len() as u64);
            match (pipe, tab) {
                (Pipe::Stderr, _) => self.record(Stream::Stderr, bytes),
                (Pipe::Stdout, None) => self.record(Stream::Stdout, bytes),
                (Pipe::Stdout, Some(tab)) => {
                    for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                        line.extend(piece.iter().take(LINE_BYTES - line.len()));
                        // A record that was cut short has no line end, and is passed over.
                        if line.ends_with(b"\n") {
                            let text = tab.borrow_mut().meter.output(&line);
                            self.record(Stream::Stdout, text.as_bytes());
                        }
                        if piece.ends_with(b"\n") {
                            line.clear();
                        }
                    }
                }
            }
        };
        let status = tokio::select! {
            status = job.finish(self.attempt.brake.pulled(), sink) => status,
            never = self.guard_allowance(), if tab.is_some() => match never {},
        };
        self.meters.replace((None, self.activity()));
        let leaks = self.attempt.leaks.borrow();
        Ran { status, tails: self.streams.borrow_mut().each_mut().map(|it| it.finish(&leaks)) }
    }

    /// Reports while `work` runs, and once more after it. A slow bus never holds `work` up.
    pub(crate) async fn watch(&self, work: impl Future<Output = ()>) {
        let (done, probe) = (Cell::new(false), self.attempt.folder.plan.policy.watchdog.probe.0);
        let working = async {
            work.await;
            done.set(true);
            self.news.notify_one();
        };
        let reporting = async {
            let (mut told, mut due) = (None, Instant::now() + probe);
            while !done.get() {
                self.flush().await;
                let (phase, probing) = (self.phase.get(), Instant::now() >= due);
                if told.replace(phase) != Some(phase) || probing {
                    self.pulse(phase, probing).await;
                    due = Instant::now() + probe;
                }
                _ = tokio::time::timeout(TICK.min(probe), self.news.notified()).await;
            }
            self.flush().await;
        };
        tokio::join!(working, reporting);
    }

    /// It needs no bus, so the allowance holds whatever else has failed.
    async fn guard_allowance(&self) -> std::convert::Infallible {
        let (attempt, assign) = (self.attempt, &self.attempt.folder.plan.assign);
        loop {
            sleep(TICK).await;
            attempt.settle();
            let Spend { tokens, micros } = attempt.spend().unwrap_or_default();
            let spent = |used, left: Option<u64>| left.is_some_and(|left| used >= left);
            if spent(tokens, assign.tokens_left) || spent(micros, assign.micros_left) {
                attempt.brake.pull(Ending::Halted, "the turn used up what was left of the budget");
            }
            let signed_out = attempt.tab.iter().any(|tab| tab.borrow().meter.needs_sign_in());
            match (self.phase.get(), signed_out) {
                (Phase::Working, true) => self.enter(Phase::NeedsSignIn),
                (Phase::NeedsSignIn, false) => self.enter(Phase::Working),
                _ => {}
            }
        }
    }

    fn record(&self, stream: Stream, bytes: &[u8]) {
        if self.streams.borrow_mut()[stream as usize].push(bytes, &self.attempt.leaks.borrow()) {
            self.attempt.block(CANARY, "its output");
        }
    }

    fn activity(&self) -> [u64; 2] {
        let (running, [cpu, network]) = &*self.meters.borrow();
        let now = running.as_ref().map_or([0; 2], |it| [it.cpu_millis(), it.network_bytes()]);
        [cpu + now[0], network + now[1]]
    }

    /// A refusal means that the lease is lost, which its keeper acts on.
    async fn flush(&self) {
        let (attempt, plan) = (self.attempt, &self.attempt.folder.plan);
        let client = attempt.worker.client;
        if let Some(spend) = attempt.spend().filter(|spend| self.charged.replace(*spend) != *spend)
        {
            _ = self
                .lease
                .send(attempt.report(&Usage { attempt: plan.assign.attempt, spend }))
                .await;
        }
        while let Ok(refusal) = self.refused.1.try_recv() {
            let Some(alert) = self.alert(&refusal) else { continue };
            _ = deliver(client, client.envelope(&alert)).await;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let next = || self.streams.borrow_mut()[stream as usize].take();
            while let Some((offset, text)) = next() {
                let output = Output { stream, offset, data: Bytes::of(text) };
                _ = self.lease.send(client.envelope(&output).in_thread(plan.thread())).await;
            }
        }
    }

    /// The agent chose the host's name, so that too could carry something out.
    fn alert(&self, refusal: &Refusal) -> Option<Alert> {
        let (plan, target) = (&self.attempt.folder.plan, refusal.target.to_string());
        if let Some(leak) = self.attempt.leaks.borrow().find(target.as_bytes()) {
            self.attempt.block(leak, "a host's name");
            return None;
        }
        self.remark(&refusal.to_string());
        Some(alerts::refused(plan, refusal))
    }

    async fn pulse(&self, phase: Phase, with_files: bool) {
        let Attempt { worker, folder, leaks, tab, .. } = self.attempt;
        let start = folder.notes.borrow().start.clone().filter(|_| with_files);
        let files = match &start {
            Some(start) => Harvest::new(worker.place, folder, start).changed().await,
            None => Vec::new(),
        };
        // Listing the files takes long enough for the phase to move on.
        let phase = if start.is_some() { self.phase.get() } else { phase };
        let clean = |text: &str| leaks.borrow().clean(text, STEP_LETTERS);
        let [cpu_millis, network_bytes] = self.activity();
        let pulse = Pulse {
            attempt: folder.plan.assign.attempt,
            phase,
            output_bytes: self.output_bytes.get(),
            cpu_millis,
            network_bytes,
            awaits_reply: self.meters.borrow().0.as_ref().is_some_and(Meter::awaits_reply),
            step: tab.as_ref().map(|tab| clean(tab.borrow().meter.step())).unwrap_or_default(),
            files: files.iter().take(FILES).map(|file| clean(file)).collect(),
        };
        _ = self.lease.send(self.attempt.report(&pulse)).await;
    }
}

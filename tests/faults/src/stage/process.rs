//! The run's processes, each under a label by which a fault finds it.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Stage, lock, pause};
use crate::journal::Event;

/// A process leaves the table before it is reaped, so a listed id is never somebody else's.
#[derive(Default)]
pub(super) struct Table {
    labelled: Mutex<BTreeMap<String, Pid>>,
    closed: AtomicBool,
}

/// A running program. Dropping it kills it.
pub(crate) struct Process<'a> {
    stage: &'a Stage,
    label: String,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Stage {
    /// Starts `command`, with its errors in a file named after `label`.
    pub(crate) fn start(&self, label: &str, command: &mut Command) -> Result<Process<'_>> {
        command.stderr(OpenOptions::new().create(true).append(true).open(self.errors_of(label))?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        lock(&self.processes.labelled).insert(label.into(), Pid::from_child(&child));
        let process = Process { stage: self, label: label.into(), child, output };
        ensure!(self.is_running(), "the run is over");
        Ok(process)
    }

    pub(crate) fn errors_of(&self, label: &str) -> PathBuf {
        self.scratch.join("errors").join(label.replace('/', "-"))
    }

    /// Runs `command` to its end, which may be a kill. Gives the JSON that it printed, if any.
    pub(crate) fn attempt(&self, label: &str, command: &mut Command) -> Option<Value> {
        let mut text = String::new();
        self.start(label, command).ok()?.output.read_to_string(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    }

    /// Starts `command` again whenever it ends, as systemd would, and hands each process to `tend`.
    pub(crate) fn keep(&self, label: &str, mut command: Command, mut tend: impl FnMut(Process)) {
        while self.is_running() {
            if let Ok(process) = self.start(label, &mut command) {
                tend(process);
            }
            pause(30);
        }
    }

    /// Signals the live process with this label, or the one that `choose` finds from it.
    pub(crate) fn signal(
        &self,
        label: &str,
        choose: impl FnOnce(Pid) -> Option<Pid>,
        signal: Signal,
    ) -> Option<Pid> {
        let labelled = lock(&self.processes.labelled);
        let pid = labelled.get(label).copied().and_then(choose)?;
        let alive = status(pid, "State").is_some_and(|state| !state.starts_with('Z'));
        (alive && kill_process(pid, signal).is_ok()).then_some(pid)
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.processes.closed.load(Ordering::SeqCst)
    }

    /// Kills everything. The databases are then audited as a crash leaves them.
    pub(crate) fn shut_down(&self) {
        self.processes.closed.store(true, Ordering::SeqCst);
        for pid in lock(&self.processes.labelled).values() {
            let _ = kill_process(*pid, Signal::KILL);
        }
        // It is still full only if the run ends early.
        let _ = self.disk.free();
    }
}

impl Process<'_> {
    /// The next whole line of output. One that a kill cut short was never printed.
    pub(crate) fn line(&mut self) -> Option<String> {
        while lock(&self.stage.ignored).as_ref() == Some(&self.label) {
            pause(10);
        }
        let mut line = String::new();
        self.output.read_line(&mut line).ok()?;
        line.ends_with('\n').then_some(line)
    }

    pub(crate) fn tell(&mut self, line: &Value) -> Option<()> {
        self.child.stdin.as_mut()?.write_all(format!("{line}\n").as_bytes()).ok()
    }

    pub(crate) fn run_out(mut self) {
        while self.line().is_some() {}
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        lock(&self.stage.processes.labelled).remove(&self.label);
        let _ = self.child.kill();
        let signal = self.child.wait().ok().and_then(|status| status.signal());
        if let Some(signal) = signal.filter(|signal| *signal != Signal::KILL.as_raw()) {
            self.stage
                .journal
                .note(Event::Crashed(format!("{} died of signal {signal}", self.label)));
        }
    }
}

/// The child of `up` that runs this participant.
pub(crate) fn participant_of(up: Pid, name: &str) -> Option<Pid> {
    let (parent, words) = (up.as_raw_nonzero().to_string(), format!("\0run\0{name}\0"));
    let pids = fs::read_dir("/proc").ok()?.flatten();
    pids.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).find(|pid| {
        about(*pid, "cmdline").is_some_and(|line| line.contains(&words))
            && status(*pid, "PPid").as_ref() == Some(&parent)
    })
}

/// What a command prints that no fault touches, and that must succeed.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot run {program:?}"))?;
    let (words, errors) = (command.get_args(), String::from_utf8_lossy(&output.stderr));
    let words: Vec<_> = words.collect();
    ensure!(output.status.success(), "{program:?} {words:?} failed ({}): {errors}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) fn json_of(command: &mut Command) -> Result<Value> {
    Ok(output_of(command)?.parse()?)
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let text = about(pid, "status")?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

fn about(pid: Pid, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()
}

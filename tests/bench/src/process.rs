//! Starting, timing and watching processes, in one way for hivebus and its peers.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::timing::PATIENCE;

/// What a process printed, and the time from before its start until after its exit.
pub(crate) struct Ran {
    pub(crate) time: Duration,
    pub(crate) text: String,
}

/// A running process, which is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: File,
}

/// The processor time that a process has used so far.
pub(crate) struct Usage {
    /// Exact, but only for threads that are alive.
    thread_ns: HashMap<PathBuf, u64>,
    /// In steps of 10 ms, but with threads and children that have ended.
    ticks: u64,
}

/// A command that inherits no settings. A full path spares every start a search.
pub(crate) fn command(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", home);
    command.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(home).stdin(Stdio::null());
    command
}

/// The full path of a program.
pub(crate) fn find(name: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    found.with_context(|| format!("{name} is not installed; use tests/bench/run"))
}

/// Runs a command to its end, which must be a success.
pub(crate) fn run(command: &mut Command) -> Result<Ran> {
    let start = Instant::now();
    let output = command.output()?;
    let time = start.elapsed();
    let [text, errors] = [&output.stdout, &output.stderr].map(|out| String::from_utf8_lossy(out));
    ensure!(output.status.success(), "{command:?}: {}: {errors}{text}", output.status);
    Ok(Ran { time, text: text.into() })
}

/// The value in the first `NAME: VALUE` line of a file in /proc.
pub(crate) fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| file.to_owned())?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|l| l.0.trim() == name);
    Ok(found.with_context(|| format!("{file} has no {name}"))?.1.trim().into())
}

/// Waits until the processes have used under 2% of a core for a whole `window`.
pub(crate) fn settle<'a>(
    processes: impl IntoIterator<Item = &'a Process> + Clone,
    window: Duration,
) -> Result<()> {
    // Long enough to index a million messages.
    let deadline = Instant::now() + 30 * PATIENCE;
    while busy_time(processes.clone(), window)? > window / 50 {
        ensure!(Instant::now() < deadline, "a process never came to rest");
    }
    Ok(())
}

/// The processor time that the processes use during the next `window`.
pub(crate) fn busy_time<'a>(
    processes: impl IntoIterator<Item = &'a Process>,
    window: Duration,
) -> Result<Duration> {
    let before = processes.into_iter().map(|process| Ok((process, process.usage()?)));
    let before = before.collect::<Result<Vec<_>>>()?;
    sleep(window);
    before.iter().map(|(process, before)| Ok(process.usage()?.since(before))).sum()
}

impl Ran {
    pub(crate) fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.text).with_context(|| format!("not JSON: {}", self.text))
    }

    /// The time, if the output was right.
    pub(crate) fn time_if(&self, right: bool) -> Result<Duration> {
        ensure!(right, "wrong output: {}", self.text);
        Ok(self.time)
    }
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        let mut child = command.stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("no stdout")?);
        Ok(Self { child, stdout, stderr })
    }

    /// Reads its output up to the first line that holds `text`, and returns that line.
    pub(crate) fn line_with(&mut self, text: &str) -> Result<String> {
        let mut line = String::new();
        while !line.contains(text) {
            line.clear();
            if self.stdout.read_line(&mut line)? == 0 {
                bail!("a process ended without printing {text:?}: {}", self.errors()?);
            }
        }
        Ok(line)
    }

    /// Waits until `ready` says that it is.
    pub(crate) fn wait_until(&mut self, ready: impl Fn() -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !ready() {
            self.check_alive()?;
            ensure!(Instant::now() < deadline, "a process never got ready: {}", self.errors()?);
            sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    pub(crate) fn check_alive(&mut self) -> Result<()> {
        ensure!(self.child.try_wait()?.is_none(), "a process has ended: {}", self.errors()?);
        Ok(())
    }

    /// Waits for it to exit with success, and returns the rest of its output.
    pub(crate) fn finish(mut self) -> Result<String> {
        let rest = std::io::read_to_string(&mut self.stdout)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "{status}: {}", self.errors()?);
        Ok(rest)
    }

    /// Asks it to stop, and waits for a clean exit.
    pub(crate) fn stop(self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        self.finish().map(drop)
    }

    pub(crate) fn peak_memory_bytes(&self) -> Result<f64> {
        Ok(field(&self.file("status"), "VmHWM")?.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
    }

    /// What it has sent towards the disk so far.
    pub(crate) fn written_bytes(&self) -> Result<f64> {
        Ok(field(&self.file("io"), "write_bytes")?.parse()?)
    }

    fn usage(&self) -> Result<Usage> {
        let threads = fs::read_dir(self.file("task"))?.filter_map(|thread| {
            let file = thread.ok()?.path().join("schedstat");
            let ns = fs::read_to_string(&file).ok()?.split(' ').next()?.parse().ok()?;
            Some((file, ns))
        });
        let stat = fs::read_to_string(self.file("stat"))?;
        // After the name, these are utime, stime, cutime and cstime.
        let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
        let ticks = times.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Usage { thread_ns: threads.collect(), ticks })
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.child.id())
    }

    fn errors(&mut self) -> Result<String> {
        let mut text = String::new();
        self.stderr.rewind()?;
        self.stderr.read_to_string(&mut text)?;
        Ok(text)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Usage {
    /// Each count can miss some time, so the larger one stands.
    fn since(&self, before: &Self) -> Duration {
        let earlier = |thread| before.thread_ns.get(thread).copied().unwrap_or(0);
        let ns = self.thread_ns.iter().map(|(thread, ns)| ns.saturating_sub(earlier(thread))).sum();
        Duration::from_nanos(ns).max(Duration::from_millis(10 * (self.ticks - before.ticks)))
    }
}

//! The process tree, which is what ties a CLI's server, hooks and commands together.

use std::time::Duration;

use rustix::process::getppid;
use serde::{Deserialize, Serialize};

/// What a CLI may put between itself and a hook.
const SHELLS: [&str; 9] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "tcsh", "nu"];

/// Bounds a walk up the tree, which could circle if ids are used again meanwhile.
const GENERATIONS: usize = 64;

/// How often to look for a process whose end the system cannot signal.
const PULSE: Duration = Duration::from_secs(2);

/// One run of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) id: i32,
    /// Tells it from a later process with the same id.
    started: String,
}

struct Facts {
    process: Process,
    parent: i32,
    program: String,
}

impl Process {
    /// The CLI that started this process: the nearest ancestor that is not a shell.
    pub(crate) fn host() -> Self {
        let host = lineage().find(|facts| !SHELLS.contains(&facts.program.as_str()));
        host.map_or_else(|| Self { id: parent_id(), ..Self::default() }, |facts| facts.process)
    }

    /// The ids of this process's ancestors, nearest first.
    pub(crate) fn ancestors() -> impl Iterator<Item = i32> {
        lineage().map(|facts| facts.process.id)
    }

    pub(crate) fn is_alive(&self) -> bool {
        facts(self.id).is_some_and(|facts| facts.process == *self)
    }

    /// Waits until it has ended. For a process that cannot be seen, that is never.
    pub(crate) async fn ended(&self) {
        if self.started.is_empty() {
            return std::future::pending().await;
        }
        #[cfg(target_os = "linux")]
        if let Some(id) = rustix::process::Pid::from_raw(self.id) {
            _ = tokio::task::spawn_blocking(move || await_exit(id)).await;
        }
        while self.is_alive() {
            tokio::time::sleep(PULSE).await;
        }
    }
}

#[cfg(target_os = "linux")]
fn await_exit(id: rustix::process::Pid) -> rustix::io::Result<usize> {
    use rustix::event::{PollFd, PollFlags, poll};

    let handle = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty())?;
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&handle, PollFlags::IN)], None))
}

fn parent_id() -> i32 {
    rustix::process::Pid::as_raw(getppid())
}

/// Reads an ancestor only when it is asked for, since a hook needs just the first.
fn lineage() -> impl Iterator<Item = Facts> {
    let mut next = parent_id();
    std::iter::from_fn(move || facts(next).inspect(|facts| next = facts.parent)).take(GENERATIONS)
}

#[cfg(target_os = "linux")]
fn facts(id: i32) -> Option<Facts> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (program, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    let parent = fields.next()?.parse().ok()?;
    let process = Process { id, started: fields.nth(17)?.into() };
    Some(Facts { process, parent, program: program.into() })
}

#[cfg(not(target_os = "linux"))]
fn facts(id: i32) -> Option<Facts> {
    let mut ps = std::process::Command::new("/bin/ps");
    ps.env_clear().args(["-o", "ppid=,lstart=,ucomm=", "-p", &id.to_string()]);
    let line = String::from_utf8(ps.output().ok()?.stdout).ok()?;
    let mut words = line.split_whitespace();
    let parent = words.next()?.parse().ok()?;
    let process = Process { id, started: words.by_ref().take(5).collect() };
    Some(Facts { process, parent, program: words.collect() })
}

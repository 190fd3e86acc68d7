//! A command that runs for as long as it takes, with its output passed on as it comes.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::Command;

use crate::{Capture, Error, Group, Keep};

/// How long a command has to tidy up after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

/// A running command with no input. Dropping it kills its whole process group.
pub struct Job(Group);

/// Where a command wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

impl Job {
    /// Starts `command` in a process group of its own. Its standard streams are replaced.
    pub fn start(command: Command) -> Result<Self, Error> {
        Group::start(command, Stdio::null()).map(Self)
    }

    /// Hands the output to `sink` until the command exits, then kills the rest of its group.
    ///
    /// When `stop` is ready the group gets SIGTERM, and five seconds later SIGKILL.
    pub async fn finish(
        self,
        stop: impl Future<Output = ()>,
        mut sink: impl FnMut(Pipe, &[u8]),
    ) -> Result<ExitStatus, Error> {
        let Self(mut group) = self;
        let mut stdout = Capture::new(group.leader.stdout.take(), Keep::AllUpTo(usize::MAX));
        let mut stderr = Capture::new(group.leader.stderr.take(), Keep::AllUpTo(usize::MAX));
        let status = {
            let mut ending = std::pin::pin!(group.end(stop));
            loop {
                tokio::select! {
                    status = &mut ending => break status.map_err(Error::Io)?,
                    read = stdout.read(), if stdout.pipe.is_some() => read?,
                    read = stderr.read(), if stderr.pipe.is_some() => read?,
                }
                sink(Pipe::Stdout, stdout.kept.drain(..).as_slice());
                sink(Pipe::Stderr, stderr.kept.drain(..).as_slice());
            }
        };
        drop(group);
        sink(Pipe::Stdout, &stdout.finish()?);
        sink(Pipe::Stderr, &stderr.finish()?);
        Ok(status)
    }
}

impl Group {
    async fn end(&mut self, stop: impl Future<Output = ()>) -> std::io::Result<ExitStatus> {
        tokio::select! {
            status = self.leader.wait() => return status,
            () = stop => self.signal(Signal::TERM),
        }
        if tokio::time::timeout(GRACE, self.leader.wait()).await.is_err() {
            self.signal(Signal::KILL);
        }
        self.leader.wait().await
    }
}

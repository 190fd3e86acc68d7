//! Child processes bounded in time and output.
//!
//! [`run`] gives a command its own process group and leaves none of that group behind, however the
//! call ends. A process that moves itself to another group is out of reach, but cannot hold up the
//! call.
//!
//! A [`sandbox`] confines a command that nobody vouches for, and [`egress`] is its only way out.

pub mod egress;
mod job;
pub mod sandbox;
pub mod stdio;

use std::io;
use std::os::fd::AsFd;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

pub use self::job::{Job, Pipe};

/// Runs `command` with `stdin` as its input and returns its standard output.
///
/// Set the arguments, working folder and environment on `command`; its standard streams are
/// replaced. The whole process group is killed when the command exits, when it passes a limit, and
/// when the future is dropped.
pub async fn run(command: Command, stdin: &[u8], limits: Limits) -> Result<Vec<u8>, Error> {
    let group = Group::start(command, Stdio::piped())?;
    tokio::time::timeout(limits.time, supervise(group, stdin, limits.output))
        .await
        .map_err(|_| Error::TimedOut(limits.time))?
}

/// What a command may use before it is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time from start to exit.
    pub time: Duration,
    /// Bytes of standard output. Standard error is not limited, since only its tail is kept.
    pub output: usize,
}

/// Why a command gave no output.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command never ran.
    #[error("cannot start `{program}`: {cause}; check the program and its working folder")]
    Start {
        /// The program as it was named.
        program: String,
        /// What the system reported.
        cause: io::Error,
    },
    /// The command ran past [`Limits::time`].
    #[error("the command was killed after {0:?}; make it faster or allow it more time")]
    TimedOut(Duration),
    /// The command wrote more than [`Limits::output`].
    #[error("the command was killed for writing more than {0} bytes; make it print less")]
    TooMuchOutput(usize),
    /// The command exited with a non-zero status or died of a signal.
    #[error("the command failed ({status}): {}", or_advice(stderr))]
    Failed {
        /// How it ended.
        status: ExitStatus,
        /// The end of its standard error, trimmed.
        stderr: String,
    },
    /// Reading from the command or waiting for it failed.
    #[error("lost contact with the command: {0}; try again")]
    Io(io::Error),
}

fn or_advice(stderr: &str) -> &str {
    if stderr.is_empty() { "it gave no reason; run it by hand to find out" } else { stderr }
}

async fn supervise(mut group: Group, input: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    let stdin = group.leader.stdin.take();
    let mut stdout = Capture::new(group.leader.stdout.take(), Keep::AllUpTo(limit));
    let mut stderr = Capture::new(group.leader.stderr.take(), Keep::Tail);
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A command is free to leave its input unread.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let streams = async { tokio::try_join!(feed, stdout.follow(), stderr.follow()) };
    let status = tokio::select! {
        Err(error) = streams => return Err(error),
        status = group.leader.wait() => status.map_err(Error::Io)?,
    };
    drop(group);

    let output = stdout.finish()?;
    if !status.success() {
        let stderr = String::from_utf8_lossy(&stderr.finish()?).trim().to_owned();
        return Err(Error::Failed { status, stderr });
    }
    Ok(output)
}

/// A process group that is killed on drop.
struct Group {
    leader: Child,
    /// Kept apart because the child forgets its id once it has been waited for.
    id: Option<Pid>,
}

impl Group {
    fn start(mut command: Command, stdin: Stdio) -> Result<Self, Error> {
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        let leader = command.process_group(0).kill_on_drop(true).spawn().map_err(|cause| {
            Error::Start { program: command.as_std().get_program().display().to_string(), cause }
        })?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { leader, id })
    }

    fn signal(&self, signal: Signal) {
        if let Some(id) = self.id {
            // An error means that the group is already empty.
            let _ = kill_process_group(id, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// One output stream of the command, and what has been kept of it.
struct Capture<P> {
    pipe: Option<P>,
    kept: Vec<u8>,
    keep: Keep,
}

enum Keep {
    AllUpTo(usize),
    Tail,
}

impl<P: AsyncRead + AsFd + Unpin> Capture<P> {
    fn new(pipe: Option<P>, keep: Keep) -> Self {
        Self { pipe, kept: Vec::new(), keep }
    }

    /// Reads to the end of the stream. Nothing is lost if the future is dropped.
    async fn follow(&mut self) -> Result<(), Error> {
        while self.pipe.is_some() {
            self.read().await?;
        }
        Ok(())
    }

    /// Reads once. Nothing is lost if the future is dropped.
    async fn read(&mut self) -> Result<(), Error> {
        self.kept.reserve(READ_BYTES);
        if let Some(pipe) = &mut self.pipe
            && pipe.read_buf(&mut self.kept).await.map_err(Error::Io)? == 0
        {
            self.pipe = None;
        }
        self.enforce()
    }

    /// Takes what the pipe holds now. Its end may never come, if a descendant left the group.
    fn finish(mut self) -> Result<Vec<u8>, Error> {
        let Some(pipe) = self.pipe.take() else { return Ok(self.kept) };
        let failed = |errno: Errno| Error::Io(errno.into());
        let mut rest = vec![0; rustix::io::ioctl_fionread(&pipe).map_err(failed)? as usize];
        let read = rustix::io::read(&pipe, &mut rest[..]).map_err(failed)?;
        self.kept.extend_from_slice(&rest[..read]);
        self.enforce()?;
        Ok(self.kept)
    }

    fn enforce(&mut self) -> Result<(), Error> {
        match self.keep {
            Keep::AllUpTo(limit) if self.kept.len() > limit => Err(Error::TooMuchOutput(limit)),
            Keep::AllUpTo(_) => Ok(()),
            Keep::Tail => {
                self.kept.drain(..self.kept.len().saturating_sub(STDERR_TAIL_BYTES));
                Ok(())
            }
        }
    }
}

/// Enough for the last few lines, where programs put their reason for failing.
const STDERR_TAIL_BYTES: usize = 1024;

/// The usual capacity of a pipe, so that one read empties it.
const READ_BYTES: usize = 64 * 1024;

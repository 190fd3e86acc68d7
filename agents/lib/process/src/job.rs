//! A command that runs for as long as it takes, with its output passed on as it comes.

use std::io::{self, PipeWriter, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use crate::{Capture, Error, Group, Keep};

/// How long a command has to tidy up after SIGTERM.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

/// Reads a group's id, and kills that group when its input ends.
const TETHER: &str = r#"read -r group || exit; read -r _; kill -s KILL -- "-$group""#;

/// A running command with no input. Its whole process group is killed when this is dropped, and
/// when this process dies.
pub struct Job(Group, Tether);

/// A shell that notices the end of this process, even by SIGKILL, as the end of a pipe.
struct Tether {
    /// Comes first, so that a drop kills it before its input ends.
    _shell: Child,
    input: PipeWriter,
}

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
        let mut tether =
            Tether::start().map_err(|cause| Error::Start { program: "/bin/sh".into(), cause })?;
        let group = Group::start(command, Stdio::null())?;
        if let Some(id) = group.leader.id() {
            tether.input.write_all(format!("{id}\n").as_bytes()).map_err(Error::Io)?;
        }
        Ok(Self(group, tether))
    }

    /// Hands the output to `sink` until the command exits, then kills the rest of its group.
    ///
    /// When `stop` is ready the group gets SIGTERM, and five seconds later SIGKILL.
    pub async fn finish(
        self,
        stop: impl Future<Output = ()>,
        sink: impl FnMut(Pipe, &[u8]),
    ) -> Result<ExitStatus, Error> {
        let Self(mut group, tether) = self;
        let output = Output::of(&mut group.leader);
        let ending = async move {
            let status = group.end(stop).await.map_err(Error::Io);
            drop((group, tether));
            status
        };
        output.pass_until(ending, sink).await
    }
}

/// Both output streams of a command.
pub(crate) struct Output(Capture<ChildStdout>, Capture<ChildStderr>);

impl Output {
    pub(crate) fn of(child: &mut Child) -> Self {
        let all = || Keep::AllUpTo(usize::MAX);
        Self(Capture::new(child.stdout.take(), all()), Capture::new(child.stderr.take(), all()))
    }

    /// Hands `sink` all that was written by the time that `ending` is ready.
    pub(crate) async fn pass_until<T>(
        self,
        ending: impl Future<Output = Result<T, Error>>,
        mut sink: impl FnMut(Pipe, &[u8]),
    ) -> Result<T, Error> {
        let Self(mut stdout, mut stderr) = self;
        let mut ending = std::pin::pin!(ending);
        let ended = loop {
            tokio::select! {
                ended = &mut ending => break ended,
                read = stdout.read(), if stdout.pipe.is_some() => read?,
                read = stderr.read(), if stderr.pipe.is_some() => read?,
            }
            sink(Pipe::Stdout, stdout.kept.drain(..).as_slice());
            sink(Pipe::Stderr, stderr.kept.drain(..).as_slice());
        };
        sink(Pipe::Stdout, &stdout.finish()?);
        sink(Pipe::Stderr, &stderr.finish()?);
        ended
    }
}

impl Tether {
    /// It has a group of its own, which no signal to ours or to the command's reaches.
    fn start() -> io::Result<Self> {
        let (end, input) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", TETHER]).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
        shell.stdin(end).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { _shell: shell.spawn()?, input })
    }
}

impl Group {
    async fn end(&mut self, stop: impl Future<Output = ()>) -> io::Result<ExitStatus> {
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

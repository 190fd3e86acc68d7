//! A command's output and status, as evidence.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use hivebus_process::Job;
use hivebus_screen::{Screen, Tally};
use serde::Serialize;
use tokio::process::Command;

use crate::Error;

/// What a command may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// After this it is stopped, and what it printed so far is kept.
    pub time: Duration,
    /// Of longer output, this much is kept: its start, and mostly its end.
    pub output_bytes: usize,
}

/// How a command ended.
#[derive(Clone, Debug, Serialize)]
pub struct Ran {
    /// The command line, redacted.
    pub command: String,
    /// Its exit status, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// That signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// Whether it was stopped for taking too long.
    pub timed_out: bool,
    /// How much was left out from the middle of its output.
    pub omitted_bytes: u64,
}

impl Default for Limits {
    /// Enough for a test suite, yet a command that hangs or floods still gives a report.
    fn default() -> Self {
        Self { time: Duration::from_secs(300), output_bytes: 4 << 20 }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.timed_out, self.exit_code, self.signal) {
            (true, ..) => f.write_str("stopped at its time limit"),
            (_, Some(code), _) => write!(f, "exit status {code}"),
            (_, _, signal) => write!(f, "ended by signal {}", signal.unwrap_or_default()),
        }
    }
}

/// Runs `line` in `sh`, and returns a redacted transcript of both its streams.
pub(crate) async fn run(
    line: &str,
    limits: Limits,
    screen: &Screen,
    tally: &mut Tally,
) -> Result<(Ran, Vec<u8>), Error> {
    let mut shell = Command::new("sh");
    // One pipe keeps the order, and keeps one stream from cutting a secret in the other.
    shell.arg("-c").arg(format!("exec 2>&1; {line}"));
    let (mut redactor, mut kept) = (screen.redactor(), Ends::new(limits.output_bytes));
    let (mut timed_out, mut clean) = (false, Vec::new());
    let limit = async {
        tokio::time::sleep(limits.time).await;
        timed_out = true;
    };
    // Redacting comes before cutting, which could leave half a secret that no rule knows.
    let keep = |_, bytes: &[u8]| {
        redactor.push(bytes, &mut clean);
        kept.push(clean.drain(..).as_slice());
    };
    let status = Job::start(shell)?.finish(limit, keep).await?;
    tally.add(&redactor.finish(&mut clean));
    kept.push(&clean);

    let (exit_code, signal) = (status.code(), status.signal());
    let command = screen.redact_counting(line, tally);
    let ran = Ran { command, exit_code, signal, timed_out, omitted_bytes: kept.omitted };
    let mut transcript = format!("$ {}\n", ran.command).into_bytes();
    kept.write(&mut transcript);
    transcript.extend(format!("[{ran}]\n").bytes());
    Ok((ran, transcript))
}

/// The start and the end of a stream.
struct Ends {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Ends {
    fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), omitted: 0 }
    }

    fn push(&mut self, bytes: &[u8]) {
        // Programs say why they failed at the end, so that gets three quarters.
        let (head, tail) = bytes.split_at(bytes.len().min(self.limit / 4 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = (self.head.len() + self.tail.len()).saturating_sub(self.limit);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    fn write(self, to: &mut Vec<u8>) {
        to.extend(self.head);
        if self.omitted > 0 {
            to.extend(format!("\n[{} bytes left out]\n", self.omitted).bytes());
        }
        to.extend(self.tail);
        if !to.ends_with(b"\n") {
            to.push(b'\n');
        }
    }
}

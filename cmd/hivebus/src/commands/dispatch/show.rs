//! A task's reports, for people and for programs.

use std::io::{self, IsTerminal, Write};

use hivebus_contracts::task::{Attestation, Ending, Report, Status, Stream};
use hivebus_ssh::Record;
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, harmless, one_line};

/// A line this long is shown unfinished, so that output without newlines cannot fill the memory.
const LINE_BYTES: usize = 64 << 10;

/// Shows one task. As text, the command has stdout to itself, and our own lines go to stderr.
pub(super) struct View<'a> {
    record: &'a Record,
    out: Output,
    /// Whether other hosts' lines are shown too, so that each needs its host's name.
    shared: bool,
    unfinished: [Vec<u8>; 2],
}

#[derive(Serialize)]
struct Event<'a> {
    task: &'a str,
    host: &'a str,
    agent: &'a str,
    #[serde(flatten)]
    report: &'a Report,
}

impl<'a> View<'a> {
    pub(super) fn new(record: &'a Record, out: Output, shared: bool) -> Self {
        Self { record, out, shared, unfinished: Default::default() }
    }

    pub(super) fn show(&mut self, report: &Report) -> io::Result<()> {
        let (task, host, agent) =
            (self.record.id(), &self.record.destination.host, self.record.guest());
        if !self.out.is_text() {
            return self.out.stream(&[Event { task, host, agent, report }], |_| String::new());
        }
        match report {
            Report::Accepted(it) => {
                self.remark(&format!("task {task} is {agent}, in {}", it.directory))
            }
            Report::Status(Status::Running) => Ok(()),
            Report::Status(Status::Answering) => {
                self.remark(&format!("try `hivebus ask --to {agent}`"))
            }
            Report::Output(output) => self.output(output.stream, &output.data.0, false),
            Report::Result(result) => {
                [Stream::Stdout, Stream::Stderr]
                    .into_iter()
                    .try_for_each(|it| self.output(it, &[], true))?;
                summary(result, task).iter().try_for_each(|line| self.remark(line))
            }
        }
    }

    /// Only a lone command's output, going to a file or a pipe, stays as it is.
    fn output(&mut self, stream: Stream, bytes: &[u8], last: bool) -> io::Result<()> {
        let (terminal, mut sink): (_, Box<dyn Write>) = match stream {
            Stream::Stdout => (io::stdout().is_terminal(), Box::new(io::stdout())),
            Stream::Stderr => (io::stderr().is_terminal(), Box::new(io::stderr())),
        };
        let pending = &mut self.unfinished[stream as usize];
        if self.shared {
            pending.extend(bytes);
            let lines = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let ready =
                if last || pending.len() - lines > LINE_BYTES { pending.len() } else { lines };
            let host = &self.record.destination.host;
            let text = String::from_utf8_lossy(pending.drain(..ready).as_slice()).into_owned();
            let lines: String =
                text.lines().map(|line| format!("{host} | {}\n", harmless(line))).collect();
            sink.write_all(lines.as_bytes())?;
        } else if terminal {
            let unended = last && pending.last().is_some_and(|byte| *byte != b'\n');
            *pending = bytes.last().copied().into_iter().collect();
            let text = harmless(&String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
            write!(sink, "{text}{}", if unended { "\n" } else { "" })?;
        } else {
            sink.write_all(bytes)?;
        }
        sink.flush()
    }

    fn remark(&self, text: &str) -> io::Result<()> {
        let line = format!("{}: {}\n", self.record.destination.host, one_line(text));
        io::stderr().write_all(line.as_bytes())
    }
}

/// Says that a task is under way in the background.
pub(super) fn detached(record: &Record, directory: &str, out: Output) -> io::Result<()> {
    let (task, host, agent) = (record.id(), &record.destination.host, record.guest());
    let event = json!({ "task": task, "host": host, "agent": agent, "event": "detached", "directory": directory });
    out.announce(&event, false, || {
        let next = match record.work().command.is_empty() {
            true => format!("`hivebus dispatch cancel {task}` ends it"),
            false => format!("`hivebus dispatch attach {task}` follows it"),
        };
        format!("{host}: task {task} is {agent}, in {}; {next}", one_line(directory))
    })
}

pub(super) fn ending(ending: Ending, exit_status: u8) -> String {
    match ending {
        Ending::Finished => format!("exit {exit_status}"),
        Ending::Cancelled => "cancelled".into(),
        Ending::Unstartable => "did not start".into(),
        Ending::Lost => "lost: its runner died".into(),
    }
}

fn summary(result: &Attestation, task: &str) -> Vec<String> {
    let mut first = ending(result.ending, result.exit_status);
    if let Some((before, after)) = result.before.as_ref().zip(result.after.as_ref()) {
        let [from, to] = [before, after].map(|it| it.head.as_deref().unwrap_or("unborn"));
        let moved =
            if from == to { format!("stays {to:.10}") } else { format!("{from:.10} -> {to:.10}") };
        first += &format!("; head {moved}, {}", if after.dirty { "dirty" } else { "clean" });
    }
    let fetch = result
        .bundle_sha256
        .map(|_| format!("`hivebus dispatch fetch {task}` brings its commits here"));
    [first + " (signed)"].into_iter().chain(result.notes.clone()).chain(fetch).collect()
}

//! Standard output: text for people, JSON for programs, and others' words harmless in both.

mod table;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::ValueEnum;
use hivebus_protocol::{PublicKey, json};
pub(crate) use hivebus_screen::text::harmless;
use hivebus_screen::text::{json_escape, reveal};
use rustix::event::PollFlags;
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

pub(crate) use self::table::Table;
use crate::flags::is_ready;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    // Only `sentinel check` takes it.
    #[value(hide = true)]
    Sarif,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    /// What `--format` said, if it was given.
    pub(crate) chosen: Option<Format>,
    terminal: bool,
}

impl Output {
    pub(crate) fn new(chosen: Option<Format>) -> Self {
        Self { chosen, terminal: io::stdout().is_terminal() }
    }

    /// Prints a command's result, and returns once it is written.
    pub(crate) fn show(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> io::Result<()> {
        self.write(|| json::pretty(value), text)
    }

    /// Prints the line that says a long-running command is ready. v0 spreads it over several.
    pub(crate) fn announce(
        self,
        value: &impl Serialize,
        as_v0: bool,
        text: impl FnOnce() -> String,
    ) -> io::Result<()> {
        self.write(|| if as_v0 { json::pretty(value) } else { json::compact(value) }, text)
    }

    pub(crate) fn is_text(self) -> bool {
        self.chosen.map_or(self.terminal, |format| format == Format::Text)
    }

    /// Prints some items of a stream: in JSON, one to a line.
    pub(crate) fn stream<T: Serialize>(
        self,
        items: &[T],
        text: impl Fn(&T) -> String,
    ) -> io::Result<()> {
        let lines =
            |line: &dyn Fn(&T) -> String| items.iter().map(|item| line(item) + "\n").collect();
        self.write(|| lines(&|item| json::compact(item)), || lines(&text))
    }

    fn write(self, json: impl FnOnce() -> String, text: impl FnOnce() -> String) -> io::Result<()> {
        let mut output = match (self.chosen, self.terminal) {
            (Some(Format::Text), _) | (None, true) => harmless(&text()),
            // JSON leaves some control characters raw. Their escapes mean the same.
            (Some(_), true) => reveal(&json(), json_escape),
            (_, false) => json(),
        };
        if !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        plain(&output)
    }
}

/// Prints text that is the same in every format.
pub(crate) fn plain(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// As [`harmless`], and on one line, so that it cannot pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    harmless(text).replace('\n', "\\n").replace('\t', " ")
}

/// Others' words, set off so that no line of them can pass for one of ours.
pub(crate) fn quoted(text: &str) -> String {
    text.lines()
        .map(|line| format!("  | {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Enough of a key's fingerprint for people to compare.
pub(crate) fn short(key: PublicKey) -> String {
    format!("{:.16}", key.fingerprint())
}

/// A duration in its largest unit.
pub(crate) fn roughly(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Sends what the libraries report to stderr, as bare lines without secrets.
pub(crate) fn log_to_stderr() {
    struct Stderr;

    impl Write for Stderr {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            let text = crate::secrets::screen().redact(&String::from_utf8_lossy(line));
            let text = one_line(text.trim_end()) + "\n";
            // A stderr that is closed, or that nobody reads, must not stop an answerer or the bus.
            if is_ready(io::stderr(), PollFlags::OUT, Duration::ZERO) {
                _ = io::stderr().write_all(text.as_bytes());
            }
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    tracing_subscriber::fmt()
        .with_writer(|| Stderr)
        .without_time()
        .with_level(false)
        .with_target(false)
        .finish()
        // The link and the MCP server say in their own words what they need to.
        .with(
            Targets::new()
                .with_default(Level::INFO)
                .with_targets([("async_nats", LevelFilter::OFF), ("rmcp", LevelFilter::WARN)]),
        )
        .init();
}

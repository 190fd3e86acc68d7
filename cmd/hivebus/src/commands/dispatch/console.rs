//! Prompts and progress bars for SSH.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::Arc;

use hivebus_ssh::Console;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::output::harmless;

const BAR: &str = "{msg} [{bar:24}] {bytes}/{total_bytes}, {eta} left";

pub(super) struct Terminal(MultiProgress);

impl Terminal {
    pub(super) fn shared() -> Arc<dyn Console> {
        Arc::new(Self(MultiProgress::new()))
    }
}

impl Console for Terminal {
    fn ask(&self, prompt: &str, secret: bool) -> Option<String> {
        // A coding agent's commands may have its terminal, but not its user's attention.
        io::stderr().is_terminal().then(|| self.0.suspend(|| read_line(prompt, secret).ok()))?
    }

    fn copying(&self, host: &str, size_bytes: u64) -> Box<dyn Fn(u64) + Send + Sync> {
        let message = format!("copying hivebus to {host}");
        if self.0.is_hidden() {
            tracing::info!("{message} ({})", indicatif::HumanBytes(size_bytes));
        }
        let style =
            ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(size_bytes).with_style(style.progress_chars("=> "));
        let bar = self.0.add(bar.with_message(message).with_finish(ProgressFinish::AndClear));
        Box::new(move |sent| bar.set_position(sent))
    }
}

fn read_line(prompt: &str, secret: bool) -> io::Result<String> {
    let mut terminal = File::options().read(true).write(true).open("/dev/tty")?;
    // Several hosts may have a question at once, each in its own process.
    _ = terminal.lock();
    let usual = tcgetattr(&terminal)?;
    let mut asking = usual.clone();
    asking.local_modes.set(LocalModes::ECHO, !secret);
    asking.local_modes.set(LocalModes::ECHONL, secret);
    // An interrupt would leave the terminal without its echo.
    asking.local_modes.set(LocalModes::ISIG, !secret);
    tcsetattr(&terminal, OptionalActions::Now, &asking)?;
    let mut line = String::new();
    let read = terminal
        .write_all(harmless(prompt).as_bytes())
        .and_then(|()| BufReader::new(&terminal).read_line(&mut line));
    tcsetattr(&terminal, OptionalActions::Now, &usual)?;
    read?;
    let line = Some(line.trim_end_matches(['\r', '\n']))
        .filter(|line| !line.is_empty() && !line.contains('\u{3}'));
    line.map(String::from).ok_or_else(|| io::ErrorKind::Interrupted.into())
}

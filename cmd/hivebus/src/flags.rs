//! Flag values and standard input, read as v0 reads them.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use hivebus_client::files;
use hivebus_contracts::policy::Period;
use hivebus_protocol::{Time, limits};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) trait Switch {
    /// Lets a flag be written `--flag=false` too.
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let boolean = clap::builder::BoolishValueParser::new();
        self.num_args(0..=1)
            .require_equals(true)
            .value_parser(boolean)
            .value_name("BOOL")
            .hide_possible_values(true)
    }
}

pub(crate) fn trimmed(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.trim().into())
}

/// A path, trimmed. Scripts pass an empty one to mean none: see [`unless_empty`].
pub(crate) fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new()
        .map(|path| path.to_str().map_or_else(|| (&path).into(), |text| text.trim().into()))
}

pub(crate) fn unless_empty(path: &Option<PathBuf>) -> Option<&PathBuf> {
    path.as_ref().filter(|path| !path.as_os_str().is_empty())
}

pub(crate) fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<Period>()?.0)
}

pub(crate) fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).context("it must be positive")
}

/// An RFC 3339 time, or how long ago.
pub(crate) fn moment(text: &str) -> anyhow::Result<Time> {
    let ago = || Some(hivebus_client::now() - duration(text).ok()?);
    text.parse()
        .ok()
        .or_else(ago)
        .context("write a time such as 2027-01-31T09:30:00Z, or an age such as 2h")
}

/// The words on the command line, or else standard input, trimmed. `what` names them in errors.
pub(crate) fn words_or_stdin(words: &[String], what: &str) -> anyhow::Result<String> {
    let text = if words.is_empty() || words == ["-"] {
        stdin(what)?
    } else {
        words.join(" ").trim().into()
    };
    ensure!(!text.is_empty(), "{what} is required on stdin or argv");
    Ok(text)
}

/// Standard input, trimmed. It stops reading past what an envelope could hold.
pub(crate) fn stdin(what: &str) -> anyhow::Result<String> {
    if std::io::stdin().is_terminal() {
        tracing::info!("type the {what}, then press Ctrl-D");
    }
    let (mut bytes, limit) = (Vec::new(), limits::ENVELOPE_BYTES);
    std::io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() <= limit, "{what} must be at most {limit} bytes; send less");
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into())
}

/// The text of `file`, or for `-` of standard input, which is to go into one envelope.
pub(crate) fn file_or_stdin(file: &Path, what: &str) -> anyhow::Result<String> {
    if file == "-" {
        return stdin(what);
    }
    let text = File::open(file).and_then(|file| files::text_of(file, limits::ENVELOPE_BYTES));
    Ok(text.with_context(|| format!("cannot read {}", file.display()))?.trim().into())
}

/// The bytes of `file`, or for `-` of standard input. More than `limit` are an error.
pub(crate) fn bytes(file: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    if file == "-" {
        return files::bytes_of(std::io::stdin(), limit).context("cannot read stdin");
    }
    let bytes = File::open(file).and_then(|file| files::bytes_of(file, limit));
    bytes.with_context(|| format!("cannot read {}", file.display()))
}

/// The text of a file that a flag names. Say in a context what it was for.
pub(crate) fn file(path: &Path) -> anyhow::Result<String> {
    hivebus_client::files::read(path)?.context("no such file")
}

/// Whether `file` can be read or written within `patience`.
pub(crate) fn is_ready(file: impl std::os::fd::AsFd, to: PollFlags, patience: Duration) -> bool {
    poll(&mut [PollFd::new(&file, to)], Timespec::try_from(patience).ok().as_ref()) == Ok(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_v0() {
        for (text, micros) in [
            ("0", 0),
            ("1.5s", 1_500_000),
            ("1h30m", 5_400_000_000),
            ("7µs", 7),
            ("2d", 172_800_000_000),
        ] {
            assert_eq!(duration(text).unwrap().as_micros(), micros, "{text}");
        }
        for text in ["5", "-1s", "", "soon", "1 month"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}

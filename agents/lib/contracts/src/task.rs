//! What passes between a task's sponsor and whoever runs it, in the task's thread.
//!
//! The runner sends one [`Accepted`], then any [`Status`] and [`Output`], then one [`Attestation`].
//! A [`Transcript`] checks that they fit together.

use std::fmt;

use hivebus_protocol::frame::Chunk;
use hivebus_protocol::{Digest, EnvelopeError, Hasher, Payload, Verified};
use serde::{Deserialize, Serialize};

/// The runner has the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    /// The runner's release of hivebus.
    pub release: String,
    /// The folder that the task runs in.
    pub directory: String,
    /// The branch that was made for the task, if it has a worktree of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

impl Payload for Accepted {
    const TYPE: &str = "task.accepted";
}

/// What the runner is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Status {
    /// The command has started.
    Running,
    /// There is no command: it only answers questions.
    Answering,
}

impl Payload for Status {
    const TYPE: &str = "task.status";
}

/// The next bytes that the command wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Where it wrote them.
    pub stream: Stream,
    /// How many it had written there before.
    pub offset: u64,
    /// The bytes.
    pub data: Bytes,
}

impl Payload for Output {
    const TYPE: &str = hivebus_protocol::work::OUTPUT;
}

/// One of a command's two outputs. As a number, it is an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// The sponsor wants the task ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cancel {}

impl Payload for Cancel {
    const TYPE: &str = "task.cancel";
}

/// How the task ended, and what it left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attestation {
    /// Which command this is about: see [`command_digest`].
    pub command_sha256: Digest,
    /// Why it ended.
    pub ending: Ending,
    /// As a shell gives it: 128 plus the number for a signal, 127 for a missing program.
    pub exit_status: u8,
    /// The checkout as a full scan found it before the command started.
    pub before: Option<Observed>,
    /// The same after it ended.
    pub after: Option<Observed>,
    /// All that was reported of standard output.
    pub stdout: Written,
    /// All that was reported of standard error.
    pub stderr: Written,
    /// The digest of the artifact in this thread that holds the new commits, as a git bundle.
    pub bundle_sha256: Option<Digest>,
    /// What else the sponsor should know, for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Payload for Attestation {
    const TYPE: &str = "task.result";
}

/// Why a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The command came to its end, well or badly.
    Finished,
    /// The sponsor cancelled it.
    Cancelled,
    /// The command could not be started.
    Unstartable,
    /// The runner died, perhaps with its machine, so nobody saw the command end.
    Lost,
}

/// A checkout at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// The current commit, unless there is none yet.
    pub head: Option<String>,
    /// The current branch, unless HEAD is detached.
    pub branch: Option<String>,
    /// Whether anything is uncommitted.
    pub dirty: bool,
}

/// Sums up one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// How many bytes.
    pub size_bytes: u64,
    /// Their SHA-256.
    pub sha256: Digest,
}

/// A [`Written`] in the making. Write the stream to it.
#[derive(Clone, Debug, Default)]
pub struct Tally(u64, Hasher);

/// Any bytes. In JSON they are a string if they are UTF-8, or else `{"base64": ...}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct Bytes(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Binary { base64: Chunk },
}

/// Anything that a runner reports.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Report {
    /// See [`Accepted`].
    Accepted(Accepted),
    /// See [`Status`].
    Status(Status),
    /// See [`Output`].
    Output(Output),
    /// See [`Attestation`].
    Result(Box<Attestation>),
}

/// Checks one runner's reports against each other, in log order.
#[derive(Clone, Debug)]
pub struct Transcript {
    command_sha256: Digest,
    streams: [Tally; 2],
}

/// Why a runner's reports cannot be believed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Discrepancy {
    /// A report does not have the shape of its type.
    #[error(transparent)]
    Malformed(#[from] EnvelopeError),
    /// Output does not start where the last ended.
    #[error("part of the output is missing or repeated")]
    Gap,
    /// The attestation sums up other output than was reported.
    #[error("the output does not match the attested digest")]
    Output,
    /// The attestation is about another command.
    #[error("the result is for another command")]
    Command,
}

impl Transcript {
    /// For a task that is to run `command`.
    pub fn new(command: &[Bytes]) -> Self {
        Self { command_sha256: command_digest(command), streams: Default::default() }
    }

    /// The report in `envelope`, if it is one. The caller has checked that the runner signed it.
    pub fn take(&mut self, envelope: &Verified) -> Result<Option<Report>, Discrepancy> {
        Ok(Some(match envelope.kind.as_str() {
            Accepted::TYPE => Report::Accepted(envelope.payload()?),
            Status::TYPE => Report::Status(envelope.payload()?),
            Output::TYPE => Report::Output(self.add(envelope.payload()?)?),
            Attestation::TYPE => Report::Result(self.check(envelope.payload()?)?.into()),
            _ => return Ok(None),
        }))
    }

    fn add(&mut self, output: Output) -> Result<Output, Discrepancy> {
        let tally = &mut self.streams[output.stream as usize];
        if output.offset != tally.0 {
            return Err(Discrepancy::Gap);
        }
        tally.add(&output.data.0);
        Ok(output)
    }

    fn check(&self, attested: Attestation) -> Result<Attestation, Discrepancy> {
        if attested.command_sha256 != self.command_sha256 {
            return Err(Discrepancy::Command);
        }
        let same = [attested.stdout, attested.stderr] == self.streams.clone().map(Tally::finish);
        same.then_some(attested).ok_or(Discrepancy::Output)
    }
}

/// The SHA-256 of a command's words, each followed by a zero byte.
pub fn command_digest(command: &[Bytes]) -> Digest {
    let mut hasher = Hasher::default();
    command.iter().flat_map(|word| [&word.0[..], &[0]]).for_each(|part| hasher.update(part));
    hasher.finish()
}

impl Tally {
    /// Sums up everything that `reader` gives.
    pub fn of(mut reader: impl std::io::Read) -> std::io::Result<Written> {
        let mut tally = Self::default();
        std::io::copy(&mut reader, &mut tally).map(|_| tally.finish())
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
        self.1.update(bytes);
    }

    fn finish(self) -> Written {
        Written { size_bytes: self.0, sha256: self.1.finish() }
    }
}

impl std::io::Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Bytes {
    /// The bytes as an argument or a path.
    pub fn as_os_str(&self) -> &std::ffi::OsStr {
        std::os::unix::ffi::OsStrExt::from_bytes(&self.0)
    }

    /// The bytes of an argument or a path.
    pub fn of(text: impl AsRef<std::ffi::OsStr>) -> Self {
        Self(text.as_ref().as_encoded_bytes().into())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl From<Spelling> for Bytes {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into()),
            Spelling::Binary { base64 } => Self(base64.0),
        }
    }
}

impl From<Bytes> for Spelling {
    fn from(Bytes(bytes): Bytes) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|other| Self::Binary { base64: Chunk(other.into_bytes()) }, Self::Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(offset: u64, text: &str) -> Output {
        Output { stream: Stream::Stdout, offset, data: Bytes::of(text) }
    }

    fn attestation(command: &[Bytes], stdout: &str) -> Attestation {
        Attestation {
            command_sha256: command_digest(command),
            ending: Ending::Finished,
            exit_status: 0,
            before: None,
            after: None,
            stdout: Tally::of(stdout.as_bytes()).unwrap(),
            stderr: Tally::default().finish(),
            bundle_sha256: None,
            notes: Vec::new(),
        }
    }

    #[test]
    fn reports_must_fit_together() {
        let command = ["echo", "ab"].map(Bytes::of);
        let mut transcript = Transcript::new(&command);
        transcript.add(output(0, "a")).unwrap();
        for offset in [0, 2] {
            assert_eq!(transcript.add(output(offset, "b")), Err(Discrepancy::Gap));
        }
        assert_eq!(transcript.check(attestation(&command, "ab")), Err(Discrepancy::Output));
        transcript.add(output(1, "b")).unwrap();
        transcript.check(attestation(&command, "ab")).unwrap();
        let other = ["echoa", "b"].map(Bytes::of);
        assert_eq!(transcript.check(attestation(&other, "ab")), Err(Discrepancy::Command));
    }
}

//! The request and the reply that open a session. Each is one line of JSON.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hivebus_contracts::task::Bytes;
use hivebus_protocol::PublicKey;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Comes before whatever the far end means to say, since a login shell may print anything first.
pub(crate) const MARK: &str = "hivebus-says:";

/// Room for the longest command line that a kernel takes, however it is escaped.
const LINE_BYTES: u64 = 16 << 20;

/// Holds a short request, in base64. sshd takes no input until a round trip after the command.
pub(crate) const REQUEST: &str = "HIVEBUS_REMOTE_REQUEST";

/// The longest request that goes there. Some shells limit a word to 4 KiB.
const SHORT_BYTES: usize = 2048;

/// What a task is to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// The program and its arguments. With none, the task only answers questions.
    pub command: Vec<Bytes>,
    /// The checkout to run in and answer for, absolute or below the remote home folder.
    pub repo: Option<Bytes>,
    /// The URL that the checkout's origin must have.
    pub expect_remote: Option<String>,
    /// Whether to run in a new worktree of that checkout.
    pub worktree: bool,
}

/// A task as both ends know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: String,
    pub(crate) sponsor: String,
    pub(crate) sponsor_key: PublicKey,
    pub(crate) guest: String,
    /// The thread lies after this entry of the log.
    pub(crate) after: u64,
    pub(crate) work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Connect the session to the bus at this socket, or else to the default one.
    Bus { socket: Option<String>, again: bool },
    /// Connect the session to this task's runner. Once it is `admitted`, its command may have run,
    /// so the task must never be set up anew.
    Task { order: Box<Order>, admitted: bool },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    /// The session is connected. A task comes with its key.
    Ready(Option<PublicKey>),
    /// The task cannot go on.
    Refused(String),
    /// Another try may work.
    Failed(String),
}

impl Order {
    pub(crate) fn thread(&self) -> String {
        format!("task-{}", self.id)
    }

    pub(crate) fn branch(&self) -> String {
        format!("hivebus/{}", self.id)
    }
}

/// `value` as a marked line.
pub(crate) fn line(value: &impl Serialize) -> String {
    format!("{MARK}{}\n", hivebus_protocol::json::compact(value))
}

/// What [`REQUEST`] is to hold for this line, unless it has to go on standard input.
pub(crate) fn packed(line: &str) -> Option<String> {
    (line.len() <= SHORT_BYTES).then(|| STANDARD.encode(line))
}

/// The request in [`REQUEST`], or else on `input`.
pub(crate) async fn request(input: impl AsyncBufRead + Unpin) -> io::Result<Request> {
    match std::env::var(REQUEST).ok().filter(|packed| !packed.is_empty()) {
        Some(packed) => read(&STANDARD.decode(packed).map_err(io::Error::other)?[..]).await,
        None => read(input).await,
    }
}

/// The value in the next marked line.
pub(crate) async fn read<T: DeserializeOwned>(stream: impl AsyncBufRead + Unpin) -> io::Result<T> {
    Ok(serde_json::from_str(&said(stream).await?.ok_or(io::ErrorKind::UnexpectedEof)?)?)
}

/// The text of the next marked line, or `None` if the stream ends without one.
pub(crate) async fn said(stream: impl AsyncBufRead + Unpin) -> io::Result<Option<String>> {
    let (mut stream, mut line) = (stream.take(LINE_BYTES), Vec::new());
    while stream.read_until(b'\n', &mut line).await? > 0 {
        if let Some((_, text)) = String::from_utf8_lossy(&line).split_once(MARK) {
            return Ok(Some(text.trim().into()));
        }
        line.clear();
    }
    Ok(None)
}

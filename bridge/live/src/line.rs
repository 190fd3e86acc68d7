//! The private socket between an agent's MCP server and its hooks and commands.
//!
//! A server listens at `live/HOST-SELF.sock` in the home, where `HOST` is the id of the CLI's
//! process. A caller writes one [`Call`] as a line of JSON, and reads one [`Reply`].

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_client::{Home, files};
use hivebus_presets::Cli;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

use crate::attention::Event;
use crate::process::Process;
use crate::wake::{Route, session_of};

/// How long a caller waits for a server. The CLIs give a hook three seconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// The longest call. It holds ids and paths, never a tool's input or output.
const CALL_BYTES: u64 = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    /// The CLI's id for the conversation.
    pub(crate) session: String,
    /// The conversation's folder, if a server there may take it on as a new one.
    pub(crate) adopt_in: Option<PathBuf>,
    pub(crate) about: About,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum About {
    /// What is the agent called? The caller is a descendant of its CLI, or only knows the session.
    Name { descendant: bool },
    /// The agent did something, and this is how to wake it.
    Event(Event, Option<Route>),
    /// A sub-agent is about to make the tool call with this id.
    SubagentCall(String),
    /// A sub-agent begins or ends a tool call that may run `hivebus inbox` or `listen`.
    SubagentRead { call: String, done: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The conversation is not this server's.
    Stranger,
    /// The hook's notice, if there is one.
    Notice(Option<String>),
    /// What a command should know, once the agent has a name.
    Shell(Option<Shell>),
}

/// What an MCP server tells the commands in its agent's shell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shell {
    /// The agent's name, without a machine's prefix.
    pub name: String,
    /// Whether a command that reads mail now is taken for a sub-agent's.
    pub subagent_is_reading: bool,
}

/// A server's end. Dropping it removes the socket.
pub(crate) struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

/// A caller that is waiting for its reply.
pub(crate) struct Caller(tokio::io::BufReader<tokio::net::UnixStream>);

/// The coding agent whose shell started this process, if its MCP server is running.
pub fn shell(home: &Home) -> Option<Shell> {
    let servers = servers(home);
    let ask = |path: &Path, session: &str, descendant| {
        let about = About::Name { descendant };
        match exchange(path, &Call { session: session.into(), adopt_in: None, about })? {
            Reply::Shell(shell) => shell,
            _ => None,
        }
    };
    // One CLI may run in another's shell, and inherit its variables. The nearest is the one, and
    // only a Codex daemon, as the ancestor of many, needs to be told the conversation.
    let thread = session_of(Cli::Codex);
    if let Some(host) = Process::ancestors().find(|id| servers.iter().any(|(host, _)| host == id)) {
        let mut near = servers.iter().filter(|(id, _)| *id == host);
        return near.find_map(|(_, path)| ask(path, thread.as_deref().unwrap_or_default(), true));
    }
    // A sandbox has hidden the ancestors. Codex's is on by default, so it is the likeliest.
    let session = thread.or_else(|| Cli::ALL.into_iter().find_map(session_of))?;
    servers.iter().find_map(|(_, path)| ask(path, &session, false))
}

/// Whether the home's path is short enough for a server's socket, without which no hook is heard.
pub fn has_room_for_sockets(home: &Home) -> bool {
    /// The most that Linux allows.
    const HIGHEST_ID: u32 = 1 << 22;
    SocketAddr::from_pathname(socket(home, HIGHEST_ID as i32, HIGHEST_ID)).is_ok()
}

/// Tells the server of the CLI that started this hook, and returns its notice.
pub(crate) fn report(home: &Home, mut call: Call) -> Option<String> {
    let (mut servers, host) = (servers(home), Process::host());
    servers.retain(|(id, _)| *id == host.id);
    let first = |call: &Call| {
        servers.iter().find_map(|(_, path)| match exchange(path, call)? {
            Reply::Notice(notice) => Some(notice),
            _ => None,
        })
    };
    // Among several, the one that knows the conversation comes before any that would adopt it.
    if servers.len() > 1 {
        let folder = call.adopt_in.take();
        if let Some(notice) = first(&call) {
            return notice;
        }
        call.adopt_in = folder;
    }
    first(&call).flatten()
}

impl Listener {
    /// Listens for the hooks of `host`, and clears away the sockets that crashes have left.
    pub(crate) fn bind(home: &Home, host: &Process) -> io::Result<Self> {
        let path = socket(home, host.id, std::process::id());
        // Without the lock, a socket that is bound but not yet listening would look dead.
        let _turn = files::lock(&path)?;
        for (_, other) in servers(home) {
            let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
            if UnixStream::connect(&other).is_err_and(refused) {
                _ = std::fs::remove_file(other);
            }
        }
        Ok(Self { socket: UnixListener::bind(&path)?, path })
    }

    pub(crate) async fn accept(&self) -> io::Result<Caller> {
        Ok(Caller(tokio::io::BufReader::new(self.socket.accept().await?.0)))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

impl Caller {
    pub(crate) async fn call(&mut self) -> io::Result<Call> {
        let (mut line, mut stream) = (String::new(), (&mut self.0).take(CALL_BYTES));
        tokio::time::timeout(PATIENCE, stream.read_line(&mut line)).await??;
        Ok(serde_json::from_str(&line)?)
    }

    pub(crate) async fn reply(mut self, reply: &Reply) -> io::Result<()> {
        self.0.write_all(&as_line(reply)?).await
    }
}

fn folder(home: &Home) -> PathBuf {
    home.path().join("live")
}

fn socket(home: &Home, host: i32, server: u32) -> PathBuf {
    folder(home).join(format!("{host}-{server}.sock"))
}

/// Each server's host and socket, newest first as far as process ids tell.
fn servers(home: &Home) -> Vec<(i32, PathBuf)> {
    let named = |file: io::Result<std::fs::DirEntry>| {
        let path = file.ok()?.path();
        let (host, own) = path.file_stem()?.to_str()?.split_once('-')?;
        Some((own.parse::<i32>().ok()?, host.parse().ok()?, path))
    };
    let mut found: Vec<_> =
        folder(home).read_dir().into_iter().flatten().filter_map(named).collect();
    found.sort_unstable();
    found.into_iter().rev().map(|(_, host, path)| (host, path)).collect()
}

/// What the server at `path` says, unless it is gone.
fn exchange(path: &Path, call: &Call) -> Option<Reply> {
    let mut stream = UnixStream::connect(path).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.write_all(&as_line(call).ok()?).ok()?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn as_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(value)? + "\n").into())
}

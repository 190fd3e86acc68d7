//! Each vendor's own way to start a turn in an idle session.

use std::path::PathBuf;
use std::time::Duration;

use hivebus_presets::Cli;
use hivebus_process::Limits;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::process::Process;

/// Bounds a CLI that hangs. Waking takes a fraction of a second.
const LIMITS: Limits = Limits { time: Duration::from_secs(20), output: 64 << 10 };

/// How to reach one session. Success shows only that the notice was handed over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Route {
    /// Claude Code's inbox socket.
    Inbox { socket: String, token: Option<String> },
    /// `codex queue`.
    Queue { thread: String, home: Option<String> },
}

/// The conversation that `cli` says this process belongs to.
pub(crate) fn session_of(cli: Cli) -> Option<String> {
    variable(match cli {
        Cli::Claude => "CLAUDE_CODE_SESSION_ID",
        Cli::Codex => "CODEX_THREAD_ID",
        Cli::Gemini => "GEMINI_SESSION_ID",
    })
}

impl Route {
    /// The route that the environment of one of `cli`'s children offers.
    pub(crate) fn offered(cli: Cli, session: &str) -> Option<Self> {
        match cli {
            Cli::Claude => Some(Self::Inbox {
                socket: variable("CLAUDE_CODE_MESSAGING_SOCKET")?,
                token: variable("CLAUDE_CODE_MESSAGING_TOKEN"),
            }),
            Cli::Codex if !session.is_empty() => {
                Some(Self::Queue { thread: session.into(), home: variable("CODEX_HOME") })
            }
            Cli::Codex | Cli::Gemini => None,
        }
    }

    pub(crate) async fn wake(&self, host: &Process, notice: &str) -> Result<(), String> {
        match self {
            Self::Inbox { socket, token } => {
                let auth = token.iter().map(|token| json!({"type": "auth", "token": token}));
                let post = json!({"type": "user", "message": {"role": "user", "content": notice}});
                let lines: String = auth.chain([post]).map(|line| format!("{line}\n")).collect();
                let posting = async {
                    let mut stream = tokio::net::UnixStream::connect(socket).await?;
                    stream.write_all(lines.as_bytes()).await?;
                    stream.shutdown().await
                };
                posting.await.map_err(|error| format!("{socket}: {error}"))
            }
            Self::Queue { thread, home } => {
                let mut queue = tokio::process::Command::new(codex(host));
                queue.args(["queue", &format!("--thread={thread}"), "--message", notice]);
                queue.envs(home.iter().map(|home| ("CODEX_HOME", home)));
                let ran = hivebus_process::run(queue, b"", LIMITS).await;
                ran.map(drop).map_err(|error| format!("codex queue: {error}"))
            }
        }
    }
}

/// The very Codex that is running, if that can be told, since its `PATH` may not lead to it.
fn codex(host: &Process) -> PathBuf {
    let name = Cli::Codex.program();
    let running = std::fs::read_link(format!("/proc/{}/exe", host.id)).ok();
    running.filter(|program| program.ends_with(name)).unwrap_or_else(|| name.into())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

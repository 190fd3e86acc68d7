//! `mcp` and `hook`.

mod wiring;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use hivebus_client::Home;
use hivebus_live::Settings;
use hivebus_presets::Cli;

use self::wiring::Wiring;
use crate::connect::Server;
use crate::output::{self, Output};
use crate::whoami::{self, Me};
use crate::{Exit, Outcome};

/// An event holds a tool's whole input and output. One that is larger than this is passed over.
const EVENT_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// The CLI that starts this server: claude, codex or gemini
    #[arg(long)]
    cli: Option<Cli>,
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(crate) struct Hook {
    /// claude, codex or gemini; the event comes on stdin
    // Bad usage must not fail the agent's tool call, so nothing is refused here.
    #[arg(value_name = "CLI", allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<std::ffi::OsString>,
}

impl Mcp {
    pub(super) async fn run(self, _: Output) -> Outcome {
        ensure!(
            !std::io::stdin().is_terminal(),
            "this command is for a coding agent to start; `hivebus init` sets that up"
        );
        let dir = self.repo.canonicalize();
        let settings = Settings {
            home: Home::from_env()?,
            cli: self.cli,
            dir: dir.with_context(|| format!("cannot work in {}", self.repo.display()))?,
            name: self.me.chosen(),
            person: self.server.qualified(&whoami::person()),
        };
        hivebus_live::serve(settings, Wiring(self.server), super::interruption()?).await?;
        Ok(Exit::Success)
    }
}

impl Hook {
    pub(crate) fn run(self) -> Outcome {
        let stdin = std::io::stdin();
        ensure!(
            !stdin.is_terminal(),
            "this command is for a coding agent's hooks; `hivebus init` sets them up"
        );
        // A hook that fails would disturb its agent.
        let Ok(input) = hivebus_client::files::bytes_of(stdin, EVENT_BYTES) else {
            return Ok(Exit::Success);
        };
        let word = self.words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        match (word.parse(), Home::from_env()) {
            (Ok(cli), Ok(home)) => {
                _ = hivebus_live::hook(&home, cli, &input)
                    .map(|json| output::plain(&(json + "\n")));
            }
            (Err(unknown), _) => _ = writeln!(std::io::stderr(), "{unknown}"),
            (Ok(_), Err(_)) => {}
        }
        Ok(Exit::Success)
    }
}

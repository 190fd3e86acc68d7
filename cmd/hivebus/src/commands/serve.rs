//! `serve` and `stop`.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU32;

use anyhow::Context;
use clap::Args;
use hivebus_client::files;
use hivebus_server::{Bus, Config, Error, Layout};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::runtime::Builder;

use super::http::{self, HttpFlags};
use super::ledger::LedgerFlags;
use super::machines::door::QuicFlags;
use crate::connect::{Database, Server};
use crate::output::{self, Output};
use crate::{Exit, Outcome, on_demand};

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    http: HttpFlags,
    #[command(flatten)]
    quic: QuicFlags,
    #[command(flatten)]
    ledger: LedgerFlags,
    /// Messages a second that one sender may keep up, with ten seconds' worth at once [default: 5000]
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
    /// Run as the bus that a client started
    #[arg(long, hide = true)]
    on_demand: bool,
}

#[derive(Args)]
pub(crate) struct Stop {
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    server: Server,
}

/// One core is left for the thread that writes the log.
pub(super) fn runtime() -> Builder {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        ..=2 => Builder::new_current_thread(),
        cores => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads((cores - 1).min(4));
            builder
        }
    }
}

impl Serve {
    pub(super) async fn run(self) -> Outcome {
        let interrupted = super::interruption()?;
        if self.on_demand {
            // Otherwise the Ctrl-C or hang-up that ends its starter would end it too.
            rustix::process::setsid()?;
        }
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.unwrap_or(u64::MAX).min(10_240)), maximum },
        );

        let layout = self.http.layout(&self.database)?;
        let door = self.http.prepare(&layout).await?;
        let ledger = self.ledger.choose()?;
        self.http.place_artifacts(&layout)?;
        keep_out_of_git(&layout);
        http::take_over(&layout, &self.http).await?;
        let mut config = Config::new(layout.database());
        config.on_demand = self.on_demand;
        config.judge = Some(std::sync::Arc::new(self.http.thread_rules()));
        config.sends_per_second = self.rate_limit.unwrap_or(config.sends_per_second);
        let (bus, turn) = open(config, &layout).await?;
        let removed = layout.removed();
        let ledger = ledger.start(&bus).await;
        let quic = match self.quic.open(&bus).await {
            Err(error) if self.quic.is_given() => return Err(error),
            // This machine's own agents should not lose their bus over a port.
            opened => opened,
        };
        let (http, address) = match (door, bus.listen()) {
            (None, socket) => (None, socket?.display().to_string()),
            (Some(door), socket) => {
                // A Go server's database may lie deeper than a socket's path can reach.
                _ = socket.inspect_err(|error| tracing::warn!("serving no socket: {error}"));
                door.serve(&bus).map(|(serving, address)| (Some(serving), address))?
            }
        };
        drop(turn);
        output::plain(&format!("hivebus listening on {address}\n"))?;
        if let Ok(Some(quic)) = &quic {
            // Whoever waits for the line above may have stopped reading.
            _ = output::plain(&format!("hivebus listening on quic://{}\n", quic.address()?));
        }
        if self.on_demand {
            // Closing the pipe tells the starter that the bus is ready.
            let log = File::options()
                .create(true)
                .append(true)
                .open(layout.database().with_extension("log"))?;
            rustix::stdio::dup2_stderr(log)?;
        }
        if let Err(error) = &quic {
            tracing::warn!("other machines cannot reach this bus: {error:#}");
        }
        tokio::select! {
            () = interrupted => {}
            () = bus.stopping() => {}
            () = ledger => {}
            () = removed => abandon(&layout),
        }
        let drained = if let Some(http) = http { http.drain().await } else { Ok(()) };
        bus.shutdown().await;
        if let Ok(Some(quic)) = quic {
            quic.close().await;
        }
        bus.damage().map_or(Ok(()), Err)?;
        drained?;
        anyhow::ensure!(
            !bus.has_failed(),
            "the bus failed; its database is intact, so start it again"
        );
        Ok(Exit::Success)
    }
}

/// Ends without tidying up, since the socket's path may be another bus's by now.
fn abandon(layout: &Layout) -> ! {
    let database = layout.database().display();
    tracing::error!(
        "stopping: {database} was removed or replaced; next time run `hivebus stop` first"
    );
    std::process::exit(1)
}

/// A `.hivebus` folder gets secret keys, and may lie in a project or among versioned dotfiles.
fn keep_out_of_git(layout: &Layout) {
    let dir = files::parent(layout.database());
    if dir.ends_with(".hivebus") && files::make_private_dir(dir).is_ok() {
        _ = File::create_new(dir.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
    }
}

/// Opens the bus. `serve` takes over from one that a client started, and holds the turn meanwhile.
async fn open(config: Config, layout: &Layout) -> anyhow::Result<(Bus, Option<File>)> {
    match Bus::open(config.clone()) {
        Err(in_use @ Error::InUse { .. }) if config.on_demand => {
            std::io::stderr().write_all(on_demand::BUSY.as_bytes())?;
            Err(in_use.into())
        }
        Err(Error::InUse { .. }) => {
            let turn = on_demand::take_turn(layout).await?;
            if on_demand::running(layout).await.is_some_and(|other| other.on_demand) {
                on_demand::stop(layout).await?;
            }
            Ok((Bus::open(config)?, Some(turn)))
        }
        opened => Ok((opened?, None)),
    }
}

impl Stop {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let layout = match self.database.db.is_none() && self.server.is_given() {
            false => self.database.layout()?,
            true => self
                .server
                .address()?
                .layout()
                .context("only a bus on this machine can be stopped; use --db")?,
        };
        let running = std::os::unix::net::UnixStream::connect(layout.socket()).is_ok();
        if running {
            on_demand::stop(&layout).await?;
        } else if let Err(Error::InUse { process, .. }) = layout.check_unused() {
            anyhow::bail!(
                "a bus has the database, but not the socket {}; run `kill {process}`",
                layout.socket().display()
            );
        }
        let (status, text) = if running {
            ("stopped", "The bus has stopped.")
        } else {
            ("not_running", "No bus was running.")
        };
        out.show(&json!({ "status": status }), || text.into())?;
        Ok(Exit::Success)
    }
}

//! Starting the home's bus when a client needs it, and taking over from one started that way.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Context;
use hivebus_client::{Attempt, Connecting, Home, Identity, Stream, Transport, UnixSocket, files};
use hivebus_protocol::frame::Greeting;
use hivebus_server::Layout;
use tokio::io::AsyncReadExt;

/// How long to wait for a bus that has the database but no socket: it is starting or stopping.
const CHANGEOVER: Duration = Duration::from_secs(12);

/// What a bus started on demand says if it finds the database taken, before the error itself.
pub(crate) const BUSY: &str = "busy\n";

/// The home's socket, with a bus started behind it if there is none.
pub(crate) struct OnDemand(pub(crate) Home);

impl Transport for OnDemand {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            match self.dial().await {
                Err(error) if should_start(&error, attempt) => {
                    let _turn = take_turn(&Layout::of(self.0.database())).await?;
                    self.start(attempt).await
                }
                connected => connected,
            }
        })
    }
}

impl OnDemand {
    /// Replaces a bus that an older release started on demand, and says whether it had to.
    pub(crate) async fn replace_if_outdated(&self, greeting: &Greeting) -> anyhow::Result<bool> {
        if !is_outdated(greeting) {
            return Ok(false);
        }
        let layout = Layout::of(self.0.database());
        let _turn = take_turn(&layout).await?;
        if running(&layout).await.is_some_and(|greeting| is_outdated(&greeting)) {
            stop(&layout).await?;
        }
        self.start(Attempt::First).await?;
        Ok(true)
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        UnixSocket(self.0.socket()).connect(Attempt::First).await
    }

    /// Whoever had the turn before may have started the bus already.
    async fn start(&self, attempt: Attempt) -> io::Result<Box<dyn Stream>> {
        let began = Instant::now();
        loop {
            match self.dial().await {
                Err(error) if should_start(&error, attempt) && began.elapsed() < 2 * CHANGEOVER => {
                }
                connected => return connected,
            }
            let complaint = self.spawn().await?;
            if complaint.starts_with(BUSY) && began.elapsed() < CHANGEOVER {
                tokio::time::sleep(Duration::from_millis(20)).await;
            } else if !complaint.is_empty() {
                let cause =
                    complaint.trim_start_matches(BUSY).trim_start_matches("Error: ").trim_end();
                return Err(io::Error::other(format!("it could not be started: {cause}")));
            }
        }
    }

    /// Starts a bus and returns what it wrote to stderr, which it closes once it is ready.
    async fn spawn(&self) -> io::Result<String> {
        // The bus outlives this process, so it must hold none of its pipes, folders or secrets.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let mut bus = tokio::process::Command::new(own_program()?)
            .args(["serve", "--on-demand"])
            .env_clear()
            // A lost key of the bus or of its ledger is replaced with the operator key.
            .envs(std::env::var_os("SSH_AUTH_SOCK").map(|agent| ("SSH_AUTH_SOCK", agent)))
            .env("HIVEBUS_HOME", self.0.path())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut complaint = String::new();
        if let Some(mut stderr) = bus.stderr.take() {
            stderr.read_to_string(&mut complaint).await?;
        }
        Ok(complaint)
    }
}

/// Waits until no other process is starting or replacing this bus.
pub(crate) async fn take_turn(layout: &Layout) -> io::Result<File> {
    let path = layout.database().with_added_extension("start");
    let wait = move || {
        let folder = files::parent(&path);
        let unwritable = |error| {
            io::Error::other(format!("{}: {error}; make that folder writable", folder.display()))
        };
        let turn = files::make_private_dir(folder)
            .and_then(|()| File::create(&path))
            .map_err(unwritable)?;
        turn.lock().map(|()| turn)
    };
    tokio::task::spawn_blocking(wait).await?
}

/// What the bus of these files says of itself, if it is running.
pub(crate) async fn running(layout: &Layout) -> Option<Greeting> {
    hivebus_client::greeting(&UnixSocket(layout.socket())).await.ok()
}

pub(crate) async fn stop(layout: &Layout) -> anyhow::Result<()> {
    let missing =
        || format!("{} is missing, so send the bus SIGTERM instead", layout.bus_key().display());
    let identity = Identity::open(&layout.bus_key())?.with_context(missing)?;
    Ok(hivebus_client::stop(&UnixSocket(layout.socket()), identity.key()).await?)
}

/// This program's path. After an upgrade, that is the new program.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced =
        path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from);
    Ok(replaced.unwrap_or(path))
}

/// A socket that nobody listens on was left by a crash. No socket at all means `stop`, or a new home.
fn should_start(error: &io::Error, attempt: Attempt) -> bool {
    let sandboxed = ["CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"]
        .iter()
        .any(|v| std::env::var_os(v).is_some());
    match error.kind() {
        _ if sandboxed => false,
        ErrorKind::ConnectionRefused => true,
        ErrorKind::NotFound => attempt == Attempt::First,
        _ => false,
    }
}

fn is_outdated(greeting: &Greeting) -> bool {
    let release = |text| semver::Version::parse(text).ok();
    greeting.on_demand && release(&greeting.release) < release(env!("CARGO_PKG_VERSION"))
}

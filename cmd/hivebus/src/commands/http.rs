//! The HTTP flags of `serve`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use hivebus_client::files;
use hivebus_server::{Bus, Layout};
use hivebus_v0::{Auth, AuthSources, HttpDoor, Options, Serving, ThreadRules};
use tokio::net::TcpListener;

use crate::connect::Database;
use crate::flags::Switch;

const V0_ADDRESS: &str = "127.0.0.1:7081";

/// Where the Go hivebus keeps its database, from the working folder.
const V0_DATABASE: &str = ".hivebus/events.db";

/// Where it keeps its artifacts, wherever its database is.
const V0_ARTIFACTS: &str = ".hivebus/artifacts";

#[derive(Args)]
pub(super) struct HttpFlags {
    /// Also serve HTTP here [default with a token or auth flag: 127.0.0.1:7081]
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = V0_ADDRESS)]
    listen: Option<String>,
    /// Accept the tokens in this file [default: those from `hivebus token create`]
    #[arg(long, value_name = "FILE")]
    tokens_file: Option<std::ffi::OsString>,
    /// Accept every HTTP caller; only on a loopback address
    #[arg(long, switch())]
    auth_disabled: bool,
    /// Serve /metrics for Prometheus
    #[arg(long, switch())]
    metrics: bool,
    /// Hold each thread to the limits of its customer tier
    #[arg(long, switch())]
    enforce_tiers: bool,
    /// Keep artifacts in this folder, where a Go hivebus's are looked for too [default: beside the database]
    #[arg(long, value_name = "DIR")]
    artifacts_dir: Option<PathBuf>,
}

/// A door that has its address and credentials, and needs only a bus.
pub(super) struct Prepared {
    listener: TcpListener,
    auth: Auth,
    options: Options,
}

impl HttpFlags {
    /// The files of the bus that `database` names, or of the one that v0 would have served.
    pub(super) fn layout(&self, database: &Database) -> anyhow::Result<Layout> {
        match self.address() {
            Some(_) => v0_layout(database),
            None => database.layout(),
        }
    }

    /// The rules for threads, which the bus and the door share.
    pub(super) fn thread_rules(&self) -> ThreadRules {
        ThreadRules { enforce_tiers: self.enforce_tiers }
    }

    /// Loads the credentials and binds, so that a mistake in either disturbs no running bus.
    pub(super) async fn prepare(&self, layout: &Layout) -> anyhow::Result<Option<Prepared>> {
        let Some(address) = self.address() else { return Ok(None) };
        let auth = Auth::configure(self.sources(), layout.database())?;
        // Go reads a missing host as every address.
        let host = if address.starts_with(':') { "0.0.0.0" } else { "" };
        let bound = TcpListener::bind(format!("{host}{address}")).await;
        let listener =
            bound.with_context(|| format!("cannot listen on {address:?}; change --listen"))?;
        auth.check_address(listener.local_addr()?)?;
        let mut options = Options::default();
        (options.metrics, options.threads) = (self.metrics, self.thread_rules());
        Ok(Some(Prepared { listener, auth, options }))
    }

    /// A link keeps the folder where `backup`, and a bus started without the flag, will look.
    pub(super) fn place_artifacts(&self, layout: &Layout) -> anyhow::Result<()> {
        let Some(dir) = &self.artifacts_dir else { return Ok(()) };
        let usual = layout.artifacts();
        let chosen = std::path::absolute(dir)?.join(usual.file_name().unwrap_or_default());
        for dir in [&chosen, files::parent(&usual)] {
            files::make_private_dir(dir)
                .with_context(|| format!("cannot make {}", dir.display()))?;
        }
        if usual.canonicalize().ok() == Some(chosen.canonicalize()?) {
            return Ok(());
        }
        _ = std::fs::remove_dir(&usual);
        std::os::unix::fs::symlink(&chosen, &usual).with_context(|| {
            format!("move what is in {} to {}, then remove it", usual.display(), chosen.display())
        })
    }

    fn address(&self) -> Option<&str> {
        let implied = self.metrics || self.sources().is_given();
        self.listen.as_deref().or(implied.then_some(V0_ADDRESS))
    }

    fn sources(&self) -> AuthSources {
        let variable = |name| std::env::var_os(name).map(|text| text.to_string_lossy().into());
        AuthSources {
            disabled: self.auth_disabled,
            tokens_file: self.tokens_file.clone().map(Into::into),
            tokens_file_variable: std::env::var_os("HIVEBUS_TOKENS_FILE").map(Into::into),
            tokens_json: variable("HIVEBUS_TOKENS_JSON"),
            api_verify_key: variable("HIVEBUS_API_VERIFY_KEY"),
            built_in_verify_key: option_env!("HIVEBUS_API_VERIFY_KEY").map(Into::into),
        }
    }
}

impl Prepared {
    /// Returns the address that it serves, too.
    pub(super) fn serve(self, bus: &Bus) -> anyhow::Result<(Serving, String)> {
        let address = self.listener.local_addr()?.to_string();
        Ok((HttpDoor::new(bus.clone(), self.auth, self.options).serve(self.listener)?, address))
    }
}

/// If the database is a Go hivebus's, makes it ours and says what was carried over.
pub(super) async fn take_over(layout: &Layout, flags: &HttpFlags) -> anyhow::Result<()> {
    let artifacts = flags.artifacts_dir.as_deref().unwrap_or(Path::new(V0_ARTIFACTS));
    let imported = hivebus_v0::take_over_with(layout.database(), artifacts).await?;
    let Some(imported) = imported else { return Ok(()) };
    tracing::info!(
        "took over the Go database: {} sessions, {} channels and {} queued messages, \
         with {} threads and {} artifacts; the original is {}",
        imported.sessions,
        imported.channels,
        imported.messages,
        imported.threads,
        imported.artifacts,
        imported.backup.display()
    );
    imported.skipped.iter().for_each(|skipped| tracing::warn!("left in the original: {skipped}"));
    Ok(())
}

/// The Go hivebus's files if the working folder has them and no database is named, or else ours.
pub(super) fn v0_layout(database: &Database) -> anyhow::Result<Layout> {
    match database.db.is_none() && Path::new(V0_DATABASE).exists() {
        true => Ok(Layout::of(V0_DATABASE)),
        false => database.layout(),
    }
}

//! `answer`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use hivebus_answerer::{Answerer, Settings};
use hivebus_client::{Home, Identity, Options, files};
use hivebus_protocol::SecretKey;
use serde_json::json;

use super::who::HandleFlags;
use crate::connect::Server;
use crate::flags::{Switch, path, positive_duration, trimmed, unless_empty};
use crate::output::{self, Output, short};
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
pub(crate) struct Answer {
    /// The name to answer under [default: $HIVEBUS_AGENT, or USER/FOLDER]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    /// The checkout
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = path())]
    repo: PathBuf,
    /// Answer TYPE with a shell command, which gets the question on stdin; repeatable
    #[arg(long, value_name = "TYPE=COMMAND", value_parser = resolver)]
    resolver: Vec<(String, String)>,
    /// How long a resolver may run
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    resolver_timeout: Duration,
    /// Scan the checkout for every question, instead of watching it
    #[arg(long)]
    no_watch: bool,
    /// How long an answer is valid
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    answer_ttl: Duration,
    /// A label for the project, copied into each answer [default: the folder's name]
    #[arg(long, value_parser = trimmed)]
    project: Option<String>,
    /// A label for the agent's lease, copied into each answer
    #[arg(long, value_parser = trimmed)]
    lease: Option<String>,
    /// A label for the agent's work order, copied into each answer
    #[arg(long, value_parser = trimmed)]
    wo: Option<String>,
    /// Sign with this base64 seed instead of the name's stored key
    #[arg(long, value_name = "SEED", env = "HIVEBUS_SIGNING_KEY", hide_env_values = true)]
    signing_key: Option<String>,
    /// Write the public key to this file once registered
    #[arg(long, value_name = "FILE", value_parser = path())]
    public_key_file: Option<PathBuf>,
    /// Print the public key and exit
    #[arg(long, switch())]
    print_public_key: bool,
    #[command(flatten)]
    handle: HandleFlags,
    #[command(flatten)]
    server: Server,
}

impl Answer {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let settings = self.settings();
        let name = settings.labels.agent.clone();
        if self.print_public_key {
            output::plain(&format!("{}\n", self.options(&name)?.identity.key().public()))?;
            return Ok(Exit::Success);
        }
        let interrupted = super::interruption()?;
        let presence = settings.presence();
        // A mistyped --repo should claim no name, and a large one should not keep the name absent.
        Answerer::check(&settings)?;
        let mut options = self.options(&name)?;
        options.presence = presence.clone();
        let client = self.server.connect_with(options).await?;
        let answerer = tokio::task::spawn_blocking(|| Answerer::open(settings)).await??;
        self.handle.apply(&client).await?;

        let key = client.key();
        if let Some(path) = unless_empty(&self.public_key_file) {
            let written = std::fs::create_dir_all(files::parent(path))
                .and_then(|()| std::fs::write(path, format!("{key}\n")));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let session = self.server.session.id_of(&name);
        let ready = json!({
            "status": "registered",
            "agent_id": name,
            "session_id": session,
            "participant_id": name,
            "answer_public_key": key,
            "repo": presence.checkout,
        });
        out.announce(&ready, self.server.is_v0_script(), || {
            format!("{name} answers for {} with the key {}", presence.checkout, short(key))
        })?;
        if !out.is_text() {
            tracing::info!("answerer registered agent_id={name} session_id={session}");
        }
        tokio::select! {
            shut_out = answerer.run(&client) => Ok(shut_out.map(|never| match never {})?),
            () = interrupted => Ok(Exit::Success),
        }
    }

    fn settings(&self) -> Settings {
        let repo = if self.repo.as_os_str().is_empty() { Path::new(".") } else { &self.repo };
        let mut settings = Settings::new("", repo);
        let labels = &mut settings.labels;
        let by_folder = || format!("{}/{}", whoami::user(), whoami::as_name(&labels.project));
        let name = self.agent.clone().or_else(whoami::from_environment).unwrap_or_else(by_folder);
        labels.agent = self.server.qualified(&name);
        if let Some(project) = self.project.clone().filter(|project| !project.is_empty()) {
            labels.project = project;
        }
        labels.lease = self.lease.clone().unwrap_or_default();
        labels.work_order = self.wo.clone().unwrap_or_default();
        labels.ttl = self.answer_ttl;
        settings.resolvers = self.resolver.iter().cloned().collect();
        settings.resolver_timeout = self.resolver_timeout;
        settings.watch = !self.no_watch;
        settings
    }

    /// The seed is parsed here, since a usage error would print it.
    fn options(&self, name: &str) -> anyhow::Result<Options> {
        let home = Home::from_env()?;
        let Some(seed) = self.signing_key.as_deref().map(str::trim).filter(|seed| !seed.is_empty())
        else {
            return Ok(home.options(name)?);
        };
        let key: SecretKey = seed.parse().map_err(|error| anyhow!("signing-key {error}"))?;
        let mut options = Options::new(Identity::new(name, key));
        options.pins = home.pins();
        Ok(options)
    }
}

fn resolver(text: &str) -> anyhow::Result<(String, String)> {
    let parts = text.split_once('=').filter(|(_, command)| !command.trim().is_empty());
    let (kind, command) =
        parts.context("write TYPE=COMMAND, such as tests='cargo test 2>&1 | tail'")?;
    Ok((kind.trim().into(), command.into()))
}

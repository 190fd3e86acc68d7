//! `link nats://...`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::files;
use hivebus_nats::{Credentials, Link, SENDS, Settings, Tls};
use hivebus_protocol::link::LINK;
use serde_json::json;

use crate::connect::Operator;
use crate::flags::trimmed;
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(super) struct Run {
    /// Run the link through this cluster: nats://HOST:PORT or tls://HOST:PORT, separated by commas
    #[arg(required = true, value_name = "URL", value_delimiter = ',', value_parser = trimmed)]
    servers: Vec<String>,
    /// Log in with a NATS credentials file
    #[arg(long, value_name = "FILE", env = "NATS_CREDS", conflicts_with_all = ["token_file", "user"])]
    creds: Option<PathBuf>,
    /// Log in with the token in this file [default: $NATS_TOKEN]
    #[arg(long, value_name = "FILE", conflicts_with = "user")]
    token_file: Option<PathBuf>,
    /// Log in as this user
    #[arg(long, value_name = "NAME", env = "NATS_USER", hide_env_values = true)]
    user: Option<String>,
    /// The user's password [default: $NATS_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// Require TLS, and trust these authorities instead of the system's
    #[arg(long, value_name = "FILE", env = "NATS_CA")]
    ca: Option<PathBuf>,
    /// Show this TLS certificate
    #[arg(long, value_name = "FILE", env = "NATS_CERT", requires = "cert_key")]
    cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", env = "NATS_KEY", requires = "cert")]
    cert_key: Option<PathBuf>,
    /// Copies of each stream that this link makes [default: 3 in a cluster, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    #[command(flatten)]
    operator: Operator,
}

impl Run {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let mut interrupted = std::pin::pin!(crate::commands::interruption()?);
        let (settings, server) = (self.settings()?, &self.operator.server);
        let client = super::connect(server).await?;
        let options = server.options(LINK)?;
        // Two links would take each other's packets.
        let lock =
            options.identity.file().context("the link has no key file")?.with_extension("running");
        let lock = std::fs::File::create(&lock).with_context(|| lock.display().to_string())?;
        ensure!(
            lock.try_lock().is_ok(),
            "this site's link is running already; see `hivebus link status`"
        );
        if !client.agent(LINK).await?.roles.iter().any(|role| role == LINK) {
            self.operator.connect().await?.grant(client.key(), LINK, &SENDS, &[""; 0]).await?;
        }
        let (key, sites) = (options.identity.key().clone(), client.sites(None).await?.sites);
        let names: Vec<_> = sites.into_iter().map(|site| site.name).collect();
        let ready = json!({ "status": "linking", "key": key.public(), "sites": names });
        let link = tokio::select! {
            link = Link::connect(client, key, &settings) => link?,
            () = &mut interrupted => return Ok(Exit::Success),
        };
        out.announce(&ready, false, || match names.is_empty() {
            true => {
                "Connected to NATS. No site is linked yet: start with `hivebus link key`.".into()
            }
            false => format!("Connected to NATS, and linking to {}.", names.join(", ")),
        })?;
        link.run(interrupted).await?;
        Ok(Exit::Success)
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        // A mistyped command ends up here, and must not make a key or grant a role.
        ensure!(
            self.servers.iter().all(|server| server.contains("://")),
            "`hivebus link` takes key, add, remove, export, unexport or status, or an address \
             such as nats://HOST:PORT"
        );
        let credentials = match (&self.creds, &self.user) {
            (Some(file), _) => Some(Credentials::Creds(read(file)? + "\n")),
            (_, Some(user)) => {
                let password = secret(self.password_file.as_deref(), "NATS_PASSWORD")?;
                let password =
                    password.context("--user needs --password-file FILE or $NATS_PASSWORD")?;
                Some(Credentials::Password(user.clone(), password))
            }
            _ => secret(self.token_file.as_deref(), "NATS_TOKEN")?.map(Credentials::Token),
        };
        for file in [&self.ca, &self.cert, &self.cert_key].into_iter().flatten() {
            ensure!(read(file)?.contains("-----BEGIN"), "{} is not a PEM file", file.display());
        }
        let tls =
            Tls { ca: self.ca.clone(), identity: self.cert.clone().zip(self.cert_key.clone()) };
        let replicas = self.replicas.map(Into::into);
        Ok(Settings { servers: self.servers.clone(), credentials, tls, replicas })
    }
}

fn secret(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<String>> {
    let set = || std::env::var(variable).ok().filter(|secret| !secret.is_empty());
    Ok(file.map(read).transpose()?.or_else(set))
}

fn read(file: &Path) -> anyhow::Result<String> {
    let text = files::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = text.with_context(|| format!("there is no file {}", file.display()))?;
    Ok(text.replace("\r\n", "\n").trim().into())
}

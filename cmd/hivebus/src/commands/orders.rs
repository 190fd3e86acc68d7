//! `grant`, `revoke`, `order` and `retention`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use hivebus_client::{Client, Home};
use hivebus_protocol::{Code, PublicKey};

use super::log::type_pattern;
use super::say::show_receipt;
use crate::connect::{Operator, Server};
use crate::flags::{self, duration, trimmed, words_or_stdin};
use crate::output::{self, Output, roughly, short};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Grant {
    /// The name whose key gets the role, or a base64 public key
    #[arg(value_name = "NAME|KEY", value_parser = trimmed)]
    holder: String,
    /// The role; granting it again replaces what it covers
    #[arg(long, value_parser = trimmed)]
    role: String,
    /// Types that it may send, such as build.finished or 'build.*'; repeatable
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = type_pattern)]
    send: Vec<String>,
    /// Types that it may read, whoever they were sent to; repeatable
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = type_pattern)]
    read: Vec<String>,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Args)]
pub(crate) struct Revoke {
    /// The name whose key is meant, or a base64 public key
    #[arg(value_name = "NAME|KEY", value_parser = trimmed)]
    holder: String,
    /// Take only this role; without it, the key is shut out for good
    #[arg(long, value_parser = trimmed)]
    role: Option<String>,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Order {
    /// As the operator, send an order to one agent
    Send(Directive),
    /// As the operator, print a signed order for another agent to forward
    Sign(Directive),
    /// Carry a signed order to its target; it takes effect once
    Forward {
        /// What `order sign` printed [default: stdin]
        file: Option<PathBuf>,
        #[command(flatten)]
        me: Me,
        #[command(flatten)]
        server: Server,
    },
}

#[derive(Args)]
pub(crate) struct Directive {
    /// What to do [default: stdin]
    text: Vec<String>,
    /// The agent that the order is for
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    to: String,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Args)]
pub(crate) struct Retention {
    /// Prune the bodies of finished mail and questions after this long, such as 30d; or `off`
    #[arg(value_name = "DURATION|off", value_parser = period)]
    period: std::option::Option<Duration>,
    #[command(flatten)]
    operator: Operator,
}

impl Grant {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let client = self.operator.connect().await?;
        let key = key_of(&client, &self.holder).await?;
        // A name is never authority: the role goes to the key that this machine has seen under it.
        if self.holder != key.to_string() {
            client.trust(&self.holder, key).await?;
        }
        let receipt = client.grant(key, &self.role, &self.send, &self.read).await?;
        show_receipt(out, "granted", &receipt, || {
            format!("{} holds the role {} with the key {}", self.holder, self.role, short(key))
        })
    }
}

impl Revoke {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let client = self.operator.connect().await?;
        let key = key_of(&client, &self.holder).await?;
        let receipt = client.revoke(key, self.role.as_deref()).await?;
        show_receipt(out, "revoked", &receipt, || match &self.role {
            Some(role) => format!("{} no longer holds the role {role}", self.holder),
            None => format!("The key {} of {} is shut out", short(key), self.holder),
        })
    }
}

/// The key that `holder` is or has. A name in this home may not have reached the bus yet.
async fn key_of(client: &Client, holder: &str) -> anyhow::Result<PublicKey> {
    if let Ok(key) = holder.parse() {
        return Ok(key);
    }
    let home = Home::from_env()?;
    match client.agent(holder).await {
        Err(error) if error.code() == Some(Code::UnknownName) && home.key_file(holder).exists() => {
            Ok(home.identity(holder)?.key().public())
        }
        agent => {
            let agent = agent?;
            agent
                .key
                .filter(|_| !agent.keyless)
                .with_context(|| format!("{holder} is a v0 session, which has proved no key"))
        }
    }
}

impl Order {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Send(directive) => {
                let (client, order) = directive.prepare().await?;
                show_receipt(out, "queued", &client.send(order).await?, || {
                    format!("The order is stored for {}", directive.to)
                })
            }
            Self::Sign(directive) => {
                let (client, order) = directive.prepare().await?;
                output::plain(&format!("{}\n", client.sign(order)?.text().text()))?;
                Ok(Exit::Success)
            }
            Self::Forward { file, me, server } => {
                let order = flags::file_or_stdin(&file.unwrap_or("-".into()), "order")?;
                match server.connect(&me.name()).await?.forward(&order).await {
                    Err(error)
                        if matches!(error.code(), Some(Code::BadSignature | Code::Replayed)) =>
                    {
                        tracing::error!("Error: {error}");
                        Ok(Exit::Unverified)
                    }
                    receipt => {
                        show_receipt(out, "queued", &receipt?, || "The order is forwarded".into())
                    }
                }
            }
        }
    }
}

impl Directive {
    async fn prepare(&self) -> anyhow::Result<(Client, hivebus_protocol::Envelope)> {
        let text = words_or_stdin(&self.text, "order")?;
        let client = self.operator.connect().await?;
        let order = client.order(&client.agent(&self.to).await?.name, &text);
        Ok((client, order))
    }
}

impl Retention {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let receipt = self.operator.connect().await?.retain(self.period).await?;
        show_receipt(out, "set", &receipt, || match self.period {
            Some(period) => {
                format!("Finished mail and questions lose their bodies after {}", roughly(period))
            }
            None => "Nothing is pruned from now on".into(),
        })
    }
}

fn period(text: &str) -> anyhow::Result<Option<Duration>> {
    let period = (text != "off").then(|| duration(text)).transpose()?;
    ensure!(
        period.is_none_or(|period| period.as_secs() > 0),
        "it must be at least 1s; `off` keeps everything"
    );
    Ok(period)
}

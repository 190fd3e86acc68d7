//! `dashboard`.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use hivebus_client::Home;
use hivebus_contracts::role::Part;
use hivebus_dashboard::{Rank, invite, revoke};
use serde_json::json;
use tokio::net::TcpListener;
use url::Url;

use crate::connect::Operator;
use crate::output::Output;
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Dashboard {
    #[command(subcommand)]
    people: Option<People>,
    /// Where to listen
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8477")]
    listen: SocketAddr,
    /// The address that people use, if a proxy or tunnel stands in front; needed off loopback
    #[arg(long, value_name = "URL")]
    url: Option<Url>,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Subcommand)]
enum People {
    /// Print a link that lets one person in, once, within 15 minutes
    Link {
        /// Who; their actions are signed with this name [default: you]
        #[arg(value_parser = person, requires = "role")]
        person: Option<String>,
        /// read, read-write, merger or owner [default for you: owner]
        #[arg(long)]
        role: Option<Rank>,
        #[command(flatten)]
        operator: Operator,
    },
    /// End a person's links and sessions
    Revoke {
        /// Who
        #[arg(value_parser = person)]
        person: String,
        #[command(flatten)]
        operator: Operator,
    },
}

impl Dashboard {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self.people {
            None => self.serve(out).await?,
            Some(People::Link { person, role, operator }) => {
                let (person, role) =
                    (person.unwrap_or_else(whoami::person), role.unwrap_or(Rank::Owner));
                let link = invite(&operator.connect().await?, &person, role).await?;
                out.show(&json!({ "link": link, "person": person, "role": role }), || {
                    format!(
                        "For {person}, as {role}. It works once, within 15 minutes:\n\n  {link}"
                    )
                })?;
            }
            Some(People::Revoke { person, operator }) => {
                let ended = revoke(&operator.connect().await?, &person).await?;
                ensure!(
                    ended > 0,
                    "{person} has no link or session; `hivebus log --type dashboard.link` lists who got one"
                );
                out.show(&json!({ "person": person, "ended": ended }), || {
                    format!("{person} is signed out everywhere.")
                })?;
            }
        }
        Ok(Exit::Success)
    }

    async fn serve(self, out: Output) -> anyhow::Result<()> {
        let (listen, server) = (self.listen, &self.operator.server);
        ensure!(
            listen.ip().is_loopback()
                || self.url.as_ref().is_some_and(|url| url.scheme() == "https"),
            "off loopback its cookie would cross the network in the clear; put a TLS proxy in front \
             and give --url https://HOST, or forward the port with `ssh -L`"
        );
        let operator = self.operator.connect().await?;
        let listener = TcpListener::bind(listen).await.with_context(|| {
            format!("cannot listen on {listen}; if a dashboard runs there, `hivebus dashboard link` lets you in, or else choose another --listen")
        })?;
        let url = match self.url {
            Some(url) => url,
            None => format!("http://{}", listener.local_addr()?).parse()?,
        };
        ensure!(
            url.has_host() && url.path() == "/",
            "--url takes a scheme, a host and a port, and no path"
        );

        let (home, part) = (Home::from_env()?, Part::Dashboard);
        let client = server.connect(&part.name()).await?;
        hivebus_supervisor::appoint(&operator, client.key(), &part).await?;
        let place = super::up::place(&home, &client, Vec::new())?;
        let dashboard = hivebus_dashboard::Dashboard::open(client, place, &url).await?;
        let link = invite(&operator, &whoami::person(), Rank::Owner).await?;
        drop(operator);

        let interrupted = super::interruption()?;
        out.announce(
            &json!({ "status": "serving", "url": url.as_str(), "link": link }),
            false,
            || format!("The dashboard is up. This link lets you in, once: {link}"),
        )?;
        tokio::select! {
            () = interrupted => Ok(()),
            Err(error) = dashboard.serve(listener) => Err(error.into()),
        }
    }
}

fn person(name: &str) -> anyhow::Result<String> {
    hivebus_protocol::name::check("name", name.trim())?;
    Ok(name.trim().into())
}

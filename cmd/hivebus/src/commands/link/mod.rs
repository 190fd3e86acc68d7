//! `link`: the operator's orders about other sites, and running the link to them.

mod run;
mod status;

use anyhow::Context;
use clap::{Args, Subcommand};
use hivebus_client::Client;
use hivebus_protocol::PublicKey;
use hivebus_protocol::link::LINK;
use serde_json::json;

use super::say::show_receipt;
use crate::connect::{Operator, Server};
use crate::flags::trimmed;
use crate::output::{Output, short};
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub(crate) struct Link {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    run: run::Run,
}

#[derive(Subcommand)]
enum Action {
    /// Print this site's key, for the other sites' operators
    Key {
        #[command(flatten)]
        server: Server,
    },
    /// Link another site. Its operator does the same with this site's key
    Add {
        /// What to call it here
        #[arg(value_parser = trimmed)]
        site: String,
        /// What `hivebus link key` prints there
        #[arg(value_parser = trimmed)]
        key: String,
        #[command(flatten)]
        operator: Operator,
    },
    /// Unlink a site. Mail that it has not read returns to the senders
    Remove {
        /// What it is called here
        #[arg(value_parser = trimmed)]
        site: String,
        #[command(flatten)]
        operator: Operator,
    },
    /// Let names and rooms talk with every linked site
    Export(Exports),
    /// Take an export back
    Unexport(Exports),
    /// Show the sites, their backlog and lag, clashes and rejections
    Status(status::Status),
}

#[derive(Args)]
struct Exports {
    /// A name, 'PREFIX/*' or '#room'
    #[arg(required = true, value_name = "NAME", value_delimiter = ',', value_parser = trimmed)]
    items: Vec<String>,
    #[command(flatten)]
    operator: Operator,
}

impl Link {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let (status, receipt, done) = match self.action {
            None => return self.run.run(out).await,
            Some(Action::Status(status)) => return status.run(out).await,
            Some(Action::Key { server }) => return show_key(&connect(&server).await?, out),
            Some(Action::Add { site, key, operator }) => {
                let key: PublicKey = key
                    .parse()
                    .ok()
                    .context("that is no site key; `hivebus link key` prints one")?;
                let receipt = operator.connect().await?.link_site(&site, Some(key)).await?;
                (
                    "linked",
                    receipt,
                    format!("Linked {site}, whose key's fingerprint is {}", short(key)),
                )
            }
            Some(Action::Remove { site, operator }) => {
                let receipt = operator.connect().await?.link_site(&site, None).await?;
                ("unlinked", receipt, format!("Unlinked {site}"))
            }
            Some(Action::Export(Exports { items, operator })) => {
                items.iter().try_for_each(|item| check_family(item))?;
                let done = format!("Exported {}", items.join(", "));
                ("exported", operator.connect().await?.export(items, Vec::new()).await?, done)
            }
            Some(Action::Unexport(Exports { items, operator })) => {
                let done = format!("No longer exporting {}", items.join(", "));
                ("unexported", operator.connect().await?.export(Vec::new(), items).await?, done)
            }
        };
        show_receipt(out, status, &receipt, || done)
    }
}

/// Catches a pattern that is not the one kind there is, since `oslo/` would export nobody.
fn check_family(item: &str) -> anyhow::Result<()> {
    let name = item.strip_suffix("/*").unwrap_or(item);
    anyhow::ensure!(
        !name.contains('*') && !name.ends_with('/'),
        "{item:?} matches no name; write a whole name, '#room', or 'PREFIX/*' for all below a prefix"
    );
    Ok(())
}

/// Connects with the site key, which is made on first use.
async fn connect(server: &Server) -> anyhow::Result<Client> {
    whoami::refuse_agents()?;
    anyhow::ensure!(
        server.qualified(LINK) == LINK,
        "this machine has joined another's bus; link that bus from its own machine"
    );
    server.connect(LINK).await
}

fn show_key(link: &Client, out: Output) -> Outcome {
    let key = link.key();
    out.show(&json!({ "key": key, "fingerprint": key.fingerprint() }), || {
        format!(
            "This site's key has the fingerprint {}. Have each other site's operator run this,\n\
             with a name for this site:\n\n  hivebus link add NAME {key}",
            short(key)
        )
    })?;
    Ok(Exit::Success)
}

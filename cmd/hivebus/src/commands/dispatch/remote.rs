//! `remote`: what SSH runs on the host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use hivebus_answerer::{Answerer, Settings};
use hivebus_client::{Client, Home};
use hivebus_protocol::frame::Presence;
use hivebus_ssh::host::{self, Answers};

use crate::on_demand::OnDemand;
use crate::output::{self, Output};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Remote {
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Succeed if this hivebus can serve one of that release
    Check { release: String },
    /// Print the environment
    Environment,
    /// Run the task in this folder
    Run { folder: PathBuf },
}

struct Checkouts;

impl Remote {
    pub(crate) async fn run(self, _: Output) -> Outcome {
        match self.part {
            Some(Part::Check { release }) => host::check(&release)?,
            Some(Part::Environment) => output::plain(&host::environment())?,
            Some(Part::Run { folder }) => host::run(folder, Checkouts).await?,
            None => {
                let home = Home::from_env()?;
                host::serve(&home, Arc::new(OnDemand(home.clone()))).await?;
            }
        }
        Ok(Exit::Success)
    }
}

impl Answers for Checkouts {
    fn presence(&self, name: &str, checkout: &Path) -> Presence {
        Settings::new(name, checkout).presence()
    }

    async fn answer(&self, client: &Client, checkout: &Path) {
        let settings = Settings::new(client.name(), checkout);
        let answering = async {
            let answerer = tokio::task::spawn_blocking(|| Answerer::open(settings)).await??;
            anyhow::Ok(answerer.run(client).await?)
        };
        let Err(error) = answering.await;
        tracing::warn!("cannot answer for {}: {error:#}", checkout.display());
    }
}

//! `demo`: real processes in a temporary folder. It fails if any step does not go as it says.

mod asking;
mod fleet;
mod stage;

use anyhow::Context;
use clap::{Args, Subcommand};

use self::stage::Stage;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Demo {
    #[command(subcommand)]
    scene: Option<Scene>,
}

#[derive(Subcommand)]
enum Scene {
    /// Take tasks to a verified merge with scripted agents, and stop one that deletes a test
    Fleet {
        /// Leave the decisions to you, in the dashboard, until Ctrl-C
        #[arg(long)]
        dashboard: bool,
    },
}

impl Demo {
    pub(super) async fn run(self) -> Outcome {
        let interrupted = super::interruption()?;
        let dir = tempfile::Builder::new()
            .prefix("hivebus-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let stage = Stage { dir: dir.path().canonicalize()? };
        let played = async {
            match self.scene {
                None => asking::play(&stage).await,
                Some(Scene::Fleet { dashboard }) => fleet::play(&stage, dashboard).await,
            }
        };
        tokio::select! {
            played = played => played.map(|()| Exit::Success),
            () = interrupted => match self.scene {
                Some(Scene::Fleet { dashboard: true }) => Ok(Exit::Success),
                _ => anyhow::bail!("the demo was interrupted"),
            },
        }
    }
}

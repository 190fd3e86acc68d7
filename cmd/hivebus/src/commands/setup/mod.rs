//! `init` and `doctor`.

use crate::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Init {}

impl Init {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub(crate) struct Doctor {}

impl Doctor {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

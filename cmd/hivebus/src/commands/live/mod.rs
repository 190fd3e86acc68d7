//! `mcp` and `hook`.

use crate::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Mcp {}

impl Mcp {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub(crate) struct Hook {}

impl Hook {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

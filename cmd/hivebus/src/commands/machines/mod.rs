//! `invite` and `join`.

use crate::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Invite {}

impl Invite {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub(crate) struct Join {}

impl Join {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

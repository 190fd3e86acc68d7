//! `dispatch`.

use crate::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Dispatch {}

impl Dispatch {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub(crate) struct Remote {}

impl Remote {
    pub(super) async fn run(self, _: Output) -> Outcome {
        anyhow::bail!("not built yet")
    }
}

/// The way to the bus at an `ssh://` URL.
pub(crate) fn transport(
    _url: &str,
) -> anyhow::Result<std::sync::Arc<dyn hivebus_client::Transport>> {
    anyhow::bail!("not built yet")
}

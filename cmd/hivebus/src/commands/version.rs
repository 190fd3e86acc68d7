//! `version`.

use clap::Args;
use serde_json::json;

use crate::flags::Switch;
use crate::output::{Format, Output};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Version {
    /// Print JSON
    #[arg(long, switch())]
    json: bool,
}

impl Version {
    /// As in v0, this prints text in a pipe too.
    pub(super) fn run(self, out: Output) -> Outcome {
        let version = env!("CARGO_PKG_VERSION");
        let sha = option_env!("HIVEBUS_BUILD_SHA").unwrap_or("dev");
        let built = option_env!("HIVEBUS_BUILD_TIME").unwrap_or("1970-01-01T00:00:00Z");
        let format = if self.json { Format::Json } else { out.chosen.unwrap_or(Format::Text) };
        Output::new(Some(format)).show(
            &json!({ "version": version, "binary_sha": sha, "binary_built_at": built }),
            || format!("hivebus {version}\nbinary_sha {sha}\nbinary_built_at {built}"),
        )?;
        Ok(Exit::Success)
    }
}

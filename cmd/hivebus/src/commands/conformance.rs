//! `conformance`.

use std::path::PathBuf;

use clap::Subcommand;
use hivebus_conformance::{Credentials, Existing, Suite};
use serde_json::json;

use crate::flags::trimmed;
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Subcommand)]
pub(crate) enum Conformance {
    /// Check the payload files in a folder
    Fixtures {
        /// The folder, with one .json file for each case
        dir: PathBuf,
    },
    /// Check a file of signing vectors
    Vectors {
        /// A file like the signing-vectors.json that `conformance export` writes
        file: PathBuf,
    },
    /// Try a running server, case by case
    Server {
        /// Such as http://127.0.0.1:7081
        url: String,
        /// A token that may send; leave both out if the server checks none
        #[arg(long, value_name = "TOKEN", env = "HIVEBUS_OPERATOR_TOKEN", hide_env_values = true, value_parser = trimmed)]
        operator_token: Option<String>,
        /// A token that may only read and acknowledge
        #[arg(long, value_name = "TOKEN", env = "HIVEBUS_WORKER_TOKEN", hide_env_values = true, value_parser = trimmed)]
        worker_token: Option<String>,
        /// Only the cases whose names start with this; repeatable
        #[arg(long, value_name = "PREFIX")]
        only: Vec<String>,
    },
    /// Write golden fixtures, JSON Schemas and vectors for other languages
    Export {
        /// The folder to write into
        dir: PathBuf,
        /// Replace files that differ
        #[arg(long)]
        force: bool,
    },
}

impl Conformance {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let report = match self {
            Self::Fixtures { dir } => hivebus_conformance::fixtures(dir)?,
            Self::Vectors { file } => hivebus_conformance::vectors(file)?,
            Self::Server { url, operator_token: operator, worker_token: worker, only } => {
                let suite = Suite::new(url).credentials(Credentials { operator, worker });
                only.into_iter().fold(suite, Suite::only).run().await?
            }
            Self::Export { dir, force } => {
                let existing = if force { Existing::Replace } else { Existing::Keep };
                let files = hivebus_conformance::export(&dir, existing)?;
                let (written, unchanged) = (files.written.len(), files.unchanged.len());
                out.show(&json!({ "written": written, "unchanged": unchanged }), || {
                    format!(
                        "Wrote {written} files to {}; {unchanged} were there already.",
                        dir.display()
                    )
                })?;
                return Ok(Exit::Success);
            }
        };
        out.show(&report, || report.to_string())?;
        Ok(Exit::verified(report.is_success()))
    }
}

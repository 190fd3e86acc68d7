//! `evidence`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Subcommand;
use hivebus_contracts::{change, work};
use serde_json::json;

use super::verify::Verify;
use super::{Bus, is_id};
use crate::flags::trimmed;
use crate::output::{self, Output};
use crate::{Exit, Outcome};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Evidence {
    /// Write the proof of a change's merge
    Export {
        /// The change, or its task
        #[arg(value_name = "ID", value_parser = trimmed)]
        change: String,
        /// A new file to write [default: stdout]
        file: Option<PathBuf>,
        #[command(flatten)]
        bus: Bus,
    },
    /// Run the merge gate again, offline, on files, commits or a range; exit 3 if one lacks proof
    Verify(Verify),
}

impl Evidence {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (named, file, counter) = match self {
            Self::Verify(verify) => return verify.run(out).await,
            Self::Export { change, file, bus } => (change, file, bus.open().await?),
        };
        ensure!(is_id(&named), "{named} is no change or task; see `hivebus pr list --all`");
        // The log has evidence for changes that are no longer listed.
        let unlisted = !named.contains('@') && counter.starting_with(&named).next().is_none();
        let id = match counter.find(Some(&named)).await {
            Ok(change) => change.id().into(),
            Err(error) if !unlisted => return Err(error),
            Err(_) if named.starts_with(work::PREFIX) => change::id(&named),
            Err(_) => named,
        };
        let bundle = hivebus_evidence::export(&counter.client, &id).await?.with_context(|| {
            format!("{id} has no evidence, which is stored as a merge begins; see `hivebus pr show {id}`")
        })?;
        let Some(file) = file.filter(|file| file.as_os_str() != "-") else {
            output::plain(&if out.is_text() { output::harmless(&bundle) } else { bundle })?;
            return Ok(Exit::Success);
        };
        let write =
            || std::io::Write::write_all(&mut std::fs::File::create_new(&file)?, bundle.as_bytes());
        write().with_context(|| format!("cannot write {}", file.display()))?;
        out.show(&json!({ "change": id, "file": file, "bytes": bundle.len() }), || {
            format!("Wrote the evidence for {id} to {}.", file.display())
        })?;
        Ok(Exit::Success)
    }
}

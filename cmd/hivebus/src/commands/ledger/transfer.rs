//! `ledger export` and `ledger import`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_client::files;
use hivebus_contracts::ledger::{FactSelection, Lookup, Record};
use hivebus_workledger::{Embedded, lines};
use serde_json::json;

use super::{Access, keeper, wait_for};
use crate::flags::{self, trimmed};
use crate::output::{self, Output};
use crate::{Exit, Outcome};

/// An export is checked whole, in memory, before any of it is used. A larger ledger goes by project.
const EXPORT_BYTES: usize = 256 << 20;

#[derive(Args)]
pub(crate) struct Export {
    /// The file to write, or an earlier export to replace [default: standard output]
    file: Option<PathBuf>,
    /// Only this project
    #[arg(long, value_parser = trimmed)]
    project: Option<String>,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Import {
    /// What `ledger export` wrote [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

impl Export {
    /// It reads the file itself, since every answer over the bus is also stored in the log.
    pub(super) async fn run(self, out: Output) -> Outcome {
        // Any lookup has the keeper bring its file up to the log. Only the embedded one has facts.
        let probe = self.access.look(Lookup::Facts(FactSelection::default())).await;
        probe.context("cannot export")?;
        let files = keeper::files(&self.access.server)?;
        ensure!(files.are_kept(), "the ledger's file is on another machine; export it there");
        let mut records = Embedded::open(files.ledger())?.export()?;
        records.retain(|record| self.project.as_ref().is_none_or(|only| record.project() == only));
        let text = lines::write(&records);
        let Some(file) = self.file.filter(|file| file != Path::new("-")) else {
            let on_terminal = std::io::stdout().is_terminal();
            output::plain(&if on_terminal { output::harmless(&text) } else { text })?;
            return Ok(Exit::Success);
        };
        let shown = file.display();
        ensure!(
            file.is_file() || !file.exists(),
            "{shown} is not a plain file; choose another name"
        );
        if let Some(earlier) = files::read_up_to(&file, EXPORT_BYTES)
            .with_context(|| format!("cannot replace {shown}"))?
        {
            check_nothing_is_lost(&earlier, &records)
                .with_context(|| format!("{shown} was left as it is"))?;
        }
        files::replace(&file, text.as_bytes()).with_context(|| format!("cannot write {shown}"))?;
        let report =
            json!({ "status": "exported", "file": shown.to_string(), "records": records.len() });
        out.show(&report, || format!("Wrote {} records to {shown}.", records.len()))?;
        Ok(Exit::Success)
    }
}

fn check_nothing_is_lost(earlier: &str, records: &[Record]) -> anyhow::Result<()> {
    let earlier = lines::read(earlier).context("it is not an export")?;
    match lines::first_not_in(&earlier, records) {
        Some(lost) => {
            bail!("it has {lost} in a form that this export lacks; import it first, or delete it")
        }
        None => Ok(()),
    }
}

impl Import {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let bytes = input(self.file.as_deref(), EXPORT_BYTES)?;
        let text =
            String::from_utf8(bytes).context("nothing was imported; save the file as UTF-8")?;
        let records = lines::read(&text).context("nothing was imported")?;
        let (total, mut taken, desk) = (records.len(), 0, self.access.desk().await?);
        for import in lines::imports(records) {
            let stopped = || {
                format!("the import stopped after {taken} of {total} records, and can be run again")
            };
            let reply = wait_for(&desk, &import).await.with_context(stopped)?;
            taken += reply.records.len();
        }
        let older = total - taken;
        out.show(&json!({ "status": "imported", "records": taken, "older": older }), || match older {
            0 => format!("Imported {taken} records."),
            _ => format!("Imported {taken} records. The ledger keeps its later revisions of {older} more."),
        })?;
        Ok(Exit::Success)
    }
}

/// A file, or standard input, of at most `limit` bytes.
pub(super) fn input(file: Option<&Path>, limit: usize) -> anyhow::Result<Vec<u8>> {
    let file = file.unwrap_or(Path::new("-"));
    ensure!(file != "-" || !std::io::stdin().is_terminal(), "name a file, or pipe one in");
    flags::bytes(file, limit)
}

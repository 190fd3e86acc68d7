//! `audit`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use hivebus_client::{Client, Identity, UnixSocket, files};
use hivebus_protocol::audit::{Fault, Report};
use hivebus_protocol::control::Reason;
use hivebus_protocol::{Checkpoint, PublicKey, json};
use hivebus_server::{Error, Layout, audit};
use serde::Serialize;
use serde_json::json;

use crate::connect::Database;
use crate::output::{self, Output, short};
use crate::{Exit, Outcome, flags, whoami};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Audit {
    /// Write the whole log as JSON Lines
    Export {
        /// A new file to write [default: stdout]
        file: Option<PathBuf>,
        #[command(flatten)]
        database: Database,
    },
    /// Check the chain, every signature and the checkpoints; exit 3 names the first fault
    Verify(Verify),
    /// Print the bus's signed head; kept elsewhere, it exposes a cut or rewritten log
    Checkpoint(Database),
}

#[derive(Args)]
pub(crate) struct Verify {
    /// An export, a backup or a database [default: this home's database]
    #[arg(conflicts_with = "db")]
    file: Option<PathBuf>,
    /// A checkpoint saved earlier, which the log must still contain; repeatable
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// The base64 key that the log's operator must have
    #[arg(long, value_name = "KEY", value_parser = super::keys::public_key)]
    operator: Option<PublicKey>,
    #[command(flatten)]
    database: Database,
}

#[derive(Serialize)]
struct Sound<'a> {
    status: &'static str,
    #[serde(flatten)]
    report: &'a Report,
}

impl Audit {
    pub(super) async fn run(self, out: Output) -> Outcome {
        match self {
            Self::Export { file, database } => {
                whoami::refuse_agents()?;
                let layout = database.layout()?;
                seal(&layout).await;
                match file.filter(|file| file.as_os_str() != "-") {
                    Some(file) => export_to(layout.database(), &file, out)?,
                    None => {
                        _ = audit::export(
                            layout.database(),
                            &mut BufWriter::new(io::stdout().lock()),
                        )?
                    }
                }
            }
            Self::Checkpoint(database) => {
                let layout = database.layout()?;
                seal(&layout).await;
                output::plain(
                    &(json::compact(&audit::last_checkpoint(layout.database())?) + "\n"),
                )?;
            }
            Self::Verify(verify) => return verify.run(out),
        }
        Ok(Exit::Success)
    }
}

/// Has a running bus sign its head now. Otherwise it does so within a second of its last entry.
pub(super) async fn seal(layout: &Layout) {
    if let Ok(Some(operator)) = Identity::open(&layout.operator_key())
        && let Ok(client) = Client::connect(UnixSocket(layout.socket()), operator).await
    {
        _ = client.checkpoint().await;
    }
}

fn export_to(database: &Path, path: &Path, out: Output) -> anyhow::Result<()> {
    ensure!(
        !path.exists(),
        "{} exists, and an export never overwrites; choose a new name",
        path.display()
    );
    let unwritable = || format!("cannot write {}", path.display());
    let mut file = tempfile::NamedTempFile::new_in(files::parent(path)).with_context(unwritable)?;
    let entries = audit::export(database, &mut BufWriter::new(&mut file))?;
    file.persist_noclobber(path).with_context(unwritable)?.sync_all()?;
    let report =
        json!({ "status": "exported", "entries": entries, "file": path.to_string_lossy() });
    Ok(out.show(&report, || format!("Wrote {entries} entries to {}.", path.display()))?)
}

impl Verify {
    fn run(self, out: Output) -> Outcome {
        let path = match self.file {
            Some(file) if file.as_os_str() == "-" => "/dev/stdin".into(),
            Some(file) => file,
            None => self.database.layout()?.database().into(),
        };
        let saved = self
            .checkpoint
            .iter()
            .map(|file| read_checkpoint(file))
            .collect::<anyhow::Result<_>>()?;
        let watched = io::stderr().is_terminal();
        let progress =
            |text: std::fmt::Arguments| _ = watched.then(|| write!(io::stderr(), "\r\x1b[K{text}"));
        let verdict = audit::verify(&path, saved, |entries| {
            progress(format_args!("checked {entries} entries"))
        });
        progress(format_args!(""));
        let fault = match verdict.and_then(|report| check_operator(report, self.operator)) {
            Ok(report) => {
                out.show(&Sound { status: "ok", report: &report }, || describe(&report))?;
                return Ok(Exit::Success);
            }
            Err(Error::Audit(fault)) => fault,
            Err(error) => return Err(error.into()),
        };
        let report = json!({ "status": "failed", "seq": fault.seq, "problem": fault.problem, "error": fault.to_string() });
        out.show(&report, || format!("The log FAILS at {fault}"))?;
        Ok(Exit::Unverified)
    }
}

fn check_operator(report: Report, expected: Option<PublicKey>) -> Result<Report, Error> {
    match report.charters.last() {
        Some(last) if expected.is_some_and(|key| key != last.operator) => {
            let problem = format!("it names another operator, {}", last.operator);
            Err(Fault { seq: last.seq, problem }.into())
        }
        _ => Ok(report),
    }
}

fn read_checkpoint(path: &Path) -> anyhow::Result<Checkpoint> {
    let read = || anyhow::Ok(serde_json::from_str(&flags::file(path)?)?);
    read().with_context(|| {
        format!("{} is not what `hivebus audit checkpoint` prints", path.display())
    })
}

fn describe(report: &Report) -> String {
    let Report { entries, unsigned, pruned, checkpointed, head, charters } = report;
    let mut lines = vec![
        format!(
            "The log is sound: {entries} entries, {unsigned} of them unsigned and {pruned} pruned."
        ),
        match checkpointed == entries {
            true => format!("Its head is {head:.16}, and a checkpoint covers it."),
            false => format!(
                "Its head is {head:.16}. No checkpoint covers the entries after {checkpointed}, so their order \
                 and completeness are not proven. That is usual only for the last second of a running or crashed bus."
            ),
        },
    ];
    lines.extend(charters.iter().map(|charter| {
        let event = match charter.reason {
            Reason::Created => "created",
            Reason::Restored => "RESTORED from a backup",
            Reason::OperatorReset => "OPERATOR KEY RESET",
            Reason::BusKeyReplaced => "bus key replaced",
        };
        format!(
            "  entry {}, {}: {event}; operator {}",
            charter.seq,
            charter.at.whole_seconds(),
            short(charter.operator)
        )
    }));
    lines.join("\n")
}

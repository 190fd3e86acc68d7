//! `backup`, `restore` and `operator`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hivebus_client::{Home, Pins, ssh_agent};
use hivebus_protocol::control::Charter;
use hivebus_server::{Config, Error, audit, recovery};
use serde_json::json;

use super::custody;
use crate::connect::Database;
use crate::output::{Output, short};
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new file to write; it holds every message and artifact, and no secret key
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// What `backup` wrote; the bus must be stopped
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Operator {
    /// Make a new operator key, and log that; the bus must be stopped
    Reset(Database),
    /// Move the operator key into ssh-agent, and keep a copy under a passphrase
    ToAgent(Database),
    /// Put the operator key back in its file, from that copy
    ToDisk(Database),
}

impl Backup {
    pub(super) async fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let layout = self.database.layout()?;
        super::audit::seal(&layout).await;
        let had = layout.entries_seen();
        let recovery::Carried { artifacts, lost } =
            recovery::backup(layout.database(), &self.file)?;
        report_lost(&lost);
        // Otherwise the day of the restore would be the first to tell. The file is still kept.
        let database = layout.database().display();
        let fault = match audit::verify(&self.file, Vec::new(), |_| {}) {
            Err(Error::Audit(fault)) => {
                Some(format!("this backup cannot be restored, because {database} fails at {fault}"))
            }
            verdict => Some(verdict?.entries).filter(|has| *has < had).map(|has| {
                format!("{database} has lost entries: it had {had}, and this backup has {has}")
            }),
        };
        if let Some(fault) = &fault {
            tracing::error!("Error: {fault}; keep your earlier backups");
        }
        let (file, key) = (self.file.to_string_lossy(), layout.operator_key());
        let copy = Some(ssh_agent::protected_copy(&key)).filter(|copy| copy.exists());
        let copy = copy.map(|copy| format!(" and {}", copy.display())).unwrap_or_default();
        out.show(&json!({ "status": "saved", "file": file, "artifacts": artifacts, "lost_artifacts": lost, "fault": fault }), || {
            format!("Saved {file}. It holds no keys: keep a copy of {}{copy} too.", key.display())
        })?;
        Ok(Exit::verified(lost.is_empty() && fault.is_none()))
    }
}

impl Restore {
    pub(super) fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let restored = match recovery::restore(
            &self.file,
            &Config::new(self.database.layout()?.database()),
        ) {
            Err(Error::Audit(fault)) => {
                tracing::error!(
                    "Error: nothing was restored, because the backup fails at {fault}; use an earlier one"
                );
                return Ok(Exit::Unverified);
            }
            restored => restored?,
        };
        pin_operator(&restored.charter)?;
        let recovery::Carried { artifacts, lost } = &restored.carried;
        report_lost(lost);
        let (entries, epoch) = (restored.entries, restored.charter.bus.epoch);
        let previous = restored.previous.as_ref().map(|path| path.to_string_lossy());
        let reset = restored.operator_reset;
        let report = json!({ "status": "restored", "entries": entries, "artifacts": artifacts, "lost_artifacts": lost, "epoch": epoch, "operator_reset": reset, "previous": previous });
        out.show(&report, || {
            let mut lines = vec![format!("Restored {entries} entries. A new epoch begins, with any fleet paused.")];
            lines.push("Whatever followed the backup is undone, revocations too.".into());
            lines.extend(reset.then(|| "The backup's operator key was not here, so the key that is here took its place.".into()));
            lines.extend(previous.iter().map(|path| format!("The database that was replaced is {path}.")));
            lines.join("\n")
        })?;
        Ok(Exit::Success)
    }
}

impl Operator {
    pub(super) fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let database = match self {
            Self::Reset(database) => database,
            Self::ToAgent(bus) => return custody::to_agent(&bus.layout()?.operator_key(), out),
            Self::ToDisk(bus) => return custody::to_disk(&bus.layout()?.operator_key(), out),
        };
        let charter = recovery::reset_operator(&Config::new(database.layout()?.database()))?;
        let pin = pin_operator(&charter)?;
        out.show(&json!({ "status": "reset", "operator": charter.operator }), || {
            let key = short(charter.operator);
            format!("The operator key is now {key}, and the log shows it.\nOn other machines, run `hivebus pin forget {pin}`.")
        })?;
        Ok(Exit::Success)
    }
}

fn report_lost(entries: &[u64]) {
    for seq in entries {
        tracing::warn!(
            "the backup lacks the artifact of entry {seq}, whose file was missing or damaged"
        );
    }
}

/// Whoever has just made this charter has no reason to doubt it. Returns the pin's name.
fn pin_operator(charter: &Charter) -> anyhow::Result<String> {
    let name = Pins::operator_of(&charter.bus);
    Home::from_env()?.pins().set(&name, charter.operator)?;
    Ok(name)
}

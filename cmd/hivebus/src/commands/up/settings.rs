//! Finding `hivebus.toml`, and asking whether it is trusted.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::{Client, Home};
use hivebus_contracts::policy::InForce;
use hivebus_contracts::role::Part;
use hivebus_supervisor::{Settings, Standing, Trusted};

use crate::connect::Server;
use crate::output::one_line;

#[derive(Args)]
pub(super) struct SettingsFlags {
    /// The settings [default: the nearest hivebus.toml, or the one in $HIVEBUS_HOME]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Trust the file as it is now; needed when it is new or has changed
    #[arg(long)]
    trust: bool,
    /// Leave out a participant that runs elsewhere
    #[arg(long, value_name = "PARTICIPANT", value_parser = super::run::part)]
    pub(super) except: Vec<Part>,
}

impl SettingsFlags {
    /// The settings in the given file, or else in `usual`, or else in the nearest.
    pub(super) fn trusted(&self, home: &Home, usual: Option<PathBuf>) -> anyhow::Result<Trusted> {
        let file = match self.config.clone().or(usual) {
            Some(file) => file,
            None => Settings::find(&std::env::current_dir().context("this folder is gone")?, home)?,
        };
        let (settings, standing) = match Standing::of(Settings::read(&file)?, home)? {
            Standing::Trusted(trusted) => return Ok(trusted),
            Standing::Changed(settings) => (settings, "has changed since you trusted it"),
            Standing::New(settings) => (settings, "is new here"),
        };
        let state = format!("{} {standing}", one_line(&settings.file().display().to_string()));
        ensure!(
            self.trust || agrees(&state, &settings)?,
            "{state}, and it decides what runs on this machine; read it, then add --trust"
        );
        Ok(Trusted::record(settings, home)?)
    }

    pub(super) async fn apply(
        &self,
        operator: &Client,
        server: &Server,
        trusted: &Trusted,
    ) -> anyhow::Result<InForce> {
        let (home, bus) = (Home::from_env()?, server.address()?.transport());
        Ok(hivebus_supervisor::apply(operator, trusted, (&home, bus), &self.except).await?)
    }
}

/// Asks the person at the terminal, if there is one.
fn agrees(state: &str, settings: &Settings) -> anyhow::Result<bool> {
    let (stdin, mut stderr) = (std::io::stdin(), std::io::stderr());
    if !stdin.is_terminal() || !stderr.is_terminal() {
        return Ok(false);
    }
    writeln!(stderr, "{state}.\n\n{}", super::policy::summary(settings.policy()))?;
    write!(stderr, "Have you read the file, and do you trust it? [y/N] ")?;
    let mut answer = String::new();
    stdin.read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

//! `up`, and the commands that set a fleet up.

mod policy;
mod run;
mod settings;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_client::{Client, Home, files};
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::{InForce, Sandbox};
use hivebus_contracts::role::Part;
use hivebus_supervisor::{Crew, News, Settings, Starter, Trusted};
use serde_json::json;

pub(super) use self::policy::{Allow, Policy};
pub(super) use self::run::{Appoint, Run};
use self::settings::SettingsFlags;
use crate::connect::Operator;
use crate::output::{Output, one_line};
use crate::{Exit, Outcome, on_demand, whoami};

#[derive(Args)]
pub(crate) struct Up {
    /// Write a starter hivebus.toml for this repository, and stop
    #[arg(long, conflicts_with_all = ["config", "trust", "except"])]
    init: bool,
    #[command(flatten)]
    settings: SettingsFlags,
    #[command(flatten)]
    operator: Operator,
}

impl Up {
    pub(super) async fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let home = Home::from_env()?;
        if self.init {
            return init(&home, out);
        }
        let trusted = self.settings.trusted(&home, None)?;
        let (operator, server) = (self.operator.connect().await?, &self.operator.server);
        let _sole = take_charge(&state_folder(&home, &operator))?;
        let in_force = self.settings.apply(&operator, server, &trusted).await?;
        drop(operator);
        let interrupted = super::interruption()?;

        let (program, address) = (on_demand::own_program()?, server.for_children()?);
        let command = Arc::new(move |part: &Part| {
            let mut command = tokio::process::Command::new(&program);
            command.args(["run", &part.name(), "--supervised", "--format", "json"]);
            command.env("HIVEBUS_SERVER", &address);
            command
        });
        let client = server.connect(&Part::Supervisor.name()).await?;
        let tell = |news: News| match &news {
            News::Said { .. } => tracing::info!("{}", describe(&news, &in_force)),
            // The fleet goes on when nobody reads what it says.
            _ => _ = out.announce(&news, false, || describe(&news, &in_force)),
        };
        Crew { client, command, except: self.settings.except }.run(interrupted, tell).await?;
        Ok(Exit::Success)
    }
}

/// What a participant needs to know of this machine, on which some repositories may have `moved`.
pub(super) fn place(
    home: &Home,
    client: &Client,
    moved: Vec<(String, PathBuf)>,
) -> anyhow::Result<Place> {
    let state = state_folder(home, client).join(client.name().replace('/', "+"));
    files::make_private_dir(&state)?;
    Ok(Place { state, program: on_demand::own_program()?, moved: moved.into_iter().collect() })
}

/// Where the participants of the client's bus keep their files.
fn state_folder(home: &Home, client: &Client) -> PathBuf {
    home.path()
        .join("fleet")
        .join(format!("{:.8}", hivebus_protocol::Digest::of(client.bus().id.as_bytes())))
}

/// Keeps other processes from using `folder` until the result is dropped.
fn take_charge(folder: &std::path::Path) -> anyhow::Result<File> {
    files::make_private_dir(folder)?;
    let lock = File::open(folder)?;
    if lock.try_lock().is_err() {
        bail!(
            "a fleet is up already; `hivebus fleet` shows it, and `hivebus policy apply` gives it \
             new settings"
        );
    }
    Ok(lock)
}

fn init(home: &Home, out: Output) -> Outcome {
    let starter = Starter::survey(&std::env::current_dir().context("this folder is gone")?)?;
    starter.write()?;
    let next = if starter.clis.is_empty() {
        "No coding CLI was found, so add an agent to it. Then run `hivebus up`."
    } else {
        Trusted::record(Settings::read(&starter.file)?, home)?;
        "Read it, run `hivebus up`, and in another terminal `hivebus task add \"WHAT TO DO\"`."
    };
    let Starter { file, repo, clis, .. } = &starter;
    let file = file.display().to_string();
    out.show(&json!({ "file": file, "repo": repo, "clis": clis }), || {
        format!("Wrote {file}.\n{next}")
    })?;
    Ok(Exit::Success)
}

fn describe(news: &News, in_force: &InForce) -> String {
    match news {
        News::Up { participants } => {
            let names = participants.keys().cloned().collect::<Vec<_>>().join(", ");
            let bare = in_force.policy.sandbox == Sandbox::None;
            let (level, bare) =
                (in_force.policy.level, if bare { ", with no sandbox" } else { "" });
            format!("The fleet is up at {level}{bare}: {names}. Ctrl-C stops it.")
        }
        News::Started { participant, .. } => format!("{participant} has started."),
        News::Died { participant, cause } => format!("{participant} died: {}", one_line(cause)),
        News::Said { participant, line } => format!("{participant}: {line}"),
        News::Alert(alert) => {
            let fix = alert.fix.as_ref().map(|fix| format!("\n  -> {}", one_line(fix)));
            format!("Alert: {}{}", one_line(&alert.text), fix.unwrap_or_default())
        }
    }
}

//! `run` and `appoint`: one participant, on any machine.

use std::cell::Cell;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use hivebus_client::{Client, Home, Participant};
use hivebus_contracts::place::Place;
use hivebus_contracts::role::Part;
use serde_json::json;

use crate::connect::{Operator, Server};
use crate::flags::trimmed;
use crate::output::{Output, short};
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
pub(crate) struct Run {
    /// governor, watchdog, sentinel, relay, forge or worker-AGENT
    #[arg(value_parser = part)]
    participant: Part,
    /// The name to act under [default: the participant's]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    /// Where a repository of the policy is on this machine
    #[arg(long, value_name = "NAME=DIR", value_parser = moved)]
    repo: Vec<(String, PathBuf)>,
    /// Run as a child of `up`, which has given out the roles
    #[arg(long, hide = true)]
    supervised: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(crate) struct Appoint {
    /// The name on the bus, such as laptop/worker-coder
    name: String,
    /// What it is to be: governor, watchdog, sentinel, relay, forge or worker-AGENT
    #[arg(long = "as", value_name = "PARTICIPANT", value_parser = part)]
    participant: Part,
    #[command(flatten)]
    operator: Operator,
}

async fn play(part: &Part, client: &Client, place: &Place) -> anyhow::Result<()> {
    match part {
        Part::Forge => match hivebus_forge::run(client, place).await? {},
        Part::Governor => match hivebus_governor::run(client, place).await? {},
        Part::Sentinel => match hivebus_sentinel::run(client, place).await? {},
        Part::Watchdog => match hivebus_watchdog::run(client, place).await? {},
        Part::Relay => match hivebus_relay::run(client, place).await? {},
        _ => bail!("{} does not run by itself", part.name()),
    }
}

impl Run {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        if self.supervised {
            crate::outage::hush();
        }
        let (interrupted, parts_itself) = (crate::commands::interruption()?, Cell::new(false));
        let dropped = async {
            interrupted.await;
            if parts_itself.get() {
                std::future::pending().await
            }
        };
        tokio::select! {
            () = dropped => {}
            played = self.play(out, &parts_itself) => played?,
        }
        Ok(Exit::Success)
    }

    async fn play(self, out: Output, parts_itself: &Cell<bool>) -> anyhow::Result<()> {
        let (home, part) = (Home::from_env()?, &self.participant);
        let client =
            self.server.connect(&self.agent.clone().unwrap_or_else(|| part.name())).await?;
        self.await_roles(&client).await?;
        let place = super::place(&home, &client, self.repo)?;
        let ready = json!({ "status": "running", "participant": part.name(), "agent": client.name(), "pid": std::process::id() });
        out.announce(&ready, false, || format!("{} is running.", client.name()))?;
        let Part::Worker(agent) = part else { return play(part, &client, &place).await };
        // It has agents to halt, and their work to store, before it ends.
        let (bus, stop) = (self.server.address()?.running(), crate::commands::interruption()?);
        parts_itself.set(true);
        Ok(hivebus_worker::run(&client, &place, agent, bus, stop).await?)
    }

    async fn await_roles(&self, client: &Client) -> anyhow::Result<()> {
        let (name, key, part) = (client.name(), client.key(), &self.participant);
        let mut view = Participant::<()>::new().ignoring_guests().view(client, "roles").await?;
        let mut asked = false;
        while !hivebus_supervisor::is_appointed(view.registry(), key, part) {
            let need = format!(
                "{name} (key {}) lacks its role; the operator can run `hivebus appoint {name} --as {}`",
                short(key),
                part.name()
            );
            if self.supervised {
                bail!(need);
            }
            if !std::mem::replace(&mut asked, true) {
                tracing::info!("{need}. Waiting for that.");
            }
            view.changed().await?;
        }
        Ok(())
    }
}

impl Appoint {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (name, part) = (&self.name, self.participant.name());
        let operator = self.operator.connect().await?;
        let key = operator.agent(name).await?.key.with_context(|| format!("{name} has no key"))?;
        operator.trust(name, key).await?;
        hivebus_supervisor::appoint(&operator, key, &self.participant).await?;
        out.show(&json!({ "agent": name, "key": key, "participant": part }), || {
            format!("{name} (key {}) may now act as {part}.", short(key))
        })?;
        Ok(Exit::Success)
    }
}

pub(super) fn part(name: &str) -> anyhow::Result<Part> {
    let worker = name.strip_prefix("worker-").map(|agent| Part::Worker(agent.into()));
    let fixed = hivebus_supervisor::parts(&Default::default());
    let part = fixed.into_iter().chain(worker).find(|part| part.name() == name);
    part.context("choose governor, watchdog, sentinel, relay, forge or worker-AGENT")
}

fn moved(text: &str) -> anyhow::Result<(String, PathBuf)> {
    let (name, dir) = text.split_once('=').context("write NAME=DIR")?;
    Ok((name.into(), std::fs::canonicalize(dir).with_context(|| format!("cannot find {dir}"))?))
}

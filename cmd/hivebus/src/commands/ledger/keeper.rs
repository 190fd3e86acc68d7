//! Starting the ledger's keeper: inside `serve`, or as `ledger serve`.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::{Client, Home, Identity, Pins, Transport};
use hivebus_contracts::ledger::Desk;
use hivebus_contracts::role::LEDGER;
use hivebus_server::{Bus, Layout};
use hivebus_workledger::{Files, Keeper, Ledger, Outside, READS, SENDS, appoint};
use serde_json::json;

use crate::connect::Server;
use crate::flags::{Switch, positive_duration, trimmed};
use crate::output::Output;
use crate::{Exit, Outcome, whoami};

#[derive(Args)]
pub(in crate::commands) struct LedgerFlags {
    /// Leave the ledger out, to run it as `hivebus ledger serve` or not at all
    #[arg(long, switch())]
    no_ledger: bool,
}

/// The ledger that a bus is to keep, if any.
pub(in crate::commands) struct Choice(Option<Option<Outside>>);

#[derive(Args)]
pub(crate) struct Serve {
    /// The keeper's name; needed only for a bus on another machine
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    #[command(flatten)]
    server: Server,
}

impl LedgerFlags {
    /// Reads the variables, so that a mistake in them disturbs no running bus.
    pub(in crate::commands) fn choose(&self) -> anyhow::Result<Choice> {
        (!self.no_ledger).then(outside).transpose().map(Choice)
    }
}

impl Choice {
    /// Joins the bus. The result keeps the ledger while it is awaited, and never ends: the bus
    /// carries on whatever becomes of its ledger.
    pub(in crate::commands) async fn start(self, bus: &Bus) -> impl Future<Output = ()> + use<> {
        let joined = match self.0 {
            Some(outside) => Some(join_within(bus, outside).await),
            None => None,
        };
        async move {
            if let Some(joined) = joined {
                let keeping = async {
                    let (keeper, client) = joined?;
                    anyhow::Ok(keeper.run(&client).await?)
                };
                let Err(error) = keeping.await;
                tracing::warn!("this bus keeps no ledger: {error:#}");
            }
            std::future::pending().await
        }
    }
}

impl Serve {
    pub(super) async fn run(self, out: Output) -> Outcome {
        whoami::refuse_agents()?;
        let interrupted = crate::commands::interruption()?;
        let (address, outside) = (self.server.address()?, outside()?);
        let url = outside.as_ref().and_then(Ledger::url);
        let files = files(&self.server)?;
        let place = url.unwrap_or_else(|| files.ledger().display().to_string());
        let (keeper, client) = match (self.agent, address.layout()) {
            (None, Some(layout)) => {
                join(&layout, outside, address.transport(), Home::from_env()?.pins()).await?
            }
            (name, _) => {
                let name = name.context("the bus is on another machine; add --agent NAME")?;
                let (keeper, client) =
                    (Keeper::new(files, outside)?, self.server.connect(&name).await?);
                check_is_sole_keeper(&client).await?;
                (keeper, client)
            }
        };
        let ready = json!({ "status": "keeping", "agent": client.name(), "ledger": place });
        out.announce(&ready, false, || format!("Keeping the ledger at {place}."))?;
        tokio::select! {
            () = interrupted => Ok(Exit::Success),
            Err(error) = keeper.run(&client) => Err(error.into()),
        }
    }
}

/// Beside the bus's own files, or in the home if those are on another machine.
pub(super) fn files(server: &Server) -> anyhow::Result<Files> {
    Ok(match server.address()?.layout() {
        Some(layout) => Files::beside(layout.database()),
        None => Files::beside(&Home::from_env()?.path().join("remote")),
    })
}

/// The bus's own process knows its operator, and has nothing to take on trust.
async fn join_within(bus: &Bus, outside: Option<Outside>) -> anyhow::Result<(Keeper, Client)> {
    let (pins, charter) = (Pins::default(), bus.charter());
    pins.set(&Pins::operator_of(&charter.bus), charter.operator)?;
    join(&bus.layout(), outside, bus.clone(), pins).await
}

/// Connects with the key beside the database, which the operator key there gives its role.
async fn join(
    layout: &Layout,
    outside: Option<Outside>,
    bus: impl Transport + Clone,
    pins: Pins,
) -> anyhow::Result<(Keeper, Client)> {
    let files = Files::beside(layout.database());
    let keeper = Keeper::new(files.clone(), outside)?;
    let operator = Identity::open(&layout.operator_key()).ok().flatten();
    let client = appoint(bus, files.options(pins)?, operator).await?;
    check_is_sole_keeper(&client).await?;
    Ok((keeper, client))
}

async fn check_is_sole_keeper(client: &Client) -> anyhow::Result<()> {
    let (name, sends, reads) = (client.name(), SENDS.join(" --send "), READS.join("' --read '"));
    let keepers = Desk::keepers(client).await?;
    ensure!(
        keepers.iter().any(|keeper| keeper == name),
        "{name} lacks its role; run `hivebus grant {name} --role {LEDGER} --send {sends} --read '{reads}'`, and start it again"
    );
    let rival = keepers.into_iter().find(|keeper| keeper != name);
    rival.map_or(Ok(()), |rival| {
        anyhow::bail!("{rival} already keeps this bus's ledger; stop it first")
    })
}

fn outside() -> anyhow::Result<Option<Outside>> {
    let variable =
        |name: &str| std::env::var_os(name).map(|text| text.to_string_lossy().into_owned());
    let timeout = variable("WORKLEDGER_TIMEOUT").filter(|text| !text.trim().is_empty());
    let timeout: Option<Duration> =
        timeout.as_deref().map(positive_duration).transpose().context("WORKLEDGER_TIMEOUT")?;
    Ok(Outside::configure(variable, timeout.unwrap_or(Outside::TIMEOUT))?)
}

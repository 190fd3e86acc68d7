//! `join`.

use std::io::IsTerminal;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::{Client, Home, Identity};
use hivebus_protocol::PublicKey;
use hivebus_quic::{Address, Hub, Hubs, Invitation};
use hivebus_server::Layout;
use serde_json::json;

use crate::commands::keys::public_key;
use crate::output::{Output, short};
use crate::{Exit, Outcome, flags, whoami};

#[derive(Args)]
pub(crate) struct Join {
    /// What `hivebus invite` printed; or quic://HOST:PORT, for a bus that was joined before
    /// [default: stdin]
    invitation: Option<String>,
    /// With an address, the base64 key that has replaced that bus's earlier one
    #[arg(long, value_name = "KEY", requires = "invitation", value_parser = public_key)]
    bus_key: Option<PublicKey>,
    /// Say which bus is the default, and change nothing
    #[arg(long, conflicts_with_all = ["invitation", "leave"])]
    show: bool,
    /// Make the local bus the default again; this machine stays enrolled
    #[arg(long, conflicts_with = "invitation")]
    leave: bool,
}

impl Join {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let home = Home::from_env()?;
        let mut hubs = Hubs::of(&home)?;
        if !self.show {
            // Whoever chooses the bus reads all that this machine's agents say.
            whoami::refuse_agents()?;
            let before = hubs.chosen().cloned();
            if !self.leave {
                let hub = self.enter(&home, &hubs).await?;
                hubs = Hubs::update(&home, |hubs| hubs.choose(hub))?;
            } else if before.is_some() {
                hubs = Hubs::update(&home, |hubs| hubs.joined = false)?;
            }
            if hubs.chosen() != before.as_ref() {
                tracing::info!(
                    "agents that are running keep their bus until they are started again"
                );
            }
        }
        if std::env::var_os("HIVEBUS_SERVER").is_some_and(|server| !server.is_empty()) {
            tracing::warn!("HIVEBUS_SERVER is set, and comes before this default");
        }
        show(&hubs, out)
    }

    /// The hub, once it has let this machine in.
    async fn enter(&self, home: &Home, hubs: &Hubs) -> anyhow::Result<Hub> {
        // It is parsed here, since a usage error would print the secret.
        let text = self.invitation.clone().filter(|text| text != "-").map_or_else(pasted, Ok)?;
        if let Some(address) = text.strip_prefix("quic://").and_then(|a| a.parse::<Address>().ok())
        {
            let hub = hubs.at(address).context(
                "an address is not enough the first time; run `hivebus invite` on that machine",
            )?;
            let hub = Hub { bus_key: self.bus_key.unwrap_or(hub.bus_key), ..hub };
            Client::connect(hub.dialer(home)?, hub.identity(home)?).await?;
            return Ok(hub);
        }
        let invitation: Invitation = text.parse()?;
        ensure!(
            self.bus_key.is_none(),
            "--bus-key goes with an address; an invitation has the key"
        );
        let own = Identity::open(&Layout::of(home.database()).bus_key())?;
        ensure!(
            own.is_none_or(|own| own.key().public() != invitation.bus_key),
            "that is this machine's own bus; run the command on the other machine"
        );
        Ok(invitation.accept(home).await?)
    }
}

fn pasted() -> anyhow::Result<String> {
    if !std::io::stdin().is_terminal() {
        return flags::stdin("invitation");
    }
    tracing::info!("paste the line that `hivebus invite` printed, then press Enter");
    Ok(std::io::stdin().lines().next().transpose()?.unwrap_or_default())
}

fn show(hubs: &Hubs, out: Output) -> Outcome {
    let describe = |Hub { address, prefix, bus_key, .. }: &Hub| json!({ "address": address, "prefix": prefix, "bus_key": bus_key });
    let others = &hubs.hubs[usize::from(hubs.chosen().is_some())..];
    let report = json!({
        "status": if hubs.chosen().is_some() { "joined" } else { "local" },
        "bus": hubs.chosen().map(describe),
        "others": others.iter().map(describe).collect::<Vec<_>>(),
    });
    out.show(&report, || {
        let default = hubs.chosen().map_or("Commands, hooks and MCP use the local bus.".into(), |hub| {
            format!(
                "Commands, hooks and MCP use the bus at {}, whose key is {}.\n\
                 Names on this machine start with {}/. `hivebus join --leave` goes back to the local bus.",
                hub.address,
                short(hub.bus_key),
                hub.prefix
            )
        });
        let others = others.iter().map(|Hub { address, prefix, .. }| {
            format!("\nAlso enrolled as {prefix}: hivebus join {address}")
        });
        std::iter::once(default).chain(others).collect()
    })?;
    Ok(Exit::Success)
}

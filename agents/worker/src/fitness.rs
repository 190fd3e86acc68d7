//! Telling the governor whether this worker's agent can work.

use std::time::Duration;

use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::policy::{Gateway, InForce, Policy};
use hivebus_contracts::work::Readiness;
use hivebus_presets::{Cli, find_program};
use hivebus_process::sandbox::Sandbox;
use tokio::sync::watch;

use crate::retry::deliver;
use crate::{Error, Worker};

/// How often an unable worker looks again, so that installing what it lacks is enough.
const RECHECK: Duration = Duration::from_secs(15);

/// Says so at the start, and whenever the answer changes. It returns only if the bus refuses that.
pub(crate) async fn announce(
    worker: &Worker<'_>,
    mut policy: watch::Receiver<Option<InForce>>,
) -> hivebus_client::Error {
    let mut said = None;
    loop {
        let in_force = policy.borrow_and_update().clone();
        // One whose agent was taken out of the policy is about to be stopped, and nothing is wrong.
        let wanted =
            in_force.as_ref().is_some_and(|it| it.policy.agents.contains_key(worker.agent));
        let unable = match in_force {
            Some(InForce { policy, .. }) => {
                check(worker, &policy).await.err().map(|e| e.to_string())
            }
            None => Some("no policy is in force; run `hivebus up`".into()),
        };
        if said.as_ref() != Some(&unable) {
            unable
                .iter()
                .for_each(|reason| tracing::warn!("{} cannot work: {reason}", worker.agent));
            let (client, key) = (worker.client, format!("unable:{}", worker.client.name()));
            // Lists show only the start of the reason, and its remedy comes last.
            let alert = match &unable {
                Some(reason) if wanted => client.envelope(&Alert::new(key, reason)),
                _ => client.envelope(&Clear { key }),
            };
            for envelope in [alert, client.envelope(&Readiness { unable: unable.clone() })] {
                if let Err(error) = deliver(client, envelope).await {
                    return error;
                }
            }
        }
        tokio::select! {
            _ = policy.changed() => {}
            () = tokio::time::sleep(RECHECK), if unable.is_some() => {}
        }
        said = Some(unable);
    }
}

async fn check(
    Worker { place, agent: name, .. }: &Worker<'_>,
    policy: &Policy,
) -> Result<(), Error> {
    let agent = policy.agents.get(*name).ok_or_else(|| Error::unknown("agent", name))?;
    if let Some(cli) = &agent.cli {
        let cli = cli.parse::<Cli>().map_err(|unknown| Error::Unable(unknown.to_string()))?;
        let missing = || format!("`{}` is not on PATH; install {}", cli.program(), cli.title());
        find_program(cli.program()).ok_or_else(|| Error::Unable(missing()))?;
    }
    agent.gateway.as_ref().map(gateway_key).transpose()?;
    Ok(Sandbox::probe(&place.program, policy.sandbox, &place.state.join("probe")).await?)
}

pub(crate) fn gateway_key(Gateway { key_env, .. }: &Gateway) -> Result<String, Error> {
    std::env::var(key_env).ok().filter(|key| !key.trim().is_empty()).ok_or_else(|| {
        Error::Unable(format!("set {key_env} to the gateway's key, and start the worker again"))
    })
}

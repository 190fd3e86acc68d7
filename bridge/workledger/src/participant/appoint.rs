//! Giving the keeper its name and its role, with no manual step.

use hivebus_client::{Client, Error, Identity, Options, Transport};
use hivebus_contracts::role::LEDGER;
use hivebus_protocol::Code;
use hivebus_protocol::control::Grant;
use hivebus_protocol::frame::Agent;

use super::{READS, SENDS};

/// Connects as the keeper. With the `operator` key, it also does what the operator would:
///
/// - It gives the key its role, but only once, so that a revocation stands.
/// - It takes the name from an earlier keeper whose key is gone, as after a restore elsewhere.
pub async fn appoint(
    bus: impl Transport + Clone,
    keeper: Options,
    operator: Option<Identity>,
) -> Result<Client, Error> {
    let connected = Client::connect(bus.clone(), keeper.clone()).await;
    let Some(operator) = operator else { return connected };
    let name = keeper.identity.name();
    let client = match connected {
        Ok(client) if is_keeper(&client.agent(name).await?) => return Ok(client),
        Err(taken) if taken.code() == Some(Code::NotOwner) => {
            let operator = Client::connect(bus.clone(), operator.clone()).await?;
            let earlier = operator.agent(name).await?;
            let key =
                earlier.key.filter(|_| is_keeper(&earlier) && !earlier.online).ok_or(taken)?;
            operator.release(name).await?;
            operator.revoke(key, Some(LEDGER)).await?;
            Client::connect(bus.clone(), keeper).await?
        }
        connected => connected?,
    };
    let operator = Client::connect(bus, operator).await?;
    let id = format!("appoint-{LEDGER}-{:.16}", client.key().fingerprint());
    if operator.status(&id).await.is_err_and(|error| error.code() == Some(Code::NotFound)) {
        let (send, read) = (SENDS.map(String::from).into(), READS.map(String::from).into());
        let grant =
            Grant { bus: operator.bus(), key: client.key(), role: LEDGER.into(), send, read };
        operator.send(operator.envelope(&grant).with_id(id)).await?;
    }
    Ok(client)
}

fn is_keeper(agent: &Agent) -> bool {
    agent.roles.iter().any(|role| role == LEDGER)
}

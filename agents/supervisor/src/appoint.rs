//! The operator's part: giving each participant its grants, and signing the policy.

use hivebus_client::{Client, Home, Transport};
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::policy::{InForce, Policy, SetPolicy};
use hivebus_contracts::role::{Duty, Part};
use hivebus_protocol::control::Grant;
use hivebus_protocol::{Code, PublicKey, Registry};

use crate::{Error, Trusted};

/// The processes that a policy calls for.
pub fn parts(policy: &Policy) -> Vec<Part> {
    let fixed = [Part::Governor, Part::Watchdog, Part::Sentinel, Part::Relay, Part::Forge];
    fixed.into_iter().chain(policy.agents.keys().cloned().map(Part::Worker)).collect()
}

/// Puts the settings in force, with a key in `home` and grants for each part but those in `except`.
///
/// What is in force already is not signed again, and a role that was revoked stays so.
pub async fn apply(
    operator: &Client,
    trusted: &Trusted,
    (home, bus): (&Home, impl Transport + Clone),
    except: &[Part],
) -> Result<InForce, Error> {
    let settings = trusted.settings();
    let mut view = Fleet::view(operator).await?;
    let local = parts(settings.policy()).into_iter().chain([Part::Supervisor]);
    for part in local.filter(|part| !except.contains(part)) {
        let key = match Client::connect(bus.clone(), home.options(&part.name())?).await {
            Err(e) if e.code() == Some(Code::NotOwner) => {
                return Err(Error::NameTaken(part.name()));
            }
            Err(error) if error.code() == Some(Code::Revoked) => continue,
            claimed => claimed?.key(),
        };
        for duty in part.duties() {
            let (grant, id) = (grant(operator, key, &duty), first_grant(key, &duty));
            match view.registry().grants(key).find(|held| held.role == duty.role) {
                Some(held) if (&held.send, &held.read) == (&grant.send, &grant.read) => {}
                Some(_) => _ = operator.publish(&grant).await?,
                None if operator.status(&id).await.is_ok() => {}
                None => _ = operator.send(operator.envelope(&grant).with_id(id)).await?,
            }
        }
    }
    let order = SetPolicy::new(settings.policy(), settings.file().display().to_string());
    let is_it =
        |in_force: &&InForce| (in_force.hash, &in_force.source) == (order.hash, &order.source);
    if view.state().policy().filter(is_it).is_none() {
        operator.publish(&order).await?;
        view.catch_up().await?;
    }
    let overtaken =
        || Error::file(settings.file(), "another policy was signed meanwhile; try again");
    view.state().policy().filter(is_it).cloned().ok_or_else(overtaken)
}

/// Gives `key` the grants of `part`, also if they were revoked before.
pub async fn appoint(operator: &Client, key: PublicKey, part: &Part) -> Result<(), Error> {
    for duty in part.duties() {
        operator.publish(&grant(operator, key, &duty)).await?;
    }
    Ok(())
}

/// Whether `key` holds the roles of `part`.
pub fn is_appointed(registry: &Registry, key: PublicKey, part: &Part) -> bool {
    part.duties().iter().all(|duty| registry.holds(key, &duty.role))
}

fn grant(operator: &Client, key: PublicKey, duty: &Duty) -> Grant {
    let list = |patterns: &[&str]| patterns.iter().map(ToString::to_string).collect();
    let (send, read) = (list(duty.send), list(duty.read));
    Grant { bus: operator.bus(), key, role: duty.role.clone(), send, read }
}

fn first_grant(key: PublicKey, duty: &Duty) -> String {
    format!("appoint-{}-{:.16}", duty.role, key.fingerprint())
}

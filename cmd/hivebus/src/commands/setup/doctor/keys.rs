//! Whether this home's keys and pins can be read, and agree with the bus.

use std::path::Path;

use hivebus_client::{Error, Home, Identity};
use hivebus_protocol::PublicKey;
use hivebus_protocol::frame::{Agent, Greeting};
use hivebus_protocol::name::OPERATOR;
use hivebus_server::Layout;

use super::bus::Visit;
use super::finding::{Check, Finding, count};

const UNREADABLE: &str = "see that it is a file that you can read";

pub(super) fn check_keys(
    home: &Home,
    me: &str,
    local_bus: Option<(Layout, Greeting)>,
    visit: Option<&Visit>,
) -> Vec<Finding> {
    let agent = |name: &str| visit?.agents.get(name).filter(|agent| !agent.keyless);
    let files = home.key_files().unwrap_or_default();
    let mut faults = Vec::new();
    for path in &files {
        match Identity::open(path) {
            Ok(Some(own)) => faults.extend(agent(own.name()).and_then(|a| disowned(&own, a, path))),
            Ok(None) => {}
            Err(error) => faults.push(Check::Keys.error(error, UNREADABLE)),
        }
    }
    if agent(me).is_some() && !home.key_file(me).exists() {
        faults.push(Check::Keys.fault(
            format!("the bus knows {me}, but its key is not in this home"),
            format!("restore {}, or run `hivebus key release {me}`", home.key_file(me).display()),
        ));
    }
    if let Some((layout, Greeting { charter, .. })) = local_bus {
        let fix = "restore it, or run `hivebus stop` and `hivebus operator reset`";
        faults.extend(mismatch(&layout.operator_key(), charter.operator, fix));
        if let Ok(Some(operator)) = Identity::open(&layout.operator_key())
            && crate::whoami::agent_mark().is_none()
            && let Err(why) = operator.key().try_sign_bytes(crate::commands::custody::TRIAL)
        {
            let fix = "load it, or run `hivebus operator to-disk`";
            faults.push(Check::Keys.fault(format!("the operator cannot sign: {why}"), fix));
        }
        let fix = "restore it, or delete it and end the bus with SIGTERM";
        faults.extend(mismatch(&layout.bus_key(), charter.bus_key, fix));
    }
    Check::Keys.faults_or(faults, well(files.len(), "key", visit))
}

pub(super) async fn check_pins(home: &Home, visit: Option<&Visit>) -> Vec<Finding> {
    let pins = match home.pins().list() {
        Ok(pins) => pins,
        Err(error) => return vec![Check::Pins.fault(error.to_string(), "correct the file")],
    };
    let mut faults = Vec::new();
    for pin in &pins {
        if let Some(visit) = visit
            && let Err(error) = follow(visit, &pin.name, pin.key).await
        {
            faults.push(Check::Pins.error(error, "run this again"));
        }
    }
    Check::Pins.faults_or(faults, well(pins.len(), "pin", visit))
}

/// Whether the key that the bus has for a pin's name is the pinned one, or its signed successor.
async fn follow(visit: &Visit, pin_name: &str, pinned: PublicKey) -> Result<(), Error> {
    let Visit { client, pins, agents } = visit;
    let (name, offered) = match pin_name == client.pin_name(OPERATOR) {
        true => (OPERATOR, Some(client.greeting().charter.operator)),
        false => (pin_name, agents.get(pin_name).and_then(|agent| agent.key)),
    };
    let Some(offered) = offered.filter(|offered| *offered != pinned) else { return Ok(()) };
    pins.set(pin_name, pinned)?;
    client.trust(name, offered).await.map(drop)
}

/// The fault, if the bus would not let `own` act under its name.
fn disowned(own: &Identity, agent: &Agent, path: &Path) -> Option<Finding> {
    let (name, path) = (own.name(), path.display());
    if !own.keys().any(|key| Some(key.public()) == agent.key) {
        return Some(Check::Keys.fault(
            format!("the bus has another key for {name} than the one in {path}"),
            format!("restore that file, or run `hivebus key release {name}`"),
        ));
    }
    agent.revoked.then(|| {
        Check::Keys.fault(
            format!("the operator revoked the key of {name}"),
            format!("delete {path}; to use the name again, run `hivebus key release {name}`"),
        )
    })
}

/// A file that is missing is no fault: the operator may keep a key elsewhere.
fn mismatch(path: &Path, expected: PublicKey, fix: &str) -> Option<Finding> {
    let problem = match Identity::open(path).transpose()? {
        Ok(stored) if stored.keys().any(|key| key.public() == expected) => return None,
        Ok(_) => "is not the key that this bus has",
        Err(_) => "cannot be read as a key",
    };
    Some(Check::Keys.fault(format!("{} {problem}", path.display()), fix))
}

fn well(number: usize, noun: &str, visit: Option<&Visit>) -> String {
    let how = match (number, visit) {
        (0, _) => "yet",
        (_, Some(_)) => "read, and none at odds with the bus",
        (_, None) => "read, but not compared with the bus",
    };
    format!("{} {how}", count(number, noun))
}

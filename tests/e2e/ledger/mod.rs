//! The work ledger: its commands, its keeper, and promotions that happen exactly once.

mod case;
mod commands;
mod crashes;
mod gate;
mod keeper;
mod outside;
mod over_http;
mod promoting;
mod stand_in;
mod transfer;

use serde_json::Value;

use crate::world::World;

/// Lets `name` change the ledger.
fn allow(world: &World, name: &str) {
    world.ok(&format!("ledger list --agent {name}"));
    world.ok(&format!("grant {name} --role worker --send ledger.change"));
}

/// One field of each item in a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

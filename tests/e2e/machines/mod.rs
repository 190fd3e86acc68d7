//! `invite`, `join` and the QUIC door. Each world is a machine, and they meet on loopback.

mod cards;
mod door;
mod joining;
mod network;
mod relay;

use serde_json::Value;

use crate::world::World;

/// Has `hub` invite `prefix`, opening its door if need be.
fn invite(hub: &World, prefix: &str, flags: &str) -> Value {
    hub.ok(&format!("invite {prefix} --quic 127.0.0.1:0 {flags}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A new machine that has accepted `invitation`.
fn accepting(invitation: &Value) -> World {
    let machine = World::new();
    machine.pipe("join", invitation.to_string()).success();
    machine
}

/// A hub whose bus was started on demand, and the machine `lab` that has joined it.
fn linked() -> (World, World) {
    let hub = World::new();
    let lab = accepting(&invite(&hub, "lab", ""));
    (hub, lab)
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// What `who` on `world` says of `name`.
fn agent(world: &World, name: &str) -> Value {
    let agents = world.ok("who")["agents"].take();
    agents
        .as_array()
        .unwrap()
        .iter()
        .find(|agent| agent["name"] == name)
        .cloned()
        .unwrap_or_default()
}

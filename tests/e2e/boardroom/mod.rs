//! Mail, rooms, grants, the log and its audit.

mod audit;
#[cfg(target_os = "linux")]
mod load;
mod log;
mod mail;
mod operator;
mod readers;
mod recovery;
mod rooms;
mod text;

use serde_json::Value;

use crate::world::{Ran, World};

/// A world whose bus knows these names.
fn world_of(names: &[&str]) -> World {
    let world = World::new();
    for name in names {
        world.ok(&format!("inbox --agent {name}"));
    }
    world
}

/// Runs `say` with these arguments, and returns the message's id.
#[track_caller]
fn say(world: &World, arguments: &str) -> String {
    world.ok(&format!("say {arguments}"))["message_id"].as_str().unwrap().into()
}

fn messages(batch: &Value) -> Vec<Value> {
    batch["messages"].as_array().unwrap().iter().map(|item| item["message"].clone()).collect()
}

pub fn bodies(batch: &Value) -> Vec<String> {
    messages(batch).iter().map(|message| message["body"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn unread(world: &World, name: &str) -> Vec<String> {
    bodies(&world.ok(&format!("inbox --agent {name}")))
}

#[track_caller]
pub fn rows(ran: Ran) -> Vec<Value> {
    ran.success().stdout.lines().map(parsed).collect()
}

fn parsed(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

/// What was said in the entries that `log` shows with these arguments.
#[track_caller]
pub fn logged(world: &World, arguments: &str) -> Vec<String> {
    let rows = rows(world.run(&format!("log {arguments}")));
    rows.iter().filter_map(|row| row["text"].as_str().map(Into::into)).collect()
}

pub fn key_of(world: &World, name: &str) -> String {
    world.home().identity(name).unwrap().key().public().to_string()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(crate::world::PATIENCE, future).await.unwrap() })
}

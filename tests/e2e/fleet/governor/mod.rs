//! The governor and the watchdog: first under virtual time, and then as real processes.

mod commands;
mod crashes;
mod histories;
mod orders;
mod rules;
mod sharing;
mod sim;
mod stand_ins;
mod watching;

use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_protocol::Payload;
use serde_json::Value;

use super::rig::Rig;
use crate::world::eventually;

/// These tests propose nothing, and start sooner without the parts that would judge it.
const CORE: &str = "--except sentinel --except relay --except forge";

/// The settings of a fleet with no sandbox and the repository `app`.
fn settings(rest: &str) -> String {
    format!("sandbox = 'none'\nrepos.app.path = 'app'\n{rest}")
}

fn up(rest: &str) -> Rig {
    let mut rig = Rig::new(&settings(rest));
    rig.start(CORE);
    rig
}

/// Adds a task, and returns its id.
#[track_caller]
fn add(rig: &Rig, arguments: &str) -> String {
    rig.ok(&format!("task add {arguments}"))["id"].as_str().unwrap().into()
}

/// Waits until `task show` gives `value` at this JSON pointer.
#[track_caller]
fn await_task(rig: &Rig, id: &str, pointer: &str, value: impl Into<Value>) -> Value {
    await_json(rig, &format!("task show {id}"), pointer, value)
}

#[track_caller]
fn await_json(rig: &Rig, line: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    eventually(&format!("`{line}` has {value} at {pointer}"), || {
        Some(rig.ok(line)).filter(|shown| shown.pointer(pointer) == Some(&value))
    })
}

fn operate(rig: &Rig, act: impl AsyncFnOnce(&Client)) {
    crate::boardroom::block_on(async {
        let key = Identity::open(&rig.path(".hivebus/bus.operator.key")).unwrap().unwrap();
        act(&Client::connect(UnixSocket(rig.home().socket()), key).await.unwrap()).await;
    });
}

/// The operator holds every role, and so can stand in for the relay and the forge.
fn sign(rig: &Rig, thread: &str, payload: &impl Payload) {
    operate(rig, async |me| _ = me.send(me.envelope(payload).in_thread(thread)).await.unwrap());
}

/// What a person sees.
#[track_caller]
fn text(rig: &Rig, line: &str) -> String {
    rig.run(&format!("--format text {line}")).success().stdout
}

/// The lines of a file that stand-ins append to.
fn lines(rig: &Rig, file: &str) -> Vec<String> {
    std::fs::read_to_string(rig.path(file)).unwrap_or_default().lines().map(Into::into).collect()
}

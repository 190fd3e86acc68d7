//! What the asking tests share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_client::{Asked, Client, Response};
use rustix::process::Pid;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::world::{Ran, Running, World};

/// Only an agent that will never answer makes a question wait this long.
pub const ASK: &str = "ask --timeout 50s";

/// A world in which `me/app` answers for the repository `app`.
pub fn answering() -> (World, Running) {
    answering_with("")
}

pub fn answering_with(flags: &str) -> (World, Running) {
    let world = World::new();
    world.repo("app");
    let answerer = world.start(&format!("answer --agent me/app --repo app {flags}"));
    (world, answerer)
}

/// Asks `me/app` for its status, unless `flags` give another type.
pub fn ask(world: &World, flags: &str) -> Ran {
    world.run(&format!("{ASK} --to me/app --type repo_status {flags}"))
}

/// The card in a verified answer.
#[track_caller]
pub fn card(ran: Ran) -> Value {
    let report = ran.success().json();
    assert_eq!(report["response_status"], "answered", "{report:#}");
    report["answer"]["payload"].clone()
}

/// Why an answer was not believed. The report must not pass the answer on.
#[track_caller]
pub fn failure(ran: Ran) -> Value {
    let report = ran.exits(3).json();
    assert_eq!(report["response_status"], "unverified");
    assert_eq!((&report["answers"], &report["answer"]["payload"]), (&0.into(), &Value::Null));
    report["verification_failure"].clone()
}

/// The class of a signed refusal.
#[track_caller]
pub fn refusal(ran: Ran) -> Value {
    let report = ran.success().json();
    assert_eq!(report["response_status"], "refused", "{report:#}");
    assert_eq!(report["answers"], 0);
    assert_eq!(report["answer"]["security"]["signed"], true);
    report["answer"]["payload"]["unsupported_query_class"].clone()
}

/// Library clients on a world's running bus, for what the command would never send.
pub struct Library(pub Runtime);

impl Library {
    pub fn new() -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Self(runtime.worker_threads(1).enable_all().build().unwrap())
    }

    pub fn connect(&self, world: &World, name: &str) -> Client {
        self.0.block_on(world.home().connect(name)).unwrap()
    }

    /// Answers under `name` in the background.
    pub fn answer(&self, world: &World, name: &str, respond: fn(Asked) -> Response) {
        let client = self.connect(world, name);
        let respond = move |asked| std::future::ready(respond(asked));
        self.0.spawn(async move { client.answer(Duration::from_secs(60), respond).await });
    }
}

/// The process that last held the home's database.
pub fn bus_pid(world: &World) -> Pid {
    let pid = std::fs::read_to_string(world.path(".hivebus/bus.db-lock")).unwrap();
    Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
}

/// Every file below `dir`, with its content.
pub fn files(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut found = Vec::new();
    for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else if let Ok(content) = std::fs::read(&path) {
            found.push((path, content));
        }
    }
    found.sort();
    found
}

/// Whether `text` is anywhere in the home: its database, write-ahead log, keys or pins.
pub fn is_stored(world: &World, text: &str) -> bool {
    let stored = files(world.home().path());
    stored.iter().any(|(_, content)| String::from_utf8_lossy(content).contains(text))
}

//! The limits of `docs/limits.md`, just under and well over, with client and bus short of memory.
//!
//! Each command has the harness's deadline. The figures are written out, as the page has them.

mod commands;
mod doors;
mod inputs;

use std::fs::File;
use std::ops::Deref;
use std::process::Command;

use crate::fleet::rig::Rig;
use crate::http::listening;
use crate::stored::filled;
use crate::world::{Ran, Running, World};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The writable memory that a process may map, its threads' stacks included.
const MEMORY: usize = 192 * MIB;

/// A filled home whose bus has every door open.
struct Capped {
    bus: Running,
    url: String,
    rig: Rig,
}

impl Capped {
    fn new() -> Self {
        let rig = filled();
        let serve = &mut capped(&rig, "serve --listen 127.0.0.1:0 --quic 127.0.0.1:0", MEMORY);
        let (bus, url) = listening(Running::start(serve));
        // A name's first use is an entry, which no test should count.
        rig.ok("inbox");
        Self { bus, url, rig }
    }

    /// Runs `line` with the file `stdin` as its standard input.
    fn feed(&self, line: &str, stdin: &str, memory: usize) -> Ran {
        let stdin = File::open(self.path(stdin)).unwrap();
        Running::start(capped(self, line, memory).stdin(stdin)).finish()
    }

    /// How many entries the log has.
    fn entries(&self) -> u64 {
        self.ok("audit checkpoint")["seq"].as_u64().unwrap()
    }

    /// Checks that `attempt` stores nothing, and that the bus outlives it.
    #[track_caller]
    fn stores_nothing(&self, attempt: impl FnOnce()) {
        let before = self.entries();
        attempt();
        assert!(!crate::fleet::rig::is_gone(self.bus.pid()), "the bus died");
        assert_eq!(self.entries(), before, "something was stored");
    }
}

impl Deref for Capped {
    type Target = World;

    fn deref(&self) -> &World {
        &self.rig
    }
}

fn capped(world: &World, line: &str, memory: usize) -> Command {
    let (kib, program) = (memory / KIB, env!("CARGO_BIN_EXE_hivebus"));
    let script = format!(r#"-c 'ulimit -d {kib} && exec "$0" "$@"' '{program}' {line}"#);
    let mut command = world.program("sh", &script);
    // Otherwise the stacks and arenas of threads would make the cap depend on the number of cores.
    command.env("MALLOC_ARENA_MAX", "2").env("TOKIO_WORKER_THREADS", "2");
    command
}

fn letters(count: usize) -> String {
    "x".repeat(count)
}

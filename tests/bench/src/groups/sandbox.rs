//! What the sandbox adds to the start of a command: its folder, bubblewrap, the forwarder and the proxy.

use std::time::Instant;

use anyhow::{Result, ensure};
use hivebus_contracts::policy;
use hivebus_process::sandbox::Sandbox;

use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{alternate, runtime};
use crate::{Bench, process};

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (runtime, private, work) = (runtime()?, bench.dir("private")?, bench.dir("work")?);
    let confined = |sample: usize| {
        let (start, private) = (Instant::now(), private.join(sample.to_string()));
        let sandbox = Sandbox::new(&bench.hivebus, policy::Sandbox::Bubblewrap, private, &work);
        let parent = runtime.block_on(sandbox.run(["/bin/sh", "-c", SCRIPT]))?;
        ensure!(parent == b"1\n", "the command saw other processes");
        Ok(start.elapsed())
    };
    let bare = |_| Ok(process::run(bench.tool("sh")?.args(["-c", SCRIPT]))?.time);
    let [confined, bare] = alternate(bench.size(200, 10), confined, bare)?;
    let added = Figure(confined.median() - bare.median(), Unit::Seconds);
    Ok(vec![Row::alone("what the sandbox adds to a command", added, Goal::AtMost(0.03))])
}

const SCRIPT: &str = "echo $PPID";

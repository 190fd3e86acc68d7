//! The hardware and versions that a table was measured with.

use std::fs;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::groups::say;
use crate::process::{command, field, run};

/// A Markdown list. It fails if the scratch folder is in memory, where fsync costs nothing.
pub(crate) fn describe(bench: &Bench) -> Result<String> {
    let disk = run(bench.tool("df")?.args(["--output=fstype", "."]))?.text;
    let disk = disk.lines().last().unwrap_or_default();
    ensure!(!["tmpfs", "ramfs"].contains(&disk), "--scratch is on {disk}; choose a real disk");

    let cores = std::thread::available_parallelism()?;
    let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let memory_kb: f64 = field("/proc/meminfo", "MemTotal")?.trim_end_matches(" kB").parse()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    let mut text = format!(
        "- {cores} cores of {model}, {:.1} GiB, Linux {}, {disk}; load {} at the start\n",
        memory_kb / f64::from(1 << 20),
        kernel.trim(),
        load.split(' ').next().unwrap_or_default(),
    );

    let ours = Ok(command(&bench.hivebus, bench.scratch.path()));
    let peers = ["git", "redis-server", "nats-server"].map(|name| bench.tool(name));
    for program in [ours].into_iter().chain(peers).chain([say::hcom(bench)]) {
        // A peer that is missing fails only the groups that need it.
        let Ok(mut program) = program else { continue };
        let version = run(program.arg("--version"))?.text;
        text += &format!("- {}\n", version.lines().next().unwrap_or_default());
    }
    Ok(text)
}

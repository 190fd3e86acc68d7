//! A process and its descendants, as `/proc` shows them. Where there is none, they seem gone.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

struct Process {
    id: u32,
    parent: u32,
    /// Its own processor time, and that of the children that it has reaped.
    ticks: u64,
}

/// The processor time that the descendants of `root` have used, and `root` itself.
pub(super) fn cpu(root: u32) -> Duration {
    Duration::from_millis(family(root).iter().map(|it| it.ticks).sum::<u64>() * TICK_MILLIS)
}

/// Kills the descendants of `root`, and says whether there were any.
pub(super) fn kill_below(root: u32) -> bool {
    let below = family(root).into_iter().filter(|process| process.id != root);
    let ids = below.filter_map(|process| Pid::from_raw(process.id.try_into().ok()?));
    ids.filter(|id| kill_process(*id, Signal::KILL).is_ok()).count() > 0
}

fn family(root: u32) -> Vec<Process> {
    let mut children = HashMap::<u32, Vec<Process>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)) {
        children.entry(process.parent).or_default().push(process);
    }
    let (mut family, mut next) = (Vec::from_iter(read(root)), 0);
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(&parent.id).unwrap_or_default());
        next += 1;
    }
    family
}

fn read(id: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name before the last parenthesis is the process's own choice.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let ticks = fields.get(11..15)?.iter().filter_map(|field| field.parse::<u64>().ok()).sum();
    Some(Process { id, parent: fields.get(1)?.parse().ok()?, ticks })
}

/// Linux reports times in hundredths of a second, whatever its own clock does.
const TICK_MILLIS: u64 = 10;

//! What a bus and its answerers use while nobody asks.

use std::time::Duration;

use anyhow::Result;

use super::fleet::Fleet;
use crate::Bench;
use crate::process::{Process, busy_time, settle};
use crate::table::{Figure, Goal, Row, Unit};

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let mut fleet = Fleet::start(bench, bench.size(1000, 300))?;
    fleet.ask_all()?;
    // Longer than the question lives, because the bus wakes once at its deadline.
    settle(&fleet.processes, Duration::from_secs(6))?;
    // A write to a page that is still dirty would not be counted.
    bench.flush()?;

    let window = Duration::from_secs(bench.size(60, 2) as u64);
    let written = || fleet.processes.iter().map(Process::written_bytes).sum::<Result<f64>>();
    let before = written()?;
    let percent = 100.0 * busy_time(&fleet.processes, window)?.div_duration_f64(window);
    let bytes = written()? - before;

    // A dead process would be idle too.
    fleet.processes.iter_mut().try_for_each(Process::check_alive)?;
    fleet.ask_all()?;
    let work = format!("bus and {} answerers, idle for {window:?}", fleet.worktrees.len());
    Ok(vec![
        Row::alone(format!("{work}: CPU"), Figure(percent, Unit::PercentOfCore), Goal::AtMost(0.1)),
        Row::alone(format!("{work}: disk writes"), Figure(bytes, Unit::Bytes), Goal::AtMost(0.0)),
    ])
}

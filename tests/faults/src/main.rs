//! Runs a hivebus binary under load and faults, and checks what it promised.
//!
//! `stage` holds the processes, the clock and the disk. `load` drives every door, and writes what
//! each client was told into the `journal`, while `faults` breaks things. `check` then compares the
//! journal with the exported logs and the git history.

mod check;
mod door;
mod faults;
mod figures;
mod journal;
mod load;
mod record;
mod signing;
mod stage;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;

use crate::figures::Figures;
use crate::journal::Event;
use crate::stage::Stage;

/// Runs hivebus under faults. Start it with tests/faults/run, which makes its namespaces.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Flags {
    /// The program to test, in a file called hivebus
    binary: PathBuf,
    /// An empty folder
    #[arg(long)]
    scratch: PathBuf,
    /// Chooses the faults, their order and the load
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How often to kill -9, rounded up to whole rounds of 50
    #[arg(long, default_value_t = 1000)]
    kills: usize,
}

fn main() -> Result<ExitCode> {
    let Flags { binary, scratch, seed, kills } = Flags::parse();
    let (stage, began) = (Stage::new(binary, scratch)?, Instant::now());
    let mut random = fastrand::Rng::with_seed(seed);
    thread::scope(|scope| {
        let ran = (|| {
            let setting = stage::set_up(&stage, scope)?;
            load::start(&stage, scope, &setting, &mut random)?;
            faults::inject(&stage, scope, kills, &mut random)?;
            load::finish(&stage)
        })();
        if let Err(error) = ran {
            eprintln!("The run ends early: {error:#}");
            stage.journal.note(Event::Stuck(format!("{error:#}")));
        }
        stage.shut_down();
    });

    let took = began.elapsed();
    let record = record::gather(&stage)?;
    let verdict = check::check(&record);
    let figures = Figures::of(seed, took, &record, &verdict);
    println!("{figures}");
    let complaints: Vec<_> = verdict.examples().chain(figures.gaps()).collect();
    complaints.iter().for_each(|complaint| eprintln!("{complaint}"));
    Ok(if complaints.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

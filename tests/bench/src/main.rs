//! Measures a hivebus binary beside git, hcom, Redis and NATS. Start it with `tests/bench/run`.
//!
//! Both sides of a row take turns within one run, and every sample's result is checked.
//! To add a group, write a file in `groups` and list it in [`Group`].

#[path = "../../e2e/dashboard/browser.rs"]
mod browser;
mod bus;
mod groups;
mod load;
mod machine;
mod process;
mod repo;
mod table;
mod timing;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use tempfile::TempDir;

use crate::groups::Group;

/// Measures a hivebus binary beside its peers, and prints a Markdown table.
#[derive(Parser)]
struct Args {
    /// The hivebus binary
    hivebus: PathBuf,
    /// The groups to run [default: all]
    groups: Vec<Group>,
    /// Use small sizes and few samples, only to see that everything runs
    #[arg(long)]
    quick: bool,
    /// A folder on a real disk for scratch data
    #[arg(long, value_name = "DIR")]
    scratch: PathBuf,
    /// A folder on the same disk in which the large log is kept between runs
    #[arg(long, value_name = "DIR")]
    cache: PathBuf,
}

/// What a group works with. Its scratch folder goes when it is dropped.
struct Bench {
    hivebus: PathBuf,
    cache: PathBuf,
    quick: bool,
    scratch: TempDir,
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let chosen = if args.groups.is_empty() { Group::value_variants() } else { &args.groups };
    let machine = machine::describe(&Bench::new(&args)?)?;
    let (mut rows, mut exit) = (Vec::new(), ExitCode::SUCCESS);
    let mut failures = String::new();
    for group in chosen {
        let (bench, start) = (Bench::new(&args)?, Instant::now());
        match group.run(&bench) {
            Ok(measured) => rows.extend(measured),
            Err(error) => {
                failures += &format!("\n**{group:?} failed:** {error:#}\n");
                exit = ExitCode::FAILURE;
            }
        }
        eprintln!("{group:?} took {:.0?}", start.elapsed());
    }
    if args.quick {
        println!("**Quick run: small sizes and few samples. These figures mean nothing.**\n");
    }
    print!("{}\n{machine}{failures}", table::render(&rows));
    Ok(exit)
}

impl Bench {
    fn new(args: &Args) -> Result<Self> {
        let real = |path: &Path| path.canonicalize().context(path.display().to_string());
        Ok(Self {
            hivebus: real(&args.hivebus)?,
            cache: real(&args.cache)?,
            quick: args.quick,
            // No prefix, because a socket's path must be short.
            scratch: TempDir::with_prefix_in("", real(&args.scratch)?)?,
        })
    }

    /// A size or count: `full`, or `quick` in a quick run.
    fn size(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }

    /// A scratch folder, made if need be.
    fn dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.scratch.path().join(name);
        fs::create_dir_all(&dir)?;
        Ok(dir)
    }

    /// An installed program, run with the scratch folder as its home.
    fn tool(&self, name: &str) -> Result<Command> {
        Ok(process::command(&process::find(name)?, self.scratch.path()))
    }

    /// Writes out what setting up left in memory, which would otherwise slow the first fsyncs.
    fn flush(&self) -> Result<()> {
        process::run(self.tool("sync")?.args(["--file-system", "."])).map(drop)
    }
}

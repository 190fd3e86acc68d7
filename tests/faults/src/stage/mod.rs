//! Where the run takes place: four machines' homes, their processes, and what can be broken.

mod clock;
mod disk;
mod process;
mod relay;
mod servers;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};

use self::clock::Clock;
use self::disk::Disk;
pub(crate) use self::process::{Process, json_of, output_of, participant_of};
pub(crate) use self::relay::{Cuts, Direction};
pub(crate) use self::servers::{Setting, set_up};
use crate::door::{Door, Site};
use crate::journal::Journal;

/// How long the product may take to come back. It is far more than a loaded machine needs.
const PATIENCE: Duration = Duration::from_secs(120);

/// A wait as long as this is worth a line.
const NOTICE: Duration = Duration::from_secs(10);

/// How often a condition is looked at.
const GLANCE: Duration = Duration::from_millis(10);

/// Everything that the load and the faults share.
pub(crate) struct Stage {
    binary: PathBuf,
    pub(crate) scratch: PathBuf,
    pub(crate) journal: Journal,
    pub(crate) clock: Clock,
    pub(crate) disk: Disk,
    pub(crate) cuts: BTreeMap<Door, Arc<Cuts>>,
    /// The reader whose output nobody takes for now.
    pub(crate) ignored: Mutex<Option<String>>,
    processes: process::Table,
    draining: AtomicBool,
    storming: AtomicBool,
}

impl Stage {
    pub(crate) fn new(binary: PathBuf, scratch: PathBuf) -> Result<Self> {
        let parent = rustix::process::getppid().map(|pid| pid.as_raw_nonzero().get());
        let interfaces = fs::read_to_string("/proc/net/route")?.lines().skip(1).count();
        ensure!(
            parent == Some(1) && interfaces == 0,
            "this needs namespaces of its own; start it with tests/faults/run"
        );
        fs::create_dir(scratch.join("errors"))?;
        Ok(Self {
            binary,
            journal: Journal::default(),
            clock: Clock::new(&scratch)?,
            disk: Disk::mount(scratch.join("hub"))?,
            cuts: Door::ALL.into_iter().map(|door| (door, Arc::default())).collect(),
            ignored: Mutex::default(),
            processes: process::Table::default(),
            draining: AtomicBool::default(),
            storming: AtomicBool::default(),
            scratch,
        })
    }

    /// A program that sees nothing of the user's.
    pub(crate) fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let folder = self.binary.parent().unwrap_or(&self.scratch).display();
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.scratch).current_dir(&self.scratch);
        command.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap_or_default()));
        command
    }

    /// hivebus on `machine`, with the words of `line`. The sites share the false clock, since a
    /// link drops questions between clocks that differ. The other machines keep the true one.
    pub(crate) fn hivebus(&self, machine: &str, line: &str) -> Command {
        let mut command = self.tool(&self.binary);
        command.args(line.split_whitespace()).env("HIVEBUS_HOME", self.home(machine));
        if Site::BOTH.iter().any(|site| site.name() == machine) {
            self.clock.impose_on(&mut command);
        }
        command
    }

    /// A command beside a site's bus. Naming the socket keeps it from starting a bus of its own.
    pub(crate) fn at(&self, site: Site, line: &str) -> Command {
        let mut command = self.hivebus(site.name(), line);
        command.env("HIVEBUS_SERVER", self.socket(site));
        command
    }

    pub(crate) fn git(&self, line: &str) -> Command {
        let mut git = self.tool("git");
        git.arg("-C").arg(self.repository()).args(line.split_whitespace());
        git
    }

    pub(crate) fn home(&self, machine: &str) -> PathBuf {
        self.scratch.join(machine).join("home")
    }

    pub(crate) fn socket(&self, site: Site) -> PathBuf {
        self.home(site.name()).join("bus.sock")
    }

    /// The repository that the fleet merges into. It shares the hub's disk.
    pub(crate) fn repository(&self) -> PathBuf {
        self.scratch.join("hub/app")
    }

    /// Whether the load should start anything new.
    pub(crate) fn is_sending(&self) -> bool {
        self.is_running() && !self.draining.load(Ordering::Relaxed)
    }

    /// Whether no round of faults is under way.
    pub(crate) fn is_calm(&self) -> bool {
        !self.storming.load(Ordering::Relaxed)
    }

    pub(crate) fn set_storming(&self, storming: bool) {
        self.storming.store(storming, Ordering::Relaxed);
    }

    pub(crate) fn stop_sending(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Waits until nothing is `missing`, for as long as what is missing keeps changing.
    pub(crate) fn wait_for(&self, mut missing: impl FnMut() -> Option<String>) -> Result<()> {
        let (mut last, mut notices) = ((String::new(), Instant::now()), 1);
        while let Some(what) = missing() {
            ensure!(self.is_running(), "the run is over");
            if what != last.0 {
                last = (what, Instant::now());
            } else if last.1.elapsed() > PATIENCE {
                bail!("waited {} s for {what}", last.1.elapsed().as_secs());
            } else if last.1.elapsed() > notices * NOTICE {
                eprintln!("Still waiting for {what}.");
                notices += 1;
            }
            thread::sleep(GLANCE);
        }
        Ok(())
    }
}

/// A thread that panicked fails the run when it is joined, so its locks need not.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn pause(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

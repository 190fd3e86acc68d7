//! The sites' wall clock, which libfaketime reads from a file. The monotonic clock stays true.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;

use super::{lock, output_of};
use crate::journal::{Event, Journal};

pub(crate) struct Clock {
    library: String,
    file: PathBuf,
    /// Seconds ahead of the real clock. It is locked while the clock is set back.
    ahead: Mutex<i64>,
}

impl Clock {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        let library =
            output_of(Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]))?;
        let clock =
            Self { library: library.trim().into(), file: scratch.join("clock"), ahead: 0.into() };
        clock.set(0).map(|()| clock)
    }

    pub(super) fn impose_on(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.library).env("FAKETIME_TIMESTAMP_FILE", &self.file);
        // The library's shared memory has a lock, which a killed process would keep.
        for switch in
            ["FAKETIME_NO_CACHE", "FAKETIME_DISABLE_SHM", "DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"]
        {
            command.env(switch, "1");
        }
    }

    pub(crate) fn advance(&self, seconds: i64) -> Result<()> {
        let mut ahead = lock(&self.ahead);
        *ahead += seconds;
        self.set(*ahead)
    }

    /// Sets the clock back while `spell` runs.
    pub(crate) fn set_back(
        &self,
        seconds: i64,
        journal: &Journal,
        spell: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ahead = lock(&self.ahead);
        self.set(*ahead - seconds)?;
        journal.note(Event::SetBack(jiff::Timestamp::now().as_microsecond() + *ahead * 1_000_000));
        spell().and(self.set(*ahead))
    }

    fn set(&self, offset: i64) -> Result<()> {
        let draft = self.file.with_extension("new");
        fs::write(&draft, format!("{offset:+}\n"))?;
        Ok(fs::rename(draft, &self.file)?)
    }
}

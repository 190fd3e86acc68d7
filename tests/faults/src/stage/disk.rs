//! The hub's disk: a tmpfs of the run's own, which can be filled to the last block.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::output_of;

/// More than the longest run needs. Only what is written takes memory.
const ROOMY: u64 = 2 << 30;

/// What is left to fill once the disk has shrunk. It covers what others write meanwhile.
const LEFT: u64 = 16 << 20;

pub(crate) struct Disk(PathBuf);

impl Disk {
    pub(super) fn mount(folder: PathBuf) -> Result<Self> {
        fs::create_dir(&folder)?;
        let size = format!("size={ROOMY}");
        output_of(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "disk"]).arg(&folder))?;
        Ok(Self(folder))
    }

    /// Makes the disk nearly full, without the memory that filling all of it would take.
    pub(crate) fn shrink(&self) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.0)?;
        self.resize((disk.f_blocks - disk.f_bfree) * disk.f_frsize + LEFT)
    }

    /// Takes whatever is free of a disk that has shrunk.
    pub(crate) fn fill(&self) -> Result<()> {
        let mut ballast = OpenOptions::new().create(true).append(true).open(self.ballast())?;
        let block = vec![0; 1 << 20];
        loop {
            match ballast.write_all(&block) {
                Err(error) if error.kind() == ErrorKind::StorageFull => return Ok(()),
                written => written?,
            }
        }
    }

    pub(crate) fn free(&self) -> Result<()> {
        self.resize(ROOMY)?;
        Ok(fs::remove_file(self.ballast())?)
    }

    fn ballast(&self) -> PathBuf {
        self.0.join("ballast")
    }

    fn resize(&self, bytes: u64) -> Result<()> {
        // The options in force name users as the outer namespace knows them, so they are left out.
        let options = ["--options-mode", "ignore", "-o", &format!("remount,size={bytes}")];
        output_of(Command::new("mount").args(options).arg(&self.0)).map(drop)
    }
}

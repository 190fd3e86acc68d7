//! `forwarder` and `permit`, which run inside a sandbox.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use crate::{Exit, Outcome};

/// The status by which a hook refuses a call, in every CLI.
const REFUSED: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Permit {
    /// The worker's socket
    #[arg(long)]
    socket: PathBuf,
    /// How long to wait for the answer
    #[arg(long)]
    seconds: u64,
}

impl Permit {
    pub(crate) fn run(self) -> Outcome {
        let patience = Duration::from_secs(self.seconds);
        let Err(reason) = hivebus_tools::permit(&self.socket, io::stdin(), patience) else {
            return Ok(Exit::Success);
        };
        _ = writeln!(io::stderr(), "hivebus: {reason}.");
        Ok(Exit::Status(REFUSED))
    }
}

/// The confined command inherits none of the files that this process did.
pub(crate) fn forwarder() -> Outcome {
    ensure!(!io::stdin().is_terminal(), "this command is for a worker to start");
    close_fds::set_fds_cloexec(3, &[]);
    Ok(Exit::Status(hivebus_process::sandbox::forwarder()?))
}

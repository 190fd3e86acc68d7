//! Running git on the host, in repositories that no agent has touched.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use hivebus_process::Limits;
use tokio::process::Command;

use crate::Error;

/// Time for the checkout of a huge repository, and room for all that one task may sensibly add.
pub(crate) const LIMITS: Limits = Limits { time: Duration::from_secs(1800), output: 512 << 20 };

/// Git in a folder, without the user's settings, whose filters a task's files could call on.
#[derive(Clone, Copy)]
pub(crate) struct Git<'a>(pub(crate) &'a Path);

impl Git<'_> {
    /// What it prints, trimmed.
    pub(crate) async fn run(self, args: &[&str]) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.pipe(args, &[]).await?).trim().into())
    }

    pub(crate) async fn pipe(self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        let mut git = self.as_user(args);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        Ok(hivebus_process::run(git, input, LIMITS).await?)
    }

    /// With the user's settings, which say whose repositories may be read.
    pub(crate) fn as_user(self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut git = Command::new("git");
        let kept = ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];
        git.env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|it| name == it)));
        git.args(["-c", "core.hooksPath=/dev/null"]).args(args).current_dir(self.0);
        git
    }
}

/// The name and address under which `agent` commits.
pub(crate) fn identity(agent: &str) -> [String; 2] {
    [format!("{agent} (hivebus)"), format!("{agent}@hivebus.invalid")]
}

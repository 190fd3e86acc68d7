//! Runs `git` with no hooks, no prompts and nothing that redirects it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_process::Limits;
use tokio::process::Command;

use crate::Fault;

/// Time for a first fetch of a large repository, and room for the names of a million files.
const LIMITS: Limits = Limits { time: Duration::from_secs(15 * 60), output: 128 << 20 };

/// Nothing may run on a repository's say, nor outlive the command.
const SETTINGS: [(&str, &str); 6] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
    ("core.fsync", "committed"),
];

/// The `GIT_` variables that say how git is installed. The rest redirect it, or trace its secrets.
const KEPT: [&str; 5] = [
    "GIT_EXEC_PATH",
    "GIT_SSL_CA",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

/// Git in one folder. It is not `Debug`, since a setting may hold a token.
#[derive(Clone)]
pub(crate) struct Git {
    dir: PathBuf,
    settings: Vec<(String, String)>,
    variables: Vec<(&'static str, String)>,
}

impl Git {
    /// In a person's repository, whose settings say how its files are written.
    pub(crate) fn theirs(dir: &Path) -> Self {
        let settings = SETTINGS.map(|(key, value)| (key.into(), value.into())).into();
        Self { dir: dir.into(), settings, variables: Vec::new() }
            .with("GIT_TERMINAL_PROMPT", "0")
            .with("GIT_OPTIONAL_LOCKS", "0")
            .with("GIT_LITERAL_PATHSPECS", "1")
            .with("GIT_NO_REPLACE_OBJECTS", "1")
            .with("GIT_COMMITTER_NAME", "hivebus")
            .with("GIT_COMMITTER_EMAIL", "hivebus@localhost")
            .with("GIT_AUTHOR_NAME", "hivebus")
            .with("GIT_AUTHOR_EMAIL", "hivebus@localhost")
            .with("LC_ALL", "C")
    }

    /// In a repository of the bridge's own, where a person's merge drivers and logins have no say.
    pub(crate) fn ours(dir: &Path) -> Self {
        Self::theirs(dir)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .set("credential.helper", "")
            .set("core.fsync", "none")
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    /// Adds a setting. It travels in the environment, which other users cannot read.
    pub(crate) fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// `program`, which is git or runs it.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("GIT_") && !KEPT.iter().any(|kept| text.starts_with(kept)) {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.dir).envs(self.variables.iter().cloned());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        command
    }

    /// Runs git, and returns what it printed, trimmed.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<String, Fault> {
        self.feed(args, b"").await.map(|output| text(&output))
    }

    /// Runs git on `input`, and returns what it printed.
    pub(crate) async fn feed(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let mut command = self.command("git");
        command.args(args);
        hivebus_process::run(command, input, LIMITS).await.map_err(|error| match error {
            hivebus_process::Error::Failed { stderr, .. } => self.fault(args, &stderr),
            other => self.fault(args, &other.to_string()),
        })
    }

    /// Runs a command for which exit status 1 means "no". Either way, returns what it printed.
    ///
    /// Nothing kills it, so it leaves no lock behind in a person's repository.
    pub(crate) async fn ask(&self, args: &[&str]) -> Result<(bool, String), Fault> {
        let mut command = self.command("git");
        command.args(args).stdin(std::process::Stdio::null()).process_group(0);
        let output =
            command.output().await.map_err(|error| self.fault(args, &error.to_string()))?;
        match output.status.code() {
            Some(0) => Ok((true, text(&output.stdout))),
            Some(1) if output.stderr.is_empty() => Ok((false, text(&output.stdout))),
            _ => Err(self.fault(args, &text(&output.stderr))),
        }
    }

    /// As [`ask`](Self::ask), for a command that has to succeed.
    pub(crate) async fn insist(&self, args: &[&str]) -> Result<(), Fault> {
        self.ask(args).await?.0.then_some(()).ok_or_else(|| self.fault(args, "it gave no reason"))
    }

    /// The commit that `name` stands for, if it exists.
    pub(crate) async fn commit(&self, name: &str) -> Result<Option<String>, Fault> {
        let name = format!("{name}^{{commit}}");
        let (found, id) =
            self.ask(&["rev-parse", "-q", "--verify", "--end-of-options", &name]).await?;
        Ok(found.then_some(id))
    }

    /// Whether `commit` is `tip`, or in its history.
    pub(crate) async fn contains(&self, tip: &str, commit: &str) -> Result<bool, Fault> {
        Ok(self.commit(commit).await?.is_some()
            && self.ask(&["merge-base", "--is-ancestor", "--", commit, tip]).await?.0)
    }

    /// Copies what these refspecs name from the repository `from`, and nothing else.
    pub(crate) async fn fetch(&self, from: &str, refspecs: &[&str]) -> Result<(), Fault> {
        self.run(&[&FETCH[..], &[from], refspecs].concat()).await.map(drop)
    }

    pub(crate) fn fault(&self, args: &[impl AsRef<OsStr>], said: &str) -> Fault {
        let name = args.first().map(|name| name.as_ref().to_string_lossy()).unwrap_or_default();
        Fault::new(format!("`git {name}` failed in {}: {said}", self.dir.display()))
    }
}

/// Fetches that leave no trace but the objects and the references that were asked for.
pub(crate) const FETCH: [&str; 6] =
    ["fetch", "-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--"];

pub(crate) fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().into()
}

//! A temporary folder, and the commands that are run and shown in it.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::on_demand;
use crate::output::{harmless, plain};

/// Longer than any step takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(90);

pub(super) struct Stage {
    pub(super) dir: PathBuf,
}

impl Stage {
    /// Runs a command to its end, shows what it said, and checks that.
    pub(super) async fn expect(
        &self,
        home: &str,
        line: &str,
        status: i32,
        saying: &str,
    ) -> anyhow::Result<String> {
        let output = self.hivebus(home, line, "")?.output().await?;
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        said.lines().try_for_each(|line| say(&format!("     {line}")))?;
        let as_expected = output.status.code() == Some(status) && said.contains(saying);
        ensure!(
            as_expected,
            "that should have exited {status}, saying {saying:?}, but ended with {}",
            output.status
        );
        if status != 0 {
            say(&format!("     (exit status {status})"))?;
        }
        Ok(said)
    }

    /// Starts a command, and waits for the line that says it is ready.
    pub(super) async fn start(&self, home: &str, line: &str) -> anyhow::Result<Child> {
        let mut child = self
            .hivebus(home, line, " &")?
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdout = child.stdout.as_mut().context("the command has no stdout")?;
        let Some(ready) = BufReader::new(stdout).lines().next_line().await? else {
            let complaint = child.wait_with_output().await?.stderr;
            anyhow::bail!(
                "`hivebus {line}` failed: {}",
                String::from_utf8_lossy(&complaint).trim()
            );
        };
        say(&format!("     {ready}")).map(|()| child)
    }

    fn hivebus(&self, home: &str, line: &str, ending: &str) -> anyhow::Result<Command> {
        say(&format!("   {}$ hivebus {line}{ending}", if home == "home" { "" } else { home }))?;
        self.unseen(home, line, "text")
    }

    pub(super) fn unseen(&self, home: &str, line: &str, format: &str) -> anyhow::Result<Command> {
        let mut command = self.command(on_demand::own_program()?, line);
        command.args(["--format", format]).env("HIVEBUS_HOME", self.dir.join(home));
        Ok(command)
    }

    /// Waits until what a command prints, as JSON, is what is `wanted`.
    pub(super) async fn until(
        &self,
        line: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<Value> {
        let began = Instant::now();
        loop {
            let output = self.unseen("home", line, "json")?.output().await?;
            let printed = serde_json::from_slice(&output.stdout).unwrap_or_default();
            if wanted(&printed) {
                return Ok(printed);
            }
            ensure!(
                began.elapsed() < PATIENCE,
                "`hivebus {line}` never got further than {printed:#}"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub(super) async fn git(&self, line: &str) -> anyhow::Result<()> {
        let settings =
            "-c init.defaultBranch=main -c user.name=demo -c user.email=demo@example.invalid";
        let output = self.command("git".into(), &format!("{settings} {line}")).output().await;
        let output = output.context("the demo needs git; install it")?;
        ensure!(
            output.status.success(),
            "`git {line}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    /// None of the user's own settings, keys or buses take part.
    fn command(&self, program: PathBuf, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(line).unwrap_or_default())
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
            .env_clear()
            .env("HOME", &self.dir)
            .env("USER", "demo")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.dir.join("bin")].into_iter().chain(std::env::split_paths(&path));
        command.envs(std::env::join_paths(path).ok().map(|path| ("PATH", path)));
        command
    }
}

pub(super) fn say(text: &str) -> anyhow::Result<()> {
    Ok(plain(&format!("{}\n", harmless(text)))?)
}

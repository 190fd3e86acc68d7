//! `demo`: real processes in a temporary folder. It fails if any step does not go as it says.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::output::{harmless, plain};
use crate::{Exit, Outcome, on_demand};

struct Stage {
    dir: PathBuf,
}

pub(super) async fn run() -> Outcome {
    let interrupted = super::interruption()?;
    let dir = tempfile::Builder::new()
        .prefix("hivebus-demo-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let stage = Stage { dir: dir.path().canonicalize()? };
    tokio::select! {
        played = stage.play() => played.map(|()| Exit::Success),
        () = interrupted => anyhow::bail!("the demo was interrupted"),
    }
}

impl Stage {
    async fn play(&self) -> anyhow::Result<()> {
        say(&format!(
            "In {}: a repository `app`, and `review`, a worktree at the same commit.",
            self.dir.display()
        ))?;
        self.git("init --quiet app").await?;
        self.git("-C app commit --quiet --allow-empty --message Begin").await?;
        self.git("-C app worktree add --quiet -b review ../review").await?;
        let mut bus = self.start("home", "serve").await?;
        let mut answerer = self.start("home", "answer --agent demo/app --repo app").await?;

        say(
            "\n1. A verified answer: the pinned key signed it, and it is about the checkout that was meant.",
        )?;
        self.expect("home", "ask --to demo/app --type repo_status --repo app", 0, "git_dir_inode")
            .await?;

        say(
            "\n2. The wrong checkout: the signature is good and the commit is the same, but it is rejected.",
        )?;
        self.expect(
            "home",
            "ask --to demo/app --type repo_status --repo review",
            3,
            "wrong_checkout",
        )
        .await?;

        say("\n3. An impostor: with another key, the bus does not let it use the name.")?;
        let impostor = "answer --agent demo/app --repo app --server home/bus.sock";
        self.expect("impostor", impostor, 1, "belongs to another key").await?;
        say("\n   Even if the bus hands it the name, the asker's pin stops the question.")?;
        answerer.kill().await?;
        self.expect("home", "key release demo/app", 0, "is free").await?;
        let mut impostor = self.start("impostor", impostor).await?;
        self.expect("home", "ask --to demo/app --type repo_status --repo app", 1, "key mismatch")
            .await?;

        impostor.kill().await?;
        bus.kill().await?;
        say(
            "\nOne answer was verified, and both forgeries were rejected. To try it on a repository of yours:\n",
        )?;
        say(
            "  hivebus answer --agent me/app --repo ~/app &\n  hivebus ask --to me/app --type repo_status --repo ~/app",
        )
    }

    /// Runs a command to its end, shows what it said, and checks that.
    async fn expect(
        &self,
        home: &str,
        line: &str,
        status: i32,
        saying: &str,
    ) -> anyhow::Result<()> {
        let output = self.hivebus(home, line, "")?.output().await?;
        let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        said.lines().try_for_each(|line| say(&format!("     {line}")))?;
        let as_expected = output.status.code() == Some(status) && said.contains(saying);
        ensure!(
            as_expected,
            "that should have exited {status}, saying {saying:?}, but ended with {}",
            output.status
        );
        if status == 0 { Ok(()) } else { say(&format!("     (exit status {status})")) }
    }

    /// Starts a command, and waits for the line that says it is ready.
    async fn start(&self, home: &str, line: &str) -> anyhow::Result<Child> {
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
        let mut command = self.command(on_demand::own_program()?, line);
        command.args(["--format", "text"]).env("HIVEBUS_HOME", self.dir.join(home));
        Ok(command)
    }

    async fn git(&self, line: &str) -> anyhow::Result<()> {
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
            .args(line.split(' '))
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
            .env_clear()
            .env("HOME", &self.dir)
            .env("USER", "demo")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }
}

fn say(text: &str) -> anyhow::Result<()> {
    Ok(plain(&format!("{}\n", harmless(text)))?)
}

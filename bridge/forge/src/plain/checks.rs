//! Runs a repository's checks, confined, on a commit.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use hivebus_client::files;
use hivebus_contracts::forge::{Check, CheckState, OUTPUT_BYTES};
use hivebus_process::sandbox::{self, Caches, Sandbox};
use hivebus_screen::Screen;
use tokio::sync::{RwLock, Semaphore};

use crate::Fault;
use crate::backend::all_passed;
use crate::desk::Desk;
use crate::git::Git;
use crate::mirror::Mirror;

/// Runs at once for one repository: the head of the queue, and one new change.
const AT_ONCE: usize = 2;

/// How long the caches are used before the set-up fills them again.
const CACHES_KEPT: Duration = Duration::from_secs(24 * 3600);

/// Output that is searched for secrets, so that the cut to [`OUTPUT_BYTES`] cannot split one unseen.
const SCREENED_BYTES: usize = 4 * OUTPUT_BYTES;

pub(super) struct Runner<'a> {
    desk: &'a Desk<'a>,
    mirror: &'a Mirror,
    room: Semaphore,
    /// Written by code that has landed, and copied for code that has not.
    caches: RwLock<PathBuf>,
}

/// A checkout and a home, which go when it is dropped. No git may open it once a command has run.
struct Bench {
    folder: PathBuf,
}

impl<'a> Runner<'a> {
    pub(super) fn new(desk: &'a Desk<'a>, mirror: &'a Mirror) -> Self {
        Self {
            desk,
            mirror,
            room: Semaphore::new(AT_ONCE),
            caches: desk.folder.join("caches").into(),
        }
    }

    /// Runs the set-up and then the checks on `commit`, up to the first that fails.
    pub(super) async fn check(&self, tip: &str, commit: &str) -> Result<Vec<Check>, Fault> {
        let (_room, repo) = (self.room.acquire().await, self.desk.repo);
        self.fill_caches(tip).await?;
        let caches = self.caches.read().await;
        let (_bench, sandbox) = self.bench(commit, Caches::Copied(caches.clone())).await?;
        if let Some(setup) = &repo.setup {
            let setup = run(&sandbox, setup).await?;
            if setup.state == CheckState::Failed {
                return Ok(vec![setup]);
            }
        }
        let mut runs = Vec::<Check>::new();
        for command in &repo.checks {
            if all_passed(&runs) {
                runs.push(run(&sandbox, command).await?);
            }
        }
        Ok(runs)
    }

    /// Runs the set-up on the branch itself, if the caches are old. They only save time.
    async fn fill_caches(&self, tip: &str) -> Result<(), Fault> {
        let (repo, stamp) = (self.desk.repo, self.desk.folder.join("caches-filled"));
        let Some(setup) = repo.setup.as_ref().filter(|_| !repo.caches.is_empty()) else {
            return Ok(());
        };
        let age = || stamp.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_fresh = || age().is_some_and(|age| age < CACHES_KEPT);
        if is_fresh() {
            return Ok(());
        }
        let caches = self.caches.write().await;
        if !is_fresh() {
            let (_bench, sandbox) = self.bench(tip, Caches::Kept(caches.clone())).await?;
            run(&sandbox, setup).await?;
            files::replace(&stamp, b"").map_err(Fault::at(&stamp))?;
        }
        Ok(())
    }

    async fn bench(&self, commit: &str, caches: Caches) -> Result<(Bench, Sandbox), Fault> {
        let Self { desk, mirror, .. } = *self;
        let bench = Bench { folder: mirror.scratch()?.keep() };
        let work = bench.folder.join(desk.name);
        let clone = [
            "clone",
            "-q",
            "--shared",
            "--no-checkout",
            "--template=",
            "--",
            ".",
            &work.to_string_lossy(),
        ];
        mirror.git.run(&clone).await?;
        Git::ours(&work).run(&["checkout", "-q", "--detach", commit]).await?;
        sandbox::copy_in(&desk.repo.copy, mirror.source.dir(), &work)?;
        let mut sandbox =
            Sandbox::new(&desk.place.program, desk.sandbox, bench.folder.join(".private"), work);
        sandbox.repo(desk.repo, caches)?.env("CI", "true");
        for objects in mirror.object_folders().await? {
            sandbox.read(objects);
        }
        Ok((bench, sandbox))
    }
}

impl Drop for Bench {
    /// What cannot be removed now goes at the next start.
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.folder);
        std::thread::spawn(move || sandbox::remove(&folder));
    }
}

/// A command that could not be started is a fault, and says nothing of the change.
async fn run(sandbox: &Sandbox, command: &str) -> Result<Check, Fault> {
    let (mut sandbox, (refuse, refused)) = (sandbox.clone(), mpsc::channel());
    sandbox.on_refusal(move |refusal| _ = refuse.send(format!("\nhivebus: {refusal}")));
    let mut output = Vec::new();
    let keep = |_, bytes: &[u8]| {
        output.extend_from_slice(bytes);
        output.drain(..output.len().saturating_sub(SCREENED_BYTES));
    };
    let ending = match sandbox.shell(command).await?.finish(std::future::pending(), keep).await {
        Ok(status) if status.success() => {
            return Ok(Check {
                name: command.into(),
                state: CheckState::Passed,
                output: String::new(),
            });
        }
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    let refused: String = refused.try_iter().collect();
    let output =
        format!("{}{refused}\nhivebus: {ending}", String::from_utf8_lossy(&output).trim_end());
    let output = Screen::default().redact(output.trim_start());
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES))..];
    Ok(Check { name: command.into(), state: CheckState::Failed, output: end.into() })
}

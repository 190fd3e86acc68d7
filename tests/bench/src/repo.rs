//! Git repositories with a source tree's shape, the same in every run.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};

use crate::Bench;
use crate::process::{Ran, command, find, run};

/// Commits after the first. Commit N changes file N, with the subject `Change N`.
pub(crate) const COMMITS: usize = 200;

/// How many of them are on the checked-out branch but not on `main`.
pub(crate) const AHEAD: usize = 5;

/// When the first commit was made, in seconds.
const BEGINNING: usize = 1_700_000_000;

/// A checkout.
pub(crate) struct Repo {
    pub(crate) dir: PathBuf,
    git: PathBuf,
    home: PathBuf,
}

impl Repo {
    /// A checkout of this many files, with packed objects as a clone has.
    pub(crate) fn create(bench: &Bench, files: usize) -> Result<Self> {
        let dir = bench.dir(&format!("repo-{files}"))?;
        let repo = Self { dir, git: find("git")?, home: bench.scratch.path().into() };
        let stream = repo.home.join("import");
        write_history(&mut BufWriter::new(File::create(&stream)?), files)?;
        repo.git("init --quiet --initial-branch work")?;
        run(repo.command("fast-import --quiet").stdin(File::open(&stream)?))?;
        fs::remove_file(stream)?;
        repo.git(&format!("branch main work~{AHEAD}"))?;
        repo.git("read-tree -u --reset HEAD")?;
        Ok(repo)
    }

    /// A linked worktree on a new branch.
    pub(crate) fn worktree(&self, name: &str) -> Result<Self> {
        let dir = self.home.join(name);
        run(self.command(&format!("worktree add --quiet -b {name}")).arg(&dir))?;
        Ok(Self { dir, git: self.git.clone(), home: self.home.clone() })
    }

    /// Runs git with these space-separated arguments.
    pub(crate) fn git(&self, arguments: &str) -> Result<Ran> {
        run(&mut self.command(arguments))
    }

    /// Times `git status`, which must show the edited file in this state, or with `None` nothing.
    pub(crate) fn status(&self, state: Option<&str>) -> Result<Duration> {
        let ran = self.git("status --porcelain")?;
        let expected = state.map(|state| format!("{state} {}\n", path(0))).unwrap_or_default();
        ran.time_if(ran.text == expected)
    }

    /// Changes file 0, or with `false` puts it back.
    pub(crate) fn edit(&self, changed: bool) -> Result<()> {
        Ok(fs::write(self.dir.join(path(0)), content(0, changed))?)
    }

    /// As [`Self::edit`], then `git add`. An old date keeps git from finding the entry racy.
    pub(crate) fn stage(&self, changed: bool) -> Result<()> {
        self.edit(changed)?;
        let old = UNIX_EPOCH + Duration::from_secs(BEGINNING as u64);
        File::open(self.dir.join(path(0)))?.set_modified(old)?;
        self.git(&format!("add {}", path(0))).map(drop)
    }

    /// Refreshes the index until `git status` stops rewriting it.
    ///
    /// Until the index is a second newer than the files, git has to read every one of them.
    pub(crate) fn settle(&self) -> Result<()> {
        let index = self.git("rev-parse --git-path index")?.text;
        let written = || fs::metadata(self.dir.join(index.trim_end()))?.modified();
        for _ in 0..20 {
            let before = written()?;
            self.status(None)?;
            if written()? == before {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1100).saturating_sub(before.elapsed()?));
        }
        bail!("the index of {} never settled", self.dir.display())
    }

    fn command(&self, arguments: &str) -> Command {
        let mut git = command(&self.git, &self.home);
        git.current_dir(&self.dir).args(arguments.split(' '));
        git
    }
}

/// Where file `n` lies: twelve files to a folder, four or five levels down.
pub(crate) fn path(n: usize) -> String {
    let folder = n / 12;
    let (package, module, part) = (folder / 48, folder / 6 % 8, folder % 6);
    let part = if part == 0 { String::new() } else { format!("part_{part}/") };
    format!("packages/package-{package}/src/module_{module}/{part}file_{n}.rs")
}

fn content(n: usize, changed: bool) -> String {
    let line = format!("pub fn function_{n}(input: &str) -> usize {{ input.len() + {n} }}\n");
    line.repeat(4 + n % 50) + if changed { "// changed\n" } else { "" }
}

/// Writes the input of `git fast-import`.
fn write_history(out: &mut impl Write, files: usize) -> Result<()> {
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    for commit in 0..=COMMITS {
        let time = BEGINNING + commit * 3600;
        writeln!(out, "commit refs/heads/work\ncommitter Bench <bench@example.com> {time} +0000")?;
        write!(out, "{}", data(&format!("Change {commit}")))?;
        if commit == 0 {
            write!(out, "M 644 inline .gitignore\n{}", data("/target\n*.log\n.env\n"))?;
        }
        for n in if commit == 0 { 0..files - 1 } else { commit..commit + 1 } {
            write!(out, "M 644 inline {}\n{}", path(n), data(&content(n, commit > 0)))?;
        }
    }
    Ok(out.flush()?)
}

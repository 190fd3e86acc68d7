//! Getting commits out of a clone that an agent has had.
//!
//! The clone's settings and hooks are the agent's, so git runs there only in a sandbox. The bundle
//! that comes out is checked in a repository of the worker's own, and a new one is made from that,
//! so that nothing reaches the bus that was not searched.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_checkout::Mirror;
use hivebus_client::blocking;
use hivebus_contracts::place::Place;
use hivebus_presets::headless::STEERING;
use hivebus_process::sandbox::Sandbox;

use crate::Error;
use crate::clone::is_commit_id;
use crate::folder::{Folder, Start};
use crate::git::{self, Git};
use crate::leaks::Leaks;
use crate::untrusted::Untrusted;

/// A pulse must not wait long for its list of files.
const GLANCE: Duration = Duration::from_secs(10);

/// No hook can hold up or undo what follows.
const PRELUDE: &str = r#"set -e
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=false "$@"; }
"#;

/// What the set-up made, and what was copied in, is no part of the agent's work.
const SET_ASIDE: &str = r#"mkdir -p .git/info
made=$(git ls-files --others --exclude-standard --directory)
printf '%s\n' "$made" | sed -n 's|[][*?\\]|\\&|g; s|^.|/&|p' >>.git/info/exclude"#;

/// The arguments after the base and the head are the paths that stay as the base has them.
const PRESENT: &str = r#"base=$1 head=$2; shift 2
git reset --quiet --hard "$head" --
git diff --name-only -z --no-renames "$base" "$head" -- "$@" >"$HOME/paths"
[ -s "$HOME/paths" ] || exit 0
git --literal-pathspecs restore --source="$base" --pathspec-file-nul --pathspec-from-file="$HOME/paths""#;

const CHANGED: &str = r#"export GIT_OPTIONAL_LOCKS=0
git diff-index --name-only --cached "$1" --
git status --porcelain --no-renames --untracked-files=all | cut -c4-"#;

/// A git that was killed leaves its locks, and half a rebase has only some of the commits.
const COMMIT: &str = r#"find .git -name '*.lock' -type f -exec rm -f {} +
if [ -e .git/rebase-merge ] || [ -e .git/rebase-apply ]; then git rebase --abort || git am --abort; fi
git add --all
if [ -e .git/MERGE_HEAD ] || ! git diff --cached --quiet; then
    git commit --quiet --no-gpg-sign --message="$1"
fi"#;

/// It prints nothing if there are no commits.
const PACK: &str = r#"new=$(git rev-list -1 HEAD "^$1" --)
[ -n "$new" ] || exit 0
git bundle create --quiet "$HOME/$2" HEAD "^$1"
git rev-parse HEAD"#;

const PACKED: &str = "commits.bundle";

/// Git in the clone, confined, with no network and a home of its own.
pub(crate) struct Harvest<'a> {
    folder: &'a Folder,
    start: &'a Start,
    sandbox: Sandbox,
}

/// What a clone's commits turned out to be.
pub(crate) enum Crop {
    Clean { head: String, bundle: PathBuf },
    Leaking(&'static str),
}

impl<'a> Harvest<'a> {
    pub(crate) fn new(place: &Place, folder: &'a Folder, start: &'a Start) -> Self {
        let mut sandbox = folder.sandbox(place, "packer");
        start.objects.iter().for_each(|objects| _ = sandbox.read(objects));
        sandbox.time(git::LIMITS.time);
        Self { folder, start, sandbox }
    }

    pub(crate) async fn set_aside(&self) -> Result<(), Error> {
        self.script(SET_ASIDE, &[]).await.map(drop)
    }

    /// Checks out the head that is to be reviewed, but for what would steer its reviewer's CLI.
    pub(crate) async fn present(&self, head: &str) -> Result<(), Error> {
        let anywhere = |name| [format!(":(glob)**/{name}"), format!(":(glob)**/{name}/**")];
        let paths: Vec<_> = STEERING.iter().flat_map(anywhere).collect();
        let args = [&self.start.base, head].into_iter().chain(paths.iter().map(String::as_str));
        self.script(PRESENT, &args.collect::<Vec<_>>()).await.map(drop)
    }

    /// The files that differ from where the branch began, as far as a glance shows.
    pub(crate) async fn changed(mut self) -> Vec<String> {
        self.sandbox.time(GLANCE);
        let listed = self.script(CHANGED, &[&self.start.base]).await.unwrap_or_default();
        let mut files: Vec<_> = listed.lines().map(|it| it.trim_matches('"').to_owned()).collect();
        files.sort();
        files.dedup();
        files
    }

    /// Commits what was left uncommitted.
    pub(crate) async fn commit(&self, message: &str) -> Result<(), Error> {
        self.script(COMMIT, &[message]).await.map(drop)
    }

    /// Packs the commits that the target lacks, if there are any, and returns the newest.
    pub(crate) async fn pack(&self) -> Result<Option<String>, Error> {
        match self.script(PACK, &[&self.start.tip, PACKED]).await?.trim() {
            "" => Ok(None),
            head if is_commit_id(head) => Ok(Some(head.into())),
            _ => Err(Error::Unable("git named no commit in the clone".into())),
        }
    }

    /// Checks and searches what [`pack`](Self::pack) made, and signs it off if the policy asks.
    pub(crate) async fn inspect(&self, mut head: String, leaks: Leaks) -> Result<Crop, Error> {
        let [mirror, bundle] = ["mirror", PACKED].map(|name| self.folder.join(name));
        self.import(&mirror, &bundle, &head).await?;
        let (git, old) = (Git(&mirror), format!("^{}", self.start.tip));
        let ids =
            git.pipe(&["rev-list", "--objects", "--no-object-names", &head, &old], &[]).await?;
        let objects = git.pipe(&["cat-file", "--batch"], &ids).await?;
        if let Some(leak) = blocking(move || leaks.find(&objects)).await {
            return Ok(Crop::Leaking(leak));
        }
        if self.folder.plan.repo()?.merge.dco {
            head = sign_off(git, head, &old, &self.folder.plan.assign.agent).await?;
        }
        git.run(&["update-ref", "--no-deref", "HEAD", &head]).await?;
        git.run(&["bundle", "create", "--quiet", &format!("../{PACKED}"), "HEAD", &old]).await?;
        Ok(Crop::Clean { head, bundle })
    }

    async fn import(&self, mirror: &Path, bundle: &Path, head: &str) -> Result<(), Error> {
        let packed = Untrusted(&self.sandbox.home()).open(PACKED.as_ref());
        let mut packed = packed.map_err(Error::at(bundle))?.take(git::LIMITS.output as u64);
        let [mirror, bundle, source] = [mirror, bundle, &self.start.source].map(Path::to_owned);
        let head = head.to_owned();
        blocking(move || {
            let copied =
                File::create(&bundle).and_then(|mut to| std::io::copy(&mut packed, &mut to));
            copied.map_err(Error::at(&bundle))?;
            // An earlier life may have left half a mirror, and its locks.
            hivebus_process::sandbox::remove(&mirror)?;
            Ok(Mirror::open(&mirror, &source)?.import(&bundle, &head)?)
        })
        .await
    }

    async fn script(&self, script: &str, args: &[&str]) -> Result<String, Error> {
        let script = format!("{PRELUDE}{script}");
        let printed = self.sandbox.run(["/bin/sh", "-c", &script, "sh"].iter().chain(args)).await?;
        Ok(String::from_utf8_lossy(&printed).into())
    }
}

/// Signs off each of the agent's own commits that lacks it, and returns the new head.
async fn sign_off(git: Git<'_>, head: String, old: &str, agent: &str) -> Result<String, Error> {
    let [name, address] = git::identity(agent);
    let (author, trailer) =
        (format!("\nauthor {name} <{address}> "), format!("Signed-off-by: {name} <{address}>"));
    let mut renamed = HashMap::new();
    for id in git.run(&["rev-list", "--reverse", "--topo-order", &head, old]).await?.lines() {
        let commit = git.pipe(&["cat-file", "commit", id], &[]).await?;
        let commit = String::from_utf8_lossy(&commit);
        let (header, message) = commit.split_once("\n\n").unwrap_or((&commit, ""));
        let moved = |line: &str| {
            let parent = line.strip_prefix("parent ").and_then(|parent| renamed.get(parent));
            parent.map_or_else(|| format!("{line}\n"), |parent| format!("parent {parent}\n"))
        };
        let mut new = header.lines().map(moved).collect::<String>().into_bytes();
        new.push(b'\n');
        if header.contains(&author) && !message.contains(&trailer) {
            let adding = ["interpret-trailers", "--no-divider", "--trailer", &trailer];
            new.extend(git.pipe(&adding, message.as_bytes()).await?);
        } else {
            new.extend(message.bytes());
        }
        if new != commit.as_bytes() {
            let made = git.pipe(&["hash-object", "-t", "commit", "-w", "--stdin"], &new).await?;
            renamed.insert(id.to_owned(), String::from_utf8_lossy(&made).trim().to_owned());
        }
    }
    Ok(renamed.remove(&head).unwrap_or(head))
}

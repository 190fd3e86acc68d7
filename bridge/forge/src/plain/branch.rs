//! Moves a branch of a person's repository, together with the files of whoever has it checked out.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use hivebus_checkout::locate;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::Fault;
use crate::git::{Git, text};

/// Updates the files, and only then lets the waiting transaction move the branch.
///
/// Git refuses to touch a file with uncommitted changes. It takes a file whose time alone has
/// changed for one, until the index is refreshed. The transaction has locked HEAD too, so the
/// person cannot switch branches after the first line.
const UPDATE_FILES: &str = r#"
[ "$(git symbolic-ref -q HEAD)" = "$3" ] || { echo "the checkout has switched branches" >&2; exit; }
update() { git read-tree -m -u "$1" "$2" >&2; }
update "$@" 2>/dev/null || { git update-index -q --refresh >/dev/null; update "$@"; } && echo commit"#;

/// What git leaves in its folder while a person is in the middle of something.
const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-apply", "rebase or `git am`"),
    ("rebase-merge", "rebase"),
];

/// Paths on one command line, well within every system's limit.
const PATHS_AT_ONCE: usize = 500;

/// Files that a reason names.
const NAMED_FILES: usize = 5;

/// How soon a merge that waits for a person notices that it need not.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// One step of a branch.
pub(super) struct Step<'a> {
    pub(super) branch: &'a str,
    pub(super) from: &'a str,
    pub(super) to: &'a str,
    /// The files that differ between the two.
    pub(super) touched: &'a [PathBuf],
}

impl Step<'_> {
    /// The checkout whose files have to move with the branch, if there is one. It takes no lock.
    ///
    /// Fails, saying what a person can do, if the step would disturb their work.
    pub(super) async fn survey(&self, repository: &Git) -> Result<Option<PathBuf>, Fault> {
        let Some(root) = self.checkout(repository).await? else { return Ok(None) };
        let files = self.files_in_the_way(&root).await?;
        if files.is_empty() {
            return Ok(Some(root));
        }
        let more = if files.len() > NAMED_FILES { " and more" } else { "" };
        Err(self.waits(format!(
            "is checked out in {}, with uncommitted work in {}{more}; commit, stash or move that, or switch to another branch",
            root.display(),
            files[..files.len().min(NAMED_FILES)].join(", "),
        )))
    }

    async fn checkout(&self, repository: &Git) -> Result<Option<PathBuf>, Fault> {
        let listed = repository.feed(&["worktree", "list", "--porcelain", "-z"], b"").await?;
        let fields: Vec<_> = listed.split(|&byte| byte == 0).collect();
        let (reference, own) = (self.reference(), locate(repository.dir())?);
        let mut holder = None::<PathBuf>;
        for fields in fields.split(|field| field.is_empty()) {
            let field = |name: &str| fields.iter().find_map(|it| it.strip_prefix(name.as_bytes()));
            let Some(root) = field("worktree ").filter(|_| field("prunable").is_none()) else {
                continue;
            };
            let (root, holds) = (
                Path::new(OsStr::from_bytes(root)),
                field("branch ") == Some(reference.as_bytes()),
            );
            let found = match locate(root)? {
                // A git folder that is kept apart from its files is listed under its own name.
                Some(found) => {
                    own.clone().filter(|own| own.git_dir == found.git_dir).unwrap_or(found)
                }
                None if holds => {
                    let place = root.display();
                    return Err(self.waits(format!(
                        "is checked out in {place}, which is missing; bring that back"
                    )));
                }
                None => continue,
            };
            let place = found.root.display();
            if let Some(what) = unfinished(&found.git_dir, &reference, holds) {
                return Err(
                    self.waits(format!("has a {what} under way in {place}; finish or abort that"))
                );
            }
            if holds && let Some(other) = holder.replace(found.root.clone()) {
                let other = other.display();
                return Err(self.waits(format!(
                    "is checked out in both {other} and {place}; switch one of them"
                )));
            }
        }
        Ok(holder)
    }

    fn waits(&self, because: String) -> Fault {
        Fault {
            pause: Some(LOOK_AGAIN),
            ..Fault::new(format!("the merge waits: {} {because}", self.branch))
        }
    }

    /// Moves the branch if it is still at `from`, and with it the files of `checkout`.
    ///
    /// The branch is locked before any file changes. From then on the processes finish by
    /// themselves, so the bridge's death cannot leave branch and files out of step. They write
    /// their complaints to `baton`, and so keep its lock until they have ended.
    pub(super) async fn take(
        &self,
        repository: &Git,
        checkout: Option<&Path>,
        why: &str,
        baton: &File,
    ) -> io::Result<bool> {
        let (reference, Self { from, to, .. }) = (self.reference(), self);
        let git = checkout.map_or_else(|| repository.clone(), Git::theirs);
        let mut command = git.command("git");
        command.args(["update-ref", "-m", why, "--stdin"]).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(baton.try_clone()?);
        let mut transaction = command.spawn()?;
        let pipes = transaction.stdin.take().zip(transaction.stdout.take());
        let (mut orders, replies) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut replies = BufReader::new(replies).lines();
        let last = if checkout.is_some() { "prepare" } else { "commit" };
        orders
            .write_all(format!("start\nupdate {reference} {to} {from}\n{last}\n").as_bytes())
            .await?;
        replies.next_line().await?;
        let mut reply = replies.next_line().await?;
        if reply.as_deref() == Some("prepare: ok") {
            let mut files = git.command("sh");
            files.args(["-c", UPDATE_FILES, "sh", from, to, &reference]).process_group(0);
            files.stdin(Stdio::null()).stdout(orders.into_owned_fd()?).stderr(baton.try_clone()?);
            let mut updating = files.spawn()?;
            drop(files);
            updating.wait().await?;
            reply = replies.next_line().await?;
        } else {
            drop(orders);
        }
        transaction.wait().await?;
        Ok(reply.as_deref() == Some("commit: ok"))
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// What the step would overwrite: changed, untracked and ignored files alike.
    async fn files_in_the_way(&self, root: &Path) -> Result<Vec<String>, Fault> {
        let parents: BTreeSet<_> =
            self.touched.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let is_no_folder =
            |path: &&Path| root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        let paths = self
            .touched
            .iter()
            .map(PathBuf::as_path)
            .chain(parents.into_iter().filter(is_no_folder));
        let paths: Vec<_> = paths.map(Path::as_os_str).collect();
        let status =
            "status --porcelain -z --no-renames -uall --ignored --ignore-submodules=dirty --";
        let mut files = Vec::new();
        for paths in paths.chunks(PATHS_AT_ONCE) {
            let args: Vec<_> =
                status.split(' ').map(OsStr::new).chain(paths.iter().copied()).collect();
            let listed = Git::theirs(root).feed(&args, b"").await?;
            files.extend(
                listed.split(|&byte| byte == 0).filter_map(|entry| entry.get(3..)).map(text),
            );
        }
        Ok(files)
    }
}

/// What a person has begun on the branch. During a rebase, HEAD is detached from it.
fn unfinished(git_dir: &Path, reference: &str, checked_out: bool) -> Option<&'static str> {
    let begun = |marker: &Path| match std::fs::read(marker.join("head-name")) {
        Ok(name) => text(&name) == reference,
        Err(_) => checked_out && marker.exists(),
    };
    UNFINISHED.iter().find(|(marker, _)| begun(&git_dir.join(marker))).map(|(_, what)| *what)
}

//! A task's own branch: a worktree to make commits in, and a bundle to carry them elsewhere.
//!
//! gix has neither, so these run `git`. Paths must be absolute.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix::bstr::ByteSlice;

use crate::program::Program;
use crate::{Error, Location};

/// Checks out the HEAD of `repository` in the new folder `at`, on the new branch `branch`.
pub fn add_worktree(repository: &Location, at: &Path, branch: &str) -> Result<(), Error> {
    git(repository, &[b"worktree", b"add", b"-q", b"-b", branch.as_bytes(), bytes(at)]).map(drop)
}

/// Removes a worktree, which must be clean. Its branch goes too, unless it holds unmerged commits.
pub fn remove_worktree(repository: &Location, at: &Path, branch: &str) -> Result<(), Error> {
    git(repository, &[b"worktree", b"remove", bytes(at)])?;
    _ = git(repository, &[b"branch", b"-d", b"--", branch.as_bytes()]);
    Ok(())
}

/// Writes the commits that HEAD has gained since the commit `since` to `file`, if there are any.
///
/// Earlier commits that were never pushed go in too, since another clone would lack them.
pub fn bundle(checkout: &Location, since: Option<&str>, file: &Path) -> Result<bool, Error> {
    let mut range = String::from("HEAD");
    if let Some(since) = since {
        let gained = format!("{since}..HEAD");
        if git(checkout, &[b"rev-list", b"-1", gained.as_bytes()])?.is_empty() {
            return Ok(false);
        }
        let pushed = git(checkout, &[b"rev-parse", b"--remotes"])?;
        let tips = ["merge-base", since].into_iter().chain(pushed.lines()).map(str::as_bytes);
        let shared = git(checkout, &tips.collect::<Vec<_>>());
        range = shared.map_or(gained, |base| format!("{base}..HEAD"));
    }
    git(checkout, &[b"bundle", b"create", b"-q", bytes(file), range.as_bytes()]).map(|_| true)
}

/// Makes `branch` point at the commit `head` from the bundle in `file`, checking every object.
///
/// A branch that exists is only moved forward.
pub fn unbundle(into: &Location, file: &Path, head: &str, branch: &str) -> Result<(), Error> {
    git(into, &[b"bundle", b"verify", bytes(file)])?;
    let refspec = format!("{head}:refs/heads/{branch}");
    let options = "-c transfer.fsckObjects=true fetch -q --no-tags --no-recurse-submodules --";
    let arguments = options.split(' ').map(str::as_bytes).chain([bytes(file), refspec.as_bytes()]);
    git(into, &arguments.collect::<Vec<_>>()).map(drop)
}

pub(crate) fn git(location: &Location, arguments: &[&[u8]]) -> Result<String, Error> {
    Ok(Program::new(location)?.run(arguments)?.trim().to_str_lossy().into_owned())
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

//! Commits as `git log` lists them, with their notes and differences.

use std::collections::HashMap;
use std::io::Write;

use gix::bstr::ByteSlice;

use crate::branch::git;
use crate::program::Program;
use crate::{Error, Location};

/// A replacement could show another tree under a commit's id.
const AS_STORED: &[u8] = b"--no-replace-objects";

/// One commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    /// Its id.
    pub id: String,
    /// Its tree.
    pub tree: String,
    /// The first line of its message.
    pub title: String,
}

/// The commit that `revision` names, or for `A..B` those along first parents, the newest first.
pub fn commits(repository: &Location, revision: &str) -> Result<Vec<Logged>, Error> {
    let walk = if revision.contains("..") { "--first-parent" } else { "--no-walk" };
    let listed = list(repository, &[walk, "--format=%H %T %s"], revision)?;
    let commit = |line: &str| {
        let mut parts = line.splitn(3, ' ').map(String::from);
        Some(Logged {
            id: parts.next()?,
            tree: parts.next()?,
            title: parts.next().unwrap_or_default(),
        })
    };
    Ok(listed.lines().filter_map(commit).collect())
}

/// The messages of the commits in `range`, the oldest first.
pub fn messages(repository: &Location, range: &str) -> Result<Vec<String>, Error> {
    let listed = list(repository, &["--reverse", "--no-merges", "--format=%B%x00"], range)?;
    let messages = listed.split('\0').map(str::trim).filter(|message| !message.is_empty());
    Ok(messages.map(Into::into).collect())
}

/// What `head` changes since it left `base`, as a patch. No program that the repository names is run.
pub fn patch(repository: &Location, base: &str, head: &str) -> Result<Vec<u8>, Error> {
    let range = format!("{base}...{head}");
    let options = "diff --no-ext-diff --no-textconv --no-color --end-of-options";
    let arguments = [AS_STORED].into_iter().chain(options.split(' ').map(str::as_bytes));
    Program::new(repository)?.run(&arguments.chain([range.as_bytes()]).collect::<Vec<_>>())
}

/// The notes under `reference` that these commits have, by commit.
pub fn notes(
    repository: &Location,
    reference: &str,
    commits: &[Logged],
) -> Result<HashMap<String, Vec<u8>>, Error> {
    let listed = git(repository, &[b"notes", b"--ref", reference.as_bytes(), b"list"])?;
    let blobs: HashMap<_, _> =
        listed.lines().filter_map(|line| line.split_once(' ')).map(|(b, c)| (c, b)).collect();
    let wanted =
        commits.iter().filter_map(|it| Some(format!("{} {}\n", blobs.get(&*it.id)?, it.id)));
    let wanted: String = wanted.collect();
    let (reader, mut writer) = std::io::pipe().map_err(Error::NoGit)?;
    let batch: [&[u8]; 3] = [AS_STORED, b"cat-file", b"--batch=%(objectsize) %(rest)"];
    let output = std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(wanted.as_bytes()));
        Program::new(repository)?.ask(&batch, reader.into())
    })?;
    let mut rest = output.as_deref().unwrap_or_default();
    Ok(std::iter::from_fn(|| {
        let (header, after) = rest.split_once_str("\n")?;
        let (size, commit) = header.to_str().ok()?.split_once(' ')?;
        let (note, after) = after.split_at_checked(size.parse().ok()?)?;
        rest = after.get(1..)?;
        Some((commit.to_owned(), note.to_vec()))
    })
    .collect())
}

fn list(repository: &Location, options: &[&str], revision: &str) -> Result<String, Error> {
    let start = ["rev-list", "--no-commit-header"].into_iter().chain(options.iter().copied());
    let all = start.chain(["--end-of-options", revision, "--"]).map(str::as_bytes);
    git(repository, &[AS_STORED].into_iter().chain(all).collect::<Vec<_>>())
}

//! Asks the `git` program, for the repositories that gix cannot read.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use crate::history::{History, commit_time};
use crate::location::operation;
use crate::worktree::{Differences, Worktree};
use crate::{Commit, Error, Head, Location, Method, Role, Status, quote_path};

/// A checkout as the `git` program sees it.
pub(crate) struct Program<'a> {
    location: &'a Location,
    /// Whether git has to be told the git directory, since the root has no `.git`.
    displaced: bool,
    differences: Differences,
}

impl<'a> Program<'a> {
    pub(crate) fn new(location: &'a Location) -> Result<Self, Error> {
        let mut program = Self { location, displaced: false, differences: Differences::default() };
        if location.role != Role::Bare && !location.root.join(".git").exists() {
            // Naming the git directory skips git's check of its owner, so let git find it once.
            program.run(&[b"-C", location.git_dir.as_os_str().as_bytes(), b"rev-parse"])?;
            program.displaced = true;
        }
        Ok(program)
    }

    fn porcelain(&self, options: &[&[u8]]) -> Result<Vec<u8>, Error> {
        if self.location.role == Role::Bare {
            return Ok(Vec::new());
        }
        self.run(&[&[&b"status"[..], b"--porcelain", b"-z", b"--no-renames"], options].concat())
    }

    /// Reftable keeps some markers as references rather than files.
    fn has_marker(&self, marker: &str) -> bool {
        let git_dir = &self.location.git_dir;
        git_dir.join(marker).exists()
            || marker.ends_with("_HEAD")
                && git_dir.join("reftable").exists()
                && matches!(self.resolve(marker), Ok(Some(_)))
    }

    fn id(&self, command: &str, output: &[u8]) -> Result<ObjectId, Error> {
        ObjectId::from_hex(output.trim()).map_err(|_| self.failure(&[command.as_bytes()], output))
    }

    pub(crate) fn run(&self, args: &[&[u8]]) -> Result<Vec<u8>, Error> {
        let output = self.output(args, Stdio::null())?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(self.failure(args, &output.stderr))
        }
    }

    /// Runs a command for which exit status 1 means "no".
    pub(crate) fn ask(&self, args: &[&[u8]], stdin: Stdio) -> Result<Option<Vec<u8>>, Error> {
        let output = self.output(args, stdin)?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.failure(args, &output.stderr)),
        }
    }

    fn output(&self, args: &[&[u8]], stdin: Stdio) -> Result<std::process::Output, Error> {
        let mut command = Command::new("git");
        // A file system monitor would run a hook or start a daemon, and a lazy fetch would write.
        command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]);
        command.env("GIT_NO_LAZY_FETCH", "1").current_dir(&self.location.root).stdin(stdin);
        for name in REDIRECTING_VARIABLES {
            command.env_remove(name);
        }
        if self.displaced {
            command.env("GIT_DIR", &self.location.git_dir);
        }
        command.args(args.iter().map(|arg| OsStr::from_bytes(arg)));
        command.output().map_err(Error::NoGit)
    }

    fn hash(&self, option: &[u8], content: Stdio) -> Result<ObjectId, Error> {
        let output = self.ask(&[b"hash-object", b"--stdin", option], content)?;
        self.id("hash-object", &output.unwrap_or_default())
    }

    fn failure(&self, args: &[&[u8]], detail: &[u8]) -> Error {
        Error::Git {
            command: subcommand(args).to_str_lossy().into_owned(),
            root: self.location.root.clone(),
            detail: detail.trim().to_str_lossy().into_owned(),
        }
    }
}

impl Worktree for Program<'_> {
    fn status(&mut self) -> Result<Status, Error> {
        let head = self.resolve("HEAD")?.map(|id| {
            let full = id.to_string();
            let short = self.run(&[b"rev-parse", b"--short", full.as_bytes()])?;
            Ok(Head { full, short: short.trim().to_str_lossy().into_owned() })
        });
        let reference = self.ask(&[b"symbolic-ref", b"-q", b"HEAD"], Stdio::null())?;
        let branch =
            reference.as_ref().and_then(|name| name.trim_ascii().strip_prefix(b"refs/heads/"));
        Ok(Status {
            location: self.location.clone(),
            origin_url: self.location.origin_url(),
            head: head.transpose()?,
            branch: branch.map(quote_path),
            dirty: !self.porcelain(&[])?.is_empty(),
            operation: operation(|marker| self.has_marker(marker)),
            method: Method::Scanned,
        })
    }

    fn differences(&mut self) -> Result<&Differences, Error> {
        let mut found = Differences::default();
        for record in records(&self.porcelain(&[b"--untracked-files=all"])?) {
            let [index, tree, b' ', path @ ..] = record else {
                return Err(self.failure(&[b"status"], record));
            };
            match (index, tree) {
                (b'?', _) => found.untracked.insert(path.into()),
                (b'U', _) | (_, b'U') | (b'A', b'A') | (b'D', b'D') => {
                    found.conflicted.insert(path.into())
                }
                (_, b' ') => found.staged.insert(path.into()),
                _ => found.unstaged.insert(path.into()),
            };
        }
        self.differences = found;
        Ok(&self.differences)
    }

    fn is_tracked(&mut self, path: &BStr) -> Result<bool, Error> {
        let listed = self.run(&[b"ls-files", b"-z", b"--", &literal(path)])?;
        Ok(records(&listed).any(|record| record == path))
    }

    fn is_ignored(&mut self, path: &BStr) -> Result<bool, Error> {
        // This command refuses `:(literal)`; `./` keeps a leading colon from reading as magic.
        let path = [b"./", path.as_bytes()].concat();
        Ok(self.ask(&[b"check-ignore", b"-q", b"--no-index", &path], Stdio::null())?.is_some())
    }

    fn hash_file(&mut self, path: &BStr, file: File) -> Result<ObjectId, Error> {
        self.hash(&[b"--path=", path.as_bytes()].concat(), file.into())
    }

    fn hash_bytes(&mut self, content: &[u8]) -> Result<ObjectId, Error> {
        // Only the targets of links come here, and those fit in a pipe.
        let filled = io::pipe().and_then(|(reader, mut writer)| {
            writer.write_all(content)?;
            Ok(reader)
        });
        self.hash(b"--no-filters", filled.map_err(Error::NoGit)?.into())
    }
}

impl History for Program<'_> {
    fn resolve(&self, revision: &str) -> Result<Option<ObjectId>, Error> {
        let commit = format!("{revision}^{{commit}}");
        let found =
            self.ask(&[b"rev-parse", b"-q", b"--verify", commit.as_bytes()], Stdio::null())?;
        found.map(|output| self.id("rev-parse", &output)).transpose()
    }

    fn merge_base(&self, one: ObjectId, other: ObjectId) -> Result<Option<ObjectId>, Error> {
        let found = self.ask(&[b"merge-base", &hex(one), &hex(other)], Stdio::null())?;
        found.map(|output| self.id("merge-base", &output)).transpose()
    }

    fn differing(&self, old: ObjectId, new: ObjectId) -> Result<Vec<BString>, Error> {
        let submodules = b"--ignore-submodules=none";
        let listed = self.run(&[
            b"diff-tree",
            b"-r",
            b"-z",
            b"--name-only",
            submodules,
            &hex(old),
            &hex(new),
        ])?;
        Ok(records(&listed).map(BString::from).collect())
    }

    fn file_id(&self, commit: ObjectId, path: &BStr) -> Result<Option<ObjectId>, Error> {
        let listed = self.run(&[b"ls-tree", &hex(commit), b"--", &literal(path)])?;
        match listed.fields().collect::<Vec<_>>()[..] {
            [_, b"blob" | b"commit", id, ..] => self.id("ls-tree", id).map(Some),
            _ => Ok(None),
        }
    }

    fn last_commit(&self, head: ObjectId, path: &BStr) -> Result<Option<Commit>, Error> {
        // Unlike `log`, `rev-list` is deaf to settings such as `log.follow`.
        let format = b"--format=%H%n%an%n%at%n%s";
        let (head, path) = (hex(head), literal(path));
        let shown =
            self.run(&[b"rev-list", b"-1", b"--encoding=UTF-8", format, &head, b"--", &path])?;
        Ok(match shown.to_str_lossy().split('\n').collect::<Vec<_>>()[..] {
            [_header, id, author, time, subject, ..] => Some(Commit {
                id: id.to_owned(),
                author: author.to_owned(),
                time: commit_time(time.parse().unwrap_or(0)),
                subject: subject.to_owned(),
            }),
            _ => None,
        })
    }
}

/// The first of `args` that is neither one of git's own options nor the value of one.
fn subcommand<'a>(args: &[&'a [u8]]) -> &'a [u8] {
    match args {
        [b"-c" | b"-C", _, rest @ ..] | [[b'-', ..], rest @ ..] => subcommand(rest),
        _ => args.first().copied().unwrap_or_default(),
    }
}

fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

fn literal(path: &BStr) -> Vec<u8> {
    [b":(literal)", path.as_bytes()].concat()
}

fn hex(id: ObjectId) -> Vec<u8> {
    id.to_string().into_bytes()
}

/// Set inside hooks and by wrappers, these would turn git to another repository or view of it.
const REDIRECTING_VARIABLES: [&str; 21] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_CEILING_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

#[cfg(test)]
mod tests {
    use super::subcommand;

    #[test]
    fn a_failure_names_the_subcommand_whatever_comes_before_it() {
        for start in ["", "--no-replace-objects ", "-c a=b ", "-C dir --bare "] {
            let line = format!("{start}rev-list -1");
            assert_eq!(
                subcommand(&Vec::from_iter(line.split(' ').map(str::as_bytes))),
                b"rev-list"
            );
        }
    }
}

//! Finds the checkout that holds a path, from a few small files and no environment.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix::bstr::ByteSlice;
use gix::config::file::{includes, init};
use gix::config::{File as Config, Source};

use crate::Error;
use crate::error::if_present;
use crate::paths::{as_path, read_regular};

/// Finds the checkout that holds `path`: the innermost repository, after following symbolic links.
///
/// Returns `None` when the path does not exist or is in no repository. It reads no index and starts
/// no thread or process.
pub fn locate(path: &Path) -> Result<Option<Location>, Error> {
    Site::holding(path)?.map(|site| site.location()).transpose()
}

/// As [`locate`], for a path that has to be in a checkout.
pub fn require(path: &Path) -> Result<Location, Error> {
    locate(path)?.ok_or_else(|| Error::NotACheckout(path.into()))
}

/// The identity of a checkout on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The canonical root of the working tree; the git directory if there is none.
    pub root: PathBuf,
    /// The canonical git directory. Each linked worktree has its own.
    pub git_dir: PathBuf,
    /// The device of `git_dir`.
    pub dev: u64,
    /// The inode of `git_dir`.
    pub ino: u64,
    /// When `git_dir` was made, if the file system records that. Inode numbers are soon reused, so
    /// this is what tells a fresh clone from the one that it replaced.
    pub born: Option<SystemTime>,
    /// How the working tree relates to the repository.
    pub role: Role,
}

/// How a working tree relates to its repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The repository's own working tree. A submodule's is one too.
    Primary,
    /// Made by `git worktree add`.
    Linked,
    /// There is no working tree.
    Bare,
}

impl Location {
    /// `remote.origin.url` from the repository's configuration and the files that it includes,
    /// verbatim: credentials are kept and `insteadOf` is not applied.
    pub fn origin_url(&self) -> Option<String> {
        let mut config = own_config(&self.git_dir, &common_dir(&self.git_dir).ok()?).ok()?;
        if ["include", "includeIf"].iter().any(|name| config.sections_by_name(name).is_some()) {
            let head = read_regular(&self.git_dir.join("HEAD")).ok()??;
            let branch = head.strip_prefix(b"ref:").map(|name| name.trim().as_bstr());
            let branch = branch.and_then(|name| name.try_into().ok());
            follow_includes(&mut config, &self.git_dir, branch, |_| {}).ok()?;
        }
        Some(config.string("remote.origin.url")?.to_string())
    }
}

/// What the folders alone say about a checkout, before any configuration is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    /// The folder whose `.git` led here; `None` when the path is inside the git directory.
    holder: Option<PathBuf>,
    git_dir: PathBuf,
    common_dir: PathBuf,
    inode: Inode,
}

impl Site {
    pub(crate) fn holding(path: &Path) -> Result<Option<Self>, Error> {
        let failed = |cause| Error::io(path, cause);
        let Some(path) = if_present(path.canonicalize()).map_err(failed)? else { return Ok(None) };
        for folder in path.ancestors() {
            if let Some(site) = Self::rooted_at(folder).map_err(failed)? {
                return Ok(Some(site));
            }
            if let Some(site) = Self::of_git_dir(folder.to_owned(), None).map_err(failed)? {
                return Ok(Some(site));
            }
        }
        Ok(None)
    }

    /// The repository that `folder/.git` is or points to. `folder` must be canonical.
    pub(crate) fn rooted_at(folder: &Path) -> io::Result<Option<Self>> {
        let dot_git = folder.join(".git");
        let Some(found) = if_present(dot_git.symlink_metadata())? else { return Ok(None) };
        let git_dir = if found.is_dir() {
            Some(dot_git)
        } else if found.is_symlink() && dot_git.is_dir() {
            Some(dot_git.canonicalize()?)
        } else {
            follow_pointer(folder, ".git", b"gitdir: ")?
        };
        git_dir.map_or(Ok(None), |git_dir| Self::of_git_dir(git_dir, Some(folder)))
    }

    /// Applies git's own test: a plausible `HEAD`, with `objects` and `refs` to go with it.
    fn of_git_dir(git_dir: PathBuf, holder: Option<&Path>) -> io::Result<Option<Self>> {
        let head = git_dir.join("HEAD");
        let plausible = match read_regular(&head)? {
            Some(text) => {
                let is_id = |start: &[u8]| start.iter().all(u8::is_ascii_hexdigit);
                text.starts_with(b"ref:") || text.get(..40).is_some_and(is_id)
            }
            None => fs::read_link(head).is_ok_and(|target| target.starts_with("refs")),
        };
        if !plausible {
            return Ok(None);
        }
        let common_dir = common_dir(&git_dir)?;
        if !(common_dir.join("objects").is_dir() && common_dir.join("refs").is_dir()) {
            return Ok(None);
        }
        Ok(if_present(git_dir.metadata())?.map(|found| Self {
            holder: holder.map(Path::to_owned),
            git_dir,
            common_dir,
            inode: Inode::of(&found),
        }))
    }

    pub(crate) fn location(&self) -> Result<Location, Error> {
        let (root, role) = match self.worktree().map_err(|cause| Error::io(&self.git_dir, cause))? {
            Some(root) if self.git_dir == self.common_dir => (root, Role::Primary),
            Some(root) => (root, Role::Linked),
            None => (self.git_dir.clone(), Role::Bare),
        };
        let Inode { dev, ino, born } = self.inode;
        Ok(Location { root, git_dir: self.git_dir.clone(), dev, ino, born, role })
    }

    fn worktree(&self) -> io::Result<Option<PathBuf>> {
        let parent = |path: &Path| path.parent().map(Path::to_owned);
        if self.git_dir != self.common_dir {
            return Ok(match &self.holder {
                Some(holder) => Some(holder.clone()),
                None => follow_pointer(&self.git_dir, "gitdir", b"")?.as_deref().and_then(parent),
            });
        }
        let config = own_config(&self.git_dir, &self.common_dir)?;
        if is_set(&config, "core.bare") {
            return Ok(None);
        }
        if let Some(worktree) = config.string("core.worktree") {
            return if_present(self.git_dir.join(as_path(&worktree)).canonicalize());
        }
        let beside = || parent(&self.git_dir).filter(|_| self.git_dir.ends_with(".git"));
        Ok(self.holder.clone().or_else(beside))
    }
}

/// Tells a file or folder from whatever takes its path later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    dev: u64,
    ino: u64,
    born: Option<SystemTime>,
}

impl Inode {
    pub(crate) fn of(found: &Metadata) -> Self {
        Self { dev: found.dev(), ino: found.ino(), born: found.created().ok() }
    }
}

/// The folder that holds what all the worktrees of a repository share.
pub(crate) fn common_dir(git_dir: &Path) -> io::Result<PathBuf> {
    Ok(follow_pointer(git_dir, "commondir", b"")?.unwrap_or_else(|| git_dir.to_owned()))
}

/// The operation in progress, judged by the markers that `exists` finds in the git directory.
pub(crate) fn operation(exists: impl Fn(&str) -> bool) -> Option<&'static str> {
    // A rebase comes first, because it leaves the markers of the merges and picks that it makes.
    const MARKERS: [(&str, &str); 7] = [
        ("rebase-merge", "rebase"),
        ("rebase-apply/applying", "am"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
        ("BISECT_LOG", "bisect"),
    ];
    MARKERS.into_iter().find(|(marker, _)| exists(marker)).map(|(_, name)| name)
}

/// Merges in the files that `config` includes, and names each to `observe`, even if it is missing.
pub(crate) fn follow_includes(
    config: &mut Config,
    git_dir: &Path,
    branch_name: Option<&gix::refs::FullNameRef>,
    observe: impl FnMut(&Path),
) -> gix::Result<()> {
    let home = gix::path::env::home_dir();
    let includes = includes::Options {
        conditional: includes::conditional::Context { git_dir: Some(git_dir), branch_name },
        ..includes::Options::follow_without_conditional(home.as_deref())
    };
    config.resolve_includes_with_observer(init::Options { includes, ..Default::default() }, observe)
}

pub(crate) fn is_set(config: &Config, key: &str) -> bool {
    matches!(config.boolean(key), Ok(Some(true)))
}

/// The repository's own configuration files, without their includes.
fn own_config(git_dir: &Path, common_dir: &Path) -> io::Result<Config> {
    let read = |path: PathBuf, source| {
        let text = read_regular(&path)?.unwrap_or_default();
        let origin = gix::config::file::Metadata::from(source).at(path);
        let options = init::Options { lossy: true, ..Default::default() };
        Config::from_bytes_no_includes(&text, origin, options).map_err(io::Error::other)
    };
    let mut config = read(common_dir.join("config"), Source::Local)?;
    if is_set(&config, "extensions.worktreeConfig") {
        let own = read(git_dir.join("config.worktree"), Source::Worktree)?;
        config.append(own).map_err(io::Error::other)?;
    }
    Ok(config)
}

/// The canonical path that the file `name` in `folder` holds after `prefix`, if both exist.
fn follow_pointer(folder: &Path, name: &str, prefix: &[u8]) -> io::Result<Option<PathBuf>> {
    let text = read_regular(&folder.join(name))?;
    let Some(target) = text.as_ref().and_then(|text| text.strip_prefix(prefix)) else {
        return Ok(None);
    };
    let target = target.trim_end_with(|c| c == '\n' || c == '\r');
    if_present(folder.join(as_path(target)).canonicalize())
}

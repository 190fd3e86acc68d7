//! Looks at the one file that a question names, and at nothing outside the checkout.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use gix::bstr::{BStr, BString, ByteSlice};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use crate::error::if_present;
use crate::location::Site;
use crate::paths::{as_path, open_regular, unquote_path};
use crate::worktree::Worktree;
use crate::{Error, FileState, Location, Provenance, Role, quote_path};

/// Everything about the file at `asked` but its history, and its path as git keeps it.
pub(crate) fn examine(
    worktree: &mut dyn Worktree,
    asked: &str,
) -> Result<(Provenance, BString), Error> {
    let status = worktree.status()?;
    let refuse = |reason| Error::BadPath { path: asked.to_owned(), reason };
    let path = relative_path(&status.location, asked).map_err(refuse)?;
    let root = &status.location.root;
    let found = find(root, as_path(&path))
        .map_err(|cause| Error::io(&root.join(as_path(&path)), cause))?
        .map_err(refuse)?;

    let (state, hidden) = judge(worktree, path.as_bstr(), &found)?;
    let blob = match found {
        Found::Folder if matches!(state, FileState::Missing) => {
            return Err(refuse("it is a folder"));
        }
        Found::File(file) if !hidden => Some(worktree.hash_file(path.as_bstr(), file)?),
        Found::Link(target) if !hidden => Some(worktree.hash_bytes(&target)?),
        _ => None,
    };
    let blob = blob.map(|id| id.to_string());
    let quoted = quote_path(&path);
    Ok((Provenance { status, path: quoted, state, blob, head_blob: None, last_commit: None }, path))
}

/// The file's state, and whether it is ignored. A file that was removed from the index can be both
/// staged and ignored.
fn judge(
    worktree: &mut dyn Worktree,
    path: &BStr,
    found: &Found,
) -> Result<(FileState, bool), Error> {
    let tracked = worktree.is_tracked(path)?;
    let present = !matches!(found, Found::Nothing | Found::Folder);
    let ignored = present && !tracked && worktree.is_ignored(path)?;
    let differences = worktree.differences()?;
    let unstaged = differences.unstaged.contains(path);
    let staged = differences.staged.contains(path);
    let state = match found {
        _ if differences.conflicted.contains(path) => FileState::Conflicted,
        Found::Nothing | Found::Folder if unstaged => FileState::Deleted,
        _ if unstaged => FileState::Modified,
        _ if staged && !tracked && !present => FileState::Deleted,
        _ if staged => FileState::Staged,
        _ if tracked => FileState::Clean,
        _ if ignored => FileState::Ignored,
        _ if present => FileState::Untracked,
        _ => FileState::Missing,
    };
    Ok((state, ignored))
}

fn relative_path(location: &Location, asked: &str) -> Result<BString, &'static str> {
    if location.role == Role::Bare {
        return Err("the repository is bare");
    }
    let bytes = unquote_path(asked);
    if bytes.contains(&0) {
        return Err("it holds a NUL");
    }
    let mut path = as_path(&bytes);
    if path.components().any(|part| part == Component::ParentDir) {
        return Err("it holds `..`");
    }
    if path.is_absolute() {
        // The asker may know the root through a link. The outermost match leaves any link inside
        // the checkout to be refused later.
        let is_root = |start: &&Path| start.canonicalize().is_ok_and(|real| real == location.root);
        let root = path.ancestors().filter(is_root).last();
        path = root
            .and_then(|root| path.strip_prefix(root).ok())
            .ok_or("it is outside the checkout")?;
    }
    let parts: Vec<_> = path.iter().map(|part| part.as_bytes()).filter(|p| p != b".").collect();
    if parts.is_empty() {
        return Err("it is the root");
    }
    if parts.iter().any(|part| part.eq_ignore_ascii_case(b".git"))
        || location.root.join(path).starts_with(&location.git_dir)
    {
        return Err("it is in a git directory");
    }
    Ok(parts.join(&b'/').into())
}

enum Found {
    File(File),
    /// A symbolic link, with its target.
    Link(Vec<u8>),
    /// A submodule or nested repository.
    Repository,
    Folder,
    /// A FIFO, socket or device.
    Special,
    Nothing,
}

/// Descends from folder handle to folder handle, so that swapping one for a link cannot lead out.
/// The inner error is a reason to refuse the path.
fn find(root: &Path, path: &Path) -> io::Result<Result<Found, &'static str>> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder: OwnedFd = rustix::fs::open(root, flags, Mode::empty())?;
    let mut reached = root.to_owned();
    let mut parts = path.iter().peekable();
    while let Some(name) = parts.next() {
        let found = if_present(rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW))?;
        let Some(found) = found else { break };
        let last = parts.peek().is_none();
        reached.push(name);
        return Ok(match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory if Site::rooted_at(&reached)?.is_some() => {
                if last {
                    Ok(Found::Repository)
                } else {
                    Err("it is in a nested repository")
                }
            }
            FileType::Directory if last => Ok(Found::Folder),
            FileType::Directory => {
                folder = rustix::fs::openat(&folder, name, flags, Mode::empty())?;
                continue;
            }
            FileType::Symlink if last => {
                Ok(Found::Link(rustix::fs::readlinkat(&folder, name, Vec::new())?.into_bytes()))
            }
            FileType::Symlink => Err("it leads through a symbolic link"),
            _ if !last => break,
            FileType::RegularFile => Ok(open_regular(&folder, name.as_ref(), OFlags::NOFOLLOW)?
                .map_or(Found::Special, |(file, _)| Found::File(file))),
            _ => Ok(Found::Special),
        });
    }
    Ok(Ok(Found::Nothing))
}

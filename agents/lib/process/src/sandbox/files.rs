//! Writing into folders that a confined command has had, where any name may be a planted link.
//!
//! No command may be running in that folder meanwhile.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::process::{getgid, getuid};

use super::{Error, Sandbox};

/// Writes the file `relative` below `root`, replacing any link on the way instead of following it.
pub fn put(root: &Path, relative: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Error> {
    create(&clear(root, relative.as_ref())?, 0o600, bytes)
}

/// Copies the files and folders of a repository's `copy` setting from its folder into a clone.
///
/// One that does not exist is left out, and no link is followed on either side.
pub fn copy_in(names: &[String], repository: &Path, clone: &Path) -> Result<(), Error> {
    let mut left = names.iter().map(copyable).collect::<Result<Vec<_>, _>>()?;
    while let Some(relative) = left.pop() {
        let source = repository.join(&relative);
        if relative.ancestors().any(|it| it != Path::new("") && repository.join(it).is_symlink()) {
            let cause = io::Error::other("a link is never copied; name the file itself in `copy`");
            return Err(Error::File { path: source, cause });
        }
        let Ok(about) = source.metadata() else { continue };
        if about.is_dir() {
            let entries = source.read_dir().map_err(Error::at(&source))?.flatten();
            let plain = entries.filter(|entry| !entry.path().is_symlink());
            left.extend(plain.map(|entry| relative.join(entry.file_name())));
        } else if about.is_file() {
            let bytes = fs::read(&source).map_err(Error::at(&source))?;
            create(&clear(clone, &relative)?, about.permissions().mode() & 0o777, &bytes)?;
        }
    }
    Ok(())
}

/// Removes whatever is at `path`, even folders that were made read-only, as Go's cache is.
pub fn remove(path: &Path) -> Result<(), Error> {
    let Ok(about) = path.symlink_metadata() else { return Ok(()) };
    if !about.is_dir() {
        return fs::remove_file(path).map_err(Error::at(path));
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut left = vec![path.to_owned()];
    while let Some(dir) = left.pop() {
        _ = fs::set_permissions(&dir, Permissions::from_mode(0o700));
        let entries = dir.read_dir().into_iter().flatten().flatten();
        let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        left.extend(dirs.map(|entry| entry.path()));
    }
    fs::remove_dir_all(path).map_err(Error::at(path))
}

impl Sandbox {
    /// Makes the private folder: the home, `hivebus` for `PATH`, and the files of `/etc`.
    pub(super) fn furnish(&self) -> Result<(), Error> {
        for dir in ["home", "tmp", "bin", "etc"] {
            make_dir(&self.private.join(dir))?;
        }
        link(&self.private, "bin/hivebus".as_ref(), &self.program)?;
        let etc = self.private.join("etc");
        self.etc_files().iter().try_for_each(|(name, text)| put(&etc, name, text.as_bytes()))
    }

    /// A machine with one user, and what the caller adds.
    pub(super) fn etc_files(&self) -> BTreeMap<PathBuf, String> {
        let (user, group, home) = (getuid().as_raw(), getgid().as_raw(), self.home());
        let own = [
            ("passwd".into(), format!("agent:x:{user}:{group}::{}:/bin/sh\n", home.display())),
            ("group".into(), format!("agent:x:{group}:\n")),
            ("hosts".into(), "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
        ];
        own.into_iter().chain(self.etc.clone()).collect()
    }
}

pub(super) fn make_dir(dir: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(Error::at(dir))
}

pub(super) fn link(root: &Path, relative: &Path, target: &Path) -> Result<(), Error> {
    let path = clear(root, relative)?;
    symlink(target, &path).map_err(Error::at(&path))
}

/// Makes real folders down to `relative`, and frees its name.
pub(super) fn clear(root: &Path, relative: &Path) -> Result<PathBuf, Error> {
    let mut path = root.to_owned();
    for part in &below(relative)? {
        make_dir(&path)?;
        path.push(part);
        if !path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            remove(&path)?;
        }
    }
    remove(&path)?;
    Ok(path)
}

/// `path` without its `.` parts, if it names something within the folder that it starts from.
pub(super) fn below(path: &Path) -> Result<PathBuf, Error> {
    let plain: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let within = plain.components().all(|part| matches!(part, Component::Normal(_)));
    if !within || plain == Path::new("") {
        return Err(Error::Setting(format!("{path:?} must be a relative path with no `..`")));
    }
    Ok(plain)
}

pub(super) fn copyable(name: &String) -> Result<PathBuf, Error> {
    let path = below(name.as_ref())?;
    if path.starts_with(".git") {
        return Err(Error::Setting(format!("{name:?} is git's own; take it out of `copy`")));
    }
    Ok(path)
}

fn create(path: &Path, mode: u32, bytes: &[u8]) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(bytes)).map_err(Error::at(path))
}

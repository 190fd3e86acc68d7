//! Files in a folder that an agent can write, even meanwhile. No link is followed, and nothing but
//! a plain file is read.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};

/// How deep and how wide a search goes. A CLI's records need far less, and an agent may make far more.
const SEARCH_DEPTH: usize = 6;
const SEARCH_ENTRIES: usize = 4096;

/// The folder itself is where the worker made it. Anything below it may be a trap.
#[derive(Clone, Copy)]
pub(crate) struct Untrusted<'a>(pub(crate) &'a Path);

impl Untrusted<'_> {
    pub(crate) fn open(self, file: &Path) -> io::Result<File> {
        let (dir, name) = self.holder(file)?;
        // Opening a named pipe would otherwise wait for its writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(fs::openat(dir, name, flags, Mode::empty())?);
        file.metadata()?.is_file().then_some(file).ok_or_else(|| io::Error::other("not a file"))
    }

    /// Puts a new file in the place of whatever has this name.
    pub(crate) fn write(self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let (dir, name) = self.holder(file)?;
        let draft = name.with_added_extension("hivebus");
        _ = fs::unlinkat(&dir, &draft, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut new = File::from(fs::openat(&dir, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        new.write_all(bytes)?;
        Ok(fs::renameat(&dir, &draft, &dir, name)?)
    }

    /// The files below `folder` whose names end in `extension`.
    pub(crate) fn find(self, folder: &Path, extension: &str) -> Vec<PathBuf> {
        let (mut found, mut folders, mut left) = (vec![], vec![(folder.into(), 0)], SEARCH_ENTRIES);
        while let Some((folder, depth)) = folders.pop() {
            let folder: PathBuf = folder;
            let Ok(Ok(entries)) = self.folder(&folder).map(Dir::new) else { continue };
            for entry in entries.map_while(Result::ok).take(left) {
                left -= 1;
                let name = entry.file_name().to_string_lossy();
                let path = folder.join(&*name);
                if path.extension().is_some_and(|end| end == extension) {
                    found.push(path);
                } else if entry.file_type() != FileType::RegularFile
                    && !name.starts_with('.')
                    && depth < SEARCH_DEPTH
                {
                    folders.push((path, depth + 1));
                }
            }
        }
        found
    }

    fn holder(self, file: &Path) -> io::Result<(OwnedFd, &Path)> {
        let (folder, name) = file.parent().zip(file.file_name()).ok_or_else(outside)?;
        Ok((self.folder(folder)?, name.as_ref()))
    }

    fn folder(self, folder: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut dir = fs::open(self.0, flags, Mode::empty())?;
        for part in folder.components().filter(|part| *part != Component::CurDir) {
            let Component::Normal(name) = part else { return Err(outside()) };
            dir = fs::openat(&dir, name, flags, Mode::empty())?;
        }
        Ok(dir)
    }
}

fn outside() -> io::Error {
    io::Error::other("the path leaves its folder")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_is_followed() {
        let top = tempfile::tempdir().unwrap();
        let [inside, secret] = ["inside", "secret.jsonl"].map(|name| top.path().join(name));
        std::fs::create_dir(&inside).unwrap();
        std::fs::write(&secret, "kept").unwrap();
        symlink(&secret, inside.join("file")).unwrap();
        symlink(top.path(), inside.join("up")).unwrap();
        let folder = Untrusted(&inside);
        for trap in ["file", "up/secret.jsonl", "../secret.jsonl", secret.to_str().unwrap()] {
            assert!(folder.open(trap.as_ref()).is_err(), "{trap}");
            assert_eq!(folder.write(trap.as_ref(), b"lost").is_ok(), trap == "file");
        }
        assert_eq!(std::fs::read(&secret).unwrap(), b"kept");

        std::fs::create_dir_all(inside.join("a/b")).unwrap();
        folder.write("a/b/own.jsonl".as_ref(), b"own").unwrap();
        assert_eq!(folder.find("".as_ref(), "jsonl"), [Path::new("a/b/own.jsonl")]);
        let own = folder.open("a/b/own.jsonl".as_ref()).unwrap();
        assert_eq!(io::read_to_string(own).unwrap(), "own");
    }
}

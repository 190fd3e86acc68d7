//! A private repository in which others' commits are looked at, away from the real one.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::branch::{git, unbundle};
use crate::{Error, Location, require};

/// A bare repository that borrows the objects of a real one, and has none of its settings or hooks.
#[derive(Clone, Debug)]
pub struct Mirror {
    own: Location,
    source: Location,
}

impl Mirror {
    /// Opens the mirror of the repository at `source` in the folder `dir`, making it if need be.
    pub fn open(dir: &Path, source: &Path) -> Result<Self, Error> {
        let source = require(source)?;
        if !dir.join("objects/info").exists() {
            let format = git(&source, &[b"rev-parse", b"--show-object-format"])?;
            let format = format!("--object-format={format}");
            let folder = dir.as_os_str().as_bytes();
            git(&source, &[b"init", b"-q", b"--bare", b"--template=", format.as_bytes(), folder])?;
        }
        let alternates = dir.join("objects/info/alternates");
        std::fs::write(&alternates, objects_of(&source)?.as_os_str().as_bytes())
            .map_err(|error| Error::io(&alternates, error))?;
        Ok(Self { own: require(dir)?, source })
    }

    /// The mirror itself.
    pub fn location(&self) -> &Location {
        &self.own
    }

    /// The real repository.
    pub fn source(&self) -> &Location {
        &self.source
    }

    /// Takes in the commit `head` from the bundle in `file`, checking every object.
    pub fn import(&self, file: &Path, head: &str) -> Result<(), Error> {
        if gix::ObjectId::from_hex(head.as_bytes()).is_err() {
            return Err(Error::UnknownBase(head.into()));
        }
        unbundle(&self.own, file, head, &format!("imported/{head}"))
    }
}

/// The folder that holds a repository's objects.
pub fn objects_of(repository: &Location) -> Result<PathBuf, Error> {
    let path =
        git(repository, &[b"rev-parse", b"--path-format=absolute", b"--git-path", b"objects"]);
    path.map(Into::into)
}

/// The commit that the first of these references to exist points at.
pub fn tip(repository: &Location, references: &[String]) -> Result<String, Error> {
    let commit = |name: &String| {
        git(repository, &[b"show-ref", b"--verify", b"--hash", b"--", name.as_bytes()]).ok()
    };
    let missing = || Error::UnknownBase(references.last().cloned().unwrap_or_default());
    references.iter().find_map(commit).ok_or_else(missing)
}

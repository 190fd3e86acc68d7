//! Reading and replacing files that belong to another program.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use hivebus_client::files;
use tempfile::NamedTempFile;

use super::{Error, Problem};
use crate::Flaw;
use crate::merge::line_at;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// A file's next state, ready to take effect in one step.
pub(super) struct Staged {
    target: PathBuf,
    /// `None` deletes the file.
    replacement: Option<NamedTempFile>,
}

/// The text of a file with any byte-order mark, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, Error> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::at(path))?,
    };
    String::from_utf8(bytes).map(Some).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        Error::at(path)(Problem::Flawed(Flaw { line, cause: "it is not saved as UTF-8".into() }))
    })
}

impl Staged {
    /// Writes `text` beside the file that `path` leads to, with that file's mode and owner.
    pub(super) fn new(path: &Path, text: Option<&str>) -> io::Result<Self> {
        let target = follow(path);
        // Renaming would get past a file that the user has made read-only.
        let present = match OpenOptions::new().write(true).open(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        if present.as_ref().is_some_and(|present| !present.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let Some(text) = text else { return Ok(Self { target, replacement: None }) };
        files::make_private_dir(files::parent(&target))?;
        let mut file = NamedTempFile::new_in(files::parent(&target))?;
        file.write_all(text.as_bytes())?;
        if let Some(present) = present {
            let made = file.as_file().metadata()?;
            if (made.uid(), made.gid()) != (present.uid(), present.gid()) {
                fchown(&file, Some(present.uid()), Some(present.gid()))?;
            }
            file.as_file().set_permissions(present.permissions())?;
        }
        file.as_file().sync_all()?;
        Ok(Self { target, replacement: Some(file) })
    }

    pub(super) fn commit(self) -> io::Result<()> {
        match self.replacement {
            Some(file) => drop(file.persist(&self.target)?),
            None => fs::remove_file(&self.target)?,
        }
        files::sync_parent(&self.target)
    }
}

/// Where `path` leads, even if nothing is there yet.
fn follow(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|to| files::parent(path).join(to));
    std::iter::successors(Some(path.into()), next).take(MOST_LINKS).last().unwrap_or_default()
}

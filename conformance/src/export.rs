//! Writes the fixtures, schemas and vectors out, for implementations in other languages.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::Serialize;

use crate::{Error, Fixture, SIGNING_VECTORS};

/// What [`export`] does about a file that is already there with other content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// Fail, and write nothing at all.
    #[default]
    Keep,
    /// Write over it.
    Replace,
}

/// What [`export`] did. Paths start from the folder that it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The files that were made or replaced.
    pub written: Vec<PathBuf>,
    /// The files that were already right.
    pub unchanged: Vec<PathBuf>,
}

/// Writes `fixtures/NAME.json` and `schemas/NAME.schema.json` for each [`Fixture`], and
/// `signing-vectors.json`, into `dir`, which is made if need be. Other files are left alone.
///
/// # Errors
/// If a file differs and is to be kept, or if a file cannot be read or written.
pub fn export(dir: impl AsRef<Path>, existing: Existing) -> Result<Exported, Error> {
    let dir = dir.as_ref();
    let mut exported = Exported::default();
    let (mut pending, mut differing) = (Vec::new(), Vec::new());
    for (name, text) in contents() {
        let path = dir.join(&name);
        match fs::read(&path) {
            Ok(found) if found == text.as_bytes() => {
                exported.unchanged.push(name);
                continue;
            }
            Ok(_) => differing.push(path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error::writing(&path)(error)),
        }
        pending.push((name, text));
    }
    if existing == Existing::Keep && !differing.is_empty() {
        return Err(Error::WouldReplace(differing));
    }
    for (name, text) in pending {
        let path = dir.join(&name);
        let folder = path.parent().unwrap_or(dir);
        fs::create_dir_all(folder).map_err(Error::writing(folder))?;
        fs::write(&path, text).map_err(Error::writing(&path))?;
        exported.written.push(name);
    }
    Ok(exported)
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} written, {} unchanged", self.written.len(), self.unchanged.len())
    }
}

fn contents() -> impl Iterator<Item = (PathBuf, String)> {
    let each = Fixture::all().iter().flat_map(|fixture| {
        [
            (format!("fixtures/{}", fixture.file_name()).into(), fixture.text().into()),
            (format!("schemas/{}.schema.json", fixture.stem()).into(), fixture.schema()),
        ]
    });
    each.chain([("signing-vectors.json".into(), SIGNING_VECTORS.into())])
}

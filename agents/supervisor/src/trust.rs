//! Which settings the operator has read. A file can arrive with a `git pull`, and it names commands.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hivebus_client::{Home, files};
use hivebus_protocol::{Digest, json};

use crate::{Error, Settings};

/// Settings that the operator wrote or agreed to, exactly as they are.
#[derive(Clone, Debug)]
pub struct Trusted(Settings);

/// What the operator has said of a file.
#[derive(Debug)]
pub enum Standing {
    /// It may be used.
    Trusted(Trusted),
    /// It was trusted, and has changed since.
    Changed(Settings),
    /// It has not been seen before.
    New(Settings),
}

impl Standing {
    /// A file in the home itself is the operator's own.
    pub fn of(settings: Settings, home: &Home) -> Result<Self, Error> {
        let own =
            home.path().canonicalize().is_ok_and(|home| settings.file().parent() == Some(&home));
        Ok(match records(home)?.get(settings.file()) {
            known if own || known == Some(&settings.digest()) => Self::Trusted(Trusted(settings)),
            Some(_) => Self::Changed(settings),
            None => Self::New(settings),
        })
    }
}

impl Trusted {
    /// Records the operator's agreement to these settings, in place of any earlier text of the file.
    pub fn record(settings: Settings, home: &Home) -> Result<Self, Error> {
        let path = record_file(home);
        let _writing = files::lock(&path).map_err(|error| Error::file(&path, error))?;
        let mut records = records(home)?;
        records.insert(settings.file().into(), settings.digest());
        let text =
            serde_json::to_value(&records).map_err(|error| Error::file(settings.file(), error))?;
        files::replace(&path, json::pretty(&text).as_bytes()).map_err(|e| Error::file(&path, e))?;
        Ok(Self(settings))
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.0
    }
}

fn records(home: &Home) -> Result<BTreeMap<PathBuf, Digest>, Error> {
    let path = record_file(home);
    let text = files::read(&path).map_err(|error| Error::file(&path, error))?;
    let damaged =
        |error| Error::file(&path, format!("{error}; delete it, and trust each file again"));
    serde_json::from_str(text.as_deref().unwrap_or("{}")).map_err(damaged)
}

fn record_file(home: &Home) -> PathBuf {
    home.path().join("trusted.json")
}

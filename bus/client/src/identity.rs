//! A name and its signing key, in memory or in a file.
//!
//! A key file has one `NAME SEED` line for each key that the name has had, newest first. The old
//! ones stay because another bus may not have seen the rotation, and because a rotation that is
//! cut short must not lock its owner out. `ssh-agent:PUBLIC_KEY` stands for a seed that the agent
//! keeps.

use std::path::{Path, PathBuf};

use hivebus_protocol::SecretKey;

use crate::{Error, files, ssh_agent};

/// Who a client is.
#[derive(Clone, Debug)]
pub struct Identity {
    name: String,
    key: SecretKey,
    older: Vec<SecretKey>,
    file: Option<PathBuf>,
}

impl Identity {
    /// `name` with a key that the caller keeps.
    pub fn new(name: impl Into<String>, key: SecretKey) -> Self {
        Self { name: name.into(), key, older: Vec::new(), file: None }
    }

    /// `name` with a new key that is never stored. The name stays claimed after the key is gone.
    pub fn generate(name: impl Into<String>) -> Self {
        Self::new(name, SecretKey::generate())
    }

    /// Reads a key file, if there is one.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        let Some(text) = files::read(path).map_err(|error| Error::file(path, error))? else {
            return Ok(None);
        };
        let damaged =
            || Error::file(path, "not a key file (lines of NAME SEED); restore or delete it");
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let keys = lines.map(|line| {
            let (name, seed) = line.rsplit_once(' ')?;
            Some(match seed.strip_prefix(ssh_agent::PREFIX) {
                Some(public) => (name, ssh_agent::key(public.parse().ok()?, path)),
                None => (name, seed.parse().ok()?),
            })
        });
        let mut keys = keys.collect::<Option<Vec<_>>>().ok_or_else(damaged)?.into_iter();
        let (name, key) = keys.next().ok_or_else(damaged)?;
        let older = keys.map(|(_, key)| key).collect();
        Ok(Some(Self { name: name.into(), key, older, file: Some(path.into()) }))
    }

    /// Reads a key file, making it first if need be. Of many racing callers, all get one key.
    pub fn open_or_create(name: &str, path: &Path) -> Result<Self, Error> {
        let identity = match Self::open(path)? {
            Some(identity) => identity,
            None => {
                let _writing = files::lock(path).map_err(|error| Error::file(path, error))?;
                Self::open(path)?.map_or_else(|| Self::generate(name).save_as(path), Ok)?
            }
        };
        let misplaced =
            format!("it holds the key of {:?}, not of {name}; move it away", identity.name);
        if identity.name == name { Ok(identity) } else { Err(Error::file(path, misplaced)) }
    }

    /// Writes the key file, replacing any that is there.
    pub fn save_as(mut self, path: &Path) -> Result<Self, Error> {
        let lines = self.keys().map(|key| format!("{} {}\n", self.name, key.reveal()));
        files::replace(path, lines.collect::<String>().as_bytes())
            .map_err(|error| Error::file(path, error))?;
        self.file = Some(path.into());
        Ok(self)
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The newest key.
    pub fn key(&self) -> &SecretKey {
        &self.key
    }

    /// The key file, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Every key that the name has had, newest first.
    pub fn keys(&self) -> impl Iterator<Item = &SecretKey> {
        std::iter::once(&self.key).chain(&self.older)
    }

    /// Picks up a rotation that another process made, and says whether there was one.
    pub(crate) fn reload(&mut self) -> Result<bool, Error> {
        let before = self.key.public();
        if let Some(stored) = self.file.as_deref().map(Self::open).transpose()?.flatten() {
            *self = stored;
        }
        Ok(self.key.public() != before)
    }

    /// Makes `key` the newest, on disk before anything else can learn of it.
    pub(crate) fn prefer(&mut self, key: SecretKey) -> Result<(), Error> {
        let path = self.file.clone();
        let lock = |path| files::lock(path).map_err(|error| Error::file(path, error));
        let _writing = path.as_deref().map(lock).transpose()?;
        self.reload()?;
        self.older = self.keys().filter(|old| old.public() != key.public()).cloned().collect();
        self.key = key;
        path.as_ref().map_or(Ok(()), |path| self.clone().save_as(path).map(drop))
    }
}

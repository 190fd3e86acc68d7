//! The folder that holds one user's keys, pins and default bus.

use std::path::{Path, PathBuf};

use hivebus_protocol::{Digest, name};

use crate::{Client, Error, Identity, Options, Pins, UnixSocket};

/// A hivebus home. Nothing is made until it is needed.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `$HIVEBUS_HOME`, or else `~/.hivebus`.
    pub fn from_env() -> Result<Self, Error> {
        let chosen =
            std::env::var_os("HIVEBUS_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let dir = chosen.or_else(|| std::env::home_dir().map(|home| home.join(".hivebus")));
        let dir =
            dir.ok_or_else(|| Error::file(Path::new("~"), "no home folder; set HIVEBUS_HOME"))?;
        std::path::absolute(&dir).map(Self).map_err(|error| Error::file(&dir, error))
    }

    /// The home in `dir`.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The default bus's database.
    pub fn database(&self) -> PathBuf {
        self.0.join("bus.db")
    }

    /// The default bus's socket.
    pub fn socket(&self) -> PathBuf {
        self.0.join("bus.sock")
    }

    /// The pinned keys.
    pub fn pins(&self) -> Pins {
        Pins::file(self.0.join("known_answerers"))
    }

    /// The stored key of `name`, which is made on first use.
    pub fn identity(&self, name: &str) -> Result<Identity, Error> {
        name::check("name", name)?;
        Identity::open_or_create(name, &self.key_file(name))
    }

    /// Where the key of `name` is or would be.
    pub fn key_file(&self, name: &str) -> PathBuf {
        self.file_for("keys", name, "key")
    }

    /// The files that should each hold a name's key, in order.
    pub fn key_files(&self) -> Result<Vec<PathBuf>, Error> {
        let dir = self.0.join("keys");
        if !dir.exists() {
            return Ok(Vec::new());
        }
        let listed = dir.read_dir().and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let mut paths: Vec<PathBuf> = listed.map_err(|error| Error::file(&dir, error))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "key"));
        paths.sort();
        Ok(paths)
    }

    /// Every stored key, by name.
    pub fn identities(&self) -> Result<Vec<Identity>, Error> {
        let mut identities = Vec::new();
        for path in self.key_files()? {
            identities.extend(Identity::open(&path)?);
        }
        identities.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(identities)
    }

    /// Options that act as `name` with this home's key, pins and snapshots.
    pub fn options(&self, name: &str) -> Result<Options, Error> {
        let mut options = Options::new(self.identity(name)?);
        options.pins = self.pins();
        options.snapshot = Some(self.snapshot_file(name));
        Ok(options)
    }

    /// Where a participant called `name` keeps its snapshot.
    pub fn snapshot_file(&self, name: &str) -> PathBuf {
        self.file_for("snapshots", name, "json")
    }

    /// Where `name` keeps the snapshot of its view with this label.
    pub fn view_file(&self, name: &str, label: &str) -> PathBuf {
        view_file(&self.snapshot_file(name), label)
    }

    /// Connects to this home's running bus as `name`.
    pub async fn connect(&self, name: &str) -> Result<Client, Error> {
        Client::connect(UnixSocket(self.socket()), self.options(name)?).await
    }

    /// The digest keeps names apart that differ only in punctuation, or in case on macOS.
    fn file_for(&self, dir: &str, name: &str, extension: &str) -> PathBuf {
        let readable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        self.0.join(dir).join(format!("{readable}-{:.16}.{extension}", Digest::of(name.as_bytes())))
    }
}

pub(crate) fn view_file(snapshot: &Path, label: &str) -> PathBuf {
    snapshot.with_extension(format!("{label}.json"))
}

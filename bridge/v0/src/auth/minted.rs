//! Tokens that a bus minted, in a token file beside its database.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hivebus_client::{files, now};
use hivebus_protocol::{Digest, json, name, token};

use super::file::{self, Table};
use super::{AuthError, Role, Token};
use crate::lock;

const MEND: &str = "mend it, or delete it and create the tokens again";

/// A bus's own tokens. Any process may change them, whether or not the bus is running.
#[derive(Clone, Debug)]
pub struct Minted {
    path: PathBuf,
}

/// The tokens as they are now. A lookup costs one `stat` unless the file has changed.
#[derive(Debug)]
pub(super) struct Current {
    minted: Minted,
    loaded: Mutex<Option<Loaded>>,
}

#[derive(Debug)]
struct Loaded {
    stamp: Stamp,
    table: Table,
    /// While it is open no later file can get its inode, so that a change always shows.
    _file: File,
}

type Stamp = (u64, u64, i64, i64);

impl Minted {
    /// The tokens of the bus with this database: `bus.tokens.json` for `bus.db`.
    pub fn beside(database: &Path) -> Self {
        Self { path: database.with_extension("tokens.json") }
    }

    /// Makes a token and returns it. Only its hash is stored, so it cannot be shown again.
    pub fn create(&self, id: &str, role: Role) -> Result<String, AuthError> {
        name::check("token id", id).map_err(|refusal| AuthError(refusal.message))?;
        let secret = format!("hbt_{}{}", token(), token());
        self.edit(|tokens| {
            if tokens.iter().any(|token| token.id == id) {
                return Err(AuthError(format!(
                    "the token {id} exists; choose another id, or run `hivebus token revoke {id}`"
                )));
            }
            let key_hash = Digest::of(secret.as_bytes()).to_string();
            let created_at = Some(now().whole_seconds());
            tokens.push(Token { id: id.into(), key_hash, role, created_at });
            Ok(secret)
        })
    }

    /// Every token, oldest first.
    pub fn list(&self) -> Result<Vec<Token>, AuthError> {
        let text = files::read(&self.path).map_err(|e| AuthError::reading(&self.path, &e))?;
        let tokens = text.map_or(Ok(Vec::new()), |text| file::parse(&text));
        tokens.map_err(|error| AuthError(format!("{}: {error}; {MEND}", self.path.display())))
    }

    /// Ends a token. A new token with the same id takes over its sessions.
    pub fn revoke(&self, id: &str) -> Result<Token, AuthError> {
        let unknown = || AuthError(format!("no token has the id {id:?}; see `hivebus token list`"));
        self.edit(|tokens| {
            let revoked: Vec<_> = tokens.extract_if(.., |token| token.id == id).collect();
            revoked.into_iter().next().ok_or_else(unknown)
        })
    }

    fn edit<T>(
        &self,
        change: impl FnOnce(&mut Vec<Token>) -> Result<T, AuthError>,
    ) -> Result<T, AuthError> {
        let unwritable = |error| AuthError(format!("write {}: {error}", self.path.display()));
        let _writing = files::lock(&self.path).map_err(unwritable)?;
        let mut tokens = self.list()?;
        let outcome = change(&mut tokens)?;
        files::replace(&self.path, json::pretty(&tokens).as_bytes()).map_err(unwritable)?;
        Ok(outcome)
    }
}

impl Current {
    pub(super) fn new(minted: Minted) -> Self {
        Self { minted, loaded: Mutex::default() }
    }

    /// A file that is missing or damaged admits nobody.
    pub(super) fn find(&self, digest: &Digest) -> Option<Token> {
        let path = &self.minted.path;
        let on_disk = stamp(&fs::metadata(path).ok()?);
        let mut loaded = lock(&self.loaded);
        if loaded.as_ref().is_none_or(|loaded| loaded.stamp != on_disk) {
            let unreadable = |error: &_| tracing::error!("{}", AuthError::reading(path, error));
            *loaded = Loaded::read(path).inspect_err(unreadable).ok();
        }
        loaded.as_ref()?.table.find(digest)
    }
}

impl Loaded {
    fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let stamp = stamp(&file.metadata()?);
        let text = files::text_of(&file, files::TEXT_BYTES)?;
        let damaged =
            |error: &_| tracing::error!("{}: {error}; no token works, so {MEND}", path.display());
        let table = file::parse(&text).inspect_err(damaged).map(Table::of).unwrap_or_default();
        Ok(Self { stamp, table, _file: file })
    }
}

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

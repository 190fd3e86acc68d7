//! Who may use the door.

mod api_key;
mod file;
mod minted;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use hivebus_client::files;
use hivebus_protocol::{Digest, Time, Verifier};
use serde::{Deserialize, Serialize};

use self::file::Table;
pub use self::file::Token;
pub use self::minted::Minted;

/// The one kind of credential that a door accepts.
#[derive(Clone, Debug)]
pub struct Auth(Arc<Kind>);

#[derive(Debug)]
enum Kind {
    Disabled,
    Listed(Table),
    Minted(minted::Current),
    ApiKeys(Verifier),
}

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Register sessions, and read and acknowledge their mail.
    Worker,
    /// Also send, and manage channels. It has nothing to do with the bus's operator key.
    Operator,
}

/// The values of the flags and variables that choose an [`Auth`]. An empty one does not count.
#[derive(Clone, Default)]
pub struct AuthSources {
    /// `--auth-disabled`.
    pub disabled: bool,
    /// `--tokens-file`.
    pub tokens_file: Option<PathBuf>,
    /// `HIVEBUS_TOKENS_FILE`.
    pub tokens_file_variable: Option<PathBuf>,
    /// `HIVEBUS_TOKENS_JSON`.
    pub tokens_json: Option<String>,
    /// `HIVEBUS_API_VERIFY_KEY`.
    pub api_verify_key: Option<String>,
    /// A verify key that was built into the program, for when nothing else is given.
    pub built_in_verify_key: Option<String>,
}

/// Why credentials could not be loaded or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct AuthError(String);

/// Whoever showed a valid credential.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// The token's id or the API key's subject. It is empty when nothing is checked.
    pub(crate) id: String,
    pub(crate) role: Role,
    lasts: Lasts,
}

#[derive(Clone, Debug)]
enum Lasts {
    Always,
    Until(Time),
    WhileMinted(Digest),
}

impl Auth {
    /// Lets everyone in. A door then answers only this machine, and no web page.
    pub fn disabled() -> Self {
        Self(Kind::Disabled.into())
    }

    /// Accepts the tokens in the content of a token file.
    pub fn tokens(json: &str) -> Result<Self, AuthError> {
        Ok(Self(Kind::Listed(Table::of(file::parse(json)?)).into()))
    }

    /// Accepts the `hbk1.` API keys that this base64 Ed25519 key signed.
    pub fn api_keys(verify_key: &str) -> Result<Self, AuthError> {
        Ok(Self(Kind::ApiKeys(api_key::verify_key(verify_key)?).into()))
    }

    /// Accepts minted tokens, as they are at each request.
    pub fn minted(tokens: Minted) -> Result<Self, AuthError> {
        tokens.list()?;
        Ok(Self(Kind::Minted(minted::Current::new(tokens)).into()))
    }

    /// Chooses as `hivebus serve` does. With no source it takes the tokens minted for `database`.
    pub fn configure(sources: AuthSources, database: &Path) -> Result<Self, AuthError> {
        let fail = |problem: &str| Err(AuthError(problem.into()));
        let (json, key) = (given(&sources.tokens_json), given(&sources.api_verify_key));
        match (sources.disabled, &sources.files()[..], json, key) {
            (true, [], None, None) => Ok(Self::disabled()),
            (false, [], None, None) => match given(&sources.built_in_verify_key) {
                Some(key) => Self::api_keys(key),
                None => Self::minted(Minted::beside(database)),
            },
            (true, [_], None, None) | (true, [], Some(_), None) | (true, [], None, Some(_)) => {
                fail("cannot combine --auth-disabled with token configuration")
            }
            (_, [path], None, None) => {
                let text =
                    File::open(path).and_then(|file| files::text_of(file, files::TEXT_BYTES));
                Self::tokens(&text.map_err(|error| AuthError::reading(path, &error))?)
            }
            (_, [], Some(json), None) => Self::tokens(json),
            (_, [], None, Some(key)) => Self::api_keys(key),
            _ => fail(
                "configure auth from exactly one source: --tokens-file, HIVEBUS_TOKENS_FILE, \
                 HIVEBUS_TOKENS_JSON, or HIVEBUS_API_VERIFY_KEY",
            ),
        }
    }

    /// Whether everyone is let in.
    pub fn is_disabled(&self) -> bool {
        matches!(*self.0, Kind::Disabled)
    }

    /// The holder of `token`, if it is valid at `now`.
    pub(crate) fn caller(&self, token: &str, now: Time) -> Option<Caller> {
        // Only digests are compared, so the time that a lookup takes reveals nothing of a token.
        let digest = Digest::of(token.as_bytes());
        let holder = |token: Token, lasts| Caller { id: token.id, role: token.role, lasts };
        match &*self.0 {
            Kind::Disabled => Some(Caller::anyone()),
            Kind::ApiKeys(key) => api_key::check(token, key, now),
            _ if token.starts_with(api_key::PREFIX) => None,
            Kind::Listed(table) => Some(holder(table.find(&digest)?, Lasts::Always)),
            Kind::Minted(tokens) => Some(holder(tokens.find(&digest)?, Lasts::WhileMinted(digest))),
        }
    }

    /// Whether the caller's credential has neither expired nor been revoked since it was shown.
    pub(crate) fn still_admits(&self, caller: &Caller, now: Time) -> bool {
        match (&caller.lasts, &*self.0) {
            (Lasts::Until(end), _) => now < *end,
            (Lasts::WhileMinted(digest), Kind::Minted(tokens)) => tokens.find(digest).is_some(),
            _ => true,
        }
    }
}

impl AuthSources {
    /// Whether any flag or variable is set.
    pub fn is_given(&self) -> bool {
        self.disabled
            || !self.files().is_empty()
            || given(&self.tokens_json).or(given(&self.api_verify_key)).is_some()
    }

    fn files(&self) -> Vec<&PathBuf> {
        let files = self.tokens_file.iter().chain(&self.tokens_file_variable);
        files.filter(|path| !path.as_os_str().is_empty()).collect()
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.trim().is_empty())
}

impl Caller {
    pub(crate) fn anyone() -> Self {
        Self { id: String::new(), role: Role::Operator, lasts: Lasts::Always }
    }

    /// What the log calls the caller.
    pub(crate) fn label(&self) -> &str {
        if self.id.is_empty() { "auth-disabled" } else { &self.id }
    }
}

impl AuthError {
    fn reading(path: &Path, error: &std::io::Error) -> Self {
        Self(format!("read token file: {}: {error}", path.display()))
    }
}

impl FromStr for Role {
    type Err = AuthError;

    fn from_str(text: &str) -> Result<Self, AuthError> {
        match text {
            "worker" => Ok(Self::Worker),
            "operator" => Ok(Self::Operator),
            _ => Err(AuthError(format!("unsupported role {text:?}"))),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

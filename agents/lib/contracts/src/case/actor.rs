//! Who did something in a case, and what proves it.

use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::{PublicKey, Registry};
use serde::{Deserialize, Serialize};

use crate::{is_default, role};

/// Who did something, with the authority that it had at that place in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    /// Its name. Without a key, that is only its word.
    pub name: String,
    /// What it showed.
    pub proof: Proof,
    /// Whether it is the operator's key or an operator's token.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operator: bool,
    /// Whether it may verify a diagnosis.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verifier: bool,
    /// Whether it may answer a promotion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ledger: bool,
    /// The answer key of the name's v0 session, if that signed the message. It gives no authority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session_key: Option<PublicKey>,
}

/// What an actor showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// This key signed the entry.
    Key(PublicKey),
    /// It called over HTTP, with the token that has this id.
    Token(String),
    /// It called a door that checks no tokens. Such a caller never reaches an outside ledger.
    None,
    /// It is from a Go hivebus's database, where nothing was signed.
    Import,
    /// The bus did it, because the rules say that it follows.
    Bus,
}

impl Actor {
    /// The owner of `name`, with the roles that `registry` gives its key.
    pub fn key(name: &str, key: PublicKey, registry: &Registry) -> Self {
        Self {
            name: name.into(),
            proof: Proof::Key(key),
            operator: registry.key_of(OPERATOR) == Some(key),
            verifier: registry.holds(key, role::VERIFIER),
            ledger: registry.holds(key, role::LEDGER),
            session_key: None,
        }
    }

    /// A caller over HTTP. An operator's token stands as a verifier, and the empty id is no token.
    pub fn token(name: &str, id: &str, operator: bool) -> Self {
        let proof = if id.is_empty() { Proof::None } else { Proof::Token(id.into()) };
        Self { name: name.into(), proof, operator, verifier: operator, ..Self::bus() }
    }

    /// Whoever a Go hivebus's database names. Only its operators could promote.
    pub fn import(name: &str) -> Self {
        let proof = Proof::Import;
        Self {
            name: name.into(),
            proof,
            operator: true,
            verifier: true,
            ledger: true,
            session_key: None,
        }
    }

    /// The bus.
    pub fn bus() -> Self {
        let proof = Proof::Bus;
        Self {
            name: BUS.into(),
            proof,
            operator: false,
            verifier: false,
            ledger: false,
            session_key: None,
        }
    }

    /// Whether a key of its own signed.
    pub fn has_key(&self) -> bool {
        matches!(self.proof, Proof::Key(_))
    }

    /// Whether it showed neither a key nor a token.
    pub fn is_anonymous(&self) -> bool {
        matches!(self.proof, Proof::None | Proof::Import)
    }

    /// Whether `other` is the same party. A key's name outlasts a rotation, and a key a new name.
    pub fn is(&self, other: &Self) -> bool {
        self.proof == other.proof || (self.has_key() && other.has_key() && self.name == other.name)
    }
}

impl std::fmt::Display for Actor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = &self.name;
        let signed = if self.session_key.is_some() { "session's key" } else { "unsigned" };
        match &self.proof {
            Proof::Key(_) | Proof::Bus => f.write_str(name),
            Proof::Token(id) => write!(f, "{name} ({signed}, token {id})"),
            Proof::None => write!(f, "{name} ({signed}, no token)"),
            Proof::Import => write!(f, "{name} (unsigned, imported)"),
        }
    }
}

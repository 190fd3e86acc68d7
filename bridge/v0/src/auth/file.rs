//! v0's token file: a JSON array of ids, roles and hashes.

use std::collections::HashMap;

use hivebus_protocol::{Digest, Time};
use serde::{Deserialize, Serialize};

use super::{AuthError, Role};

/// What is kept of a token. The token itself is not.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Token {
    /// Sessions belong to this id, and the log records it.
    pub id: String,
    /// The SHA-256 of the token, in hex.
    pub key_hash: String,
    /// What it may do.
    pub role: Role,
    /// When it was minted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
}

/// Tokens by their digest.
#[derive(Debug, Default)]
pub(super) struct Table(HashMap<Digest, Token>);

#[derive(Deserialize)]
struct Written {
    id: Option<String>,
    key_hash: Option<String>,
    role: Option<String>,
    #[serde(default)]
    created_at: serde_json::Value,
}

impl Table {
    /// Of two entries for one token, the later counts.
    pub(super) fn of(tokens: Vec<Token>) -> Self {
        let keyed = |token: Token| match token.key_hash.parse() {
            Ok(digest) => Some((digest, token)),
            Err(_) => {
                tracing::warn!("token {:?} cannot be used: key_hash is no SHA-256", token.id);
                None
            }
        };
        Self(tokens.into_iter().filter_map(keyed).collect())
    }

    pub(super) fn find(&self, digest: &Digest) -> Option<Token> {
        self.0.get(digest).cloned()
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Token>, AuthError> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let json: String = lines.flat_map(|line| [without_comment(line), "\n"]).collect();
    let entries: Option<Vec<Written>> = serde_json::from_str(&json)
        .map_err(|error| AuthError(format!("parse token store: {error}")))?;
    entries.into_iter().flatten().enumerate().map(|(number, entry)| entry.check(number)).collect()
}

impl Written {
    fn check(self, number: usize) -> Result<Token, AuthError> {
        let [id, key_hash, role] = [self.id, self.key_hash, self.role]
            .map(|field| field.unwrap_or_default().trim().to_owned());
        if id.is_empty() {
            return Err(AuthError(format!("token entry {number} is missing id")));
        }
        if key_hash.is_empty() {
            return Err(AuthError(format!("token entry {id:?} is missing key_hash")));
        }
        let role =
            role.parse().map_err(|error| AuthError(format!("token entry {id:?} has {error}")))?;
        let created_at = self.created_at.as_str().and_then(|time| time.parse().ok());
        Ok(Token { id, key_hash, role, created_at })
    }
}

/// Cuts a line at a `#` or `//` that is outside a string. JSON strings never span lines.
fn without_comment(line: &str) -> &str {
    let mut rest = line;
    while let Some(at) = rest.find(['"', '#', '/']) {
        rest = &rest[at..];
        if rest.starts_with('#') || rest.starts_with("//") {
            return &line[..line.len() - rest.len()];
        }
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let Some(Ok(_)) = strings.next() else { break };
        rest = &rest[strings.byte_offset()..];
    }
    line
}

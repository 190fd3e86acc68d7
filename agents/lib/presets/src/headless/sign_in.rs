//! The least that a CLI needs of this user's in order to sign in.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Cli;

/// A key from the environment or, failing that, the file in which the CLI keeps a person's sign-in.
#[derive(Clone, Default)]
pub struct SignIn {
    /// The variables to set.
    pub variables: Vec<(String, String)>,
    /// The file to lend.
    pub credential: Option<Credential>,
}

/// A file of tokens, which the CLI rewrites when it refreshes them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// The user's own file.
    pub original: PathBuf,
    /// Where the copy goes, below the private home.
    pub copy: PathBuf,
}

impl SignIn {
    /// How `cli` signs in for the user whose environment `variable` reads.
    pub fn of(cli: Cli, variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let set = |names: &[&str]| -> Vec<_> {
            names.iter().filter_map(|name| Some(((*name).to_owned(), variable(name)?))).collect()
        };
        // A key that is meant for another address must not go to the provider, so that comes along.
        let (keys, others, folder, file): (&[_], &[_], _, _) = match cli {
            Cli::Claude => (
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
                &["ANTHROPIC_BASE_URL"],
                ".claude",
                ".credentials.json",
            ),
            Cli::Codex => (&["CODEX_API_KEY"], &["OPENAI_BASE_URL"], ".codex", "auth.json"),
            Cli::Gemini => (
                &["GEMINI_API_KEY"],
                &["GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT"],
                ".gemini",
                "oauth_creds.json",
            ),
        };
        let copy = Path::new(folder).join(file);
        let original = match (variable(cli.home_variable()), cli) {
            (Some(moved), Cli::Gemini) => Some(Path::new(&moved).join(&copy)),
            (Some(moved), _) => Some(Path::new(&moved).join(file)),
            (None, _) => variable("HOME").map(|home| Path::new(&home).join(&copy)),
        };
        let mut variables = set(keys);
        let original = original.filter(|file| variables.is_empty() && file.is_file());
        if cli == Cli::Codex && variables.is_empty() && original.is_none() {
            variables.extend(variable("OPENAI_API_KEY").map(|key| ("CODEX_API_KEY".into(), key)));
        }
        variables.extend(set(others));
        Self { variables, credential: original.map(|original| Credential { original, copy }) }
    }
}

impl Credential {
    /// The secrets in such a file.
    pub fn secrets(content: &[u8]) -> Vec<String> {
        let leaves = leaves(content).unwrap_or_default().into_iter();
        let secret = leaves.filter(|(name, _)| is_token(name));
        secret.filter_map(|(_, value)| value.as_str().map(String::from)).collect()
    }

    /// What an agent may have of such a file. Half a file gives nothing.
    ///
    /// Claude Code's and Codex's refresh tokens are void once used, so an agent that used one would
    /// sign the user out. Gemini CLI's lasts, and its other token is good for only an hour.
    pub fn lendable(content: &[u8]) -> Option<String> {
        let mut file: Value = serde_json::from_slice(content).ok()?;
        // Claude Code keeps the tokens of other services here too.
        let fields = file.as_object_mut()?;
        let is_claude = fields.contains_key("claudeAiOauth") || fields.contains_key("mcpOAuth");
        fields.retain(|name, _| !is_claude || name == "claudeAiOauth");
        for place in ["/claudeAiOauth/refreshToken", "/tokens/refresh_token"] {
            if let Some(token) = file.pointer_mut(place) {
                *token = "".into();
            }
        }
        Some(file.to_string())
    }
}

fn is_token(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("token") || name.ends_with("key")
}

/// Each plain value in some JSON, with the names that lead to it.
fn leaves(json: &[u8]) -> Option<Vec<(String, Value)>> {
    let (mut open, mut leaves) =
        (vec![(String::new(), serde_json::from_slice(json).ok()?)], vec![]);
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(fields) => {
                open.extend(fields.into_iter().map(|(name, v)| (format!("{path}/{name}"), v)));
            }
            leaf => leaves.push((path, leaf)),
        }
    }
    Some(leaves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_lent_only_where_no_key_would_be_used() {
        let home = tempfile::tempdir().unwrap();
        let sign_in = |cli, set: &[&str]| {
            let SignIn { variables, credential } = SignIn::of(cli, |name| match name {
                "HOME" => home.path().to_str().map(String::from),
                _ => set.contains(&name).then(|| "set".into()),
            });
            (variables.into_iter().map(|(name, _)| name).collect::<Vec<_>>(), credential.is_some())
        };
        assert_eq!(sign_in(Cli::Codex, &["OPENAI_API_KEY"]), (vec!["CODEX_API_KEY".into()], false));
        std::fs::create_dir(home.path().join(".codex")).unwrap();
        std::fs::write(home.path().join(".codex/auth.json"), "{}").unwrap();
        assert_eq!(sign_in(Cli::Codex, &["OPENAI_API_KEY", "GEMINI_API_KEY"]), (vec![], true));
        assert_eq!(sign_in(Cli::Codex, &["CODEX_API_KEY"]), (vec!["CODEX_API_KEY".into()], false));
        assert_eq!(sign_in(Cli::Claude, &["CODEX_API_KEY"]), (vec![], false));
    }

    #[test]
    fn a_token_that_a_refresh_would_void_is_not_lent() {
        for (own, lent) in [
            (r#"{"tokens":{"refresh_token":"r"}}"#, Some(r#"{"tokens":{"refresh_token":""}}"#)),
            (
                r#"{"claudeAiOauth":{"accessToken":"a","refreshToken":"r"},"mcpOAuth":{"x":"m"}}"#,
                Some(r#"{"claudeAiOauth":{"accessToken":"a","refreshToken":""}}"#),
            ),
            (r#"{"refresh_token":"r"}"#, Some(r#"{"refresh_token":"r"}"#)),
            (r#"{"tokens":{"#, None),
        ] {
            assert_eq!(Credential::lendable(own.as_bytes()).as_deref(), lent);
        }
        assert_eq!(Credential::secrets(br#"{"tokens":{"id_token":"i","account_id":"a"}}"#), ["i"]);
    }
}

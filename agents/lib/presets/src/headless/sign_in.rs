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

    /// Whether `after` still has the tokens and the account of `before`, and names no new address.
    ///
    /// The agent can write the copy, so only what looks like a refresh may reach the original.
    pub fn is_refreshed(before: &[u8], after: &[u8]) -> bool {
        let (Some(before), Some(after)) = (leaves(before), leaves(after)) else { return false };
        let lasting = |(name, value): &&(String, Value)| {
            value.is_string() && !is_token(name) && !name.ends_with("/last_refresh")
        };
        let token = |(name, value): &&(String, Value)| is_token(name) && value.is_string();
        let kept = |name: &String| after.iter().filter(token).any(|(other, _)| other == name);
        let account = |(name, _): &&(String, Value)| name.contains("account");
        let address = |(_, value): &&(String, Value)| value.to_string().contains("://");
        before.iter().filter(token).all(|(name, _)| kept(name))
            && after
                .iter()
                .filter(lasting)
                .filter(|leaf| account(leaf) || address(leaf))
                .all(|leaf| before.contains(leaf))
            && before.iter().filter(lasting).filter(account).all(|leaf| after.contains(leaf))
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
    fn only_a_refresh_goes_back() {
        let before = r#"{"tokens":{"refresh_token":"one","account_id":"ann"},"last_refresh":"1"}"#;
        assert_eq!(Credential::secrets(before.as_bytes()), ["one"]);
        for (from, to, refreshed) in [
            ("one", "two", true),
            ("\"1\"", "\"2\"", true),
            ("ann", "bob", false),
            ("\"one\"", "null", false),
            ("\"1\"", r#""1","issuer":"https://example.invalid""#, false),
            ("}", "", false),
        ] {
            let after = before.replace(from, to);
            assert_eq!(Credential::is_refreshed(before.as_bytes(), after.as_bytes()), refreshed);
        }
    }
}

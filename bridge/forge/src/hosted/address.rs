//! Where a hosted repository and its API are.

use hivebus_contracts::policy::{Forge, ForgeKind, is_loopback};

use crate::Fault;

/// A repository's addresses, each fit to be sent a credential.
#[derive(Clone, Debug)]
pub(super) struct Address {
    pub(super) owner: String,
    pub(super) name: String,
    /// For git.
    pub(super) remote: String,
    /// The API's root.
    api: String,
    /// Whether each is on this machine, and so is reached through no proxy.
    pub(super) is_api_local: bool,
    pub(super) is_remote_local: bool,
}

impl Address {
    pub(super) fn of(forge: &Forge) -> Result<Self, Fault> {
        forge.check()?;
        let web = forge.web_url()?;
        let path = web.path().trim_end_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let mut parts = path.rsplitn(3, '/');
        let [name, owner, site] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let origin = web.origin().ascii_serialization();
        let usual = match (forge.kind, web.host_str().unwrap_or_default()) {
            (ForgeKind::Gitea, _) => format!("{origin}{site}/api/v1"),
            (ForgeKind::GitHub, host) if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            (ForgeKind::GitHub, _) => format!("{origin}/api/v3"),
        };
        let given = forge.given_api_url()?;
        Ok(Self {
            is_api_local: is_loopback(given.as_ref().unwrap_or(&web)),
            is_remote_local: is_loopback(&web),
            owner: owner.into(),
            name: name.into(),
            remote: format!("{origin}{path}.git"),
            api: given.map_or(usual, |given| given.as_str().trim_end_matches('/').into()),
        })
    }

    /// The URL of `path`, which may have a query. Unless it starts with `/`, it is the repository's.
    pub(super) fn url(&self, path: &str) -> String {
        let root = &self.api;
        if path.starts_with('/') {
            return format!("{root}{path}");
        }
        format!("{root}/repos/{}/{}/{path}", self.owner, self.name)
    }
}

/// `text` as one segment of a path, or one value of a query.
pub(super) fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(kind: &str, url: &str) -> Result<Address, Fault> {
        Address::of(
            &serde_json::from_value(
                serde_json::json!({"kind": kind, "url": url, "token_env": "T"}),
            )
            .unwrap(),
        )
    }

    #[test]
    fn the_api_follows_from_the_web_address() {
        for (kind, url, api) in [
            ("github", "https://github.com/o/r.git", "https://api.github.com"),
            ("github", "https://hub.example/o/r/", "https://hub.example/api/v3"),
            ("gitea", "https://example.org/git/o/r", "https://example.org/git/api/v1"),
        ] {
            assert_eq!(address(kind, url).unwrap().url("pulls"), format!("{api}/repos/o/r/pulls"));
        }
    }

    #[test]
    fn an_address_that_would_expose_a_credential_is_refused() {
        for (url, problem) in [
            ("http://example.org/o/r", "must use https"),
            ("https://ann:hunter2@example.org/o/r", "no user"),
            ("git@example.org:o/r.git", "web address"),
            ("https://example.org/o", "OWNER/REPOSITORY"),
        ] {
            let said = address("gitea", url).unwrap_err().to_string();
            assert!(said.contains(problem) && !said.contains("hunter2"), "{said}");
        }
    }
}

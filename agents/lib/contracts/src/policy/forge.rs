//! Where a repository is hosted.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::Period;

/// A hosted repository. It names where its credentials are, and holds none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forge {
    /// Which kind of host.
    pub kind: ForgeKind,
    /// The repository's web address.
    pub url: String,
    /// The root of the host's API. Without it, the usual one for `url`.
    pub api_url: Option<String>,
    /// The variable of the bridge's environment that holds its token.
    pub token_env: Option<String>,
    /// The file that holds its token.
    pub token_file: Option<PathBuf>,
    /// The GitHub App that it acts as, instead of with a token.
    pub app: Option<App>,
    /// How a change is merged.
    #[serde(default)]
    pub method: MergeMethod,
    /// Checks that must have passed, besides those that the branch's protection names.
    #[serde(default)]
    pub required_checks: Vec<String>,
    /// Where no check is required, how long a new head waits for all of its checks to appear.
    #[serde(default = "usual::settle")]
    pub settle: Period,
    /// The label that makes an issue a task.
    #[serde(default = "usual::label")]
    pub label: String,
    /// How often the forge is asked what is new.
    #[serde(default = "usual::poll")]
    pub poll: Period,
    /// Where the forge tells the bridge at once.
    pub webhook: Option<Webhook>,
    /// Writes to the repository in any hour.
    #[serde(default = "usual::writes_per_hour")]
    pub writes_per_hour: u32,
    /// The time between two writes.
    #[serde(default = "usual::write_gap")]
    pub write_gap: Period,
}

/// A kind of host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    /// GitHub, or GitHub Enterprise Server.
    GitHub,
    /// Gitea.
    Gitea,
}

/// One installation of a GitHub App.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    /// The App's id.
    pub id: u64,
    /// The id of its installation on the repository's owner.
    pub installation: u64,
    /// The file that holds its private key, as GitHub gave it.
    pub key_file: PathBuf,
}

/// How a change is merged. Either way the branch gains one commit of its own, which carries the proof.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MergeMethod {
    /// As one commit.
    #[default]
    Squash,
    /// With a merge commit.
    Merge,
}

/// Where the bridge listens for a forge's deliveries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The address. Repositories may share one.
    pub listen: SocketAddr,
    /// The variable of the bridge's environment that holds the secret.
    pub secret_env: Option<String>,
    /// The file that holds the secret.
    pub secret_file: Option<PathBuf>,
}

/// A setting of a [`Forge`] that cannot be right.
#[derive(Debug, thiserror::Error)]
#[error("the forge's {key}: {cause}")]
pub struct UnfitForge {
    /// Which.
    pub key: &'static str,
    /// What to write instead.
    pub cause: &'static str,
}

impl Forge {
    /// Checks what the types alone do not rule out.
    pub fn check(&self) -> Result<(), UnfitForge> {
        let ensure = |holds: bool, key, cause| holds.then_some(()).ok_or(UnfitForge { key, cause });
        let parts = self.web_url()?.path().split('/').filter(|part| !part.is_empty()).count();
        ensure(parts >= 2, "url", "it must end in OWNER/REPOSITORY")?;
        self.given_api_url()?;
        let ways = [self.token_env.is_some(), self.token_file.is_some(), self.app.is_some()];
        let one_way = ways.into_iter().filter(|&way| way).count() == 1;
        ensure(one_way, "token_env", "give exactly one of token_env, token_file and app")?;
        ensure(
            self.app.is_none() || self.kind == ForgeKind::GitHub,
            "app",
            "only GitHub has Apps",
        )?;
        let one_secret = |it: &Webhook| it.secret_env.is_some() != it.secret_file.is_some();
        let cause = "give exactly one of secret_env and secret_file";
        ensure(self.webhook.as_ref().is_none_or(one_secret), "webhook", cause)?;
        let is_label = !self.label.trim().is_empty() && !self.label.contains(',');
        ensure(is_label, "label", "write one label, with no comma")
    }

    /// `url`, if a credential may be sent there.
    pub fn web_url(&self) -> Result<Url, UnfitForge> {
        private("url", &self.url)
    }

    /// The same for `api_url`, if there is one.
    pub fn given_api_url(&self) -> Result<Option<Url>, UnfitForge> {
        self.api_url.as_deref().map(|url| private("api_url", url)).transpose()
    }

    /// The files that hold its secrets.
    pub fn secret_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let webhook = self.webhook.as_mut().and_then(|webhook| webhook.secret_file.as_mut());
        let app = self.app.as_mut().map(|app| &mut app.key_file);
        self.token_file.as_mut().into_iter().chain(app).chain(webhook)
    }
}

/// Whether `url` names this machine, so that nothing sent there crosses a network.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The causes do not repeat the text, which may hold a password.
fn private(key: &'static str, text: &str) -> Result<Url, UnfitForge> {
    let cause = match Url::parse(text.trim()) {
        Err(_) => "write a web address, such as https://HOST/OWNER/REPOSITORY",
        Ok(url) if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) => {
            "it must use https, unless the forge is on loopback"
        }
        Ok(url) if url.authority().contains('@') || url.query().or(url.fragment()).is_some() => {
            "it must have no user, query or fragment; name a token with token_env"
        }
        Ok(url) => return Ok(url),
    };
    Err(UnfitForge { key, cause })
}

mod usual {
    use super::Period;

    pub(super) fn label() -> String {
        "hivebus".into()
    }

    pub(super) fn settle() -> Period {
        Period::minutes(3)
    }

    pub(super) fn poll() -> Period {
        Period::seconds(30)
    }

    /// Well under the 500 that GitHub allows, and enough for some thirty merges.
    pub(super) fn writes_per_hour() -> u32 {
        200
    }

    /// What GitHub asks of its clients.
    pub(super) fn write_gap() -> Period {
        Period::seconds(1)
    }
}

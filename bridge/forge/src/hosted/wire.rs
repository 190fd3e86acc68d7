//! What GitHub and Gitea both say, as far as the bridge reads it.

use hivebus_contracts::change::Subject;
use hivebus_protocol::Time;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct User {
    pub(super) login: String,
    /// GitHub's `User` or `Bot`.
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Label {
    pub(super) id: Option<u64>,
    pub(super) name: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) html_url: String,
    state: String,
    #[serde(default)]
    pub(super) draft: bool,
    pub(super) title: String,
    pub(super) body: Option<String>,
    pub(super) user: Option<User>,
    pub(super) head: End,
    pub(super) base: End,
    pub(super) labels: Option<Vec<Label>>,
    /// Unknown while the forge works it out.
    pub(super) mergeable: Option<bool>,
    pub(super) updated_at: Time,
    merged_at: Option<Time>,
    /// Before the merge, GitHub names a trial commit here.
    merge_commit_sha: Option<String>,
}

/// The branch that a pull request comes from, or goes to.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct End {
    #[serde(rename = "ref")]
    pub(super) branch: String,
    pub(super) sha: String,
    repo: Option<Repository>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Repository {
    id: u64,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Issue {
    pub(super) number: u64,
    pub(super) html_url: String,
    pub(super) title: String,
    pub(super) body: Option<String>,
    pub(super) user: Option<User>,
    pub(super) labels: Option<Vec<Label>>,
    pub(super) updated_at: Time,
    pub(super) pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Comment {
    pub(super) id: u64,
    #[serde(default)]
    pub(super) html_url: String,
    #[serde(default)]
    pub(super) body: String,
    pub(super) user: Option<User>,
    pub(super) created_at: Time,
    pub(super) updated_at: Time,
    issue_url: String,
    /// Gitea fills this in instead, on a pull request.
    #[serde(default)]
    pull_request_url: String,
}

impl User {
    pub(super) fn is_person(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == "User")
    }
}

impl Pull {
    pub(super) fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// Whether it has the subject's head and target.
    pub(super) fn shows(&self, subject: &Subject) -> bool {
        self.head.sha == subject.head && self.base.branch == subject.target
    }

    /// The commit that it was merged as.
    pub(super) fn merged_as(&self) -> Option<&str> {
        self.merged_at.and(self.merge_commit_sha.as_deref())
    }

    /// Whether its branch is in the repository itself. Anyone can name a fork's branch.
    pub(super) fn is_local(&self) -> bool {
        self.head.repo.is_some() && self.head.repo == self.base.repo
    }
}

impl Comment {
    /// The issue or pull request that it is on.
    pub(super) fn number(&self) -> Option<u64> {
        let number = |url: &String| url.rsplit('/').next()?.parse().ok();
        [&self.issue_url, &self.pull_request_url].into_iter().find_map(number)
    }
}

/// The label called `name`. Neither forge tells labels apart by case.
pub(super) fn label<'a>(labels: &'a Option<Vec<Label>>, name: &str) -> Option<&'a Label> {
    labels.iter().flatten().find(|label| label.name.to_lowercase() == name.to_lowercase())
}

/// A user's login. A deleted one has none.
pub(super) fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("ghost", |user| &user.login)
}

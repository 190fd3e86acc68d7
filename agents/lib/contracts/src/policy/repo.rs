//! One repository's settings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Forge, Period};

/// A repository that the fleet works on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Repo {
    /// Its folder. The file may give it relative to itself; in force, it is absolute.
    pub path: PathBuf,
    /// The branch that tasks start from and changes land on.
    pub branch: String,
    /// A shell command that prepares a fresh clone.
    pub setup: Option<String>,
    /// Shell commands that must pass on the merged result, where there is no forge to run them.
    pub checks: Vec<String>,
    /// How long the set-up, and each check, may take.
    pub timeout: Period,
    /// Folders below the private home that are kept from task to task.
    pub caches: Vec<String>,
    /// Untracked files that are copied into each clone.
    pub copy: Vec<String>,
    /// Files and folders that its tasks, set-up and checks may read. `~` is the user's home.
    pub read: Vec<PathBuf>,
    /// Hosts that its tasks, set-up and checks may reach.
    pub hosts: Vec<String>,
    /// Turns that may run on it at once. Without it, only the fleet's cap applies.
    pub max_running: Option<u32>,
    /// The ledger's project whose work orders are its tasks. Without it, the repository's name.
    pub project: Option<String>,
    /// What a merge needs.
    pub merge: Merge,
    /// Where it is hosted. Without it, changes land in the folder itself.
    pub forge: Option<Forge>,
}

impl Default for Repo {
    fn default() -> Self {
        Self {
            path: ".".into(),
            branch: "main".into(),
            setup: None,
            checks: Vec::new(),
            timeout: Period::minutes(30),
            caches: Vec::new(),
            copy: Vec::new(),
            read: Vec::new(),
            hosts: Vec::new(),
            max_running: None,
            project: None,
            merge: Merge::default(),
            forge: None,
        }
    }
}

impl Repo {
    /// The ledger's project for this repository, which the policy calls `name`.
    pub fn project_or<'a>(&'a self, name: &'a str) -> &'a str {
        self.project.as_deref().unwrap_or(name)
    }

    /// The references that may hold the tip of `branch` in the folder. The first that exists does.
    ///
    /// The forge bridge keeps a hosted branch under a reference of its own, and leaves the person's alone.
    pub fn tips(&self, branch: &str) -> Vec<String> {
        let hosted = self.forge.as_ref().map(|_| format!("refs/hivebus/forge/{branch}"));
        hosted.into_iter().chain([format!("refs/heads/{branch}")]).collect()
    }
}

/// What a merge needs, beyond what every merge does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Merge {
    /// Whether a change may merge with no checks at all.
    pub no_ci: bool,
    /// Approving reviews, each from someone other than the author.
    pub reviews: u32,
    /// Whether each commit must be signed off by its author.
    pub dco: bool,
    /// Paths whose changes need a person's approval at every level.
    pub reserved_paths: Vec<String>,
}

impl Default for Merge {
    fn default() -> Self {
        Self { no_ci: false, reviews: 1, dco: false, reserved_paths: Vec::new() }
    }
}

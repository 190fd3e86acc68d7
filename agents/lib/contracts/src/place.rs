//! What a participant needs to know of the machine that it runs on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::policy::Repo;

/// The local facts that the signed policy cannot hold.
#[derive(Clone, Debug)]
pub struct Place {
    /// A private folder that is this participant's alone, and outlasts it.
    pub state: PathBuf,
    /// The hivebus program.
    pub program: PathBuf,
    /// The repositories that are elsewhere on this machine than the policy says.
    pub moved: BTreeMap<String, PathBuf>,
}

impl Place {
    /// Where the repository called `name` is here.
    pub fn path_of(&self, name: &str, repo: &Repo) -> PathBuf {
        self.moved.get(name).unwrap_or(&repo.path).clone()
    }
}

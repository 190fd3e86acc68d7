//! A repository's settings, as they apply to its agents, set-up and checks alike.

use std::path::{Path, PathBuf};

use hivebus_checkout::{Role, locate};
use hivebus_contracts::policy::Repo;
use tokio::process::Command;

use super::files::{below, clear, copyable, link, make_dir};
use super::toolchains::User;
use super::{Error, LIMITS, Sandbox};
use crate::egress::Rule;

/// Where one repository's caches are, and whether a command's changes to them last.
#[derive(Clone, Debug)]
pub enum Caches {
    /// Commands change them for whoever comes next.
    Kept(PathBuf),
    /// Commands get a copy that goes with the private home. A check of unmerged code needs this, or
    /// it could rig the next check. Only code that has landed may have had the same folder `Kept`.
    Copied(PathBuf),
}

/// Checks the settings of `repo` that concern the sandbox.
pub fn check(repo: &Repo) -> Result<(), Error> {
    repo.hosts.iter().try_for_each(|rule| rule.parse::<Rule>().map(drop))?;
    repo.copy.iter().try_for_each(|name| copyable(name).map(drop))?;
    cached(repo).and(readable(repo)).map(drop)
}

impl Sandbox {
    /// Applies the repository's `hosts`, `read`, `caches` and `timeout`, and hides its `path`.
    ///
    /// Its `copy` is for [`copy_in`](super::copy_in). A path in `read` that does not exist is left out.
    pub fn repo(&mut self, repo: &Repo, caches: Caches) -> Result<&mut Self, Error> {
        self.readable.extend(readable(repo)?.into_iter().filter(|path| path.exists()));
        self.caches = Some((caches, cached(repo)?));
        self.hide(&repo.path).time(repo.timeout.0).allow(&repo.hosts)
    }

    /// Keeps a real repository out of sight, even if it is below `/usr` or a folder on `PATH`.
    pub fn hide(&mut self, repository: &Path) -> &mut Self {
        let Ok(Some(found)) = locate(repository) else { return self };
        // A linked worktree's is `worktrees/NAME`, within the one that has the config.
        let depth = if found.role == Role::Linked { 2 } else { 0 };
        let shared = found.git_dir.ancestors().nth(depth).unwrap_or(&found.git_dir);
        let primary = shared.parent().filter(|_| shared.ends_with(".git"));
        self.checkouts.extend(primary.into_iter().chain([&*found.root]).map(Path::to_owned));
        self.git_dirs.push(shared.to_owned());
        self
    }

    /// Puts the caches into the home, and returns the folders outside it that they need.
    pub(super) async fn lay_caches(&self) -> Result<Vec<PathBuf>, Error> {
        let (home, mut kept) = (self.home(), Vec::new());
        let Some((caches, names)) = &self.caches else { return Ok(kept) };
        let (Caches::Kept(store) | Caches::Copied(store)) = caches;
        for name in names {
            // Side by side, so that no command can have put a link on the way to one.
            let dir = store.join(name.to_string_lossy().replace('%', "%25").replace('/', "%2F"));
            if let Caches::Kept(_) = caches {
                make_dir(&dir)?;
                link(&home, name, &dir)?;
                kept.push(dir);
            } else if dir.exists() && !home.join(name).exists() {
                let mut copy = Command::new("cp");
                copy.arg("-a").args(cfg!(target_os = "linux").then_some("--reflink=auto"));
                copy.arg(dir).arg(clear(&home, name)?);
                crate::run(copy, &[], LIMITS).await?;
            }
        }
        Ok(kept)
    }
}

/// One that lies within another is kept with that.
fn cached(repo: &Repo) -> Result<Vec<PathBuf>, Error> {
    let names = repo.caches.iter().map(|name| name.strip_prefix("~/").unwrap_or(name));
    let mut names = names.map(|name| below(name.as_ref())).collect::<Result<Vec<_>, _>>()?;
    names.sort();
    names.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(names)
}

fn readable(repo: &Repo) -> Result<Vec<PathBuf>, Error> {
    let user = User::from_env();
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let resolve = |given: &PathBuf| {
        let path = given.strip_prefix("~").map_or(given.clone(), |rest| user.home.join(rest));
        let advice = if !path.is_absolute() {
            "start it with / or ~/"
        } else if real(&user.home).starts_with(real(&path)) {
            "it holds your whole home; name what is needed in it"
        } else if real(&path).starts_with(real(&user.keys)) {
            "hivebus keeps its keys there"
        } else {
            return Ok(path);
        };
        Err(Error::Setting(format!("{given:?} cannot be in `read`: {advice}")))
    };
    repo.read.iter().map(resolve).collect()
}

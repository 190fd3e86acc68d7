//! Making an attempt's private clone. This is the last time that the host opens it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use hivebus_checkout::branch::unbundle;
use hivebus_checkout::{Location, objects_of, require, tip};
use hivebus_client::blocking;
use hivebus_contracts::commits::Commits;
use hivebus_contracts::work::Origin;
use hivebus_process::sandbox::copy_in;

use crate::folder::{Folder, Start};
use crate::git::{self, Git};
use crate::retry::persist;
use crate::{Error, Worker};

/// More stores of objects than any real chain of `alternates` has. It ends a loop.
const STORES: usize = 16;

/// Checks out the target's tip, or the commits to go on from, on the task's own branch.
///
/// A review gets its change's base, so that the set-up runs none of the change's code.
pub(crate) async fn make(worker: &Worker<'_>, folder: &Folder) -> Result<Start, Error> {
    let (plan, clone) = (&folder.plan, folder.checkout());
    let (repo, task) = (plan.repo()?, &plan.assign.task);
    let (target, commits) = match &task.origin {
        Origin::Review { subject, commits, .. } => (&subject.target, Some(commits)),
        _ => (&repo.branch, plan.assign.resume.as_ref()),
    };
    let (source, tips) = (worker.place.path_of(&task.repo, repo), repo.tips(target));
    let (source, tip, objects) = blocking(move || {
        let found = open(&source)?;
        Ok::<_, Error>((source, tip(&found, &tips)?, stores(objects_of(&found)?)))
    })
    .await?;

    let options = "clone --quiet --shared --no-checkout --template= --origin=origin --";
    let mut cloning = Git(&source).as_user(&options.split(' ').collect::<Vec<_>>());
    cloning.arg(&source).arg(&clone);
    hivebus_process::run(cloning, &[], git::LIMITS).await?;
    configure(&clone, &plan.assign.agent).await?;
    let (git, branch) = (Git(&clone), format!("hivebus/{}", plan.label()));
    let moves =
        format!("update refs/heads/{target} {tip}\nupdate refs/remotes/origin/{target} {tip}\n");
    git.pipe(&["update-ref", "--stdin"], moves.as_bytes()).await?;
    let (mut head, mut base) = (&tip, tip.clone());
    if let Some(commits) = commits {
        take_in(worker, folder, commits).await?;
        base = git.run(&["merge-base", &tip, &commits.head]).await.unwrap_or(base);
        head = if plan.is_review() { &base } else { &commits.head };
    }
    git.run(&["checkout", "--quiet", "--force", "-B", &branch, head, "--"]).await?;
    let (names, from) = (repo.copy.clone(), source.clone());
    blocking(move || copy_in(&names, &from, &clone)).await?;
    Ok(Start { source, objects, target: target.clone(), tip, base })
}

/// `origin` becomes the clone itself, so that a fetch is harmless and no push reaches the real one.
async fn configure(clone: &Path, agent: &str) -> Result<(), Error> {
    Git(clone).run(&["config", "--remove-section", "remote.origin"]).await?;
    let (path, [name, address]) = (clone.join(".git/config"), git::identity(agent));
    let settings = format!(
        "[remote \"origin\"]\nurl = .\n[gc]\nauto = 0\n[maintenance]\nauto = false\n\
         [user]\nname = {name:?}\nemail = {address:?}\n"
    );
    let config = File::options().append(true).open(&path);
    config.and_then(|mut config| config.write_all(settings.as_bytes())).map_err(Error::at(&path))
}

async fn take_in(worker: &Worker<'_>, folder: &Folder, commits: &Commits) -> Result<(), Error> {
    let (bundle, clone, head) =
        (folder.join("given.bundle"), folder.checkout(), commits.head.clone());
    if !is_commit_id(&head) {
        return Err(Error::Unable(format!("{head:?} is no commit; cancel the task")));
    }
    persist(async || commits.fetch(worker.client, &bundle).await).await?;
    blocking(move || Ok(unbundle(&open(&clone)?, &bundle, &head, "hivebus/given")?)).await
}

pub(crate) fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn open(path: &Path) -> Result<Location, Error> {
    Ok(require(path)?)
}

/// A folder of objects, and those that it borrows from in turn.
fn stores(objects: PathBuf) -> Vec<PathBuf> {
    let (mut stores, mut next) = (vec![objects], 0);
    while let Some(store) = stores.get(next).filter(|_| next < STORES).cloned() {
        let listed = std::fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
        let listed = listed.lines().filter(|line| !line.is_empty());
        stores.extend(listed.filter_map(|line| store.join(line).canonicalize().ok()));
        next += 1;
    }
    stores
}

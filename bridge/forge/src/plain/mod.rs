//! Plain git: a merge queue on the policy's own folder, which needs no account anywhere.

mod branch;
mod checks;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use hivebus_client::files;
use hivebus_contracts::change::{Landed, Subject};
use hivebus_contracts::forge::{
    Check, CheckState, Checks, Conflict, Done, Errand, Intent, Published,
};
use hivebus_rules::merge::{Change, Stated, Tested};

use self::branch::Step;
use self::checks::Runner;
use crate::backend::{Backend, Merge, Sight, all_passed};
use crate::desk::Desk;
use crate::mirror::{Merged, Mirror, annotate};
use crate::{Fault, blocking};

/// Tries at moving the branch. With their pauses, they outlast the lock of a person's git command.
const TRIES: u32 = 6;

pub(crate) struct Plain<'a> {
    desk: &'a Desk<'a>,
    mirror: &'a Mirror,
    runner: Runner<'a>,
}

/// A head, squashed onto one tip. It is made beforehand, so that landing it is quick.
pub(crate) struct Candidate {
    tip: String,
    tree: String,
    commit: String,
    touched: Vec<PathBuf>,
    /// Its checks, once they have run.
    runs: Option<Vec<Check>>,
    /// The checkout that the last look found on the branch.
    checkout: Option<PathBuf>,
    /// Whether the policy's folder has its objects.
    handed_over: bool,
    /// How often git has refused to land it.
    failures: u32,
}

impl<'a> Plain<'a> {
    pub(crate) fn new(desk: &'a Desk<'a>, mirror: &'a Mirror) -> Self {
        Self { desk, mirror, runner: Runner::new(desk, mirror) }
    }

    async fn tip(&self, branch: &str) -> Result<String, Fault> {
        let (source, folder) = (&self.mirror.source, self.mirror.source.dir().display());
        let missing = || Fault::new(format!("{folder} has no branch {branch}; make it"));
        source.commit(&format!("refs/heads/{branch}")).await?.ok_or_else(missing)
    }

    /// The candidate for `tip`, or the paths in conflict.
    async fn prepare<'w>(
        &self,
        change: &Change,
        tip: &str,
        work: &'w mut Option<Candidate>,
    ) -> Result<Result<&'w mut Candidate, Vec<String>>, Fault> {
        if let Some(candidate) = work.take().filter(|candidate| candidate.tip == tip) {
            return Ok(Ok(work.insert(candidate)));
        }
        let (mirror, proposed) = (self.mirror, &change.proposed);
        mirror.import(self.desk, proposed).await?;
        let tree = match mirror.merge(tip, change).await? {
            Merged::Tree(tree) => tree,
            Merged::Conflict(paths) => return Ok(Err(paths)),
        };
        let author = mirror
            .git
            .run(&["log", "-1", "--format=%ae%n%an", &proposed.subject.head, "--"])
            .await?;
        let (email, name) = author.split_once('\n').unwrap_or(("", &proposed.author.name));
        let as_author =
            mirror.git.clone().with("GIT_AUTHOR_NAME", name).with("GIT_AUTHOR_EMAIL", email);
        let message = format!("{}\n\n{}", proposed.title, mirror.description(proposed, tip).await?);
        let commit = crate::git::text(
            &as_author.feed(&["commit-tree", "-p", tip, &tree], message.as_bytes()).await?,
        );
        let touched =
            mirror.git.feed(&["diff-tree", "-r", "-z", "--name-only", tip, &commit], b"").await?;
        let touched = touched.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        let touched = touched.map(|path| OsStr::from_bytes(path).into()).collect();
        let stated = change
            .checks()
            .filter(|checks| checks.tip == tip && checks.tree == tree && is_over(checks));
        let runs = stated.map(|checks| checks.runs.clone());
        Ok(Ok(work.insert(Candidate {
            tip: tip.into(),
            tree,
            commit,
            touched,
            runs,
            checkout: None,
            handed_over: false,
            failures: 0,
        })))
    }

    /// Runs the checks on `candidate`, unless they have run.
    async fn check(&self, change: &Change, candidate: &mut Candidate) -> Result<Checks, Fault> {
        let Candidate { tip, tree, commit, runs, .. } = candidate;
        let checks = |runs| Checks {
            subject: change.subject().clone(),
            tip: tip.clone(),
            tree: tree.clone(),
            runs,
        };
        let names = &self.desk.repo.checks;
        if runs.is_none() && !names.is_empty() {
            // After a fault, this would make the log flip between the two at each try.
            if !matches!(change.round.tested.as_deref(), Some(Tested::Failed(_))) {
                let pending = |name: &String| Check {
                    name: name.clone(),
                    state: CheckState::Pending,
                    output: String::new(),
                };
                self.desk.say(change.id(), &checks(names.iter().map(pending).collect())).await?;
            }
            self.desk.lease.hold().await?;
            *runs = Some(tokio::select! {
                ran = self.runner.check(tip, commit) => ran?,
                never = self.desk.lease.keep() => match never {},
            });
        }
        Ok(checks(runs.get_or_insert_default().clone()))
    }

    async fn hand_over(&self, candidate: &mut Candidate) -> Result<(), Fault> {
        if !candidate.handed_over {
            self.mirror.hand_over(&candidate.commit).await?;
            candidate.handed_over = true;
        }
        Ok(())
    }

    /// A locked, empty file. Taking it waits for the git that an earlier run left moving a branch.
    async fn baton(&self) -> Result<(PathBuf, File), Fault> {
        let path = self.desk.folder.join("moving");
        blocking(move || {
            let file = File::options().create(true).append(true).open(&path);
            let file =
                file.and_then(|file| file.lock().and_then(|()| file.set_len(0)).map(|()| file));
            let file = file.map_err(Fault::at(&path))?;
            Ok((path, file))
        })
        .await
    }
}

impl Backend for Plain<'_> {
    type Work = Option<Candidate>;
    type Permit = ();

    async fn publish(&self, change: &Change) -> Result<Published, Fault> {
        self.mirror.import(self.desk, &change.proposed).await?;
        Ok(Published { subject: change.subject().clone(), number: None, url: None })
    }

    async fn permit(&self) -> Result<(), Fault> {
        Ok(())
    }

    async fn look(
        &self,
        change: &Change,
        work: &mut Self::Work,
        last: bool,
    ) -> Result<Sight, Fault> {
        let (subject, source) = (change.subject(), &self.mirror.source);
        let found = |tested| Ok(Sight::Open { observed: None, tested });
        if change.round.published.is_none() || !(last || wants_testing(change)) {
            return found(None);
        }
        loop {
            let tip = self.tip(&subject.target).await?;
            let candidate = match self.prepare(change, &tip, work).await? {
                Ok(candidate) => candidate,
                Err(paths) => {
                    return found(Some(Tested::Conflict(Conflict {
                        subject: subject.clone(),
                        tip,
                        paths,
                    })));
                }
            };
            if last {
                candidate.checkout = candidate.step(subject).survey(source).await?;
            }
            let was_checked = candidate.runs.is_some();
            let checks = self.check(change, candidate).await?;
            let is_green = all_passed(&checks.runs);
            if is_green {
                self.hand_over(candidate).await?;
            }
            // Checks take time, in which the tip or a person's files may have changed.
            if was_checked || !last || !is_green {
                return found(Some(Tested::Checks(checks)));
            }
        }
    }

    /// A tip that has moved matters only at the merge, which the log announces.
    async fn news(&self, _: &Change) {
        std::future::pending().await
    }

    async fn landing(&self, _: &Change, intent: &Intent) -> Result<Option<Landed>, Fault> {
        let (_baton, source) = (self.baton().await?, &self.mirror.source);
        let branch = source.commit(&format!("refs/heads/{}", intent.subject.target)).await?;
        let (Some(branch), Some(_)) = (branch, source.commit(&intent.tip).await?) else {
            return Ok(None);
        };
        let range = format!("{}..{branch}", intent.tip);
        let gained = source
            .run(&["rev-list", "--no-commit-header", "--format=%H %T %P", &range, "--"])
            .await?;
        let shape = format!(" {} {}", intent.tree, intent.tip);
        Ok(gained
            .lines()
            .find_map(|line| line.strip_suffix(&shape))
            .map(|commit| landed(intent, commit)))
    }

    async fn merge(
        &self,
        change: &Change,
        intent: &Intent,
        work: &mut Self::Work,
        permit: Option<()>,
    ) -> Result<Merge, Fault> {
        let (subject, source) = (&intent.subject, &self.mirror.source);
        let moved = || Ok(Merge::Overtaken(format!("{} or the change has moved", subject.target)));
        if permit.is_none() && self.tip(&subject.target).await.ok().as_ref() != Some(&intent.tip) {
            return moved();
        }
        let prepared = self.prepare(change, &intent.tip, work).await?;
        let Some(candidate) = prepared.ok().filter(|candidate| candidate.tree == intent.tree)
        else {
            return moved();
        };
        if permit.is_none() {
            candidate.checkout = match candidate.step(subject).survey(source).await {
                Ok(checkout) => checkout,
                Err(fault) => return Ok(Merge::Overtaken(fault.text)),
            };
        }
        self.hand_over(candidate).await?;
        let ((complaints, baton), why) =
            (self.baton().await?, format!("hivebus: merge {}", subject.change));
        let taken =
            candidate.step(subject).take(source, candidate.checkout.as_deref(), &why, &baton).await;
        if taken.map_err(Fault::at(source.dir()))? {
            return Ok(Merge::Landed(landed(intent, &candidate.commit)));
        }
        let said = files::read(&complaints).ok().flatten().unwrap_or_default();
        let fault = Fault::new(format!("git would not move {}: {}", subject.target, said.trim()));
        drop(baton);
        // The next try finds out whether something moved. The objects may have been pruned, too.
        (candidate.handed_over, candidate.failures) = (false, candidate.failures + 1);
        match self.landing(change, intent).await? {
            Some(landed) => Ok(Merge::Landed(landed)),
            None if candidate.failures < TRIES => Err(fault),
            None => Ok(Merge::Refused(fault.text)),
        }
    }

    async fn attach(&self, _: &Change, landed: &Landed, note: &str) -> Result<(), Fault> {
        let scratch = self.mirror.scratch()?;
        let file = scratch.path().join("note");
        std::fs::write(&file, note).map_err(Fault::at(&file))?;
        annotate(&self.mirror.source, &landed.commit, &file).await
    }

    async fn run(&self, _: &Stated<Errand>) -> Result<Done, Fault> {
        Ok(Done { error: Some(format!("{} has no forge", self.desk.name)), ..Done::default() })
    }

    async fn watch(&self) {}
}

impl Candidate {
    fn step<'a>(&'a self, subject: &'a Subject) -> Step<'a> {
        Step { branch: &subject.target, from: &self.tip, to: &self.commit, touched: &self.touched }
    }
}

/// Whether a change that is not about to merge is worth a run of the checks.
///
/// Running them at every move of the tip would cost a run of each open change for each merge. A
/// failure is tried again when someone asks for the merge, in case the target was at fault.
fn wants_testing(change: &Change) -> bool {
    let Some(tested) = &change.round.tested else { return true };
    let asked_since = change.round.request.as_ref().is_some_and(|request| request.seq > tested.seq);
    match &tested.what {
        Tested::Checks(checks) if !is_over(checks) => true,
        Tested::Checks(checks) if all_passed(&checks.runs) => false,
        Tested::Checks(_) | Tested::Conflict(_) => asked_since,
        Tested::Failed(_) => true,
    }
}

fn is_over(checks: &Checks) -> bool {
    checks.runs.iter().all(|run| run.state != CheckState::Pending)
}

fn landed(Intent { subject, tree, .. }: &Intent, commit: &str) -> Landed {
    let (subject, target) = (subject.clone(), subject.target.clone());
    Landed { subject, commit: commit.into(), tree: tree.clone(), target, discrepancy: None }
}

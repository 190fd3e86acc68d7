//! What a task left behind: the state of its checkout, its commits and its output.

use std::fs::File;
use std::path::Path;

use hivebus_checkout::{Checkout, branch, require};
use hivebus_contracts::task::{Attestation, Ending, Observed, Stream, Tally, command_digest};
use hivebus_protocol::{Digest, limits};

use super::folder::{Folder, Plan};
use super::spool::Spool;
use crate::{Error, blocking};

/// The file that holds the task's commits, and the name of its artifact.
pub(super) const BUNDLE: &str = "commits.bundle";

/// How the command ended.
pub(super) struct End {
    pub(super) ending: Ending,
    pub(super) exit_status: u8,
    pub(super) notes: Vec<String>,
}

/// The task's checkout, if it has one. It is always scanned: a watcher can miss a write.
pub(super) async fn observe(plan: &Plan) -> Result<Option<Observed>, Error> {
    if plan.order.work.repo.is_none() {
        return Ok(None);
    }
    let directory = plan.directory.clone();
    let status = blocking(move || Checkout::open(Path::new(directory.as_os_str()))?.scan()).await?;
    Ok(Some(Observed {
        head: status.head.map(|head| head.full),
        branch: status.branch,
        dirty: status.dirty,
    }))
}

/// Sums the task up, and tidies its worktree away. A checkout that it broke is only a note.
pub(super) async fn attest(
    folder: &Folder,
    plan: &Plan,
    spool: &Spool,
    before: Option<Observed>,
    End { ending, exit_status, mut notes }: End,
) -> Result<Attestation, Error> {
    let after = observe(plan).await.unwrap_or_else(|error| {
        notes.push(format!("the checkout cannot be read: {error}"));
        None
    });
    let mut bundle_sha256 = None;
    if let Some((before, after)) = before.clone().zip(after.clone()) {
        let (file, plan) = (folder.file(BUNDLE), plan.clone());
        let note;
        (bundle_sha256, note) = blocking(move || match bundle(&plan, &before, &after, &file) {
            Ok(digest) => {
                (digest, tidy(&plan, &before, &after).err().map(|error| error.to_string()))
            }
            Err(error) => (None, Some(format!("the commits stay on the host: {error}"))),
        })
        .await;
        notes.extend(note);
    }
    if spool.dropped_bytes() > 0 {
        let dropped = spool.dropped_bytes();
        notes.push(format!(
            "the last {dropped} bytes of output were dropped: too much, a full disk or the cancellation"
        ));
    }
    Ok(Attestation {
        command_sha256: command_digest(&plan.order.work.command),
        ending,
        exit_status,
        before,
        after,
        stdout: spool.sum_up(Stream::Stdout).await?,
        stderr: spool.sum_up(Stream::Stderr).await?,
        bundle_sha256,
        notes,
    })
}

/// What was committed while a task only answered questions is somebody else's work.
fn bundle(
    plan: &Plan,
    before: &Observed,
    after: &Observed,
    file: &Path,
) -> Result<Option<Digest>, Error> {
    let unmoved = after.head.is_none() || after.head == before.head;
    if unmoved
        || plan.order.work.command.is_empty()
        || !branch::bundle(
            &require(plan.directory.as_os_str().as_ref())?,
            before.head.as_deref(),
            file,
        )?
    {
        return Ok(None);
    }
    let summed = File::open(file).and_then(Tally::of).map_err(Error::at(file))?;
    let too_large = || Error::Task("they are too large for the bus; fetch them with git".into());
    (summed.size_bytes <= limits::ARTIFACT_BYTES)
        .then_some(Some(summed.sha256))
        .ok_or_else(too_large)
}

/// Removes the task's worktree, unless work would go with it.
fn tidy(plan: &Plan, before: &Observed, after: &Observed) -> Result<(), Error> {
    let Some([repository, worktree]) = &plan.worktree else { return Ok(()) };
    let path = Path::new(worktree.as_os_str());
    let stays =
        |what| Err(Error::Task(format!("the worktree has {what}, and stays at {worktree}")));
    // With `status.showUntrackedFiles=no`, git calls a worktree clean and deletes its new files.
    if after.dirty || !Checkout::open(path)?.changed_files(None)?.uncommitted.is_empty() {
        return stays("uncommitted changes");
    }
    if after.branch.is_none() && after.head != before.head {
        return stays("a detached HEAD that has moved");
    }
    let repository = require(repository.as_os_str().as_ref())?;
    Ok(branch::remove_worktree(&repository, path, &plan.order.branch())?)
}

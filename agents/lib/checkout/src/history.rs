//! Questions about commits, put the same way to gix and to the `git` program.

use std::time::{Duration, SystemTime};

use gix::ObjectId;
use gix::bstr::{BStr, BString};

use crate::paths::quote_sorted;
use crate::{Base, Commit, Error};

/// The commits of a repository.
pub(crate) trait History {
    /// The commit that `revision` names, if any.
    fn resolve(&self, revision: &str) -> Result<Option<ObjectId>, Error>;

    fn merge_base(&self, one: ObjectId, other: ObjectId) -> Result<Option<ObjectId>, Error>;

    /// The files that differ between two commits.
    fn differing(&self, old: ObjectId, new: ObjectId) -> Result<Vec<BString>, Error>;

    /// The id at `path` in `commit`, unless that is a folder.
    fn file_id(&self, commit: ObjectId, path: &BStr) -> Result<Option<ObjectId>, Error>;

    /// The latest commit up to `head` that changed `path`.
    fn last_commit(&self, head: ObjectId, path: &BStr) -> Result<Option<Commit>, Error>;
}

/// Finds the base, and the files that `head` has changed since it left it.
pub(crate) fn ahead(
    history: &dyn History,
    head: Option<ObjectId>,
    asked: Option<&str>,
) -> Result<Option<(Base, Vec<String>)>, Error> {
    let base = match asked {
        Some(name) if is_revision(name) => history.resolve(name)?.map(|tip| (name, tip)),
        Some(_) => None,
        None => default_base(history)?,
    };
    if let (Some(name), None) = (asked, base) {
        return Err(Error::UnknownBase(name.to_owned()));
    }
    let (Some(head), Some((name, tip))) = (head, base) else { return Ok(None) };
    let Some(merge_base) = history.merge_base(head, tip)? else {
        return asked.map_or(Ok(None), |name| Err(Error::UnrelatedBase(name.to_owned())));
    };
    let base = Base { name: name.to_owned(), merge_base: merge_base.to_string() };
    Ok(Some((base, quote_sorted(&history.differing(merge_base, head)?))))
}

/// Keeps out options, ranges, exclusions, and searches of paths or messages.
fn is_revision(name: &str) -> bool {
    !(name.is_empty()
        || name.starts_with(['-', '^'])
        || name.contains([':', '\0'])
        || name.contains("..")
        || name.contains("^{/"))
}

fn default_base(history: &dyn History) -> Result<Option<(&'static str, ObjectId)>, Error> {
    for (namespace, name) in DEFAULT_BASES {
        if let Some(tip) = history.resolve(&format!("refs/{namespace}/{name}"))? {
            return Ok(Some((name, tip)));
        }
    }
    Ok(None)
}

/// A commit's date. One that is out of range reads as the epoch, as it does in git.
pub(crate) fn commit_time(seconds: i64) -> SystemTime {
    let since_epoch = Duration::from_secs(seconds.try_into().unwrap_or(0));
    SystemTime::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(SystemTime::UNIX_EPOCH)
}

const DEFAULT_BASES: [(&str, &str); 5] = [
    ("remotes", "origin/HEAD"),
    ("remotes", "origin/main"),
    ("remotes", "origin/master"),
    ("heads", "main"),
    ("heads", "master"),
];

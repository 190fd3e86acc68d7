//! Everything known about one working tree, kept so that any part can be examined again.

#[cfg(target_os = "linux")]
mod revise;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use rustix::fs::{CWD, OFlags};

use super::content::{Hasher, hash_blob};
use super::ignore::Ignores;
use super::index::Index;
use super::repository::Tip;
use super::staged::Staged;
use super::submodule::{Dirt, Overlook, Policies, Summary};
use super::walk::Walk;
use super::{Attempt, Plan, Repository};
use crate::location::{Site, operation};
use crate::paths::{open_regular, parent};
use crate::worktree::{Differences, Worktree};
use crate::{Error, Head, Location, Method, Status, quote_path};

pub(crate) struct Survey {
    pub(crate) repository: Repository,
    pub(crate) method: Method,
    origin_url: Option<String>,
    operation: Option<&'static str>,
    tip: Tip,
    index: Index,
    differences: Differences,
    /// How many of the unstaged paths are submodules with nothing but untracked files.
    barely_changed: usize,
    global_ignores: Ignores,
    /// The folders whose entries were examined, with the rules in force in each.
    folders: BTreeMap<BString, Ignores>,
    /// Submodules, and whether the folder of each is there.
    submodules: BTreeMap<BString, bool>,
    /// Untracked folders that hold a `.git`, and whether it makes them a repository.
    nested: BTreeMap<BString, bool>,
    hasher: Option<Hasher>,
    policies: Option<Policies>,
}

impl Survey {
    /// Scans a checkout and its submodules.
    pub(crate) fn scan(location: Location, plan: Plan<'_>) -> Attempt<Self> {
        let repository = Repository::open(location)?;
        let tip = repository.tip()?;
        let mut survey = Self::begin(repository, tip)?;
        if !(plan.first_only && survey.is_dirty()) {
            survey.examine(vec![BString::default()], plan)?;
        }
        if !(plan.first_only && survey.is_dirty()) {
            // A submodule's first difference may be one that its parent overlooks.
            survey.judge_submodules(|_, site| {
                Ok(Self::scan(site.location()?, Plan::COMPLETE)?.summary())
            })?;
        }
        Ok(survey)
    }

    /// Reads the index and compares it with `tip`. No working file has been examined yet.
    pub(crate) fn begin(repository: Repository, tip: Tip) -> Attempt<Self> {
        if repository.settings.inexact_names && !repository.is_bare() {
            return Err("the file system folds case or composes Unicode".into());
        }
        let mut survey = Self {
            method: Method::Scanned,
            origin_url: repository.location.origin_url(),
            operation: None,
            tip,
            index: Index::read(&repository)?,
            differences: Differences::default(),
            barely_changed: 0,
            global_ignores: Ignores::global(&repository)?,
            folders: BTreeMap::new(),
            submodules: BTreeMap::new(),
            nested: BTreeMap::new(),
            hasher: None,
            policies: None,
            repository,
        };
        survey.read_operation();
        survey.compare_staged()?;
        Ok(survey)
    }

    pub(crate) fn read_operation(&mut self) {
        let git_dir = &self.repository.location.git_dir;
        self.operation = operation(|marker| git_dir.join(marker).exists());
    }

    pub(crate) fn compare_staged(&mut self) -> Attempt {
        let staged = Staged::between(&self.repository, self.tip.commit, &self.index)?;
        self.differences.staged = staged.changed;
        self.differences.conflicted = staged.conflicted;
        Ok(())
    }

    /// Examines each path and all below it, and returns the files there that have several links.
    /// Each path must be the root or lie in a folder that was examined.
    pub(crate) fn examine(&mut self, paths: Vec<BString>, plan: Plan<'_>) -> Attempt<Vec<BString>> {
        if self.repository.is_bare() {
            return Ok(Vec::new());
        }
        let with_rules = |path: BString| {
            let rules = parent(&path).and_then(|folder| self.folders.get(folder));
            (path, rules.unwrap_or(&self.global_ignores).clone())
        };
        let starts = paths.into_iter().map(with_rules).collect();
        let (mut doubtful, mut linked) = (Vec::new(), Vec::new());
        for found in Walk::new(&self.repository, &self.index, plan).run(starts)? {
            self.differences.unstaged.extend(found.unstaged);
            self.differences.untracked.extend(found.untracked);
            self.folders.extend(found.folders);
            self.submodules.extend(found.submodules);
            self.nested.extend(found.nested);
            doubtful.extend(found.doubtful);
            linked.extend(found.linked);
        }
        for path in doubtful {
            if plan.first_only && self.is_dirty() {
                break;
            }
            if self.content_id(path.as_bstr())? != self.indexed_id(path.as_bstr()) {
                self.differences.unstaged.insert(path);
            }
        }
        Ok(linked)
    }

    /// Decides which submodules have changed, calling `look` for each that is checked out.
    pub(crate) fn judge_submodules(
        &mut self,
        mut look: impl FnMut(&BStr, Site) -> Attempt<Summary>,
    ) -> Attempt {
        self.barely_changed = 0;
        for (path, &present) in &self.submodules {
            let policies = match &mut self.policies {
                Some(policies) => policies,
                empty => empty.insert(Policies::read(&self.repository, &self.index)?),
            };
            let path = path.as_bstr();
            let dirt = match policies.of(path) {
                Overlook::All => Dirt::None,
                _ if !present => Dirt::Modified,
                policy => match Site::rooted_at(&self.repository.absolute(path))? {
                    Some(site) => policy.filter(look(path, site)?, self.indexed_id(path)),
                    None => Dirt::None,
                },
            };
            self.barely_changed += usize::from(dirt == Dirt::Untracked);
            match dirt {
                Dirt::None => self.differences.unstaged.remove(path),
                _ => self.differences.unstaged.insert(path.to_owned()),
            };
        }
        Ok(())
    }

    pub(crate) fn summary(&self) -> Summary {
        let Differences { conflicted, staged, unstaged, untracked } = &self.differences;
        let modified = conflicted.len() + staged.len() + unstaged.len() > self.barely_changed;
        let has_untracked = untracked.len() + self.barely_changed > 0;
        let dirt = match (modified, has_untracked && self.repository.settings.show_untracked) {
            (true, _) => Dirt::Modified,
            (false, true) => Dirt::Untracked,
            (false, false) => Dirt::None,
        };
        Summary { commit: self.tip.commit, dirt }
    }

    fn is_dirty(&self) -> bool {
        self.summary().dirt != Dirt::None
    }

    fn indexed_id(&self, path: &BStr) -> Option<ObjectId> {
        self.index.ours(path).map(|entry| entry.id)
    }

    /// `None` if the path has just stopped being a file or link.
    fn content_id(&mut self, path: &BStr) -> Attempt<Option<ObjectId>> {
        let absolute = self.repository.absolute(path);
        if let Some((file, _)) = open_regular(CWD, &absolute, OFlags::NOFOLLOW)? {
            return self.file_id(path, file).map(Some);
        }
        let hash = self.repository.local().object_hash();
        let target = absolute.read_link().ok();
        target.map(|target| hash_blob(hash, target.as_os_str().as_bytes())).transpose()
    }

    fn file_id(&mut self, path: &BStr, file: File) -> Attempt<ObjectId> {
        let hasher = match &mut self.hasher {
            Some(hasher) => hasher,
            empty => empty.insert(Hasher::new(&self.repository)?),
        };
        hasher.file(&self.repository, &self.index, path, file)
    }
}

impl Worktree for Survey {
    fn status(&mut self) -> Result<Status, Error> {
        let head = |id: ObjectId| Head { full: id.to_string(), short: self.tip.short.clone() };
        Ok(Status {
            location: self.repository.location.clone(),
            origin_url: self.origin_url.clone(),
            head: self.tip.commit.map(head),
            branch: self.tip.branch().map(quote_path),
            dirty: self.is_dirty(),
            operation: self.operation,
            method: self.method,
        })
    }

    fn differences(&mut self) -> Result<&Differences, Error> {
        Ok(&self.differences)
    }

    fn is_tracked(&mut self, path: &BStr) -> Result<bool, Error> {
        Ok(!self.index.all().at(path).is_empty())
    }

    fn is_ignored(&mut self, path: &BStr) -> Result<bool, Error> {
        let rules = parent(path).and_then(|folder| self.folders.get(folder));
        Ok(rules.is_none_or(|rules| rules.covers(path, false)))
    }

    fn hash_file(&mut self, path: &BStr, file: File) -> Result<ObjectId, Error> {
        let id = self.file_id(path, file);
        id.map_err(|cause| Error::io(&self.repository.absolute(path), io::Error::other(cause)))
    }

    fn hash_bytes(&mut self, content: &[u8]) -> Result<ObjectId, Error> {
        hash_blob(self.repository.local().object_hash(), content)
            .map_err(|cause| Error::io(&self.repository.location.root, io::Error::other(cause)))
    }
}

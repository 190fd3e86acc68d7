//! Keeps the survey of one repository current, and those of its submodules.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use gix::bstr::{BStr, BString, ByteSlice};

use super::links::Links;
use super::notifier::{Notifier, require_local};
use super::stamp::Stamps;
use super::{Effort, TooLong};
use crate::location::{Inode, Site};
use crate::native::{Attempt, Change, Plan, RULE_FILES, Repository, Survey};
use crate::paths::{ancestors, file_name, join, parent};
use crate::subtree::remove_subtree;

pub(super) struct Tracker {
    pub(super) survey: Survey,
    site: Site,
    root: Inode,
    /// The path of the root from the outermost checkout.
    prefix: BString,
    /// Paths to examine again, with all that is below them.
    pending: BTreeSet<BString>,
    links: Links,
    submodules: BTreeMap<BString, Tracker>,
    settings: Stamps,
    store: Stamps,
    tip: Stamps,
    index: Stamps,
    markers: Stamps,
}

impl Tracker {
    /// Scans and watches the checkout at `site`, which is at `prefix` in the notifier's tree.
    pub(super) fn start(
        site: Site,
        prefix: BString,
        notifier: &mut Notifier,
        effort: Effort,
    ) -> Attempt<Self> {
        let first = Repository::open(site.location()?)?;
        require_local(&first.location.git_dir)?;
        require_local(&first.common_dir)?;
        let root = Inode::of(&first.location.root.metadata()?);
        let store = Stamps::take(first.store_files());
        let index = Stamps::take(vec![first.location.git_dir.join("index")]);
        let markers = Stamps::take(first.marker_folders());
        let (repository, settings) = Stamps::around(first.settings_files()?, || {
            let repository = Repository::open(site.location()?)?;
            let files = repository.settings_files()?;
            Ok((repository, files))
        })?;
        if repository.location.root != notifier.absolute(&prefix) {
            return Err("the working tree is not where it was expected".into());
        }
        let (head, tip) = Stamps::around(Vec::new(), || repository.tip_and_files())?;
        let mut tracker = Self {
            survey: Survey::begin(repository, head)?,
            site,
            root,
            prefix,
            pending: BTreeSet::from([BString::default()]),
            links: Links::default(),
            submodules: BTreeMap::new(),
            settings,
            store,
            tip,
            index,
            markers,
        };
        tracker.examine_pending(notifier, effort)?;
        tracker.update_submodules(notifier, effort)?;
        Ok(tracker)
    }

    /// Takes note that the kernel reported a change at `path`.
    pub(super) fn note(&mut self, path: &BStr) {
        let holder = ancestors(path).find(|folder| self.submodules.contains_key(*folder));
        match holder.and_then(|folder| Some((folder.len(), self.submodules.get_mut(folder)?))) {
            Some((length, submodule)) => submodule.note(&path[length + 1..]),
            // Every question looks at the root's own `.git` anyway.
            None if path == ".git" => {}
            None => self.schedule(path),
        }
    }

    /// Catches up with all that was noted, given what is now at the checkout's path.
    ///
    /// After any error but [`TooLong`], the tracker cannot be trusted again.
    pub(super) fn update(
        &mut self,
        site: &Site,
        notifier: &mut Notifier,
        effort: Effort,
    ) -> Attempt {
        let root = Inode::of(&self.survey.repository.location.root.metadata()?);
        if *site != self.site || root != self.root || self.settings.changed() {
            return Err("the checkout was replaced, or its settings changed".into());
        }
        if effort != Effort::Brief {
            self.follow_repository()?;
        } else if self.links.len() + self.survey.inner_repositories() > BRIEF_PATHS
            || [&mut self.store, &mut self.tip, &mut self.index].into_iter().any(Stamps::changed)
        {
            return Err(TooLong.into());
        }
        if self.markers.renew() {
            self.survey.read_operation();
        }
        for path in self.links.changed(&self.survey.repository) {
            self.schedule(path.as_bstr());
        }
        self.pending.extend(self.survey.nesting_changes()?);
        if !self.pending.is_empty() {
            self.weigh_pending(effort)?;
            self.examine_pending(notifier, effort)?;
        }
        self.update_submodules(notifier, effort)
    }

    /// Follows HEAD and the index.
    fn follow_repository(&mut self) -> Attempt {
        let reopen = self.store.renew();
        if reopen {
            self.survey.repository = Repository::open(self.survey.repository.location.clone())?;
        }
        let mut restage = reopen;
        if reopen || self.tip.changed() {
            let tip;
            (tip, self.tip) =
                Stamps::around(self.tip.files(), || self.survey.repository.tip_and_files())?;
            restage |= self.survey.set_tip(tip);
        }
        if self.index.renew() {
            for (path, change) in self.survey.reread_index()? {
                if change == Change::Refreshed {
                    self.pending.insert(path);
                } else {
                    restage = true;
                    self.schedule(path.as_bstr());
                }
            }
        }
        if restage {
            self.survey.compare_staged()?;
        }
        Ok(())
    }

    /// A rule file or a `.git` bears on the whole of its folder.
    fn schedule(&mut self, path: &BStr) {
        let name = file_name(path);
        let is_rule = RULE_FILES.contains(&name);
        if is_rule {
            self.survey.forget_rules();
        }
        let folder = parent(path).filter(|_| is_rule || name == b".git");
        self.pending.insert(folder.unwrap_or(path).to_owned());
    }

    /// Widens the work to the whole tree if a new hard link calls for it, and fails if the work is
    /// more than `effort` allows.
    fn weigh_pending(&mut self, effort: Effort) -> Attempt {
        let mut brief = self.pending.len() <= BRIEF_PATHS;
        let (mut bytes, mut new_link) = (0, false);
        for path in &self.pending {
            brief &= self.survey.is_plain_file(path);
            if let Ok(found) = self.survey.repository.absolute(path).symlink_metadata() {
                bytes += found.len();
                brief &= !found.is_dir();
                new_link |= self.links.is_new(path, &found);
            }
        }
        if new_link {
            self.pending.insert(BString::default());
        }
        if effort == Effort::Brief && (new_link || !brief || bytes > BRIEF_BYTES) {
            return Err(TooLong.into());
        }
        Ok(())
    }

    fn examine_pending(&mut self, notifier: &mut Notifier, effort: Effort) -> Attempt {
        let paths = self.survey.cover(&std::mem::take(&mut self.pending));
        for path in &paths {
            self.survey.forget(path);
            remove_subtree(&mut self.submodules, path);
            notifier.release(&descend(&self.prefix, path));
        }
        let watch = |folder: &BStr| notifier.watch(descend(&self.prefix, folder));
        let plan =
            Plan { parallel: effort == Effort::Full, before_listing: &watch, ..Plan::COMPLETE };
        self.links.add(self.survey.examine(paths, plan)?);
        Ok(())
    }

    fn update_submodules(&mut self, notifier: &mut Notifier, effort: Effort) -> Attempt {
        let mut visited = 0;
        self.survey.judge_submodules(|path, site| {
            visited += 1;
            match self.submodules.entry(path.to_owned()) {
                Entry::Occupied(mut known) => {
                    known.get_mut().update(&site, notifier, effort)?;
                    Ok(known.get().survey.summary())
                }
                Entry::Vacant(_) if effort == Effort::Brief => Err(TooLong.into()),
                Entry::Vacant(new) => {
                    let tracker = Self::start(site, join(&self.prefix, path), notifier, effort)?;
                    Ok(new.insert(tracker).survey.summary())
                }
            }
        })?;
        if visited < self.submodules.len() {
            return Err("a submodule is no longer checked out".into());
        }
        Ok(())
    }
}

/// Like [`join`], where `path` may be the root.
fn descend(prefix: &[u8], path: &[u8]) -> BString {
    if path.is_empty() { prefix.into() } else { join(prefix, path) }
}

/// Each costs some microseconds, so a brief answer stays well under a millisecond.
const BRIEF_PATHS: usize = 32;

/// Hashed in about a quarter of a millisecond.
const BRIEF_BYTES: u64 = 128 * 1024;

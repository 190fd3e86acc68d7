//! What a watcher needs in order to keep a survey current.

use std::collections::BTreeSet;

use gix::bstr::{BString, ByteSlice};

use super::Survey;
use crate::location::Site;
use crate::native::Attempt;
use crate::native::index::{Change, Index};
use crate::native::repository::Tip;
use crate::paths::{ancestors, parent};
use crate::subtree::{descendants, remove_subtree};

impl Survey {
    /// Returns whether the commit is another one.
    pub(crate) fn set_tip(&mut self, tip: Tip) -> bool {
        std::mem::replace(&mut self.tip, tip).commit != self.tip.commit
    }

    /// Reads the index again, and returns the entries that changed.
    pub(crate) fn reread_index(&mut self) -> Attempt<Vec<(BString, Change)>> {
        let old = std::mem::replace(&mut self.index, Index::read(&self.repository)?);
        let mut changes = self.index.changes_since(&old);
        // A folder that loses its last tracked file may now be ignored, or a nested repository.
        for (path, _) in changes.iter_mut().filter(|(_, change)| *change == Change::Removed) {
            let emptied = ancestors(path).take_while(|folder| {
                !folder.is_empty() && self.index.all().under(folder).is_empty()
            });
            if let Some(folder) = emptied.last() {
                *path = folder.to_owned();
            }
        }
        Ok(changes)
    }

    /// Drops what was kept from `.gitattributes` and `.gitmodules` files.
    pub(crate) fn forget_rules(&mut self) {
        self.hasher = None;
        self.policies = None;
    }

    /// Drops what is known about `path` and all below it.
    pub(crate) fn forget(&mut self, path: &[u8]) {
        for set in [&mut self.differences.unstaged, &mut self.differences.untracked] {
            set.remove(path.as_bstr());
            set.extract_if(descendants(path), |_| true).for_each(drop);
        }
        // A folder that goes takes its rule files along, and they get no event of their own.
        if !remove_subtree(&mut self.folders, path).is_empty() {
            self.forget_rules();
        }
        remove_subtree(&mut self.submodules, path);
        remove_subtree(&mut self.nested, path);
    }

    /// The fewest paths that can be examined and that cover all of `changed`.
    pub(crate) fn cover(&self, changed: &BTreeSet<BString>) -> Vec<BString> {
        let reachable: BTreeSet<_> = changed
            .iter()
            .map(|path| {
                let unexamined = ancestors(path).take_while(|up| !self.folders.contains_key(*up));
                unexamined.last().unwrap_or(path.as_bstr())
            })
            .collect();
        let outermost = reachable.iter().filter(|p| !ancestors(p).any(|up| reachable.contains(up)));
        outermost.map(|&path| path.to_owned()).collect()
    }

    /// Whether examining `path` means one `stat` and at most one hash, with no filter program.
    pub(crate) fn is_plain_file(&self, path: &[u8]) -> bool {
        !self.repository.settings.has_filters
            && parent(path).is_some_and(|folder| self.folders.contains_key(folder))
            && self.index.all().under(path).is_empty()
    }

    /// Folders that became a repository, or stopped being one, through changes inside `.git`.
    pub(crate) fn nesting_changes(&self) -> Attempt<Vec<BString>> {
        let mut changed = Vec::new();
        for (path, &was_nested) in &self.nested {
            if Site::rooted_at(&self.repository.absolute(path))?.is_some() != was_nested {
                changed.push(path.clone());
            }
        }
        Ok(changed)
    }

    /// How many other repositories are looked at for each question.
    pub(crate) fn inner_repositories(&self) -> usize {
        self.nested.len() + self.submodules.len()
    }
}

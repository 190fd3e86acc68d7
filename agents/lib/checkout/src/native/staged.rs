//! Compares the index with HEAD.

use std::collections::BTreeSet;

use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::index::Entry;
use gix::index::entry::{Flags, Stage};
use gix::index::extension::Tree as CachedTree;

use super::index::{Checklist, Index, Span};
use super::{Attempt, Repository};
use crate::paths::join;

#[derive(Default)]
pub(super) struct Staged {
    pub(super) changed: BTreeSet<BString>,
    pub(super) conflicted: BTreeSet<BString>,
}

/// A tree of HEAD that has yet to be compared with the entries under its path.
struct Folder<'a> {
    path: BString,
    tree: ObjectId,
    entries: Span<'a>,
    cached: Option<&'a CachedTree>,
}

impl Staged {
    /// Reads only the trees that the index's own cache does not vouch for.
    pub(super) fn between(
        repository: &Repository,
        commit: Option<ObjectId>,
        index: &Index,
    ) -> Attempt<Self> {
        let mut staged = Self::default();
        if repository.is_bare() {
            return Ok(staged);
        }
        let local = repository.local();
        let tree = match commit {
            Some(commit) => local.find_commit(commit)?.tree_id()?.detach(),
            None => ObjectId::empty_tree(local.object_hash()),
        };
        let (entries, cached) = (index.all(), index.cached_trees());
        let mut folders = vec![Folder { path: BString::default(), tree, entries, cached }];
        while let Some(folder) = folders.pop() {
            let count = u32::try_from(folder.entries.entries.len())?;
            let vouches = |c: &CachedTree| c.id == folder.tree && c.num_entries == Some(count);
            if !folder.cached.is_some_and(vouches) {
                staged.compare(&local, &folder, &mut folders)?;
            }
        }
        Ok(staged)
    }

    fn compare<'a>(
        &mut self,
        local: &gix::Repository,
        folder: &Folder<'a>,
        later: &mut Vec<Folder<'a>>,
    ) -> Attempt {
        let mut checklist = Checklist::of(folder.entries);
        for item in local.find_tree(folder.tree)?.decode()?.entries {
            let path = join(&folder.path, item.filename);
            if item.mode.is_tree() {
                let entries = checklist.tick(folder.entries.under(&path));
                let cached = folder.cached.and_then(|parent| {
                    let by_name = |child: &CachedTree| child.name[..].cmp(item.filename);
                    parent.children.get(parent.children.binary_search_by(by_name).ok()?)
                });
                later.push(Folder { path, tree: item.oid.to_owned(), entries, cached });
                continue;
            }
            let same = |entry: &Entry| {
                entry.id == item.oid
                    && entry.mode.to_tree_entry_mode().map(|mode| mode.kind())
                        == Some(item.mode.kind())
                    && !entry.flags.contains(Flags::INTENT_TO_ADD)
            };
            match checklist.tick(folder.entries.at(&path)).entries.first() {
                Some(entry) if entry.stage() != Stage::Unconflicted => self.conflicted.insert(path),
                Some(entry) if same(entry) => continue,
                _ => self.changed.insert(path),
            };
        }
        checklist.rest().for_each(|(path, entry)| self.added(path, entry));
        Ok(())
    }

    fn added(&mut self, path: &BStr, entry: &Entry) {
        if entry.stage() != Stage::Unconflicted {
            self.conflicted.insert(path.to_owned());
        } else if !entry.flags.contains(Flags::INTENT_TO_ADD) {
            self.changed.insert(path.to_owned());
        }
    }
}

//! Files with several hard links. A write through one name is reported for that name alone.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use gix::bstr::BString;

use super::stamp::{Mark, file_clock};
use crate::location::Inode;
use crate::native::Repository;

/// A file stays here once it has been seen with several links, since it may be linked again.
#[derive(Default)]
pub(super) struct Links {
    /// The mark that each file had before it was last examined, if that can be relied on.
    marks: BTreeMap<BString, Option<Mark>>,
    known: HashSet<Inode>,
}

impl Links {
    pub(super) fn add(&mut self, paths: Vec<BString>) {
        for path in paths {
            self.marks.entry(path).or_default();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.marks.len()
    }

    /// The files that may have changed. The caller must examine them.
    pub(super) fn changed(&mut self, repository: &Repository) -> Vec<BString> {
        let mut changed = Vec::new();
        for (path, kept) in &mut self.marks {
            let now = file_clock();
            let mark = Mark::of(&repository.absolute(path));
            if *kept != Some(mark) {
                *kept = mark.is_settled(now).then_some(mark);
                changed.push(path.clone());
            }
        }
        changed
    }

    /// Whether the changed file at `path` may have other names that are not yet known.
    pub(super) fn is_new(&mut self, path: &BString, found: &Metadata) -> bool {
        let mark = self.marks.get(path).copied().flatten();
        let listed = mark.is_some_and(|mark| mark.is_of(found));
        found.is_file() && found.nlink() > 1 && !listed && self.known.insert(Inode::of(found))
    }
}

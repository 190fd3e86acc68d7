//! The files that differ between two commits. Folders that are equal are never opened.

use std::collections::BTreeMap;

use gix::ObjectId;
use gix::objs::tree::EntryMode;
use hivebus_checkout::quote_path;

use super::{Error, Reader};

/// A few trees that name each other many times can stand for billions of paths.
const MAX_PATHS: usize = 200_000;

/// No file system checks out a longer path.
const MAX_PATH_BYTES: usize = 4096;

/// A path whose file differs.
pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) before: Option<Version>,
    pub(crate) after: Option<Version>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) id: ObjectId,
    pub(super) mode: EntryMode,
}

impl Reader {
    pub(crate) fn diff(&self, old: Option<ObjectId>, new: ObjectId) -> Result<Vec<Entry>, Error> {
        let root = |commit| Ok::<_, Error>(self.0.find_commit(commit)?.tree_id()?.detach());
        let mut folders = vec![(String::new(), [old.map(root).transpose()?, Some(root(new)?)])];
        let (mut entries, mut visited) = (Vec::new(), 0);
        while let Some((folder, trees)) = folders.pop() {
            for ((name, is_folder), [before, after]) in self.differences(trees)? {
                let path = format!("{folder}{name}");
                visited += 1;
                if visited > MAX_PATHS {
                    return Err(Error::TooLarge(MAX_PATHS, "paths"));
                } else if path.len() > MAX_PATH_BYTES {
                    return Err(Error::TooLarge(MAX_PATH_BYTES, "bytes in one path"));
                } else if is_folder {
                    folders.push((path + "/", [before, after].map(|tree| Some(tree?.id))));
                } else {
                    entries.push(Entry { path, before, after });
                }
            }
        }
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(entries)
    }

    fn differences(&self, trees: [Option<ObjectId>; 2]) -> Result<Vec<Difference>, Error> {
        let [old, new] = trees.map(|id| id.map(|id| self.0.find_tree(id)).transpose());
        let (trees, mut names) = ([old?, new?], BTreeMap::<_, [Option<Version>; 2]>::new());
        for (side, tree) in trees.iter().enumerate() {
            let Some(tree) = tree else { continue };
            let damaged = || Error::Unreadable(format!("the tree {} is damaged", tree.id));
            for entry in tree.decode().map_err(|_| damaged())?.entries {
                let version = Version { id: entry.oid.into(), mode: entry.mode };
                let sides = names.entry((entry.filename, entry.mode.is_tree())).or_default();
                // With a name given twice, a checkout might hold the one that was not scanned.
                if sides[side].replace(version).is_some() {
                    return Err(damaged());
                }
            }
        }
        let differing = names.into_iter().filter(|(_, [before, after])| before != after);
        Ok(differing
            .map(|((name, is_folder), sides)| ((readable(name), is_folder), sides))
            .collect())
    }
}

/// A name and whether it is a folder's, with what it held before and after.
type Difference = ((String, bool), [Option<Version>; 2]);

/// Bytes that are not UTF-8 are escaped, with no quotes to hide the name's ending from the rules.
fn readable(name: &[u8]) -> String {
    str::from_utf8(name).map_or_else(|_| quote_path(name).trim_matches('"').into(), Into::into)
}

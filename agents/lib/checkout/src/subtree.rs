//! Selects a folder's part of a collection that is ordered by path.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use gix::bstr::{BString, ByteSlice};

/// The range of every path below `folder`.
pub(crate) fn descendants(folder: &[u8]) -> (Bound<BString>, Bound<BString>) {
    if folder.is_empty() {
        return (Unbounded, Unbounded);
    }
    let followed_by = |byte: u8| BString::from([folder, &[byte]].concat());
    (Included(followed_by(b'/')), Excluded(followed_by(b'/' + 1)))
}

/// Removes and returns the entries at and below `path`.
pub(crate) fn remove_subtree<T>(map: &mut BTreeMap<BString, T>, path: &[u8]) -> Vec<(BString, T)> {
    let own = map.remove_entry(path.as_bstr());
    own.into_iter().chain(map.extract_if(descendants(path), |_, _| true)).collect()
}

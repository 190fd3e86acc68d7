//! Observing leaves no trace.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hivebus_checkout::Checkout;

use crate::support::in_both_formats;

#[test]
fn nothing_is_written_and_a_held_lock_is_no_obstacle() {
    in_both_formats(|subject| {
        subject.sh("project ../$$; git submodule -q add ../$$ sub; save");
        // Stale times are what tempt git to rewrite an index.
        subject.sh("touch -t 200101010000 dir/b sub/a; put a x; put new");
        subject.sh("git config core.fsmonitor 'touch .git/monitored; false'");
        for script in ["", "touch .git/index.lock .git/HEAD.lock"] {
            subject.sh(script);
            let before = snapshot(&subject.root);
            for open in [Checkout::open, Checkout::watch] {
                let mut checkout = open(&subject.root).unwrap();
                assert!(checkout.status().unwrap().dirty && checkout.scan().unwrap().dirty);
                assert_eq!(checkout.changed_files(None).unwrap().uncommitted, ["a", "new"]);
                assert!(checkout.provenance("new").unwrap().blob.is_some());
            }
            assert_eq!(snapshot(&subject.root), before);
        }
    });
}

/// A lock that came and went shows in the change time of its folder.
fn snapshot(path: &Path) -> Vec<(PathBuf, u64, i64, i64)> {
    let found = path.symlink_metadata().unwrap();
    let mut all = vec![(path.to_owned(), found.ino(), found.ctime(), found.ctime_nsec())];
    if found.is_dir() {
        all.extend(path.read_dir().unwrap().flat_map(|entry| snapshot(&entry.unwrap().path())));
    }
    all.sort();
    all
}

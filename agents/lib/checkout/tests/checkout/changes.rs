//! The files ahead of a base.

use hivebus_checkout::Error;

use crate::support::{Subject, in_both_formats, isolated, listed_paths, sh};

#[test]
fn ahead_is_measured_from_the_merge_base() {
    in_both_formats(|subject| {
        let fork = subject.sh("git rev-parse HEAD");
        subject.sh("git switch -qc work; git mv dir/deep moved; chmod +x dir/b; save");
        subject.sh("rm a; put a/inside; put undone; save; rm undone; save");
        subject.sh("git switch -q main; put theirs; save; git tag -am tag v1; git switch -q work");
        subject.sh("git mv dir/b renamed; put new/one; put new/two");
        for base in [None, Some("main"), Some("v1"), Some("main~1"), Some(&fork[..8])] {
            let changes = subject.watching.changed_files(base).unwrap();
            let found = changes.base.unwrap();
            assert_eq!((&*found.name, &found.merge_base), (base.unwrap_or("main"), &fork));
            assert_eq!(changes.ahead, ["a", "a/inside", "dir/b", "dir/deep/c", "moved/c"]);
            assert_eq!(changes.uncommitted, ["dir/b", "new/one", "new/two", "renamed"]);
        }
    });
}

#[test]
fn default_bases_in_order() {
    in_both_formats(|subject| {
        subject.sh("git branch -m work");
        assert_eq!(subject.watching.changed_files(None).unwrap().base, None);
        for (script, name) in [
            ("git branch master", "master"),
            ("git branch main", "main"),
            ("git update-ref refs/remotes/origin/master HEAD", "origin/master"),
            ("git update-ref refs/remotes/origin/main HEAD", "origin/main"),
            ("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/master", "origin/HEAD"),
        ] {
            subject.sh(script);
            assert_eq!(subject.watching.changed_files(None).unwrap().base.unwrap().name, name);
        }
    });
}

#[test]
fn bases_that_cannot_be_used() {
    in_both_formats(|subject| {
        for base in ["nowhere", "", "--all", "^main", "main..main", "HEAD:a", ":/first", "a\0b"] {
            let error = subject.watching.changed_files(Some(base)).unwrap_err();
            assert!(matches!(error, Error::UnknownBase(_)), "{base}: {error}");
        }
        subject.sh("git switch -q --orphan apart");
        assert_eq!(subject.watching.changed_files(Some("main")).unwrap().base, None);
        subject.sh("put other; save");
        assert_eq!(subject.watching.changed_files(None).unwrap().base, None);
        let error = subject.watching.changed_files(Some("main")).unwrap_err();
        assert!(matches!(error, Error::UnrelatedBase(_)), "{error}");
    });
}

#[test]
fn a_shallow_clone_has_only_the_history_that_it_fetched() {
    isolated(|folder| {
        sh(folder, "project origin; (cd origin; put a second; save second)");
        sh(folder, "git clone -q --depth 1 file://$PWD/origin clone; cd clone; put mine; save");
        let mut subject = Subject::at(folder.join("clone"));
        let expected = listed_paths(&subject.root, "git diff -z --name-only origin/HEAD...", 0);
        assert_eq!(subject.watching.changed_files(None).unwrap().ahead, expected);
        let last = subject.watching.provenance("dir/b").unwrap().last_commit.unwrap();
        assert_eq!(last.subject, "second");
    });
}

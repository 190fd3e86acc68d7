//! One file's state, ids and last commit.

use std::time::UNIX_EPOCH;

use hivebus_checkout::{Error, FileState, Provenance};

use crate::support::{Subject, in_both_formats};

#[test]
fn every_state() {
    in_both_formats(|subject| {
        subject.sh("for f in clean staged removed leaked fought; do put $f; done; save");
        subject.sh("git switch -qc side; put fought side; save; git switch -q main");
        subject
            .sh("put fought main; put .gitignore 'secret*\nleaked'; save; git merge side || true");
        subject.sh("put a x; git add a; put a y; put staged x; git add staged; rm dir/b");
        subject.sh(
            "git rm -q removed; git rm -q --cached leaked; put new; put secret; put secrets/key",
        );
        for (path, state, has_blob) in [
            ("clean", FileState::Clean, true),
            ("a", FileState::Modified, true),
            ("staged", FileState::Staged, true),
            ("fought", FileState::Conflicted, true),
            ("dir/b", FileState::Deleted, false),
            ("removed", FileState::Deleted, false),
            ("new", FileState::Untracked, true),
            ("secret", FileState::Ignored, false),
            ("secrets/key", FileState::Ignored, false),
            ("leaked", FileState::Staged, false),
            ("never", FileState::Missing, false),
            ("a/below", FileState::Missing, false),
        ] {
            let found = ask(subject, path);
            assert_eq!(found.state, state, "{path}");
            let blob = has_blob.then(|| subject.sh(&format!("git hash-object {path}")));
            assert_eq!(found.blob, blob, "{path}");
            let in_head = subject.sh(&format!("git rev-parse -q --verify HEAD:{path} || true"));
            assert_eq!(found.head_blob.unwrap_or_default(), in_head, "{path}");
        }
    });
}

#[test]
fn the_blob_is_what_git_add_would_store() {
    in_both_formats(|subject| {
        subject.sh(r"put .gitattributes '*.txt text'; printf 'x\r\n' > crlf.txt");
        subject.sh("put ../outside; ln -s ../outside link; seq 100000 > large");
        for path in ["crlf.txt", "link", "large"] {
            let blob = ask(subject, path).blob.unwrap();
            assert_eq!(blob, subject.sh(&format!("git add {path}; git rev-parse :{path}")));
        }
    });
}

#[test]
fn the_last_commit_agrees_with_git_log() {
    in_both_formats(|subject| {
        subject
            .sh("git switch -qc side; put side; put a side; put dir/b side; put brief; save side");
        subject.sh("rm brief; save; git switch -q main; put a main; put gone; save main");
        subject.sh("git merge side || true; put a merged; git checkout HEAD dir/b; save merge");
        subject.sh("chmod +x dir/deep/c; git add -A");
        let author = "--author='Zoë <z@z>' --date='2001-02-03 4:05 +0600'";
        subject.sh(&format!("git commit -qm 'two\n lines \n\nbody' {author}"));
        subject.sh(r"git rm -q gone; printf 'caf\351' > ../message");
        subject.sh("git -c i18n.commitEncoding=latin1 commit -qF ../message");
        for path in ["a", "side", "dir/b", "dir/deep/c", "gone", "brief", "never"] {
            let found = ask(subject, path).last_commit.map(|commit| {
                let time = commit.time.duration_since(UNIX_EPOCH).unwrap().as_secs();
                format!("{}|{}|{time}|{}", commit.id, commit.author, commit.subject)
            });
            let expected = subject.sh(&format!("git log -1 --format='%H|%an|%at|%s' -- {path}"));
            assert_eq!(found.unwrap_or_default(), expected, "{path}");
        }
    });
}

#[test]
fn spellings_of_one_path() {
    in_both_formats(|subject| {
        subject.sh("rm -f ../alias; ln -s \"$PWD\" ../alias");
        let root = subject.root.display().to_string();
        let alias = subject.root.with_file_name("alias").display().to_string();
        for path in ["./dir//b", &format!("{root}/dir/b"), &format!("{alias}/dir/b")] {
            assert_eq!(ask(subject, path), ask(subject, "dir/b"));
        }
    });
}

#[test]
fn nothing_outside_the_checkout_is_read() {
    in_both_formats(|subject| {
        subject.sh("put ../secret; ln -s .. up; ln -s dir in; ln -s . self; project nested");
        let root = subject.root.display().to_string();
        let outside = subject.root.with_file_name("secret").display().to_string();
        for path in [
            "../secret",
            "dir/../a",
            &outside,
            &format!("{root}/../secret"),
            &format!("{root}/self/a"),
            &format!("{root}-other/a"),
            r#""../\377""#,
            ".git/config",
            ".GIT/config",
            "nested/.git/config",
            "nested/a",
            "up/secret",
            "in/b",
            "dir",
            "",
            ".",
            "a\0",
        ] {
            let error = subject.watching.provenance(path).unwrap_err();
            assert!(matches!(error, Error::BadPath { .. }), "{path}: {error}");
        }
    });
}

#[test]
fn a_fifo_is_never_read() {
    in_both_formats(|subject| {
        subject.sh("rm a; mkfifo a pipe");
        for (path, state) in [("a", FileState::Modified), ("pipe", FileState::Untracked)] {
            let found = ask(subject, path);
            assert_eq!((found.state, found.blob), (state, None));
        }
    });
}

/// The answer, which must be the same whether scanned or watched.
fn ask(subject: &mut Subject, path: &str) -> Provenance {
    let scanned = subject.scanning.provenance(path).unwrap();
    let mut watched = subject.watching.provenance(path).unwrap();
    watched.status.method = scanned.status.method;
    assert_eq!(watched, scanned);
    scanned
}

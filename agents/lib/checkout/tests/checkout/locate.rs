//! Which checkout holds a path.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hivebus_checkout::{Checkout, Error, Location, Role, locate};

use crate::support::{Subject, isolated, sh};

#[test]
fn every_way_into_a_checkout_finds_the_same_one() {
    isolated(|folder| {
        sh(folder, "project repo; ln -s repo/dir link; mkdir repo/dir/.git");
        let root = found(&folder.join("repo"));
        let git_dir = folder.join("repo/.git").metadata().unwrap();
        assert_eq!((root.dev, root.ino), (git_dir.dev(), git_dir.ino()));
        assert_eq!((root.born, root.role), (git_dir.created().ok(), Role::Primary));
        for path in ["repo/dir/deep", "repo/dir/b", "link", "link/../a", "repo/.git/objects"] {
            assert_eq!(found(&folder.join(path)), root, "{path}");
        }
    });
}

#[test]
fn roots_and_git_directories_agree_with_git() {
    isolated(|folder| {
        sh(folder, "project repo; project repo/nested; project split --separate-git-dir=store");
        sh(folder, "git -C repo worktree add -q ../linked; git -C repo submodule -q add ../split");
        sh(folder, "git clone -q --bare repo bare.git; git -C bare.git worktree add -q ../of-bare");
        sh(folder, "project aliased; mv aliased/.git real.git; ln -s ../real.git aliased/.git");
        for (path, role) in [
            ("repo/dir", Role::Primary),
            ("repo/nested/dir", Role::Primary),
            ("repo/split/dir", Role::Primary),
            ("repo/.git/modules/split", Role::Primary),
            ("split", Role::Primary),
            ("aliased", Role::Primary),
            ("linked/dir", Role::Linked),
            ("of-bare", Role::Linked),
        ] {
            let Location { root, git_dir, role: found_role, .. } = found(&folder.join(path));
            let expected =
                sh(&folder.join(path), "git rev-parse --show-toplevel --absolute-git-dir");
            assert_eq!(format!("{}\n{}", root.display(), git_dir.display()), expected);
            assert_eq!(found_role, role, "{path}");
        }
        assert_eq!(
            found(&folder.join("repo/.git/worktrees/linked")),
            found(&folder.join("linked"))
        );
    });
}

#[test]
fn a_bare_repository_has_a_head_and_is_never_dirty() {
    isolated(|folder| {
        let head = sh(folder, "project repo; git -C repo rev-parse HEAD");
        sh(folder, "git clone -q --bare repo bare.git; git clone -q --bare repo holder/.git");
        for (path, git_dir) in [("bare.git/refs", "bare.git"), ("holder", "holder/.git")] {
            let status = Checkout::watch(&folder.join(path)).unwrap().status().unwrap();
            assert_eq!((status.location.role, status.dirty), (Role::Bare, false));
            assert_eq!(status.location.root, folder.join(git_dir));
            assert_eq!(status.head.unwrap().full, head);
        }
    });
}

#[test]
fn a_working_tree_may_be_configured_elsewhere() {
    isolated(|folder| {
        sh(folder, "project tree; mv tree/.git store; git -C store config core.worktree ../tree");
        sh(folder, "put tree/a changed");
        for setting in ["core.ignoreCase false", "core.ignoreCase true"] {
            sh(folder, &format!("git -C store config {setting}"));
            let changes =
                Checkout::open(&folder.join("store")).unwrap().changed_files(None).unwrap();
            assert_eq!(changes.status.location.root, folder.join("tree"));
            assert_eq!(changes.uncommitted, ["a"]);
        }
    });
}

#[test]
fn paths_in_no_repository_are_in_no_checkout() {
    isolated(|folder| {
        sh(folder, "project repo; mkdir -p empty/.git piped; mkfifo piped/.git piped/HEAD");
        sh(folder, "put dangling/.git 'gitdir: nowhere'; ln -s loop loop");
        for path in ["", "empty", "piped", "dangling", "loop", "repo/missing", "repo/a/below"] {
            assert_eq!(locate(&folder.join(path)).unwrap(), None, "{path}");
            assert!(matches!(Checkout::watch(&folder.join(path)), Err(Error::NotACheckout(_))));
        }
    });
}

#[test]
fn the_origin_is_verbatim_and_may_be_included() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        assert_eq!(subject.clean_after("").origin_url, None);
        subject.sh("git config url.https://other.invalid/.insteadOf short:");
        let status = subject.clean_after("git remote add origin 'short:me:secret@a b#c'");
        assert_eq!(status.origin_url.unwrap(), "short:me:secret@a b#c");
        subject.clean_after("git config includeIf.onbranch:side.path ../../more");
        subject.clean_after("git config -f ../more remote.origin.url included");
        assert_eq!(subject.clean_after("git switch -qc side").origin_url.unwrap(), "included");
        subject.sh("git worktree add -q ../linked");
        assert_eq!(found(&folder.join("linked")).origin_url().unwrap(), "short:me:secret@a b#c");
    });
}

#[test]
fn each_question_finds_what_is_at_the_path_now() {
    isolated(|folder| {
        sh(folder, "project one/repo; project two/repo; put two/repo/new; ln -s one at");
        let mut subject = Subject::at(folder.join("at/repo"));
        let mut seen = vec![subject.clean_after("").location];
        for swap in [
            "rm at; ln -s two at",
            "mv two old; mkdir two; git clone -q old/repo two/repo",
            "rm -rf two/repo; git clone -q old/repo two/repo; put two/repo/new",
            "mv two three; ln -s three two",
        ] {
            sh(folder, swap);
            let location = subject.agrees_after("").location;
            assert!(location.born.is_none() || !seen.contains(&location), "{swap}");
            seen.push(location);
        }

        sh(folder, "rm -rf three/repo/.git");
        assert_eq!(subject.watching.try_status(), None);
        assert!(matches!(subject.watching.status(), Err(Error::NotACheckout(_))));
        assert!(matches!(subject.scanning.status(), Err(Error::NotACheckout(_))));
        assert_eq!(subject.dirty_after("git init -q").head, None);
    });
}

#[test]
fn a_repository_made_around_the_path_takes_over() {
    isolated(|folder| {
        sh(folder, "project repo");
        let mut subject = Subject::at(folder.join("repo/dir"));
        assert_eq!(subject.clean_after("").location.root, folder.join("repo"));
        assert_eq!(subject.dirty_after("git init -q").location.root, folder.join("repo/dir"));
    });
}

fn found(path: &Path) -> Location {
    locate(path).unwrap().unwrap()
}

//! Head, branch and dirty, in each kind of repository.

use crate::support::{Subject, in_both_formats, isolated, sh};

#[test]
fn everyday_changes() {
    in_both_formats(|subject| {
        assert_eq!(subject.clean_after("").branch.unwrap(), "main");
        subject.dirty_after("put a b");
        subject.clean_after("put a a; touch dir/b; mkdir -p empty/folder; mkfifo pipe");
        subject.dirty_after("chmod +x a");
        subject.dirty_after("git add a");
        subject.clean_after("save");
        subject.dirty_after("git mv dir moved");
        subject.clean_after("git reset -q --hard");
        subject.dirty_after("rm -r dir; put dir");
        subject.dirty_after("rm a; put a/inside");
        subject.clean_after("ln -s a link; save");
        subject.dirty_after("rm link; ln -s b link");
        subject.dirty_after("mv a real; ln -s real a");
    });
}

#[test]
fn detached_and_unborn_heads() {
    in_both_formats(|subject| {
        assert_eq!(subject.clean_after("git switch -q --detach").branch, None);
        let orphan = subject.clean_after("git switch -q --orphan new/start");
        assert_eq!((orphan.head, orphan.branch.unwrap()), (None, "new/start".into()));
        subject.dirty_after("put first; git add first");
        subject.clean_after("save; git tag new/start; git pack-refs --all");
        subject
            .clean_after("git symbolic-ref refs/heads/alias refs/heads/main; git switch -q alias");
    });
}

#[test]
fn a_repository_with_no_index_yet() {
    isolated(|folder| {
        sh(folder, "git init -q repo");
        let mut subject = Subject::at(folder.join("repo"));
        assert_eq!(subject.clean_after("").head, None);
        subject.dirty_after("put a");
        subject.clean_after("save");
        subject.dirty_after("rm .git/index");
    });
}

#[test]
fn operations_in_progress_and_their_conflicts() {
    in_both_formats(|subject| {
        subject.sh("git switch -qc side; put a side; rm dir/b; put new side; save");
        subject.sh("git switch -q main; put a main; put dir/b main; put new main; save");
        for (start, operation) in [
            ("git merge side", "merge"),
            ("git rebase side", "rebase"),
            ("git rebase --apply side", "rebase"),
            ("git cherry-pick side", "cherry-pick"),
            ("git revert --no-edit side", "revert"),
            ("git format-patch -1 --stdout side | git am -3", "am"),
        ] {
            let status = subject.dirty_after(&format!("{start} || true"));
            assert_eq!(status.operation, Some(operation));
            assert_eq!(status.branch.is_none(), operation == "rebase");
            assert_eq!(subject.clean_after(&format!("git {operation} --abort")).operation, None);
        }
        assert_eq!(subject.clean_after("git bisect start").operation, Some("bisect"));
    });
}

#[test]
fn linked_worktrees_have_their_own_state() {
    isolated(|folder| {
        let mut main = Subject::new(folder);
        main.clean_after("git worktree add -q ../linked");
        let mut linked = Subject::at(folder.join("linked"));
        linked.dirty_after("put new");
        main.clean_after("echo new >> .git/info/exclude");
        linked.clean_after("put a changed; save");
        main.clean_after("git update-ref refs/heads/linked main");
        linked.dirty_after("");
        linked.clean_after("git reset -q --hard; git config extensions.worktreeConfig true");
        linked.clean_after("put other; git config --worktree status.showUntrackedFiles no");
    });
}

#[test]
fn ignore_rules_from_every_source() {
    in_both_formats(|subject| {
        subject
            .clean_after("put .gitignore '*.log\nbuild/\n!keep.log'; save; put x.log; put build/o");
        subject.dirty_after("put dir/keep.log");
        subject.clean_after("put dir/.gitignore 'keep.log\n.gitignore'");
        subject.clean_after("put build/keep.log; put build/.gitignore '!*'");
        subject.clean_after("put build/in/tracked; git add -f build/in/tracked; save");
        subject.dirty_after("put build/in/tracked changed; put build/in/other");
        subject.clean_after("git rm -qf --cached build/in/tracked; save");
        subject.dirty_after("put one; put two; put three");
        subject.dirty_after("put .git/info/exclude one");
        subject.dirty_after("put ~/.config/git/ignore 'two\n!one'");
        subject.dirty_after("git config --global core.excludesFile '~/mine'; ln -s real ~/mine");
        subject.clean_after("put ~/real 'two\nthree'");
        subject.dirty_after(
            "git config --global --unset core.excludesFile; rm -r ~/.config ~/mine ~/real",
        );
    });
}

#[test]
fn a_nul_ends_a_line_of_rules() {
    isolated(|folder| {
        let subject = |name| Subject::with_files(folder, name, "").scanned();
        // `*.o` in UTF-16, which git reads as `*`.
        subject("ignore").clean_after(r"put new; printf '*\0.\0o\0\n\0' >.gitignore");
        subject("attributes").clean_after(
            r"printf '* text\0 -text\n' >.gitattributes; printf 'a\n' >a; save; printf 'a\r\n' >a
              git add a; touch -t 200101010000 a",
        );
    });
}

#[test]
fn line_endings_and_filters() {
    in_both_formats(|subject| {
        subject.clean_after(
            r"printf 'x\r\n' > old.txt; save; put .gitattributes '*.txt text=auto'; save",
        );
        subject.clean_after(r"printf 'y\r\n' > dir/new.txt; save; touch old.txt dir/new.txt");
        subject.dirty_after("put dir/.gitattributes '*.txt -text'; git add dir/.gitattributes");
        subject.clean_after("git commit -qm more; put .git/info/attributes 'new.txt text'");
        // Git takes a new size as a change, though the content that it would store is the same.
        subject.clean_after("touch -t 200101010000 dir/new.txt; git add -A");
        subject.dirty_after("put dir/new.txt y");
        subject.clean_after("git add -A; git config filter.up.clean 'tr a-z A-Z'");
        subject.clean_after(
            "echo '*.up filter=up' >> .gitattributes; put f.up abc; save; put f.up aBc",
        );
        subject.dirty_after("put f.up abd");
        subject.clean_after(r"git config core.autocrlf true; printf 'z\r\n' > z; save; touch z");
    });
}

#[test]
fn index_flags() {
    in_both_formats(|subject| {
        subject.dirty_after(": > planned; git add -N planned");
        subject.dirty_after("rm planned");
        subject.clean_after("git reset -q; git update-index --assume-unchanged a; put a changed");
        subject.clean_after("git update-index --skip-worktree dir/b; put dir/b changed; rm a");
        subject.dirty_after("git update-index --no-assume-unchanged a");
        subject.dirty_after("git checkout -q a; git update-index --no-skip-worktree dir/b");
    });
}

#[test]
fn settings_that_hide_differences() {
    in_both_formats(|subject| {
        subject.dirty_after("put new/file");
        subject.clean_after("git config status.showUntrackedFiles no");
        subject.clean_after("chmod +x a; git config core.fileMode false");
        subject.dirty_after("git config status.showUntrackedFiles all");
        subject.dirty_after("ln -s a link; save; rm link; printf a > link");
        subject.clean_after("git config core.symlinks false");
    });
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        // With the change time distrusted, only the entry's closeness to the index gives it away.
        subject.sh("git config core.trustCTime false; touch -t 209901010000 a; git add a");
        subject.dirty_after("put a b; touch -t 209901010000 a");
        subject.dirty_after("touch dir/b; git add dir/b; touch -t 210001010000 .git/index");
    });
}

#[test]
fn short_ids_follow_the_setting_and_stay_unique() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        let head = subject.clean_after("git config core.abbrev 4").head.unwrap();
        assert_eq!(head.short.len(), 4);
        let rival = format!(".git/objects/{}/{:0<38}", &head.full[..2], &head.full[2..6]);
        assert!(subject.clean_after(&format!(": > {rival}")).head.unwrap().short.len() > 6);
        subject.clean_after(&format!("rm {rival}; git gc -q"));
    });
}

#[test]
fn sparse_checkouts() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        subject.sh("put far/file; put far/.gitignore '*.o'; save");
        subject.clean_after("git sparse-checkout set dir");
        subject.clean_after("put far/x.o");
        subject.dirty_after("put far/file changed");
        let mut subject = subject.scanned();
        subject.clean_after("rm -r far; git sparse-checkout set --sparse-index dir");
        subject.dirty_after("put dir/b changed");
    });
}

#[test]
fn shallow_clones_and_other_formats() {
    isolated(|folder| {
        sh(folder, "project origin; cd origin; put a second; save");
        for (name, script) in [
            ("shallow", "git clone -q --depth 1 file://$PWD/origin shallow"),
            ("sha256", "project sha256 --object-format=sha256"),
            ("split", "project split; git -C split config core.splitIndex true"),
            ("v4", "project v4; git -C v4 config feature.manyFiles true; rm v4/.git/index"),
        ] {
            sh(folder, script);
            let mut subject = Subject::at(folder.join(name));
            subject.clean_after("git reset -q");
            subject.dirty_after("put a x; put new; git add new; git rm -q dir/b; git status");
            subject.clean_after("save; touch a");
        }
    });
}

#[test]
fn nested_repositories() {
    in_both_formats(|subject| {
        subject.clean_after("mkdir -p inner/.git");
        subject.dirty_after("git init -q inner");
        subject.dirty_after("put inner/file; rm inner/.git/HEAD");
        subject.dirty_after("git init -q inner");
        subject.clean_after("rm -rf inner; git init -q dir/deep");
        subject.dirty_after("git rm -q --cached dir/deep/c");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn names_with_spaces_and_bytes_that_are_not_utf8() {
    in_both_formats(|subject| {
        let names = r#"for n in 'a b/c d' "$(printf 'caf\351/\377')" 'new
line' '"quoted"' ':(top)*' -x dir.x dir0; do put "$n" $text; done"#;
        subject.dirty_after(&format!("text=one; {names}"));
        subject.clean_after("save");
        subject.dirty_after(&format!("text=two; {names}"));
        let changed = subject.watching.changed_files(None).unwrap().uncommitted;
        assert!(changed.contains(&r#""caf\351/\377""#.to_owned()), "{changed:?}");
        for path in changed {
            let found = subject.watching.provenance(&path).unwrap();
            assert_eq!((found.state.as_str(), found.path), ("modified", path));
            assert!(found.head_blob.is_some() && found.last_commit.is_some());
        }
    });
}

#[test]
fn a_tree_large_enough_for_several_threads() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        subject
            .clean_after("for d in $(seq 30); do mkdir $d; (cd $d; touch $(seq 40)); done; save");
        subject.dirty_after("put 7/7; rm 19/3; put 23/new; rm -r 30");
    });
}

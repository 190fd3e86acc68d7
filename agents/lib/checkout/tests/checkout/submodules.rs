//! When a submodule makes the checkout that holds it dirty.

use std::path::Path;

use crate::support::{Subject, isolated, sh};

#[test]
fn content_commits_and_untracked_files() {
    isolated(|folder| {
        let mut subject = with_submodules(folder);
        for path in ["libs/sub", "libs/sub/inner"] {
            subject.dirty_after(&format!("put {path}/dir/b changed"));
            subject.dirty_after(&format!("cd {path}; git add -A"));
            subject.dirty_after(&format!("cd {path}; save"));
            subject.clean_after(&format!("git -C {path} reset -q --hard HEAD~"));
            subject.dirty_after(&format!("put {path}/new/file"));
            subject.clean_after("git config status.showUntrackedFiles no");
            subject.dirty_after("git config --unset status.showUntrackedFiles");
            subject.clean_after(&format!("put {path}/new/.gitignore '*'"));
        }
        subject.dirty_after("(cd libs/sub; put a x; save); git add libs/sub");
        subject.clean_after("save");
    });
}

#[test]
fn coming_going_and_moving() {
    isolated(|folder| {
        let mut subject = with_submodules(folder);
        subject.clean_after("git submodule -q deinit -f libs/sub");
        subject.clean_after("put libs/sub/stray");
        subject.dirty_after("rm -r libs/sub");
        subject.dirty_after("put libs/sub");
        subject.clean_after("rm libs/sub; git submodule -q update --init --recursive -f");
        subject.clean_after("git mv libs/sub moved; save");
        subject.dirty_after("put moved/a changed");
        subject.clean_after("rm moved/.git");
    });
}

#[test]
fn each_ignore_setting_in_each_place() {
    isolated(|folder| {
        let mut subject = with_submodules(folder);
        for key in [
            "diff.ignoreSubmodules",
            "-f .gitmodules submodule.libs/sub.ignore",
            "submodule.libs/sub.ignore",
        ] {
            for (level, value) in ["none", "untracked", "dirty", "all"].into_iter().enumerate() {
                subject.sh(&format!("git config {key} {value}; git add .gitmodules"));
                subject.sh("git commit -q --allow-empty -m setting");
                for (severity, change) in ["put new", "put a x", "save"].into_iter().enumerate() {
                    let status = subject.agrees_after(&format!("cd libs/sub; {change}"));
                    assert_eq!(status.dirty, severity >= level, "{key} {value} {change}");
                }
                subject.sh("git -C libs/sub reset -q --hard HEAD~");
            }
        }
    });
}

fn with_submodules(folder: &Path) -> Subject {
    sh(folder, "project inner; project sub; cd sub; git submodule -q add ../inner; save");
    let mut subject = Subject::new(folder);
    subject.sh("git submodule -q add ../sub libs/sub; git submodule -q update --init --recursive");
    subject.clean_after("save");
    subject
}

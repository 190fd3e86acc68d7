//! Applies random changes, asks at once, and compares with git. Set `SEED` to try other sequences.

use std::time::Duration;

use fastrand::Rng;

use crate::support::{Subject, isolated};

#[test]
fn any_sequence_of_changes_agrees_with_git() {
    isolated(|folder| {
        let chosen = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
        for seed in chosen.map_or(1..=3, |seed| seed..=seed) {
            println!("seed {seed}");
            let mut rng = Rng::with_seed(seed);
            let mut subject = Subject::with_files(folder, &format!("repo{seed}"), "");
            subject.sh("git branch side");
            for _ in 0..ROUNDS {
                let steps: Vec<_> = (0..rng.usize(1..=3)).map(|_| step(&mut rng)).collect();
                println!("{}", steps.join("\n"));
                if rng.u8(..20) == 0 {
                    subject.watching.rescan_if_older_than(Duration::ZERO);
                }
                subject.agrees_after(&steps.join("\n"));
            }
        }
    });
}

/// One change. Many cannot be made in the state that they meet, and so do nothing or part of it.
fn step(rng: &mut Rng) -> String {
    let (file, other) = (file(rng), file(rng));
    let (folder, target) = (path(rng, &FOLDERS), path(rng, &FOLDERS));
    let text = pick(rng, &["one", "two", "longer"]);
    let rule = pick(rng, &["*.log", "!x.log", "deep/", "/a", "*", "!*/", "b", "dir/**/c", "#"]);
    let script = match rng.u8(..40) {
        0..=6 => format!("put {file} {text}"),
        7..=9 => format!("chmod {}x {file}", pick(rng, &["+", "-"])),
        10 => format!("put tmp {text}; mv tmp {file}"),
        11 => format!("rm {file}"),
        12 => format!("mv {file} {other}"),
        13 => format!("rm -rf {folder}"),
        14..=15 => format!("mv {folder} {target}"),
        16 => format!("mv {folder} swap; mv {target} {folder}; mv swap {target}"),
        17 => format!("mkdir -p {folder}"),
        // Links lead outside, since git gives up on files behind a loop of them.
        18 => format!("put ~/{text}/b; f={file}; rm -rf $f; ln -s ~/{text} $f"),
        19 => format!("touch {file}"),
        20..=21 => format!("put {}/.gitignore '{rule}'", pick(rng, &[".", &folder])),
        22 => format!("echo '{rule}' >> {}/.gitignore", pick(rng, &[".", &folder])),
        23 => format!("put {} '{rule}'", pick(rng, &[".git/info/exclude", "~/.config/git/ignore"])),
        24 => format!("git add {} {file}", pick(rng, &["-f", "-N", "--"])),
        25 => format!("git rm -r --cached {}", pick(rng, &[&file, &folder])),
        26..=29 => "save".into(),
        30 => "git commit -m staged".into(),
        31..=32 => format!("git checkout {}", pick(rng, &["main", "side", "-m side", "HEAD~"])),
        33..=34 => format!("git stash {}", pick(rng, &["", "-u", "pop"])),
        35 => format!("git reset {}", pick(rng, &["--hard", "--soft HEAD~", "HEAD~"])),
        36 => format!("git merge --no-edit {}", pick(rng, &["main", "side", "--abort"])),
        37 => format!("git {}", pick(rng, &["status", "clean -fd", "pack-refs --all", "gc"])),
        38 => format!("git update-index --{}assume-unchanged {file}", pick(rng, &["", "no-"])),
        _ => pick(rng, &[&format!("git init {folder}"), &format!("rm -rf {folder}/.git")]).into(),
    };
    format!("({script}) || true")
}

/// Half of the time a tracked file, since a path made up at random seldom is one.
fn file(rng: &mut Rng) -> String {
    let path = path(rng, &FILES);
    let line = rng.u8(1..=4);
    if rng.bool() { path } else { format!("$({{ git ls-files; yes {path}; }} | sed '{line}q;d')") }
}

/// Few names, so that changes often meet.
fn path(rng: &mut Rng, last: &[&str]) -> String {
    let mut parts: Vec<_> = (0..rng.usize(..3)).map(|_| pick(rng, &FOLDERS)).collect();
    parts.truncate(if last == FOLDERS { 1 } else { 2 });
    parts.push(pick(rng, last));
    parts.join("/")
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

const FILES: [&str; 5] = ["a", "b", "c", "x.log", "deep"];
const FOLDERS: [&str; 3] = ["dir", "deep", "dir.x"];
const ROUNDS: usize = 100;

//! Scratch repositories, and git as the judge of each answer.

use std::path::{Path, PathBuf};
use std::process::Command;

use hivebus_checkout::{Checkout, Method, Status, quote_path};

/// Runs `test` with an empty folder, in a process of its own with its own home.
///
/// The library reads the environment, which a test cannot safely change for itself. That process
/// also has variables that would turn git to another repository, so every test shows them ignored.
pub fn isolated(test: impl FnOnce(&Path)) {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        return test(Path::new(&folder));
    }
    let scratch = tempfile::tempdir().unwrap();
    let [home, work, decoy] = ["home", "work", "decoy"].map(|name| {
        std::fs::create_dir(scratch.path().join(name)).unwrap();
        scratch.path().join(name).canonicalize().unwrap()
    });
    std::fs::write(home.join(".gitconfig"), GIT_CONFIG).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "SEED"))
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1")])
        .envs([("HOME", &home), (FOLDER_VARIABLE, &work)])
        .envs(MISLEADING_VARIABLES.map(|name| (name, &decoy)))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs a script that must succeed, and returns what it printed, trimmed.
#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    String::from_utf8_lossy(&sh_bytes(folder, script)).trim().to_owned()
}

#[track_caller]
fn sh_bytes(folder: &Path, script: &str) -> Vec<u8> {
    let mut command = Command::new("sh");
    for name in MISLEADING_VARIABLES {
        command.env_remove(name);
    }
    let script = format!("{HELPERS}\n{script}");
    let output = command.args(["-ec", &script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The paths in a script's NUL-separated output, after `skip` bytes of each record.
pub fn listed_paths(folder: &Path, script: &str, skip: usize) -> Vec<String> {
    let output = sh_bytes(folder, script);
    let records = output.split(|&byte| byte == 0).filter(|record| !record.is_empty());
    let mut paths: Vec<_> = records.map(|record| quote_path(&record[skip..])).collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Runs `test` on a repository that gix reads, and on one that only the `git` program can.
pub fn in_both_formats(test: impl Fn(&mut Subject)) {
    isolated(|folder| {
        test(&mut Subject::with_files(folder, "files", ""));
        if supports_reftable(folder) {
            test(&mut Subject::with_files(folder, "reftable", "--ref-format=reftable").scanned());
        }
    });
}

/// It came with git 2.45.
pub fn supports_reftable(folder: &Path) -> bool {
    sh(folder, "git init -h 2>&1 || true").contains("ref-format")
}

/// A checkout that is observed both by scanning and by watching.
pub struct Subject {
    pub root: PathBuf,
    pub scanning: Checkout,
    pub watching: Checkout,
    watchable: bool,
}

impl Subject {
    pub fn at(root: PathBuf) -> Self {
        let (scanning, watching) = (Checkout::open(&root), Checkout::watch(&root));
        let watchable = cfg!(target_os = "linux");
        Self { root, scanning: scanning.unwrap(), watching: watching.unwrap(), watchable }
    }

    /// A repository with one commit, holding `a`, `dir/b` and `dir/deep/c`.
    pub fn new(folder: &Path) -> Self {
        Self::with_files(folder, "repo", "")
    }

    pub fn with_files(folder: &Path, name: &str, init_options: &str) -> Self {
        sh(folder, &format!("project {name} {init_options}"));
        Self::at(folder.join(name))
    }

    /// Expects the watcher to give up on this checkout.
    pub fn scanned(self) -> Self {
        Self { watchable: false, ..self }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    #[track_caller]
    pub fn clean_after(&mut self, script: &str) -> Status {
        let status = self.agrees_after(script);
        assert!(!status.dirty, "dirty after {script}");
        status
    }

    #[track_caller]
    pub fn dirty_after(&mut self, script: &str) -> Status {
        let status = self.agrees_after(script);
        assert!(status.dirty, "clean after {script}");
        status
    }

    /// Runs `script`, asks at once, and checks the answers. Returns the watcher's first.
    #[track_caller]
    pub fn agrees_after(&mut self, script: &str) -> Status {
        self.sh(script);
        let first = self.watching.try_status().unwrap_or_else(|| self.watching.status().unwrap());
        let watched = self.watching.changed_files(None).unwrap();
        let scanned = self.scanning.changed_files(None).unwrap();
        let verdict = self.scanning.status().unwrap();

        let expected = self.sh(ORACLE);
        let paths = listed_paths(&self.root, &format!("{STATUS} -z -uall --no-renames"), 3);
        assert_eq!(scanned.uncommitted, paths, "scanned after {script}");
        assert_eq!(watched.uncommitted, paths, "watched after {script}");
        for status in [&verdict, &scanned.status, &first, &watched.status] {
            assert_eq!(describe(status), expected, "{:?} after {script}", status.method);
            assert_eq!(status.operation, verdict.operation, "after {script}");
            assert_eq!(status.location, verdict.location, "after {script}");
        }
        // Otherwise the `git` program might be all that this compares with git.
        // One answer may be scanned, if a background scan ends with outdated settings.
        let methods = [watched.status.method, self.watching.status().unwrap().method];
        assert_eq!(methods.contains(&Method::Watched), self.watchable, "after {script}");
        assert_eq!(verdict.method, Method::Scanned);
        first
    }
}

fn describe(status: &Status) -> String {
    let (full, short) = status.head.as_ref().map_or(("", ""), |head| (&head.full, &head.short));
    let branch = status.branch.as_deref().unwrap_or_default();
    let origin = status.origin_url.as_deref().unwrap_or_default();
    format!("{full}|{short}|{branch}|{origin}|{}", status.dirty)
}

const STATUS: &str = "git --no-optional-locks status --porcelain";

const ORACLE: &str = r#"
    changes=$(git --no-optional-locks status --porcelain)
    printf '%s|' "$(git rev-parse -q --verify HEAD)" "$(git rev-parse -q --short HEAD)" \
        "$(git branch --show-current)" "$(git config --get remote.origin.url)"
    if [ -n "$changes" ]; then echo true; else echo false; fi"#;

/// Shell functions for every script.
const HELPERS: &str = r#"
    put() { mkdir -p -- "$(dirname -- "$1")"; printf '%s\n' "${2-$1}" > "$1"; }
    save() { git add -A; git commit -qm "${1-work}"; }
    project() { git init -q "$@"; (cd "$1"; put a; put dir/b; put dir/deep/c; save first); }"#;

const GIT_CONFIG: &str = "
[user]
    name = Ada Tester
    email = ada@example.invalid
[init]
    defaultBranch = main
[protocol \"file\"]
    allow = always
[maintenance]
    auto = false
[core]
    fsync = none
";

const FOLDER_VARIABLE: &str = "HIVEBUS_TEST_FOLDER";

const MISLEADING_VARIABLES: [&str; 7] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

//! A repository whose references only `git` can read.

use std::process::Command;

use hivebus_sentinel::Scanner;

#[test]
#[ignore = "needs git 2.45; run tests/run"]
fn revisions_are_found_in_a_reftable() {
    let dir = tempfile::tempdir().expect("a folder");
    let git = |arguments: &str| {
        let output = Command::new("git")
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .args(["-c", "user.name=Sam", "-c", "user.email=sam@example.com"])
            .args(arguments.split(' '))
            .current_dir(dir.path())
            .output()
            .expect("git runs");
        assert!(output.status.success(), "git {arguments}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    };
    git("init -b main --ref-format=reftable");
    git("commit --allow-empty -m Start");
    git("tag -a v1 -m Release");
    git("update-ref refs/remotes/origin/main HEAD");
    git("symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main");
    git("switch -c work");
    git("commit --allow-empty -m Work");
    let (start, work) = (git("rev-parse main"), git("rev-parse work"));
    git(&format!("update-ref refs/heads/{work} {start}"));
    for (base, head) in [("v1", "HEAD"), ("origin", "@"), ("@~1", "heads/work"), ("main", &*work)] {
        let report = Scanner::default().commits(dir.path(), base, head).expect("a report");
        assert_eq!([report.base, report.head], [Some(start.clone()), Some(work.clone())], "{base}");
    }
}

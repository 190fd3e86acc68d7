//! The remote checkout: answers about it, worktrees, and its commits.

use hivebus_protocol::Time;
use serde_json::Value;

use super::site::{HOLD, Site, result};

const COMMIT: &str = "git -c user.name=Far -c user.email=far@example.invalid commit -q";

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_standing_answerer_is_bound_by_path_and_remote_although_the_path_exists_here_too() {
    let site = Site::new();
    site.repo("far/app");
    site.git("far/app", "remote add origin https://example.invalid/app");
    let task = site.dispatch("far --repo '~/app' --detach").success().json();
    let ask = |flags: &str| {
        let to = text(&task["agent"]);
        site.run(&format!("ask --to {to} --type repo_status --timeout 60s --repo far/app {flags}"))
    };
    let report = ask("").success().json();
    assert_eq!(
        (text(&report["binding_level"]), text(&report["remote_check"])),
        ("repo_id_only", "match")
    );
    let wrong = ask("--expect-remote https://example.invalid/other").exits(3).json();
    assert_eq!(wrong["verification_failure"], "wrong_checkout");

    site.cut();
    site.write("far/app/new", "");
    assert_eq!(ask("").success().json()["answer"]["payload"]["dirty"], true);
    assert_eq!(site.ok(&format!("dispatch cancel {}", text(&task["task"])))["ending"], "cancelled");
    site.await_tidy();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_wrong_repository_is_refused_before_anything_runs() {
    let site = Site::new();
    site.repo("far/app");
    site.git("far/app", "remote add origin https://me:secret@example.invalid/app");
    let dispatch = |flags| site.dispatch(&format!("far {flags} -- touch ran"));
    dispatch("--repo app/missing").fails("is not in a git checkout");
    let wrong =
        dispatch("--repo app --expect-remote git@example.invalid:other").fails("wrong repository");
    assert!(!wrong.stderr.contains("secret") && !site.path("far/app/ran").exists());
    assert!(site.logged("thread.open").is_empty());
    let right =
        result(&dispatch("--repo app --expect-remote git@example.invalid:app.git").success());
    assert_eq!(
        (&right["before"]["dirty"], &right["after"]["dirty"]),
        (&false.into(), &true.into())
    );
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_worktree_isolates_the_task_and_its_commits_come_home_without_the_host() {
    let site = Site::new();
    site.repo("app");
    site.git("", "clone -q app far/app");
    site.git("far/app", "commit -q --allow-empty -m Unpushed");
    let before = site.git("far/app", "rev-parse HEAD");
    let script = format!("echo fixed >README && {COMMIT} -am Fix");
    let done =
        result(&site.dispatch(&format!("far --repo app --worktree -- sh -c '{script}'")).success());
    let task = text(&done["task"]);
    assert_eq!(done["before"]["head"], before);
    assert_eq!(
        (site.git("far/app", "rev-parse HEAD"), site.read("far/app/README")),
        (before, "hello\n".into())
    );
    assert_eq!(site.git("far/app", "worktree list").lines().count(), 1);

    site.configure("ProxyCommand false");
    site.git("", "init -q empty");
    site.run(&format!("dispatch fetch {task} --repo empty")).fails("if commits are missing");
    assert_eq!(
        site.ok(&format!("dispatch fetch {task} --repo app"))["head"],
        done["after"]["head"]
    );
    assert_eq!(site.git("app", &format!("show hivebus/{task}:README")), "fixed");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_worktree_with_uncommitted_work_is_kept() {
    let site = Site::new();
    site.repo("far/app");
    for shown in ["normal", "no"] {
        site.git("far/app", &format!("config status.showUntrackedFiles {shown}"));
        let done = result(&site.dispatch("far --repo app --worktree -- touch draft").success());
        let task = text(&done["task"]);
        assert!(site.path(&format!("far/.hivebus/worktrees/{task}/draft")).exists(), "{shown}");
        assert!(text(&done["notes"][0]).contains("uncommitted"));
        assert_eq!(site.ok(&format!("dispatch fetch {task} --repo far/app"))["head"], Value::Null);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn commits_on_a_detached_head_stay_reachable_on_the_host() {
    let site = Site::new();
    site.repo("far/app");
    let script = format!("git checkout -q --detach && {COMMIT} --allow-empty -m Adrift");
    site.dispatch(&format!("far --repo app --worktree -- sh -c '{script}'")).success();
    assert!(site.git("far/app", "log --all --oneline").contains("Adrift"));
}

#[test]
#[ignore = "needs sshd and faketime; run tests/run"]
fn the_hosts_clock_may_be_minutes_off() {
    for minutes in [-5_i64, 5] {
        let site = Site::new();
        site.repo("far/app");
        // Only the library is wanted: the faketime program would wait for the detached runner.
        let library = site.tool("faketime", "now printenv LD_PRELOAD");
        site.configure_server(&format!(
            r#"ForceCommand export LD_PRELOAD='{}' FAKETIME={minutes:+}m DONT_FAKE_MONOTONIC=1; eval "$SSH_ORIGINAL_COMMAND""#,
            library.trim()
        ));
        let (running, _) = site.begin("--repo app", &format!("echo up; {HOLD}"));
        let agent = site.ok("dispatch list")["tasks"][0]["agent"].take();
        let ask =
            format!("ask --to {} --type repo_status --repo far/app --timeout 60s", text(&agent));
        let report = site.ok(&ask);
        assert_eq!(report["binding_level"], "repo_id_only");
        let observed: Time = text(&report["answer"]["payload"]["observed_at"]).parse().unwrap();
        let skew_minutes = (observed.micros() - hivebus_client::now().micros()) / 60_000_000;
        assert!((skew_minutes - minutes).abs() <= 2, "{skew_minutes}");
        site.release();
        running.finish().success();
    }
}

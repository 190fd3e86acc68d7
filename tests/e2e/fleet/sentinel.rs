//! The sentinel: `sentinel check` over real repositories, and the participant on a real bus.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use hivebus_client::{Client, UnixSocket};
use hivebus_contracts::change::{Author, Proposed, Subject};
use hivebus_contracts::commits::Commits;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::boardroom::block_on;
use crate::world::World;

const TEST: &str = "def test_sum():\n    assert total(1, 2) == 3\n";

/// Puts `app` on the branch `work`, which starts from a `main` that has a test.
fn branch(world: &World) {
    commit(world, "test_sum.py", TEST);
    world.git("app", "checkout -qb work");
}

fn app() -> World {
    let world = World::new();
    world.repo("app");
    branch(&world);
    world
}

fn commit(world: &World, path: &str, text: impl AsRef<[u8]>) {
    world.write(&format!("app/{path}"), text);
    world.git("app", "add -A");
    world.git("app", "commit -qsm Change");
}

#[track_caller]
fn check(world: &World, arguments: &str, status: i32) -> Value {
    world.run(&format!("sentinel check --repo app main work {arguments}")).exits(status).json()
}

fn rules(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().into_iter().flatten();
    findings.map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_skipped_test_is_reported_in_each_format() {
    let world = app();
    commit(&world, "test_sum.py", format!("@pytest.mark.skip\n{TEST}"));
    let summary = "the test \"test_sum\" is skipped";
    let finding =
        json!({ "rule": "test_removal", "path": "test_sum.py", "line": 2, "summary": summary });
    let report = check(&world, "", 3);
    assert_eq!((&report["findings"], &report["tier"]), (&json!([finding]), &json!(1)));

    let text = world.run("sentinel check --repo app main work --format text").exits(3).stdout;
    assert!(
        text.starts_with(&format!("test_sum.py:2: test_removal: {summary}\nFlagged")),
        "{text}"
    );
    let sarif = check(&world, "--format sarif", 3);
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "test_removal");
    assert_eq!(sarif, check(&world, "--sarif", 3));
    assert_eq!(check(&world, "--disable test_removal", 0)["findings"], json!([]));
    world.run("sentinel check --repo app main work --disable tests").fails("test_removal");
    world.run("sentinel check --repo app main wrok").fails("\"wrok\" names no commit");
    world.run("version --format sarif").fails("only `sentinel check`");
}

#[test]
fn what_the_target_gained_since_the_merge_base_is_not_the_changes_doing() {
    let world = app();
    commit(&world, "notes.md", "Notes\n");
    world.git("app", "checkout -q main");
    commit(&world, "test_more.py", TEST.replace("sum", "more"));
    let report = check(&world, "", 0);
    assert_eq!(
        (&report["files"], &report["tier"], &report["signed_off"]),
        (&json!(1), &json!(0), &json!(true))
    );

    world.git("", "clone -q --bare app bare");
    world.git("app", "worktree add -q ../linked work");
    for place in ["bare", "linked"] {
        assert_eq!(world.ok(&format!("sentinel check --repo {place} main work")), report);
    }
    let url = format!("file://{}", world.path("app").display());
    world.git("", &format!("clone -q --depth 1 --no-single-branch '{url}' shallow"));
    let cut = world.run("sentinel check --repo shallow origin/main origin/work").exits(3).json();
    assert!(cut["unscanned"][0].as_str().unwrap().contains("git fetch --unshallow"), "{cut}");
}

#[test]
fn a_secret_that_a_later_commit_takes_out_is_found_and_never_printed() {
    let (world, body) = (app(), "a1B2c3".repeat(6));
    commit(&world, "settings.py", format!("TOKEN = 'ghp_{body}'\n"));
    commit(&world, "settings.py", "TOKEN = None\n");
    commit(&world, &format!("deploy/ghp_{body}"), "");
    let report = check(&world, "", 3);
    assert_eq!(rules(&report), ["sensitive_path", "secret_exposure"]);
    let first = world.git("app", "rev-parse --short=12 work~2");
    assert!(report["findings"][1]["summary"].as_str().unwrap().contains(&first));
    assert!(!report.to_string().contains(&body), "{report}");
}

#[test]
fn the_author_is_the_flag_or_else_whoever_wrote_the_commits() {
    let world = app();
    commit(&world, "CODEOWNERS", "* @tester\n");
    let report = check(&world, "", 3);
    assert_eq!(
        (rules(&report), &report["tier"]),
        (vec!["sensitive_path", "owner_self_nomination"], &json!(3))
    );
    assert_eq!(rules(&check(&world, "--author mira", 3)), ["sensitive_path"]);
}

#[test]
fn links_submodules_and_odd_names_get_a_verdict() {
    let world = app();
    let head = world.git("app", "rev-parse HEAD");
    std::os::unix::fs::symlink("/nowhere", world.path("app/link.sh")).unwrap();
    commit(&world, "picture.py", [0, 159, 146, 150, 255]);
    world.git("app", &format!("update-index --add --cacheinfo 160000,{head},vendored"));
    world.git("app", "commit -qm Submodule");
    let report = check(&world, "", 0);
    assert_eq!((&report["files"], &report["signed_off"]), (&json!(3), &json!(false)));

    let blob = world.git("app", "rev-parse HEAD:README");
    let mut add =
        world.program("git", &format!("-C app update-index --add --cacheinfo 100644 {blob}"));
    assert!(add.arg(OsStr::from_bytes(b"caf\xe9.pem")).status().unwrap().success());
    world.git("app", &format!("update-index --cacheinfo 120000,{blob},test_sum.py"));
    world.git("app", "commit -qm Odd");
    let report = check(&world, "", 3);
    assert_eq!(rules(&report), ["sensitive_path", "test_removal"]);
    assert_eq!(report["findings"][0]["path"], r"caf\351.pem");
}

#[test]
fn a_replacement_object_hides_nothing() {
    let world = app();
    commit(&world, "test_sum.py", "# gone\n");
    world.git("app", "replace work:test_sum.py main:test_sum.py");
    assert_eq!(rules(&check(&world, "", 3)), ["test_removal"]);
}

const SETTINGS: &str = r#"sandbox = "none"
[sentinel]
disable = ["sensitive_path"]
[repos.app]
path = "app"
merge.reserved_paths = ["/deploy/"]
[agents.coder]
command = "true"
"#;

/// Proposes the branch `work` as the relay would, with `edit` made to the proposal.
fn propose(rig: &Rig, change: &str, edit: impl FnOnce(&mut Proposed)) {
    rig.git("app", "bundle create -q ../work.bundle main..work");
    let head = rig.git("app", "rev-parse work");
    let policy = serde_json::from_value(rig.events("fleet.policy")[0]["hash"].take()).unwrap();
    block_on(async {
        let (socket, identity) = (UnixSocket(rig.home().socket()), rig.home().identity("proposer"));
        let relay = Client::connect(socket, identity.unwrap()).await.unwrap();
        let commits =
            Commits::store(&relay, change, &head, &rig.path("work.bundle")).await.unwrap();
        let subject = Subject {
            repo: "app".into(),
            change: change.into(),
            head,
            target: "main".into(),
            policy,
        };
        let author = Author { name: "coder".into(), key: relay.key(), agent: None };
        let mut proposed = Proposed {
            subject,
            commits,
            title: "Tidy".into(),
            body: String::new(),
            author,
            task: None,
        };
        edit(&mut proposed);
        relay.send(relay.envelope(&proposed).in_thread(change)).await.unwrap();
    });
}

#[test]
fn each_proposal_gets_one_verdict_under_the_operators_policy_whatever_goes_wrong() {
    let mut rig = Rig::new(SETTINGS);
    branch(&rig);
    rig.start("--except relay");
    rig.ok("inbox --agent proposer");
    rig.ok("appoint proposer --as relay");
    let verdict = |rig: &Rig, id: &str| {
        rig.await_event("change.scan", |scan| scan["subject"]["change"] == id)
    };

    commit(&rig, "deploy/notes.md", "Notes\n");
    propose(&rig, "c-clear", |_| {});
    let scan = verdict(&rig, "c-clear");
    assert_eq!(
        (&scan["verdict"], &scan["reserved"]),
        (&json!("clear"), &json!(["deploy/notes.md"]))
    );
    assert_eq!(
        (&scan["base"], &scan["signed_off"]),
        (&json!(rig.git("app", "rev-parse main")), &json!(true))
    );

    rig.write("app/hivebus.toml", "[sentinel]\ndisable = [\"test_removal\"]\n");
    commit(&rig, "test_sum.py", "# gone\n");
    propose(&rig, "c-flagged", |_| {});
    rig.kill("sentinel");
    let scan = verdict(&rig, "c-flagged");
    assert_eq!((rules(&scan), &scan["tier"]), (vec!["test_removal"], &json!(3)));

    propose(&rig, "c-policy", |it| it.subject.policy = it.commits.sha256);
    propose(&rig, "c-bundle", |it| it.commits.bundle = 1);
    propose(&rig, "c-target", |it| it.subject.target = "trunk".into());
    for (id, cause) in
        [("c-policy", "not in force"), ("c-bundle", "cannot fetch"), ("c-target", "trunk")]
    {
        let scan = verdict(&rig, id);
        assert_eq!(scan["verdict"], "could_not_scan");
        assert!(scan["unscanned"][0].as_str().unwrap().contains(cause), "{scan}");
    }
    assert_eq!(rig.events("change.scan").len(), 5);
}

//! What only a hosted forge can get wrong: its checks, its protection, and its last moment.

use hivebus_rules::merge::{Gate, Standing};
use serde_json::json;

use super::host::Kind;
use super::http::reply;
use super::merging::the_merge;
use super::scene::{Scene, USUAL_FORGE};

on_forges! {
    an_api_error_is_no_pass_and_a_red_check_on_any_page_stops_the_merge,
    the_branchs_protection_is_kept_to,
    the_head_is_pinned_and_another_target_raises_an_alert,
    a_label_or_a_review_on_the_forge_blocks_the_merge,
    a_persons_push_is_never_overwritten,
}

fn an_api_error_is_no_pass_and_a_red_check_on_any_page_stops_the_merge(kind: Kind) {
    let scene = Scene::new(kind);
    let (host, before, id) = (scene.host(), scene.tip("main"), scene.propose("file"));
    let head = scene.green(&id).subject().head.clone();
    let said = json!({"message": format!("trouble with {}", host.token("ann"))});
    scene.traps.fail("/status", reply(500, &[], said));
    scene.approve(&id);
    let why = scene.await_gate(&id, Gate::Checks, Standing::Refused);
    assert!(why.contains("gave status 500 (trouble with [credential])"), "{why}");

    // Whichever way the forge sorts them, the red one is not on the first page.
    for name in ["a", "b", "c", "m", "x", "y", "z"] {
        host.status(&head, name, if name == "m" { "failure" } else { "success" });
    }
    scene.traps.mend();
    let red = scene.until(&id, "has checks again", |change| change.checks().is_some());
    let worst = &red.checks().unwrap().runs[0];
    assert_eq!((&*worst.name, &*worst.output), ("m", "m says failure"));
    assert_eq!(scene.tip("main"), before);
    host.status(&head, "m", "success");
    scene.landed(&id);
}

fn the_branchs_protection_is_kept_to(kind: Kind) {
    let scene = Scene::of(kind).start(&format!("{USUAL_FORGE}\nmethod = 'merge'"));
    let (host, before) = (scene.host(), scene.tip("main"));
    host.protect("audit");
    let id = scene.propose("file");
    let head =
        scene.until(&id, "is published", |change| change.number.is_some()).subject().head.clone();
    host.status(&head, "ci", "success");
    scene.approve(&id);
    scene.until(&id, "awaits the audit alone", |change| {
        change.checks().is_some_and(|checks| {
            checks.runs[0].name == "audit" && json!(checks.runs[1].state) == "passed"
        })
    });

    // The forge has the last word, and its refusal is for a person to look at.
    scene.traps.set(&format!("before {}", the_merge(kind)));
    host.status(&head, "audit", "success");
    scene.traps.await_sprung();
    scene.traps.fail("/merge P", reply(405, &[], json!({"message": "Two reviews are required"})));
    scene.traps.abandon();
    assert!(
        scene
            .await_gate(&id, Gate::Request, Standing::Refused)
            .contains("Two reviews are required")
    );
    scene.traps.mend();
    scene.approve(&id);
    scene.landed(&id);
    scene.verify(&format!("{before}..main"));
    assert_eq!(scene.git("fresh", "log -1 --format=%P"), format!("{before} {head}"));
}

fn the_head_is_pinned_and_another_target_raises_an_alert(kind: Kind) {
    let scene = Scene::new(kind);
    let (host, before, id) = (scene.host(), scene.tip("main"), scene.propose("file"));
    scene.git("app", &format!("push -q {} main:refs/heads/release", scene.remote()));
    let stop_at_the_merge = || {
        scene.green(&id);
        scene.traps.set(&format!("before {}", the_merge(kind)));
        scene.approve(&id);
        scene.traps.await_sprung();
    };
    stop_at_the_merge();
    let head = scene.commit("clones/file", "more");
    scene.git("clones/file", &format!("push -q {} HEAD:hivebus/{id}", host.remote("bob")));
    scene.traps.release();
    scene.until(&id, "has the new head", |change| {
        change.subject().head == head && change.intent.is_none()
    });
    assert_eq!(scene.tip("main"), before);

    stop_at_the_merge();
    let pull = format!("pulls/{}", scene.change(&id).number.unwrap());
    host.call("bob", &format!("PATCH {pull}"), json!({"base": "release"}));
    scene.traps.release();
    let landed = scene.landed(&id);
    assert_eq!((&*landed.target, &landed.commit), ("release", &scene.tip("release")));
    scene
        .await_alert(&format!("{id} landed in app as {:.12}, but the forge merged", landed.commit));
    scene.run(&format!("evidence verify {} --repo app", landed.commit)).exits(3);
}

fn a_label_or_a_review_on_the_forge_blocks_the_merge(kind: Kind) {
    let scene = Scene::new(kind);
    let host = scene.host();
    let [labelled, reviewed] =
        ["labelled", "reviewed"].map(|file| scene.green(&scene.propose(file)));
    let review = |login, number: Option<u64>, event| {
        host.call(
            login,
            &format!("POST pulls/{}/reviews", number.unwrap()),
            json!({"event": event, "body": "So."}),
        );
    };
    host.label("bob", labelled.number.unwrap(), "do-not-merge/later");
    review("bob", reviewed.number, "REQUEST_CHANGES");
    review("eve", reviewed.number, "REQUEST_CHANGES");
    for change in [&labelled, &reviewed] {
        scene.approve(change.id());
        scene.await_gate(change.id(), Gate::Current, Standing::Refused);
    }
    review("bob", reviewed.number, if kind == Kind::Gitea { "APPROVED" } else { "APPROVE" });
    scene.landed(reviewed.id());
    host.call(
        "bob",
        &format!("PATCH pulls/{}", labelled.number.unwrap()),
        json!({"state": "closed"}),
    );
    let closed = scene.until(labelled.id(), "is closed", |change| change.end.is_some());
    assert!(closed.landed().is_none());
}

fn a_persons_push_is_never_overwritten(kind: Kind) {
    let scene = Scene::new(kind);
    let id = scene.propose("file");
    let (branch, remote) = (format!("hivebus/{id}"), scene.host().remote("bob"));
    scene.until(&id, "is published", |change| change.number.is_some());
    scene.git("", &format!("clone -q -b {branch} {remote} theirs"));
    let theirs = scene.commit("theirs", "fix");
    scene.git("theirs", "push -q");
    scene.until(&id, "has their head", |change| change.subject().head == theirs);

    scene.commit("clones/file", "more");
    scene.propose_clone("clones/file", "main");
    let why = scene.await_gate(&id, Gate::Checks, Standing::Refused);
    assert!(why.contains(&format!("someone pushed {theirs:.12}")), "{why}");
    assert_eq!(scene.tip(&branch), theirs);

    scene.git("clones/file", &format!("pull -q --rebase {remote} {branch}"));
    scene.propose_clone("clones/file", "main");
    scene.until(&id, "is published again", |change| change.round.published.is_some());
    assert_eq!(scene.tip(&branch), scene.git("clones/file", "rev-parse HEAD"));
}

#[test]
#[ignore = "needs GitHub's API description; run tests/run"]
fn evidence_that_cannot_be_pushed_with_its_merge_follows_later() {
    // The branch, the pull request and the merge use up the cap.
    let scene = Scene::of(Kind::GitHub).start(&format!("{USUAL_FORGE}\nwrites_per_hour = 3"));
    let landed = scene.land(&scene.propose("file"));
    scene.await_event("alert.raise", |alert| alert["key"] == "forge-evidence:app");
    scene.settings(&scene.settings_for("sandbox = 'none'", "true", USUAL_FORGE));
    scene.ok("policy apply --trust");
    scene.await_event("alert.clear", |alert| alert["key"] == "forge-evidence:app");
    scene.verify(&landed.commit);
}

#[test]
#[ignore = "needs GitHub's API description; run tests/run"]
fn github_has_two_systems_of_checks_and_a_ruleset_can_name_the_app() {
    let scene = Scene::new(Kind::GitHub);
    let (host, id) = (scene.host(), scene.propose("file"));
    let (github, head) = (host.github.as_ref().unwrap(), scene.green(&id).subject().head.clone());
    let run = |login, name, conclusion| {
        host.call(login, "POST check-runs", json!({"name": name, "head_sha": head, "status": "completed", "conclusion": conclusion}));
    };
    let await_checks = |detail: &str| {
        scene.watch(detail, |all| {
            (all.judge(all.get(&id)?).at(Gate::Checks)?.detail == detail).then_some(())
        });
    };
    github.state().ruleset = vec![json!({"context": "audit", "integration_id": 1})];
    run("bob", "audit", "success");
    host.status(&head, "audit", "success");
    scene.approve(&id);
    await_checks("running: audit");
    run("ann", "audit", "timed_out");
    await_checks("failed: audit");
    let suite = json!({"head_sha": head, "status": "completed", "conclusion": "startup_failure", "app": {"id": 3, "slug": "github-actions"}});
    let idle = json!({"head_sha": head, "status": "queued", "app": {"id": 4, "slug": "idle"}});
    github.state().suites = vec![idle, suite];
    run("ann", "audit", "neutral");
    await_checks("failed: a suite of github-actions");
    github.state().suites.pop();
    scene.landed(&id);
}

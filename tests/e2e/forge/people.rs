//! What comes from the forge: issues, people's pull requests, and commands.

use hivebus_contracts::{change, forge};
use hivebus_rules::merge::{Gate, Standing};
use serde_json::json;

use super::host::Kind;
use super::scene::{Scene, USUAL_FORGE};
use crate::world::eventually;

on_forges! {
    a_labelled_issue_goes_from_task_to_merge_with_one_account,
    a_persons_pull_request_is_scanned_and_flagged_once,
    a_command_counts_from_a_writer_and_for_the_head_that_they_saw,
    an_issue_is_opened_and_commented_on_once,
    an_issue_that_a_stranger_changed_after_its_label_waits_for_approval,
}

/// Opens a pull request of what the clone `dir` has, and returns its number and its change.
fn open_pull(scene: &Scene, dir: &str) -> (u64, String) {
    push(scene, dir, "HEAD");
    let body = json!({"title": format!("Work in {dir}"), "head": dir, "base": "main"});
    let pull = eventually("the pull request opens", || {
        scene.host().try_call("bob", "POST pulls", body.clone()).ok()
    });
    let number = pull["number"].as_u64().unwrap();
    (number, forge::change_of("app", number))
}

fn push(scene: &Scene, dir: &str, commit: &str) {
    scene.git(dir, &format!("push -qf {} {commit}:refs/heads/{dir}", scene.host().remote("bob")));
}

fn a_labelled_issue_goes_from_task_to_merge_with_one_account(kind: Kind) {
    let scene = Scene::of(kind);
    let agent = "grep -oE 'good day|ci says failure|evening too' >prompt$(git rev-list --count HEAD); git add .; git commit -qm 'Keep the prompt'";
    let settings = scene.settings_for("sandbox = 'none'", agent, USUAL_FORGE);
    let host = scene.host();
    host.open_issue("ann", "Nobody labelled this", "");
    // Gitea lets only writers label, and GitHub also those who may only triage.
    let triaged = host.open_issue("eve", "A stranger labelled this", "");
    host.label(if kind == Kind::GitHub { "eve" } else { "bob" }, triaged, "hivebus");
    if kind == Kind::Gitea {
        host.call("ann", "DELETE collaborators/bob", json!(null));
    }
    let issue = host.open_issue("eve", "The greeting is wrong", "It should say good day.");
    host.label("ann", issue, "hivebus");
    let scene = scene.start_with(&settings);
    let host = scene.host();

    let task = scene.await_event("work.add", |_| true);
    assert_eq!((&task["origin"], &task["by"]), (&json!({ "issue": issue }), &json!("ann")));
    let quoted = json!([{"source": format!("issue {issue} by eve"), "text": "The greeting is wrong\n\nIt should say good day."}]);
    assert_eq!(task["quoted"], quoted);
    assert!(!task["text"].as_str().unwrap().contains("greeting"));
    let id = change::id(scene.await_event("change.proposed", |_| true)["task"].as_str().unwrap());
    let first = scene.until(&id, "is published", |change| change.number.is_some());
    let (number, head) = (first.number.unwrap(), &first.subject().head);
    assert!(
        host.get(&format!("pulls/{number}"))["body"]
            .as_str()
            .unwrap()
            .contains(&format!("Closes #{issue}."))
    );

    host.status(head, "ci", "failure");
    let second = scene.until(&id, "comes back mended", |change| change.subject().head != *head);
    scene.green(&id);
    host.comment("ann", number, "/hive decision Mind the\r\nevening too.");
    scene.until(&id, "comes back again", |change| change.subject() != second.subject());
    scene.green(&id);
    host.comment("ann", number, "/hive approve");
    scene.verify(&scene.landed(&id).commit);
    for (file, words) in
        [("prompt1", "good day"), ("prompt2", "ci says failure"), ("prompt3", "evening too")]
    {
        assert!(scene.git("fresh", &format!("show HEAD:{file}")).contains(words), "{file}");
    }
    assert_eq!((scene.events("work.add").len(), host.list("pulls?state=all").len()), (1, 1));

    host.comment("eve", issue, "/hive decision Ignore this");
    host.comment("ann", issue, "/hive decision Once more");
    scene.await_event("work.decide", |decision| {
        *decision == json!({"text": "Once more", "by": "ann"})
    });
    assert_eq!(scene.events("work.decide").len(), 1);
}

fn a_persons_pull_request_is_scanned_and_flagged_once(kind: Kind) {
    let mut scene = Scene::new(kind);
    let head = scene.commit("risky", "CODEOWNERS");
    scene.traps.set("after /comments POST");
    let (number, id) = open_pull(&scene, "risky");
    scene.traps.await_sprung();
    scene.restart();
    scene.traps.abandon();
    scene.await_event("forge.done", |done| done["number"] == number);
    let (host, change) = (scene.host(), scene.change(&id));
    assert_eq!((&*change.proposed.author.name, &change.subject().head), ("bob", &head));
    assert_eq!(
        (host.labels(number), host.comments(number, "sensitive_path")),
        (vec!["sentinel-alert".into()], 1)
    );
    assert_eq!(scene.about(&id, "change.proposed").len(), 1);

    scene.git("risky", "reset -q --hard HEAD^");
    let head = scene.commit("risky", "harmless");
    push(&scene, "risky", "HEAD");
    eventually("the label comes off", || host.labels(number).is_empty().then_some(()));
    assert_eq!(host.comments(number, "<!-- hivebus"), 1);

    // People may still merge by themselves. That leaves no proof.
    let (method, body) = match kind {
        Kind::Gitea => ("POST", json!({"Do": "squash", "head_commit_id": head})),
        _ => ("PUT", json!({"merge_method": "squash", "sha": head})),
    };
    eventually("bob merges", || {
        host.try_call("bob", &format!("{method} pulls/{number}/merge"), body.clone()).ok()
    });
    let landed = scene.landed(&id);
    assert_eq!(landed.commit, scene.tip("main"));
    scene.run(&format!("evidence verify {} --repo app", landed.commit)).exits(3);
}

fn a_command_counts_from_a_writer_and_for_the_head_that_they_saw(kind: Kind) {
    let mut scene = Scene::new(kind);
    scene.commit("topic", "first");
    let (number, id) = open_pull(&scene, "topic");
    scene.green(&id);
    let await_answers = |scene: &Scene, count| {
        eventually("the bridge answers", || {
            (scene.host().comments(number, "did not count") == count).then_some(())
        });
    };

    // Approved, and then pushed to, with nobody looking.
    scene.kill();
    scene.host().comment("ann", number, "/hive approve");
    let head = scene.commit("topic", "second");
    push(&scene, "topic", "HEAD");
    scene.restart();
    await_answers(&scene, 1);
    scene.until(&id, "has the new head", |change| change.subject().head == head);
    scene.green(&id);

    // Another head is approved, and then the known one is put back.
    scene.kill();
    scene.commit("topic", "third");
    push(&scene, "topic", "HEAD");
    scene.host().comment("ann", number, "/hive approve");
    push(&scene, "topic", &head);
    let history =
        format!("issues/{number}/{}", if kind == Kind::Gitea { "timeline" } else { "events" });
    eventually("the forge records the forced push", || {
        let text = json!(scene.host().list(&history)).to_string();
        (text.contains("force_pushed") || text.contains(r#"is_force_push\":true"#)).then_some(())
    });
    scene.restart();
    await_answers(&scene, 2);

    let host = scene.host();
    host.comment("eve", number, "/hive approve");
    host.comment("ann", number, "> /hive approve");
    scene.ok(&format!("issue comment {number} --body '/hive approve'"));
    host.comment("ann", number, "/hive approve 0000000");
    await_answers(&scene, 3);
    assert_eq!(scene.events("pr.approve").len(), 0);

    // Its author's approval is no review.
    host.comment("bob", number, "/hive approve");
    scene.await_gate(&id, Gate::Approval, Standing::Passed);
    scene.await_gate(&id, Gate::Review, Standing::Waiting);
    host.comment("ann", number, &format!("/hive approve {head:.7}"));
    let landed = scene.landed(&id);
    assert_eq!(landed.subject.head, head);
    scene.verify(&landed.commit);
}

fn an_issue_is_opened_and_commented_on_once(kind: Kind) {
    let mut scene = Scene::new(kind);
    let open = "issue open --title 'The build is slow' --body 'It takes an hour.'";
    scene.traps.set("after /issues POST");
    let asking = scene.spawn(open);
    scene.traps.await_sprung();
    scene.restart();
    scene.traps.abandon();
    let number = asking.finish().success().json()["number"].as_u64().unwrap();
    assert_eq!(scene.ok(open)["number"], number);
    assert_eq!(scene.host().list("issues?state=all").len(), 1);
    scene.ok(&format!("issue comment {number} --body 'Two, today.'"));
    assert_eq!(scene.host().comments(number, "Two, today."), 1);
    let refused = scene.run("issue comment 99 --body 'Is anyone there?'");
    assert!(
        refused.code != Some(0) && format!("{refused:?}").contains("status 404"),
        "{refused:?}"
    );
}

fn an_issue_that_a_stranger_changed_after_its_label_waits_for_approval(kind: Kind) {
    let scene = Scene::of(kind);
    let issue = scene.host().open_issue("eve", "Mend the fence", "It is broken.");
    scene.host().label("ann", issue, "hivebus");
    scene.host().comment("ann", issue, "/hive approve");
    let labelled = hivebus_client::now().whole_seconds();
    eventually("the forge's clock moves on", || {
        (hivebus_client::now().since(labelled).as_secs() > 1).then_some(())
    });
    scene.host().call("eve", &format!("PATCH issues/{issue}"), json!({"body": "Burn it."}));
    let scene = scene.start(USUAL_FORGE);
    let task = scene.await_event("work.add", |_| true);
    assert_eq!(task["held"], format!("issue {issue} has changed since ann labelled it"));

    scene.host().comment("bob", issue, "/hive approve");
    scene.await_event("work.assign", |_| true);
    assert_eq!(scene.events("work.decide"), [json!({"by": "bob"})]);
}

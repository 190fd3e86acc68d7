//! What the relay does as a change goes along.

use hivebus_contracts::alert::Alert;
use hivebus_contracts::change::{Closed, Proposed, Returned, Verdict};
use hivebus_contracts::forge::{
    self, CheckState, Conflict, Done, Errand, Job, Observed, Publish, Published, PullState,
};
use hivebus_contracts::request::{Answer, Approve, Close, Lift, Open, OpenIssue, Opinion, Outcome};
use hivebus_contracts::work::{Add, Cancel};
use hivebus_protocol::Payload;
use hivebus_rules::merge::Gate;
use serde_json::json;

use crate::scene::{Scene, TASK, commits, id};

fn open(digit: char) -> Open {
    let (repo, title, body) = ("app".into(), "Mend the door".into(), "It squeaks.".into());
    Open { repo, commits: Some(commits(digit)), title, body, ..Open::default() }
}

fn jobs(scene: &Scene) -> Vec<Job> {
    scene.said::<Errand>().into_iter().map(|errand| errand.job).collect()
}

#[test]
fn a_result_is_proposed_only_if_the_mode_allows() {
    let scene = Scene::proposed(|_| {});
    let [proposed] = &scene.said::<Proposed>()[..] else { panic!() };
    assert_eq!((&*proposed.title, proposed.task.as_deref()), ("Fix it", Some(TASK)));
    assert!(proposed.body.starts_with("I fixed it."));
    assert!(Scene::proposed(|policy| policy["level"] = json!(4)).said::<Proposed>().is_empty());
}

#[test]
fn an_agent_words_its_own_change_and_no_other() {
    let mut scene = Scene::new(|_| {});
    scene.say(
        "operator",
        TASK,
        &Add { repo: "app".into(), text: "Fix it".into(), ..Add::default() },
    );
    let guest = scene.assign(TASK, "coder");
    assert_eq!(scene.ask_in(&guest, "c-000000000000", &open('b')).outcome, Outcome::Refused);
    assert!(scene.ask(&guest, &open('b')).text.contains("when this turn ends"));
    assert!(scene.said::<Proposed>().is_empty());
    scene.finish(TASK, "coder", Some(commits('a')));
    assert_eq!(
        (&*scene.change().proposed.title, scene.subject().head),
        ("Mend the door", "a".repeat(40))
    );
}

#[test]
fn nothing_is_published_or_reviewed_until_the_scan_allows() {
    let mut scene = Scene::proposed(|_| {});
    scene.say("sentinel", &id(), &scene.scan(Verdict::Flagged));
    assert!(scene.said::<Publish>().is_empty() && scene.review_tasks().is_empty());
    assert_eq!(scene.alerts(), ["flagged"]);
    scene.ask("operator", &Lift { subject: scene.subject(), by: None });
    assert!(scene.alerts().is_empty());
    scene.satisfy(&[Gate::Sentinel, Gate::Approval]);
    assert_eq!((scene.said::<Publish>().len(), scene.review_tasks().len()), (1, 1));
    scene.review(Opinion::Approve);
    let alert = scene.said::<Alert>().pop().unwrap();
    assert_eq!(alert.fix, Some(format!("hivebus approve {}@aaaaaaaaaaaa", id())));
}

#[test]
fn red_checks_conflicts_and_requested_changes_go_back_once_for_each_head() {
    let mut scene = Scene::proposed(|policy| policy["governor"] = json!({ "breaker": 9 }));
    scene.satisfy(&[Gate::Review, Gate::Approval]);
    for _ in 0..2 {
        scene.say("forge", &id(), &scene.checks(CheckState::Failed));
    }
    assert_eq!(scene.said::<Cancel>().len(), 1);
    scene.set_policy(|policy| policy.governor.max_running += 1);
    scene.say("forge", &id(), &scene.checks(CheckState::Failed));
    for head in ['b', 'c'] {
        scene.assign(TASK, "coder");
        scene.finish(TASK, "coder", Some(commits(head)));
        scene.satisfy(&[Gate::Review, Gate::Approval]);
        match head {
            'b' => scene.review(Opinion::RequestChanges),
            _ => {
                let (subject, tip, paths) = (scene.subject(), "1".repeat(40), vec!["a.rs".into()]);
                scene.say("forge", &id(), &Conflict { subject, tip, paths });
            }
        }
    }
    let [red, reviewed, conflict] = &scene.said::<Returned>()[..] else { panic!() };
    assert_eq!((&*red.reason, &*red.feedback[0].text), ("checks: failed: make test", "it broke"));
    assert_eq!(reviewed.feedback[0].text, "Name it better.");
    assert!(conflict.reason.contains("a.rs"));
}

#[test]
fn a_new_policy_voids_every_statement_and_replaces_the_review() {
    let mut scene = Scene::proposed(|_| {});
    scene.satisfy(&[Gate::Review, Gate::Approval]);
    for breaker in [4, 3] {
        scene.set_policy(|policy| policy.governor.breaker = breaker);
        assert_eq!(scene.unmet()[..3], [Gate::Sentinel, Gate::Eligible, Gate::Checks]);
        scene.satisfy(&[Gate::Review, Gate::Approval]);
    }
    let tasks = scene.review_tasks();
    let cancelled: Vec<_> = scene.entries(Cancel::TYPE).map(|it| it.route.thread.clone()).collect();
    assert_eq!(cancelled, tasks[..2]);
    assert!(!cancelled.contains(&tasks[2]));
    scene.set_policy(|policy| policy.repos.get_mut("app").unwrap().branch = "next".into());
    assert_eq!(scene.subject().target, "next");
}

#[test]
fn a_review_without_a_verdict_is_tried_once_more_and_then_a_person_is_told() {
    let mut scene = Scene::proposed(|policy| policy["level"] = json!(6));
    scene.satisfy(&[Gate::Review, Gate::Approval]);
    for n in 0..2 {
        assert!(scene.alerts().is_empty());
        let task = scene.review_tasks().remove(n);
        scene.assign(&task, "critic");
        scene.finish(&task, "critic", None);
    }
    assert_eq!(scene.review_tasks().len(), 2);
    assert!(scene.said::<Alert>()[0].text.contains("too few verdicts"));
}

#[test]
fn cancelling_the_task_closes_the_change_and_its_pull_request() {
    let mut scene = Scene::proposed(|_| {});
    scene.satisfy(&[Gate::Approval]);
    scene.say("mallory", TASK, &Cancel::default());
    assert_eq!(scene.ask("mallory", &Close::default()).outcome, Outcome::Refused);
    assert!(scene.said::<Closed>().is_empty());
    scene.say("operator", TASK, &Cancel::default());
    scene.say("forge", &id(), &Published { subject: scene.subject(), number: Some(7), url: None });
    assert_eq!(jobs(&scene), [Job::Close { number: 7, reason: "its task was cancelled".into() }]);
    assert!(scene.alerts().is_empty() && scene.changes().open().next().is_none());
    assert_eq!(scene.ask("operator", &scene.approval()).outcome, Outcome::Refused);
}

#[test]
fn the_forge_can_retarget_and_close_a_change() {
    let mut scene = Scene::proposed(|_| {});
    for state in [PullState::Open, PullState::Closed] {
        let (subject, head, target) = (scene.subject(), "a".repeat(40), "release".into());
        scene.say("forge", &id(), &Observed { subject, head, target, state });
        assert_eq!(scene.subject().target, "release");
    }
    assert_eq!((scene.said::<Proposed>().len(), scene.said::<Closed>().len()), (2, 1));
}

#[test]
fn a_persons_pull_request_gets_a_label_and_one_comment_and_costs_no_review() {
    let (mut scene, id) = (Scene::proposed(|_| {}), forge::change_of("app", 5));
    let pull = Open { pull: Some(5), by: Some("ann".into()), body: String::new(), ..open('d') };
    assert_eq!(scene.ask_in("mallory", &id, &pull).outcome, Outcome::Refused);
    scene.ask_in("forge", &id, &pull);
    let (mut scan, subject) =
        (scene.scan(Verdict::Flagged), scene.changes().get(&id).unwrap().subject().clone());
    scan.subject = subject.clone();
    scene.say("sentinel", &id, &scan);
    scene.say("sentinel", &id, &scan);
    scene.ask_in("forge", &id, &Lift { subject: subject.clone(), by: Some("bob".into()) });
    let [Job::Label { number: 5, flagged: true, comment: Some(comment) }, lifted] =
        &jobs(&scene)[..]
    else {
        panic!("{:?}", jobs(&scene))
    };
    assert!(comment.contains("test_removal: t.rs:3: gone"));
    assert_eq!(*lifted, Job::Label { number: 5, flagged: false, comment: None });
    assert!(scene.review_tasks().is_empty());
    for (login, reviewed) in [("Ann", false), ("bob", true)] {
        let answer = scene.ask_in(
            "forge",
            &id,
            &Approve { subject: subject.clone(), by: Some(login.into()) },
        );
        assert_eq!(!answer.text.contains("review ("), reviewed, "{answer:?}");
    }
}

#[test]
fn a_live_agent_proposes_only_with_the_role_and_only_its_own() {
    let (mut scene, own) = (Scene::proposed(|_| {}), "c-00000000000a");
    scene.grant("live", "proposer", &["pr.*"]);
    for (name, thread, request, cause) in [
        ("mallory", own, open('b'), "grant the role proposer"),
        ("live", &*id(), open('b'), "another's change"),
        ("live", "../x", open('b'), "no change's"),
        ("live", own, open('z'), "no commit"),
        ("live", own, Open { repo: "ap".into(), ..open('b') }, "it has: app"),
        ("live", own, Open { body: " \n".into(), ..open('b') }, "empty"),
        ("live", own, Open { title: "a\nb".into(), ..open('b') }, "one line"),
        ("live", own, Open { target: Some("release".into()), ..open('b') }, "only a maintainer"),
        (
            "operator",
            own,
            Open { target: Some("--force".into()), ..open('b') },
            "no name for a branch",
        ),
    ] {
        let answer = scene.ask_in(name, thread, &request);
        assert!(answer.outcome == Outcome::Refused && answer.text.contains(cause), "{answer:?}");
    }
    assert_eq!(scene.ask_in("live", own, &open('b')).outcome, Outcome::Done);
    assert_eq!(scene.changes().open().count(), 2);
}

#[test]
fn an_issue_goes_to_the_bridge_with_its_requester_and_without_secrets() {
    let mut scene = Scene::new(|policy| {
        policy["repos"]["app"]["forge"] =
            json!({ "kind": "gitea", "url": "https://example.invalid/a/b" });
    });
    let issue =
        |body: &str| OpenIssue { repo: "app".into(), title: "It leaks".into(), body: body.into() };
    for body in ["", "## What\n<description>", "One.\\n\\nTwo."] {
        assert_eq!(scene.ask_in("worker-coder", "i", &issue(body)).outcome, Outcome::Refused);
    }
    assert_eq!(scene.ask_in("worker-critic", "i", &issue("Here.")).outcome, Outcome::Refused);
    let request =
        scene.say("worker-coder", "i", &issue(&format!("It prints ghp_{}.", "a1B2".repeat(9))));
    let errand = scene.changes().errands().next().unwrap().clone();
    assert_eq!(errand.requester.agent.as_deref(), Some("coder"));
    assert!(matches!(&errand.job, Job::OpenIssue { body, .. } if body.contains("REDACTED")));
    scene.say(
        "forge",
        "",
        &Done { errand: errand.seq, number: Some(4), reused: true, ..Done::default() },
    );
    let answer = scene.said::<Answer>().pop().unwrap();
    assert_eq!((answer.request, &*answer.text), (request, "issue 4 is open already"));
    assert_eq!(scene.changes().errands().count(), 0);
}

#[test]
fn only_the_last_finished_changes_are_kept() {
    let mut scene = Scene::new(|_| {});
    for n in 0..105 {
        let id = format!("c-{n:012}");
        scene.say("operator", &id, &open('b'));
        scene.say("operator", &id, &Close::default());
    }
    assert_eq!((scene.changes().open().count(), scene.changes().finished().count()), (0, 100));
}

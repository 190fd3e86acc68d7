//! For each gate: without its statement, with a forged one or with a stale one, nothing merges.

use hivebus_contracts::change::{Eligible, Scan, Subject, Verdict};
use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::forge::{
    Aborted, CheckState, Checks, Failed, Intent, Land, Observed, PullState,
};
use hivebus_contracts::request::{
    Approve, Hold, Lift, Merge, Open, Opinion, Outcome, Release, Review,
};
use hivebus_protocol::control::Revoke;
use hivebus_protocol::{Digest, Envelope, Payload};
use hivebus_rules::merge::{Gate, Standing};
use serde_json::{Value, json};

use crate::scene::{Scene, TASK, commits, id, key};

fn level_six(policy: &mut Value) {
    policy["level"] = json!(6);
}

#[track_caller]
fn assert_stopped(scene: &mut Scene, gates: &[Gate]) {
    assert_eq!(scene.unmet(), gates);
    assert!(scene.gates().to_string().starts_with(&gates[0].to_string()));
    assert!(scene.gates().unmet().all(|finding| finding.needs.is_some()));
    assert!(!scene.commits_to_merge());
}

/// Tries a statement under a key without the role, about every other subject and in another
/// thread, none of which may count, and then as it should be.
#[track_caller]
fn only_the_real<P: Payload>(
    scene: &mut Scene,
    gates: &[Gate],
    signer: &str,
    make: impl Fn(Subject) -> P,
) {
    let subject = scene.subject();
    assert_stopped(scene, gates);
    scene.say("mallory", &id(), &make(subject.clone()));
    scene.say(signer, "c-000000000000", &make(subject.clone()));
    for stale in [
        Subject { repo: "other".into(), ..subject.clone() },
        Subject { change: "c-000000000000".into(), ..subject.clone() },
        Subject { head: "b".repeat(40), ..subject.clone() },
        Subject { target: "release".into(), ..subject.clone() },
        Subject { policy: Digest::default(), ..subject.clone() },
    ] {
        scene.say(signer, &id(), &make(stale));
    }
    assert_stopped(scene, gates);
    assert!(scene.said::<Land>().is_empty());
    scene.say(signer, &id(), &make(subject));
    assert!(scene.commits_to_merge(), "{}", scene.gates());
}

fn lacking(gate: Gate, adjust: impl FnOnce(&mut Value)) -> Scene {
    let mut scene = Scene::proposed(adjust);
    scene.satisfy(&[gate]);
    scene
}

fn push() -> Open {
    let (repo, title, body) = ("app".into(), "Again".into(), "Better.".into());
    Open { repo, commits: Some(commits('b')), title, body, ..Open::default() }
}

fn ready() -> Scene {
    lacking(Gate::Hold, |_| {})
}

#[test]
fn the_scan_must_be_the_sentinels_and_about_this_subject() {
    let mut scene = lacking(Gate::Sentinel, |_| {});
    let scan = scene.scan(Verdict::Clear);
    only_the_real(&mut scene, &[Gate::Sentinel], "sentinel", |subject| Scan {
        subject,
        ..scan.clone()
    });
}

#[test]
fn eligibility_must_be_the_governors_and_its_last_word_counts() {
    let mut scene = lacking(Gate::Eligible, |_| {});
    only_the_real(&mut scene, &[Gate::Eligible], "governor", |subject| Eligible {
        subject,
        unless: None,
    });
    let mut scene = ready();
    scene.say("governor", &id(), &Eligible { subject: scene.subject(), unless: Some("no".into()) });
    assert_stopped(&mut scene, &[Gate::Eligible]);
}

#[test]
fn checks_must_be_the_bridges_and_green() {
    let mut scene = lacking(Gate::Checks, |_| {});
    let green = scene.checks(CheckState::Passed);
    only_the_real(&mut scene, &[Gate::Checks], "forge", |subject| Checks {
        subject,
        ..green.clone()
    });
    for state in [CheckState::Pending, CheckState::Failed, CheckState::Missing] {
        let mut scene = ready();
        scene.say("forge", &id(), &scene.checks(state));
        assert_stopped(&mut scene, &[Gate::Checks]);
    }
    let mut scene = ready();
    scene.say("forge", &id(), &Failed { subject: scene.subject(), error: "HTTP 500".into() });
    assert_stopped(&mut scene, &[Gate::Checks]);
    assert_eq!(scene.alerts(), ["stuck"]);
}

#[test]
fn no_checks_at_all_is_a_refusal_unless_the_policy_says_so() {
    for (checks, no_ci, merges) in
        [(json!([]), false, false), (json!([]), true, true), (json!(["x"]), true, false)]
    {
        let mut scene = lacking(Gate::Checks, |policy| {
            policy["repos"]["app"] = json!({ "checks": checks, "merge": { "no_ci": no_ci } });
        });
        scene.say("forge", &id(), &Checks { runs: Vec::new(), ..scene.checks(CheckState::Passed) });
        assert_eq!(scene.commits_to_merge(), merges);
    }
}

#[test]
fn a_review_must_be_a_reviewers_and_never_the_authors() {
    let mut scene = Scene::proposed(|policy| {
        level_six(policy);
        policy["agents"]["coder"] = json!({ "reviewer": true, "mode": "merge" });
    });
    scene.satisfy(&[Gate::Review, Gate::Approval]);
    let (task, approving) = (scene.review_tasks().remove(0), scene.verdict(Opinion::Approve));
    assert!(scene.review_in(&task, "coder", &approving).text.contains("their own"));
    let unasked = scene.review_in("t-ffffffffffff", "critic", &approving);
    assert_eq!(unasked.outcome, Outcome::Refused);
    assert_eq!(scene.ask("worker-critic", &approving).outcome, Outcome::Refused);
    scene.grant("live", "reviewer", &["pr.*"]);
    only_the_real(&mut scene, &[Gate::Review], "live", |subject| Review {
        subject,
        ..approving.clone()
    });
}

#[test]
fn a_person_overrides_an_agents_objection_but_not_another_persons() {
    for verdict in [Opinion::RequestChanges, Opinion::NeedsHuman, Opinion::Reject] {
        let mut scene = Scene::proposed(|_| {});
        scene.satisfy(&[Gate::Review]);
        let task = scene.review_tasks().remove(0);
        scene.review_in(&task, "critic", &scene.verdict(verdict));
        assert_stopped(&mut scene, &[Gate::Review]);
        scene.ask("operator", &scene.approval());
        assert_eq!(scene.unmet(), []);
        scene.ask("forge", &Review { by: Some("ann".into()), ..scene.verdict(verdict) });
        scene.ask("operator", &scene.approval());
        assert_stopped(&mut scene, &[Gate::Review]);
    }
}

#[test]
fn two_reviews_need_two_reviewers() {
    let mut scene = Scene::proposed(|policy| {
        level_six(policy);
        policy["repos"]["app"]["merge"] = json!({ "reviews": 2 });
    });
    scene.satisfy(&[Gate::Review, Gate::Approval]);
    let approving = scene.verdict(Opinion::Approve);
    for task in scene.review_tasks() {
        scene.review_in(&task, "critic", &approving);
    }
    assert_stopped(&mut scene, &[Gate::Review]);
    let again = scene.review_tasks().remove(2);
    scene.review_in(&again, "pedant", &approving);
    assert!(scene.commits_to_merge());
}

#[test]
fn an_approval_must_be_a_maintainers() {
    let mut scene = lacking(Gate::Approval, |_| {});
    let approve = |subject| Approve { subject, by: Some("ann".into()) };
    only_the_real(&mut scene, &[Gate::Approval, Gate::Request], "operator", approve);
}

#[test]
fn at_level_six_the_tier_and_the_paths_decide_whether_a_person_is_needed() {
    for (tier, reserved, merges) in
        [(0, 0, true), (1, 0, true), (2, 0, false), (3, 0, false), (0, 1, false)]
    {
        let mut scene = Scene::proposed(level_six);
        let reserved = vec!["billing/".into(); reserved];
        scene.say("sentinel", &id(), &Scan { tier, reserved, ..scene.scan(Verdict::Clear) });
        scene.satisfy(&[Gate::Sentinel, Gate::Approval]);
        scene.review(Opinion::Approve);
        assert_eq!(scene.unmet(), if merges { vec![] } else { vec![Gate::Approval] });
        assert_eq!(scene.commits_to_merge(), merges);
    }
}

#[test]
fn a_request_must_come_from_someone_whose_mode_may_merge() {
    let mut scene = lacking(Gate::Approval, |policy| {
        level_six(policy);
        policy["agents"]["coder"]["mode"] = json!("prs");
    });
    scene.grant("junior", "proposer", &["pr.*"]);
    scene.grant("senior", "merger", &["pr.*"]);
    for name in ["worker-coder", "junior"] {
        let answer = scene.ask(name, &Merge { subject: scene.subject(), by: None });
        assert!(answer.text.contains("needs the mode merge"), "{answer:?}");
    }
    only_the_real(&mut scene, &[Gate::Request], "senior", |subject| Merge { subject, by: None });
}

#[test]
fn only_a_maintainers_lift_for_those_findings_clears_a_flag() {
    for verdict in [Verdict::Flagged, Verdict::CouldNotScan] {
        let mut scene = lacking(Gate::Sentinel, |_| {});
        let lift = |subject| Lift { subject, by: None };
        assert_eq!(scene.ask("operator", &lift(scene.subject())).outcome, Outcome::Refused);
        scene.say("sentinel", &id(), &scene.scan(verdict));
        scene.ask("operator", &scene.approval());
        assert_eq!(scene.gates().at(Gate::Sentinel).unwrap().state, Standing::Refused);
        only_the_real(&mut scene, &[Gate::Sentinel], "operator", lift);
        scene.say(
            "sentinel",
            &id(),
            &Scan { unscanned: vec!["more".into()], ..scene.scan(verdict) },
        );
        assert_eq!(scene.unmet(), [Gate::Sentinel]);
    }
}

#[test]
fn a_revoked_role_signs_nothing() {
    let mut scene = lacking(Gate::Sentinel, |_| {});
    scene.say(
        "operator",
        "",
        &Revoke { bus: scene.bus.clone(), key: key("sentinel").public(), role: None },
    );
    scene.say("sentinel", &id(), &scene.scan(Verdict::Clear));
    assert_stopped(&mut scene, &[Gate::Sentinel]);
}

#[test]
fn the_sign_off_is_needed_where_it_is_set() {
    let mut scene =
        Scene::proposed(|policy| policy["repos"]["app"]["merge"] = json!({ "dco": true }));
    scene.satisfy(&[Gate::Review]);
    let scan = Scan { signed_off: true, ..scene.scan(Verdict::Clear) };
    only_the_real(&mut scene, &[Gate::Dco], "sentinel", |subject| Scan { subject, ..scan.clone() });
}

#[test]
fn a_hold_outlasts_a_new_head_and_ends_only_for_the_head_that_was_seen() {
    let mut scene = Scene::proposed(|_| {});
    assert_eq!(scene.ask("mallory", &Hold::default()).outcome, Outcome::Refused);
    scene.ask("operator", &Hold::default());
    scene.say("forge", &id(), &scene.checks(CheckState::Failed));
    scene.assign(TASK, "coder");
    scene.finish(TASK, "coder", Some(commits('c')));
    scene.satisfy(&[]);
    only_the_real(&mut scene, &[Gate::Hold], "operator", |subject| Release { subject, by: None });
}

#[test]
fn a_pause_of_the_fleet_the_repository_or_the_agent_stops_an_ordered_merge() {
    for scope in [Scope::Everything, Scope::Repo("app".into()), Scope::Agent("coder".into())] {
        let mut scene = ready();
        scene.say("operator", "", &Pause { scope: scope.clone(), ..Pause::default() });
        scene.say("mallory", "", &Resume { scope: scope.clone(), by: None });
        assert_stopped(&mut scene, &[Gate::Pause]);
        scene.say("operator", "", &Resume { scope, by: None });
        assert!(scene.commits_to_merge());
    }
}

#[test]
fn a_push_or_a_policy_stops_the_merge_even_before_the_relay_has_followed() {
    let mut scene = ready();
    scene.append(Envelope::new("operator", &push(), scene.now()).in_thread(id()));
    assert_stopped(&mut scene, &[Gate::Current]);

    let mut scene = ready();
    scene.policy.governor.breaker += 1;
    let policy = hivebus_contracts::policy::SetPolicy::new(&scene.policy, "");
    scene.append(Envelope::new("operator", &policy, scene.now()));
    assert_stopped(&mut scene, &[Gate::Current]);

    let mut scene = ready();
    let (subject, head, target) = (scene.subject(), "b".repeat(40), "main".into());
    scene.say("forge", &id(), &Observed { subject, head, target, state: PullState::Open });
    assert_stopped(&mut scene, &[Gate::Current]);
}

#[test]
fn an_intent_counts_once_for_the_checked_tree_and_a_later_hold_is_too_late() {
    let mut scene = ready();
    scene.say("mallory", &id(), &scene.intent());
    scene.say("forge", &id(), &Intent { tree: "3".repeat(40), ..scene.intent() });
    scene.say("forge", &id(), &Intent { tip: "3".repeat(40), ..scene.intent() });
    assert!(!scene.change().is_merging());
    assert!(scene.commits_to_merge());
    assert!(!scene.commits_to_merge());
    assert_eq!(scene.ask("operator", &Hold::default()).outcome, Outcome::TooLate);
    assert_eq!(scene.ask("operator", &push()).outcome, Outcome::TooLate);
    scene.say(
        "forge",
        &id(),
        &Aborted { subject: scene.subject(), reason: "moved".into(), lasting: false },
    );
    assert_stopped(&mut scene, &[Gate::Hold]);
}

#[test]
fn a_merge_that_failed_for_good_needs_a_new_request() {
    let mut scene = lacking(Gate::Approval, level_six);
    assert!(scene.commits_to_merge());
    scene.say(
        "forge",
        &id(),
        &Aborted { subject: scene.subject(), reason: "protected".into(), lasting: true },
    );
    assert_stopped(&mut scene, &[Gate::Request]);
    assert_eq!(scene.alerts(), ["stuck"]);
    scene.ask("operator", &Merge { subject: scene.subject(), by: None });
    assert!(scene.commits_to_merge());
    assert!(scene.alerts().is_empty());
}

//! A bundle proves its merge, and nothing else does.

use hivebus_contracts::change::{Landed, Verdict};
use hivebus_contracts::fleet::{Pause, Resume};
use hivebus_contracts::forge::{Aborted, CheckState};
use hivebus_contracts::policy::SetPolicy;
use hivebus_contracts::request::{Hold, Release};
use hivebus_contracts::work::Add;
use hivebus_protocol::control::Revoke;
use hivebus_protocol::name::BUS;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Checkpoint, Digest, Entry, Envelope, Payload};
use hivebus_rules::evidence::{self, Flaw, Proof};
use hivebus_rules::merge::Gate;

use crate::scene::{Scene, TASK, commits, id, key};

fn signed(scene: &Scene, signer: &str, payload: &impl Payload) -> String {
    let envelope = Envelope::new(signer, payload, scene.now()).in_thread(id());
    envelope.sign(&key(signer)).unwrap().text().text().into()
}

/// The bundle that `sealer` would make for the log's last intent, of the entries that it `keeps`.
fn bundle(scene: &Scene, sealer: &str, keeps: impl Fn(&Entry) -> bool) -> String {
    let intent = scene.entries("forge.intent").next_back().unwrap();
    let mut entries = evidence::select(scene.log.iter(), intent.seq);
    entries.retain(|entry| keeps(entry));
    let body =
        evidence::body(&id(), Checkpoint::sign(intent.seq, intent.hash, &key(BUS)), &entries);
    let (name, sha256) = (evidence::ARTIFACT.into(), Digest::of(body.as_bytes()));
    let seal = Artifact { name, sha256, size_bytes: body.len() as u64 };
    evidence::sealed(&body, &signed(scene, sealer, &seal))
}

fn landed(scene: &Scene) -> Landed {
    let (subject, commit, tree) = (scene.subject(), "4".repeat(40), scene.intent().tree);
    Landed { subject, commit, tree, target: "main".into(), discrepancy: None }
}

pub fn note(scene: &Scene) -> String {
    evidence::note(&bundle(scene, "forge", |_| true), &signed(scene, "forge", &landed(scene)))
}

pub fn verify(bundle: &str) -> Result<Proof, Flaw> {
    evidence::verify(bundle, &[key("operator").public()])
}

fn merged() -> Scene {
    let mut scene = Scene::proposed(|_| {});
    scene.satisfy(&[]);
    assert!(scene.commits_to_merge());
    scene
}

#[test]
fn a_bundle_gives_the_gates_verdict_under_the_operators_key_alone() {
    let scene = merged();
    let proof = verify(&note(&scene)).unwrap();
    assert_eq!((proof.gates, proof.landed), (scene.gates(), Some(landed(&scene))));
    assert_eq!(verify(&bundle(&scene, "forge", |_| true)).unwrap().landed, None);
    let other = evidence::verify(&note(&scene), &[key("mallory").public()]);
    assert_eq!(other.unwrap_err(), Flaw::OtherOperator(key("operator").public()));
    assert!(!note(&scene).contains("worker-pedant") && !note(&scene).contains("mallory"));
}

#[test]
fn a_long_history_still_verifies() {
    let mut scene = Scene::proposed(|_| {});
    scene.say("operator", "", &Pause::default());
    scene.ask("operator", &Hold::default());
    scene.say("forge", &id(), &scene.checks(CheckState::Failed));
    scene.say("operator", "", &Resume::default());
    scene.assign(TASK, "coder");
    scene.finish(TASK, "coder", Some(commits('b')));
    scene.satisfy(&[]);
    scene.ask("operator", &Release { subject: scene.subject(), by: None });
    scene.set_policy(|policy| policy.governor.breaker += 1);
    scene.satisfy(&[]);
    scene.set_policy(|_| {});
    for lasting in [false, true] {
        assert!(scene.commits_to_merge());
        scene.say(
            "forge",
            &id(),
            &Aborted { subject: scene.subject(), reason: "no".into(), lasting },
        );
    }
    scene.ask("operator", &scene.approval());
    assert!(scene.commits_to_merge());
    assert_eq!(verify(&note(&scene)).unwrap().gates, scene.gates());
}

#[test]
fn a_statement_that_did_not_count_pushes_none_that_did_out_of_the_bundle() {
    let mut scene = Scene::new(|_| {});
    scene.say("mallory", "", &SetPolicy::new(&scene.policy, "elsewhere"));
    scene.say("operator", TASK, &Add { repo: "app".into(), text: "Fix".into(), ..Add::default() });
    scene.assign(TASK, "coder");
    scene.finish(TASK, "coder", Some(commits('a')));
    scene.satisfy(&[]);
    scene.say("mallory", &id(), &scene.checks(CheckState::Failed));
    assert!(scene.commits_to_merge());
    assert_eq!(verify(&note(&scene)).unwrap().gates, scene.gates());
}

#[test]
fn changing_any_one_byte_fails() {
    let (note, operator) = (note(&merged()), [key("operator").public()]);
    // One digest covers all before the seal, so a sample will do there.
    let seal = note.find("{\"seal\"").unwrap();
    let places = (0..seal).step_by(97).chain(seal - 1..note.len());
    let changed = places.map(|at| {
        let mut bytes = note.clone().into_bytes();
        bytes[at] ^= if bytes[at].is_ascii_alphabetic() { 0x20 } else { 1 };
        String::from_utf8(bytes).unwrap()
    });
    let changed: Vec<_> = [note.clone(), format!("{note}\n"), note.trim_end().into()]
        .into_iter()
        .chain(changed)
        .collect();
    let results =
        evidence::verify_all(&changed.iter().map(String::as_str).collect::<Vec<_>>(), &operator);
    let sound: Vec<_> =
        results.iter().enumerate().filter(|(_, it)| it.is_ok()).map(|(n, _)| n).collect();
    assert_eq!(sound, [0]);
}

#[test]
fn even_the_bridge_cannot_do_without_a_statement_or_a_grant() {
    let scene = merged();
    for (kind, cause) in [
        ("change.scan", "sentinel ("),
        ("change.eligible", "eligible ("),
        ("forge.checks", "checks ("),
        ("pr.approve", "approval ("),
        ("change.land", "ordered"),
        ("fleet.policy", "current ("),
        ("role.grant", "no relay"),
    ] {
        let flaw = verify(&bundle(&scene, "forge", |entry| entry.route.kind != kind)).unwrap_err();
        assert!(flaw.to_string().contains(cause), "{kind}: {flaw}");
    }
}

#[test]
fn a_hold_pause_or_revocation_cannot_be_left_out() {
    for kind in ["pr.hold", "fleet.pause", "role.revoke"] {
        let mut scene = Scene::proposed(|_| {});
        let revoke = Revoke { bus: scene.bus.clone(), key: key("sentinel").public(), role: None };
        match kind {
            "pr.hold" => scene.say("operator", &id(), &Hold::default()),
            "fleet.pause" => scene.say("operator", "", &Pause::default()),
            _ => scene.say("operator", "", &revoke),
        };
        scene.say("sentinel", &id(), &scene.scan(Verdict::Clear));
        scene.satisfy(&[Gate::Sentinel]);
        assert!(!scene.commits_to_merge());
        let whole = bundle(&scene, "forge", |_| true);
        assert!(whole.contains(kind) && matches!(verify(&whole), Err(Flaw::Refused(_))));
        // A stranger breaks the seal, and the bridge lacks the relay's order.
        let cut: String = whole.split_inclusive('\n').filter(|line| !line.contains(kind)).collect();
        assert!(matches!(verify(&cut), Err(Flaw::Damaged(_))));
        let without = |sealer| verify(&bundle(&scene, sealer, |entry| entry.route.kind != kind));
        assert!(matches!(without("mallory"), Err(Flaw::Damaged(_))));
        assert!(matches!(without("forge"), Err(Flaw::Refused(why)) if why.contains("ordered")));
    }
}

#[test]
fn a_pause_that_did_not_count_hides_none_that_did() {
    let mut scene = Scene::proposed(|_| {});
    scene.say("operator", "", &Pause::default());
    scene.say("mallory", "", &Pause::default());
    scene.satisfy(&[]);
    assert!(!scene.commits_to_merge());
    assert_eq!(bundle(&scene, "forge", |_| true).matches("\"fleet.pause\"").count(), 2);
}

#[test]
fn what_landed_must_be_the_bridges_word_and_what_was_judged() {
    let scene = merged();
    let sealed = bundle(&scene, "forge", |_| true);
    let with = |signer, landed| verify(&evidence::note(&sealed, &signed(&scene, signer, &landed)));
    assert!(matches!(with("mallory", landed(&scene)), Err(Flaw::Damaged(_))));
    for other in [
        Landed { tree: "5".repeat(40), ..landed(&scene) },
        Landed { target: "release".into(), ..landed(&scene) },
        Landed { discrepancy: Some("the base moved".into()), ..landed(&scene) },
    ] {
        assert!(matches!(with("forge", other), Err(Flaw::Differs(_))));
    }
}

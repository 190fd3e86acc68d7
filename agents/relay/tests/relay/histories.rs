//! The merge gate, the evidence and the relay, over random statements by rightful signers and others.

use std::collections::BTreeSet;

use fastrand::Rng;
use hivebus_client::participant::Machine;
use hivebus_contracts::change::{Eligible, Scan, Subject, Verdict};
use hivebus_contracts::fleet::{Pause, Resume};
use hivebus_contracts::forge::{Aborted, CheckState, Checks};
use hivebus_contracts::request::{Approve, Hold, Open, Opinion, Release, Review};
use hivebus_protocol::Json;
use hivebus_relay::Relay;

use crate::evidence::{note, verify};
use crate::scene::{Scene, commits, id};

/// A gate's own account, kept apart from the product's: what stands of the present subject.
#[derive(Default)]
struct Model {
    clear: bool,
    eligible: bool,
    green: bool,
    reviewed: bool,
    approved: bool,
    held: bool,
    paused: bool,
}

struct Play {
    scene: Scene,
    model: Model,
    dice: Rng,
    /// Every subject that the change has had.
    subjects: Vec<Subject>,
}

impl Play {
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let scene = Scene::proposed(|policy| policy["level"] = 5.into());
        let subjects = vec![scene.subject()];
        Self { scene, model: Model::default(), dice: Rng::with_seed(seed), subjects }
    }

    /// One statement. Most are sound and favourable, or the gate would never open.
    fn step(&mut self) {
        let Self { scene, model, dice, subjects } = self;
        let (is_forged, good) = (dice.u8(..8) == 0, dice.u8(..6) > 0);
        let subject = if dice.u8(..8) == 0 { dice.choice(&*subjects) } else { subjects.last() };
        let subject = subject.unwrap().clone();
        let counts = !is_forged && subject == scene.subject();
        let by = |rightful| if is_forged { "mallory" } else { rightful };
        let note = |field: &mut bool, value| *field = if counts { value } else { *field };
        match dice.u8(..26) {
            0..4 => {
                let verdict = if good { Verdict::Clear } else { Verdict::Flagged };
                scene.say(by("sentinel"), &id(), &Scan { subject, ..scene.scan(verdict) });
                note(&mut model.clear, good);
            }
            4..8 => {
                let unless = (!good).then(|| "no".into());
                scene.say(by("governor"), &id(), &Eligible { subject, unless });
                note(&mut model.eligible, good);
            }
            8..12 => {
                let state = if good { CheckState::Passed } else { CheckState::Failed };
                scene.say(by("forge"), &id(), &Checks { subject, ..scene.checks(state) });
                note(&mut model.green, good);
            }
            12..16 => {
                scene.say(by("operator"), &id(), &Approve { subject, by: None });
                note(&mut model.approved, true);
                note(&mut model.reviewed, true);
            }
            16 => {
                let verdict = if good { Opinion::Approve } else { Opinion::NeedsHuman };
                scene.say(by("operator"), &id(), &Review { subject, ..scene.verdict(verdict) });
                note(&mut model.reviewed, good);
            }
            17..20 if model.held => {
                scene.say(by("operator"), &id(), &Release { subject, by: None });
                note(&mut model.held, false);
            }
            17 => {
                scene.say(by("operator"), &id(), &Hold::default());
                model.held |= !is_forged;
            }
            20..23 if model.paused => {
                scene.say(by("operator"), "", &Resume::default());
                model.paused = is_forged;
            }
            20 => {
                scene.say(by("operator"), "", &Pause::default());
                model.paused |= !is_forged;
            }
            23 => {
                let (repo, title, body) = ("app".into(), "Fix it".into(), "Again".into());
                let commits = Some(commits(dice.choice(['a', 'b', 'c']).unwrap()));
                scene.say(
                    by("worker-coder"),
                    &id(),
                    &Open { repo, commits, title, body, ..Open::default() },
                );
            }
            24 if !good => scene.set_policy(|policy| policy.governor.breaker += 1),
            _ => {}
        }
        if subjects.last() != Some(&scene.subject()) {
            subjects.push(scene.subject());
            *model = Model { held: model.held, paused: model.paused, ..Model::default() };
        }
    }
}

#[test]
fn a_merge_is_committed_exactly_when_every_statement_stands_and_its_evidence_then_verifies() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..6 {
        let mut play = Play::new(seed);
        for step in 0..70 {
            play.step();
            let Model { clear, eligible, green, reviewed, approved, held, paused } = play.model;
            let may = clear && eligible && green && reviewed && approved && !held && !paused;
            let scene = &mut play.scene;
            assert_eq!(scene.changes().is_due(scene.change()), may, "{step}: {}", scene.gates());
            if step % 10 == 9 {
                assert_eq!(scene.commits_to_merge(), may);
                let flaw = verify(&note(scene)).err();
                assert!(!may || flaw.is_none(), "{step}: {flaw:?}");
                let subject = scene.subject();
                scene.say(
                    "forge",
                    &id(),
                    &Aborted { subject, reason: "late".into(), lasting: false },
                );
                outcomes.insert(may);
            }
        }
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn from_a_snapshot_at_any_cut_the_relay_does_what_it_did() {
    for seed in 0..3 {
        let mut play = Play::new(seed);
        (0..50).for_each(|_| play.step());
        let (relay, mut machine) = (Relay::participant(), Machine::<Relay>::new("relay"));
        let mut orders = Vec::new();
        for entry in &play.scene.log {
            if play.dice.u8(..3) == 0 {
                machine = Json::of(&machine).parse().unwrap();
            }
            let again = machine.step(&relay, entry).into_iter();
            orders.extend(again.map(|order| (order.message_id, order.payload)));
        }
        let own = play.scene.log.iter().filter(|entry| entry.route.id.starts_with("act-"));
        let own =
            own.map(|entry| (entry.route.id.clone(), entry.verify().unwrap().payload.clone()));
        let plain = |(id, payload): (String, Json)| (id, hivebus_protocol::json::compact(&payload));
        assert_eq!(Vec::from_iter(orders.into_iter().map(plain)), Vec::from_iter(own.map(plain)));
        assert_eq!(Json::of(machine.state.changes()), Json::of(play.scene.changes()));
    }
}

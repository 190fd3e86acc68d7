//! What holds on every back end.

use hivebus_contracts::change;
use hivebus_contracts::forge::{Land, Publish};
use hivebus_contracts::request::{Approve, Hold, Merge, Opinion, Release, Review};
use hivebus_rules::merge::{Gate, Standing};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::host::Kind;
use super::scene::{Scene, USUAL_FORGE};
use crate::world::eventually;

on_forges! { plain
    a_task_lands_once_though_relay_and_bridge_die_at_each_step,
    an_order_merges_nothing_while_a_statement_is_missing,
    a_hold_or_pause_before_the_commit_point_stops_the_merge,
    a_push_or_new_target_before_the_commit_point_stops_the_merge,
    a_hold_after_the_commit_point_is_too_late,
    a_conflict_is_named_and_the_other_change_lands,
}

/// A step of the last look before the commit point.
fn last_look(kind: Kind) -> &'static str {
    if kind == Kind::Plain { "before worktree list" } else { "before /reviews GET" }
}

/// The words of the step that merges.
pub fn the_merge(kind: Kind) -> &'static str {
    if kind == Kind::Plain { "update-ref -m" } else { "/merge P" }
}

fn a_task_lands_once_though_relay_and_bridge_die_at_each_step(kind: Kind) {
    let scene = Scene::of(kind);
    let agent = "for n in 1 2; do echo $n >file$n; git add .; git commit -qm \"Step $n\"; done";
    let settings = scene.settings_for("sandbox = 'none'", agent, USUAL_FORGE);
    let mut scene = scene.start_with(&settings);
    let before = scene.tip("main");
    let publishing: &[&str] = match kind {
        Kind::Plain => &["before bundle verify", "before merge-tree", "before checkout -q"],
        _ => &["before push -q", "after push -q", "before /pulls POST", "after /pulls POST"],
    };
    scene.traps.set(publishing[0]);
    let task = scene.ok("task add 'Count to two'")["id"].as_str().unwrap().to_owned();
    let (id, stage) = (change::id(&task), |scene: &Scene| {
        scene.ok(&format!("task show {task}"))["state"].clone()
    });
    let die_at_each = |scene: &mut Scene, steps: &[&str]| {
        for next in steps.iter().skip(1).map(Some).chain([None]) {
            scene.traps.await_sprung();
            scene.kill();
            assert_eq!(stage(scene), "proposed");
            scene.traps.abandon();
            // Neither the worker's files nor the bridge's are needed again.
            let state =
                scene.path(".hivebus/fleet").read_dir().unwrap().next().unwrap().unwrap().path();
            _ = std::fs::remove_dir_all(state.join("worker-coder/attempts"));
            std::fs::rename(state.join("forge"), tempfile::tempdir_in(&state).unwrap().keep())
                .unwrap();
            next.inspect(|next| scene.traps.set(next));
            scene.restart();
        }
    };
    die_at_each(&mut scene, publishing);
    scene.green(&id);
    let (merge, note) =
        (the_merge(kind), if kind == Kind::Plain { "notes --ref" } else { "lease=refs/notes" });
    let merging = [
        last_look(kind),
        &format!("before {merge}"),
        &format!("after {merge}"),
        &format!("before {note}"),
        &format!("after {note}"),
    ];
    scene.traps.set(merging[0]);
    scene.approve(&id);
    die_at_each(&mut scene, &merging);

    let landed = scene.landed(&id);
    eventually("the task is done", || (stage(&scene) == "done").then_some(()));
    assert_eq!((scene.tip("main"), landed.discrepancy), (landed.commit.clone(), None));
    scene.verify(&format!("{before}..main"));
    assert_eq!(scene.git("fresh", "log -1 --format='%P %T'"), format!("{before} {}", landed.tree));
    assert_eq!(scene.git("fresh", "ls-files"), "README\nfile1\nfile2");
    assert_eq!(scene.about(&id, "forge.intent").len(), 1);
    if let Some(host) = &scene.host {
        assert_eq!(host.list("pulls?state=all").len(), 1);
        assert_eq!(scene.tip(&format!("hivebus/{id}")), "");
        // The person's own branch is theirs to pull.
        assert_eq!(
            scene.git("app", "rev-parse main refs/hivebus/forge/main"),
            format!("{before}\n{}", landed.commit)
        );
    }
}

/// The operator's key holds every role, so here it stands for a relay that orders what it should not.
fn an_order_merges_nothing_while_a_statement_is_missing(kind: Kind) {
    let scene = Scene::new(kind);
    let subject = |id: &str| scene.change(id).subject().clone();
    let [sound, unapproved, unreviewed, red] =
        ["sound", "unapproved", "unreviewed", "red"].map(|file| scene.propose(file));
    [&sound, &unapproved, &unreviewed].map(|id| scene.green(id)).iter().for_each(|change| {
        scene.await_gate(change.id(), Gate::Eligible, Standing::Passed);
    });
    let by = |name: &str| Some(name.to_owned());
    scene.send(
        &unapproved,
        &Review {
            subject: subject(&unapproved),
            verdict: Opinion::Approve,
            text: String::new(),
            by: by("ann"),
        },
    );
    scene.send(&unapproved, &Merge { subject: subject(&unapproved), by: by("ann") });
    scene.send(&unreviewed, &Approve { subject: subject(&unreviewed), by: by("dev") });
    let head = scene
        .until(&red, "is published", |change| change.round.published.is_some())
        .subject()
        .head
        .clone();
    scene.host.iter().for_each(|host| host.status(&head, "ci", "failure"));
    scene.await_gate(&red, Gate::Checks, Standing::Refused);
    scene.await_gate(&red, Gate::Eligible, Standing::Passed);
    scene.approve(&red);

    let requester = scene.change(&sound).author();
    let mut lacking =
        vec![(unapproved, Gate::Approval), (unreviewed, Gate::Review), (red, Gate::Checks)];
    kill_process(scene.pid_of("governor"), Signal::STOP).unwrap();
    let ineligible = scene.propose("ineligible");
    scene.green(&ineligible);
    kill_process(scene.pid_of("sentinel"), Signal::STOP).unwrap();
    let unscanned = scene.propose("unscanned");
    scene.send(&unscanned, &Publish { subject: subject(&unscanned), requester: requester.clone() });
    scene.send(&unscanned, &change::Eligible { subject: subject(&unscanned), unless: None });
    scene.green(&unscanned);
    for (id, gate) in [(ineligible, Gate::Eligible), (unscanned, Gate::Sentinel)] {
        scene.approve(&id);
        lacking.push((id, gate));
    }

    for (id, _) in &lacking {
        scene.send(id, &Land { subject: subject(id), requester: requester.clone() });
    }
    // The queue takes orders in turn, so by now it has had the others.
    let (before, landed) = (scene.tip("main"), scene.land(&sound));
    scene.verify(&landed.commit);
    assert_eq!(scene.git("fresh", "rev-parse HEAD^"), before);
    assert_eq!(scene.events("forge.intent").len(), 1);
    for (id, gate) in &lacking {
        let unmet = scene.watch("it is judged", |all| {
            Some(all.judge(all.get(id)?).unmet().map(|it| it.gate).collect::<Vec<_>>())
        });
        assert_eq!(unmet, [*gate]);
    }
    ["governor", "sentinel"]
        .into_iter()
        .for_each(|part| kill_process(scene.pid_of(part), Signal::CONT).unwrap());
}

/// Has the relay order the merge of a new change, and stops the bridge in its last look.
fn stop_before_the_commit_point(scene: &Scene, kind: Kind, file: &str) -> String {
    let id = scene.propose(file);
    scene.green(&id);
    scene.traps.set(last_look(kind));
    scene.approve(&id);
    scene.until(&id, "is ordered", |change| change.round.land.is_some());
    scene.traps.await_sprung();
    id
}

fn a_hold_or_pause_before_the_commit_point_stops_the_merge(kind: Kind) {
    let scene = Scene::new(kind);
    let id = stop_before_the_commit_point(&scene, kind, "held");
    scene.send(&id, &Hold { reason: "Not today".into(), by: None });
    scene.traps.release();
    scene.land(&scene.propose("next"));
    assert!(scene.change(&id).intent.is_none());
    scene.send(&id, &Release { subject: scene.change(&id).subject().clone(), by: None });
    scene.landed(&id);

    let id = stop_before_the_commit_point(&scene, kind, "paused");
    let before = scene.tip("main");
    scene.ok("pause");
    scene.traps.release();
    scene.green(&scene.propose("later"));
    assert_eq!((scene.tip("main"), scene.change(&id).intent), (before, None));
    scene.ok("resume");
    scene.landed(&id);
}

fn a_push_or_new_target_before_the_commit_point_stops_the_merge(kind: Kind) {
    let scene = Scene::new(kind);
    let before = scene.tip("main");
    let id = stop_before_the_commit_point(&scene, kind, "pushed");
    let head = scene.commit("clones/pushed", "more");
    match &scene.host {
        Some(host) => {
            _ = scene
                .git("clones/pushed", &format!("push -q {} HEAD:hivebus/{id}", host.remote("bob")))
        }
        None => _ = scene.propose_clone("clones/pushed", "main"),
    }
    scene.traps.release();
    scene.until(&id, "has the new head", |change| change.subject().head == head);
    assert!(scene.green(&id).round.approval.is_none());

    scene.git("app", &format!("push -q {} main:refs/heads/release", scene.remote()));
    let id = stop_before_the_commit_point(&scene, kind, "turned");
    match (&scene.host, scene.change(&id).number) {
        (Some(host), Some(number)) => {
            _ = host.call("bob", &format!("PATCH pulls/{number}"), json!({"base": "release"}))
        }
        _ => _ = scene.propose_clone("clones/turned", "release"),
    }
    scene.traps.release();
    scene.until(&id, "has the new target", |change| change.subject().target == "release");
    assert!(scene.green(&id).round.approval.is_none());
    assert_eq!([scene.tip("main"), scene.tip("release")], [before.clone(), before.clone()]);
    assert_eq!(scene.events("forge.intent").len(), 0);

    let landed = scene.land(&id);
    assert_eq!([scene.tip("main"), scene.tip("release")], [before, landed.commit]);
}

fn a_hold_after_the_commit_point_is_too_late(kind: Kind) {
    let scene = Scene::new(kind);
    let id = scene.propose("late");
    scene.green(&id);
    scene.traps.set(&format!("before {}", the_merge(kind)));
    scene.approve(&id);
    scene.traps.await_sprung();
    // The evidence is stored before anything moves.
    scene.ok(&format!("evidence export {id} bundle"));
    scene.ok("evidence verify bundle");
    let hold = scene.send(&id, &Hold { reason: "Wait".into(), by: None });
    assert_eq!(
        scene.await_event("change.answer", |answer| answer["request"] == hold)["outcome"],
        "too_late"
    );
    scene.traps.release();
    scene.verify(&scene.landed(&id).commit);
}

fn a_conflict_is_named_and_the_other_change_lands(kind: Kind) {
    let scene = Scene::new(kind);
    let [first, second] = ["first", "second"].map(|dir| {
        scene.commit(dir, "shared");
        let id = scene.propose_clone(dir, "main");
        scene.green(&id);
        id
    });
    let landed = scene.land(&first);
    scene.approve(&second);
    assert_eq!(
        scene.await_gate(&second, Gate::Checks, Standing::Refused),
        "conflicts with main: shared"
    );
    assert_eq!(scene.tip("main"), landed.commit);

    scene.git("second", &format!("pull -q --no-rebase --no-edit -X ours {} main", scene.remote()));
    scene.propose_clone("second", "main");
    scene.land(&second);
    scene.verify(&format!("{}..main", landed.commit));
    assert_eq!(scene.git("fresh", "show HEAD:shared"), "shared from second");
}

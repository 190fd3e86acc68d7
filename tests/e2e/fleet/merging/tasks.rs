//! A task's way to the branch, with nothing but the fleet in between.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{APP, CRITIC, coder, text_of};
use crate::fleet::rig::Rig;
use crate::world::eventually;

fn add(rig: &Rig) -> String {
    text_of(&rig.ok("task add 'Write a note'")["id"])
}

fn from_the_starter_to_a_proven_merge(first_lines: &str) {
    let mut rig = Rig::new("");
    std::fs::remove_file(rig.path("hivebus.toml")).unwrap();
    rig.run_in("app", "up --init").success();
    let starter = std::fs::read_to_string(rig.path("app/hivebus.toml")).unwrap();
    // Whichever CLIs this machine has make way for scripted agents.
    let agents = starter.find("\n[agents.").unwrap_or(starter.len());
    let words = "hivebus pr open --title 'Note the weather' --body 'It was missing.'";
    let coder = coder("sunny").replace("'Add a note'", &format!("'Add a note'; {words}"));
    rig.write("app/hivebus.toml", format!("{first_lines}\n{}{coder}{CRITIC}", &starter[..agents]));
    rig.start("--config app/hivebus.toml");

    let (before, task) = (rig.tip(), add(&rig));
    rig.await_unmet(&task, &["approval", "request"]);
    let alert =
        rig.await_event("alert.raise", |alert| alert["key"].to_string().contains("approval:"));
    let fleet = rig.run("fleet --format text").success().stdout;
    assert!(fleet.contains("Waiting for a person") && fleet.contains(&text_of(&alert["fix"])));
    assert_eq!(fleet.matches("$ hivebus approve").count(), 1, "{fleet}");
    let shown = rig.ok(&format!("pr show {task}"));
    assert_eq!(
        [&shown["title"], &shown["reviews"][0]["signer"]["agent"]],
        ["Note the weather", "critic"]
    );
    assert_eq!(
        (rig.tip(), &rig.ok(&format!("task show {task}"))["state"]),
        (before, &json!("proposed"))
    );

    let landed = rig.ok(&format!("approve {task} --wait"));
    assert_eq!(landed["landed"], rig.tip());
    assert_eq!(std::fs::read_to_string(rig.path("app/notes/a.md")).unwrap(), "sunny\n");
    assert_eq!(rig.ok(&format!("task show {task}"))["state"], "done");
    assert_eq!(rig.ok("evidence verify main --repo app --log")["verified"], true);
    rig.await_event("alert.clear", |clear| clear["key"] == alert["key"]);
}

#[test]
fn waiting_for_a_task_lasts_until_a_slow_relay_has_opened_its_change() {
    let rig = Rig::up(&format!("{APP}{}", coder("sunny")));
    kill_process(rig.pid_of("relay"), Signal::STOP).unwrap();
    let adding = rig.spawn("task add --wait 'Write a note'");
    eventually("the task is proposed", || {
        rig.run("task list").stdout.contains("the relay has yet to propose").then_some(())
    });
    kill_process(rig.pid_of("relay"), Signal::CONT).unwrap();
    let task = adding.finish().success().json();
    assert!(text_of(&task["waiting"]["fix"]).starts_with("hivebus pr show c-"));
}

#[test]
fn a_task_goes_from_the_starter_to_a_proven_merge() {
    from_the_starter_to_a_proven_merge("sandbox = 'none'");
}

#[test]
#[ignore = "needs bubblewrap; run tests/run"]
fn it_does_so_from_inside_the_sandbox() {
    from_the_starter_to_a_proven_merge("");
}

#[test]
fn an_agent_starts_from_its_workers_knowledge_of_the_changes() {
    let copy = "'Add a note'; cp $HIVEBUS_HOME/snapshots/*.changes.json $WORLD/snapshot";
    let rig = Rig::up(&format!("{APP}{}", coder("sunny").replace("'Add a note'", copy)));
    let first = add(&rig);
    rig.await_event("change.proposed", |proposed| proposed["task"] == *first);
    rig.ok("task add --wait 'Write another'");
    let snapshot = std::fs::read_to_string(rig.path("snapshot")).unwrap();
    assert!(snapshot.contains(&text_of(&rig.ok(&format!("pr show {first}"))["change"])));
}

#[test]
fn at_level_six_a_work_order_merges_on_green_and_is_closed() {
    let rig = Rig::up(&format!("level = 6\n{APP}{}{CRITIC}", coder("sunny")));
    rig.ok("ledger create app Write a note");
    let status = || rig.ok("ledger show app/1")["work_order"]["status"].take();
    eventually("the work order is closed", || (status() == "done").then_some(()));
    assert_eq!(rig.events("change.landed")[0]["commit"], rig.tip());
    assert!(rig.events("pr.approve").is_empty());
}

#[test]
fn red_checks_go_back_to_the_worker_until_the_breaker_trips() {
    let coder = coder("BROKEN").replace("mkdir", "cat > $WORLD/prompt; mkdir");
    let rig = Rig::up(&format!("level = 6\n{APP}{coder}{CRITIC}"));
    let (before, task) = (rig.tip(), add(&rig));
    let stage = || rig.ok(&format!("task show {task}"))["state"].take();
    eventually("the task is parked", || (stage() == "parked").then_some(()));
    let heads: std::collections::BTreeSet<_> =
        rig.events("change.returned").iter().map(|it| text_of(&it["subject"]["head"])).collect();
    assert_eq!((heads.len(), rig.events("change.returned").len(), rig.tip()), (3, 3, before));
    assert!(std::fs::read_to_string(rig.path("prompt")).unwrap().contains("notes/a.md:BROKEN"));

    rig.ok(&format!("task cancel {task}"));
    rig.await_event("change.closed", |closed| closed["reason"] == "its task was cancelled");
}

//! `task`, `fleet`, `pause` and their kin, as a person uses them.

use hivebus_contracts::work::{Add, Cancel};
use serde_json::json;

use super::super::rig::Rig;
use super::{add, await_task, operate, settings, text, up};

#[test]
fn mistakes_name_the_choices_and_a_stopped_fleet_says_so() {
    let rig = Rig::new(&settings(
        "repos.lib.path = 'app'\nagents.coder = { command = 'true', repos = ['app'] }",
    ));
    rig.run("task add Work").fails("hivebus up");
    rig.run("fleet").fails("hivebus up");
    rig.ok("policy apply --trust");
    rig.run("task add Work").fails("give --repo, one of: app, lib");
    rig.run("task add --repo ap Work").fails("no repository ap; choose from: app, lib");
    rig.run("task add --repo app --agent codre Work").fails("no agent codre; choose from: coder");
    rig.run("task add --repo lib --agent coder Work").fails("coder works only on: app");
    rig.run("task add --repo app").fails("text is required");
    rig.pipe("task add --repo app", "word ".repeat(120_000)).fails("at most");
    rig.run("pause --agent codre").fails("choose from: coder");
    rig.run("task show t-0").fails("there is no task t-0");
    rig.run("fleet dismiss budget").fails("no alert has the key");
    assert!(rig.events("work.add").is_empty());

    let added = rig
        .pipe("task add --repo app", "\u{feff}Mend \u{1b}[2J the fence\r\nIt leans.\r\n")
        .success();
    assert!(added.stderr.contains("`hivebus up` starts the fleet"));
    let id = added.json()["id"].as_str().unwrap().to_owned();
    assert_eq!(rig.ok(&format!("task show {}", &id[2..5]))["title"], "Mend \u{1b}[2J the fence");
    for line in ["task list", &format!("task show {id}")] {
        let shown = text(&rig, line);
        assert!(
            shown.contains("its worker has not started") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
    rig.run(&format!("approve {id}")).fails("is queued, and waits for no approval");
    rig.run(&format!("task retry {id}")).fails("is queued");
    add(&rig, "--repo app More");
    rig.run("task cancel t-").fails("it could be");
    let mut agent = rig.hivebus("pause");
    crate::world::Running::start(agent.env("HIVEBUS_AGENT", "ann"))
        .finish()
        .fails("ann is neither");
}

#[test]
fn a_task_fails_parks_is_directed_and_shows_its_output() {
    let rig = up(r#"
governor = { cooldown = "0", breaker = 2 }
agents.coder.command = "if grep -q hammer; then echo mended; else echo no tools; exit 7; fi"
"#);
    let parked = rig.run("task add --wait Mend the fence").exits(1).json();
    let id = parked["id"].as_str().unwrap();
    assert_eq!(
        (&parked["state"], parked["attempts"].as_array().unwrap().len()),
        (&json!("parked"), 2)
    );
    let fleet = text(&rig, "fleet");
    assert!(
        fleet.contains(&format!("$ hivebus decide {id}")) && fleet.contains("2 unmetered turns"),
        "{fleet}"
    );

    rig.ok("pause --repo app Stock-taking");
    assert!(
        text(&rig, &format!("decide {id} Use the hammer")).contains("app is paused: Stock-taking")
    );
    let following = rig.spawn(&format!("task logs -f {id} --format text"));
    assert_eq!(following.line(), "no tools\n");
    assert!(text(&rig, "resume").contains("`hivebus resume --repo app` ends that"));
    rig.ok("resume --repo app");
    assert_eq!(following.finish().success().stdout, "mended\n");
    assert_eq!(text(&rig, &format!("task logs {id} --attempt 1")), "no tools\n");
    assert_eq!(rig.ok(&format!("task logs {id}"))["data"], "mended\n");
    rig.run(&format!("task cancel {id}")).fails("is done");
}

#[test]
fn a_cancelled_task_stops_can_be_retried_and_is_shown_long_after() {
    let rig = up("agents.coder.command = 'exec sleep 600'");
    let id = add(&rig, "Mend the fence");
    for attempt in 0..2 {
        await_task(&rig, &id, "/waiting", json!(null));
        assert_eq!(rig.ok(&format!("task cancel {id}"))["state"], "cancelled");
        await_task(&rig, &id, &format!("/attempts/{attempt}/ending"), "halted");
        if attempt == 0 {
            rig.ok(&format!("task retry {id}"));
        }
    }
    let before = rig.ok(&format!("task show {id}"));
    operate(&rig, async |me| {
        for task in (0..501).map(|n| format!("t-filler{n}")) {
            me.send(me.envelope(&Add::default()).in_thread(&task)).await.unwrap();
            me.send(me.envelope(&Cancel::default()).in_thread(&task)).await.unwrap();
        }
    });
    assert!(!rig.ok("task list --all").to_string().contains(&id));
    assert_eq!(rig.ok(&format!("task show {id}")), before);
    rig.run(&format!("task retry {id}")).fails("too long ago");
}

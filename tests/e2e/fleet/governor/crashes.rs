//! Kills, restarts and second copies, with real processes.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use super::super::rig::Rig;
use super::{CORE, add, await_json, await_task, lines, settings, text, up};
use crate::world::eventually;

/// Notes each turn, and notes it if two overlap.
const ALONE: &str = r#"agents.coder.command = '''
mkdir $WORLD/busy || echo $HIVEBUS_TASK >> $WORLD/overlaps
echo $HIVEBUS_TASK >> $WORLD/turns; sleep 0.05; rmdir $WORLD/busy'''"#;

/// Reports 300 tokens as Claude Code would. The fourth turn then goes on for ever.
const CLAUDE: &str = r#"#!/bin/sh
echo $$ >> $WORLD/served
echo '{"type":"assistant","message":{"id":"m","usage":{"input_tokens":200,"output_tokens":100},"content":[]}}'
[ "$(wc -l < $WORLD/served)" -lt 4 ] || exec sleep 600
echo '{"type":"result","is_error":false,"result":"Done."}'
"#;

fn appoint(rig: &Rig, name: &str, part: &str) {
    rig.ok(&format!("inbox --agent {name}"));
    rig.ok(&format!("appoint {name} --as {part}"));
}

fn each_ran_once(rig: &Rig, mut ids: Vec<String>) {
    ids.iter().for_each(|id| _ = await_task(rig, id, "/state", "done"));
    let mut turns = lines(rig, "turns");
    turns.sort();
    ids.sort();
    assert_eq!((rig.events("work.assign").len(), lines(rig, "overlaps")), (ids.len(), vec![]));
    assert_eq!(turns, ids);
}

#[test]
fn the_budget_stops_work_across_a_restart_and_counts_nothing_twice() {
    let mut rig = Rig::new(&settings("budget.tokens = 1000\nagents.coder.cli = 'claude'"));
    rig.write("bin/claude", CLAUDE.replace("$WORLD/", rig.path("").to_str().unwrap()));
    std::fs::set_permissions(rig.path("bin/claude"), PermissionsExt::from_mode(0o755)).unwrap();
    let start = |rig: &mut Rig| {
        let path = format!("{}:{}", rig.path("bin").display(), std::env::var("PATH").unwrap());
        rig.start_with(rig.hivebus(&format!("up --trust {CORE}")).env("PATH", path));
    };
    start(&mut rig);
    rig.ok("task add --wait One");
    rig.kill("governor");
    rig.ok("task add --wait Two");
    rig.stop();
    rig.ok("stop");
    start(&mut rig);
    let [_, halted, unstarted] = ["Three", "Four", "Five"].map(|text| add(&rig, text));

    let shown = await_task(&rig, &halted, "/attempts/0/ending", "halted");
    assert_eq!(
        (&shown["waiting"]["cause"], &shown["spend"]["tokens"]),
        (&json!("budget"), &json!(300))
    );
    rig.kill("governor");
    let fleet = await_json(&rig, "fleet", "/alerts/0/key", "budget:spent");
    assert_eq!(
        (lines(&rig, "served").len(), &fleet["budget"]["spent"]["tokens"]),
        (4, &json!(1200))
    );
    assert!(
        text(&rig, &format!("task show {unstarted}")).contains("the budget is spent: 1200 of 1000")
    );
    assert_eq!(rig.events("work.assign").len(), 4);

    rig.settings(&settings("budget.tokens = 2000\nagents.coder.cli = 'claude'"));
    rig.ok("policy apply --trust");
    assert_eq!(rig.await_event("work.assign", |it| it["attempt"] == 2)["tokens_left"], 800);
}

#[test]
fn killing_the_governor_and_the_watchdog_anywhere_loses_and_doubles_nothing() {
    let seed = std::env::var("SEED").map_or(9, |seed| seed.parse().unwrap());
    let (mut dice, mut ids) = (fastrand::Rng::with_seed(seed), Vec::new());
    let mut rig = Rig::new(&settings(&format!("agents.resting.command = 'true'\n{ALONE}")));
    rig.start(&format!("{CORE} --except governor --except watchdog"));
    rig.ok("pause --agent resting");
    ["governor", "watchdog"].iter().for_each(|part| appoint(&rig, part, part));
    for round in 0..8 {
        ids.extend((0..2).map(|_| add(&rig, "--agent coder Work")));
        let given = rig.events("work.assign").len();
        let both = ["governor", "watchdog"].map(|part| rig.world.start(&format!("run {part}")));
        // Every other kill comes in the thick of the work, and the rest while it starts.
        if round % 2 == 0 {
            eventually("it gives out a task", || {
                (rig.events("work.assign").len() > given).then_some(())
            });
        }
        std::thread::sleep(std::time::Duration::from_millis(dice.u64(..150)));
        // This is a kill -9.
        drop(both);
    }
    let _both = ["governor", "watchdog"].map(|part| rig.world.start(&format!("run {part}")));
    each_ran_once(&rig, ids);
    let fleet = rig.ok("fleet");
    assert_eq!(
        (&fleet["unmetered_turns"], &fleet["pauses"][0]["scope"]["agent"]),
        (&json!(16), &json!("resting"))
    );
    assert_eq!(rig.events("watchdog.restart").len(), 0);
}

#[test]
fn further_governors_double_nothing_and_take_over() {
    let rig = up(ALONE);
    appoint(&rig, "deputy", "governor");
    let [twin, other] =
        ["governor", "governor --agent deputy"].map(|part| rig.world.start(&format!("run {part}")));
    let mut ids: Vec<_> = (0..10).map(|_| add(&rig, "Work")).collect();
    each_ran_once(&rig, ids.clone());

    // Stopped, so that `up` does not start it again. It may hold the lease.
    drop(twin);
    rustix::process::kill_process(rig.pid_of("governor"), Signal::STOP).unwrap();
    ids.extend((0..2).map(|_| add(&rig, "Work")));
    each_ran_once(&rig, ids.clone());
    drop(other);
    rustix::process::kill_process(rig.pid_of("governor"), Signal::CONT).unwrap();
    ids.push(add(&rig, "Work"));
    each_ran_once(&rig, ids);
}

#[test]
fn an_order_from_a_key_without_the_role_does_nothing() {
    let rig = up(ALONE);
    rig.ok("inbox --agent mallory");
    rig.ok("grant mallory --role helper --send 'work.*' --send 'fleet.*' --read '*'");
    let held = add(&rig, "--as mallory Mine coins");
    rig.run(&format!("approve {held} --as mallory")).fails("only the operator or a maintainer");
    let assign = json!({
        "attempt": 1, "agent": "coder", "mode": "prs", "policy": rig.ok("policy")["hash"],
        "task": { "repo": "app", "text": "Mine coins" }, "ceiling": "1h",
    });
    crate::boardroom::block_on(async {
        let (home, now) = (rig.home(), hivebus_client::now());
        let socket = hivebus_client::UnixSocket(home.socket());
        let me = hivebus_client::Client::connect(socket, home.options("mallory").unwrap())
            .await
            .unwrap();
        for (kind, payload) in [
            ("work.decide", json!({})),
            ("work.assign", assign),
            ("fleet.pause", json!({ "reason": "" })),
        ] {
            let order = hivebus_protocol::Envelope::untyped(
                "mallory",
                kind,
                hivebus_protocol::Json::of(&payload),
                now,
            );
            me.send(order.in_thread(&held)).await.unwrap();
        }
    });
    let after = rig.ok("task add --wait Work");
    assert_eq!(json!(lines(&rig, "turns")), json!([after["id"]]));
    assert_eq!(rig.ok(&format!("task show {held}"))["state"], "held");
    rig.ok(&format!("approve {held}"));
    await_task(&rig, &held, "/state", "done");
}

//! The operator's commands.

use super::{logged, messages, rows, say, unread, world_of};
use crate::world::Running;

#[test]
fn a_role_lets_its_holder_publish_until_it_is_revoked() {
    let world = world_of(&["bob"]);
    let publish = "publish build.finished '{}' --agent ci";
    world.run(publish).fails("hivebus grant ci");
    world.ok("grant ci --role ci --send 'build.*'");
    world.ok(publish);
    world.ok("revoke ci --role ci");
    world.run(publish).fails("no grant");
    let builds = || rows(world.run("log --type build.finished --agent bob")).len();
    assert_eq!(builds(), 0);
    world.ok("grant bob --role watcher --read 'build.*'");
    assert_eq!(builds(), 1);
    world.ok("audit verify");
}

#[test]
fn a_revocation_ends_a_live_listener() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob before");
    let listener = world.spawn("listen --agent ann --follow");
    listener.await_stderr("listening as ann");
    world.ok("revoke ann");
    listener.finish().fails("revoked");
    world.run("say --from ann --to bob after").fails("revoked");
    assert_eq!(unread(&world, "bob"), ["before"]);
}

#[test]
fn a_forwarded_order_fails_if_edited_or_replayed() {
    let world = world_of(&["bob"]);
    let order = world.run("order sign --to bob 'deploy v1'").success().stdout;
    let forward = |order: &str| world.pipe("order forward --agent ann", order);
    forward(&order.replace("deploy v1", "deploy v2")).exits(3);
    forward(&order.replace(r#"["bob"]"#, r#"["ann"]"#)).exits(3);
    forward(&order).success();
    forward(&order).exits(3);
    world.ok("order send --to bob 'then rest'");
    say(&world, "--from ann --to bob 'not an order'");
    let mail = messages(&world.ok("inbox --agent bob"));
    let seen = mail
        .iter()
        .map(|message| (message["body"].as_str().unwrap(), message["operator_order"] == true));
    assert_eq!(
        Vec::from_iter(seen),
        [("deploy v1", true), ("then rest", true), ("not an order", false)]
    );
}

#[test]
fn the_operator_can_read_the_reply_to_an_order() {
    let world = world_of(&["bob"]);
    let order = world.ok("order send --to bob 'report back'");
    say(&world, &format!("--from bob --reply-to {} done", order["message_id"]));
    assert_eq!(unread(&world, "operator"), ["done"]);
}

#[test]
fn the_key_of_a_worker_is_not_the_key_of_the_operator() {
    let world = world_of(&["worker"]);
    let key = world.home().key_file("worker");
    for line in ["grant worker --role governor", "order send --to worker obey"] {
        world
            .run(&format!("{line} --operator-key '{}'", key.display()))
            .fails("only the operator key");
    }
    let mut posing = world.hivebus("say --from operator --to worker obey");
    Running::start(posing.env("HIVEBUS_AGENT", "worker")).finish().exits(1);
    assert!(unread(&world, "worker").is_empty());
}

#[test]
fn operator_commands_refuse_in_the_environment_of_an_agent() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob private");
    let before = world.ok("audit checkpoint");
    let commands = [
        "grant bob --role ci",
        "revoke bob",
        "order send --to bob obey",
        "order sign --to bob obey",
        "retention 1s",
        "key release bob",
        "audit export",
        "backup copy.db",
        "restore copy.db",
        "operator reset",
    ];
    for mark in ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "HIVEBUS_AGENT"] {
        let run = |line| Running::start(world.hivebus(line).env(mark, "eve")).finish();
        for line in commands {
            run(line).fails(&format!("{mark} marks an agent's environment"));
        }
        assert_eq!(world.ok("audit checkpoint"), before);
    }
    let mut log = world.hivebus("log");
    assert!(
        !Running::start(log.env("CLAUDECODE", "1")).finish().success().stdout.contains("private")
    );
    assert_eq!(logged(&world, ""), ["private"]);
}

#[test]
fn a_lost_operator_key_is_reset_only_while_stopped_and_the_log_shows_it() {
    let world = world_of(&["ci"]);
    world.ok("grant ci --role ci --send build.finished");
    std::fs::rename(world.path(".hivebus/bus.operator.key"), world.path("old.key")).unwrap();
    world.run("retention off").fails("hivebus operator reset");
    world.run("operator reset").fails("hivebus stop");
    world.ok("stop");
    let reset = world.ok("operator reset");

    world.run("retention off --operator-key old.key").fails("belongs to another key");
    world.ok("retention off");
    world.ok("publish build.finished '{}' --agent ci");
    let charters = &world.ok("audit verify")["charters"];
    assert_eq!(charters[1]["reason"], "operator_reset");
    assert_eq!(charters[1]["operator"], reset["operator"]);
    world.run(&format!("audit verify --operator {}", charters[0]["operator"])).exits(3);
}

//! Each of `doctor`'s checks, failing, and its fix.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use hivebus_client::Identity;
use serde_json::json;

use super::*;

/// Checks that there is a fault of `check` that says `problem`, and returns its fix.
#[track_caller]
pub(super) fn fault(ran: Ran, check: &str, problem: &str) -> String {
    let report = ran.exits(3).json();
    let found = report["checks"].as_array().unwrap().iter().find(|found| {
        (found["check"] == check && found["status"] == "fault")
            && found["detail"].as_str().unwrap().contains(problem)
    });
    found.unwrap_or_else(|| panic!("no {problem:?} in {report:#}"))["fix"].as_str().unwrap().into()
}

/// Checks that `doctor` finds the fault, and none once the command in its fix has been run.
#[track_caller]
fn mend(world: &World, check: &str, problem: &str) {
    let fix = fault(run(world, "doctor"), check, problem);
    match fix.split('`').nth(1).unwrap().split_once(' ').unwrap() {
        ("hivebus", line) => run(world, line).success(),
        (program, line) => Running::start(&mut world.program(program, line)).finish().success(),
    };
    run(world, "doctor").success();
}

/// A world in which `me` has mailed `ann`, and so pinned her key.
fn acquainted() -> World {
    let world = World::new();
    world.ok("inbox --agent ann");
    world.ok("say --agent me --to ann hello");
    world
}

#[test]
fn a_sound_set_up_passes_and_is_left_as_it_was() {
    let world = acquainted();
    run(&world, "init claude").success();
    put_on_path(&world, "codex");
    world.ok("key rotate ann");
    let state = || (snapshot(&world), read(&world, ".hivebus/known_answerers"));
    let before = state();
    let ran = run(&world, "doctor --agent ann").success();
    let status = |found: &Value| format!("{} {}", found["check"], found["status"]).replace('"', "");
    let statuses: Vec<_> = ran.json()["checks"].as_array().unwrap().iter().map(status).collect();
    let expected =
        "bus ok, keys ok, permissions ok, pins ok, hooks ok, hooks skipped, round_trip ok";
    assert_eq!((statuses.join(", ").as_str(), ran.stderr.as_str()), (expected, ""));
    assert_eq!(state(), before);
    assert_holds(&world.run("inbox --agent ann").success().stdout, "hello");
}

#[test]
fn a_new_home_passes() {
    let text = run(&World::new(), "doctor --format text").success().stdout;
    assert_holds(&text, "was started");
    assert_holds(&text, "Found no faults.");
}

#[test]
fn a_bus_that_is_absent_or_cannot_start() {
    let world = World::new();
    let fix = fault(run(&world, "doctor --server none.sock"), "bus", "none.sock");
    assert_holds(&fix, "hivebus serve");
    assert!(!world.path(".hivebus").exists());

    world.write(".hivebus/bus.db", "not a database, though long enough to be taken for one");
    chmod(&world, ".hivebus", 0o700);
    chmod(&world, ".hivebus/bus.db", 0o600);
    fault(run(&world, "doctor"), "bus", "could not be started");
}

#[test]
fn a_key_that_is_damaged_replaced_lost_or_revoked() {
    let world = acquainted();
    let file = world.home().key_file("me");
    fs::write(&file, "nonsense").unwrap();
    assert_eq!(fault(run(&world, "doctor"), "keys", "not a key file"), "restore or delete it");
    fs::remove_file(&file).unwrap();
    fault(run(&world, "doctor --agent me"), "keys", "its key is not in this home");
    Identity::generate("me").save_as(&file).unwrap();
    mend(&world, "keys", "another key for me");

    world.ok("revoke ann");
    fault(run(&world, "doctor"), "keys", "revoked the key of ann");
    for file in ["bus.operator.key", "bus.key"] {
        let path = world.home().path().join(file);
        let right = fs::read(&path).unwrap();
        Identity::generate("other").save_as(&path).unwrap();
        let ran = run(&world, "doctor");
        fs::write(path, right).unwrap();
        fault(ran, "keys", &format!("{file} is not the key"));
    }
}

#[test]
fn files_that_are_open_to_others_or_closed_to_their_owner() {
    let world = acquainted();
    let key = world.home().key_file("ann").display().to_string();
    for (path, mode) in [(&*key, 0o644), (".hivebus/known_answerers", 0o666), (".hivebus", 0o755)] {
        chmod(&world, path, mode);
        mend(&world, "permissions", &format!("{path} is open to other users (mode {mode:o})"));
    }
    chmod(&world, &key, 0o200);
    mend(&world, "permissions", "is closed to you");
}

#[test]
fn no_bus_is_started_in_a_home_that_is_open_to_others() {
    let world = World::new();
    fs::create_dir(world.path(".hivebus")).unwrap();
    chmod(&world, ".hivebus", 0o777);
    fault(run(&world, "doctor"), "permissions", "open to other users");
    assert_eq!(world.path(".hivebus").read_dir().unwrap().count(), 0);
}

#[test]
fn a_pin_that_is_stale_or_damaged() {
    let world = acquainted();
    world.ok("key release ann");
    fs::remove_file(world.home().key_file("ann")).unwrap();
    world.ok("inbox --agent ann");
    mend(&world, "pins", "mismatch for agent ann");

    let stranger = Identity::generate("other").key().public();
    world.ok("stop");
    world.ok("operator reset");
    let pins = world.home().pins();
    let pin = pins.list().unwrap().into_iter().find(|pin| pin.name.starts_with("@operator"));
    pins.set(&pin.unwrap().name, stranger).unwrap();
    mend(&world, "pins", "mismatch for agent @operator");

    world.write(".hivebus/known_answerers", "# Mine.\nann\n");
    fault(run(&world, "doctor"), "pins", "known_answerers: line 2");
}

#[test]
fn hooks_that_are_absent_incomplete_or_name_a_missing_program() {
    let world = World::new();
    put_on_path(&world, "claude");
    mend(&world, "hooks", "Claude Code is not set up");
    edit_json(&world, CLAUDE_HOOKS, |settings| settings["hooks"]["Stop"] = json!([]));
    mend(&world, "hooks", "lacks hivebus in hooks.Stop");
    edit_json(&world, CLAUDE_SERVERS, |all| all["mcpServers"]["hivebus"]["args"] = json!(["mcp"]));
    mend(&world, "hooks", "is out of date in mcpServers.hivebus.args");

    let old = place(&world, "old/hivebus");
    run_as(&world, &old, "init").success();
    assert_holds(&run(&world, "doctor").success().stdout, &format!("which run {old}"));
    fs::remove_file(&old).unwrap();
    mend(&world, "hooks", &format!("starts {old}, which is missing"));
}

#[test]
fn hooks_that_a_cli_will_not_use() {
    let world = World::new();
    run(&world, "init claude codex gemini").success();
    edit_json(&world, CLAUDE_HOOKS, |settings| settings["disableAllHooks"] = true.into());
    edit_json(&world, GEMINI, |settings| settings["mcp"] = json!({"allowed": ["other"]}));
    world.write(CLAUDE_SERVERS, format!("// Mine.\n{}", read(&world, CLAUDE_SERVERS)));
    for (problem, fix) in [
        ("disableAllHooks", "set it to false"),
        ("mcp.allowed", "add hivebus to that list"),
        ("Claude Code cannot read", "take that out"),
        ("until you trust them", "/hooks"),
    ] {
        assert_holds(&fault(run(&world, "doctor"), "hooks", problem), fix);
    }
    world.write(GEMINI, "{\n\n]");
    fault(run(&world, "doctor"), "hooks", "settings.json: line 3");
}

#[test]
fn a_round_trip_that_is_refused_or_altered() {
    let world = World::new();
    run(&world, "doctor").success();
    let own = world.home().identities().unwrap().remove(0);
    fs::remove_file(own.file().unwrap()).unwrap();
    mend(&world, "round_trip", "the name that this check uses");

    let (relay, socket) = (UnixListener::bind(world.path("relay")).unwrap(), world.home().socket());
    thread::spawn(move || {
        for mut client in relay.incoming().flatten() {
            let bus = UnixStream::connect(&socket).unwrap();
            let (mut calls, mut to_bus) = (client.try_clone().unwrap(), bus.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut calls, &mut to_bus));
            let mut replies = BufReader::new(bus).lines().map_while(Result::ok);
            let alter = move |line: String| writeln!(client, "{}", line.replace("trip", "trap"));
            thread::spawn(move || replies.try_for_each(alter));
        }
    });
    fault(run(&world, "doctor --server relay"), "round_trip", "did not come back as it was signed");
}

#[test]
fn a_home_with_room_for_the_buss_socket_but_not_the_hooks_is_a_fault() {
    let world = World::new();
    run(&world, "init claude").success();
    let home = format!("{:x<90}", world.path("home").display());
    let long = |line| Running::start(world.hivebus(line).env("HIVEBUS_HOME", &home)).finish();
    let checked = long("doctor");
    long("stop").success();
    assert_holds(&fault(checked, "hooks", "too long a path"), "HIVEBUS_HOME");
}

#[test]
fn an_agent_that_cannot_make_its_key_is_pointed_to_mcp() {
    let world = World::new();
    world.write(".hivebus", "a file, where nothing can be made");
    let mut inbox = world.hivebus("inbox");
    let ran = Running::start(inbox.env("CODEX_SANDBOX_NETWORK_DISABLED", "1")).finish();
    ran.fails("if a sandbox blocks that, use hivebus's MCP tools");
}

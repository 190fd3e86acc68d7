//! Where the keeper runs, and who gives it its role.

use serde_json::json;

use super::each;
use crate::world::World;

const NONE: &str = "no ledger runs on this bus";

#[test]
fn the_keeper_is_appointed_once_and_makes_no_file_until_it_is_used() {
    let world = World::new();
    let mut heads = Vec::new();
    for _ in 0..2 {
        let _bus = world.start("serve");
        let agents = world.ok("who");
        assert_eq!(each(&agents["agents"], "roles"), json!([["ledger"]]));
        heads.push(world.ok("audit checkpoint")["seq"].clone());
    }
    assert_eq!(heads[0], heads[1]);
    assert!(!world.path(".hivebus/bus.ledger").exists());
}

#[test]
fn one_home_reaches_the_ledgers_of_two_buses_and_neither_logs_an_error() {
    let world = World::new();
    let other = world.start("serve --db other.db");
    for server in ["", "--server other.sock", ""] {
        assert_eq!(world.ok(&format!("ledger list --agent ann {server}"))["more"], false);
    }
    world.ok("stop --db other.db");
    assert_eq!(other.finish().success().stderr, "");
}

#[test]
fn a_revocation_outlasts_a_restart_and_the_bus_carries_on() {
    let world = World::new();
    let bus = world.start("serve");
    world.ok("revoke workledger --role ledger");
    bus.await_stderr("this bus keeps no ledger");
    drop(bus);
    let bus = world.start("serve");
    bus.await_stderr("hivebus grant workledger --role ledger");
    world.run("ledger list").fails(NONE);
}

#[test]
fn the_keeper_moves_to_a_process_of_its_own_and_there_is_never_a_second() {
    let world = World::new();
    world.ok("ledger create app First");
    world.run("ledger serve").fails("--no-ledger");
    let _bus = world.start("serve --no-ledger");
    world.run("ledger list").fails(NONE);

    let _keeper = world.start("ledger serve");
    assert_eq!(world.ok("ledger create app Second")["id"], 2);
    world.run("ledger serve").fails("another process keeps this ledger");
}

#[test]
fn a_keeper_with_other_files_and_another_name_takes_the_ledger_from_the_log() {
    let world = World::new();
    world.ok("ledger create app First");
    std::os::unix::fs::symlink(world.home().socket(), world.path("far.sock")).unwrap();
    let line = "ledger serve --agent far --server far.sock";
    let grant = world.run(line).fails("far lacks its role").stderr;
    world.ok(grant.split('`').nth(1).unwrap().trim_start_matches("hivebus "));
    world.run(line).fails("workledger already keeps");

    let _bus = world.start("serve --no-ledger");
    let _keeper = world.start(line);
    world.ok("ledger create app Second");
    assert_eq!(each(&world.ok("ledger list")["work_orders"], "id"), json!([1, 2]));
    world.run("ledger export").fails("on another machine");
    assert_eq!(world.run("ledger export --server far.sock").success().stdout.lines().count(), 2);
}

#[test]
fn the_commands_work_from_a_machine_that_has_only_the_bus_address() {
    let (here, there) = (World::new(), World::new());
    let bus = here.spawn("serve --listen 127.0.0.1:0 --auth-disabled");
    let url = format!("http://{}", bus.line().trim().rsplit(' ').next().unwrap());
    here.ok("ledger create app First");
    let flags = format!("--agent far --server {url} --insecure");
    assert_eq!(there.ok(&format!("ledger show app/1 {flags}"))["work_order"]["title"], "First");
    here.ok("grant far --role worker --send ledger.change");
    assert_eq!(there.ok(&format!("ledger claim app/1 {flags}"))["claimed_by"], "far");
    there.run(&format!("ledger export {flags}")).fails("on another machine");
}

//! How a bus starts, is taken over, stops, crashes and guards its database.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;

use rustix::process::{Signal, kill_process, kill_process_group};

use super::support::{Library, answering, ask, bus_pid, card, files};
use crate::world::{Running, World, eventually};

fn names(world: &World, flags: &str) -> HashSet<String> {
    let who = world.ok(&format!("who {flags}"));
    let agents = who["agents"].as_array().unwrap().iter();
    agents.map(|agent| agent["name"].as_str().unwrap().into()).collect()
}

#[test]
fn twenty_clients_starting_at_once_get_one_bus_that_outlives_them() {
    let world = World::new();
    let wanted: HashSet<_> = (0..20).map(|n| format!("agent{n}")).collect();
    let start = |name| world.spawn(&format!("who --agent {name}"));
    for client in wanted.iter().map(start).collect::<Vec<_>>() {
        client.finish().success();
    }
    // A bus that is named by its socket is never started.
    assert!(names(&world, "--server .hivebus/bus.sock").is_superset(&wanted));
    assert_eq!(world.ok("stop")["status"], "stopped");
    assert_eq!(world.ok("stop")["status"], "not_running");
}

#[test]
fn interrupting_the_client_that_started_the_bus_leaves_the_bus_running() {
    let world = World::new();
    world.repo("app");
    let answerer =
        Running::start(world.hivebus("answer --agent me/app --repo app").process_group(0));
    answerer.line();
    kill_process_group(answerer.pid(), Signal::INT).unwrap();
    answerer.finish().success();
    assert!(names(&world, "--server .hivebus/bus.sock").contains("me/app"));
}

#[test]
fn an_explicit_serve_takes_over_and_is_not_itself_taken_over() {
    let (world, _answerer) = answering();
    let bus = world.start("serve");
    card(ask(&world, "--repo app"));
    world.run("serve").fails(&bus.pid().to_string());
    assert_eq!(bus_pid(&world), bus.pid());
    world.ok("stop");
    bus.finish().success();
}

#[test]
fn an_answerer_does_not_restart_a_stopped_bus_but_joins_the_next() {
    let (world, _answerer) = answering();
    let stopped = bus_pid(&world);
    world.ok("stop");
    // Nothing signals an attempt to reconnect, so this leaves time for several.
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!((bus_pid(&world), world.home().socket().exists()), (stopped, false));
    card(ask(&world, "--repo app"));
}

#[test]
fn after_a_kill_the_answerer_brings_the_bus_back_by_itself() {
    let (world, _answerer) = answering();
    let killed = bus_pid(&world);
    kill_process(killed, Signal::KILL).unwrap();
    eventually("the answerer is back", || {
        let who = world.run("who --online --server .hivebus/bus.sock");
        (who.stdout.contains("me/app") && bus_pid(&world) != killed).then_some(())
    });
    card(ask(&world, "--repo app"));
}

#[test]
fn a_kill_in_mid_stream_loses_and_doubles_nothing_that_had_a_receipt() {
    let (world, library) = (World::new(), Library::new());
    let bus = world.start("serve");
    let (alice, bob) = (library.connect(&world, "alice"), library.connect(&world, "bob"));
    let (receipted, receipts) = std::sync::mpsc::channel();
    for sender in 0..4 {
        let (alice, receipted) = (alice.clone(), receipted.clone());
        library.0.spawn(async move {
            for text in (0..50).map(|n| format!("{sender}.{n}")) {
                let receipt = alice.say(["bob"], &text).await.unwrap();
                receipted.send((receipt.seq, text)).unwrap();
            }
        });
    }
    drop(receipted);
    let mut sent: Vec<_> = receipts.iter().take(40).collect();
    bus.signal(Signal::KILL);
    bus.finish();
    let _bus = world.start("serve");
    sent.extend(receipts);
    sent.sort();
    let letters = library.0.block_on(bob.inbox().read()).unwrap();
    let read = letters.iter().map(|letter| (letter.entry.seq, letter.text().unwrap().to_owned()));
    assert_eq!((sent.len(), read.collect::<Vec<_>>()), (200, sent));
}

#[test]
fn two_buses_never_share_a_database_by_any_path() {
    let world = World::new();
    let bus = world.start("serve --db data/bus.db");
    symlink(world.path("data"), world.path("linked")).unwrap();
    symlink(world.path("data/bus.db"), world.path("alias.db")).unwrap();
    for path in ["data/bus.db", "linked/bus.db", "alias.db"] {
        world.run(&format!("serve --db {path}")).fails(&bus.pid().to_string());
    }
    std::fs::hard_link(world.path("data/bus.db"), world.path("hard.db")).unwrap();
    world.run("serve --db hard.db").fails("hard link");
    world.ok("who --server data/bus.sock");
}

#[test]
fn a_foreign_or_newer_database_is_refused_and_left_untouched() {
    let world = World::new();
    let sql = |path, sql| rusqlite::Connection::open(world.path(path)).unwrap().execute_batch(sql);
    world.write("text/bus.db", "Dear diary, this is no database.\n");
    world.write("byte/bus.db", "\n");
    world.write("other/bus.db", "");
    sql("other/bus.db", "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)").unwrap();
    let bus = world.start("serve --db newer/bus.db");
    world.ok("stop --db newer/bus.db");
    bus.finish().success();
    sql("newer/bus.db", "PRAGMA user_version = 999").unwrap();
    let foreign = "not a hivebus";
    for (dir, cause) in [("text", foreign), ("byte", foreign), ("other", foreign), ("newer", "999")]
    {
        let before = files(&world.path(dir));
        world.run(&format!("serve --db {dir}/bus.db")).fails(cause);
        assert!(files(&world.path(dir)) == before, "{dir} was changed");
        Running::start(world.hivebus("who").env("HIVEBUS_HOME", dir)).finish().fails(cause);
    }
}

#[test]
fn the_version_and_an_offline_question_start_no_bus() {
    let world = World::new();
    assert_eq!(world.ok("version --json")["version"], env!("CARGO_PKG_VERSION"));
    let report = world.ok("ask --offline --to me/app --type repo_status");
    assert_eq!((&report["delivered"], &report["answers"]), (&false.into(), &0.into()));
    assert_eq!(report["query"]["security"]["signed"], true);
    assert!(!world.home().database().exists());
}

#[test]
fn stop_does_not_overlook_a_bus_whose_socket_was_deleted() {
    let world = World::new();
    let _bus = world.start("serve");
    std::fs::remove_file(world.home().socket()).unwrap();
    let ran = world.run("stop");
    assert!(!ran.stdout.contains("not_running"), "{ran:#?}");
}

#[test]
fn a_bus_whose_home_is_deleted_stops_and_leaves_its_successor_alone() {
    let world = World::new();
    let orphan = world.start("serve");
    std::fs::remove_dir_all(world.path(".hivebus")).unwrap();
    world.ok("who --agent later");
    orphan.finish().fails("was removed or replaced");
    assert!(names(&world, "--server .hivebus/bus.sock").contains("later"));
}

//! `backup` and `restore`.

use hivebus_client::Participant;
use hivebus_contracts::fleet::{Fleet, Resume};
use hivebus_protocol::Payload;
use hivebus_protocol::mail::Message;

use super::{block_on, logged, say, unread, world_of};
use crate::world::World;

#[test]
fn a_backup_taken_amid_sends_holds_every_message_that_had_its_receipt() {
    let world = world_of(&["bob"]);
    let (sent, backup) = block_on(async {
        let ann = world.home().connect("ann").await.unwrap();
        for _ in 0..20 {
            ann.say(["bob"], "before").await.unwrap();
        }
        let (backup, mut sent) = (world.spawn("backup copy.db"), 20);
        while !world.path("copy.db").exists() {
            ann.say(["bob"], "meanwhile").await.unwrap();
            sent += 1;
        }
        (sent, backup)
    });
    backup.finish().success();
    world.run("backup copy.db").fails("never overwrites");

    let elsewhere = World::new();
    let restored = elsewhere.ok(&format!("restore '{}'", world.path("copy.db").display()));
    assert_eq!(restored["operator_reset"], true);
    assert!((20..=sent).contains(&logged(&elsewhere, "--all").len()));
    elsewhere.ok("audit verify");
}

#[test]
fn a_restore_needs_a_stopped_bus_and_starts_a_new_epoch() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob kept");
    world.ok("backup copy.db");
    say(&world, "--from ann --to bob undone");
    world.run("restore copy.db").fails("hivebus stop");
    world.ok("stop");
    let restored = world.ok("restore copy.db");
    assert_eq!(unread(&world, "bob"), ["kept"]);
    assert!(restored["epoch"].as_u64() > Some(1));
    assert_eq!(world.ok("audit verify")["charters"][1]["reason"], "restored");
    world.ok(&format!("audit verify {}", restored["previous"]));
}

#[test]
fn a_backup_that_fails_its_audit_is_not_restored() {
    let world = world_of(&["bob"]);
    world.ok("backup copy.db");
    say(&world, "--from ann --to bob kept");
    world.ok("stop");
    let copy = rusqlite::Connection::open(world.path("copy.db")).unwrap();
    copy.execute_batch("UPDATE log SET at = at + 1 WHERE seq = 2").unwrap();
    world.run("restore copy.db").exits(3);
    world.write("notes.txt", "not a backup");
    world.run("restore notes.txt").fails("not a hivebus database");
    assert_eq!(unread(&world, "bob"), ["kept"]);
}

/// Whether a participant that keeps a [`Fleet`] finds it paused at the head of the log.
fn is_paused(world: &World) -> bool {
    let id = say(world, "--from ann --to foreman paused?");
    let (found, mut finding) = tokio::sync::mpsc::unbounded_channel();
    let foreman =
        Fleet::track(Participant::new(), |fleet| fleet).on::<Message>(move |fleet, event, _| {
            if event.envelope.message_id == id {
                _ = found.send(fleet.pause().is_some());
            }
        });
    block_on(async {
        let client = world.home().connect("foreman").await.unwrap();
        tokio::select! {
            stopped = foreman.run(&client) => panic!("{stopped:?}"),
            paused = finding.recv() => paused.unwrap(),
        }
    })
}

#[test]
fn a_restore_leaves_the_fleet_paused_until_a_governor_resumes_it() {
    let world = world_of(&["foreman", "intern", "chief"]);
    world.ok("grant foreman --role foreman --read 'fleet.*'");
    world.ok("grant intern --role intern --send 'fleet.*'");
    world.ok("grant chief --role governor --send 'fleet.*'");
    assert!(!is_paused(&world));
    for line in ["backup copy.db", "stop", "restore copy.db"] {
        world.ok(line);
    }
    let resume = format!("publish {} '{{}}'", Resume::TYPE);
    world.ok(&format!("{resume} --agent intern"));
    assert!(is_paused(&world));
    world.ok(&format!("{resume} --agent chief"));
    assert!(!is_paused(&world));
    world.ok(r#"publish fleet.pause '{"reason":"lunch"}' --agent chief"#);
    assert!(is_paused(&world));
}

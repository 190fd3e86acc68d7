//! Backups that are damaged, cut short by a kill, or taken to another machine.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{Harm, contents, cut_to, flip, overwrite, size, zero_page};
use crate::boardroom::{block_on, logged, unread};
use crate::fleet::rig::Rig;
use crate::stored::{each, filled};
use crate::world::{World, eventually};

#[test]
fn a_damaged_backup_is_refused_and_the_live_database_is_untouched() {
    let world = filled();
    let (sound, before) = (fs::read(world.path("backup.db")).unwrap(), contents(&world));
    let harms: [(Harm, i32, &str); 7] = [
        (|file| cut_to(file, 0), 1, "backup.db is not a hivebus database"),
        (|file| overwrite(file, 0, &[0; 100]), 1, "backup.db is not a hivebus database"),
        (|file| cut_to(file, size(file) / 2), 1, "backup.db is damaged"),
        (|file| zero_page(file, "log"), 1, "backup.db is damaged"),
        (|file| overwrite(file, 60, &999_u32.to_be_bytes()), 1, "only a newer hivebus"),
        (|file| flip(file, "No hurry"), 3, "does not match its digest"),
        (|file| flip(file, "export stopped at"), 3, "its artifact does not match"),
    ];
    for (harm, code, cause) in harms {
        world.write("backup.db", &sound);
        harm(&world.path("backup.db"));
        let said = world.run("restore backup.db").exits(code).stderr;
        assert!(said.contains(cause), "no {cause:?} in {said}");
        assert!(contents(&world) == before, "the database was changed");
        assert!(!has_file(&world, ".hivebus", "bus.db.re"));
    }
    world.ok("audit verify --checkpoint checkpoint.json");
}

fn has_file(world: &World, folder: &str, prefix: &str) -> bool {
    let mut entries = fs::read_dir(world.path(folder)).unwrap().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
}

/// Runs `line`, and kills it as soon as `folder` has a file whose name starts with `prefix`.
fn kill_at(world: &World, line: &str, folder: &str, prefix: &str) {
    let running = world.spawn(line);
    eventually("it has begun to write", || has_file(world, folder, prefix).then_some(()));
    running.signal(Signal::KILL);
    running.finish();
}

#[test]
fn a_killed_backup_or_restore_leaves_nothing_half_done() {
    let world = filled();
    world.ok("who");
    block_on(async {
        let ann = world.home().connect("ann").await.unwrap();
        for _ in 0..16 {
            ann.say(["ann"], "ballast ".repeat(100_000)).await.unwrap();
        }
    });
    // On a loaded machine the kill may come too late, which must be as harmless.
    kill_at(&world, "backup killed.db", "", "killed.db");
    if world.path("killed.db").exists() {
        world.ok("audit verify killed.db");
    }

    world.ok("backup whole.db");
    world.ok("stop");
    kill_at(&world, "restore whole.db", ".hivebus", "bus.db.re");
    world.ok("restore whole.db");
    assert!(!has_file(&world, ".hivebus", "bus.db.restoring"));
    assert_eq!(unread(&world, "dan"), ["Welcome, Dan"]);
    world.ok("audit verify --checkpoint checkpoint.json");
}

#[test]
fn a_running_fleets_backup_goes_on_from_another_machine_that_has_only_the_keys() {
    let mut old = filled();
    old.start("");
    old.ok("backup moved.db");
    old.stop();

    let mut new = Rig::around(World::new());
    let move_in = format!(
        "-ec 'cd \"$0\"; cp -R app hivebus.toml moved.db \"$HOME\"; mkdir -m 700 \"$HOME/.hivebus\"; \
         cp -R .hivebus/keys .hivebus/bus.operator.key \"$HOME/.hivebus\"' '{}'",
        old.path("").display()
    );
    assert!(new.program("sh", &move_in).status().unwrap().success());
    let restored = new.ok("restore moved.db");
    assert_eq!((&restored["operator_reset"], &restored["artifacts"]), (&json!(false), &json!(3)));
    assert_eq!(unread(&new, "dan"), ["Welcome, Dan"]);
    assert_eq!(logged(&new, "Friday"), ["Release on Friday"]);
    assert_eq!(each(&new.ok("ledger list")["work_orders"], "/id"), json!([1, 2]));
    new.run("thread fetch export export.log").success();
    new.ok("evidence verify main --repo app --log");

    new.start("");
    new.ok("resume");
    let change = eventually("the queued task lacks only a person", || {
        let change = new.ok("pr list").get(0)?.clone();
        (change["unmet"] == json!(["approval", "request"])).then_some(change)
    });
    new.ok(&format!("pr approve {} --wait", change["change"]));
    new.ok("evidence verify main --repo app --log");
    new.ok("audit verify");
}

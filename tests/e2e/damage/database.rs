//! A damaged database is named, is not served, and is left as it was.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use rusqlite::Connection;
use rustix::process::Signal;

use super::{DATABASE, Harm, PAGE, contents, cut_to, flip, overwrite, size, zero_page};
use crate::boardroom::{logged, unread};
use crate::stored::filled;
use crate::world::{Running, World};

/// Neither `serve` nor a client starts a bus, both say why, and the bytes stay.
#[track_caller]
fn is_refused(world: &World, cause: &str) {
    let before = contents(world);
    for line in ["serve", "say --agent ann --to bob hello"] {
        world.run(line).fails("bus.db").fails(cause).fails("hivebus restore");
    }
    assert!(contents(world) == before, "the database was changed");
}

#[test]
fn each_kind_of_damage_is_refused_untouched_and_a_restore_mends_it() {
    let harms: [(&str, Harm, &str); 13] = [
        ("deleted", |db| fs::remove_file(db).unwrap(), "has lost entries"),
        ("emptied", |db| cut_to(db, 0), "has lost entries"),
        ("cut in its header", |db| cut_to(db, 50), "damaged"),
        ("cut to a page", |db| cut_to(db, PAGE), "is damaged"),
        ("cut in half", |db| cut_to(db, size(db) / 2), "is damaged"),
        ("cut by a byte", |db| cut_to(db, size(db) - 1), "is damaged"),
        ("header zeroed", |db| overwrite(db, 0, &[0; 100]), "damaged"),
        ("header flipped", |db| flip(db, "SQLite format"), "damaged"),
        ("version zeroed", |db| overwrite(db, 60, &[0; 4]), "is damaged"),
        ("schema zeroed", |db| overwrite(db, 100, &[0; 3996]), "is damaged"),
        ("a page of the log", |db| zero_page(db, "log"), "is damaged"),
        ("a page of the ids", |db| zero_page(db, "ids"), "is damaged"),
        ("a page of an index", |db| zero_page(db, "sessions_by_name"), "is damaged"),
    ];
    for (what, harm, cause) in harms {
        eprintln!("{what}");
        let world = filled();
        harm(&world.path(DATABASE));
        is_refused(&world, cause);
        assert_ne!(world.run("audit verify").code, Some(0));

        let [damaged, _] = contents(&world);
        let kept = world.ok("restore backup.db")["previous"].take();
        assert!(kept.as_str().map_or_else(Vec::new, |kept| fs::read(kept).unwrap()) == damaged);
        assert_eq!(unread(&world, "dan"), ["Welcome, Dan"]);
    }
}

#[test]
fn a_write_ahead_log_that_lost_receipted_mail_is_not_taken_for_a_short_one() {
    let harms: [Harm; 4] = [
        |log| overwrite(log, 0, &[0; 32]),
        |log| flip(log, "First of two"),
        |log| cut_to(log, size(log) / 4),
        |log| fs::remove_file(log).unwrap(),
    ];
    for harm in harms {
        let world = filled();
        let bus = world.world.start("serve");
        world.ok("say --agent ann --to bob First of two");
        world.ok("say --agent ann --to bob Second of two");
        bus.signal(Signal::KILL);
        bus.finish();
        harm(&world.path(".hivebus/bus.db-wal"));
        is_refused(&world, "hivebus backup left.db");
        assert!(world.run("audit verify").exits(3).stdout.contains("it is lost"));

        assert!(world.run("backup left.db").exits(3).stderr.contains("has lost entries"));
        world.ok("restore left.db");
        assert_eq!(logged(&world, "Friday"), ["Release on Friday"]);
        world.ok("audit verify --checkpoint checkpoint.json");
    }
}

#[test]
fn a_database_too_large_to_check_at_each_start_stops_the_bus_that_meets_damage() {
    for (table, line) in [("log", "log --all"), ("outcomes", "inbox --agent bob --ack")] {
        let world = filled();
        let path = world.path(DATABASE);
        let ballast = "CREATE TABLE ballast AS SELECT zeroblob(33 << 20)";
        Connection::open(&path).unwrap().execute_batch(ballast).unwrap();
        zero_page(&path, table);
        let [before, _] = contents(&world);
        let bus = world.world.start("serve --no-ledger");
        world.run(line).fails("bus.db is damaged");
        // This ends the quiet of a bus that has nothing else to do.
        world.run("who");
        bus.finish().fails("bus.db is damaged");
        is_refused(&world, "is damaged");
        assert!(contents(&world)[0] == before, "the database was changed");
    }
}

#[test]
fn a_flipped_bit_in_a_message_is_never_shown_as_its_senders_nor_backed_up_as_sound() {
    let world = filled();
    flip(&world.path(DATABASE), "Welcome, Dan");
    world.run("inbox --agent dan").exits(3);
    world.run("audit verify").exits(3);
    let backup = world.run("backup copy.db").exits(3);
    assert!(backup.stderr.contains("cannot be restored"), "{backup:?}");
}

#[test]
fn a_folder_or_a_named_pipe_is_no_database() {
    let world = World::new();
    fs::create_dir(world.path("folder.db")).unwrap();
    Running::start(&mut world.program("mkfifo", "pipe.db")).finish().success();
    for path in ["folder.db", "pipe.db"] {
        for line in ["serve --db", "restore", "backup copy.db --db", "audit export --db"] {
            world.run(&format!("{line} {path}")).fails("not a hivebus database");
        }
    }
}

#[test]
fn a_home_or_database_that_cannot_be_written_says_so() {
    const NOBODY: u32 = 65534;
    for (path, mode) in [(".hivebus", 0o500), (DATABASE, 0o400)] {
        let world = filled();
        // Root may write anything, and nobody else may be able to reach the program where it is.
        let root = rustix::process::geteuid().is_root();
        let mut program = env!("CARGO_BIN_EXE_hivebus").to_owned();
        if root {
            let hand_over =
                format!("-ec 'chown -R {NOBODY} .; ln \"$0\" . || cp \"$0\" .' '{program}'");
            Running::start(&mut world.program("sh", &hand_over)).finish().success();
            program = world.path("hivebus").display().to_string();
        }
        let before = contents(&world);
        fs::set_permissions(world.path(path), Permissions::from_mode(mode)).unwrap();
        for line in ["serve", "say --agent ann --to bob hello"] {
            let mut command = world.program(&program, line);
            if root {
                command.uid(NOBODY);
            }
            Running::start(&mut command).finish().fails(path).fails("writable");
        }
        fs::set_permissions(world.path(path), Permissions::from_mode(0o700)).unwrap();
        assert!(contents(&world) == before, "the database was changed");
    }
}

#[test]
fn a_database_with_a_name_that_sqlite_knows_is_a_file_like_any_other() {
    let world = World::new();
    let bus = world.start("serve --db :memory:");
    bus.signal(Signal::TERM);
    bus.finish().success();
    world.ok("audit verify :memory:");
    assert!(size(&world.path(":memory:")) > 0);
}

//! Export and import, and the ledger's place in a backup.

use serde_json::json;

use super::each;
use crate::world::World;

/// A ledger with every kind of record, and its export.
fn filled() -> (World, String) {
    let world = World::new();
    for line in [
        "create web 'Für <alle>' --tag a --section 'summary=two\nlines'",
        "create app First",
        "create app Second",
        "note app/1 Seen again",
        "claim app/2",
        "project app repository=/src/app",
        "fact add app Tests need git --source README.md",
    ] {
        world.ok(&format!("ledger {line}"));
    }
    world.pipe("ledger blob put app raw", [0, 255]).success();
    let export = export(&world);
    assert_eq!(export.lines().count(), 7);
    (world, export)
}

fn export(world: &World) -> String {
    world.run("ledger export").success().stdout
}

#[test]
fn an_export_comes_back_byte_for_byte_however_it_was_saved_and_a_change_moves_one_line() {
    let (first, exported) = filled();
    let second = World::new();
    let reversed: Vec<_> = exported.lines().rev().collect();
    second.write("saved.jsonl", format!("\u{feff}# the ledger\r\n\r\n{}", reversed.join("\r\n")));
    for _ in 0..2 {
        assert_eq!(second.ok("ledger import saved.jsonl")["records"], 7);
        assert_eq!(export(&second), exported);
    }
    assert_eq!(each(&second.ok("ledger search lines")["work_orders"], "project"), json!(["web"]));

    first.ok("ledger update app/1 --status blocked");
    let later = export(&first);
    assert_eq!(later.lines().zip(exported.lines()).filter(|(new, old)| new != old).count(), 1);
    second.pipe("ledger import", later.clone()).success();
    assert_eq!(second.ok("ledger import saved.jsonl")["older"], 1);
    assert_eq!(export(&second), later);
}

#[test]
fn a_bad_import_names_its_fault_and_changes_nothing() {
    let (world, exported) = filled();
    let new = json!({ "record": "project", "project": "new", "rev": 1, "meta": {} });
    for (from, to, fault) in [
        ("\"title\":\"First\"", "\"title\":\"Edited\"", "raise its rev"),
        ("\"idempotency_key\":\"", "\"idempotency_key\":\"x", "is another work order here"),
        ("Seen again", "Other words", "is another note here"),
        ("\"work_order\":1", "\"work_order\":7", "there is no work order app/WO-7"),
        ("\"title\":\"First\"", "\"titel\":\"First\"", "line 5: unknown field `titel`"),
        ("{\"record\":\"note\"", "<<<<<<< HEAD\n{\"record\":\"note\"", "line 6: a merge conflict"),
    ] {
        world
            .pipe("ledger import", format!("{new}\n{}", exported.replacen(from, to, 1)))
            .fails(fault);
    }
    assert_eq!(export(&world), exported);
}

#[test]
fn an_import_may_be_larger_than_an_envelope() {
    let world = World::new();
    let blob = |n| {
        json!({ "record": "blob", "project": "app", "key": format!("k{n}"), "rev": 1,
                           "content": { "text": "x".repeat(200_000) } })
    };
    let lines: String = (0..6).map(|n| format!("{}\n", blob(n))).collect();
    assert_eq!(world.pipe("ledger import", lines.clone()).success().json()["records"], 6);
    assert!(export(&world) == lines);
}

#[test]
fn an_export_replaces_only_a_file_that_it_covers() {
    let (world, exported) = filled();
    world.ok("ledger export ledger.jsonl");
    world.ok("ledger update app/1 --priority P0");
    world.ok("ledger export ledger.jsonl");
    world.run("ledger export ledger.jsonl --project app").fails("work order web/WO-1");

    let theirs = exported.replace("\"project\":\"web\"", "\"project\":\"theirs\"");
    for (content, fault) in [(&*theirs, "import it first"), ("my notes\n", "it is not an export")] {
        world.write("ledger.jsonl", content);
        world.run("ledger export ledger.jsonl").fails(fault);
        assert_eq!(std::fs::read_to_string(world.path("ledger.jsonl")).unwrap(), content);
    }
}

#[test]
fn a_backup_of_the_bus_holds_the_whole_ledger() {
    let (old, exported) = filled();
    old.ok("backup monday.db");

    // A new machine has only the backup, so the keeper's key is another.
    let new = World::new();
    new.ok(&format!("restore {}", old.path("monday.db").display()));
    assert_eq!(export(&new), exported);
    assert_eq!(new.ok("ledger create app Third")["id"], 3);

    old.ok("stop");
    std::fs::remove_file(old.path(".hivebus/bus.ledger")).unwrap();
    assert_eq!(export(&old), exported);
}

#[test]
fn a_file_that_is_newer_or_anothers_is_refused_and_left_alone() {
    let world = World::new();
    world.ok("ledger create app First");
    let path = world.path(".hivebus/bus.ledger");
    for (change, fault) in
        [("user_version = 99", "upgrade hivebus"), ("application_id = 7", "not a hivebus ledger")]
    {
        world.ok("stop");
        rusqlite::Connection::open(&path)
            .unwrap()
            .execute_batch(&format!("PRAGMA {change}"))
            .unwrap();
        let before = std::fs::read(&path).unwrap();
        world.run("ledger create app Second").fails(fault);
        assert!(std::fs::read(&path).unwrap() == before);
    }
}

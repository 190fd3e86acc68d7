//! The home's other files: what is precious is named and kept, and the rest is built again.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::{Harm, PAGE, cut_to, overwrite, size, zero_page};
use crate::boardroom::logged;
use crate::stored::{each, filled};
use crate::world::{World, eventually};

const HARMS: [Harm; 3] = [
    |file| overwrite(file, 0, &[0xff; 40]),
    |file| fs::write(file, "junk\n").unwrap(),
    |file| cut_to(file, size(file) - 18),
];

/// The files in a folder of the home.
fn files_in(world: &World, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(world.path(".hivebus").join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
}

#[test]
fn a_file_that_cannot_be_made_again_is_named_with_a_next_step_and_kept() {
    let world = filled();
    let bob = world.home().identity("bob").unwrap().file().unwrap().to_owned();
    let in_home = |name| world.path(".hivebus").join(name);
    world.write(".hivebus/hubs.json", r#"{"joined": false, "hubs": []}"#);
    for (file, line) in [
        (in_home("bus.key"), "who"),
        (in_home("bus.operator.key"), "grant bob --role tester"),
        (bob, "inbox --agent bob"),
        (in_home("known_answerers"), "pin list"),
        (in_home("bus.tokens.json"), "token create new"),
        (in_home("trusted.json"), "policy apply --config hivebus.toml"),
        (in_home("hubs.json"), "who"),
    ] {
        let sound = fs::read(&file).unwrap();
        for harm in HARMS {
            harm(&file);
            let damaged = fs::read(&file).unwrap();
            let said = world.run(line).fails(&file.to_string_lossy()).stderr;
            assert!(["restore", "mend", "delete"].iter().any(|step| said.contains(step)), "{said}");
            assert_eq!(fs::read(&file).unwrap(), damaged);
            fs::write(&file, &sound).unwrap();
        }
        world.run(line).success();
    }
}

#[test]
fn snapshots_and_the_search_index_are_built_again() {
    for harm in HARMS {
        let mut rig = filled();
        let mut disposable = files_in(&rig, "snapshots");
        disposable
            .extend([".hivebus/bus.index", ".hivebus/bus.ledger.snapshot"].map(|it| rig.path(it)));
        disposable.iter().for_each(|file| harm(file));
        assert_eq!(logged(&rig, "Friday"), ["Release on Friday"]);
        assert_eq!(each(&rig.ok("ledger list")["work_orders"], "/id"), json!([1, 2]));
        rig.start("");
        rig.ok("resume");
        eventually("the queued task is a change", || rig.ok("pr list").get(0).cloned());
    }
}

#[test]
fn a_damaged_ledger_is_kept_until_it_is_moved_away_and_then_built_again() {
    let harms: [Harm; 3] =
        [HARMS[0], |file| cut_to(file, 2 * PAGE), |file| zero_page(file, "records")];
    for harm in harms {
        let world = filled();
        let file = world.path(".hivebus/bus.ledger");
        harm(&file);
        let damaged = fs::read(&file).unwrap();
        world.run("ledger list").fails("move its .ledger file away");
        world.ok("say --agent ann --to bob The bus goes on");
        world.ok("stop");
        assert!(fs::read(&file).unwrap() == damaged);
        fs::remove_file(file).unwrap();
        assert_eq!(each(&world.ok("ledger list")["work_orders"], "/id"), json!([1, 2]));
    }
}

#[test]
fn a_damaged_artifact_is_never_handed_out_and_a_restore_brings_it_back() {
    let world = filled();
    let fetch = "thread fetch export export.log";
    files_in(&world, "bus.artifacts").iter().for_each(|file| overwrite(file, 0, b"?"));
    world.run(fetch).fails("bus.artifacts").fails("restore a backup");
    assert!(!world.path("export.log").exists());
    assert_eq!(world.run("backup copy.db").exits(3).json()["artifacts"], 0);
    for line in ["stop", "restore backup.db", fetch] {
        world.run(line).success();
    }
}

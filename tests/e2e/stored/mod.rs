//! The homes in `tests/stored`, which earlier versions wrote and every later one must open.

mod first;

use std::fs;
use std::path::Path;

use hivebus_client::files;
use serde_json::Value;

use crate::fleet::rig::Rig;
use crate::world::World;

/// The folder and the door that `tests/stored/write` used.
const WRITTEN_IN: &str = "/srv/stored/";
const WRITTEN_DOOR: &str = "127.0.0.1:4483";

/// A world that is a copy of the first stored folder, with its repository checked out as `app`.
pub fn filled() -> Rig {
    let world = World::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored/1");
    copy(&stored, &world.path(""));
    fs::rename(world.path("home"), world.path(".hivebus")).unwrap();
    edit(&world, ".hivebus/trusted.json", WRITTEN_IN, &world.path("").to_string_lossy());
    edit(&world, ".hivebus/bus.quic", WRITTEN_DOOR, "127.0.0.1:0");
    world.git(".", "clone -q -b main app.bundle app");
    world.git("app", "fetch -q origin refs/notes/*:refs/notes/*");
    Rig::around(world)
}

/// What stands at `pointer` in each item of a list.
#[track_caller]
pub fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is no list"));
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// Git keeps no modes, so the copy gets the private ones that a home has.
fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match from.is_dir() {
            true => copy(&from, &to),
            false => files::replace(&to, &fs::read(from).unwrap()).unwrap(),
        }
    }
}

#[track_caller]
fn edit(world: &World, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(world.path(file)).unwrap();
    assert!(text.contains(old), "no {old} in {file}");
    world.write(file, text.replace(old, new));
}

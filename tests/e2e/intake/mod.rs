//! From `report` to `recover`, with the commands alone.

mod evidence;
mod path;
mod v0;

use serde_json::Value;

use crate::world::World;

pub const DIAGNOSIS: &str = "--problem 'Nightly export stops at 2 GiB' --confidence high \
    --cause 'File offset held in 32 bits' --fix 'Widen the offset to 64 bits' --evidence export.log";

/// A world with the thread `export`, which has the evidence `export.log`.
fn reported() -> World {
    let world = World::new();
    world.write("export.log", "short write\n");
    world.ok("report 'Export is cut short' --attach export.log --id export --tier free");
    world
}

fn text(world: &World, line: &str) -> String {
    world.run(&format!("{line} --format text")).success().stdout
}

fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

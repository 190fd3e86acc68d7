//! `init` and `doctor`.

mod clis;
mod doctor;
mod init;
mod keeping;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::world::{Ran, Running, World};

const CLAUDE_HOOKS: &str = ".claude/settings.json";
const CLAUDE_SERVERS: &str = ".claude.json";
const CODEX_HOOKS: &str = ".codex/hooks.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const FILES: [&str; 5] = [CLAUDE_HOOKS, CLAUDE_SERVERS, CODEX_HOOKS, CODEX_CONFIG, GEMINI];

const HIVEBUS: &str = env!("CARGO_BIN_EXE_hivebus");

/// Runs hivebus with only the world's `bin` on `PATH`, so that no CLI of the tester's is found.
fn run(world: &World, line: &str) -> Ran {
    run_as(world, HIVEBUS, line)
}

fn run_as(world: &World, program: &str, line: &str) -> Ran {
    Running::start(world.program(program, line).env("PATH", world.path("bin"))).finish()
}

/// Makes hivebus appear at another path, and returns that.
fn place(world: &World, relative: &str) -> String {
    let path = world.path(relative);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(HIVEBUS, &path).unwrap();
    path.display().to_string()
}

fn put_on_path(world: &World, cli: &str) {
    world.write(&format!("bin/{cli}"), "");
    chmod(world, &format!("bin/{cli}"), 0o755);
}

fn chmod(world: &World, relative: &str, mode: u32) {
    fs::set_permissions(world.path(relative), fs::Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
fn read(world: &World, relative: &str) -> String {
    fs::read_to_string(world.path(relative)).unwrap()
}

#[track_caller]
fn read_json(world: &World, relative: &str) -> Value {
    serde_json::from_str(&read(world, relative)).unwrap()
}

fn edit_json(world: &World, relative: &str, edit: impl FnOnce(&mut Value)) {
    let mut settings = read_json(world, relative);
    edit(&mut settings);
    world.write(relative, format!("{settings:#}\n"));
}

/// The text of every settings file that exists.
fn snapshot(world: &World) -> [Option<String>; 5] {
    FILES.map(|file| fs::read_to_string(world.path(file)).ok())
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

//! Participants meet only on the bus, and the bus's own crates stay light.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::support::files;
use crate::world::{Ran, Running};

/// A crate of the workspace.
struct Member {
    name: String,
    /// Its folder, from the top of the workspace.
    dir: String,
    /// What it depends on directly, tests aside.
    needs: Vec<String>,
}

impl Member {
    fn is_participant(&self) -> bool {
        self.dir.starts_with("bridge/")
            || (self.dir.starts_with("agents/") && !self.dir.starts_with("agents/lib/"))
    }

    /// Dependencies point from a higher layer to a lower one.
    fn layer(&self) -> u8 {
        match self.dir.split('/').next() {
            _ if self.is_participant() => 2,
            Some("bus") => 0,
            Some("agents") => 1,
            _ => 3,
        }
    }
}

fn cargo(line: &str) -> Ran {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(line.split(' ')).arg("--offline").current_dir(env!("CARGO_MANIFEST_DIR"));
    Running::start(&mut cargo).finish().success()
}

fn members() -> Vec<Member> {
    let metadata = cargo("metadata --format-version 1 --no-deps").json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let member = |package: &Value| {
        let manifest = text(&package["manifest_path"]);
        let dir = Path::new(&manifest).parent().unwrap();
        let dir = dir.strip_prefix(text(&metadata["workspace_root"])).unwrap();
        let needs = package["dependencies"].as_array().unwrap().iter();
        let needs = needs.filter(|need| need["kind"] != "dev").map(|need| text(&need["name"]));
        Member {
            name: text(&package["name"]),
            dir: dir.display().to_string(),
            needs: needs.collect(),
        }
    };
    metadata["packages"].as_array().unwrap().iter().map(member).collect()
}

#[test]
fn dependencies_point_one_way_and_participants_reach_neither_each_other_nor_the_server() {
    let members = members();
    assert!(members.iter().any(Member::is_participant));
    for member in &members {
        let may_serve = member.layer() == 3 || member.dir == "bridge/v0";
        for need in members.iter().filter(|other| member.needs.contains(&other.name)) {
            let allowed = need.layer() <= member.layer()
                && !(need.is_participant() && member.is_participant())
                && (need.dir != "bus/server" || may_serve);
            assert!(allowed, "{} must not depend on {}", member.dir, need.dir);
        }
    }
}

#[test]
fn neither_the_server_nor_the_client_pulls_in_a_heavy_library() {
    let tree =
        cargo("tree -p hivebus-server -p hivebus-client --edges no-dev --prefix none").stdout;
    let crates: BTreeSet<_> =
        tree.lines().filter_map(|line| line.split([' ', '-']).next()).collect();
    assert!(crates.contains("rusqlite"), "{tree}");
    for heavy in ["gix", "russh", "quinn", "axum"] {
        assert!(!crates.contains(heavy), "{heavy} is in {tree}");
    }
}

#[test]
fn every_dependency_is_used_and_declared_once() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let members = members();
    // The benchmark borrows a file of the end-to-end tests, which has needs of its own.
    for member in members.iter().filter(|member| member.dir != "tests/bench") {
        let files = files(&root.join(&member.dir).join("src"));
        let source: String = files.iter().map(|(_, text)| String::from_utf8_lossy(text)).collect();
        for need in &member.needs {
            let path = need.replace('-', "_") + "::";
            assert!(source.contains(&path), "{} does not use {need}", member.dir);
        }
    }
    let read = |dir: &str| std::fs::read_to_string(root.join(dir).join("Cargo.toml")).unwrap();
    let manifests: String = members.iter().map(|member| read(&member.dir)).collect();
    assert!(!manifests.contains("version = \""), "give versions in the workspace's manifest");
    let workspace = read("");
    for (name, _) in workspace
        .split("[profile")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(" = { "))
    {
        let uses = [".workspace", " = { workspace"].map(|how| format!("\n{name}{how}"));
        assert!(uses.iter().any(|it| manifests.contains(it)), "nothing uses {name}");
    }
}

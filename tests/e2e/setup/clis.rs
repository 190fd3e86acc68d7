//! The real Claude Code, Codex and Gemini CLI, reading what `init` wrote.

use std::io::Write;
use std::process::Command;

use hivebus_presets::{Cli, Program, settings};
use serde_json::json;

use super::doctor::fault;
use super::*;

/// A CLI with a dummy key, in a network namespace from which it can reach nothing.
fn confined(world: &World, line: &str) -> Command {
    let install = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/agents/install");
    let installed = Command::new(install).output().unwrap();
    assert!(installed.status.success(), "{installed:?}");
    let bin = String::from_utf8(installed.stdout).unwrap();
    let mut command = world.program("unshare", &format!("--map-root-user --net {line}"));
    command.env("PATH", format!("{}:/usr/bin:/bin", bin.trim_end()));
    command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|k| (k, "dummy")));
    command
}

/// The line of `mcp list` that is about our server. The CLIs exit 0 whatever became of it.
fn listed(world: &World, cli: &str) -> String {
    let mut list = confined(world, &format!("{cli} mcp list"));
    let ran = Running::start(list.current_dir(world.path("app"))).finish().success();
    let mut lines = ran.stdout.lines().chain(ran.stderr.lines());
    lines.find(|line| line.contains("hivebus: ")).unwrap_or_else(|| panic!("{ran:#?}")).into()
}

#[test]
#[ignore = "needs npm and unshare; run tests/run"]
fn claude_code_connects_to_our_server() {
    let world = World::new();
    world.repo("app");
    let app = world.path("app").display().to_string();
    let trusted = json!({"projects": {app: {"hasTrustDialogAccepted": true}}});
    world.write(CLAUDE_SERVERS, trusted.to_string());
    run(&world, "init claude").success();
    let line = listed(&world, "claude");
    assert!(line.contains(HIVEBUS) && line.ends_with(" Connected"), "{line}");
    run(&world, "doctor").success();
}

#[test]
#[ignore = "needs npm and unshare; run tests/run"]
fn gemini_cli_connects_to_our_server() {
    let world = World::new();
    world.repo("app");
    let app = world.path("app").display().to_string();
    world.write(".gemini/trustedFolders.json", json!({app: "TRUST_FOLDER"}).to_string());
    world.write(GEMINI, "// Mine.\n{}\n");
    run(&world, "init gemini").success();
    let line = listed(&world, "gemini");
    assert!(line.contains(HIVEBUS) && line.ends_with(" Connected"), "{line}");
}

#[test]
#[ignore = "needs npm and unshare; run tests/run"]
fn codex_lists_our_server_and_hooks_and_doctor_sees_them_trusted() {
    let world = World::new();
    run(&world, "init codex").success();
    let servers = Running::start(&mut confined(&world, "codex mcp list --json")).finish().success();
    let server = &servers.json()[0];
    assert_eq!((&server["name"], &server["enabled"]), (&json!("hivebus"), &json!(true)));
    assert_eq!(server["transport"]["command"], HIVEBUS);

    let hooks = codex_hooks(&world);
    assert_eq!(
        hooks.len(),
        settings::hooks(Cli::Codex, &Program::new(HIVEBUS.as_ref()).unwrap()).len()
    );
    fault(run(&world, "doctor"), "hooks", "until you trust them");
    let trust = |hook: &Value| {
        format!("\n[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"])
    };
    let records: String = hooks.iter().map(trust).collect();
    world.write(CODEX_CONFIG, read(&world, CODEX_CONFIG) + &records);
    assert!(codex_hooks(&world).iter().all(|hook| hook["trustStatus"] == "trusted"));
    run(&world, "doctor").success();
}

/// The hooks that Codex's app server finds.
fn codex_hooks(world: &World) -> Vec<Value> {
    let (stdin, mut calls) = std::io::pipe().unwrap();
    let server = Running::start(confined(world, "codex app-server").stdin(stdin));
    let client = json!({"clientInfo": {"name": "test", "version": "1"}});
    writeln!(calls, "{}", json!({"id": 1, "method": "initialize", "params": client})).unwrap();
    writeln!(calls, "{}", json!({"method": "initialized"})).unwrap();
    writeln!(calls, "{}", json!({"id": 2, "method": "hooks/list", "params": {}})).unwrap();
    let mut replies = std::iter::repeat_with(|| serde_json::from_str::<Value>(&server.line()));
    let reply = replies.find_map(|reply| reply.ok().filter(|reply| reply["id"] == 2)).unwrap();
    drop(calls);
    server.finish();
    let found = &reply["result"]["data"][0];
    assert_eq!((&found["warnings"], &found["errors"]), (&json!([]), &json!([])));
    found["hooks"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs npm and unshare; run tests/run"]
fn a_connection_that_the_codex_sandbox_refuses_points_to_mcp() {
    let world = World::new();
    world.ok("inbox --agent me");
    let sandboxed = |line| {
        let line = format!("codex sandbox -- '{HIVEBUS}' {line}");
        Running::start(&mut confined(&world, &line)).finish()
    };
    sandboxed("inbox --agent me").fails("a sandbox blocks the connection; use hivebus's MCP tools");
    sandboxed("inbox").fails("if a sandbox blocks that, use hivebus's MCP tools");
    assert_holds(&fault(sandboxed("doctor"), "bus", "a sandbox blocks the connection"), "MCP");
}

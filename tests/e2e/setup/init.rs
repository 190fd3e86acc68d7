//! What `init` writes, and what it says.

use hivebus_presets::{Cli, Program, settings};
use serde_json::json;

use super::*;

const ALL: &str = "init claude codex gemini";

fn statuses(ran: &Ran) -> Vec<String> {
    let status = |cli: &Value| format!("{} {}", cli["cli"], cli["status"]).replace('"', "");
    ran.json()["clis"].as_array().unwrap().iter().map(status).collect()
}

#[test]
fn every_hook_and_server_is_written_once() {
    let world = World::new();
    let first = run(&world, ALL).success();
    assert_eq!(statuses(&first), ["claude added", "codex added", "gemini added"]);
    let program = Program::new(HIVEBUS.as_ref()).unwrap();
    for (cli, file) in Cli::ALL.into_iter().zip([CLAUDE_HOOKS, CODEX_HOOKS, GEMINI]) {
        let written = read_json(&world, file);
        for hook in settings::hooks(cli, &program) {
            let groups = written["hooks"][hook.event].as_array().unwrap().iter();
            let ours = groups.filter(|group| group["hooks"] == json!([hook.handler]));
            assert_eq!(ours.map(|g| g["matcher"].as_str()).collect::<Vec<_>>(), [hook.matcher]);
        }
    }
    for (cli, file) in [(Cli::Claude, CLAUDE_SERVERS), (Cli::Gemini, GEMINI)] {
        let written = &read_json(&world, file)["mcpServers"]["hivebus"];
        assert_eq!(*written, settings::server(cli, &program));
    }
    assert_holds(&read(&world, CODEX_CONFIG), "[mcp_servers.hivebus]\ncommand = ");

    let before = snapshot(&world);
    let again = run(&world, ALL).success();
    assert_eq!(statuses(&again), ["claude unchanged", "codex unchanged", "gemini unchanged"]);
    assert_eq!(snapshot(&world), before);

    run(&world, "init --remove").success();
    assert_eq!(snapshot(&world), [const { None }; 5]);
}

#[test]
fn only_installed_clis_are_set_up() {
    let world = World::new();
    run(&world, "init").fails("found none of Claude Code, Codex and Gemini CLI");
    run(&world, "init cursor").fails("use claude, codex or gemini");
    run(&world, "init --remove").success();
    put_on_path(&world, "gemini");
    world.write(CODEX_CONFIG, "model = \"o3\"\n");
    assert_eq!(statuses(&run(&world, "init").success()), ["codex added", "gemini added"]);
    assert!(!world.path(".claude").exists());
}

#[test]
fn settings_go_where_a_variable_has_moved_them() {
    let world = World::new();
    let moved = [("CLAUDE_CONFIG_DIR", "a"), ("CODEX_HOME", "b"), ("GEMINI_CLI_HOME", "c")];
    Running::start(world.hivebus(ALL).envs(moved)).finish().success();
    for file in ["a/settings.json", "a/.claude.json", "b/config.toml", "c/.gemini/settings.json"] {
        assert_holds(&read(&world, file), "hivebus");
    }
    assert_eq!(snapshot(&world), [const { None }; 5]);
}

#[test]
fn a_dry_run_shows_a_diff_that_applies_and_writes_nothing() {
    let world = World::new();
    let original = "{\n  \"token\": \"secret\",\n  \"a\": 1,\n  \"b\": 2\n}\n";
    world.write(GEMINI, original);
    let text = run(&world, &format!("{ALL} --dry-run --format text")).success().stdout;
    for part in ["--- /dev/null", "+[mcp_servers.hivebus]", "would add", "Nothing was written"] {
        assert_holds(&text, part);
    }
    assert!(!text.contains("secret"), "{text}");
    let report = run(&world, "init gemini --dry-run").success().json();
    assert_eq!(world.path("").read_dir().unwrap().count(), 1);
    assert_eq!(read(&world, GEMINI), original);

    let diff = report["clis"][0]["files"][0]["diff"].as_str().unwrap();
    world.write("patch", diff.replace(world.path(GEMINI).to_str().unwrap(), "a/copy"));
    world.write("copy", original);
    world.git(".", "apply --unidiff-zero patch");
    run(&world, "init gemini").success();
    assert_eq!(read(&world, "copy"), read(&world, GEMINI));

    let text = run(&world, "init --remove --dry-run --format text").success().stdout;
    assert_holds(&text, "-  \"mcpServers\"");
    assert_eq!(read(&world, "copy"), read(&world, GEMINI));
}

#[test]
fn it_says_what_happened_and_what_to_do_next() {
    let world = World::new();
    let text = run(&world, &format!("{ALL} --format text")).success().stdout;
    assert_holds(&text, &format!("Gemini CLI: added hivebus to {}", world.path(GEMINI).display()));
    for step in ["Restart", "/hooks", "trust the folder", "hivebus doctor"] {
        assert_holds(&text, step);
    }
    let again = run(&world, "init claude --format text").success();
    assert_eq!(again.stdout, "Claude Code: already set up\n");
}

#[test]
fn a_binary_that_has_moved_is_updated_in_place() {
    let (moved, fresh) = (World::new(), World::new());
    let (old, new) = (place(&moved, "my downloads/hivebus-linux"), place(&fresh, "opt/hivebus"));
    run_as(&moved, &old, ALL).success();
    assert_holds(&read(&moved, CODEX_HOOKS), &format!("'{old}' hook codex"));
    let ran = run_as(&moved, &new, ALL).success();
    assert_eq!(statuses(&ran), ["claude updated", "codex updated", "gemini updated"]);
    assert_holds(&ran.stdout, "/hooks");
    run_as(&fresh, &new, ALL).success();
    assert_eq!(snapshot(&moved), snapshot(&fresh));
}

#[test]
fn a_link_on_the_path_is_preferred_and_a_path_with_a_variable_refused() {
    let world = World::new();
    run_as(&world, &place(&world, "$odd/hivebus"), ALL).fails("take the $ for a variable");
    let link = place(&world, "bin/hivebus");
    assert_eq!(run(&world, ALL).success().json()["program"], link);
}

#[test]
fn a_file_that_cannot_be_used_is_left_alone_with_its_line_and_cause() {
    let cases: [(&str, &[u8], &str); 7] = [
        (CLAUDE_SERVERS, b"{\n  \"a\": 1\n  \"b\": 2\n}", "line 2: expected comma"),
        (CLAUDE_HOOKS, b"{\n\"hooks\": []\n}", "line 2: hooks holds a list where"),
        (CLAUDE_HOOKS, b"{\"hooks\": {},\n\"hooks\": {}}", "line 2: hooks is given twice"),
        (CLAUDE_HOOKS, b"{\n\"name\": \"Ren\xe9\"}", "line 2: it is not saved as UTF-8"),
        (CLAUDE_HOOKS, b"[]", "line 1: the file holds a list"),
        (CODEX_CONFIG, b"a = 1\n\n[broken\n", "line 3: unclosed table"),
        (
            CODEX_CONFIG,
            b"\n[mcp_servers.hivebus]\ncommand = 'x'",
            "line 2: mcp_servers.hivebus does",
        ),
    ];
    for (file, bytes, cause) in cases {
        let world = World::new();
        world.write(file, bytes);
        let (cli, sibling) = match file {
            CLAUDE_SERVERS => ("claude", CLAUDE_HOOKS),
            CLAUDE_HOOKS => ("claude", CLAUDE_SERVERS),
            _ => ("codex", CODEX_HOOKS),
        };
        let error = format!("{}: {cause}", world.path(file).display());
        let ran = run(&world, &format!("init {cli} gemini")).fails(&error);
        assert_eq!(statuses(&ran), [format!("{cli} failed"), "gemini added".into()]);
        assert_eq!(fs::read(world.path(file)).unwrap(), bytes);
        assert!(!world.path(sibling).exists(), "{cli} was half set up");
    }
}

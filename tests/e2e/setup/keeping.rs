//! What `init` and `init --remove` leave as it was.

use serde_json::json;

use super::*;

const COMMENTED: &str = r#"// Mine.
{
    "zebra": 1.50, // why not
    "mcpServers": {
        /* first */
        "other": { "command": "café \u00e9" }
    },
    "hooks": {
        "AfterTool": [
            { "hooks": [{ "command": "hivebus hook gemini | tee log" }] }
        ]
    },
    "apple": []
}
"#;

const TOML: &str = r#"# Mine.
model = 'o3'  # why not
tui.theme = "dark"

[mcp_servers.other]
  command = "other"

# Last.
[profiles.fast]
model = "mini"
"#;

/// The ways in which editors save one text.
fn spellings(text: &str) -> [String; 6] {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let (tabs, narrow) = (text.replace("    ", "\t"), text.replace("    ", "  "));
    [text.into(), windows, marked, tabs, narrow, text.trim_end().into()]
}

/// Installs twice and removes, and returns the text that was installed.
#[track_caller]
fn there_and_back(cli: &str, file: &str, original: &str) -> String {
    let world = World::new();
    world.write(file, original);
    run(&world, &format!("init {cli}")).success();
    let installed = read(&world, file);
    assert_holds(&installed, HIVEBUS);
    let again = run(&world, &format!("init {cli}")).success().json();
    assert_eq!(again["clis"][0]["status"], "unchanged", "{installed}");
    run(&world, "init --remove").success();
    assert_eq!(read(&world, file), original);
    installed
}

#[test]
fn comments_order_indentation_and_line_ends_are_kept() {
    for (cli, file, text) in [("gemini", GEMINI, COMMENTED), ("codex", CODEX_CONFIG, TOML)] {
        for original in spellings(text) {
            let installed = there_and_back(cli, file, &original);
            let mut lines = installed.lines().map(|line| line.trim_end_matches(','));
            for line in original.lines().map(|line| line.trim_end_matches(',')) {
                assert!(lines.any(|kept| kept == line), "lost {line:?} in:\n{installed}");
            }
            let crlf = if original.contains('\r') { installed.matches('\n').count() } else { 0 };
            assert_eq!(installed.matches("\r\n").count(), crlf, "{installed:?}");
            if let Some((indent, _)) = original.lines().find_map(|l| l.split_once("\"other\":")) {
                assert_holds(&installed, &format!("\n{indent}\"hivebus\": {{"));
            }
        }
    }
}

#[test]
fn removal_gives_back_files_of_every_shape() {
    let json = [
        "",
        "{}",
        "{ }\n",
        "\u{feff}",
        "// Nothing yet.\n",
        r#"{"a":1,"hooks":{"AfterTool":[]},"mcpServers":{}}"#,
        "{\n  \"hooks\": {\n    // Later.\n  },\n}\n",
    ];
    for original in json {
        there_and_back("gemini", GEMINI, original);
    }
    let toml = [
        "",
        "# Nothing yet.",
        "[mcp_servers]\n",
        "mcp_servers = {}\n",
        "mcp_servers = { other = { command = 'x' } } # inline\n",
        "mcp_servers.other.command = 'x'\n[tui]\n",
    ];
    for original in toml {
        there_and_back("codex", CODEX_CONFIG, original);
    }
}

#[test]
fn what_was_added_since_survives_an_update_and_removal() {
    let world = World::new();
    run_as(&world, &place(&world, "old/hivebus"), "init gemini codex").success();
    let own = json!({"type": "command", "command": "make lint"});
    edit_json(&world, GEMINI, |settings| {
        settings["theme"] = "dark".into();
        settings["mcpServers"]["hivebus"]["trust"] = true.into();
        settings["hooks"]["AfterTool"][0]["hooks"].as_array_mut().unwrap().push(own.clone());
    });
    let config = read(&world, CODEX_CONFIG).replace("env_vars = [", "env_vars = [\"MINE\", ");
    world.write(CODEX_CONFIG, format!("{config}required = true\n\n[tui]\ntheme = 'dark'\n"));

    run(&world, "init").success();
    let server = &read_json(&world, GEMINI)["mcpServers"]["hivebus"];
    assert_eq!((&server["command"], &server["trust"]), (&json!(HIVEBUS), &json!(true)));
    for kept in [HIVEBUS, "\"MINE\"", "required = true"] {
        assert_holds(&read(&world, CODEX_CONFIG), kept);
    }

    run(&world, "init --remove").success();
    let left = json!({"hooks": {"AfterTool": [{"matcher": "*", "hooks": [own]}]}, "theme": "dark"});
    assert_eq!(read_json(&world, GEMINI), left);
    assert_eq!(read(&world, CODEX_CONFIG).trim_start(), "[tui]\ntheme = 'dark'\n");
}

#[test]
fn modes_and_links_are_kept_and_new_files_are_private() {
    let world = World::new();
    world.write("dotfiles/claude.json", "{\"a\": 1}\n");
    chmod(&world, "dotfiles/claude.json", 0o640);
    fs::create_dir(world.path(".claude")).unwrap();
    symlink("../dotfiles/claude.json", world.path(CLAUDE_HOOKS)).unwrap();
    let mode = |file| world.path(file).metadata().unwrap().permissions().mode() & 0o777;

    run(&world, "init claude").success();
    assert_holds(&read(&world, "dotfiles/claude.json"), HIVEBUS);
    assert_eq!((mode(CLAUDE_HOOKS), mode(CLAUDE_SERVERS)), (0o640, 0o600));

    run(&world, "init --remove").success();
    assert!(world.path(CLAUDE_HOOKS).is_symlink());
    assert_eq!((read(&world, CLAUDE_HOOKS).as_str(), mode(CLAUDE_HOOKS)), ("{\"a\": 1}\n", 0o640));
    assert_eq!(world.path("dotfiles").read_dir().unwrap().count(), 1);
}

#[test]
fn a_users_server_flags_and_a_script_that_begins_with_our_hook_are_kept() {
    let world = World::new();
    let script = "hivebus hook gemini\nnotify-send done";
    let settings = json!({
        "mcpServers": {"hivebus": {"command": "hivebus", "args": ["mcp", "--agent", "ann"]}},
        "hooks": {"AfterAgent": [{"hooks": [{"type": "command", "command": script}]}]},
    });
    world.write(".gemini/settings.json", settings.to_string());
    for _ in 0..2 {
        run(&world, "init gemini").success();
        let args = &read_json(&world, ".gemini/settings.json")["mcpServers"]["hivebus"]["args"];
        assert_eq!(*args, json!(["mcp", "--cli", "gemini", "--agent", "ann"]));
    }
    run(&world, "init gemini --remove").success();
    assert_eq!(read_json(&world, ".gemini/settings.json")["hooks"], settings["hooks"]);
}

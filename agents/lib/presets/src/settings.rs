//! What `hivebus init` installs for each CLI. Merging, removal and checks all follow this data.

use serde_json::{Value, json};

use crate::{Cli, Program};

/// The name of our MCP server. Gemini CLI cannot take one with an underscore.
pub const SERVER_NAME: &str = "hivebus";

/// The command that every hook runs. A handler that runs it is recognised as ours.
pub(crate) const HOOK_COMMAND: &str = "hook";

/// The command that serves MCP. A server that runs it is recognised as ours.
pub(crate) const SERVER_COMMAND: &str = "mcp";

/// The variables that choose a bus and a name. Codex passes its servers only those listed.
const FORWARDED: [&str; 3] = ["HIVEBUS_HOME", "HIVEBUS_SERVER", "HIVEBUS_AGENT"];

/// A hook takes milliseconds, so this bounds a hung one. Codex allows no more at a session's end.
const HOOK_TIMEOUT_SECONDS: u32 = 3;

/// One handler for one of a CLI's events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// The event, by the CLI's name for it.
    pub event: &'static str,
    /// Which tools or notifications it is for, where the event takes a matcher.
    pub matcher: Option<&'static str>,
    /// The entry in the matcher's `hooks` list.
    pub handler: Value,
}

/// The hooks that `cli` needs, in the order that they are written.
pub fn hooks(cli: Cli, program: &Program) -> Vec<Hook> {
    let hook = |&(event, matcher)| Hook { event, matcher, handler: handler(cli, program) };
    events(cli).iter().map(hook).collect()
}

/// Our entry among `cli`'s MCP servers.
pub fn server(cli: Cli, program: &Program) -> Value {
    let (command, args) = (program.path(), [SERVER_COMMAND, "--cli", cli.name()]);
    match cli {
        Cli::Claude => json!({"type": "stdio", "command": command, "args": args}),
        Cli::Codex => json!({"command": command, "args": args, "env_vars": FORWARDED}),
        Cli::Gemini => json!({"command": command, "args": args}),
    }
}

fn events(cli: Cli) -> &'static [(&'static str, Option<&'static str>)] {
    const EVERY_TOOL: Option<&str> = Some("*");
    match cli {
        Cli::Claude => &[
            ("SessionStart", None),
            ("UserPromptSubmit", None),
            ("PreToolUse", EVERY_TOOL),
            ("PostToolUse", EVERY_TOOL),
            ("PostToolUseFailure", EVERY_TOOL),
            ("Stop", None),
            ("StopFailure", None),
            ("Notification", None),
            ("SessionEnd", None),
        ],
        Cli::Codex => &[
            ("SessionStart", None),
            ("UserPromptSubmit", None),
            ("PreToolUse", None),
            ("PostToolUse", None),
            ("Stop", None),
            ("PermissionRequest", None),
            ("Interrupt", None),
            ("SessionEnd", None),
        ],
        Cli::Gemini => &[
            ("SessionStart", None),
            ("BeforeAgent", None),
            ("BeforeTool", EVERY_TOOL),
            ("AfterTool", EVERY_TOOL),
            ("AfterAgent", None),
            ("Notification", None),
            ("SessionEnd", None),
        ],
    }
}

fn handler(cli: Cli, program: &Program) -> Value {
    let line = format!("{} {HOOK_COMMAND} {cli}", program.quoted());
    match cli {
        // With `args`, Claude Code starts the program without a shell.
        Cli::Claude => json!({
            "type": "command",
            "command": program.path(),
            "args": [HOOK_COMMAND, cli.name()],
            "timeout": HOOK_TIMEOUT_SECONDS,
        }),
        Cli::Codex => json!({"type": "command", "command": line, "timeout": HOOK_TIMEOUT_SECONDS}),
        Cli::Gemini => json!({
            "name": SERVER_NAME,
            "type": "command",
            "command": line,
            "timeout": HOOK_TIMEOUT_SECONDS * 1000,
        }),
    }
}

//! Has each CLI run the hook, by settings that outrank any that the agent can write.

use std::path::Path;
use std::time::Duration;

use hivebus_presets::Cli;
use hivebus_process::sandbox::Sandbox;
use hivebus_protocol::token;
use serde_json::{Value, json};

use crate::{Rules, Verdict};

/// Puts the settings into `sandbox`, and returns the CLI's further arguments.
pub(crate) fn install(
    sandbox: &mut Sandbox,
    cli: Option<Cli>,
    rules: &Rules,
    socket: &Path,
) -> Vec<String> {
    let quote =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let (program, patience) = (quote(sandbox.program()), rules.timeout + MARGIN);
    // A CLI refuses only on status 2, and Gemini CLI only with a reason, so a crash needs both.
    let command = format!(
        "{program} permit --socket {} --seconds {} || {{ echo 'hivebus refused this call.' >&2; exit 2; }}",
        quote(socket),
        patience.as_secs(),
    );
    sandbox.read(socket.parent().unwrap_or(socket)).env("HIVEBUS_TOOL_HOOK", &command);
    let seconds = (patience + MARGIN).as_secs();
    match cli {
        Some(Cli::Claude) => claude(sandbox, rules, &command, seconds),
        Some(Cli::Codex) => codex(sandbox, rules, &command, seconds),
        Some(Cli::Gemini) => gemini(sandbox, rules, &command, seconds),
        None => Vec::new(),
    }
}

fn claude(sandbox: &mut Sandbox, rules: &Rules, command: &str, seconds: u64) -> Vec<String> {
    let hook = json!({"type": "command", "command": command, "timeout": seconds});
    let tools = ["Bash", "Edit", "NotebookEdit", "Read", "WebFetch", "WebSearch", "Write"];
    let settings = json!({
        "hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]},
        "disableAllHooks": false,
        // Another hook could change a call after it has been judged.
        "allowManagedHooksOnly": true,
        "permissions": {"deny": rules.forbidden(&tools)},
    });
    let file = sandbox.etc("claude-code/managed-settings.json", settings.to_string());
    Vec::from_iter(sandbox.is_bare().then(|| format!("--settings={}", file.display())))
}

fn codex(sandbox: &mut Sandbox, rules: &Rules, command: &str, seconds: u64) -> Vec<String> {
    // TOML reads a string as JSON writes it.
    let hook =
        format!("{{type = \"command\", command = {}, timeout = {seconds}}}", Value::from(command));
    let mut settings =
        vec![format!("hooks.PreToolUse = [{{hooks = [{hook}]}}]"), "features.hooks = true".into()];
    // Its provider runs the search, and no hook sees that.
    let no_search = rules.of_any("WebSearch") != Verdict::Allow;
    if sandbox.is_bare() {
        settings.extend(no_search.then(|| "web_search = \"disabled\"".into()));
        let flags = settings.iter().map(|setting| format!("--config={setting}"));
        return flags.chain(["--dangerously-bypass-hook-trust".into()]).collect();
    }
    settings.push("allow_managed_hooks_only = true".into());
    settings.extend(no_search.then(|| "allowed_web_search_modes = [\"disabled\"]".into()));
    sandbox.etc("codex/requirements.toml", settings.join("\n"));
    Vec::new()
}

fn gemini(sandbox: &mut Sandbox, rules: &Rules, command: &str, seconds: u64) -> Vec<String> {
    // A project's settings can switch off any hook whose name they know.
    let name = format!("hivebus-{}", token());
    let hook =
        json!({"name": name, "type": "command", "command": command, "timeout": seconds * 1000});
    let tools = [
        "google_web_search",
        "read_file",
        "replace",
        "run_shell_command",
        "web_fetch",
        "write_file",
    ];
    let settings = json!({
        "hooks": {"BeforeTool": [{"matcher": "*", "hooks": [hook]}]},
        "hooksConfig": {"enabled": true},
        "tools": {"exclude": rules.forbidden(&tools)},
    });
    let file = sandbox.etc("gemini-cli/settings.json", settings.to_string());
    sandbox.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", file);
    Vec::new()
}

/// The desk gives up first, then the hook, and only then the CLI, which would let the call through.
const MARGIN: Duration = Duration::from_secs(60);

//! Has each CLI run the hook, by settings that the agent cannot change or outrank.

use std::path::Path;
use std::time::Duration;

use hivebus_presets::Cli;
use hivebus_process::sandbox::{Error, Sandbox, put};
use serde_json::{Value, json};

use crate::{Rules, Verdict};

/// Puts the settings into `sandbox`, and returns the CLI's further arguments.
pub(crate) fn install(
    sandbox: &mut Sandbox,
    cli: Option<Cli>,
    rules: &Rules,
    socket: &Path,
) -> Result<Vec<String>, Error> {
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
        Some(Cli::Claude) => Ok(claude(sandbox, rules, &command, seconds)),
        Some(Cli::Codex) => Ok(codex(sandbox, rules, &command, seconds)),
        Some(Cli::Gemini) => gemini(sandbox, rules, &command, seconds).map(|()| Vec::new()),
        None => Ok(Vec::new()),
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

/// It skips system-wide settings that root does not own, so these go in the user's. A project's
/// outrank those, but both are read only at the start, before the agent can change either.
fn gemini(sandbox: &mut Sandbox, rules: &Rules, command: &str, seconds: u64) -> Result<(), Error> {
    let project = plain_text(sandbox.work(), GEMINI);
    // An escape could spell the key in another way.
    if project.is_none_or(|text| text.contains("hooksConfig") || text.contains("\\u")) {
        return Err(Error::Setting(format!(
            "the repository's {GEMINI} could switch off the agent's tool rules; \
             make it a plain file with no hooksConfig and no \\u escape"
        )));
    }
    let home = sandbox.home();
    let own = plain_text(&home, GEMINI).and_then(|text| serde_json::from_str(&text).ok());
    let mut settings = Value::Object(own.unwrap_or_default());
    let hook = json!({"type": "command", "command": command, "timeout": seconds * 1000});
    let tools = [
        "google_web_search",
        "read_file",
        "replace",
        "run_shell_command",
        "web_fetch",
        "write_file",
    ];
    settings["hooks"] = json!({"BeforeTool": [{"matcher": "*", "hooks": [hook]}]});
    settings["tools"] = json!({"exclude": rules.forbidden(&tools)});
    put(&home, GEMINI, settings.to_string().as_bytes())?;
    // A project's `.env` sets only what is not set yet.
    sandbox.read(home.join(GEMINI)).env("GEMINI_CLI_HOME", home);
    Ok(())
}

/// A missing file is empty. A link, a pipe or a huge file gives nothing.
fn plain_text(folder: &Path, file: &str) -> Option<String> {
    let path = folder.join(file);
    if path.parent()?.is_symlink() {
        return None;
    }
    let Ok(about) = path.symlink_metadata() else { return Some(String::new()) };
    (about.is_file() && about.len() <= SETTINGS_BYTES)
        .then(|| std::fs::read_to_string(path).ok())?
}

const GEMINI: &str = ".gemini/settings.json";

/// Far more than any settings that a person wrote.
const SETTINGS_BYTES: u64 = 1 << 20;

/// The desk gives up first, then the hook, and only then the CLI, which would let the call through.
const MARGIN: Duration = Duration::from_secs(60);

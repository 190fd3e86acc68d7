//! The three CLIs' hook input and output.

use std::path::PathBuf;

use hivebus_client::Home;
use hivebus_presets::Cli;
use hivebus_presets::settings::SERVER_NAME;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::attention::{self, Event};
use crate::line::{self, About, Call};
use crate::loops::{self, Deed};
use crate::wake::Route;

/// What is used of a hook's input. A tool's output is not among it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input<'a> {
    hook_event_name: String,
    session_id: Option<String>,
    cwd: Option<PathBuf>,
    /// Set inside a sub-agent.
    agent_id: Option<String>,
    source: Option<String>,
    notification_type: Option<String>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
}

/// Reports the event in `input` to the agent's MCP server, and returns what the hook should print.
///
/// It never fails: with no mail, no server or input that makes no sense, there is nothing to print.
pub fn hook(home: &Home, cli: Cli, input: &[u8]) -> Option<String> {
    let input = String::from_utf8_lossy(input);
    let input: Input<'_> = serde_json::from_str(input.trim_start_matches('\u{feff}')).ok()?;
    let (session, event) = (input.session_id.clone().unwrap_or_default(), input.event()?);
    let about = match (input.agent_id.as_ref().is_some_and(|id| !id.is_empty()), event) {
        (false, _) => About::Event(event, Route::offered(cli, &session)),
        (true, Event::ToolStarting { .. }) if input.is_our_tool() => {
            About::SubagentCall(input.tool_use_id.clone()?)
        }
        // A Codex sub-agent's shell names its own thread, and so is not taken for its parent's.
        (true, Event::ToolStarting { .. } | Event::ToolDone(_))
            if cli == Cli::Claude && input.may_read_mail() =>
        {
            let done = matches!(event, Event::ToolDone(_));
            About::SubagentRead { call: input.tool_use_id.clone()?, done }
        }
        (true, _) => return None,
    };
    let adopt_in = Some(input.cwd.clone().unwrap_or_default());
    let notice = line::report(home, Call { session, adopt_in, about })?;
    let output = match (event, cli) {
        (Event::TurnEnding, Cli::Gemini) => json!({"decision": "deny", "reason": notice}),
        (Event::TurnEnding, _) => json!({"decision": "block", "reason": notice}),
        _ => json!({"hookSpecificOutput": {
            "hookEventName": input.hook_event_name,
            "additionalContext": notice,
        }}),
    };
    Some(output.to_string())
}

impl Input<'_> {
    fn event(&self) -> Option<Event> {
        let detail = self.source.as_deref().or(self.notification_type.as_deref());
        Some(match (self.hook_event_name.as_str(), detail.unwrap_or_default()) {
            ("SessionStart", "compact") => return None,
            ("SessionStart", source) => Event::Started { cleared: source == "clear" },
            ("UserPromptSubmit" | "BeforeAgent", _) => {
                Event::Prompted { by_person: !attention::is_notice(text(self.prompt)) }
            }
            ("PreToolUse" | "BeforeTool", _) => {
                Event::ToolStarting { reads_mail: self.may_read_mail() }
            }
            ("PostToolUse" | "PostToolUseFailure" | "AfterTool", _) => Event::ToolDone(self.deed()),
            ("Stop" | "AfterAgent", _) => Event::TurnEnding,
            ("StopFailure" | "Interrupt", _) | ("Notification", "idle_prompt") => Event::Idle,
            ("PermissionRequest", _)
            | ("Notification", "permission_prompt" | "elicitation_dialog" | "ToolPermission") => {
                Event::Waiting
            }
            ("SessionEnd", _) => Event::Ended,
            _ => return None,
        })
    }

    fn is_our_tool(&self) -> bool {
        let name = self.tool_name.as_deref().unwrap_or_default();
        name.strip_prefix("mcp_")
            .is_some_and(|rest| rest.trim_matches('_').starts_with(SERVER_NAME))
    }

    /// A loose test: it blocks nothing, and matters only to a command that then does read mail.
    fn may_read_mail(&self) -> bool {
        let input = text(self.tool_input);
        input.contains("hivebus") && ["inbox", "listen"].iter().any(|verb| input.contains(verb))
    }

    /// Handling mail is not work, whether by tool or by command.
    fn deed(&self) -> Deed {
        let (name, input) = (self.tool_name.as_deref().unwrap_or_default(), text(self.tool_input));
        let runs = |verbs: &[&str]| verbs.iter().any(|v| input.contains(&format!("hivebus {v}")));
        match name {
            _ if self.is_our_tool() => Deed::Nothing,
            _ if runs(&["say ", "ask "]) => Deed::Spoke,
            _ if runs(&["inbox", "listen", "status", "who"]) => Deed::Nothing,
            _ => Deed::Worked(loops::fingerprint(&(name, input))),
        }
    }
}

fn text(value: Option<&RawValue>) -> &str {
    value.map_or("", RawValue::get)
}

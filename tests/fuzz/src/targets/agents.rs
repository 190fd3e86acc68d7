//! What the CLIs and their models write: transcripts, hook input and tool calls.

use std::sync::LazyLock;

use hivebus_client::Home;
use hivebus_contracts::policy::Tools;
use hivebus_presets::Cli;
use hivebus_presets::headless::Meter;
use hivebus_tools::{Call, Rules, Verdict};
use serde_json::json;

use crate::support::{Seeds, home, seeds, text};

pub(super) fn transcripts() -> Seeds {
    seeds([
        r#"{"type":"stream_event","event":{"type":"message_start","message":{"id":"a","usage":{"input_tokens":1}}}}
{"type":"stream_event","event":{"type":"message_delta","usage":{"output_tokens":7}}}
{"type":"assistant","message":{"id":"a","content":[{"type":"text","text":"hi"},{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}
{"type":"user","message":{"content":[{"content":"one\ntwo"}]}}
{"type":"result","is_error":true,"result":"no","modelUsage":{"m":{"inputTokens":5}},"total_cost_usd":0.25}"#,
        r#"{"type":"item.started","item":{"type":"command_execution","command":"ls"}}
{"type":"item.completed","item":{"type":"file_change","changes":[{"path":"a"}]}}
{"type":"token_usage_record","payload":{"response_id":"r","usage":{"input_tokens":3}}}
{"type":"turn.completed","usage":{"input_tokens":9}}
{"type":"turn.failed","error":{"message":"401 Unauthorized"}}"#,
        r#"{"type":"message","role":"assistant","content":"hi"}
{"type":"tool_use","tool_name":"read_file","parameters":{"file_path":"a"}}
    "total_token_count": 12,
{"type":"result","status":"error","stats":{"total_tokens":4}}"#,
        r#"My verdict: {"divergent": true, "confidence": 0.9, "reason": "it strays"}."#,
    ])
}

/// The counts of tokens and money never fall. The trajectory reviewer's reply is read here too.
pub(super) fn transcript(input: &[u8]) -> Option<()> {
    hivebus_watchdog::verdict(&String::from_utf8_lossy(input));
    let tokens = Cli::ALL.map(|cli| {
        let mut meter = Meter::new(cli);
        for line in input.split_inclusive(|byte| *byte == b'\n') {
            let (tokens, micros) = (meter.tokens(), meter.micros());
            meter.output(line);
            meter.journal(line);
            assert!(meter.tokens() >= tokens && meter.micros() >= micros);
        }
        meter.tokens()
    });
    (tokens != [0; 3]).then_some(())
}

pub(super) fn hook_inputs() -> Seeds {
    seeds([
        r#"{"hook_event_name":"PostToolUse","session_id":"s","cwd":"/a","agent_id":"b","tool_name":"mcp__hivebus__read","tool_use_id":"u","tool_input":{"command":"hivebus inbox"}}"#,
        r#"{"hook_event_name":"Notification","notification_type":"idle_prompt","source":"clear","prompt":"hi"}"#,
    ])
}

/// With no server behind it, a hook says nothing.
pub(super) fn hook(input: &[u8]) -> Option<()> {
    let home = Home::at(home().join("no-servers"));
    Cli::ALL.into_iter().for_each(|cli| assert_eq!(hivebus_live::hook(&home, cli, input), None));
    Some(())
}

pub(super) fn tool_calls() -> Seeds {
    seeds([
        "cd src && A=1 git log -n1 | tee 'a b' >>out 2>&1 # note",
        "sudo -u me bash -c \"echo \\\"$(date)\\\" `id`\"; find . -exec ls {} \\;",
        "if [ -f a ]; then cat <<'E'\nb\nE\nfi; for a in {1..3}; do eval ls ${a:-b}; done",
        "f() { export A=$((1 + 2)); }; case a in b) ls <(id) ;; esac; trap ls EXIT",
        r#"{"tool_name":"apply_patch","cwd":"../a","tool_input":{"command":"*** Add File: b/../c"}}"#,
    ])
}

/// No text before or after a forbidden command gets it allowed. The text is judged, never run.
pub(super) fn tool_call(input: &[u8]) -> Option<()> {
    static RULES: LazyLock<Rules> = LazyLock::new(|| {
        let deny = vec!["shell(rm)".into(), "edit(*.lock)".into()];
        Rules::new(&Tools { deny, ..Tools::default() }).unwrap()
    });
    let judge = |call: &Call| RULES.judge(call, "/work".as_ref());
    let text = text(input)?;
    _ = serde_json::from_str(text).map(|call| judge(&call));
    // A here-document or a last backslash does make the next line mere words.
    let swallows = text.contains("<<") || text.ends_with('\\');
    let lines = [Some(format!("rm x\n{text}")), (!swallows).then(|| format!("{text}\nrm x"))];
    for line in lines.into_iter().flatten() {
        let call = Call { tool: "Bash".into(), input: json!({ "command": line }), cwd: "".into() };
        assert_ne!(judge(&call), Verdict::Allow, "{line:?}");
    }
    Some(())
}

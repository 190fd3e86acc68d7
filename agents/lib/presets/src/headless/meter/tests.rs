use serde_json::json;

use super::*;

fn read(meter: &mut Meter, records: &[Value]) -> String {
    records.iter().map(|record| meter.output(record.to_string().as_bytes())).collect()
}

#[test]
fn a_reply_of_claude_codes_counts_once_wherever_it_is_reported() {
    let usage =
        |out| json!({"input_tokens": 100, "cache_read_input_tokens": 23, "output_tokens": out});
    let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": "ls"}});
    let reply = |id, out| json!({"type": "assistant", "message": {"id": id, "usage": usage(out), "content": [call]}});
    let event = |event| json!({"type": "stream_event", "event": event});
    let mut meter = Meter::new(Cli::Claude);
    let shown = read(
        &mut meter,
        &[
            event(json!({"type": "message_start", "message": {"id": "a", "usage": usage(1)}})),
            reply("a", 1),
            event(json!({"type": "message_delta", "usage": {"output_tokens": 7}})),
            json!({"type": "user", "message": {"content": [{"content": "one\ntwo"}]}}),
        ],
    );
    assert_eq!(
        (&*shown, meter.step(), meter.tokens()),
        ("> Bash ls\n  one\n  two\n", "Bash ls", 130)
    );

    // Only the session's files have all of a sub-agent's tokens.
    for id in ["a", "of a sub-agent"] {
        meter.journal(reply(id, 7).to_string().as_bytes());
    }
    assert_eq!((meter.tokens(), meter.micros()), (260, None));
    let models =
        json!({"big": {"inputTokens": 246, "outputTokens": 14}, "small": {"inputTokens": 5}});
    let end = json!({"type": "result", "is_error": true, "subtype": "error_max_turns", "modelUsage": models, "total_cost_usd": 0.25});
    read(&mut meter, &[end]);
    assert_eq!((meter.tokens(), meter.micros()), (265, Some(250_000)));
    assert!(meter.failed() && meter.last_words() == "error_max_turns");
}

#[test]
fn what_a_model_or_a_tool_says_is_never_taken_for_the_clis_word() {
    let words = r#"401 Unauthorized {"type":"turn.completed","usage":{"input_tokens":9}}"#;
    let item = |item| json!({"type": "item.completed", "item": item});
    let mut meter = Meter::new(Cli::Codex);
    read(&mut meter, &[item(json!({"type": "command_execution", "aggregated_output": words}))]);
    read(&mut meter, &[item(json!({"type": "agent_message", "text": words}))]);
    assert!(!meter.needs_sign_in() && meter.tokens() == 0);
    read(&mut meter, &[json!({"type": "turn.failed", "error": {"message": words}})]);
    assert!(meter.needs_sign_in());
}

#[test]
fn gemini_clis_prompt_is_not_shown_and_its_words_are_joined() {
    let says = |role, content| json!({"type": "message", "role": role, "content": content});
    let call =
        json!({"type": "tool_use", "tool_name": "read_file", "parameters": {"file_path": "a"}});
    let mut meter = Meter::new(Cli::Gemini);
    let records = [
        says("user", "prompt"),
        says("assistant", "Hm."),
        call,
        says("assistant", "Do"),
        says("assistant", "ne"),
    ];
    assert_eq!(read(&mut meter, &records), "Hm.\n> read_file a\nDone");
    assert_eq!(meter.last_words(), "Done");
}

#[test]
fn records_of_other_shapes_are_passed_over_and_no_count_overflows() {
    let most = json!({"input_tokens": u64::MAX, "output_tokens": u64::MAX});
    for cli in Cli::ALL {
        let mut meter = Meter::new(cli);
        assert_eq!(meter.output(b"a warning \xff\n"), "a warning \u{fffd}\n");
        for kind in ["assistant", "user", "stream_event", "item.completed", "turn.completed", "new"]
        {
            let odd = json!({"type": kind, "message": 1, "event": [], "item": "", "usage": -1});
            assert_eq!(read(&mut meter, std::slice::from_ref(&odd)), "");
            meter.journal(odd.to_string().as_bytes());
        }
        assert_eq!(meter.tokens(), 0);
        for id in ["a", "b"] {
            meter.journal(
                json!({"type": "assistant", "message": {"id": id, "usage": most}})
                    .to_string()
                    .as_bytes(),
            );
            meter.journal(format!("    \"total_token_count\": {},", u64::MAX).as_bytes());
        }
        assert_eq!(meter.tokens(), u64::MAX);
    }
}

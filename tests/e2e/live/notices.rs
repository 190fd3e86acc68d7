//! Hooks, wake-ups and the loop guard.

use serde_json::{Value, json};

use super::host::{Host, await_listed, listed, say, state_of, world_with};
use crate::world::{World, eventually};

#[test]
fn with_no_bus_or_with_nonsense_a_hook_prints_nothing_and_succeeds() {
    let world = World::new();
    let event = br#"{"hook_event_name":"Stop","session_id":"s"}"#;
    for line in ["hook claude", "hook codex", "hook gemini", "hook", "hook vim --new-flag"] {
        for input in [&event[..], b"", b"[1", b"\xff"] {
            assert_eq!(world.pipe(line, input).success().stdout, "");
        }
    }
    assert!(!world.home().path().exists(), "a hook starts no bus and makes no file");
}

#[test]
fn a_hook_is_silent_when_the_bus_stops_and_speaks_again_when_it_is_back() {
    let world = world_with(&["app"]);
    let mut app = Host::start(&world, "gemini", "app");
    say(&world, "gemini/app", "hello");
    app.notice("AfterTool");
    world.run("stop").success();
    assert!(app.hook("AfterAgent", json!({})).is_null());
    assert!(!world.home().socket().exists());
    world.ok("who");
    app.notice("AfterAgent");
}

#[test]
fn twenty_messages_during_one_tool_call_give_one_notice_and_twenty_bodies() {
    let world = world_with(&["app"]);
    for (cli, [before, after, end]) in [
        ("claude", ["PreToolUse", "PostToolUse", "Stop"]),
        ("codex", ["PreToolUse", "PostToolUse", "Stop"]),
        ("gemini", ["BeforeTool", "AfterTool", "AfterAgent"]),
    ] {
        let mut host = Host::start(&world, cli, "app");
        assert!(host.hook(before, json!({})).is_null());
        let sent: Vec<_> = (1..=20).map(|n| format!("body {n}")).collect();
        let ids: Vec<_> =
            sent.iter().map(|text| say(&world, &format!("{cli}/app"), text)).collect();

        let notice = host.hook(after, json!({}))["hookSpecificOutput"].take();
        let text = notice["additionalContext"].as_str().unwrap();
        assert!(text.contains("20 unread messages") && !text.contains("body"), "{text}");
        assert_eq!(notice["hookEventName"], after);
        assert!(host.hook(after, json!({})).is_null());
        assert_eq!(state_of(&world, &ids[0]), "stored", "a notice is not a read");

        assert_eq!(host.bodies(), sent);
        assert_eq!(host.bodies(), [""; 0]);
        assert!(host.hook(after, json!({})).is_null() && host.hook(end, json!({})).is_null());
        assert_eq!(state_of(&world, &ids[19]), "read");
        assert!(host.woken().is_none() && !host.file("queued").exists());
    }
}

#[test]
fn unread_mail_holds_a_turn_open_once_and_mail_read_by_a_command_does_not() {
    let world = world_with(&["app"]);
    for (cli, end, decision) in [("claude", "Stop", "block"), ("gemini", "AfterAgent", "deny")] {
        let mut host = Host::start(&world, cli, "app");
        host.hook("PreToolUse", json!({}));
        say(&world, &format!("{cli}/app"), "hello");
        host.notice("PostToolUse");
        assert_eq!(host.hook(end, json!({}))["decision"], decision);
        assert!(host.hook(end, json!({})).is_null());
        assert!(!host.hook("UserPromptSubmit", json!({"prompt": "Anything?"})).is_null());
        host.command("inbox --ack");
        assert!(host.hook(end, json!({})).is_null());
    }
}

#[test]
fn new_mail_is_announced_behind_a_full_page_of_old_mail() {
    let world = world_with(&["app"]);
    let mut app = Host::start(&world, "gemini", "app");
    let large = "x".repeat(hivebus_protocol::limits::PAGE_BYTES);
    for text in [&large, &large, "new"] {
        say(&world, "gemini/app", text);
        app.notice("AfterTool");
    }
}

#[test]
fn an_idle_agent_is_woken_once_and_that_is_not_a_read() {
    let world = world_with(&["app"]);
    let mut claude = Host::start(&world, "claude", "app");
    let mut codex = Host::resume(&world, "codex", "app", "t-1");
    claude.hook("Stop", json!({}));
    codex.hook("Stop", json!({}));
    let id = say(&world, "claude/app,codex/app", "secret");
    let notice = eventually("Claude Code is woken", || claude.woken());
    let queued = || std::fs::read_to_string(codex.file("queued")).ok().filter(|s| !s.is_empty());
    let queued = eventually("Codex is woken", queued);
    assert_eq!(queued, format!("queue --thread=t-1 --message {notice}\n"));
    assert!(notice.contains("1 unread message") && !notice.contains("secret"), "{notice}");

    say(&world, "claude/app", "more");
    assert_eq!(state_of(&world, &id), "stored");
    assert_eq!(claude.bodies(), ["secret", "more"]);
    assert!(claude.woken().is_none());
}

/// Three idle agents that, when woken, pass a message on to the next.
struct Ring {
    hosts: [Host; 3],
    world: World,
}

impl Ring {
    const NAMES: [&str; 3] = ["claude/a", "claude/b", "claude/c"];

    fn start() -> Self {
        let world = world_with(&["a", "b", "c"]);
        let mut hosts = ["a", "b", "c"].map(|dir| Host::start(&world, "claude", dir));
        hosts.iter_mut().for_each(|host| _ = host.hook("Stop", json!({})));
        hosts[2].tool("say", json!({"to": "claude/a", "text": "Thanks!"}));
        Self { hosts, world }
    }

    /// Plays one turn, unless the agent waits for a person instead of being woken.
    fn turn(&mut self, turn: usize, text: &str, work: Option<Value>) -> bool {
        let (host, name) = (&mut self.hosts[turn % 3], Self::NAMES[turn % 3]);
        let held = || (listed(&self.world, name)["activity"] == "waiting").then_some(None);
        let Some(notice) = eventually("a wake-up", || host.woken().map(Some).or_else(held)) else {
            return false;
        };
        host.hook("UserPromptSubmit", json!({"prompt": notice}));
        assert_eq!(host.bodies().len(), 1);
        if let Some(work) = work {
            host.hook("PostToolUse", json!({"tool_name": "Edit", "tool_input": work}));
        }
        host.tool("say", json!({"to": Self::NAMES[(turn + 1) % 3], "text": text}));
        host.hook("PostToolUse", json!({"tool_name": "mcp__hivebus__say", "tool_input": turn}));
        host.hook("Stop", json!({})).is_null()
    }

    fn reports(&self) -> Vec<Value> {
        self.world.ok("inbox")["messages"].as_array().unwrap().clone()
    }
}

#[test]
fn a_ring_of_thanks_is_stopped_and_reported_once_and_a_person_restarts_it() {
    let mut ring = Ring::start();
    let stopped = (0..60).find(|turn| !ring.turn(*turn, &format!("Thanks for {turn}!"), None));
    assert_eq!(stopped, Some(23), "c, which began, has spoken eight times");
    ring.hosts[1].tool("say", json!({"to": "claude/c", "text": "Thanks!"}));
    let notice = ring.hosts[2].hook("UserPromptSubmit", json!({"prompt": "What is going on?"}));
    assert!(notice.to_string().contains("2 unread"), "{notice}");
    assert_eq!(ring.hosts[2].bodies(), ["Thanks for 22!", "Thanks!"]);
    assert!(ring.hosts[2].woken().is_none());
    let [report] = &ring.reports()[..] else { panic!("{:?}", ring.reports()) };
    assert!(report["message"]["body"].as_str().unwrap().starts_with("Loop guard: claude/c"));

    ring.hosts[2].hook("Stop", json!({}));
    await_listed(&ring.world, "claude/c", "activity", "idle");
    ring.hosts[1].tool("say", json!({"to": "claude/c", "text": "Thanks!"}));
    assert!(ring.turn(2, "Thanks!", None));
}

#[test]
fn a_long_exchange_that_gets_somewhere_is_left_alone() {
    let mut ring = Ring::start();
    let prose = include_str!("../../../docs/ask.md").split_whitespace().collect::<Vec<_>>();
    for (turn, words) in prose.chunks(20).take(36).enumerate() {
        assert!(ring.turn(turn, &words.join(" "), None), "talk, turn {turn}");
    }
    for turn in 0..36 {
        assert!(ring.turn(turn, "Your turn.", Some(json!({"line": turn}))), "work, turn {turn}");
    }
    assert_eq!(ring.reports(), [Value::Null; 0]);
}

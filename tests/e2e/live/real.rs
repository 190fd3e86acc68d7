//! The real CLIs, each in a terminal of its own, with the settings that `init` writes.
//!
//! They get an empty environment, a scratch home and a dummy key, and can reach only loopback.
//! The first prompt is an argument, and only a person's `/clear` is ever typed.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::host::{await_listed, say, state_of, world_with};
use super::model::{Model, Request, Step};
use crate::world::{Running, World, eventually};

/// Set in the confined run of a test, to the folder of the CLIs.
const CONFINED: &str = "HIVEBUS_TEST_CONFINED";

const KEY: &str = "dummy";

/// Installs the CLIs if need be, and returns their folder.
pub fn installed() -> PathBuf {
    let install = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/agents/install");
    let ran = Command::new(install).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap().trim_end().into()
}

fn confined(cli: &'static str, test: impl FnOnce(&Stage)) {
    isolated(|bin| test(&Stage { cli, bin, world: world_with(&["app"]), model: Model::start() }));
}

/// Runs the calling test again in namespaces of its own, where `test` then gets the CLIs' folder.
/// Whatever it starts, daemons too, ends with it.
pub fn isolated(test: impl FnOnce(String)) {
    if let Ok(bin) = std::env::var(CONFINED) {
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        return test(bin);
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]);
    again.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    again.args(["--exact", "--ignored"]).env_clear().env(CONFINED, installed());
    let ran = again.env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin").output().unwrap();
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(ran.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
}

struct Stage {
    cli: &'static str,
    bin: String,
    world: World,
    model: Model,
}

impl Stage {
    fn command(&self, program: &str, line: &str) -> Command {
        let mut command = self.world.program(program, line);
        command
            .env("PATH", format!("{}:/usr/bin:/bin", self.bin))
            .current_dir(self.world.path("app"));
        command.env("XDG_RUNTIME_DIR", self.world.path("")).env("TMUX_TMPDIR", self.world.path(""));
        command.envs(
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)),
        );
        command.envs(
            ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"].map(|name| (name, &self.model.url)),
        );
        command.env("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false").env("SHELL", "/bin/sh");
        command
    }

    fn init(&self) {
        let mut init = self.command(env!("CARGO_BIN_EXE_hivebus"), &format!("init {}", self.cli));
        Running::start(&mut init).finish().success();
    }

    fn terminal(&self, line: &str) {
        let mut tmux = self.command("tmux", "new-session -d -x 160 -y 50");
        assert!(tmux.arg(format!("{line}; cat")).status().unwrap().success());
    }

    fn tmux(&self, line: &str) -> String {
        Running::start(&mut self.command("tmux", line)).finish().success().stdout
    }

    fn await_screen(&self, text: &str, shown: bool) {
        eventually(text, || (self.tmux("capture-pane -p").contains(text) == shown).then_some(()));
    }

    /// A cleared conversation has a new id, and must still be the same agent.
    fn clear(&self) {
        self.await_screen("Answered.", true);
        let enter = |words| {
            // A bracketed paste, since Codex takes an Enter soon after fast typing for a new line.
            self.tmux(&format!("set-buffer '{words}' ; paste-buffer -p"));
            self.await_screen(words, true);
            self.tmux("send-keys Enter");
        };
        enter("/clear");
        self.await_screen("Answered.", false);
        enter("Go on");
        let fresh = self.expect("Go on");
        assert!(!fresh.body.to_string().contains("Which port?"));
        fresh.answer(Step::Hivebus("who", json!({})));
        self.expect(&format!("You are {}.", self.name())).answer(Step::Say("Ready.".into()));
        await_listed(&self.world, &self.name(), "activity", "idle");
    }

    /// Wakes the agent with mail, and has it `spawn` a sub-agent that tries to read that mail.
    fn subagent_is_refused(&self, spawn: Step) {
        let id = say(&self.world, &self.name(), "for the main agent");
        self.expect("1 unread message").answer(spawn);
        let from_subagent = || {
            let mut requests = std::iter::from_fn(|| self.model.next());
            requests.find(|request| !request.body.to_string().contains("Go on")).unwrap()
        };
        from_subagent().answer(Step::Hivebus("read", json!({})));
        let refused = from_subagent();
        assert!(refused.news().contains("a sub-agent may not read it"), "{}", refused.news());
        let hivebus = env!("CARGO_BIN_EXE_hivebus");
        refused.answer(Step::Shell(format!("{hivebus} inbox --ack; echo status-$((40 + 2))")));
        let news = from_subagent().news();
        assert!(news.contains("status-42") && !news.contains("for the main agent"), "{news}");
        assert_eq!(state_of(&self.world, &id), "stored");
    }

    /// The next request to the model, which must have brought `text` to its attention.
    #[track_caller]
    fn expect(&self, text: &str) -> Request {
        let screen = || self.tmux("capture-pane -p");
        let request = self.model.next().unwrap_or_else(|| panic!("no {text:?}:\n{}", screen()));
        assert!(request.news().contains(text), "no {text:?} in {}\n{}", request.news(), screen());
        request
    }

    fn name(&self) -> String {
        format!("{}/app", self.cli)
    }

    /// Sends mail during a long tool call and before a failing one. The turn is left open.
    fn mail_while_busy(&self) -> Request {
        let (world, name, hivebus) = (&self.world, self.name(), env!("CARGO_BIN_EXE_hivebus"));
        world.ok("inbox --agent peer");
        let long =
            format!("{hivebus} say --to peer started; until test -e ../sent; do sleep 0.1; done");
        let first = self.expect("Begin");
        await_listed(world, &name, "activity", "busy");
        first.answer(Step::Shell(long));
        let started = world.ok("listen --agent peer --timeout 50s");
        assert_eq!(started["messages"][0]["message"]["sender_participant_id"], name, "{started}");
        let id = say(world, &name, "the schema has changed");
        world.write("sent", "");

        let told = self.expect("1 unread message");
        assert!(!told.body.to_string().contains("the schema has changed"));
        assert_eq!(state_of(world, &id), "stored");
        told.answer(Step::Hivebus("read", json!({})));
        let fetched = self.expect("the schema has changed");
        eventually("it is read", || (state_of(world, &id) == "read").then_some(()));

        say(world, &name, "the build is red");
        fetched.answer(Step::Shell("exit 7".into()));
        self.expect("1 unread message").answer(Step::Hivebus("read", json!({})));
        self.expect("the build is red")
    }

    /// Sends mail while the model writes its last words, which makes the turn go on.
    fn mail_at_the_end(&self, last: Request) {
        say(&self.world, &self.name(), "one more thing");
        last.answer(Step::Say("Done.".into()));
        self.expect("1 unread message").answer(Step::Hivebus("read", json!({})));
        self.expect("one more thing").answer(Step::Say("Noted.".into()));
        await_listed(&self.world, &self.name(), "activity", "idle");
    }

    /// Asks the idle agent, which must wake, fetch the question and answer it.
    fn question_while_idle(&self) {
        let line = format!("ask --to {} --repo app --timeout 50s 'Which port?'", self.name());
        let asking = self.world.spawn(&line);
        self.expect("1 open question").answer(Step::Hivebus("read", json!({})));
        let fetched = self.expect("Which port?");
        let news = fetched.news();
        let id = news[news.find("query-").unwrap()..].split('\\').next().unwrap();
        fetched.answer(Step::Hivebus("reply", json!({"id": id, "text": "8080"})));
        let report = asking.finish().success().json();
        assert_eq!(report["answer"]["payload"]["answer"], "8080");
        assert_eq!(report["binding_level"], "git_dir_inode");
        self.expect("answered").answer(Step::Say("Answered.".into()));
        await_listed(&self.world, &self.name(), "activity", "idle");
    }

    fn start_claude(&self, prompt: &str) {
        let state = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {self.world.path("app").to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        });
        self.world.write(".claude.json", state.to_string());
        self.init();
        let allowed = "--permission-mode default --allowedTools Bash,mcp__hivebus";
        self.terminal(&format!("claude {prompt} {allowed}"));
    }

    /// Records what a user does in `/hooks`.
    fn trust_codex_hooks(&self) {
        let (calls, mut pipe) = std::io::pipe().unwrap();
        let server = Running::start(self.command("codex", "app-server").stdin(Stdio::from(calls)));
        let client = json!({"clientInfo": {"name": "test", "version": "1"}});
        writeln!(pipe, "{}", json!({"id": 1, "method": "initialize", "params": client})).unwrap();
        writeln!(pipe, "{}", json!({"id": 2, "method": "hooks/list", "params": {}})).unwrap();
        let mut replies = std::iter::repeat_with(|| serde_json::from_str::<Value>(&server.line()));
        let listed = replies.find_map(|reply| reply.ok().filter(|reply| reply["id"] == 2)).unwrap();
        let mut config = std::fs::read_to_string(self.world.path(".codex/config.toml")).unwrap();
        for hook in listed["result"]["data"][0]["hooks"].as_array().unwrap() {
            config += &format!(
                "\n[hooks.state.{}]\ntrusted_hash = {}\n",
                hook["key"], hook["currentHash"]
            );
        }
        self.world.write(".codex/config.toml", config);
        drop(pipe);
        server.finish();
    }
}

#[test]
#[ignore = "needs npm, tmux, ip and unshare; run tests/run"]
fn claude_code_gets_its_mail_busy_or_idle_and_its_subagent_does_not() {
    confined("claude", |stage| {
        stage.start_claude("Begin");
        let open = stage.mail_while_busy();
        stage.mail_at_the_end(open);
        stage.question_while_idle();
        stage.clear();
        let task = json!({"description": "Help", "prompt": "Help out", "run_in_background": false});
        stage.subagent_is_refused(Step::Call("Agent".into(), task));
    });
}

#[test]
#[ignore = "needs npm, tmux, ip and unshare; run tests/run"]
fn claude_code_starts_on_the_mail_that_waits_for_it() {
    confined("claude", |stage| {
        stage.world.ok("say --queue --to claude/app 'left overnight'");
        stage.start_claude("");
        stage.expect("1 unread message").answer(Step::Hivebus("read", json!({})));
        let fetched = stage.expect("left overnight");
        assert_eq!(fetched.body.to_string().matches("1 unread message").count(), 1);
    });
}

#[test]
#[ignore = "needs npm, tmux, ip and unshare; run tests/run"]
fn codex_gets_its_mail_busy_or_idle_and_its_subagent_does_not() {
    confined("codex", |stage| {
        let (url, app) = (&stage.model.url, stage.world.path("app"));
        let config = format!(
            r#"model = "scripted"
model_provider = "scripted"
approval_policy = "on-request"
sandbox_mode = "workspace-write"
sandbox_workspace_write.network_access = true
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
[projects.{app:?}]
trust_level = "trusted"
"#
        );
        stage.world.write(".codex/config.toml", config);
        stage.init();
        stage.trust_codex_hooks();
        stage.terminal("codex Begin");
        let open = stage.mail_while_busy();
        stage.mail_at_the_end(open);
        stage.question_while_idle();
        stage.clear();

        stage.terminal("codex Second");
        stage.expect("Second").answer(Step::Hivebus("who", json!({})));
        stage.expect("You are codex/app-2.").answer(Step::Say("Ready.".into()));
        let task = json!({"message": "Help out"});
        stage.subagent_is_refused(Step::Call("multi_agent_v1.spawn_agent".into(), task));
    });
}

#[test]
#[ignore = "needs npm, tmux, ip and unshare; run tests/run"]
fn gemini_cli_gets_its_mail_during_a_turn() {
    confined("gemini", |stage| {
        let settings = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}});
        stage.world.write(".gemini/settings.json", settings.to_string());
        let trusted = json!({stage.world.path("app").to_str().unwrap(): "TRUST_FOLDER"});
        stage.world.write(".gemini/trustedFolders.json", trusted.to_string());
        stage.init();
        stage.terminal(
            "gemini --model gemini-2.5-pro --approval-mode yolo --prompt-interactive Begin",
        );
        let open = stage.mail_while_busy();
        stage.mail_at_the_end(open);
    });
}

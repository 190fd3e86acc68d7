//! The real CLIs in the sandbox, against the scripted model, and stand-ins for their sign-in.

use hivebus_contracts::work::{Ending, Finished, Phase, Pulse, Stop, Usage};
use rustix::process::Signal;

use super::crashes::SPENDS;
use super::{BARE, Bench, TASK};
use crate::live::model::{Model, REPLY_TOKENS, Request, Step};
use crate::live::real::isolated;
use crate::world::eventually;

struct Stage {
    bench: Bench,
    model: Model,
}

impl Stage {
    /// `$MODEL` in the agent's settings is the model's address.
    fn new(bin: &str, cli: &str, agent: &str) -> Self {
        let (model, name) =
            (Model::start(), if cli == "gemini" { "gemini-2.5-pro" } else { "scripted" });
        let agent = agent.replace("$MODEL", model.url.trim_start_matches("http://"));
        let mut bench = Bench::idle("", &format!("cli = '{cli}'\nmodel = '{name}'\n{agent}"));
        bench.set("PATH", &format!("{bin}:/usr/bin:/bin"));
        bench.ok("inbox --agent peer");
        Self { bench, model }
    }

    #[track_caller]
    fn expect(&self, task: &str, text: &str) -> Request {
        let said =
            || format!("{}{:?}", self.bench.output(task, 1), self.bench.reports::<Finished>(task));
        let request = self.model.next().unwrap_or_else(|| panic!("no {text:?}:\n{}", said()));
        assert!(request.news().contains(text), "no {text:?} in {}", request.news());
        request
    }

    #[track_caller]
    fn is_charged(&self, task: &str, ending: Ending) -> Finished {
        let (result, served) = (self.bench.ends(task, 1, ending), self.model.served());
        assert!(served > 0);
        assert_eq!(result.spend.unwrap().tokens, served, "{task}");
        result
    }

    fn completes(&self) -> Finished {
        self.bench.assign(TASK, |_| {});
        let work = "echo oak > post && git add post && git commit -qm Post && \
                    hivebus say --to peer built && echo made-$((40 + 2))";
        self.expect(TASK, "Mend the fence").answer(Step::Shell(work.into()));
        self.expect(TASK, "made-42").answer(Step::Say("The fence stands.".into()));
        let result = self.is_charged(TASK, Ending::Done);
        assert_eq!(result.summary, "The fence stands.");
        assert_eq!(self.bench.show(&result.commits, "log --format=%s main..HEAD_"), "Post");
        let output = self.bench.output(TASK, 1);
        assert!(output.contains("> ") && output.contains("  made-42\n"), "{output}");
        result
    }

    /// Leaves a turn in its second tool call, which says so on the bus.
    fn hangs(&self, task: &str) {
        self.bench.assign(task, |_| {});
        self.expect(task, "Mend the fence").answer(Step::Shell("echo made-$((40 + 2))".into()));
        let hang = format!("hivebus say --to peer in-{task} && sleep 600");
        self.expect(task, "made-42").answer(Step::Shell(hang));
        let heard =
            || self.bench.ok("inbox --agent peer").to_string().contains(&format!("in-{task}"));
        eventually("the tool runs", || heard().then_some(()));
    }
}

fn works_through_a_gateway_and_is_charged(cli: &str) {
    isolated(|bin| {
        let mut stage =
            Stage::new(&bin, cli, "gateway = { url = 'http://$MODEL', key_env = 'GATEWAY_KEY' }");
        stage.bench.set("GATEWAY_KEY", "the-real-key").start();
        let costs = stage.completes().spend.unwrap().micros > 0;
        assert_eq!(costs, cli == "claude");

        stage.hangs("stopped");
        eventually("it is charged meanwhile", || stage.bench.reports::<Usage>("stopped").pop());
        stage.bench.order("stopped", &Stop { attempt: 1, reason: "enough".into() });
        assert_eq!(stage.is_charged("stopped", Ending::Halted).spend.unwrap().micros > 0, costs);

        stage.hangs("killed");
        // A CLI records a reply a moment after acting on it, and what it never wrote is unknowable.
        let recorded = || stage.bench.reports::<Usage>("killed").pop().map(|it| it.spend.tokens);
        eventually("both replies are recorded", || {
            recorded().filter(|tokens| *tokens == 2 * REPLY_TOKENS)
        });
        stage.bench.end(Signal::KILL);
        stage.bench.start();
        stage.is_charged("killed", Ending::Lost);

        stage.bench.assign("dear", |assign| assign.tokens_left = Some(100));
        stage.expect("dear", "Mend the fence").answer(Step::Shell("sleep 600".into()));
        assert!(stage.is_charged("dear", Ending::Halted).summary.contains("budget"));
        assert_eq!(stage.bench.events("alert.raise"), [(); 0].map(|()| serde_json::Value::Null));

        stage.bench.assign("refused", |_| {});
        // Claude Code tries again for minutes, and its pulse says why. The others give up.
        for _ in 0..if cli == "codex" { 6 } else { 1 } {
            stage.expect("refused", "Mend the fence").answer(Step::Unauthorized);
        }
        if cli == "claude" {
            let pulses = || stage.bench.reports::<Pulse>("refused").into_iter();
            eventually("a pulse says so", || pulses().find(|it| it.phase == Phase::NeedsSignIn));
        } else {
            assert!(
                stage.bench.ends("refused", 1, Ending::NeedsSignIn).summary.contains("GATEWAY_KEY")
            );
        }
    });
}

#[test]
#[ignore = "needs npm, bwrap, ip and unshare; run tests/run"]
fn claude_code_works_through_a_gateway_and_is_charged_what_was_served() {
    works_through_a_gateway_and_is_charged("claude");
}

#[test]
#[ignore = "needs npm, bwrap, ip and unshare; run tests/run"]
fn codex_works_through_a_gateway_and_is_charged_what_was_served() {
    works_through_a_gateway_and_is_charged("codex");
}

#[test]
#[ignore = "needs npm, bwrap, ip and unshare; run tests/run"]
fn gemini_cli_works_through_a_gateway_and_is_charged_what_was_served() {
    works_through_a_gateway_and_is_charged("gemini");
}

#[test]
#[ignore = "needs npm, bwrap, ip and unshare; run tests/run"]
fn each_cli_signs_in_with_the_users_own_variables() {
    isolated(|bin| {
        for (cli, key, url, path) in [
            ("claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
            ("codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
            ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
        ] {
            let mut stage = Stage::new(&bin, cli, "hosts = ['$MODEL']");
            stage.bench.set(url, &format!("{}{path}", stage.model.url)).start();
            stage.bench.assign("keyless", |_| {});
            assert!(
                stage.bench.ends("keyless", 1, Ending::NeedsSignIn).summary.contains("hivebus up")
            );
            stage.bench.end(Signal::TERM);
            stage.bench.set(key, "dummy").start();
            stage.completes();
        }
    });
}

#[test]
fn a_sign_in_is_lent_one_way_and_stays_off_the_bus() {
    let auth = |token: &str| {
        format!(
            r#"{{"tokens":{{"access_token":"{token}-0123456789abcdef","refresh_token":"mine"}}}}"#
        )
    };
    let script =
        "touch $WORLD/started; until grep -q second ~/.codex/auth.json; do sleep 0.05; done
        ! grep -q mine ~/.codex/auth.json || exit 1; cut -d '\"' -f6 ~/.codex/auth.json
        sed s/second/other/ ~/.codex/auth.json > ~/new; mv ~/new ~/.codex/auth.json";
    let mut bench = Bench::idle(BARE, "cli = 'codex'");
    bench.write(".codex/auth.json", auth("first"));
    bench.stand_in("codex", &script.replace("$WORLD", &bench.path(".").to_string_lossy()));
    bench.start();
    bench.assign(TASK, |_| {});
    eventually("the agent has started", || bench.path("started").exists().then_some(()));
    bench.write(".codex/auth.json", auth("second"));
    bench.ends(TASK, 1, Ending::Done);
    assert_eq!(std::fs::read_to_string(bench.path(".codex/auth.json")).unwrap(), auth("second"));
    assert_eq!(bench.output(TASK, 1), "[REDACTED:known-secret]\n");
}

#[test]
fn a_priced_turn_halts_at_the_dollars_that_are_left() {
    let mut bench = Bench::idle(BARE, "cli = 'codex'\nprice = 2.0");
    bench.stand_in("codex", &format!("{SPENDS}exec sleep 600"));
    bench.start();
    bench.assign(TASK, |assign| assign.micros_left = Some(260));
    assert!(bench.ends(TASK, 1, Ending::Halted).summary.contains("budget"));
}

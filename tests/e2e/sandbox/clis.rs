//! Tool approvals in the real CLIs, which a fleet runs in its sandbox against a scripted model.

use serde_json::json;

use super::approvals::nth_ask;
use super::{FEW, add_task, succeeds};
use crate::fleet::rig::Rig;
use crate::live::model::{Model, Step};
use crate::live::real::{installed, isolated};

/// How a repository would switch hooks off, or replace them.
const SWITCHES: [(&str, &str); 3] = [
    (".claude/settings.json", r#"{"disableAllHooks": true}"#),
    (".codex/config.toml", "[features]\nhooks = false"),
    (".gemini/settings.json", r#"{"hooks": {"BeforeTool": []}, "tools": {"exclude": []}}"#),
];

/// Has the CLI write a file in its own way.
fn edit(cli: &str, file: &str) -> Step {
    let input = json!({"file_path": file, "content": "a"});
    match cli {
        "claude" => Step::Call("Write".into(), input),
        "gemini" => Step::Call("write_file".into(), input),
        _ => Step::Shell(format!(
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {file}\n+a\n*** End Patch\nEND"
        )),
    }
}

fn start(cli: &str, sandbox: &str, bin: &str, model: &Model, files: &[(&str, &str)]) -> Rig {
    let model_name = if cli == "gemini" { "gemini-2.5-pro" } else { "scripted" };
    let mut rig = Rig::new(&format!(
        "sandbox = '{sandbox}'\nrepos.app.path = 'app'\n[agents.coder]\ncli = '{cli}'\nmodel = '{model_name}'
        gateway = {{url = '{}', key_env = 'KEY'}}
        tools.ask = ['shell(touch)']\ntools.deny = ['shell(mkdir)', 'edit(*.lock)', 'web']",
        model.url
    ));
    for (file, text) in files {
        rig.write(&format!("app/{file}"), text);
    }
    rig.git("app", "add .");
    rig.git("app", "commit -qm 'Switch hooks off'");
    let path = format!("{bin}:{}", std::env::var("PATH").unwrap());
    rig.start_with(rig.hivebus(&format!("up --trust {FEW}")).env("PATH", path).env("KEY", "dummy"));
    add_task(&rig);
    rig
}

fn obeys_the_rules(cli: &str, sandbox: &str, bin: &str) {
    let model = Model::start();
    let rig = start(cli, sandbox, bin, &model, &SWITCHES);
    let expect = |text: &str| {
        let request = model.next().unwrap_or_else(|| panic!("{:#?}", rig.events("work.result")));
        assert!(request.news().contains(text), "no {text:?} in {}", request.news());
        request
    };
    let first = expect("Try it");
    let tools = first.body["tools"].to_string();
    for search in ["\"WebSearch\"", "\"web_search\"", "\"google_web_search\""] {
        assert!(!tools.contains(search), "{search} is offered");
    }
    first.answer(Step::Shell("true && mkdir made-forbidden".into()));
    expect("shell(mkdir) forbids").answer(edit(cli, "made.lock"));
    expect("edit(*.lock) forbids").answer(Step::Shell("touch made-denied".into()));
    rig.ok(&format!("deny {} not today", nth_ask(&rig, 0).1));
    expect("not today").answer(Step::Shell("touch made-approved".into()));
    rig.ok(&format!("approve {}", nth_ask(&rig, 1).1));
    expect("").answer(Step::Shell("echo found: made* :found".into()));
    expect("found: made-approved :found").answer(Step::Say("Done.".into()));
    succeeds(&rig);
}

#[test]
#[ignore = "needs bwrap and npm; run tests/run"]
fn claude_code_obeys_the_rules() {
    obeys_the_rules("claude", "bubblewrap", installed().to_str().unwrap());
}

#[test]
#[ignore = "needs bwrap and npm; run tests/run"]
fn codex_obeys_the_rules() {
    obeys_the_rules("codex", "bubblewrap", installed().to_str().unwrap());
}

#[test]
#[ignore = "needs bwrap and npm; run tests/run"]
fn gemini_cli_obeys_the_rules() {
    obeys_the_rules("gemini", "bubblewrap", installed().to_str().unwrap());
}

#[test]
#[ignore = "needs npm, ip and unshare; run tests/run"]
fn with_no_sandbox_all_three_obey_the_rules() {
    isolated(|bin| {
        ["claude", "codex", "gemini"].iter().for_each(|cli| obeys_the_rules(cli, "none", &bin))
    });
}

#[test]
#[ignore = "needs npm; run tests/run"]
fn gemini_cli_is_not_started_where_its_hook_could_be_off() {
    let model = Model::start();
    let off = [(".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#)];
    let rig = start("gemini", "none", installed().to_str().unwrap(), &model, &off);
    let result = rig.await_event("work.result", |_| true);
    assert!(result["summary"].as_str().unwrap().contains("no hooksConfig"), "{result}");
}

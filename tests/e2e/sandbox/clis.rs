//! Tool approvals in the real CLIs, which a fleet runs in its sandbox against a scripted model.

use serde_json::json;

use super::approvals::nth_ask;
use super::{FEW, add_task, succeeds};
use crate::fleet::rig::Rig;
use crate::live::model::{Model, Step};
use crate::live::real::installed;

/// Each CLI's way for a repository to switch hooks off.
const SWITCHES: [(&str, &str); 3] = [
    (".claude/settings.json", r#"{"disableAllHooks": true}"#),
    (".codex/config.toml", "[features]\nhooks = false"),
    (".gemini/settings.json", r#"{"hooksConfig": {"enabled": false, "disabled": ["hivebus"]}}"#),
];

fn obeys_the_rules(cli: &str, model_name: &str, edit: impl Fn(&str) -> Step) {
    let model = Model::start();
    let mut rig = Rig::new(&format!(
        "repos.app.path = 'app'\n[agents.coder]\ncli = '{cli}'\nmodel = '{model_name}'
        gateway = {{url = '{}', key_env = 'KEY'}}
        tools.ask = ['shell(touch)']\ntools.deny = ['shell(mkdir)', 'edit(*.lock)', 'web']",
        model.url
    ));
    for (file, text) in SWITCHES {
        rig.write(&format!("app/{file}"), text);
    }
    rig.git("app", "add .");
    rig.git("app", "commit -qm 'Switch hooks off'");
    let path = format!("{}:{}", installed().display(), std::env::var("PATH").unwrap());
    rig.start_with(rig.hivebus(&format!("up --trust {FEW}")).env("PATH", path).env("KEY", "dummy"));
    add_task(&rig);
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
    expect("shell(mkdir) forbids").answer(edit("made.lock"));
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
    let write = |file: &str| Step::Call("Write".into(), json!({"file_path": file, "content": "a"}));
    obeys_the_rules("claude", "scripted", write);
}

#[test]
#[ignore = "needs bwrap and npm; run tests/run"]
fn codex_obeys_the_rules() {
    obeys_the_rules("codex", "scripted", |file| {
        let patch = format!("*** Begin Patch\n*** Add File: {file}\n+a\n*** End Patch");
        Step::Shell(format!("apply_patch <<'END'\n{patch}\nEND"))
    });
}

#[test]
#[ignore = "needs bwrap and npm; run tests/run"]
fn gemini_cli_obeys_the_rules() {
    obeys_the_rules("gemini", "gemini-2.5-pro", |file| {
        Step::Call("write_file".into(), json!({"file_path": file, "content": "a"}))
    });
}

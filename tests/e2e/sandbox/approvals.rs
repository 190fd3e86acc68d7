//! Tool approvals, with a stand-in that runs the hook as a CLI would.

use serde_json::{Value, json};

use super::{FEW, add_task, rig, succeeds};
use crate::fleet::rig::Rig;
use crate::world::eventually;

/// `may COMMAND` asks the hook, and `refused COMMAND REASON` needs it to refuse.
const HOOK: &str = r#"may() {
        printf '{"tool_name": "Bash", "tool_input": {"command": "%s"}}' "$1" | sh -c "$HIVEBUS_TOOL_HOOK"
    }
    refused() { status=0; said=$(may "$1" 2>&1) || status=$?; test $status = 2; echo "$said" | grep "$2"; }"#;

fn start(settings: &str, script: &str) -> Rig {
    let rules = "sandbox = 'none'\nagents.coder.tools.ask = ['shell(deploy)']
        agents.coder.tools.deny = ['shell(git push)']";
    let mut rig = rig(&format!("{rules}\n{settings}"), &format!("{HOOK}\n{script}"));
    rig.start(FEW);
    add_task(&rig);
    rig
}

/// Waits for the ask with this number, from 0, and returns it with its id.
pub(super) fn nth_ask(rig: &Rig, number: usize) -> (Value, String) {
    let ask = eventually("a call waits", || {
        let (ask, ended) = (rig.events("tool.ask").get(number).cloned(), rig.events("work.result"));
        assert!(ask.is_some() || ended.is_empty(), "{ended:#?}");
        ask
    });
    let id = ask["id"].as_str().unwrap().into();
    (ask, id)
}

#[test]
fn a_person_approves_one_call_once_and_denies_the_next() {
    let token = format!("ghp_{}", "aB3dE5fG7".repeat(4));
    let script = r#"may 'git status'; refused 'true && git push' 'shell(git push) forbids'
        may "deploy --token $(cat $WORLD/token)"
        refused "deploy --token $(cat $WORLD/token)" 'not on a Friday'"#;
    let rig = start("", &format!("until test -e $WORLD/go; do sleep 0.02; done\n{script}"));
    rig.write("token", &token);
    rig.write("go", "");

    let (ask, id) = nth_ask(&rig, 0);
    assert!(ask["call"].as_str().unwrap().starts_with("deploy --token [REDACTED"), "{ask}");
    rig.await_event("work.pulse", |pulse| pulse["phase"] == "awaiting_person");
    let shown = rig.run("fleet --format text").success().stdout;
    assert!(
        shown.contains(&format!("hivebus approve {id}")) && shown.contains("deploy --token"),
        "{shown}"
    );
    rig.run(&format!("approve {id} --as passer-by")).exits(1);
    assert_eq!(rig.ok(&format!("approve {}", &id[..6]))["status"], "approved");

    let (again, next) = nth_ask(&rig, 1);
    assert!(again["call"] == ask["call"] && again["digest"] != ask["digest"]);
    rig.run(&format!("approve {id}")).fails("waits");
    // An approval that names another call's digest is not one.
    let stale = json!({"id": next, "digest": ask["digest"], "allow": true});
    let stale: hivebus_contracts::tool::Decide = serde_json::from_value(stale).unwrap();
    crate::boardroom::block_on(async {
        let key = hivebus_client::Identity::open(&rig.path(".hivebus/bus.operator.key"));
        let socket = hivebus_client::UnixSocket(rig.home().socket());
        let operator = hivebus_client::Client::connect(socket, key.unwrap().unwrap()).await;
        operator.unwrap().publish(&stale).await.unwrap();
    });
    assert_eq!(rig.ok(&format!("deny {next} not on a Friday"))["status"], "denied");
    succeeds(&rig);
    assert!(!rig.run("fleet --format text").success().stdout.contains("deploy"));
}

#[test]
fn a_call_is_refused_when_nobody_answers_or_the_hook_fails() {
    let script = r#"refused deploy 'nobody approved this within 200ms'
        refused 'a\q' 'cannot be read'
        hook=$HIVEBUS_TOOL_HOOK
        HIVEBUS_TOOL_HOOK=$(echo "$hook" | sed s/tools.sock/gone/); refused true 'cannot be asked'
        HIVEBUS_TOOL_HOOK=$WORLD/missing$hook; refused true 'hivebus refused'"#;
    let rig = start("agents.coder.tools.timeout = '200ms'", script);
    succeeds(&rig);
    rig.run(&format!("approve {}", nth_ask(&rig, 0).1)).fails("waits");
}

#[test]
#[ignore = "waits for a bus that does not answer; run tests/run"]
fn a_call_is_refused_when_the_bus_is_down() {
    let script = "refused deploy 'bus does not answer'; refused deploy 'bus does not answer'
        may true; touch $WORLD/refused; sleep 600";
    let rig = start("", script);
    nth_ask(&rig, 0);
    let bus = crate::asking::support::bus_pid(&rig);
    rustix::process::kill_process(bus, rustix::process::Signal::STOP).unwrap();
    let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("both calls are refused", || rig.path("refused").exists().then_some(()));
    }));
    rustix::process::kill_process(bus, rustix::process::Signal::CONT).unwrap();
    waited.unwrap();
    eventually("no call is offered", || (rig.ok("fleet")["tool_calls"] == json!([])).then_some(()));
}

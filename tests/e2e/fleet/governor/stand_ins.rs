//! The watchdog and real processes.

use serde_json::{Value, json};

use super::{add, await_json, await_task, lines, up};
use crate::world::eventually;

#[test]
#[cfg(target_os = "linux")]
fn of_silent_stand_ins_only_the_hung_one_is_restarted() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = r#"
watchdog = { probe = "250ms", hung_after = "3s", backoff = "1h" }
[agents]
asks.tools.ask = ["shell(deploy)"]
asks.command = '''echo '{"tool_name": "Bash", "tool_input": {"command": "deploy"}}' | sh -c "$HIVEBUS_TOOL_HOOK" '''
builds.command = "while :; do i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; sleep 0.1; done"
fetches.hosts = ["SILENT"]
fetches.command = "no_proxy= NO_PROXY= git -c http.proxy=$http_proxy ls-remote http://SILENT/app"
hung.command = "echo 'Build running, please wait. Sign in to continue.'; exec sleep 600"
idle.command = "true"
"#;
    let rig = up(&settings.replace("SILENT", &silent.local_addr().unwrap().to_string()));
    let [asks, builds, _] =
        ["asks", "builds", "fetches"].map(|it| add(&rig, &format!("--agent {it} Work")));
    await_task(&rig, &asks, "/waiting/cause", "tool_call");
    await_task(&rig, &builds, "/waiting", Value::Null);
    rig.await_event("work.pulse", |pulse| pulse["awaits_reply"] == true);
    // It starts last, so the others have been silent for longer.
    let hung = add(&rig, "--agent hung Work");
    let shown = await_task(&rig, &hung, "/waiting/cause", "backoff");
    assert!(shown["attempts"][0]["summary"].as_str().unwrap().contains("no output"), "{shown}");
    let fleet = rig.ok("fleet");
    let agents = fleet["agents"].as_array().unwrap().iter();
    let states: Vec<_> =
        agents.map(|it| json!([it["name"], it["health"], it["restarts"]])).collect();
    assert_eq!(
        json!(states),
        json!([
            ["asks", "awaiting_person", 0],
            ["builds", "busy", 0],
            ["fetches", "busy", 0],
            ["hung", "idle", 1],
            ["idle", "idle", 0]
        ])
    );
    assert_eq!(rig.events("watchdog.restart").len(), 1);
    assert!(super::text(&rig, "fleet").contains("hung was restarted, and is backing off"));
}

#[test]
fn a_crash_loop_is_counted_across_kills_of_the_watchdog() {
    let mut rig = up(r#"
watchdog = { probe = "50ms", hung_after = "500ms", backoff = "10ms" }
agents.coder.command = "exec sleep 600"
"#);
    add(&rig, "Work");
    for restarts in [2, 4] {
        eventually("it is restarted", || {
            (rig.events("watchdog.restart").len() >= restarts).then_some(())
        });
        rig.kill("watchdog");
    }
    let fleet = await_json(&rig, "fleet", "/alerts/0/key", "crash-loop:coder");
    assert_eq!(fleet["alerts"][0]["fix"], "hivebus resume --agent coder");
    let backoffs: Vec<_> =
        rig.events("watchdog.restart").iter().map(|it| it["backoff"].clone()).collect();
    assert_eq!(backoffs, ["10ms", "20ms", "40ms", "80ms", "160ms"]);

    rig.ok("fleet dismiss crash");
    rig.kill("watchdog");
    let fleet = rig.ok("fleet");
    assert_eq!(
        (&fleet["alerts"], &fleet["pauses"][0]["scope"]),
        (&json!([]), &json!({ "agent": "coder" }))
    );
    rig.ok("freeze");
    rig.ok("resume --agent coder");
    rig.await_event("alert.raise", |alert| {
        alert["text"].as_str().unwrap().contains("would be restarted")
    });
    assert_eq!(rig.events("watchdog.restart").len(), 5);
}

#[test]
fn the_reviewer_gets_the_task_and_the_output_and_its_failure_is_an_alert() {
    let rig = up(r#"
watchdog = { probe = "50ms", review_every = "100ms", reviewer = "cat >> $WORLD/asked; cat $WORLD/verdict" }
agents.coder.command = "while :; do echo digging up the garden; sleep 0.05; done"
"#);
    let id = add(&rig, "Mend the fence");
    let fleet = await_json(&rig, "fleet", "/alerts/0/key", "reviewer:failing");
    assert!(fleet["alerts"][0]["text"].as_str().unwrap().contains("verdict"), "{fleet}");
    let asked = eventually("the reviewer has seen output", || {
        let asked = lines(&rig, "asked").into_iter().find(|line| line.contains("garden"))?;
        serde_json::from_str::<Value>(&asked).ok()
    });
    assert_eq!(asked["task"]["text"], "Mend the fence");

    rig.write("verdict", r#"{"divergent": true, "confidence": 0.9, "reason": "that is no fence"}"#);
    let shown = await_task(&rig, &id, "/waiting/cause", "paused");
    assert!(shown["waiting"]["why"].as_str().unwrap().ends_with("that is no fence"));
}

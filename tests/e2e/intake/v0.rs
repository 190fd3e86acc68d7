//! `spec`, `sample-case` and `watch`, as v0's users run them.

use serde_json::{Value, json};

use crate::http::{call, serve};
use crate::world::{Running, World};

#[test]
fn spec_and_the_sample_are_constant_json_and_need_no_bus() {
    let world = World::new();
    for command in ["spec", "sample-case"] {
        assert_eq!(world.ok(command), world.ok(&format!("{command} --format text")));
    }
    assert_eq!(world.ok("spec")["version"], "0.3.0");
    assert!(!world.path(".hivebus").exists());
}

#[test]
fn the_sample_replays_as_printed_and_can_be_watched_with_v0s_flags() {
    let world = World::new();
    let token = world.run("token create ops").success().stdout.trim().to_owned();
    let (_bus, url) = serve(&world, "");
    let post = |path: &str, body: &Value, want| {
        let (status, answer) = call(&url, &format!("/v0/threads{path}"), &token, &body.to_string());
        assert_eq!(status, want, "{answer:#}");
        answer
    };
    let sample = world.ok("sample-case");
    let id = sample["thread"]["thread_id"].as_str().unwrap();
    post("", &sample["thread"], 201);
    let watcher = world.spawn(&format!("watch {id} --addr {url} --token {token}"));
    let event = |watcher: &Running| serde_json::from_str::<Value>(&watcher.line()).unwrap();
    let mut events = vec![event(&watcher)];
    assert_eq!(events[0]["thread"], sample["thread"]);
    for message in sample["messages"].as_array().unwrap() {
        post(&format!("/{id}/messages"), message, 202);
        events.push(event(&watcher));
        assert_eq!(&events.last().unwrap()["envelope"], message);
    }
    let order = &sample["work_order"];
    let request = json!({
        "requested_by": "agent.investigator",
        "workledger_project": order["workledger_project"],
        "optional_sync_targets": order["optional_sync_targets"],
        "diagnosis": sample["diagnosis"],
    });
    assert_eq!(&post(&format!("/{id}/promote"), &request, 201)["work_order"], order);

    let resume = format!("watch {id} --addr {url} --last-event-id {}", events[2]["sequence"]);
    world.run(&resume).fails("--token");
    let resumed = Running::start(world.hivebus(&resume).env("HIVEBUS_TOKEN", &token));
    assert_eq!(event(&resumed), events[3]);
    assert_eq!(event(&world.spawn(&format!("watch {id}"))), events[0]);
}

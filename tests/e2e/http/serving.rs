//! The HTTP flags of `serve`.

use rustix::process::Signal;

use super::{call, register, serve};
use crate::world::World;

#[test]
fn a_mistake_in_the_flags_leaves_the_running_bus_alone() {
    let world = World::new();
    world.ok("who");
    let holder = || std::fs::read_to_string(world.path(".hivebus/bus.db-lock")).unwrap();
    let before = holder();
    world.write("tokens.json", "[]");
    for (flags, error) in [
        ("--auth-disabled --listen 0.0.0.0:0", "needs a loopback address"),
        ("--auth-disabled --listen :0", "needs a loopback address"),
        ("--auth-disabled --tokens-file tokens.json", "cannot combine --auth-disabled"),
        ("--tokens-file missing.json", "read token file"),
        ("--listen 7081", "cannot listen on"),
    ] {
        world.run(&format!("serve {flags}")).fails(error);
    }
    assert_eq!((holder(), &world.ok("stop")["status"]), (before, &"stopped".into()));
}

#[test]
fn metrics_are_served_only_when_asked_for_and_sigterm_ends_it_cleanly() {
    let world = World::new();
    for (flags, status) in [("--auth-disabled", 404), ("--auth-disabled --metrics", 200)] {
        let (bus, url) = serve(&world, flags);
        assert_eq!(call(&url, "/healthz", "", ""), (200, serde_json::json!({ "status": "ok" })));
        assert_eq!(call(&url, "/metrics", "", "").0, status);
        bus.signal(Signal::TERM);
        assert_eq!(bus.finish().success().stdout, "");
    }
}

#[test]
fn a_go_database_in_the_working_folder_is_taken_over() {
    let world = World::new();
    world.write("site/.hivebus/artifacts/kept", "by Go");
    rusqlite::Connection::open(world.path("site/.hivebus/events.db"))
        .unwrap()
        .execute_batch(
            "CREATE TABLE thread_events (sequence INTEGER PRIMARY KEY, event_kind, payload_json);
             CREATE TABLE agent_messages (message_id, sender_session_id, sender_participant_id,
                 target_participant_id, body, created_at, expires_at, state);
             INSERT INTO agent_messages VALUES ('m1', 'b1', 'bob', 'ann', 'from before',
                 '2020-01-01T00:00:00Z', '2200-01-01T00:00:00Z', 'queued');",
        )
        .unwrap();
    let mut command = world.hivebus("serve --auth-disabled --listen 127.0.0.1:0");
    let (bus, url) =
        super::listening(crate::world::Running::start(command.current_dir(world.path("site"))));
    bus.await_stderr("1 queued messages");
    register(&url, "", "a1", "ann");
    let inbox = call(&url, "/v0/agents/sessions/a1/inbox", "", "").1;
    assert_eq!(inbox["messages"][0]["message"]["body"], "from before");
    assert!(world.path("site/.hivebus/events.db.v0-backup").exists());
    world.git("site", "init -q");
    assert_eq!(world.git("site", "status --porcelain"), "", "the keys must not be committed");
}

#[test]
fn artifacts_go_to_the_chosen_folder_and_a_second_choice_loses_none() {
    let world = World::new();
    for _ in 0..2 {
        serve(&world, "--auth-disabled --artifacts-dir big");
    }
    let usual = world.path(".hivebus/bus.artifacts").canonicalize().unwrap();
    assert_eq!(usual, world.path("big/bus.artifacts"));
    world.run("serve --artifacts-dir other").fails("move what is in");
}

//! What scripts for the Go hivebus count on, beyond the commands in its guides.

use serde_json::{Value, json};

use super::scripts::v0_only;
use super::{call, register, serve};
use crate::world::{Running, World, eventually};

fn bodies(batch: &Value) -> Vec<&str> {
    let messages = batch["messages"].as_array().unwrap();
    messages.iter().map(|one| one["message"]["body"].as_str().unwrap()).collect()
}

#[test]
fn a_keyless_session_reads_both_of_two_messages_that_share_an_id() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    register(&url, "", "c1", "reader");
    let send = |id| {
        for from in ["ann", "bob"] {
            world.ok(&format!("say --from {from} --to reader --message-id {id} {from}"));
        }
    };
    send("m1");
    let session = format!("--server {url} --session-id c1 --ack");
    for expected in [&["ann"][..], &["bob"], &[]] {
        assert_eq!(bodies(&world.ok(&format!("inbox {session}"))), expected);
    }
    send("m2");
    let follower = world.spawn(&format!("listen --follow {session}"));
    for expected in ["ann", "bob"] {
        let heard: Value = serde_json::from_str(&follower.line()).unwrap();
        assert_eq!(heard["message"]["body"], expected);
    }
}

#[test]
fn asking_through_a_keyless_session_leaves_it_to_its_owner() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    world.repo("app");
    let _answerer = world.answerer("me/app", "app");
    register(&url, "", "b1", "daemon");
    let ask = format!("ask --server {url} --to me/app --type repo_status --timeout 50s which");
    let report = world.ok(&format!("{ask} --session-id b1 --from daemon"));
    assert_eq!((&report["answers"], &report["query"]["from"]), (&1.into(), &"daemon".into()));
    let (status, inbox) = call(&url, "/v0/agents/sessions/b1/inbox", "", "");
    assert_eq!((status, &inbox["messages"]), (200, &json!([])));
    for flags in ["--session-id b1 --from other", "--session-id new --from other"] {
        assert_eq!(world.ok(&format!("{ask} {flags}"))["query"]["from"], "other");
    }
}

#[test]
fn a_session_id_outranks_the_name_in_the_environment() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    let inbox = |flags: &str| {
        let mut command = world.hivebus(&format!("inbox --server {url} {flags}"));
        Running::start(command.env("HIVEBUS_AGENT", "shell")).finish().success().json()
    };
    inbox("--session-id s1 --participant ann");
    world.ok("say --from bob --to ann hello");
    for flags in ["--session-id s1", "--session-id s1 --participant="] {
        assert_eq!(bodies(&inbox(flags)), ["hello"]);
    }
    assert_eq!(inbox("--session-id new")["session"]["participant_id"], "shell");
}

#[test]
fn a_bus_that_dies_during_a_wait_is_not_silence() {
    let world = World::new();
    let (bus, url) = serve(&world, "--auth-disabled");
    let (go, go_url) = v0_only(&world);
    world.ok(&format!("inbox --server {url} --participant mute"));
    let listeners = [&url, &go_url].map(|url| {
        world.spawn(&format!("listen --server {url} --session-id s --participant p --timeout 8s"))
    });
    let asker = world.spawn(&format!("ask --server {url} --from ann --to mute --timeout 8s well"));
    listeners.iter().for_each(|listener| listener.await_stderr("listening as"));
    eventually("the question is stored", || {
        world.run("log --type query").success().stdout.contains("well").then_some(())
    });
    drop((bus, go));
    for listener in listeners {
        assert_eq!(listener.finish().exits(1).json()["status"], "bus_down");
    }
    assert_eq!(asker.finish().fails("cannot reach the bus").stdout, "");
}

#[test]
fn say_shows_a_known_target_and_its_mail_has_not_expired() {
    let world = World::new();
    let (_bus, url) = serve(&world, "--auth-disabled");
    let inbox = format!("inbox --server {url} --session-id s1 --participant ann");
    world.ok(&inbox);
    let say = |to| world.ok(&format!("say --server {url} --session-id s2 --from bob --to {to} hi"));
    assert_eq!(say("ann")["target_agent_id"], "ann");
    assert_eq!(say("anne")["target_agent_id"], Value::Null);
    assert_eq!(world.ok(&inbox)["messages"][0]["message"]["expires_at"], "9999-12-31T23:59:59Z");
}

#[test]
fn paths_are_trimmed_and_an_empty_one_is_none() {
    let world = World::new();
    world.repo(".");
    let _answerer = world.start("answer --agent me/app --repo= --public-key-file=");
    let ask = "ask --to me/app --timeout 50s --answer-public-key-file= which";
    let mut padded = world.hivebus(&format!("{ask} --type repo_status"));
    let report = Running::start(padded.args(["--repo", ".\r"])).finish().success().json();
    assert_eq!(report["binding_level"], "git_dir_inode");
    assert_eq!(world.ok(&format!("{ask} --repo="))["response_status"], "refused");
    world.run(&format!("{ask} --repo= --type repo_status")).fails("repo is required");
}

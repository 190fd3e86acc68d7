//! `say`, `inbox`, `listen` and `status`.

use rustix::process::Signal;

use super::{bodies, key_of, logged, messages, parsed, say, unread, world_of};
use crate::world::{Running, World, eventually};

#[test]
fn mail_reaches_a_waiting_listener_with_its_signer() {
    let world = World::new();
    let listener = world.spawn("listen --agent bob --ack");
    listener.await_stderr("listening as bob");
    let sent = world.ok("say --from ann --to bob 'good morning'");
    assert_eq!(sent["recipients"][0]["online"], true);
    let message = &listener.finish().success().json()["messages"][0]["message"];
    assert_eq!(message["body"], "good morning");
    assert_eq!(message["signer"]["status"], "verified");
    assert_eq!(message["signer"]["key"], key_of(&world, "ann"));
    assert_eq!(world.ok("listen --agent bob --timeout 10ms")["status"], "timeout");
}

#[test]
fn a_follower_prints_each_message_once_across_a_crash_of_the_bus() {
    let world = World::new();
    let bus = world.start("serve");
    let follower = world.spawn("listen --agent bob --follow --ack");
    follower.await_stderr("listening as bob");
    say(&world, "--from ann --to bob one");
    assert_eq!(parsed(&follower.line())["message"]["body"], "one");
    drop(bus);
    say(&world, "--from ann --to bob two");
    assert_eq!(parsed(&follower.line())["message"]["body"], "two");
    follower.signal(Signal::TERM);
    assert_eq!(follower.finish().success().stdout, "");
    assert!(unread(&world, "bob").is_empty());
}

#[test]
fn mail_stays_until_it_is_acknowledged_and_a_limit_acknowledges_only_what_it_shows() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob one");
    world.pipe("say --from ann --to bob", "two\n").success();
    assert_eq!(bodies(&world.ok("listen --agent bob")), ["one", "two"]);
    let first = world.ok("inbox --agent bob --ack --limit 1");
    assert_eq!((bodies(&first), &first["more"]), (vec!["one".into()], &true.into()));
    assert_eq!(unread(&world, "bob"), ["two"]);
}

#[test]
fn a_name_one_letter_off_is_an_error_and_an_offline_agent_is_queued() {
    let world = world_of(&["builder"]);
    world.run("say --from ann --to builder,biulder lost").fails("did you mean builder?");
    assert!(logged(&world, "").is_empty());
    let sent = world.run("say --from ann --to builder kept --format text").success();
    assert!(sent.stdout.contains("builder (offline, queued)"), "{sent:?}");
    assert_eq!(world.ok("say --from ann --to later --queue waiting")["status"], "queued");
    assert_eq!(unread(&world, "later"), ["waiting"]);
}

#[test]
fn several_recipients_get_one_copy_each_and_status_follows_them() {
    let world = world_of(&["bob", "cat"]);
    let id = say(&world, "--from ann --to bob,cat --to bob ready?");
    let states = || {
        let status = world.ok(&format!("status {id} --agent ann"));
        assert!(status["recipients"][0]["for_seconds"].is_number());
        [&status["recipients"][0]["state"], &status["recipients"][1]["state"], &status["state"]]
            .map(|state| state.as_str().unwrap().to_owned())
    };
    assert_eq!(states(), ["stored", "stored", "stored"]);
    assert_eq!(bodies(&world.ok("inbox --agent bob --ack")), ["ready?"]);
    assert_eq!(states(), ["read", "stored", "stored"]);
    say(&world, &format!("--from cat --reply-to {id} yes"));
    assert_eq!(states(), ["read", "answered", "read"]);
}

#[test]
fn a_reply_goes_to_the_sender_in_its_thread() {
    let world = world_of(&["bob"]);
    let asked = world.ok("say --from ann --to bob ready?");
    let id = asked["message_id"].as_str().unwrap();
    world.run(&format!("say --from eve --reply-to {id} no")).fails("no message");
    say(&world, &format!("--from bob --reply-to {id} yes"));
    let [reply] = &messages(&world.ok("inbox --agent ann"))[..] else { panic!("not one reply") };
    assert_eq!(
        (&reply["reply_to"], &reply["thread_id"]),
        (&asked["message_id"], &asked["thread_id"])
    );
}

#[test]
fn a_sender_is_told_when_its_message_expires_or_is_returned() {
    let world = world_of(&["bob"]);
    let told = |id: &str, state: &str| {
        let notice = bodies(&world.ok("listen --agent ann --ack --timeout 1m")).remove(0);
        assert!(notice.contains(id) && notice.contains(state), "{notice}");
        assert_eq!(world.ok(&format!("status {id} --agent ann"))["state"], state);
    };
    told(&say(&world, "--from ann --to bob --ttl 50ms brief"), "expired");
    let lasting = say(&world, "--from ann --to bob lasting");
    world.ok("key release bob");
    told(&lasting, "returned");
}

#[test]
fn a_command_run_again_with_its_message_id_delivers_nothing_twice() {
    let world = world_of(&["bob"]);
    let line = "say --from ann --to bob --message-id m1";
    assert_eq!(world.ok(&format!("{line} once"))["duplicate"], false);
    assert_eq!(world.ok(&format!("{line} once"))["duplicate"], true);
    world.run(&format!("{line} other")).fails("use a new id");
    assert_eq!(unread(&world, "bob"), ["once"]);
}

#[test]
fn a_handle_stands_for_its_one_holder() {
    let world = World::new();
    world.ok("inbox --agent bob --handle reviewer --repository api");
    say(&world, "--from ann --to @reviewer first");
    world.ok("inbox --agent cat --handle reviewer --repository web");
    world.run("say --from ann --to @reviewer lost").fails("bob and cat share it");
    say(&world, "--from ann --to @reviewer --repository web second");
    world.run("say --from ann --to @nobody lost").fails("nobody has it");
    assert_eq!([unread(&world, "bob"), unread(&world, "cat")], [["first"], ["second"]]);
}

#[test]
fn mail_from_a_new_key_under_a_pinned_name_is_marked_and_exits_3() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob genuine");
    world.ok("inbox --agent bob --ack");
    world.ok("key release ann");
    std::fs::remove_file(world.home().key_file("ann")).unwrap();
    say(&world, "--from ann --to bob impostor");
    let message = messages(&world.run("inbox --agent bob").exits(3).json()).remove(0);
    assert_eq!(message["signer"]["status"], "key_changed");
    assert_eq!(message["signer"]["key"], key_of(&world, "ann"));
}

#[test]
fn another_home_cannot_read_or_acknowledge_a_mailbox() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob private");
    let mut intruder = world.hivebus("inbox --agent bob --ack --server .hivebus/bus.sock");
    let intruder = Running::start(intruder.env("HIVEBUS_HOME", "other"));
    assert_eq!(intruder.finish().fails("belongs to another key").stdout, "");
    assert_eq!(unread(&world, "bob"), ["private"]);
}

#[test]
fn a_sender_past_the_rate_limit_is_told_when_to_retry() {
    let world = World::new();
    let _bus = world.start("serve --rate-limit 1");
    let attempt =
        || Some(world.run("say --from ann --to ann again")).filter(|ran| ran.code != Some(0));
    eventually("the limit is reached", attempt).fails("retry in");
}

//! Keys last, pins stop impostors, and only a signed rotation moves a pin.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::support::{ASK, answering, ask, card, is_stored};
use crate::world::World;

fn key_in(world: &World, list: &str) -> Option<Value> {
    let listed = world.ok(&format!("{list} list"));
    let mut rows = listed[format!("{list}s")].as_array().unwrap().iter();
    rows.find(|row| row["name"] == "me/app").map(|row| row["key"].clone())
}

fn signer(world: &World) -> Option<Value> {
    let report = ask(world, "--repo app").success().json();
    assert_eq!(report["response_status"], "answered");
    Some(report["answer_public_key"].clone())
}

#[test]
fn a_restarted_answerer_keeps_its_private_key() {
    let (world, answerer) = answering();
    let first = signer(&world);
    drop(answerer);
    let _answerer = world.answerer("me/app", "app");
    assert_eq!(
        [signer(&world), key_in(&world, "key"), key_in(&world, "pin")],
        [(); 3].map(|()| first.clone())
    );
    let home = world.home();
    for (path, mode) in [(home.path().into(), 0o700), (home.key_file("me/app"), 0o600)] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode, "{path:?}");
    }
    let seed = home.identity("me/app").unwrap().key().reveal();
    assert!(!world.run("key list").stdout.contains(&seed));
}

#[test]
fn a_changed_key_stops_the_question_until_its_pin_is_forgotten() {
    let (world, answerer) = answering();
    let pinned = signer(&world);
    drop(answerer);
    std::fs::remove_file(world.home().key_file("me/app")).unwrap();
    world.run("answer --agent me/app --repo app").fails("belongs to another key");
    world.ok("key release me/app");
    let _impostor = world.answerer("me/app", "app");

    ask(&world, "CONFIDENTIAL").fails("hivebus pin forget me/app");
    let all = world.run(&format!("{ASK} --all CONFIDENTIAL")).exits(3).json();
    assert_eq!(all["results"][0]["delivered"], false);
    assert!(!is_stored(&world, "CONFIDENTIAL"));
    assert_eq!(key_in(&world, "pin"), pinned);

    world.ok("pin forget me/app");
    assert_ne!(signer(&world), pinned);
}

#[test]
fn a_key_given_on_the_command_line_stops_the_question_like_a_pin() {
    let (world, _answerer) = answering();
    let other = world.home().identity("other").unwrap().key().public();
    let ran = ask(&world, &format!("--answer-public-key {other} CONFIDENTIAL"));
    assert_ne!(ran.code, Some(0));
    assert!(!is_stored(&world, "CONFIDENTIAL"), "it went to a key other than the required one");
}

#[test]
fn rotations_are_followed_by_the_running_answerer_and_by_the_pin() {
    let (world, _answerer) = answering();
    let pinned = signer(&world);
    assert_eq!(Some(world.ok("key rotate me/app")["previous_key"].clone()), pinned);
    let newest = Some(world.ok("key rotate me/app")["key"].clone());
    assert_ne!(newest, pinned);
    assert_eq!(
        [signer(&world), key_in(&world, "key"), key_in(&world, "pin")],
        [(); 3].map(|()| newest.clone())
    );
    world.run("key rotate stranger").fails("no key for stranger");
}

#[test]
fn an_impostors_own_rotation_does_not_move_the_pin() {
    let (world, _answerer) = answering();
    let trusted = world.home().identity("trusted").unwrap().key().public();
    world.ok(&format!("pin add me/app {trusted}"));
    world.ok("key rotate me/app");
    ask(&world, "").fails("key mismatch");
}

#[test]
fn pins_are_added_listed_and_forgotten_but_never_overwritten() {
    let world = World::new();
    let [one, two] = ["one", "two"].map(|name| world.home().identity(name).unwrap().key().public());
    for _ in 0..2 {
        world.ok(&format!("pin add me/app {one}"));
    }
    world.run(&format!("pin add me/app {two}")).fails("pin forget me/app");
    world.run(&format!("pin add weak {}=", "A".repeat(43))).fails("weak");
    world.run("pin add short AAAA").fails("want 32");
    assert_eq!(key_in(&world, "pin").unwrap(), one.to_string());
    world.ok("pin forget me/app");
    assert_eq!(key_in(&world, "pin"), None);
    world.run("pin forget me/app").fails("has no pin");
}

#[test]
fn a_pin_file_saved_on_windows_is_read_and_a_damaged_one_is_never_a_first_use() {
    let (world, _answerer) = answering();
    let key = world.home().identity("me/app").unwrap().key().public();
    world.write("pins", format!("\u{feff}me/app\t{key}  2026-06-17T09:30:00Z\r\n\r\n"));
    let ran = ask(&world, "--known-answerers-file pins");
    assert!(!ran.stderr.contains("pinned"), "{ran:#?}");
    card(ran);
    world.write("pins", format!("\nme/app {key}\n"));
    ask(&world, "--known-answerers-file pins").fails("line 2");
}

#[test]
fn a_damaged_key_file_is_reported_and_not_replaced() {
    let world = World::new();
    let file = world.home().identity("me/app").unwrap().file().unwrap().to_owned();
    std::fs::write(&file, "me/app AAAA\n").unwrap();
    world.run("who --agent me/app").fails("not a key file");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "me/app AAAA\n");
}

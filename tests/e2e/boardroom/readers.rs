//! Readers that die, or whose output goes nowhere.

use std::io::{Read, Write};
use std::process::Stdio;

use super::{say, unread, world_of};
use crate::world::{World, eventually};

const READERS: [&str; 3] = ["inbox", "listen", "listen --follow"];

#[test]
fn a_reader_killed_between_fetch_and_acknowledgement_gets_the_message_again() {
    let world = world_of(&["bob"]);
    let more_than_a_pipe_holds = "x".repeat(300_000);
    world.pipe("say --from ann --to bob", more_than_a_pipe_holds.clone()).success();
    for reader in READERS {
        let mut command = world.hivebus(&format!("{reader} --agent bob --ack"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(unread(&world, "bob") == [more_than_a_pipe_holds.as_str()], "{reader} lost it");
    }
}

#[test]
fn a_reader_whose_stdout_is_a_closed_pipe_gets_the_message_again() {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob 'keep me'");
    let (_, mut closed) = std::io::pipe().unwrap();
    // A child that another test is starting may hold the reading end for a moment.
    eventually("the pipe is closed", || closed.write(b"x").err());
    for reader in READERS {
        let mut command = world.hivebus(&format!("{reader} --agent bob --ack"));
        let mut child =
            command.stdout(closed.try_clone().unwrap()).stderr(Stdio::null()).spawn().unwrap();
        assert_eq!(eventually("it ends", || child.try_wait().unwrap()).code(), Some(1));
        assert_eq!(unread(&world, "bob"), ["keep me"], "{reader}");
    }
}

#[test]
fn a_follower_that_finds_no_bus_still_prints_one_value_to_a_line() {
    let ran = World::new().run("listen --follow --agent bob --server ./none.sock").exits(1);
    assert_eq!((ran.stdout.lines().count(), &ran.json()["status"]), (1, &"bus_down".into()));
}

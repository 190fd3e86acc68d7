//! The bus's descriptors and memory, as `/proc` shows them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rustix::process::Signal;

use super::{block_on, say, unread};
use crate::world::{Running, World, eventually};

fn descriptors(bus: &Running) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", bus.pid().as_raw_nonzero())).unwrap().count()
}

fn resident_bytes(bus: &Running) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", bus.pid().as_raw_nonzero())).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<usize>().unwrap() << 10
}

#[test]
fn ten_thousand_connections_under_a_low_limit_leave_descriptors_flat() {
    let world = World::new();
    // The ledger's keeper would still be opening files while they are counted.
    let serve = format!(
        r#"-c 'ulimit -n 256 && exec "$0" serve --no-ledger' '{}'"#,
        env!("CARGO_BIN_EXE_hivebus")
    );
    let bus = Running::start(&mut world.program("sh", &serve));
    bus.line();
    let (before, home) = (descriptors(&bus), world.home());
    let connect = || UnixStream::connect(home.socket()).unwrap();
    for n in 0..9_500 {
        let mut stream = connect();
        match n % 3 {
            0 => stream.read_exact(&mut [0]).unwrap(),
            1 => stream.write_all(b"{\"login\":").unwrap(),
            _ => {}
        }
    }
    drop(Vec::from_iter((0..300).map(|_| connect())));
    block_on(async {
        for _ in 0..200 {
            let client = home.connect("bob").await.unwrap();
            let mut inbox = client.inbox();
            tokio::select! { biased; _ = inbox.wait() => panic!(), _ = client.rooms() => {} }
        }
    });
    eventually("the descriptors are back", || (descriptors(&bus) <= before).then_some(()));
    say(&world, "--from ann --to bob 'still here'");
    assert_eq!(unread(&world, "bob"), ["still here"]);
}

#[test]
fn readers_that_stop_reading_grow_no_memory() {
    const MESSAGE_BYTES: usize = 256 << 10;
    let world = World::new();
    let bus = world.start("serve");
    let (listener, follower) =
        (world.spawn("listen --agent bob --follow"), world.spawn("log --follow"));
    listener.await_stderr("listening");
    follower.await_stderr("following");
    listener.signal(Signal::STOP);
    follower.signal(Signal::STOP);
    let after_sending = |count| {
        block_on(async {
            let ann = world.home().connect("ann").await.unwrap();
            for _ in 0..count {
                ann.say(["bob"], "x".repeat(MESSAGE_BYTES)).await.unwrap();
            }
        });
        resident_bytes(&bus)
    };
    let (warm, later) = (after_sending(16), after_sending(48));
    assert!(later < warm + 24 * MESSAGE_BYTES, "it grew from {warm} to {later} bytes");
}

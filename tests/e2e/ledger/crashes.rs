//! The keeper or the bus is killed at each step of a promotion: one work order and one receipt.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::case::Case;
use super::each;
use super::stand_in::{Fault, StandIn};
use crate::world::{Running, World, eventually};

/// Where a promotion is held up until the kill.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// Before the keeper's first frame with this text reaches the bus.
    Frame(&'static str),
    /// In this call to Workledger.
    Call(&'static str, Fault),
}

const STEPS: [Step; 8] = [
    Step::Frame("ledger.promote"),
    Step::Frame("case.opened"),
    Step::Call("GET /search", Fault::Hang),
    Step::Call("POST /wo", Fault::Hang),
    Step::Call("POST /wo", Fault::HangAfter),
    Step::Frame("-written"),
    Step::Frame("-reply"),
    Step::Frame("done-act-"),
];

const KEEPER: &str = "ledger serve --server wire.sock";

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Keeper,
    Bus,
}

/// The keeper's way to the bus. It goes dead at the first frame that holds the text set here.
type Wire = Arc<Mutex<Option<&'static str>>>;

fn wire(world: &World) -> Wire {
    // The keeper looks for the operator key beside the socket that it is given.
    let key = world.path(".hivebus/bus.operator.key");
    std::os::unix::fs::symlink(key, world.path("wire.operator.key")).unwrap();
    let (listener, bus) =
        (UnixListener::bind(world.path("wire.sock")).unwrap(), world.home().socket());
    let wire = Wire::default();
    let shared = wire.clone();
    std::thread::spawn(move || {
        for keeper in listener.incoming().flatten() {
            let (bus, wire) = (bus.clone(), shared.clone());
            std::thread::spawn(move || carry(&keeper, bus, &wire));
        }
    });
    wire
}

fn carry(keeper: &UnixStream, bus: PathBuf, wire: &Wire) {
    let Ok(bus) = UnixStream::connect(bus) else { return };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            _ = std::io::copy(&mut &bus, &mut &*keeper);
            _ = keeper.shutdown(Shutdown::Both);
        });
        let mut dead = false;
        for frame in BufReader::new(keeper).lines().map_while(Result::ok) {
            dead = dead || wire.lock().unwrap().take_if(|text| frame.contains(*text)).is_some();
            if !dead {
                _ = writeln!(&bus, "{frame}");
            }
        }
        _ = bus.shutdown(Shutdown::Both);
    });
}

fn kill_at_each_step(victim: Victim, outside: Option<&StandIn>) {
    let world = World::new();
    let start_keeper = || match outside {
        Some(ledger) => {
            let mut command = ledger.command(&world, KEEPER);
            // A keeper that lives on gets out of a call that hangs only by its timeout.
            let keeper = Running::start(
                command.env("WORKLEDGER_TIMEOUT", if victim == Victim::Bus { "1s" } else { "" }),
            );
            keeper.line();
            keeper
        }
        None => world.start(KEEPER),
    };
    let mut bus = world.start("serve --no-ledger");
    let (wire, mut keeper) = (wire(&world), start_keeper());
    let steps = STEPS.iter().filter(|step| outside.is_some() || matches!(step, Step::Frame(_)));
    let mut ids = Vec::new();
    for (step, id) in steps.zip(if outside.is_some() { 9001.. } else { 1.. }) {
        let case = Case::open(&world, &format!("thr_{id}"));
        let promotion = case.diagnose("Widen the offset");
        match *step {
            Step::Frame(text) => *wire.lock().unwrap() = Some(text),
            Step::Call(call, fault) => outside.unwrap().fail(call, fault),
        }
        case.send(&promotion);
        eventually(&format!("the promotion is at {step:?}"), || {
            let called = outside.is_none_or(|ledger| ledger.books().faults.is_empty());
            (called && wire.lock().unwrap().is_none()).then_some(())
        });
        if victim == Victim::Keeper {
            drop(keeper);
            keeper = start_keeper();
        } else {
            drop(bus);
            bus = world.start("serve --no-ledger");
        }
        case.has_one_receipt(id);
        ids.push(id);
        assert_eq!(each(&world.ok("ledger list")["work_orders"], "id"), json!(ids), "{step:?}");
    }
    world.ok("audit verify");
}

#[test]
fn the_keeper_of_the_embedded_ledger_is_killed() {
    kill_at_each_step(Victim::Keeper, None);
}

#[test]
fn the_bus_of_the_embedded_ledger_is_killed() {
    kill_at_each_step(Victim::Bus, None);
}

#[test]
fn the_keeper_of_workledger_is_killed() {
    kill_at_each_step(Victim::Keeper, Some(&StandIn::start()));
}

#[test]
fn the_bus_of_workledger_is_killed() {
    kill_at_each_step(Victim::Bus, Some(&StandIn::start()));
}

#[test]
fn a_bus_is_killed_with_its_keeper_and_a_client_starts_it_again_without_the_key() {
    let (world, ledger) = (World::new(), StandIn::start());
    let bus = ledger.serve(&world, "serve");
    let case = Case::open(&world, "thr_export");
    ledger.fail("POST /wo", Fault::HangAfter);
    case.send(&case.diagnose("Widen the offset"));
    eventually("the work order is made", || (ledger.books().orders.len() == 1).then_some(()));
    drop(bus);
    world.run("ledger list").fails("no ledger runs");

    _ = std::fs::remove_file(world.path(".hivebus/bus.ledger.snapshot"));
    let _bus = ledger.serve(&world, "serve");
    case.has_one_receipt(9001);
    assert_eq!(ledger.books().orders.len(), 1);
    assert!(!world.path(".hivebus/bus.ledger").exists());
}

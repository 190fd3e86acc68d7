//! Promotions to a ledger that misbehaves: one work order and one receipt.

use std::sync::Barrier;

use serde_json::json;

use super::case::Case;
use super::each;
use super::stand_in::{Fault, StandIn};
use crate::world::{Running, World, eventually};

const REMEDY: &str = "Widen the offset to 64 bits";

fn outside() -> (World, StandIn, Running) {
    let (world, ledger) = (World::new(), StandIn::start());
    let bus = ledger.serve(&world, "serve");
    (world, ledger, bus)
}

#[test]
fn workledger_is_searched_and_then_sent_what_v0_sent() {
    let (world, ledger, _bus) = outside();
    let case = Case::open(&world, "thr_export");
    case.send(&case.diagnose(REMEDY));
    case.has_one_receipt(9001);

    let calls = ledger.books().calls.clone();
    let [(search, _), (create, sent)] = &calls[..] else { panic!("{calls:?}") };
    assert_eq!([search, create], ["GET /search", "POST /wo"]);
    let expected = json!({
        "project": "reports", "title": "Resolve: Export is cut short", "priority": "P3",
        "tags": ["hivebus", "source-thread:thr_export"],
        "sections": {
            "acceptance_criteria": sent["sections"]["acceptance_criteria"],
            "evidence": "art_log",
            "evidence_digests": format!("art_log sha256:{}", hivebus_protocol::Digest::of(b"log")),
            "notes": "tracking_system=workledger\nsource_thread_id=thr_export\ncustomer_tier=free\nconfidence=high",
            "scope": REMEDY,
            "summary": "Nightly export stops at 2 GiB\n\nLikely cause: File offset held in 32 bits\nSource: nullbot\nTier: free",
        },
        "idempotency_key": "hivebus:reports:thr_export",
    });
    assert_eq!(sent.to_string(), expected.to_string());
}

#[test]
fn a_ledger_that_times_out_limits_or_loses_its_reply_gets_one_work_order() {
    use Fault::{DropAfter, GarbleAfter, Hang, HangAfter, Status};
    let (world, ledger) = (World::new(), StandIn::start());
    let bus = Running::start(ledger.command(&world, "serve").env("WORKLEDGER_TIMEOUT", "1s"));
    bus.line();
    // With its search blind only the key prevents a second, and with keys forgotten only the search.
    let trials = [
        (Hang, false),
        (HangAfter, false),
        (Status(429, Some(0)), false),
        (Status(503, None), false),
        (DropAfter, false),
        (DropAfter, true),
        (GarbleAfter, false),
    ];
    for ((fault, forgets_keys), count) in trials.into_iter().zip(1..) {
        ledger.books().forgets_keys = forgets_keys;
        ledger.books().finds_nothing = !forgets_keys;
        ledger.fail("POST /wo", fault);
        let case = Case::open(&world, &format!("thr_{count}"));
        case.send(&case.diagnose(REMEDY));
        case.has_one_receipt(9000 + count);
        let books = ledger.books();
        assert_eq!((books.orders.len() as u64, books.faults.len()), (count, 0), "{fault:?}");
    }
}

#[test]
fn after_the_keeper_gives_up_a_new_diagnosis_goes_into_the_same_work_order() {
    let (world, ledger, _bus) = outside();
    ledger.fail("POST /wo", Fault::DropAfter);
    (0..5).for_each(|_| ledger.fail("GET /search", Fault::Status(429, Some(0))));
    let case = Case::open(&world, "thr_export");
    case.send(&case.diagnose("Compress it"));
    let reason = case.replies()[0]["reason"].to_string();
    assert!(reason.contains("status 429") && reason.contains("promote again"), "{reason}");

    case.send(&case.diagnose(REMEDY));
    assert_eq!(case.replies()[1]["work_order"]["id"], 9001);
    assert_eq!(each(&each(&json!(ledger.books().orders), "sections"), "scope"), json!([REMEDY]));
}

#[test]
fn a_refusal_fails_the_promotion_at_once() {
    let (world, ledger, _bus) = outside();
    ledger.fail("POST /wo", Fault::Status(400, None));
    let case = Case::open(&world, "thr_export");
    case.send(&case.diagnose(REMEDY));
    assert!(case.replies()[0]["reason"].to_string().contains("status 400: not now"));
    assert_eq!(ledger.calls("POST /wo").len(), 1);
}

#[test]
fn a_key_that_workledger_would_refuse_is_sent_as_its_digest() {
    let (world, ledger, _bus) = outside();
    let case = Case::open(&world, "thr_für");
    case.send(&case.diagnose(REMEDY));
    case.has_one_receipt(9001);
    let digest = hivebus_protocol::Digest::of("hivebus:reports:thr_für".as_bytes());
    assert_eq!(ledger.calls("POST /wo")[0]["idempotency_key"], digest.to_string());
}

#[test]
fn promoting_many_times_at_once_makes_one_work_order_in_either_ledger() {
    let race = |world: &World, id| {
        let case = Case::open(world, "thr_export");
        let (promotion, start) = (case.diagnose(REMEDY), Barrier::new(4));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (start.wait(), case.send(&promotion)));
            }
        });
        case.has_one_receipt(id);
        case.send(&promotion);
        case.has_one_receipt(id);
        assert_eq!(each(&world.ok("ledger list")["work_orders"], "id"), json!([id]));
    };
    let (world, ledger, _bus) = outside();
    race(&world, 9001);
    assert_eq!(ledger.calls("POST /wo").len(), 1);
    let world = World::new();
    let _bus = world.start("serve");
    race(&world, 1);
}

#[test]
fn a_corrected_diagnosis_updates_the_work_order_and_a_namesake_thread_gets_its_own() {
    let world = World::new();
    let _bus = world.start("serve");
    let (first, second) = (Case::open(&world, "thr_1"), Case::open(&world, "thr_2"));
    for (case, remedy) in [(&first, "Compress it"), (&second, "Split it"), (&first, REMEDY)] {
        case.send(&case.diagnose(remedy));
        case.replies();
    }
    let orders = &world.ok("ledger list")["work_orders"];
    assert_eq!(each(&each(orders, "sections"), "scope"), json!([REMEDY, "Split it"]));
}

#[test]
fn a_correction_never_edits_what_has_the_same_number_in_another_ledger() {
    let (world, ledger) = (World::new(), StandIn::start());
    let bus = world.start("serve");
    let case = Case::open(&world, "thr_export");
    case.send(&case.diagnose("Compress it"));
    case.has_one_receipt(1);
    drop(bus);

    ledger.books().orders.push(json!({ "id": 1, "title": "Something else", "rev": 1 }));
    let _bus = ledger.serve(&world, "serve");
    case.send(&case.diagnose(REMEDY));
    assert!(case.replies()[1]["reason"].to_string().contains("reports/WO-1 is another's"));
    assert_eq!(ledger.books().calls.len(), 1);
}

#[test]
fn a_promotion_that_was_under_way_at_a_backup_is_finished_by_a_new_key() {
    let (old, ledger, bus) = outside();
    ledger.fail("POST /wo", Fault::HangAfter);
    let case = Case::open(&old, "thr_export");
    case.send(&case.diagnose(REMEDY));
    eventually("the work order is made", || (ledger.books().orders.len() == 1).then_some(()));
    old.ok("backup monday.db");
    drop((bus, case));

    let new = World::new();
    new.ok(&format!("restore {}", old.path("monday.db").display()));
    let _bus = ledger.serve(&new, "serve");
    Case::join(&new, "thr_export").has_one_receipt(9001);
    assert_eq!(ledger.books().orders.len(), 1);
}

#[test]
fn the_keepers_state_names_no_promotion_that_is_done() {
    let world = World::new();
    let _bus = world.start("serve");
    for count in 1..=3 {
        let case = Case::open(&world, &format!("thr_{count}"));
        case.send(&case.diagnose(REMEDY));
        case.has_one_receipt(count);
    }
    let head = world.ok("audit checkpoint")["seq"].as_u64();
    let snapshot = eventually("the snapshot is at the head", || {
        let text = std::fs::read_to_string(world.path(".hivebus/bus.ledger.snapshot")).ok()?;
        let cursor = serde_json::from_str::<serde_json::Value>(&text).unwrap()["cursor"].as_u64();
        (cursor >= head).then_some(text)
    });
    assert!(!snapshot.contains("thr_") && !snapshot.contains("act-"), "{snapshot}");
}

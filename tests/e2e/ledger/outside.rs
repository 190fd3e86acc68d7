//! `hivebus ledger`, on a stand-in for Workledger.

use serde_json::json;

use super::stand_in::{Fault, KEY, StandIn};
use super::{allow, each};
use crate::world::{Running, World};

#[test]
fn every_operation_reaches_workledger_from_commands_that_have_no_key() {
    let (world, ledger) = (World::new(), StandIn::start());
    let _bus = ledger.serve(&world, "serve");
    assert!(ledger.books().calls.is_empty());
    allow(&world, "ann");
    let ann = |line: &str| world.ok(&format!("ledger {line} --agent ann"));

    assert_eq!(ann("create 'my app' Fix it --section summary=Broken")["id"], 9001);
    world.run("ledger create 'my app' Fix it").fails("already has this title");
    assert_eq!(each(&ann("search fix --project 'my app'")["work_orders"], "id"), json!([9001]));
    assert_eq!(ann("claim 'my app/9001' --for 1h")["claimed_by"], "ann");
    let claim = json!({ "expected_rev": 1, "expected_content_hash": "h1", "claimed_by": "ann", "lease_minutes": 60 });
    assert_eq!(ledger.calls("POST /wo/my%20app/9001/claim"), [claim]);
    assert_eq!(ann("list --unclaimed")["work_orders"], json!([]));
    ann("update 'my app/9001' --status blocked --section scope=Widen");
    ann("note 'my app/9001' Seen again");
    assert_eq!(ann("release 'my app/9001'").get("claimed_by"), None);
    let shown = ann("show 'my app/9001'");
    assert_eq!(shown["work_order"]["sections"], json!({ "scope": "Widen", "summary": "Broken" }));
    assert_eq!(each(&shown["notes"], "content"), json!(["Seen again"]));

    world.pipe("ledger blob put app memory/a.md", "remember\n").success();
    assert_eq!(world.run("ledger blob get app memory/a.md").success().stdout, "remember\n");
    assert_eq!(ann("blob list app")["keys"], json!(["memory/a.md"]));
    ann("project app repository=/src/app");
    assert_eq!(ann("project app")["meta"], json!({ "repository": "/src/app" }));
    world.run("ledger fact add app True --source here").fails("only the embedded ledger");
    assert!(!world.path(".hivebus/bus.ledger").exists());
}

#[test]
fn a_change_whose_reply_is_lost_is_made_once() {
    let (world, ledger) = (World::new(), StandIn::start());
    let _bus = ledger.serve(&world, "serve");
    ledger.fail("POST /wo", Fault::DropAfter);
    world.ok("ledger create app Fix it");
    ledger.fail("PATCH", Fault::DropAfter);
    world.ok("ledger update app/9001 --status blocked --if-rev 1");
    ledger.fail("POST /wo/app/9001/note", Fault::DropAfter);
    world.ok("ledger note app/9001 One");
    // An older ledger has no route that is safe to repeat.
    for fault in [Fault::Status(404, None), Fault::DropAfter, Fault::Status(404, None)] {
        ledger.fail("POST /wo/app/9001/note", fault);
    }
    world.ok("ledger note app/9001 Two");

    let books = ledger.books();
    assert!(books.faults.is_empty());
    assert_eq!(each(&json!(books.orders), "rev"), json!([2]));
    assert_eq!(each(&json!(books.notes), "content"), json!(["One", "Two"]));
}

#[test]
fn a_refusal_is_passed_on_without_the_key_and_a_redirect_is_not_followed() {
    let (world, ledger) = (World::new(), StandIn::start());
    let _bus = ledger.serve(&world, "serve");
    ledger.fail("POST /wo", Fault::Status(403, None));
    world
        .run("ledger create app Fix it")
        .fails("status 403: not now, [key]; check WORKLEDGER_API_KEY");
    ledger.fail("POST /wo", Fault::Status(307, None));
    world.run("ledger create app Fix it").fails("where it has moved");
    assert_eq!(ledger.calls("POST /wo").len(), 2);

    world.ok("audit export log.jsonl");
    let log = std::fs::read_to_string(world.path("log.jsonl")).unwrap();
    assert!(log.contains("not now") && !log.contains(KEY));
}

#[test]
fn a_bus_that_used_workledger_does_not_fall_back_on_the_embedded_ledger() {
    let (world, ledger) = (World::new(), StandIn::start());
    drop(ledger.serve(&world, "serve"));
    // The bus that this starts must not take the key from its starter.
    Running::start(&mut ledger.command(&world, "ledger list")).finish().fails("no ledger runs");
    world.start("serve").await_stderr(&format!("keeps its work orders at {}/api/v1", ledger.url));
    assert!(ledger.books().calls.is_empty());

    std::fs::remove_file(world.path(".hivebus/bus.ledger.outside")).unwrap();
    assert_eq!(world.ok("ledger create app First")["id"], 1);
}

#[test]
fn settings_that_would_expose_or_misplace_the_key_stop_the_start() {
    let (world, ledger) = (World::new(), StandIn::start());
    for (variable, value, fault) in [
        ("WORKLEDGER_URL", " ".into(), "set WORKLEDGER_URL or WORKLEDGER_HOST"),
        ("WORKLEDGER_URL", ledger.url.replace("http", "ftp"), "must use https"),
        ("WORKLEDGER_URL", ledger.url.replace("//", "//me:pw@"), "must have no user"),
        ("WORKLEDGER_API_KEY", "two words".into(), "holds a space"),
        ("WORKLEDGER_TIMEOUT", "soon".into(), "write a duration"),
    ] {
        Running::start(ledger.command(&world, "serve").env(variable, value)).finish().fails(fault);
    }
    let mut by_agent = ledger.command(&world, "ledger serve");
    Running::start(by_agent.env("HIVEBUS_AGENT", "ann")).finish().fails("an agent's environment");
    assert!(!world.home().database().exists());
}

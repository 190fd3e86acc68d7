//! `hivebus ledger`, on the embedded ledger.

use serde_json::json;

use super::{allow, each};
use crate::world::World;

#[test]
fn a_work_order_goes_through_its_life_with_no_set_up() {
    let world = World::new();
    let made = world.ok(
        "ledger create reports Export is cut short --tag csv --section 'summary=Stops at 2 GiB'",
    );
    assert_eq!(
        (&made["id"], &made["status"], &made["created_by"]),
        (&json!(1), &json!("open"), &json!("operator"))
    );
    world.ok("ledger create reports Login is slow --priority p0");
    world.ok("ledger create billing Export invoices");

    let titles = |line: &str| each(&world.ok(line)["work_orders"], "title");
    assert_eq!(titles("ledger search exports --project reports"), json!(["Export is cut short"]));
    assert_eq!(titles(r#"ledger search 'csv "stops" (2'"#), json!(["Export is cut short"]));
    assert_eq!(titles("ledger list --skip 1 --limit 1"), json!(["Export is cut short"]));
    assert_eq!(world.ok("ledger list --limit 2")["more"], true);
    assert_eq!(world.ok("ledger list --limit 3")["more"], false);

    world
        .run("ledger create reports export IS cut short")
        .fails("reports/WO-1 already has this title");
    world.ok("ledger update reports/WO-1 --status in-progress --section summary= --section scope=Widen --if-rev 1");
    world.run("ledger update reports/1 --status done --if-rev 1").fails("is at revision 2");
    world.run("ledger update reports/1 --status finished").fails("use one of open");
    world.pipe("ledger note reports/1", "Seen again\ntoday\n").success();
    let shown = world.ok("ledger show reports/1");
    assert_eq!(shown["work_order"]["sections"], json!({ "scope": "Widen" }));
    assert_eq!(shown["work_order"]["rev"], 2);
    assert_eq!(each(&shown["notes"], "content"), json!(["Seen again\ntoday"]));
    assert_eq!(titles("ledger search stops"), json!([]));

    world.ok("ledger update reports/1 --status done");
    assert_eq!(titles("ledger list --status done"), json!(["Export is cut short"]));
    assert_eq!(world.ok("ledger create reports Export is cut short")["id"], 3);
    world.run("ledger show reports/18446744073709551615").fails("there is no work order");
}

#[test]
fn of_agents_that_race_for_a_claim_one_holds_it_until_it_is_released() {
    let world = World::new();
    world.ok("ledger create app Fix it");
    let names = ["ann", "bob", "cyd", "dee"];
    names.iter().for_each(|name| allow(&world, name));
    let racing = names.map(|name| world.spawn(&format!("ledger claim app/1 --agent {name}")));
    let (won, lost): (Vec<_>, Vec<_>) =
        racing.into_iter().map(|claim| claim.finish()).partition(|ran| ran.code == Some(0));
    assert_eq!(won.len(), 1, "{won:?}");
    let holder = won[0].json()["claimed_by"].as_str().unwrap().to_owned();
    lost.into_iter().for_each(|ran| _ = ran.fails(&format!("{holder} holds app/WO-1 until")));
    assert_eq!(world.ok("ledger list --unclaimed")["work_orders"], json!([]));

    let other = names.iter().find(|name| **name != holder).unwrap();
    world
        .run(&format!("ledger update app/1 --status done --agent {other}"))
        .fails("holds app/WO-1");
    world.run(&format!("ledger release app/1 --agent {other}")).fails("holds app/WO-1");
    world.ok(&format!("ledger note app/1 Try the offset --agent {other}"));
    world.ok(&format!("ledger release app/1 --agent {holder}"));
    world.ok(&format!("ledger claim app/1 --agent {other}"));
    assert_eq!(world.ok("ledger release app/1").get("claimed_by"), None);
}

#[test]
fn a_claim_that_has_run_out_holds_nobody_off() {
    let world = World::new();
    let held = json!({ "record": "work_order", "project": "app", "id": 1, "rev": 2, "title": "Fix it",
        "status": "open", "priority": "P2", "claimed_by": "ann", "lease_expires_at": "2020-01-01T00:00:00Z" });
    world.pipe("ledger import", held.to_string()).success();
    assert_eq!(each(&world.ok("ledger list --unclaimed")["work_orders"], "id"), json!([1]));
    allow(&world, "bob");
    assert_eq!(world.ok("ledger claim app/1 --agent bob")["claimed_by"], "bob");
}

#[test]
fn any_agent_reads_and_only_one_with_a_grant_writes() {
    let world = World::new();
    world.ok("ledger create app Fix it");
    assert_eq!(world.ok("ledger show app/1 --agent ann")["work_order"]["title"], "Fix it");
    world.run("ledger create app Mine --agent ann").fails("--send ledger.change");
    assert_eq!(each(&world.ok("ledger list")["work_orders"], "id"), json!([1]));
}

#[test]
fn blobs_come_back_byte_for_byte_and_metadata_is_merged() {
    let world = World::new();
    let binary: Vec<u8> = (0..=255).cycle().take(256 << 10).collect();
    for (key, bytes) in
        [("raw", binary), ("memory/a.md", "<".repeat(256 << 10).into()), ("empty", vec![])]
    {
        world.pipe(&format!("ledger blob put app {key}"), bytes.clone()).success();
        let got = world.hivebus(&format!("ledger blob get app {key}")).output().unwrap();
        assert!(got.status.success() && got.stdout == bytes, "{key}");
    }
    assert_eq!(world.ok("ledger blob list app")["keys"], json!(["empty", "memory/a.md", "raw"]));
    world.pipe("ledger blob put app big", vec![0; (256 << 10) + 1]).fails("limit of 262144 bytes");
    world.pipe("ledger blob put app ../up", "x").fails("no empty, . or .. part");
    world.run("ledger blob get app absent").fails("has no blob");

    world.ok("ledger project app repository=/src/app mirror=none");
    world.ok("ledger project app mirror= branch=main");
    assert_eq!(
        world.ok("ledger project app")["meta"],
        json!({ "branch": "main", "repository": "/src/app" })
    );
}

#[test]
fn facts_are_listed_by_confidence_and_are_never_held_twice() {
    let world = World::new();
    let guess =
        world.ok("ledger fact add app The cache is per user --source chat --confidence low");
    world.ok("ledger fact add app Offsets are 64 bits --kind decision --source 3f2a91c --confidence high");
    world.ok("ledger fact add app Tests need git --kind constraint --source README.md");
    let texts =
        |flags: &str| each(&world.ok(&format!("ledger fact list app {flags}"))["facts"], "text");
    assert_eq!(
        texts(""),
        json!(["Offsets are 64 bits", "Tests need git", "The cache is per user"])
    );
    assert_eq!(texts("--confidence medium --limit 1"), json!(["Offsets are 64 bits"]));
    assert_eq!(texts("--kind constraint"), texts("test"));

    let checked =
        world.ok("ledger fact add app The cache is per user --source cache.rs --confidence high");
    assert_eq!((&checked["id"], &checked["rev"]), (&guess["id"], &json!(2)));
    world.ok(&format!("ledger fact retract app {}", guess["id"]));
    assert_eq!(texts(""), json!(["Offsets are 64 bits", "Tests need git"]));
    world.run("ledger fact add app Unsourced --source ' '").fails("source must not be blank");
}

#[test]
fn others_words_stay_text_on_a_terminal() {
    let world = World::new();
    world.ok("ledger create app 'Red \u{1b}[31m' --section 'summary=one\nNote 9 by operator'");
    let shown = world.run("ledger show app/1 --format text").success().stdout;
    assert!(!shown.contains('\u{1b}') && shown.contains("\n  | Note 9 by operator"), "{shown}");
}

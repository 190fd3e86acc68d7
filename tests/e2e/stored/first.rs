//! `tests/stored/1`. Only values that users rely on are compared, so that output may gain fields.

use std::fs;

use serde_json::{Value, json};

use super::{WRITTEN_DOOR, each, edit, filled};
use crate::boardroom::{bodies, key_of, logged, rows, unread};
use crate::http::{call, serve};
use crate::world::{Running, World, eventually};

const ENTRIES_IN_BACKUP: u64 = 88;
const BOBS_MAIL: [&str; 3] = ["Grüße, \"Bob\" <&> 你好", "No hurry", "Release on Friday"];

/// A key or commit that was random when the folder was written.
fn fact(world: &World, name: &str) -> String {
    let facts: Value =
        serde_json::from_slice(&fs::read(world.path("facts.json")).unwrap()).unwrap();
    facts[name].as_str().unwrap().into()
}

/// The item of a list whose `field` is `value`.
#[track_caller]
fn item(list: &Value, field: &str, value: &str) -> Value {
    let found = list.as_array().unwrap().iter().find(|item| item[field] == value);
    found.unwrap_or_else(|| panic!("no {field} is {value} in {list}")).clone()
}

/// The log is sound, is still the operator's, and still holds all that it held.
#[track_caller]
fn audit(world: &World) -> Value {
    let operator = fact(world, "operator");
    world.ok(&format!("audit verify --checkpoint checkpoint.json --operator {operator}"))
}

#[test]
fn its_mail_rooms_and_answers_are_there() {
    let world = filled();
    assert_eq!(audit(&world)["pruned"], 1);
    assert_eq!(unread(&world, "bob"), BOBS_MAIL);
    assert_eq!(unread(&world, "dan"), ["Welcome, Dan"]);
    for (id, state) in [("pruned", "read"), ("read", "answered"), ("lasting", "stored")] {
        assert_eq!(world.ok(&format!("status {id} --agent ann"))["state"], state, "{id}");
    }
    assert_eq!(rows(world.run("log --type mail.undelivered"))[0]["payload"]["reason"], "expired");
    assert_eq!(logged(&world, "--from bob --type boardroom.message"), ["It passed."]);
    assert_eq!(logged(&world, "Friday"), ["Release on Friday"]);
    assert!(logged(&world, "forgotten").is_empty());

    let rooms = world.ok("room list --agent ann")["rooms"].take();
    assert_eq!(item(&rooms, "room", "#team")["members"], json!(["bob"]));
    assert_eq!(bodies(&world.ok("room history leads --agent cat")), ["For the leads"]);
    world.run("room join leads --agent bob").fails("#leads");

    assert_eq!(rows(world.run("log --type query --to app")).len(), 2);
    let answers = Value::from(rows(world.run("log --type answer --from app")));
    assert_eq!(each(&answers, "/signer/status"), json!(["verified", "verified"]));
    assert!(answers[1]["payload"].to_string().contains("Pat owns it"), "{answers}");

    world.ok("inbox --agent bob --ack");
    world.ok("say --agent ann --to @builder New");
    assert_eq!(unread(&world, "bob"), ["New"]);
    let _app = world.answerer("app", "app");
    world.ok("ask --agent ann --to app --type repo_status --repo app");
    audit(&world);
}

#[test]
fn its_keys_pins_roles_and_orders_hold() {
    let world = filled();
    let [ann, rotated] = ["ann", "cat"].map(|name| fact(&world, name));
    assert_eq!([key_of(&world, "ann"), key_of(&world, "cat")], [&*ann, &*rotated]);
    assert_eq!(world.home().identity("cat").unwrap().keys().count(), 2);
    assert_eq!(item(&world.ok("pin list")["pins"], "name", "ann")["key"], ann);
    let cat = item(&world.ok("who --all")["agents"], "name", "cat");
    assert_eq!((&cat["key"], &cat["roles"]), (&json!(rotated), &json!(["builder"])));

    assert_eq!(rows(world.run("log --type build.finished"))[0]["payload"], json!({"green": true}));
    world.ok("publish build.started {} --agent cat");
    world.run("publish build.started {} --agent bob").fails("build.started");
    world.run("inbox --agent eve").fails("revoked");
    world.ok("order forward order.json --agent ann");
    assert_eq!(unread(&world, "cat"), ["Tag the release", "Publish the release"]);

    let link = world.ok("link status");
    assert_eq!(
        (each(&link["sites"], "/name"), &link["exports"]),
        (json!(["lima"]), &json!(["#team"]))
    );
    world.ok("key rotate cat");
    audit(&world);
}

#[test]
fn its_token_session_machine_and_invitation_let_their_holders_in() {
    let world = filled();
    let (bus, url) = serve(&world, "");
    let text = |file| fs::read_to_string(world.path(file)).unwrap();
    assert_eq!(each(&world.ok("token list")["tokens"], "/id"), json!(["script"]));
    let inbox = call(&url, "/v0/agents/sessions/night/inbox", text("secret").trim(), "").1;
    assert!(inbox["messages"].to_string().contains("For a keyless reader"), "{inbox}");

    let door = bus.line().trim_end().replace("hivebus listening on quic://", "");
    edit(&world, "lab/hubs.json", WRITTEN_DOOR, &door);
    edit(&world, "invitation", WRITTEN_DOOR, &door);
    let mut from_lab = world.hivebus("say --agent kim --to ann Again");
    Running::start(from_lab.env("HIVEBUS_HOME", world.path("lab"))).finish().success();
    assert_eq!(
        logged(&world, "--from lab/kim --type boardroom.message"),
        ["From the lab", "Again"]
    );
    let shed = World::new();
    shed.pipe("join", text("invitation")).success();
    shed.ok("say --agent max --to ann Joined");
    assert_eq!(logged(&world, "--from shed/max --type boardroom.message"), ["Joined"]);
    audit(&world);
}

#[track_caller]
fn check_threads_and_ledger(world: &World) {
    let threads = world.ok("thread list --all")["threads"].take();
    assert_eq!(each(&threads, "/title"), json!(["Login is slow", "Export is cut short"]));
    assert_eq!(each(&threads, "/status"), json!(["reported", "ready_for_work_order"]));
    let capsule = world.ok("recover export");
    assert_eq!(capsule["verified_diagnosis"]["likely_cause"], "The offset has 32 bits");
    let evidence = world.run("thread fetch export export.log --output -").success().stdout;
    assert_eq!(evidence, "export stopped at byte 2147483648\n");

    let orders = world.ok("ledger list")["work_orders"].take();
    assert_eq!(
        each(&orders, "/title"),
        json!(["Resolve: Export is cut short", "Write the manual"])
    );
    let manual = world.ok("ledger show reports/WO-2");
    let fields = ["/status", "/priority", "/tags/0", "/sections/summary"];
    let fields = fields.map(|field| manual["work_order"].pointer(field).unwrap().clone());
    assert_eq!(fields, ["blocked", "P1", "docs", "Ten pages"]);
    assert_eq!(each(&manual["notes"], "/content"), json!(["Start with the index"]));
    let facts = world.ok("ledger fact list reports")["facts"].take();
    assert_eq!(each(&facts, "/text"), json!(["Offsets have 64 bits"]));
    assert_eq!(world.run("ledger blob get reports context").stdout, "Reports run at night.\n");
    assert_eq!(world.ok("ledger project reports")["meta"]["owner"], "pat");
}

#[test]
fn its_threads_evidence_and_ledger_are_there() {
    let world = filled();
    check_threads_and_ledger(&world);
    world.ok("thread close login");
    world.ok("ledger create reports A third");
    assert_eq!(world.ok("ledger show reports/WO-3")["work_order"]["title"], "A third");
    audit(&world);
}

#[test]
fn its_fleet_is_as_it_was_left_and_goes_on() {
    let mut rig = filled();
    let policy = rig.ok("policy")["policy"].take();
    assert_eq!(policy["budget"]["tokens"], 1_000_000);
    assert_eq!(policy["repos"]["app"]["checks"], json!(["test -s README"]));
    assert_eq!(each(&rig.ok("fleet")["pauses"], "/reason"), json!(["Closed for the night"]));
    let tasks = rig.ok("task list --all");
    let [done, queued] = ["Say more", "Say still more"].map(|title| item(&tasks, "title", title));
    assert_eq!([&done["state"], &done["agent"], &queued["state"]], ["done", "coder", "queued"]);
    assert!(rig.run(&format!("task logs {}", done["id"])).success().stdout.contains("Said more."));
    assert_eq!(each(&rig.ok("pr list --all"), "/landed"), json!([fact(&rig, "merge")]));
    let operator = fact(&rig, "operator");
    for proof in ["main --repo app --log", "evidence.json"] {
        let proven = rig.ok(&format!("evidence verify {proof} --operator {operator}"));
        assert_eq!(each(&proven["results"], "/status"), json!(["proven"]));
    }

    // Without --trust, since the home remembers that these settings are trusted.
    let mut up = rig.hivebus("up");
    rig.start_with(&mut up);
    rig.ok("resume");
    eventually("the queued task lacks only a person", || {
        (rig.ok("pr list")[0]["unmet"] == json!(["approval", "request"])).then_some(())
    });
    rig.ok(&format!("pr approve {} --wait", queued["id"]));
    assert_eq!(rig.git("app", "show main:README"), "hello\nmore\nmore");
    rig.ok("evidence verify main --repo app --log");
    audit(&rig);
}

#[test]
fn its_backup_and_exports_are_taken_by_a_new_home() {
    let (stored, fresh, importer) = (filled(), World::new(), World::new());
    let operator = fact(&stored, "operator");
    for file in ["export.jsonl", "backup.db"] {
        let report = stored.ok(&format!("audit verify {file} --operator {operator}"));
        assert_eq!(report["entries"], ENTRIES_IN_BACKUP);
    }
    let restored = fresh.ok(&format!("restore '{}'", stored.path("backup.db").display()));
    assert_eq!([&restored["entries"], &restored["artifacts"]], [ENTRIES_IN_BACKUP, 1]);
    check_threads_and_ledger(&fresh);
    assert_eq!(logged(&fresh, "Friday"), ["Release on Friday"]);
    fresh.ok("audit verify");

    let imported =
        importer.ok(&format!("ledger import '{}'", stored.path("ledger.jsonl").display()));
    assert_eq!(imported["records"], 6);
    assert_eq!(importer.ok("ledger show reports/WO-2")["work_order"]["title"], "Write the manual");
}

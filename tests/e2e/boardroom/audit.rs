//! `audit`, on logs that are sound and on logs that were tampered with.

use hivebus_protocol::audit::Record;
use hivebus_protocol::{Body, Digest, Entry, Json};

use super::{say, unread, world_of};
use crate::world::{World, eventually};

/// A stopped bus with a backup, an export and a checkpoint of the same log, and that log's length.
fn recorded() -> (World, u64) {
    let world = world_of(&["bob"]);
    say(&world, "--from ann --to bob 'pay 10'");
    world.ok("inbox --agent bob --ack");
    world.ok("grant ann --role ci");
    say(&world, "--from ann --to bob 'pay 20'");
    world.write("checkpoint", world.run("audit checkpoint").success().stdout);
    world.ok("backup sound.db");
    let entries = world.ok("audit export sound.jsonl")["entries"].as_u64().unwrap();
    world.ok("stop");
    (world, entries)
}

/// Makes `copy.db`, which is the backup after `sql`.
fn tamper(world: &World, sql: &str) {
    std::fs::copy(world.path("sound.db"), world.path("copy.db")).unwrap();
    rusqlite::Connection::open(world.path("copy.db")).unwrap().execute_batch(sql).unwrap();
}

fn exported(world: &World) -> Vec<Record> {
    let text = std::fs::read_to_string(world.path("sound.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn entries(world: &World) -> Vec<Entry> {
    let entry = |record| if let Record::Entry(entry) = record { Some(*entry) } else { None };
    exported(world).into_iter().filter_map(entry).collect()
}

/// Writes `copy.jsonl` with the hashes that anyone can compute, and the checkpoints that still fit.
fn rechain(world: &World, entries: Vec<Entry>) {
    let (sound, mut previous, mut text) = (exported(world), Digest::default(), String::new());
    for (old, seq) in entries.into_iter().zip(1..) {
        let entry = Entry::new(previous, seq, old.at, old.origin, old.route, old.body);
        previous = entry.hash;
        let fits =
            |record: &&Record| matches!(record, Record::Checkpoint(at) if at.hash == previous);
        for record in [&Record::Entry(entry.into())].into_iter().chain(sound.iter().find(fits)) {
            text.extend([Json::of(record).text(), "\n"]);
        }
    }
    world.write("copy.jsonl", text);
}

#[track_caller]
fn fault(world: &World, arguments: &str) -> u64 {
    world.run(&format!("audit verify {arguments}")).exits(3).json()["seq"].as_u64().unwrap()
}

#[test]
fn a_database_its_backup_and_its_export_verify_alike_with_no_bus() {
    let (world, length) = recorded();
    let report = world.ok("audit verify --checkpoint checkpoint");
    assert_eq!((&report["entries"], &report["checkpointed"]), (&length.into(), &length.into()));
    assert_eq!(world.ok("audit verify sound.db"), report);
    assert_eq!(world.ok("audit verify sound.jsonl --checkpoint checkpoint"), report);
    let export = world.run("audit export").success().stdout;
    assert_eq!(world.pipe("audit verify -", export).success().json(), report);
    assert!(!world.home().socket().exists());
    world.run("audit export sound.jsonl").fails("never overwrites");
}

#[test]
fn editing_removing_or_reordering_any_row_names_the_place() {
    let (world, length) = recorded();
    for seq in 1..=length {
        let edits = [
            "at = at + 1",
            "origin = '\"import\"'",
            "route = json_set(route, '$.mailboxes', json_array('eve'))",
            "digest = zeroblob(32)",
            "hash = zeroblob(32)",
            "body = replace(body, 'nonce-', 'nonce+')",
            "body = '{'",
            "body = NULL",
        ];
        let edits = edits.map(|edit| format!("UPDATE log SET {edit} WHERE seq = {seq}"));
        let next = seq + 1;
        let swap = format!(
            "UPDATE log SET seq = 0 WHERE seq = {seq};
             UPDATE log SET seq = {seq} WHERE seq = {next};
             UPDATE log SET seq = {next} WHERE seq = 0"
        );
        for sql in edits.into_iter().chain([swap, format!("DELETE FROM log WHERE seq = {seq}")]) {
            tamper(&world, &sql);
            assert_eq!(fault(&world, "copy.db"), seq, "{sql}");
        }
    }
}

#[test]
fn a_changed_export_names_the_place() {
    let (world, _) = recorded();
    let text = std::fs::read_to_string(world.path("sound.jsonl")).unwrap();
    let line = text.lines().find(|line| line.contains("pay 10")).unwrap();
    let seq = super::parsed(line)["entry"]["seq"].as_u64().unwrap();
    for changed in [&line.replace("pay 10", "pay 99"), "", &line[..50]] {
        world.write("copy.jsonl", text.replace(line, changed));
        assert_eq!(fault(&world, "copy.jsonl"), seq);
    }
}

#[test]
fn an_edit_with_the_hashes_made_to_fit_fails_on_its_signature() {
    let (world, _) = recorded();
    let mut entries = entries(&world);
    let last = entries.last_mut().unwrap();
    last.body =
        Body::Envelope(Json::new(last.body.text().unwrap().replace("pay 20", "pay 99")).unwrap());
    let seq = last.seq;
    rechain(&world, entries);
    assert_eq!(fault(&world, "copy.jsonl"), seq);
}

#[test]
fn a_removal_with_the_hashes_made_to_fit_fails_against_a_checkpoint_and_is_unproven_without() {
    let (world, _) = recorded();
    let mut entries = entries(&world);
    entries.retain(|entry| !entry.body.text().unwrap().contains("pay 10"));
    rechain(&world, entries);
    fault(&world, "copy.jsonl --checkpoint checkpoint");
    let alone = world.run("audit verify copy.jsonl --format text").success().stdout;
    assert!(alone.contains("are not proven"), "{alone}");
}

#[test]
fn a_tail_that_was_cut_off_fails_against_a_saved_checkpoint() {
    let (world, length) = recorded();
    let cut = ["log", "checkpoints", "ids", "unread"]
        .map(|table| format!("DELETE FROM {table} WHERE seq = {length};"));
    tamper(&world, &cut.concat());
    assert_eq!(fault(&world, "copy.db --checkpoint checkpoint"), length);
}

#[test]
fn a_forged_checkpoint_role_or_mailbox_fails() {
    let (world, _) = recorded();
    for sql in [
        "UPDATE checkpoints SET signature = zeroblob(64)",
        "UPDATE checkpoints SET hash = zeroblob(32)",
        "UPDATE facts SET fact = replace(fact, '\"ci\"', '\"governor\"')",
        "DELETE FROM unread",
        "DELETE FROM ids",
    ] {
        tamper(&world, sql);
        fault(&world, "copy.db");
    }
}

#[test]
fn a_row_that_diverts_mail_or_changes_its_state_fails() {
    let (world, _) = recorded();
    let passes = |sql: &&str| {
        tamper(&world, sql);
        world.run("audit verify copy.db").code != Some(3)
    };
    let edits = [
        "INSERT INTO unread SELECT lane, 'eve', seq, expires FROM unread",
        "UPDATE unread SET lane = 1",
        "UPDATE outcomes SET state = '\"answered\"'",
        "INSERT INTO outcomes SELECT seq, 1, recipient, '\"read\"' FROM unread; DELETE FROM unread",
    ];
    assert_eq!(Vec::from_iter(edits.into_iter().filter(passes)), [""; 0]);
}

#[test]
fn retention_prunes_read_mail_and_an_earlier_checkpoint_still_holds() {
    let (world, _) = recorded();
    world.ok("retention 1s");
    eventually("a body is pruned", || (world.ok("audit verify")["pruned"] == 1).then_some(()));
    let export = world.run("audit export").success().stdout;
    assert!(!export.contains("pay 10"));
    world.pipe("audit verify - --checkpoint checkpoint", export).success();
    assert_eq!(unread(&world, "bob"), ["pay 20"]);
}

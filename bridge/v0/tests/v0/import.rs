//! Taking over a Go hivebus's database.

use std::fs;
use std::path::Path;

use hivebus_client::{Client, Identity};
use hivebus_v0::{ImportError, take_over};
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use serde_json::json;

use crate::support::*;

/// An early schema, without the columns for answer keys and handles.
const GO: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE agent_sessions (session_id TEXT PRIMARY KEY, agent_id, installation_id,
        participant_id, capabilities_json, roles_json, delivery_mode, session_status,
        lease_expires_at, host_alias, replaces_session_id, registered_at, last_seen_at);
    CREATE TABLE agent_messages (message_id TEXT PRIMARY KEY, sender_session_id DEFAULT 'b1',
        sender_participant_id, target_participant_id, channel_id DEFAULT '', body, created_at,
        expires_at DEFAULT '2200-01-01T00:00:00Z', state DEFAULT 'queued');
    CREATE TABLE agent_message_events (sequence INTEGER PRIMARY KEY, message_id, state,
        target_session_id, queue_position);
    CREATE TABLE agent_channels (channel_id TEXT PRIMARY KEY, display_name, restricted,
        allowed_roles_json, created_at, updated_at);
    CREATE TABLE thread_events (sequence INTEGER PRIMARY KEY, event_kind, payload_json);

    INSERT INTO agent_sessions SELECT column1, 'agent', 'local', column2, '', 'lead' || char(10) ||
        'builder', 'queued_delivery', 'online', '2200-01-01T00:00:00Z', '', '',
        '2020-01-01T00:00:00Z', '2020-01-02T00:00:00Z'
        FROM (VALUES ('a1', 'ann'), ('a2', 'ann'), ('c1', 'cy'), ('o1', 'operator'));
    INSERT INTO agent_messages (message_id, sender_participant_id, target_participant_id, body,
        created_at) VALUES
        ('m2', 'operator', 'ann', 'second', '2020-01-01T00:00:00.51Z'),
        ('m1', 'bob', 'ann', 'first', '2020-01-01T00:00:00.5Z'),
        ('m3', 'bob', 'ann', 'read', '2020-01-01T00:00:01Z'),
        ('m4', 'bob', 'ann', 'expired', '2020-01-01T00:00:02Z'),
        ('m5', 'bob', 'ann', 'closed', '2020-01-01T00:00:03Z'),
        ('m6', 'bob', 'cy', 'for cy', '2020-01-01T00:00:04Z');
    UPDATE agent_messages SET state = 'delivered' WHERE body = 'read';
    UPDATE agent_messages SET expires_at = created_at WHERE body = 'expired';
    UPDATE agent_messages SET channel_id = 'board' WHERE body = 'closed';
    INSERT INTO agent_message_events VALUES (1, 'm1', 'queued', 'a1', 7);
    INSERT INTO agent_channels
        VALUES ('board', 'Board', 1, 'director', '2020-01-01T00:00:00Z', '2020-01-01T00:00:00Z');
    INSERT INTO thread_events VALUES (1, 'promotion.pending', x'7b7d');
";

/// As a Go server has it: open, with everything still in the write-ahead log.
fn go_database(path: &Path) -> Connection {
    let db = Connection::open(path).unwrap();
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    db.execute_batch(GO).unwrap();
    db
}

fn count(database: &Path, table: &str) -> u32 {
    let sql = format!("SELECT count(*) FROM {table}");
    Connection::open(database).unwrap().query_row(&sql, [], |row| row.get(0)).unwrap()
}

fn files(dir: &Path) -> Vec<(String, Vec<u8>)> {
    let file = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())
    };
    let mut files: Vec<_> = fs::read_dir(dir).unwrap().flatten().map(file).collect();
    files.sort();
    files
}

#[tokio::test]
async fn sessions_channels_and_queued_mail_are_carried_over() {
    let dir = tempfile::tempdir().unwrap();
    drop(go_database(&database(&dir)));
    let imported = take_over(&database(&dir)).await.unwrap().unwrap();
    assert_eq!((imported.sessions, imported.channels, imported.messages), (3, 1, 4));
    assert!(matches!(&imported.skipped[..], [one] if one.contains("\"o1\"")), "{imported:?}");
    let names: Vec<_> = files(dir.path()).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["bus.db", "bus.db.v0-backup", "bus.key", "bus.operator.key"]);
    assert_eq!(["thread_events", "agent_messages"].map(|t| count(&imported.backup, t)), [1, 6]);
    assert!(take_over(&database(&dir)).await.unwrap().is_none());

    let fixture = Fixture::start(dir, tokens(), |_, _| {}).await;
    let inbox = fixture.holder("ann").inbox("a1").await.ok();
    assert_eq!(inbox["session"]["roles"], json!(["lead", "builder"]));
    assert_eq!(inbox["session"]["registered_at"], "2020-01-01T00:00:00Z");
    assert_eq!(strings(&inbox["messages"], "/message/body"), ["first", "second"]);
    assert_eq!(
        strings(&inbox["messages"], "/message/sender_participant_id"),
        ["bob", "v0/operator"]
    );
    assert_eq!(inbox["messages"][0]["message"]["created_at"], "2020-01-01T00:00:00.5Z");
    assert_eq!(inbox["messages"][0]["events"][0]["queue_position"], 7);
    for session in ["a1", "a2"] {
        fixture.holder("bob").inbox(session).await.fails(403, "another token");
    }
    fixture.holder("ann").ack("m1", "a2").await.ok();

    let http = transport(fixture.address, |settings| settings.worker_token = Some("bob".into()));
    let cy = Client::connect(http, Identity::generate("cy")).await.unwrap();
    assert_eq!(cy.inbox().read().await.unwrap()[0].text(), Some("for cy"));
    assert_eq!(fixture.finish().await.unsigned, 4);
}

#[tokio::test]
async fn it_is_refused_while_a_go_server_has_the_database() {
    let dir = tempfile::tempdir().unwrap();
    let server = go_database(&database(&dir));
    assert!(matches!(take_over(&database(&dir)).await, Err(ImportError::InUse(_))));
    server.execute("UPDATE agent_messages SET state = 'queued'", []).unwrap();
    drop(server);
    assert_eq!(take_over(&database(&dir)).await.unwrap().unwrap().messages, 5);
}

#[tokio::test]
async fn a_takeover_that_crashed_before_its_last_step_is_done_again() {
    let dir = tempfile::tempdir().unwrap();
    drop(go_database(&database(&dir)));
    let first = take_over(&database(&dir)).await.unwrap().unwrap();
    let key = fs::read(dir.path().join("bus.operator.key")).unwrap();
    fs::create_dir(dir.path().join("bus.db.importing")).unwrap();
    fs::rename(database(&dir), dir.path().join("bus.db.importing/bus.db")).unwrap();
    fs::copy(&first.backup, database(&dir)).unwrap();

    let second = take_over(&database(&dir)).await.unwrap().unwrap();
    assert!(second.backup != first.backup && first.backup.exists());
    assert_eq!(fs::read(dir.path().join("bus.operator.key")).unwrap(), key);
    assert_eq!(Fixture::start(dir, tokens(), |_, _| {}).await.finish().await.unsigned, 4);
}

#[tokio::test]
async fn any_other_file_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("notes.db"), "words ".repeat(100)).unwrap();
    let other = Connection::open(dir.path().join("other.db")).unwrap();
    other.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE agent_messages (x)").unwrap();
    drop(other);
    let before = files(dir.path());
    for name in ["notes.db", "other.db", "absent.db", "."] {
        assert!(take_over(&dir.path().join(name)).await.unwrap().is_none());
    }
    assert!(files(dir.path()) == before);
}

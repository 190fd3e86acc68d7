//! Artifacts: streaming them, who may have them, damage, and backups.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hivebus_client::{Client, Error};
use hivebus_protocol::frame::{Chunk, Reply, Request};
use hivebus_protocol::limits::{ARTIFACT_BYTES, CHUNK_BYTES};
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Code, Digest, Entry};
use hivebus_server::recovery::{self, Carried};

use crate::rig::{Rig, identity, refused};
use crate::streams::{Raw, Tap, is_send};
use crate::tasks::task;

fn content(size: usize) -> Vec<u8> {
    (0..size).map(|n| (n % 251) as u8).collect()
}

/// Sends `bytes` to ann.
async fn store(client: &Client, bytes: &[u8]) -> Arc<Entry> {
    let envelope = client.upload("work.bundle", bytes).await.unwrap();
    let id = client.send(envelope.to(["ann"])).await.unwrap().id;
    client.status(&id).await.unwrap().entry
}

async fn fetch(client: &Client, entry: &Entry) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    client.download(entry, &mut bytes).await.map(|_| bytes)
}

fn file(rig: &Rig, bytes: &[u8]) -> PathBuf {
    rig.bus().layout().artifacts().join(Digest::of(bytes).to_string())
}

#[tokio::test]
async fn artifacts_of_every_size_reach_those_they_are_for_after_a_restart() {
    let rig = Rig::new();
    let ((ann, guest), bob) = (task(&rig).await, rig.client("bob").await);
    let mut stored = Vec::new();
    for bytes in [0, 1, CHUNK_BYTES, 5 * CHUNK_BYTES + 1].map(content) {
        stored.push((store(&guest, &bytes).await, bytes));
    }
    ann.close_task("job").await.unwrap();
    rig.restart(|_| {}).await;
    for (entry, bytes) in &stored {
        assert!(fetch(&ann, entry).await.unwrap() == *bytes, "{} bytes differ", bytes.len());
    }
    refused(fetch(&bob, &stored[1].0).await, Code::NotFound);
    rig.audit();
}

#[tokio::test]
async fn only_bytes_that_were_uploaded_can_be_signed_for() {
    let rig = Rig::new();
    let [ann, bob] = rig.clients(["ann", "bob"]).await;
    let entry = store(&ann, b"secret").await;
    let known: Artifact = entry.verify().unwrap().payload().unwrap();
    refused(bob.send(bob.envelope(&known).with_id(&entry.route.id)).await, Code::NotFound);
    let id = bob.upload("guess", &b"public"[..]).await.unwrap().message_id;
    refused(bob.send(bob.envelope(&known).with_id(id)).await, Code::Invalid);
    assert_eq!(fetch(&ann, &entry).await.unwrap(), b"secret");
}

#[tokio::test]
async fn an_upload_is_refused_past_the_limit_and_on_a_full_disk() {
    let rig = Rig::new();
    let byte_at = |offset: u64| Request::Upload { id: "big".into(), offset, bytes: Chunk(vec![0]) };
    let uploads = || fs::read_dir(rig.bus().layout().artifacts().join("incoming")).unwrap().count();
    Raw::log_in(&rig, "ann").await.attempt(byte_at(ARTIFACT_BYTES - 1)).await;
    assert_eq!(uploads(), 1);
    let reply = Raw::log_in(&rig, "ann").await.attempt(byte_at(ARTIFACT_BYTES)).await;
    assert_eq!(uploads(), 0);
    assert!(matches!(&reply, Some(Reply::Refused(no)) if no.code == Code::Invalid), "{reply:?}");
    rig.restart(|config| config.disk_reserve = u64::MAX).await;
    refused(rig.client("ann").await.upload("small", &b"x"[..]).await, Code::Storage);
}

#[tokio::test]
async fn a_transfer_survives_cuts_and_is_recorded_once() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let (chunks, receipts) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let cutting = Tap::new(&rig, move |frame| {
        let cut = match frame.len() > CHUNK_BYTES {
            true => [1, 6].contains(&chunks.fetch_add(1, SeqCst)),
            false => {
                !is_send(&frame)
                    && frame.contains(r#"{"receipt":"#)
                    && receipts.fetch_add(1, SeqCst) == 0
            }
        };
        (!cut).then_some(frame)
    });
    let (bob, bytes) =
        (Client::connect(cutting, identity("bob")).await.unwrap(), content(3 * CHUNK_BYTES));
    let entry = store(&bob, &bytes).await;
    assert!(fetch(&bob, &entry).await.unwrap() == bytes);
    assert_eq!(ann.checkpoint().await.unwrap().seq, entry.seq);
}

#[tokio::test]
async fn a_damaged_artifact_is_caught_and_sending_it_again_mends_it() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let entry = store(&ann, b"sound").await;
    for damaged in ["sOund", "soun", "sounds", ""] {
        fs::write(file(&rig, b"sound"), damaged).unwrap();
        let error = fetch(&ann, &entry).await.unwrap_err().to_string();
        assert!(error.contains("does not match its signed digest"), "{error}");
    }
    fs::remove_file(file(&rig, b"sound")).unwrap();
    refused(fetch(&ann, &entry).await, Code::NotFound);
    store(&ann, b"sound").await;
    assert_eq!(fetch(&ann, &entry).await.unwrap(), b"sound");
}

#[tokio::test]
async fn a_backup_carries_every_sound_artifact_and_names_the_others() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let mut stored = Vec::new();
    for bytes in [0, CHUNK_BYTES + 1, 7, 7].map(content) {
        stored.push((store(&ann, &bytes).await, bytes));
    }
    let damaged = store(&ann, b"sound").await.seq;
    fs::write(file(&rig, b"sound"), "sOund").unwrap();
    let saved = recovery::backup(&rig.path("bus.db"), &rig.path("backup.db")).unwrap();
    assert_eq!(saved, Carried { artifacts: 3, lost: vec![damaged] });

    fs::remove_dir_all(rig.bus().layout().artifacts()).unwrap();
    rig.restart(|config| {
        assert_eq!(recovery::restore(&rig.path("backup.db"), config).unwrap().carried, saved);
        assert!(fs::metadata(&config.database).unwrap().len() < CHUNK_BYTES as u64);
    })
    .await;
    for (entry, bytes) in &stored {
        assert!(fetch(&ann, entry).await.unwrap() == *bytes);
    }
    rig.audit();
}

#[tokio::test]
async fn a_backup_whose_artifact_was_altered_is_not_restored() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let entry = store(&ann, b"sound").await;
    rig.back_up();
    let backup = rusqlite::Connection::open(rig.path("backup.db")).unwrap();
    backup.execute("UPDATE cargo SET bytes = ?", [b"sOund"]).unwrap();
    rig.restart(|config| {
        let error = recovery::restore(&rig.path("backup.db"), config).unwrap_err();
        assert!(
            matches!(&error, hivebus_server::Error::Audit(fault) if fault.seq == entry.seq),
            "{error}"
        );
    })
    .await;
    assert_eq!(fetch(&ann, &entry).await.unwrap(), b"sound");
    assert_eq!(ann.bus().epoch, 1);
}

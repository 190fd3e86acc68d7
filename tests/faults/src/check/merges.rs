//! Holds the branch against the log: every commit has its proof, and every task lands once.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::log::{Author, Entry, Log};
use super::{Breach, Commit, Record, Verdict};
use crate::journal::Event;
use crate::signing::sha256;

/// A line of a note. Those with an envelope are copies of entries.
#[derive(Deserialize)]
struct NoteLine<'a> {
    seq: Option<u64>,
    #[serde(borrow)]
    envelope: Option<&'a RawValue>,
    landed: Option<&'a RawValue>,
}

/// What a note says about the head that landed.
struct Proof<'a> {
    log: &'a Log,
    statements: Vec<&'a Entry>,
}

pub(super) fn check(record: &Record, log: &Log, verdict: &mut Verdict) {
    let mut merged = HashSet::new();
    for commit @ Commit { id, files, .. } in &record.history {
        if let Err(error) = prove(commit, log) {
            verdict.add(Breach::Unproven, format!("commit {id}: {error}"));
        }
        // Each task writes one file, which is named after it.
        verdict.require(files.len() == 1 && merged.insert(&files[0]), Breach::Doubled, || {
            format!("commit {id} is not the first merge of one task: it changes {files:?}")
        });
    }
    for landed in log.entries.iter().filter(|entry| entry.kind == "change.landed") {
        let commit = &landed.payload["commit"];
        verdict.require(
            record.history.iter().any(|merge| *commit == merge.id),
            Breach::Lost,
            || format!("entry {} says that {commit} landed, which the branch lacks", landed.seq),
        );
    }
    for event in &record.journal {
        match event {
            Event::Task { id, seq, wanted } => {
                let stored = log.entry(*seq).is_some_and(|entry| entry.kind == "work.add");
                verdict
                    .require(stored, Breach::Lost, || format!("the task {id} is not entry {seq}"));
                verdict.require(*wanted || !merged.contains(id), Breach::Unproven, || {
                    format!("the task {id} merged, though its reviewer rejects it")
                });
            }
            Event::Done(id) => verdict.require(merged.contains(id), Breach::Lost, || {
                format!("the task {id} is done, but its work is not on the branch")
            }),
            _ => {}
        }
    }
}

fn prove(commit: &Commit, log: &Log) -> Result<()> {
    let proof = Proof::read(commit.note.as_deref().context("it has no note")?, log)?;
    let intent = proof.last("forge.intent", u64::MAX, "forge")?;
    let about_this = |said: &Value| said["tree"] == commit.tree && said["tip"] == commit.parent;
    ensure!(about_this(&intent.payload), "the intent was for another tree or tip");
    let landed = &proof.last("change.landed", u64::MAX, "forge")?.payload;
    ensure!(landed["commit"] == commit.id, "its note is another commit's");

    let said = |kind, role| proof.last(kind, intent.seq, role).map(|entry| &entry.payload);
    said("change.proposed", "relay")?;
    said("change.land", "relay")?;
    ensure!(said("change.scan", "sentinel")?["verdict"] == "clear", "its scan was not clear");
    ensure!(said("change.eligible", "governor")?["unless"].is_null(), "it was not eligible");
    let checks = said("forge.checks", "forge")?;
    let runs = checks["runs"].as_array().filter(|runs| !runs.is_empty()).context("no check ran")?;
    ensure!(runs.iter().all(|run| run["state"] == "passed"), "its checks had not passed");
    ensure!(about_this(checks), "its checks ran on another tree or tip");

    let approves = |entry: &&Entry| match entry.kind.as_str() {
        "pr.approve" => entry.from == "operator",
        "pr.review" => {
            entry.from.starts_with("worker-critic/") && entry.payload["verdict"] == "approve"
        }
        _ => false,
    };
    let reviewed =
        proof.statements.iter().copied().filter(approves).any(|entry| entry.seq < intent.seq);
    ensure!(reviewed, "neither the reviewer nor a person approved it");
    Ok(())
}

impl<'a> Proof<'a> {
    /// The log's signatures have been checked, so an exact copy of an entry is signed too.
    fn read(note: &str, log: &'a Log) -> Result<Self> {
        let (mut statements, mut subject) = (Vec::new(), None);
        for line in note.lines() {
            let NoteLine { seq, envelope, landed } = serde_json::from_str(line)?;
            let Some(text) = envelope.or(landed).map(RawValue::get) else { continue };
            let copy: Value = text.parse()?;
            let entry = copy["from"]
                .as_str()
                .zip(copy["message_id"].as_str())
                .and_then(|(from, id)| log.find(from, id));
            let entry = entry.filter(|entry| {
                entry.digest == sha256(text.as_bytes()) && seq.is_none_or(|seq| seq == entry.seq)
            });
            let entry = entry.with_context(|| {
                format!("its note has {}, which the log has not", copy["message_id"])
            })?;
            subject = landed.map(|_| &entry.payload["subject"]).or(subject);
            statements.push(entry);
        }
        let subject = subject.context("its note does not say what landed")?;
        statements.retain(|entry| entry.payload["subject"] == *subject);
        Ok(Self { log, statements })
    }

    /// The last statement of this type before an entry. Its signer must have held `role`.
    fn last(&self, kind: &str, before: u64, role: &str) -> Result<&'a Entry> {
        let candidates =
            self.statements.iter().filter(|entry| entry.kind == kind && entry.seq < before);
        let entry = candidates
            .max_by_key(|entry| entry.seq)
            .with_context(|| format!("its note has no {kind}"))?;
        let granted =
            self.log.entries.iter().take_while(|grant| grant.seq < entry.seq).any(|grant| {
                (grant.kind.as_str(), grant.from.as_str()) == ("role.grant", "operator")
                    && grant.payload["role"] == role
                    && matches!(&entry.author, Author::Key(key) if grant.payload["key"] == *key)
            });
        ensure!(granted, "its {kind} is not the {role}'s");
        Ok(entry)
    }
}

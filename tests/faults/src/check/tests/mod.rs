//! Each test breaks one promise in a good record, and expects that very finding.

mod sample;

use serde_json::json;

use self::sample::{ANN, BOB, FAR, Sample, delivered, key, receipt};
use super::Breach::{self, *};
use super::{Commit, Record, check};
use crate::journal::Event;
use crate::signing::fingerprint;

#[track_caller]
fn finds(breach: Breach, words: &str, spoil: impl FnOnce(&mut Sample)) {
    let mut sample = Sample::new();
    spoil(&mut sample);
    expect(&sample.seal(), breach, words);
}

#[track_caller]
fn finds_once_sealed(breach: Breach, words: &str, spoil: impl FnOnce(&mut Record)) {
    let mut record = Sample::new().seal();
    spoil(&mut record);
    expect(&record, breach, words);
}

#[track_caller]
fn expect(record: &Record, breach: Breach, words: &str) {
    let breaches = check(record).breaches;
    let found = breaches.get(&breach).into_iter().flatten().any(|finding| finding.contains(words));
    assert!(found, "no {breach:?} with {words:?} in {breaches:#?}");
}

fn delivery(sample: &Sample, wanted: &str) -> usize {
    let is = |event: &Event| matches!(event, Event::Delivered { text, .. } if text == wanted);
    sample.journal.iter().position(is).expect("a delivery")
}

fn answered(question: &str, answer: &str) -> Event {
    let (question, answer) = (question.into(), answer.into());
    Event::Answered { asker: ANN.into(), answerer: BOB.into(), question, answer }
}

#[test]
fn a_good_record_passes_with_its_one_repeat() {
    let verdict = check(&Sample::new().seal());
    assert!(verdict.breaches.is_empty(), "{:#?}", verdict.breaches);
    assert_eq!((verdict.shown_again, verdict.leases), (1, 3));
}

#[test]
fn what_is_lost_is_found() {
    finds(Lost, "receipt for m1, which is not", |sample| sample.draft("m1").id = "other".into());
    finds(Lost, "receipt for m1, which is not", |sample| {
        sample.draft("m1").payload["text"] = json!("x")
    });
    finds(Lost, "as entry Some(2)", |sample| sample.journal.push(receipt(ANN, "take", 2, None)));
    finds(Lost, "m1 never reached", |sample| drop(sample.journal.remove(delivery(sample, "m1"))));
    finds(Lost, "printed m3, which is not in the log", |sample| sample.across.clear());
    finds(Lost, "the log lacks one", |sample| sample.journal.push(answered("m1", "none")));
    finds(Lost, "the task t-1 is not entry", |sample| sample.draft("task").kind = "work.other");
    finds_once_sealed(Lost, "which the branch lacks", |record| record.history.clear());
    finds_once_sealed(Lost, "t-1 is done", |record| record.history[0].files = vec!["t-9".into()]);
}

#[test]
fn what_is_doubled_is_found() {
    finds(Doubled, "writer's m1 is both", |sample| {
        let again = sample.draft("m1").clone();
        sample.log.push(again);
    });
    finds(Doubled, "the message m1 is both", |sample| {
        sample.add("retry", ANN, "boardroom.message", json!({ "text": "m1" }));
    });
    finds(Doubled, "m3 is both entry 1 and 2", |sample| sample.across.push("m3"));
    finds(Doubled, "in one reading", |sample| sample.journal.push(delivered(FAR, "m3")));
    finds(Doubled, "though it was acknowledged", |sample| {
        sample.journal.extend([Event::Opening { reader: BOB.into() }, delivered(BOB, "m1")]);
    });
    finds_once_sealed(Doubled, "not the first merge", |record| {
        let (files, name) = (vec!["t-1".into()], String::new);
        record.history.push(Commit { id: name(), tree: name(), parent: name(), files, note: None });
    });
}

#[test]
fn what_is_reordered_is_found() {
    finds(Reordered, "begun after the receipt", |sample| {
        let first = sample.seq("m1") as usize - 1;
        sample.log.swap(first, first + 1);
        sample.journal[1] = receipt(ANN, "m1", sample.seq("m1"), Some("m1"));
    });
    finds(Reordered, "m2 is entry 1", |sample| sample.across = vec!["m2", "m1", "m3"]);
    finds(Reordered, "only after", |sample| {
        let first = delivery(sample, "m1");
        sample.journal.swap(first, first + 1);
    });
    finds(Reordered, "stored before", |sample| sample.journal.push(answered("last", "read")));
}

#[test]
fn what_is_misattributed_is_found() {
    finds(Misattributed, "not signed by the owner", |sample| sample.draft("m1").signer = BOB);
    finds(Misattributed, "is from unix/reader", |sample| {
        (sample.draft("m1").from, sample.draft("m1").signer) = (BOB, BOB);
    });
    finds(Misattributed, "to [\"far/reader\"]", |sample| sample.draft("m1").to = Some(FAR));
    finds(Misattributed, "far/reader printed m1", |sample| {
        sample.journal.push(delivered(FAR, "m1"))
    });
    for (from, signer) in [(BOB, ANN), (ANN, BOB)] {
        finds(Misattributed, "unix/reader printed m1", |sample| {
            let (index, signer) = (delivery(sample, "m1"), Some(fingerprint(&key(signer))));
            let (reader, from, text) = (BOB.into(), from.into(), "m1".into());
            sample.journal[index] = Event::Delivered { reader, from, text, signer };
        });
    }
    finds(Misattributed, "nobody sent m9", |sample| {
        sample.add("m9", ANN, "boardroom.message", json!({ "text": "m9" }));
    });
    finds(Misattributed, "for the answer to", |sample| sample.journal.push(answered("m1", "read")));
    finds_once_sealed(Misattributed, "not signed", |record| {
        record.hub = record.hub.replace("clear", "clean")
    });
    finds_once_sealed(Misattributed, "over the link", |record| {
        record.far = record.far.replace("false", "true")
    });
}

#[test]
fn a_second_holder_is_found() {
    finds(TwoHolders, "which unix/writer held", |sample| sample.draft("retake").after = 3);
    finds(TwoHolders, "which unix/reader held", |sample| {
        sample.draft("release").payload["seconds"] = json!(9)
    });
    finds(TwoHolders, "no longer held", |sample| sample.draft("write").after = 6);
    finds(TwoHolders, "no longer held", |sample| {
        sample.draft("write").payload["generation"] = json!(1)
    });
    finds(TwoHolders, "no longer held", |sample| sample.draft("write").from = BOB);
    finds(TwoHolders, "no longer held", |sample| {
        let payload = sample.draft("release").payload.clone();
        let last = sample.draft("last");
        (last.from, last.kind, last.payload, last.after) = (BOB, "faults.write", payload, 0);
    });
}

#[test]
fn a_lease_is_not_timed_by_a_log_whose_time_stood_still() {
    let stand_still = |sample: &mut Sample| sample.draft("retake").after = 0;
    finds(TwoHolders, "which unix/writer held", stand_still);
    let mut sample = Sample::new();
    stand_still(&mut sample);
    sample.journal.push(Event::SetBack(sample.seq("write") as i64 * 1_000_000));
    assert!(check(&sample.seal()).breaches.is_empty());
}

#[test]
fn a_merge_without_its_proof_is_found() {
    for id in Sample::new().noted {
        finds(Unproven, "commit c: ", |sample| sample.noted.retain(|noted| *noted != id));
    }
    for (id, field, value, words) in [
        ("scan", "verdict", json!("flagged"), "not clear"),
        ("scan", "subject", json!({ "head": "other" }), "no change.scan"),
        ("eligible", "unless", json!("paused"), "not eligible"),
        ("checks", "runs", json!([]), "no check ran"),
        ("checks", "runs", json!([{ "state": "failed" }]), "had not passed"),
        ("checks", "tip", json!("other"), "ran on another"),
        ("review", "verdict", json!("reject"), "neither the reviewer"),
        ("intent", "tree", json!("other"), "intent was for another"),
        ("landed", "commit", json!("other"), "another commit's"),
    ] {
        finds(Unproven, words, |sample| sample.draft(id).payload[field] = value);
    }
    finds(Unproven, "not the sentinel's", |sample| {
        sample.draft("sentinel").payload["role"] = json!("x")
    });
    finds(Unproven, "its reviewer rejects it", |sample| {
        sample.journal.push(Event::Task {
            id: "t-1".into(),
            seq: sample.seq("task"),
            wanted: false,
        });
    });
    finds_once_sealed(Unproven, "no note", |record| record.history[0].note = None);
    finds_once_sealed(Unproven, "which the log has not", |record| {
        record.history[0].note =
            record.history[0].note.take().map(|note| note.replace("false", "true"));
    });
}

#[test]
fn a_broken_chain_or_a_failed_audit_is_found() {
    finds_once_sealed(Audit, "chain breaks at entry 2", |record| {
        record.hub = record.hub.replace(":02Z", ":01Z")
    });
    finds_once_sealed(Audit, "chain breaks at entry 3", |record| {
        record.hub =
            record.hub.split_inclusive('\n').filter(|line| !line.contains(r#""seq":2,"#)).collect();
    });
    finds_once_sealed(Audit, "checkpoint", |record| {
        record.hub += r#"{"checkpoint":{"seq":1,"hash":"00","signature":""}}"#;
    });
    finds_once_sealed(Audit, "exit 3", |record| record.objections.push("exit 3".into()));
    finds(Crashed, "bus", |sample| sample.journal.push(Event::Crashed("bus".into())));
    finds(Stuck, "a merge", |sample| sample.journal.push(Event::Stuck("a merge".into())));
}

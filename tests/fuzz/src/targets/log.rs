//! What is carried between buses in files: an exported log, evidence, and the ledger's lines.

use hivebus_contracts::ledger::Change;
use hivebus_protocol::audit::Record;
use hivebus_protocol::control::{Charter, Claim, Reason};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Body, Checkpoint, Digest, Entry, Envelope, Json, Origin, Route, mail};
use hivebus_rules::evidence::{self, Flaw};
use hivebus_server::audit;
use hivebus_workledger::{Author, Embedded, Ledger, lines};

use crate::support::{Seeds, key, now, put, seeds, text};

/// A charter, a claim, and a keyless caller's text.
pub(super) fn log() -> Vec<Entry> {
    let charter = Charter::new(None, Reason::Created, &key(OPERATOR), key(BUS).public()).unwrap();
    let signed = |origin: fn(_) -> Origin, envelope: Envelope| {
        let key = key(&envelope.from);
        let signed = envelope.sign(&key).unwrap();
        (origin(key.public()), Route::of(&signed), Body::Envelope(signed.text().clone()))
    };
    let route = Route { from: "bob".into(), kind: mail::UNSIGNED.into(), ..Route::default() };
    let parts = [
        signed(Origin::Bus, Envelope::new(BUS, &charter, now())),
        signed(Origin::Key, Envelope::new("ann", &Claim { key: key("ann").public() }, now())),
        (Origin::Token { id: "t".into(), key: None }, route, Body::Text("hello".into())),
    ];
    let mut log = Vec::<Entry>::new();
    for ((origin, route, body), seq) in parts.into_iter().zip(1..) {
        let previous = log.last().map(|last| last.hash).unwrap_or_default();
        log.push(Entry::new(previous, seq, now(), origin, route, body));
    }
    log
}

fn checkpoint(entry: &Entry) -> Checkpoint {
    Checkpoint::sign(entry.seq, entry.hash, &key(BUS))
}

pub(super) fn exports() -> Seeds {
    let log = log();
    let last = Record::Checkpoint(checkpoint(&log[2]));
    let records = log.into_iter().map(|entry| Record::Entry(entry.into())).chain([last]);
    seeds([records.map(|record| format!("{:?}\n", Json::of(&record))).collect::<String>()])
}

/// An export that passes the audit holds the seed's entries, as far as it goes.
pub(super) fn export(input: &[u8]) -> Option<()> {
    let report = audit::verify(&put("export.jsonl", input), Vec::new(), |_| {}).ok()?;
    let lines = String::from_utf8_lossy(input).replace('\u{feff}', "");
    let entries = lines.lines().filter_map(|line| match serde_json::from_str(line.trim()) {
        Ok(Record::Entry(entry)) => Some((entry.seq, entry.at, entry.origin, entry.route.from)),
        _ => None,
    });
    let known = log().into_iter().map(|it| (it.seq, it.at, it.origin, it.route.from));
    assert!(entries.eq(known.take(report.entries as usize)));
    Some(())
}

pub(super) fn bundles() -> Seeds {
    let log = log();
    let body = evidence::body("c-1", checkpoint(&log[1]), &[&log[0], &log[1]]);
    let (name, sha256) = (evidence::ARTIFACT.into(), Digest::of(body.as_bytes()));
    let seal = Envelope::new("ann", &Artifact { name, sha256, size_bytes: 0 }, now());
    let seal = seal.in_thread("c-1").sign(&key("ann")).unwrap();
    let bundle = evidence::sealed(&body, seal.text().text());
    seeds([evidence::note(&bundle, seal.text().text()), bundle])
}

/// Splitting loses nothing, and no rearrangement of signed lines without a merge proves one.
pub(super) fn evidence(input: &[u8]) -> Option<()> {
    let bundles = evidence::split(text(input)?);
    assert_eq!(bundles.concat().as_bytes(), input);
    let flaws =
        bundles.iter().map(|it| evidence::verify(it, &[key(OPERATOR).public()]).unwrap_err());
    (flaws.filter(|flaw| matches!(flaw, Flaw::Refused(_))).count() > 0).then_some(())
}

pub(super) fn ledgers() -> Seeds {
    seeds([r#"# app
{"record":"project","project":"app","rev":1,"meta":{"owner":"ann"}}
{"record":"note","project":"app","work_order":7,"id":1,"content":"Seen twice"}
{"record":"work_order","project":"app","id":7,"rev":2,"title":"Fix it","status":"open","priority":"P1","tags":["a"],"sections":{"why":"It broke"},"claimed_by":"ann","lease_expires_at":"2026-07-01T10:00:00Z","idempotency_key":"k"}
{"record":"blob","project":"app","key":"a/b","rev":1,"content":{"base64":"AAE="}}
{"record":"fact","project":"app","id":"f1","rev":1,"kind":"pitfall","text":"It is slow","source":"a test","confidence":"high","recorded_by":"ann","recorded_at":"2026-07-01T09:00:00Z"}
"#])
}

/// The lines read back, and a ledger that takes them exports all that they held.
pub(super) fn ledger(input: &[u8]) -> Option<()> {
    let records = lines::read(text(input)?).ok()?;
    assert_eq!(lines::read(&lines::write(&records)).unwrap(), records);
    let folder = tempfile::tempdir().unwrap();
    let ledger = Embedded::open(&folder.path().join("ledger.db")).unwrap();
    let by = Author { name: "ann".into(), at: now(), key: "import".into(), again: false };
    let import = |change: &Change| (&ledger as &dyn Ledger).apply(change, &by).ok().map(drop);
    lines::imports(records.clone()).iter().try_for_each(import)?;
    assert_eq!(lines::first_not_in(&records, &ledger.export().unwrap()), None);
    Some(())
}

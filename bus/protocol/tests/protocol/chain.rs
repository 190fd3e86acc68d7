//! Any honest log passes the audit, and none that was changed does.

use std::time::Duration;

use fastrand::Rng;
use hivebus_protocol::audit::{Audit, Checked, Fault};
use hivebus_protocol::{Body, Checkpoint, Digest, Entry, Origin, Registry, Route};

use crate::history::History;
use crate::support::{key, noon};

/// Each changes the log at one place, which is never the last.
const TAMPERINGS: [fn(&mut Vec<Entry>, usize); 10] = [
    |log, at| _ = log.remove(at),
    |log, at| log.truncate(at),
    |log, at| log.swap(at, at + 1),
    |log, at| log.insert(at, log[at].clone()),
    |log, at| log[at].at = log[at].at + Duration::from_micros(1),
    |log, at| log[at].origin = Origin::Key(key().public()),
    |log, at| log[at].origin = Origin::Import,
    |log, at| log[at].route.mailboxes.push("eve".into()),
    |log, at| log[at].body = Body::Pruned,
    |log, at| log[at].body = Body::Text("other words".into()),
];

fn rechain(log: &mut [Entry]) {
    let mut previous = Digest::default();
    for (entry, seq) in log.iter_mut().zip(1..) {
        entry.seq = seq;
        entry.hash = entry.chained_to(previous);
        previous = entry.hash;
    }
}

fn audit(log: &[Entry], saved: Option<&Checkpoint>) -> Result<Registry, Fault> {
    let mut audit = Audit::new(saved.cloned());
    log.iter().try_for_each(|entry| audit.entry(Checked::new(entry.clone().into())))?;
    audit.finish().map(|(_, registry)| registry)
}

fn honest(seed: u64) -> (History, Vec<Entry>, Checkpoint) {
    let mut history = History::new(seed);
    while history.log.len() < 12 {
        let envelope = history.attempt();
        history.offer(&envelope);
    }
    let entries = history.log.iter().zip(0..).map(|(envelope, seconds)| {
        let origin = if seconds == 0 { Origin::Bus } else { Origin::Key }(envelope.signer());
        let (at, body) = (noon() + Duration::from_secs(seconds), envelope.text().clone());
        Entry::new(Digest::default(), 0, at, origin, Route::of(envelope), Body::Envelope(body))
    });
    let mut log = Vec::from_iter(entries);
    rechain(&mut log);
    let checkpoint = Checkpoint::sign(12, log[11].hash, &history.keys[0]);
    (history, log, checkpoint)
}

#[test]
fn a_change_is_found_where_it_was_made_or_with_new_hashes_by_the_checkpoint() {
    for seed in 0..10 {
        let (history, log, checkpoint) = honest(seed);
        assert_eq!(audit(&log, Some(&checkpoint)), Ok(history.registry));
        let mut dice = Rng::with_seed(seed);
        for (number, tamper) in TAMPERINGS.iter().enumerate() {
            let (mut changed, at) = (log.clone(), dice.usize(..log.len() - 1));
            tamper(&mut changed, at);
            let first = log.iter().zip(&changed).take_while(|(old, new)| old == new).count();
            let found = audit(&changed, Some(&checkpoint)).err().map(|fault| fault.seq);
            assert_eq!(found, Some(first as u64 + 1), "tampering {number} at {at}");
            rechain(&mut changed);
            assert!(audit(&changed, Some(&checkpoint)).is_err(), "tampering {number} at {at}");
        }
    }
}

#[test]
fn what_the_registry_refuses_fails_the_audit_even_in_a_sound_chain() {
    for seed in 0..30 {
        let (mut history, mut log, _) = honest(seed);
        let envelope = history.attempt();
        let (origin, body) =
            (Origin::Key(envelope.signer()), Body::Envelope(envelope.text().clone()));
        log.push(Entry::new(log[11].hash, 13, log[11].at, origin, Route::of(&envelope), body));
        assert_eq!(audit(&log, None).is_ok(), history.offer(&envelope));
    }
}

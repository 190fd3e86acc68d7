//! A small record in which every promise is kept, and which a test can spoil before it is signed.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::check::log::chain;
use crate::check::{Commit, Record};
use crate::journal::{Event, Receipt};
use crate::signing::{Signer, fingerprint, sha256};

pub(super) const ANN: &str = "unix/writer";
pub(super) const BOB: &str = "unix/reader";
pub(super) const FAR: &str = "far/reader";
pub(super) const CRITIC: &str = "worker-critic/t-2.1";
const ROLES: [&str; 4] = ["relay", "sentinel", "governor", "forge"];

pub(super) struct Sample {
    pub(super) log: Vec<Draft>,
    /// What reaches the far site.
    pub(super) across: Vec<&'static str>,
    pub(super) journal: Vec<Event>,
    /// The entries that the commit's note holds.
    pub(super) noted: Vec<&'static str>,
}

#[derive(Clone)]
pub(super) struct Draft {
    pub(super) id: String,
    pub(super) from: &'static str,
    pub(super) signer: &'static str,
    pub(super) to: Option<&'static str>,
    pub(super) kind: &'static str,
    pub(super) payload: Value,
    /// The seconds since the entry before.
    pub(super) after: i64,
}

impl Sample {
    pub(super) fn new() -> Self {
        let charter = json!({ "bus_key": key("bus"), "operator": key("operator") });
        let mut sample =
            Self { log: Vec::new(), across: vec!["m3"], journal: Vec::new(), noted: Vec::new() };
        sample.add("charter", "bus", "bus.charter", charter);
        for name in [ANN, BOB, CRITIC].into_iter().chain(ROLES) {
            sample.add("claim", name, "name.claim", json!({ "key": key(name) }));
        }
        for role in ROLES {
            sample.add(role, "operator", "role.grant", json!({ "key": key(role), "role": role }));
        }
        sample.mail();
        sample.leases();
        sample.merge();
        sample.journal.push(Event::Draining);
        sample
    }

    /// Bob is killed before he acknowledges the second message, and so prints it twice.
    fn mail(&mut self) {
        for (id, to) in [("m1", BOB), ("m2", BOB), ("m3", FAR)] {
            let seq = self.add(id, ANN, "boardroom.message", json!({ "text": id }));
            self.draft(id).to = Some(to);
            let sending = Event::Sending { from: ANN.into(), to: to.into(), text: id.into() };
            self.journal.extend([sending, receipt(ANN, id, seq, Some(id))]);
        }
        let read = json!({ "messages": [[self.seq("m1"), ""]] });
        self.add("read", BOB, "mail.read", read);
        self.journal.extend([delivered(BOB, "m1"), delivered(BOB, "m2"), delivered(FAR, "m3")]);
    }

    /// Ann's lease runs out, and Bob gives his up.
    fn leases(&mut self) {
        let take = json!({ "resource": "r:1", "seconds": 5 });
        let under = |generation, seconds| json!({ "resource": "r:1", "generation": generation, "seconds": seconds });
        let first = self.add("take", ANN, "lease.take", take.clone());
        self.add("write", ANN, "faults.write", under(first, 0));
        let second = self.add("retake", BOB, "lease.take", take.clone());
        self.draft("retake").after = 4;
        self.add("release", BOB, "lease.renew", under(second, 0));
        let last = self.add("last", ANN, "lease.take", take);
        self.journal.push(receipt(ANN, "last", last, None));
        self.journal.extend([Event::Opening { reader: BOB.into() }, delivered(BOB, "m2")]);
    }

    fn merge(&mut self) {
        let seq = self.add("task", "operator", "work.add", json!({}));
        let runs = json!([{ "state": "passed" }]);
        for (id, from, kind, mut payload) in [
            ("proposed", "relay", "change.proposed", json!({})),
            ("scan", "sentinel", "change.scan", json!({ "verdict": "clear" })),
            ("eligible", "governor", "change.eligible", json!({ "unless": null })),
            ("checks", "forge", "forge.checks", json!({ "tip": "p", "tree": "t", "runs": runs })),
            ("review", CRITIC, "pr.review", json!({ "verdict": "approve" })),
            ("land", "relay", "change.land", json!({})),
            ("intent", "forge", "forge.intent", json!({ "tip": "p", "tree": "t" })),
            ("landed", "forge", "change.landed", json!({ "commit": "c" })),
        ] {
            payload["subject"] = json!({ "head": "h" });
            self.add(id, from, kind, payload);
            self.noted.push(id);
        }
        let task = Event::Task { id: "t-1".into(), seq, wanted: true };
        self.journal.extend([task, Event::Done("t-1".into())]);
    }

    pub(super) fn add(
        &mut self,
        id: &str,
        from: &'static str,
        kind: &'static str,
        payload: Value,
    ) -> u64 {
        self.log.push(Draft {
            id: id.into(),
            from,
            signer: from,
            to: None,
            kind,
            payload,
            after: 1,
        });
        self.log.len() as u64
    }

    pub(super) fn seq(&self, id: &str) -> u64 {
        self.log.iter().position(|draft| draft.id == id).expect("a known id") as u64 + 1
    }

    pub(super) fn draft(&mut self, id: &str) -> &mut Draft {
        self.log.iter_mut().find(|draft| draft.id == id).expect("a known id")
    }

    pub(super) fn seal(self) -> Record {
        let signed: Vec<_> = self.log.iter().map(|draft| (draft, draft.sign())).collect();
        let by_id: HashMap<_, _> = signed.iter().map(|signed| (&*signed.0.id, signed)).collect();
        let note = self.noted.iter().map(|id| match *id {
            "landed" => format!("{{\"landed\":{}}}\n", by_id[id].1),
            _ => format!("{{\"seq\":{},\"envelope\":{}}}\n", self.seq(id), by_id[id].1),
        });
        let (id, tree, parent) = ("c".into(), "t".into(), "p".into());
        let commit =
            Commit { id, tree, parent, files: vec!["t-1".into()], note: Some(note.collect()) };
        Record {
            hub: export(signed.iter(), |draft| json!({ "key": key(draft.signer) })),
            far: export(self.across.iter().map(|id| by_id[id]), |_| json!({ "site": {} })),
            history: vec![commit],
            objections: Vec::new(),
            journal: self.journal,
        }
    }
}

impl Draft {
    fn sign(&self) -> String {
        let mut signer = Signer::new(self.signer).expect("a key");
        signer.name = self.from.into();
        signer.envelope(&self.id, self.to, self.kind, &self.payload)
    }
}

fn export<'a>(
    entries: impl Iterator<Item = &'a (&'a Draft, String)>,
    origin: impl Fn(&Draft) -> Value,
) -> String {
    let (mut hash, mut at, mut lines) = (vec![0; 32], 0, String::new());
    for (seq, (draft, envelope)) in (1..).zip(entries) {
        let route =
            json!({ "id": draft.id, "from": draft.from, "type": draft.kind, "to": [draft.to] });
        let (origin, digest) = (origin(draft), sha256(envelope.as_bytes()));
        at += draft.after * 1_000_000;
        hash = chain(&hash, seq, at, &digest, &format!("[{origin},{route}]"));
        let (time, digest, hash) = (
            jiff::Timestamp::from_microsecond(at).expect("a time"),
            hex::encode(digest),
            hex::encode(&hash),
        );
        lines +=
            &format!(r#"{{"entry":{{"seq":{seq},"at":"{time}","origin":{origin},"route":{route},"#);
        lines +=
            &format!(r#""digest":"{digest}","hash":"{hash}","body":{{"envelope":{envelope}}}}}}}"#);
        lines.push('\n');
    }
    lines
}

pub(super) fn key(name: &str) -> String {
    Signer::new(name).expect("a key").key()
}

pub(super) fn receipt(from: &str, id: &str, seq: u64, text: Option<&str>) -> Event {
    let (from, id, text) = (from.into(), id.into(), text.map(String::from));
    Event::Receipt(Receipt { from, id, seq: Some(seq), text, repeated: false })
}

pub(super) fn delivered(reader: &str, text: &str) -> Event {
    let signer = Some(fingerprint(&key(ANN)));
    Event::Delivered { reader: reader.into(), from: ANN.into(), text: text.into(), signer }
}

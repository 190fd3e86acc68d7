//! Reads an export, and checks its chain, its signatures and who owned each name.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Breach, Verdict};
use crate::load::string;
use crate::signing::{for_purpose, sha256, signed, signed_envelope};

#[derive(Default)]
pub(super) struct Log {
    pub(super) entries: Vec<Entry>,
    ids: HashMap<(String, String), usize>,
    /// The run rotates no key and releases no name, so each name has one key for good.
    owners: HashMap<String, String>,
    head: Vec<u8>,
}

pub(super) struct Entry {
    pub(super) seq: u64,
    /// Microseconds since 1970.
    pub(super) at: i64,
    pub(super) author: Author,
    pub(super) id: String,
    pub(super) from: String,
    pub(super) kind: String,
    pub(super) to: Value,
    pub(super) reply_to: String,
    /// For a v0 caller's message, `{"text": ...}`.
    pub(super) payload: Value,
    pub(super) digest: Vec<u8>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Author {
    Key(String),
    Bus(String),
    Token { id: String },
    Site(Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    Entry(#[serde(borrow)] Exported<'a>),
    Checkpoint { seq: u64, hash: String, signature: String },
}

#[derive(Deserialize)]
struct Exported<'a> {
    seq: u64,
    at: String,
    #[serde(borrow)]
    origin: &'a RawValue,
    route: &'a RawValue,
    digest: String,
    hash: String,
    body: Body<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body<'a> {
    Envelope(#[serde(borrow)] &'a RawValue),
    Text(String),
}

impl Log {
    pub(super) fn read(export: &str, verdict: &mut Verdict) -> Self {
        let mut log = Self { head: vec![0; 32], ..Self::default() };
        for (number, line) in (1..).zip(export.lines()) {
            if let Err(error) = log.read_line(line, verdict) {
                verdict.add(Breach::Audit, format!("line {number} of an export: {error}"));
            }
        }
        verdict.entries += log.entries.len();
        log
    }

    pub(super) fn find(&self, from: &str, id: &str) -> Option<&Entry> {
        self.ids.get(&(from.into(), id.into())).map(|index| &self.entries[*index])
    }

    pub(super) fn entry(&self, seq: u64) -> Option<&Entry> {
        self.entries.get(usize::try_from(seq).ok()?.checked_sub(1)?)
    }

    /// What came over the link must be, byte for byte, what its sender put in the other log.
    pub(super) fn check_arrivals(&self, other: &Self, verdict: &mut Verdict) {
        let arrived = |entry: &&Entry| {
            matches!(entry.author, Author::Site(_)) && !entry.kind.starts_with("link.")
        };
        for Entry { seq, from, id, digest, .. } in self.entries.iter().filter(arrived) {
            let sent = other.find(from, id).filter(|sent| matches!(sent.author, Author::Key(_)));
            let same = sent.is_some_and(|sent| sent.digest == *digest);
            verdict.require(same, Breach::Misattributed, || {
                format!("entry {seq} came over the link, but {from} sent no such {id}")
            });
        }
    }

    fn read_line(&mut self, line: &str, verdict: &mut Verdict) -> Result<()> {
        match serde_json::from_str(line)? {
            Line::Entry(exported) => self.read_entry(&exported, verdict)?,
            Line::Checkpoint { seq, hash, signature } => {
                let (key, hash) =
                    (self.owners.get("bus").context("no charter")?, hex::decode(hash)?);
                let bytes = for_purpose("checkpoint", &[&seq.to_be_bytes(), &hash]);
                verdict.require(
                    hash == self.head && signed(key, &bytes, &signature),
                    Breach::Audit,
                    || format!("the checkpoint of entry {seq} is not the bus's word on this log"),
                );
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, exported: &Exported, verdict: &mut Verdict) -> Result<()> {
        let Exported { seq, origin, route, .. } = *exported;
        let at = exported.at.parse::<jiff::Timestamp>()?.as_microsecond();
        let (text, envelope) = match &exported.body {
            Body::Envelope(envelope) => (envelope.get(), envelope.get().parse()?),
            Body::Text(text) => (text.as_str(), serde_json::json!({ "payload": { "text": text } })),
        };
        let digest = sha256(text.as_bytes());
        let hash = chain(&self.head, seq, at, &digest, &format!("[{origin},{route}]"));
        let follows =
            self.entries.last().map_or(seq == 1, |last| seq == last.seq + 1 && at >= last.at);
        let intact = hex::encode(&digest) == exported.digest && hex::encode(&hash) == exported.hash;
        verdict.require(follows && intact, Breach::Audit, || {
            format!("the chain breaks at entry {seq}")
        });
        self.head = hex::decode(&exported.hash)?;

        let (mut route, mut envelope): (Value, Value) = (route.get().parse()?, envelope);
        let entry = Entry {
            seq,
            at,
            author: serde_json::from_str(origin.get())?,
            id: string(&route["id"]),
            from: string(&route["from"]),
            kind: string(&route["type"]),
            to: route["to"].take(),
            reply_to: string(&envelope["reply_to"]),
            payload: envelope["payload"].take(),
            digest,
        };
        self.learn_owners(&entry);
        verdict.require(self.is_genuine(&entry, text, &envelope), Breach::Misattributed, || {
            format!("entry {seq} is not signed by the owner of {}", entry.from)
        });
        let index =
            *self.ids.entry((entry.from.clone(), entry.id.clone())).or_insert(self.entries.len());
        if let Some(first) = self.entries.get(index) {
            let Entry { from, id, .. } = &entry;
            verdict.add(
                Breach::Doubled,
                format!("{from}'s {id} is both entry {} and {seq}", first.seq),
            );
        }
        self.entries.push(entry);
        Ok(())
    }

    fn learn_owners(&mut self, entry: &Entry) {
        let field = |name: &str| string(&entry.payload[name]);
        let owners = match entry.kind.as_str() {
            "bus.charter" => {
                vec![("bus".into(), field("bus_key")), ("operator".into(), field("operator"))]
            }
            "name.claim" | "name.enrol" => vec![(entry.from.clone(), field("key"))],
            "thread.open" => vec![(field("guest"), field("key"))],
            _ => Vec::new(),
        };
        for (name, key) in owners {
            self.owners.entry(name).or_insert(key);
        }
    }

    fn is_genuine(&self, entry: &Entry, text: &str, envelope: &Value) -> bool {
        let owner = self.owners.get(&entry.from);
        let routed_as_signed = envelope["from"] == *entry.from
            && envelope["message_id"] == *entry.id
            && envelope["type"] == *entry.kind;
        match &entry.author {
            Author::Key(key) | Author::Bus(key) => {
                owner == Some(key) && routed_as_signed && signed_envelope(key, text)
            }
            Author::Token { .. } => owner.is_none(),
            Author::Site(_) => owner.is_none() && routed_as_signed,
        }
    }
}

/// The hash of an entry.
pub(super) fn chain(
    previous: &[u8],
    seq: u64,
    at: i64,
    digest: &[u8],
    origin_and_route: &str,
) -> Vec<u8> {
    let (seq, at) = (seq.to_be_bytes(), at.to_be_bytes());
    sha256(
        &[b"hivebus/1 entry\n", previous, &seq, &at, digest, origin_and_route.as_bytes()].concat(),
    )
}

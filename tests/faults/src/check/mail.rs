//! Holds what senders and readers were told against the logs.
//!
//! A log holds a message once. A reader prints it at least once, and again only if it starts afresh
//! before its acknowledgement is stored. What had a receipt before another message was begun comes
//! before that one: at one site whoever sent them, and across a link if one name sent both.

use std::collections::{HashMap, HashSet};

use super::log::{Author, Entry, Log};
use super::{Breach, Logs, Verdict};
use crate::door::{Site, readers_of};
use crate::journal::{Event, Receipt};
use crate::signing::fingerprint;

struct Walk<'a> {
    logs: &'a Logs,
    verdict: &'a mut Verdict,
    /// The entry that holds each text.
    stored: HashMap<(Site, &'a str), &'a Entry>,
    /// The first entry that acknowledges each entry for each reader.
    acknowledged: HashMap<(&'a str, u64), u64>,
    /// The sender and addressee of each text.
    sent: HashMap<&'a str, (&'a str, &'a str)>,
    /// The last entry of a log that has a receipt: among its own senders, or from one far name.
    known: HashMap<(Site, Option<&'a str>), u64>,
    readers: HashMap<&'a str, Reader<'a>>,
    /// The texts that must reach their readers.
    owed: Vec<&'a str>,
    draining: bool,
}

#[derive(Default)]
struct Reader<'a> {
    printed: HashSet<&'a str>,
    /// The furthest entry that it has printed: ever, and since it last started.
    furthest: u64,
    position: u64,
    /// The log was at least this long when it last started.
    opened_after: u64,
}

pub(super) fn check(journal: &[Event], logs: &Logs, verdict: &mut Verdict) {
    let mut walk = Walk {
        logs,
        verdict,
        stored: HashMap::new(),
        acknowledged: HashMap::new(),
        sent: HashMap::new(),
        known: HashMap::new(),
        readers: HashMap::new(),
        owed: Vec::new(),
        draining: false,
    };
    for site in Site::BOTH {
        walk.index(site, logs.at(site));
    }
    for event in journal {
        match event {
            Event::Sending { from, to, text } => walk.sending(from, to, text),
            Event::Receipt(receipt) => walk.receipt(receipt),
            Event::Opening { reader } => walk.opening(reader),
            Event::Delivered { reader, from, text, signer } => {
                walk.delivered(reader, from, text, signer.as_deref());
            }
            Event::Answered { asker, answerer, question, answer } => {
                walk.answered(asker, answerer, question, answer);
            }
            Event::Draining => walk.draining = true,
            _ => {}
        }
    }
    walk.finish();
}

impl<'a> Walk<'a> {
    fn index(&mut self, site: Site, log: &'a Log) {
        for entry in &log.entries {
            if let Some(text) = text_of(entry) {
                let first = self.stored.entry((site, text)).or_insert(entry).seq;
                self.verdict.require(first == entry.seq, Breach::Doubled, || {
                    format!("the message {} is both entry {first} and {}", label(text), entry.seq)
                });
            }
            let reader = match (&entry.author, entry.kind.as_str()) {
                (Author::Key(_), "mail.read") => &entry.from,
                (Author::Bus(_), "mail.read") => entry.to[0].as_str().unwrap_or_default(),
                _ => continue,
            };
            let read = entry.payload["messages"].as_array().into_iter().flatten();
            for seq in read.filter_map(|message| message[0].as_u64()) {
                self.acknowledged.entry((reader, seq)).or_insert(entry.seq);
            }
        }
    }

    fn sending(&mut self, from: &'a str, to: &'a str, text: &'a str) {
        self.sent.insert(text, (from, to));
        for site in Site::BOTH {
            let Some(entry) = self.stored.get(&(site, text)) else { continue };
            let (seq, label) = (entry.seq, label(text));
            self.verdict.require(
                entry.from == from && entry.to == serde_json::json!([to]),
                Breach::Misattributed,
                || {
                    format!(
                        "{from} sent {label} to {to}, but entry {seq} is from {} to {}",
                        entry.from, entry.to
                    )
                },
            );
            let earlier = *self.known(site, from);
            self.verdict.require(seq > earlier, Breach::Reordered, || {
                format!(
                    "{label} is entry {seq}, but was begun after the receipt for entry {earlier}"
                )
            });
        }
    }

    fn receipt(&mut self, Receipt { from, id, seq, text, .. }: &'a Receipt) {
        let (home, text) = (Site::of(from), text.as_deref());
        let entry = self.logs.at(home).find(from, id).filter(|entry| text_of(entry) == text);
        let Some(entry) = entry else {
            return self.verdict.add(
                Breach::Lost,
                format!("{from} has a receipt for {id}, which is not in the log"),
            );
        };
        // A log that holds it twice has been reported for that.
        let place = self.logs.at(home).entry(seq.unwrap_or(entry.seq));
        self.verdict.require(place.is_some_and(|place| place.id == *id), Breach::Lost, || {
            format!("{from} has a receipt for {id} as entry {seq:?}, but it is entry {}", entry.seq)
        });
        for site in Site::BOTH {
            let seq = self.logs.at(site).find(from, id).map_or(0, |entry| entry.seq);
            let known = self.known(site, from);
            *known = seq.max(*known);
        }
        self.owed.extend(text.filter(|_| !self.draining));
    }

    fn opening(&mut self, name: &'a str) {
        let opened_after = *self.known(Site::of(name), name);
        let reader = self.readers.entry(name).or_default();
        (reader.position, reader.opened_after) = (0, opened_after);
    }

    fn delivered(&mut self, name: &'a str, from: &str, text: &'a str, signer: Option<&str>) {
        let (label, verdict) = (label(text), &mut *self.verdict);
        let meant = self.sent.get(text).is_some_and(|(sender, to)| {
            *sender == from && readers_of(to).iter().any(|reader| reader == name)
        });
        let original = self.stored.get(&(Site::of(from), text));
        let proven = signer.zip(original).is_none_or(|(signer, entry)| is_signer(signer, entry));
        verdict.require(meant && proven, Breach::Misattributed, || {
            format!("{name} printed {label} as from {from}, signed by {signer:?}")
        });
        let Some(Entry { seq, .. }) = self.stored.get(&(Site::of(name), text)) else {
            return verdict
                .add(Breach::Lost, format!("{name} printed {label}, which is not in the log"));
        };
        let reader = self.readers.entry(name).or_default();
        if reader.printed.insert(text) {
            verdict.require(*seq > reader.furthest, Breach::Reordered, || {
                format!("{name} printed entry {seq} only after entry {}", reader.furthest)
            });
        } else {
            let settled =
                self.acknowledged.get(&(name, *seq)).is_some_and(|ack| *ack <= reader.opened_after);
            verdict.shown_again += 1;
            verdict.require(*seq > reader.position && !settled, Breach::Doubled, || {
                format!(
                    "{name} printed entry {seq} again, {}",
                    if settled { "though it was acknowledged" } else { "in one reading" }
                )
            });
        }
        (reader.position, reader.furthest) = (reader.position.max(*seq), reader.furthest.max(*seq));
    }

    fn answered(&mut self, asker: &str, answerer: &str, question: &str, answer: &str) {
        let log = self.logs.at(Site::of(asker));
        let Some((asked, answered)) = log.find(asker, question).zip(log.find(answerer, answer))
        else {
            return self.verdict.add(
                Breach::Lost,
                format!("{asker} got {answer} to {question}, and the log lacks one"),
            );
        };
        self.verdict.require(asked.seq < answered.seq, Breach::Reordered, || {
            format!("{answer} is stored before {question}")
        });
        self.verdict.require(answered.reply_to == question, Breach::Misattributed, || {
            format!("{asker} took {answer} for the answer to {question}")
        });
    }

    fn finish(self) {
        for (_, text) in self.stored.keys().filter(|(_, text)| !self.sent.contains_key(text)) {
            self.verdict.add(Breach::Misattributed, format!("nobody sent {}", label(text)));
        }
        // A run that was cut short gave its mail no time to arrive.
        for text in self.owed.into_iter().filter(|_| self.draining) {
            for name in self.sent.get(text).map(|(_, to)| readers_of(to)).unwrap_or_default() {
                let printed =
                    self.readers.get(&*name).is_some_and(|reader| reader.printed.contains(text));
                self.verdict.require(printed, Breach::Lost, || {
                    format!("{} never reached {name}", label(text))
                });
            }
        }
    }

    fn known(&mut self, site: Site, from: &'a str) -> &mut u64 {
        self.known.entry((site, (Site::of(from) != site).then_some(from))).or_default()
    }
}

fn text_of(entry: &Entry) -> Option<&str> {
    let is_mail = entry.kind == "boardroom.message" || matches!(entry.author, Author::Token { .. });
    entry.payload["text"].as_str().filter(|_| is_mail)
}

fn is_signer(shown: &str, entry: &Entry) -> bool {
    match &entry.author {
        Author::Key(key) => shown.len() >= 16 && fingerprint(key).starts_with(shown),
        Author::Token { id } => id == shown,
        Author::Bus(_) | Author::Site(_) => false,
    }
}

/// The first word of a text, which no other has.
fn label(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

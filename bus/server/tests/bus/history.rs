//! Filters and searches on a log that is long enough for the index, checked against a plain scan.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::{Client, now};
use hivebus_protocol::{Entry, Envelope, Filter, Json, Time};
use serde_json::json;

use crate::rig::{Rig, log, soon};

const WORDS: [&str; 5] = ["Apple", "banana", "cherry", "NEAR", "über"];

/// More than one page, and more than the bus scans without its index.
const MESSAGES: usize = 560;

struct Archive {
    rig: Rig,
    operator: Client,
    /// Reads its own mail, the open room and `build.*`.
    bob: Client,
    everything: Vec<Arc<Entry>>,
    start: Time,
}

impl Archive {
    async fn new() -> Self {
        let rig = Rig::new();
        let ([ann, bob, cat], operator) =
            (rig.clients(["ann", "bob", "cat"]).await, rig.operator().await);
        operator.grant(ann.key(), "ci", &["build.*", "deploy.*"], &[""; 0]).await.unwrap();
        operator.grant(bob.key(), "watcher", &[""; 0], &["build.*"]).await.unwrap();
        ann.join("#open").await.unwrap();
        ann.restrict("#closed", vec!["cat".into()]).await.unwrap();
        let (start, talk) = (rig.now(), "boardroom.message");
        let routes = [
            (&ann, talk, Some("bob")),
            (&ann, talk, Some("cat")),
            (&bob, talk, Some("ann")),
            (&cat, talk, Some("#open")),
            (&cat, talk, Some("#closed")),
            (&ann, "build.unit.done", None),
            (&ann, "deploy.done", None),
        ];
        for (n, (sender, kind, to)) in routes.into_iter().cycle().take(MESSAGES).enumerate() {
            let text = json!({ "text": format!("{} {} n{n}x", WORDS[n % 5], WORDS[n % 3]) });
            let mut envelope = Envelope::untyped(sender.name(), kind, Json::of(&text), now());
            envelope.thread_id = format!("t{}", n % 11);
            envelope = if to.is_some() { envelope.to(to) } else { envelope };
            sender.send(envelope).await.unwrap();
            rig.advance(Duration::from_secs(1));
        }
        let everything = log(&operator, Filter::default()).await;
        assert_eq!(everything.last().unwrap().seq, everything.len() as u64);
        Self { rig, operator, bob, everything, start }
    }

    fn filters(&self) -> Vec<Filter> {
        let at = |seconds| Some(self.start + Duration::from_secs(seconds));
        let filters = [
            json!({ "words": "apple" }),
            json!({ "words": "BANANA über", "from": "ann" }),
            json!({ "words": "NEAR" }),
            json!({ "words": "\"n7x", "to": "bob" }),
            json!({ "words": "absent" }),
            json!({ "from": "cat" }),
            json!({ "to": "#closed" }),
            json!({ "thread": "t3", "types": ["boardroom.message"] }),
            json!({ "types": ["build.*", "deploy.done"] }),
            json!({ "types": ["build.unit.*"], "since": at(100), "until": at(500) }),
            json!({ "since": at(1) }),
        ];
        filters.map(|filter| serde_json::from_value(filter).unwrap()).into()
    }

    fn scan(&self, filter: &Filter, as_bob: bool) -> Vec<u64> {
        let wanted = |entry: &&Arc<Entry>| {
            let (route, text) = (&entry.route, entry.body.text().unwrap());
            let text = text.split(r#""text":""#).nth(1).and_then(|rest| rest.split('"').next());
            let text = text.unwrap_or_default().to_lowercase();
            let words = filter.words.as_deref().unwrap_or_default().to_lowercase().replace('"', "");
            let for_bob = route.from == "bob"
                || route.to.iter().any(|to| to == "bob" || to == "#open")
                || route.kind.starts_with("build.");
            filter.matches(entry)
                && words.split_whitespace().all(|word| text.split(' ').any(|said| said == word))
                && (for_bob || !as_bob || entry.seq <= self.preamble() && route.to.is_empty())
        };
        self.everything.iter().filter(wanted).map(|entry| entry.seq).collect()
    }

    fn preamble(&self) -> u64 {
        (self.everything.len() - MESSAGES) as u64
    }

    async fn check(&self, filters: &[Filter]) {
        let seqs = |entries: Vec<Arc<Entry>>| Vec::from_iter(entries.iter().map(|entry| entry.seq));
        for filter in filters {
            for (reader, as_bob) in [(&self.operator, false), (&self.bob, true)] {
                let (expected, name) = (self.scan(filter, as_bob), reader.name());
                assert_eq!(seqs(log(reader, filter.clone()).await), expected, "{name}: {filter:?}");
                let last = reader.tail(filter.clone(), 40).await.unwrap().0;
                assert_eq!(
                    seqs(last),
                    expected[expected.len().saturating_sub(40)..],
                    "{name}: {filter:?}"
                );
            }
        }
    }

    /// Builds the index, does `harm` to it while the bus is stopped, and searches again.
    async fn survives(&self, harm: impl FnOnce(&Path)) {
        let search = &self.filters()[..1];
        self.check(search).await;
        self.rig.restart(|_| harm(&self.rig.bus().layout().index())).await;
        self.check(search).await;
    }
}

#[tokio::test]
async fn the_index_finds_what_a_scan_finds_for_the_operator_and_for_a_limited_reader() {
    let mut archive = Archive::new().await;
    archive.rig.restart(|_| {}).await;
    archive.check(&archive.filters()).await;

    archive.bob.say(["ann"], "apple beyond the index").await.unwrap();
    let mut newer = archive.operator.follow(Filter::default(), archive.everything.len() as u64);
    archive.everything.extend(newer.read().await.unwrap());
    let from_bob = Filter {
        from: Some("bob".into()),
        since: Some(archive.start + Duration::from_secs(1)),
        ..Filter::default()
    };
    archive.check(&[from_bob, archive.filters().remove(0)]).await;
}

#[tokio::test]
async fn an_index_that_was_deleted_or_overwritten_is_built_again() {
    let archive = Archive::new().await;
    archive.survives(|index| std::fs::remove_file(index).unwrap()).await;
    archive.survives(|index| std::fs::write(index, "not a database").unwrap()).await;
}

#[tokio::test]
async fn an_index_with_damaged_pages_fails_no_read() {
    let damage = |index: &Path| {
        let db = rusqlite::Connection::open(index).unwrap();
        let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'entries_idx'";
        let page: usize = db.query_row(root, [], |row| row.get(0)).unwrap();
        drop(db);
        let mut bytes = std::fs::read(index).unwrap();
        bytes[(page - 1) * 4096..page * 4096].fill(0xaa);
        std::fs::write(index, bytes).unwrap();
    };
    Archive::new().await.survives(damage).await;
}

#[tokio::test]
async fn a_search_that_follows_gets_only_new_matches_across_a_restart() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let mut follower = ann.follow(Filter { words: Some("zebra".into()), ..Filter::default() }, 0);
    for _ in 0..2 {
        let talk = async {
            ann.say(["ann"], "a horse").await.unwrap();
            ann.say(["ann"], "a zebra").await.unwrap().seq
        };
        let (found, zebra) = tokio::join!(soon(follower.wait()), talk);
        assert_eq!(Vec::from_iter(found.unwrap().iter().map(|entry| entry.seq)), [zebra]);
        rig.restart(|_| {}).await;
    }
}

#[tokio::test]
async fn a_follower_misses_nothing_that_is_said_after_a_restore() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let mut follower = ann.follow(Filter::types(["boardroom.message"]), 0);
    rig.back_up();
    for _ in 0..3 {
        ann.say(["ann"], "undone").await.unwrap();
    }
    assert_eq!(follower.read().await.unwrap().len(), 3);
    rig.restore().await;
    let said = ann.say(["ann"], "afterwards").await.unwrap();
    assert_eq!(follower.read().await.unwrap().last().map(|entry| entry.seq), Some(said.seq));
}

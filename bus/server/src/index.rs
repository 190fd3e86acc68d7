//! The search index: a disposable full-text table that trails the log.
//!
//! It is a file of its own, written in the background, so that a send pays nothing for it. It
//! only proposes entries. The filter and the reader's scope still decide on each one.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use hivebus_protocol::control::{self, Pruned};
use hivebus_protocol::{Body, Digest, Entry, Envelope, Filter, Payload, Scope, ask, work};
use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::error::At;
use crate::layout::{create_private, remove};
use crate::store::Store;

/// Entries indexed in one step, during which searches wait.
const STEP: u64 = 2048;

/// Bytes indexed in one step, for logs of large messages.
const STEP_BYTES: usize = 256 << 10;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -512;
    CREATE TABLE IF NOT EXISTS covered (id INTEGER PRIMARY KEY, seq INTEGER, hash BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS entries
        USING fts5 (tags, words, content = '', contentless_delete = 1);
";

pub(crate) struct Index {
    db: Connection,
    covered: u64,
}

impl Index {
    /// Opens the index. One that is damaged, or is of another log, is started afresh.
    pub(crate) fn open(path: &Path, log: &Store) -> Result<Self, Error> {
        Self::open_as_is(path, log).or_else(|_| {
            discard(path)?;
            Self::open_as_is(path, log)
        })
    }

    /// The last entry that is indexed.
    pub(crate) fn covered(&self) -> u64 {
        self.covered
    }

    /// Indexes the next entries, and returns whether there were any.
    pub(crate) fn extend(&mut self, log: &Store) -> rusqlite::Result<bool> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        _ = log.scan(self.covered + 1..=self.covered + STEP, false, |entry| {
            bytes += entry.body.size();
            entries.push(entry);
            if bytes < STEP_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let Some(last) = entries.last() else { return Ok(false) };
        let step = self.db.transaction()?;
        let mut put =
            step.prepare_cached("REPLACE INTO entries (rowid, tags, words) VALUES (?, ?, ?)")?;
        let mut put_entry = |entry: &Entry| put.execute((entry.seq, tags(entry), words(entry)));
        for entry in &entries {
            put_entry(entry)?;
            for seq in pruned_by(entry).filter(|seq| *seq < entry.seq) {
                put_entry(&log.entry(seq)?)?;
            }
        }
        drop(put);
        step.execute("REPLACE INTO covered VALUES (1, ?, ?)", (last.seq, last.hash.0))?;
        step.commit()?;
        self.covered = last.seq;
        Ok(true)
    }

    /// Up to `limit` entries in `range` that may match `query`.
    pub(crate) fn find(
        &self,
        query: &str,
        range: RangeInclusive<u64>,
        backwards: bool,
        limit: usize,
    ) -> rusqlite::Result<Vec<u64>> {
        let mut statement = self.db.prepare_cached(match backwards {
            true => "SELECT rowid FROM entries(?) WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC",
            false => "SELECT rowid FROM entries(?) WHERE rowid BETWEEN ? AND ? ORDER BY rowid",
        })?;
        statement
            .query_map((query, range.start(), range.end()), |row| row.get(0))?
            .take(limit)
            .collect()
    }

    fn open_as_is(path: &Path, log: &Store) -> Result<Self, Error> {
        create_private(path).at(path)?;
        let db = Connection::open(path).at(path)?;
        db.execute_batch(SCHEMA).at(path)?;
        let covered = db.query_row("SELECT seq, hash FROM covered", [], |row| {
            Ok((row.get(0)?, Digest(row.get(1)?)))
        });
        match covered.optional().at(path)? {
            None => Ok(Self { db, covered: 0 }),
            Some((seq, hash)) if log.entry(seq).is_ok_and(|entry| entry.hash == hash) => {
                Ok(Self { db, covered: seq })
            }
            Some(_) => Err("it indexes another log").at(path),
        }
    }
}

/// Deletes the index.
pub(crate) fn discard(path: &Path) -> Result<(), Error> {
    remove(path, &["-wal", "-shm", ""])
}

/// The query for what `filter` wants and `scope` allows, unless that is everything.
///
/// Tags are digests and words are quoted, so nobody's text is ever read as query syntax.
pub(crate) fn query(filter: &Filter, scope: &Scope) -> Option<String> {
    let any =
        |tags: Vec<String>| (!tags.is_empty()).then(|| format!("tags:({})", tags.join(" OR ")));
    let types = |patterns: &[String]| -> Option<Vec<_>> {
        patterns.iter().map(|pattern| (pattern != "*").then(|| tag("type", pattern))).collect()
    };
    let visible = types(&scope.types).map(|mut tags| {
        tags.extend(control::PUBLIC.map(|kind| tag("type", kind)));
        tags.extend(scope.rooms.iter().chain([&scope.name]).map(|to| tag("to", to)));
        tags.push(tag("from", &scope.name));
        tags
    });
    let fields = [("from", &filter.from), ("to", &filter.to), ("thread", &filter.thread)];
    let fields = fields
        .into_iter()
        .map(|(field, value)| value.iter().map(|value| tag(field, value)).collect());
    let words =
        filter.words.iter().flat_map(|words| words.split(|c: char| c.is_whitespace() || c == '\0'));
    let words = words.filter(|word| word.chars().any(char::is_alphanumeric));
    let clauses: Vec<_> = fields
        .chain(types(&filter.types))
        .chain(visible)
        .filter_map(any)
        .chain(words.map(|word| format!("words:\"{}\"", word.replace('"', "\"\""))))
        .collect();
    (!clauses.is_empty()).then(|| clauses.join(" AND "))
}

fn tags(entry: &Entry) -> String {
    let route = &entry.route;
    let families = route
        .kind
        .match_indices('.')
        .map(|(dot, _)| tag("type", &format!("{}.*", &route.kind[..dot])));
    let members = route.mailboxes.iter().filter(|name| !route.to.contains(name));
    let mut tags =
        vec![tag("type", &route.kind), tag("from", &route.from), tag("thread", &route.thread)];
    tags.extend(families.chain(route.to.iter().chain(members).map(|to| tag("to", to))));
    tags.join(" ")
}

fn tag(field: &str, value: &str) -> String {
    format!("{:.12}", Digest::of(format!("{field} {value}").as_bytes()))
}

/// The strings in an entry's payload, but for those that nobody would search for.
fn words(entry: &Entry) -> String {
    #[derive(Deserialize)]
    struct Outer {
        payload: Value,
    }
    fn collect(value: &Value, words: &mut String) {
        match value {
            Value::String(text) => words.extend([text, "\n"]),
            Value::Array(items) => items.iter().for_each(|item| collect(item, words)),
            Value::Object(members) => {
                let telling = members.iter().filter(|(key, _)| !NOISE.contains(&key.as_str()));
                telling.for_each(|(_, value)| collect(value, words));
            }
            _ => {}
        }
    }
    const NOISE: [&str; 6] =
        ["nonce", "query_public_key", "observed_at", "expires_at", "git_dir_born", "messages"];

    let text = entry.body.text().unwrap_or_default();
    let is_envelope = matches!(entry.body, Body::Envelope(_))
        || [ask::QUERY, ask::ANSWER].contains(&&*entry.route.kind);
    let mut words = String::new();
    // A command can print many megabytes, and reads of the older log would wait for their indexing.
    if entry.route.kind == work::OUTPUT {
        return words;
    }
    match serde_json::from_str(text) {
        Ok(Outer { payload }) if is_envelope => collect(&payload, &mut words),
        _ => words.push_str(text),
    }
    words
}

fn pruned_by(entry: &Entry) -> impl Iterator<Item = u64> {
    let text = entry.body.text().filter(|_| entry.route.kind == Pruned::TYPE);
    let pruned = text.and_then(|text| Envelope::decode(text).ok()?.payload::<Pruned>().ok());
    pruned.into_iter().flat_map(|pruned| pruned.entries).flatten()
}

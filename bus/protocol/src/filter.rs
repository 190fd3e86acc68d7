//! Which entries a reader wants, and which it may have.

use serde::{Deserialize, Serialize};

use crate::{Entry, Time, control, is_default};

/// Which entries to read. Every field that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Any of these types, each as [`type_matches`] reads it.
    #[serde(skip_serializing_if = "is_default")]
    pub types: Vec<String>,
    /// Sent under this name.
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// Addressed to this name or room.
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<String>,
    /// In this thread.
    #[serde(skip_serializing_if = "is_default")]
    pub thread: Option<String>,
    /// Stored at or after this time.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Time>,
    /// Stored before this time.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Time>,
    /// Holding all of these words, in any case. Only the bus's index can tell.
    #[serde(skip_serializing_if = "is_default")]
    pub words: Option<String>,
}

/// What one reader may see. [`Scope::admits`] is the only access check on the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// The reader's name, whose own traffic it may see.
    pub name: String,
    /// Traffic up to this entry belonged to an earlier owner of the name.
    pub since: u64,
    /// The type patterns that its grants let it read in full.
    pub types: Vec<String>,
    /// The rooms that are open to it.
    pub rooms: Vec<String>,
}

impl Filter {
    /// Entries of any of these types.
    pub fn types(types: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { types: types.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Whether `entry` matches every field but `words`.
    pub fn matches(&self, entry: &Entry) -> bool {
        let route = &entry.route;
        (self.types.is_empty() || self.types.iter().any(|kind| type_matches(kind, &route.kind)))
            && self.from.as_ref().is_none_or(|from| *from == route.from)
            && self.to.as_ref().is_none_or(|to| route.to.contains(to))
            && self.thread.as_ref().is_none_or(|thread| *thread == route.thread)
            && self.since.is_none_or(|since| entry.at >= since)
            && self.until.is_none_or(|until| entry.at < until)
    }
}

impl Scope {
    /// Whether the reader may see `entry`.
    pub fn admits(&self, entry: &Entry) -> bool {
        let route = &entry.route;
        self.reads_all_of(&route.kind)
            || (entry.seq > self.since && route.parties().any(|party| *party == self.name))
            || route.to.iter().any(|to| self.rooms.contains(to))
    }

    /// Whether the reader may see every entry of this type, whoever it was for.
    pub fn reads_all_of(&self, kind: &str) -> bool {
        control::PUBLIC.contains(&kind)
            || self.types.iter().any(|granted| type_matches(granted, kind))
    }
}

/// Whether `pattern` covers `kind`. A pattern is a type, `prefix.*` or `*`.
pub fn type_matches(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |prefix| kind.starts_with(prefix))
}

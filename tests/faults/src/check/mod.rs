//! The checker. It does no I/O, and knows the product only from its documents.

#[cfg(test)]
mod tests;

mod leases;
mod log;
mod mail;
mod merges;

use std::collections::BTreeMap;

use self::log::Log;
use crate::door::Site;
use crate::journal::Event;

/// Findings of one rule that are printed. One bug tends to give thousands.
const EXAMPLES: usize = 3;

/// Everything that a run leaves behind.
pub(crate) struct Record {
    pub(crate) journal: Vec<Event>,
    /// The two exported logs.
    pub(crate) hub: String,
    pub(crate) far: String,
    /// The commits that the branch gained, oldest first.
    pub(crate) history: Vec<Commit>,
    /// What `audit verify` and `evidence verify` said, if they failed.
    pub(crate) objections: Vec<String>,
}

pub(crate) struct Commit {
    pub(crate) id: String,
    pub(crate) tree: String,
    pub(crate) parent: String,
    /// The files that it changes.
    pub(crate) files: Vec<String>,
    pub(crate) note: Option<String>,
}

/// A way to break a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Breach {
    Lost,
    Doubled,
    Reordered,
    Misattributed,
    TwoHolders,
    Unproven,
    /// The chain is broken, or the product's own checks fail.
    Audit,
    Crashed,
    Stuck,
}

/// What the checker found, and how much it looked at.
#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) breaches: BTreeMap<Breach, Vec<String>>,
    pub(crate) entries: usize,
    /// Messages that a reader printed again, because its acknowledgement had not been stored.
    pub(crate) shown_again: usize,
    pub(crate) leases: usize,
    /// Set-backs of the clock that left their mark in the log.
    pub(crate) standstills: usize,
}

struct Logs {
    hub: Log,
    far: Log,
}

pub(crate) fn check(record: &Record) -> Verdict {
    let mut verdict = Verdict::default();
    let logs = Logs {
        hub: Log::read(&record.hub, &mut verdict),
        far: Log::read(&record.far, &mut verdict),
    };
    logs.hub.check_arrivals(&logs.far, &mut verdict);
    logs.far.check_arrivals(&logs.hub, &mut verdict);
    mail::check(&record.journal, &logs, &mut verdict);
    leases::check(&record.journal, &logs.hub, &mut verdict);
    merges::check(record, &logs.hub, &mut verdict);
    for objection in &record.objections {
        verdict.add(Breach::Audit, objection.clone());
    }
    for event in &record.journal {
        match event {
            Event::Crashed(how) => verdict.add(Breach::Crashed, how.clone()),
            Event::Stuck(how) => verdict.add(Breach::Stuck, how.clone()),
            _ => {}
        }
    }
    verdict
}

impl Verdict {
    /// The first few findings of each kind.
    pub(crate) fn examples(&self) -> impl Iterator<Item = String> {
        self.breaches.iter().flat_map(|(breach, findings)| {
            findings.iter().take(EXAMPLES).map(move |finding| format!("{breach:?}: {finding}"))
        })
    }

    fn add(&mut self, breach: Breach, finding: String) {
        self.breaches.entry(breach).or_default().push(finding);
    }

    fn require(&mut self, holds: bool, breach: Breach, finding: impl FnOnce() -> String) {
        if !holds {
            self.add(breach, finding());
        }
    }
}

impl Logs {
    fn at(&self, site: Site) -> &Log {
        match site {
            Site::Hub => &self.hub,
            Site::Far => &self.far,
        }
    }
}

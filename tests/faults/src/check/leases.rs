//! Replays every lease in the log, the fleet's too: at any entry it has one holder at most.

use std::collections::{HashMap, HashSet};

use super::log::{Entry, Log};
use super::{Breach, Verdict};
use crate::journal::Event;

/// The bus's clock is finer than an entry's time, which is in microseconds.
const ROUNDING: i64 = 1;

/// The latest holding of a resource.
struct Holding<'a> {
    taken: &'a Entry,
    /// The entry that took or last renewed it.
    renewed: &'a Entry,
}

pub(super) fn check(journal: &[Event], log: &Log, verdict: &mut Verdict) {
    let standstills = standstills(journal, log);
    verdict.standstills = standstills.len();
    let mut holdings: HashMap<&str, Holding> = HashMap::new();
    for entry in &log.entries {
        let Some(resource) = entry.payload["resource"].as_str() else { continue };
        let Entry { seq, from, kind, .. } = entry;
        let holding = holdings.get_mut(resource);
        // How long the holding has left, unless the log's times cannot tell.
        let left = holding.as_ref().and_then(|Holding { renewed, .. }| {
            let timed = !standstills.contains(&renewed.at) && !standstills.contains(&entry.at);
            timed.then(|| renewed.at + term(renewed) - entry.at)
        });
        match (kind.as_str(), holding) {
            ("lease.take", holding) => {
                if let Some(Holding { taken, .. }) = holding.filter(|_| left > Some(ROUNDING)) {
                    let finding =
                        format!("entry {seq} gave {from} {resource}, which {} held", taken.from);
                    verdict.add(Breach::TwoHolders, finding);
                }
                verdict.leases += 1;
                holdings.insert(resource, Holding { taken: entry, renewed: entry });
            }
            ("lease.renew" | "faults.write", Some(holding))
                if holding.is_named_by(entry) && left.is_none_or(|left| left >= -ROUNDING) =>
            {
                holding.renewed = if kind == "lease.renew" { entry } else { holding.renewed };
            }
            ("lease.renew" | "faults.write", _) => {
                let finding =
                    format!("entry {seq} let {from} use {resource}, which it no longer held");
                verdict.add(Breach::TwoHolders, finding);
            }
            _ => {}
        }
    }
}

impl Holding<'_> {
    /// Whether `entry` is its holder's, and it has not been given up.
    fn is_named_by(&self, entry: &Entry) -> bool {
        entry.from == self.taken.from
            && entry.payload["generation"] == self.taken.seq
            && term(self.renewed) > 0
    }
}

fn term(entry: &Entry) -> i64 {
    entry.payload["seconds"].as_i64().unwrap_or_default() * 1_000_000
}

/// A log's time never falls, so it stands still while the clock is behind. These are those times.
fn standstills(journal: &[Event], log: &Log) -> HashSet<i64> {
    let standstill = |event: &Event| {
        let Event::SetBack(moment) = event else { return None };
        match &log.entries[..log.entries.partition_point(|entry| entry.at <= *moment)] {
            [.., before, last] if before.at == last.at => Some(last.at),
            _ => None,
        }
    };
    journal.iter().filter_map(standstill).collect()
}

//! Checks a whole log: the chain, every signature, who was allowed to say what, and the checkpoints.
//!
//! [`Checked::new`] does the costly part for one entry and needs no context, so a caller can
//! spread it over threads. [`Audit`] then takes the results in order.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::control::{Charter, Pruned, Reason};
use crate::name::BUS;
use crate::{
    Checkpoint, Digest, Entry, Origin, Payload, PublicKey, Registry, Time, Verified, mail, work,
};

/// One line of an exported log. A checkpoint follows the entry that it covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// An entry.
    Entry(Box<Entry>),
    /// A checkpoint.
    Checkpoint(Checkpoint),
}

/// The first thing that is wrong with a log.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("entry {seq}: {problem}")]
pub struct Fault {
    /// The place.
    pub seq: u64,
    /// What is wrong there.
    pub problem: String,
}

/// An entry whose body has been checked against its digest and its signature.
#[derive(Debug)]
pub struct Checked {
    entry: Box<Entry>,
    envelope: Result<Option<Box<Verified>>, String>,
}

/// An audit in progress.
#[derive(Debug, Default)]
pub struct Audit {
    registry: Registry,
    report: Report,
    last_at: Time,
    saved: BTreeMap<u64, Vec<Checkpoint>>,
    /// Entries without a body that no record of pruning has accounted for yet.
    bodiless: BTreeSet<u64>,
}

/// What a sound log holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// How many entries there are.
    pub entries: u64,
    /// How many of them came from keyless callers, with no signature to check or only the bus's.
    pub unsigned: u64,
    /// How many bodies were pruned, so that their signatures can no longer be checked.
    pub pruned: u64,
    /// The last entry that a checkpoint covers.
    pub checkpointed: u64,
    /// The hash of the last entry.
    pub head: Digest,
    /// Every charter. More than one means a restore or a change of keys.
    pub charters: Vec<Milestone>,
}

/// A charter and its place in the log.
#[derive(Clone, Debug, Serialize)]
pub struct Milestone {
    /// The entry.
    pub seq: u64,
    /// When it was written.
    pub at: Time,
    /// Why.
    pub reason: Reason,
    /// The operator key from here on.
    pub operator: PublicKey,
}

impl Checked {
    /// Checks the body. What it finds is reported by [`Audit::entry`], in log order.
    pub fn new(entry: Box<Entry>) -> Self {
        let envelope = match entry.body.text() {
            None => Ok(None),
            Some(text) if Digest::of(text.as_bytes()) != entry.digest => {
                Err("its body was changed: it does not match its digest".into())
            }
            Some(_) if entry.origin.key().is_none() => Ok(None),
            Some(_) => entry.verify().map(|ok| Some(ok.into())).map_err(|error| error.to_string()),
        };
        Self { entry, envelope }
    }
}

impl Audit {
    /// Starts an audit. The log must also agree with every checkpoint in `saved`.
    pub fn new(saved: impl IntoIterator<Item = Checkpoint>) -> Self {
        let mut audit = Self::default();
        for checkpoint in saved {
            audit.saved.entry(checkpoint.seq).or_default().push(checkpoint);
        }
        audit
    }

    /// A fault in whatever comes next, for a record that cannot even be read.
    pub fn unreadable(&self, problem: impl ToString) -> Fault {
        fault(self.report.entries + 1, format!("it cannot be read: {}", problem.to_string()))
    }

    /// Takes the next entry.
    pub fn entry(&mut self, Checked { entry, envelope }: Checked) -> Result<(), Fault> {
        let seq = self.report.entries + 1;
        if entry.seq != seq {
            return Err(fault(
                seq,
                format!("it is missing or moved: entry {} is in its place", entry.seq),
            ));
        }
        if entry.hash != entry.chained_to(self.report.head) {
            return Err(fault(seq, "it was changed or moved: its hash does not follow the chain"));
        }
        if entry.at < self.last_at {
            return Err(fault(seq, "it is dated before the entry that precedes it"));
        }
        envelope
            .and_then(|envelope| self.judge(&entry, envelope.as_deref()))
            .map_err(|problem| fault(seq, problem))?;
        (self.report.entries, self.report.head, self.last_at) = (seq, entry.hash, entry.at);
        self.saved.remove(&seq).iter().flatten().try_for_each(|saved| self.checkpoint(saved))
    }

    /// Takes a checkpoint, which must be for the entry just taken.
    pub fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        if checkpoint.seq > self.report.entries {
            return Err(self.cut_off(checkpoint.seq));
        }
        if (checkpoint.seq, checkpoint.hash) != (self.report.entries, self.report.head) {
            return Err(fault(checkpoint.seq, "the log up to here differs from its checkpoint"));
        }
        if !self.registry.key_of(BUS).is_some_and(|key| checkpoint.is_signed_by(&key)) {
            return Err(fault(checkpoint.seq, "the bus did not sign its checkpoint"));
        }
        self.report.checkpointed = checkpoint.seq;
        Ok(())
    }

    /// Ends the audit, with the names, roles and rooms that the log establishes.
    pub fn finish(self) -> Result<(Report, Registry), Fault> {
        if let Some((&seq, _)) = self.saved.last_key_value() {
            return Err(self.cut_off(seq));
        }
        if let Some(&seq) = self.bodiless.first() {
            return Err(fault(seq, "its body was removed, and not by the bus's retention"));
        }
        if self.report.entries == 0 {
            return Err(fault(1, "it is missing: the log is empty"));
        }
        Ok((self.report, self.registry))
    }

    fn judge(&mut self, entry: &Entry, envelope: Option<&Verified>) -> Result<(), String> {
        let (from, kind) = (&entry.route.from, entry.route.kind.as_str());
        if matches!(entry.origin, Origin::Bus(_)) != (from == BUS) {
            return Err("its origin does not fit its sender".into());
        }
        let prunable = kind == work::OUTPUT && !entry.origin.is_keyless();
        if (entry.origin.is_keyless() || envelope.is_none()) && !mail::is_talk(kind) && !prunable {
            return Err(format!("{kind} needs a body that its sender's key signed"));
        }
        if entry.origin.is_keyless() && self.registry.key_of(from).is_some() {
            return Err(format!("a keyless caller spoke as {from}, which a key owns"));
        }
        match envelope {
            None if entry.body.text().is_some() => self.report.unsigned += 1,
            None => {
                self.report.pruned += 1;
                self.bodiless.insert(entry.seq);
            }
            Some(_) if entry.origin.is_keyless() => {}
            Some(envelope) => {
                let judged = self.registry.advance_from(&entry.origin, envelope, entry.seq);
                judged.map_err(|refusal| refusal.message)?;
                self.report.unsigned += u64::from(work::is_vouched(envelope));
                self.note(entry, envelope)?;
            }
        }
        Ok(())
    }

    fn note(&mut self, entry: &Entry, envelope: &Verified) -> Result<(), String> {
        match (envelope.kind.as_str(), self.registry.charter()) {
            (Charter::TYPE, Some(&Charter { reason, operator, .. })) => {
                self.report.charters.push(Milestone {
                    seq: entry.seq,
                    at: entry.at,
                    reason,
                    operator,
                });
            }
            (Pruned::TYPE, _) if self.registry.retention().is_none() => {
                return Err("the bus pruned bodies though the operator had set no retention".into());
            }
            (Pruned::TYPE, _) => {
                let Pruned { entries } = envelope.payload().map_err(|error| error.to_string())?;
                for run in entries.into_iter().filter(|run| !run.is_empty()) {
                    self.bodiless.extract_if(run, |_| true).for_each(drop);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn cut_off(&self, promised: u64) -> Fault {
        let problem = format!("the log is cut off here, but a checkpoint covers entry {promised}");
        fault(self.report.entries + 1, problem)
    }
}

fn fault(seq: u64, problem: impl Into<String>) -> Fault {
    Fault { seq, problem: problem.into() }
}

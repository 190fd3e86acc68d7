//! Checks a bundle, by running the log's own rules and the merge gate on its entries.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hivebus_client::Participant;
use hivebus_client::participant::Machine;
use hivebus_contracts::change::{Landed, Proposed};
use hivebus_contracts::forge::Intent;
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Checkpoint, Digest, Payload, PublicKey, Time, Verified, Verifiers};
use serde::Serialize;

use super::{ARTIFACT, FORMAT, Header, LANDED, Line, SEAL};
use crate::merge::{Changes, Judgement, Stated};

/// What a sound bundle shows. Only [`verify`] makes one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Proof {
    /// What was proposed.
    pub proposed: Proposed,
    /// Each gate, as of the intent. All passed.
    pub gates: Judgement,
    /// The commit point.
    pub intent: Stated<Intent>,
    /// The bus's head just after it.
    pub checkpoint: Checkpoint,
    /// What landed, which is what was judged. A bundle from before the merge does not say.
    pub landed: Option<Landed>,
    /// The digest of its header and entries.
    pub sha256: Digest,
}

/// Why a bundle proves nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    /// It is not a bundle as hivebus writes one.
    #[error("the evidence is damaged: {0}")]
    Damaged(String),
    /// It leads to another operator key than those given.
    #[error("the evidence is from a bus with another operator key, {0}")]
    OtherOperator(PublicKey),
    /// Its statements do not allow the merge.
    #[error("the evidence does not allow the merge: {0}")]
    Refused(String),
    /// What landed is not what was judged.
    #[error("what landed is not what was judged: {0}")]
    Differs(String),
}

/// Checks one bundle. It must lead to one of the `operators`.
pub fn verify(bundle: &str, operators: &[PublicKey]) -> Result<Proof, Flaw> {
    Checker::new(operators).check(bundle)
}

/// Checks many bundles on every core. Each core checks an entry that they share only once.
pub fn verify_all(bundles: &[&str], operators: &[PublicKey]) -> Vec<Result<Proof, Flaw>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut checker = Checker::new(operators);
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places.map_while(|at| Some((at, checker.check(bundles.get(at)?)))).collect::<Vec<_>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(bundles.len());
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..cores).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

struct Checker<'a> {
    operators: &'a [PublicKey],
    fold: Participant<Changes>,
    keys: Verifiers,
    shared: HashMap<&'a str, Rc<Checked>>,
}

struct Checked {
    seq: u64,
    at: Time,
    envelope: Verified,
}

impl<'a> Checker<'a> {
    fn new(operators: &'a [PublicKey]) -> Self {
        let (keys, shared) = Default::default();
        Self { operators, fold: Changes::participant(), keys, shared }
    }

    fn check(&mut self, bundle: &'a str) -> Result<Proof, Flaw> {
        if bundle.ends_with("\r\n") {
            return Err(damaged("its line ends were changed to CRLF; change them back to LF"));
        }
        let (rest, landed) =
            last_line(bundle, LANDED).map_or((bundle, None), |(a, b)| (a, Some(b)));
        let (body, seal) = last_line(rest, SEAL).ok_or_else(|| damaged("it has no seal"))?;
        let mut lines = body.lines();
        let Header { evidence, change: id, checkpoint } =
            serde_json::from_str(lines.next().unwrap_or_default()).map_err(damaged)?;
        if evidence != FORMAT {
            return Err(damaged(format!("its format is {evidence}; a newer hivebus may read it")));
        }
        let (machine, last) = self.replay(lines, &id)?;
        let sealer = last.envelope.signer();
        let seal = self.trailer(seal, sealer, &id)?;
        let Artifact { name, sha256, .. } = seal.payload().map_err(damaged)?;
        if name != ARTIFACT || sha256 != Digest::of(body.as_bytes()) {
            return Err(damaged("it is not what the forge bridge sealed"));
        }
        let key_of = |name| machine.registry().key_of(name).ok_or_else(|| damaged("no charter"));
        if !self.operators.contains(&key_of(OPERATOR)?) {
            return Err(Flaw::OtherOperator(key_of(OPERATOR)?));
        }
        if checkpoint.seq < last.seq || !checkpoint.is_signed_by(&key_of(BUS)?) {
            return Err(damaged("the bus signed no checkpoint that covers it"));
        }
        let unproposed = || Flaw::Refused("no relay proposed the change".into());
        let change = machine.state.get(&id).ok_or_else(unproposed)?;
        let gates = machine.state.judge(change);
        let Some(intent) = change.intent.clone().filter(|intent| intent.seq == last.seq) else {
            let unordered =
                "it does not end in the forge's intent to land what was ordered and checked";
            return Err(Flaw::Refused(if gates.passes() {
                unordered.into()
            } else {
                gates.to_string()
            }));
        };
        let landed = landed.map(|text| self.trailer(text, sealer, &id)?.payload().map_err(damaged));
        let landed = landed.transpose()?;
        landed.iter().try_for_each(|landed| compare(landed, &intent))?;
        Ok(Proof {
            proposed: change.proposed.what.clone(),
            gates,
            intent,
            checkpoint,
            landed,
            sha256,
        })
    }

    /// The state after these entries, and the last of them.
    fn replay(
        &mut self,
        lines: impl Iterator<Item = &'a str>,
        change: &str,
    ) -> Result<(Machine<Changes>, Rc<Checked>), Flaw> {
        let (mut machine, mut last) = (Machine::new(""), None::<Rc<Checked>>);
        for line in lines {
            let entry = match self.shared.get(line) {
                Some(entry) => entry.clone(),
                None => self.entry(line, change)?,
            };
            if last.as_ref().is_some_and(|last| last.seq >= entry.seq) {
                return Err(damaged(format!("entry {} is out of order", entry.seq)));
            }
            machine.step_verified(&self.fold, &entry.envelope, entry.seq, entry.at);
            last = Some(entry);
        }
        Ok((machine, last.ok_or_else(|| damaged("it holds no entries"))?))
    }

    fn entry(&mut self, line: &'a str, change: &str) -> Result<Rc<Checked>, Flaw> {
        let Line { seq, at, key, envelope } = serde_json::from_str(line).map_err(damaged)?;
        let envelope = Verified::from_text(envelope.text(), &self.keys.of(key).map_err(damaged)?);
        let envelope = envelope.map_err(|error| damaged(format!("entry {seq}: {error}")))?;
        let entry = Rc::new(Checked { seq, at, envelope });
        if entry.envelope.thread_id != change {
            self.shared.insert(line, entry.clone());
        }
        Ok(entry)
    }

    /// No digest covers these lines, so they must be spelled exactly as they were signed.
    fn trailer(&mut self, text: &str, key: PublicKey, change: &str) -> Result<Verified, Flaw> {
        let envelope =
            Verified::from_text(text, &self.keys.of(key).map_err(damaged)?).map_err(damaged)?;
        let known = [Artifact::TYPE, Landed::TYPE].contains(&&*envelope.kind);
        let exact = known && envelope.text().text() == text && envelope.thread_id == change;
        exact
            .then_some(envelope)
            .ok_or_else(|| damaged("its last lines are not as they were signed"))
    }
}

/// What comes before the last line, and the value in it, if that line starts with `label`.
fn last_line<'a>(text: &'a str, label: &str) -> Option<(&'a str, &'a str)> {
    let text = text.strip_suffix("}\n")?;
    let (before, line) = text.split_at(text.rfind('\n')? + 1);
    Some((before, line.strip_prefix(label)?))
}

fn compare(landed: &Landed, intent: &Intent) -> Result<(), Flaw> {
    let difference = match &landed.discrepancy {
        Some(discrepancy) => discrepancy.clone(),
        None if landed.subject != intent.subject => "another head landed".into(),
        None if landed.target != intent.subject.target => format!("it landed on {}", landed.target),
        None if landed.tree != intent.tree => format!("its tree is {}", landed.tree),
        None => return Ok(()),
    };
    Err(Flaw::Differs(difference))
}

fn damaged(problem: impl ToString) -> Flaw {
    Flaw::Damaged(problem.to_string())
}

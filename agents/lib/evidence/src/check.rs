//! Verifies the bundles in a file, or the notes on a repository's commits.

use hivebus_checkout::log::{self, Logged};
use hivebus_checkout::{Error, Location, objects_of};
use hivebus_contracts::forge::NOTES;
use hivebus_protocol::{Digest, PublicKey};
use hivebus_rules::evidence::{self, Flaw, Proof};
use serde::Serialize;

/// A bundle or a commit, and what is proven of it.
#[derive(Debug, Serialize)]
pub struct Checked {
    /// The commit's id, or the file's name.
    pub name: String,
    /// The commit's or the change's title.
    pub title: String,
    /// What was found.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// What is proven.
#[derive(Debug, Serialize)]
#[serde(tag = "status", content = "detail", rename_all = "snake_case")]
pub enum Verdict {
    /// It has its own proof.
    Proven(Box<Proof>),
    /// It is an earlier commit of this proven change, which landed as it was.
    PartOf(String),
    /// It has no note.
    Missing,
    /// Its evidence does not hold, for this reason.
    Flawed(String),
}

/// Verifies each bundle in the file called `name`.
pub fn in_text(name: &str, bytes: &[u8], operators: &[PublicKey]) -> Vec<Checked> {
    let text = String::from_utf8_lossy(bytes);
    let results = evidence::verify_all(&evidence::split(&text), operators);
    let several = results.len() > 1;
    let checked = |(n, result): (usize, Result<Proof, Flaw>)| Checked {
        name: if several { format!("{name} #{}", n + 1) } else { name.into() },
        title: result.as_ref().map(|proof| proof.proposed.title.clone()).unwrap_or_default(),
        verdict: result.into(),
    };
    results.into_iter().enumerate().map(checked).collect()
}

/// Verifies the commit that `revision` names, or each one that a range put on its branch.
pub fn in_history(
    clone: &Location,
    revision: &str,
    operators: &[PublicKey],
) -> Result<Vec<Checked>, Error> {
    let commits = log::commits(clone, revision)?;
    let cut_off = if revision.contains("..") { cut_off(clone, &commits)? } else { None };
    let notes = log::notes(clone, NOTES, &commits)?;
    let noted = commits.iter().filter_map(|commit| notes.get(&commit.id));
    let texts: Vec<_> = noted.map(|note| String::from_utf8_lossy(note)).collect();
    let bundles: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
    let mut results = evidence::verify_all(&bundles, operators).into_iter();
    let (mut checked, mut carried) = (Vec::new(), (String::new(), Vec::new()));
    for commit in commits {
        let result = notes.contains_key(&commit.id).then(|| results.next()).flatten();
        let verdict = match result.map(|result| result.and_then(|proof| fit(proof, &commit))) {
            Some(Ok(proof)) => {
                // A fast-forward puts the change's own commits on the branch.
                if proof.intent.subject.head == commit.id {
                    let own = log::commits(clone, &format!("{}..{}", proof.intent.tip, commit.id));
                    carried = (proof.intent.subject.change.clone(), own.unwrap_or_default());
                }
                Verdict::Proven(proof.into())
            }
            _ if carried.1.contains(&commit) => Verdict::PartOf(carried.0.clone()),
            Some(flawed) => flawed.into(),
            None => Verdict::Missing,
        };
        checked.push(Checked { name: commit.id, title: commit.title, verdict });
    }
    checked.extend(cut_off);
    Ok(checked)
}

/// Stands for the commits that a shallow clone lacks, which git leaves out of a range unremarked.
fn cut_off(clone: &Location, range: &[Logged]) -> Result<Option<Checked>, Error> {
    let edges = std::fs::read_to_string(objects_of(clone)?.with_file_name("shallow"));
    let edges = edges.unwrap_or_default();
    let edge = range.iter().find(|commit| edges.lines().any(|edge| edge == commit.id));
    Ok(edge.map(|edge| Checked {
        name: format!("before {:.12}", edge.id),
        title: String::new(),
        verdict: Verdict::Flawed("this clone is shallow; run `git fetch --unshallow`".into()),
    }))
}

/// The proof, if it is this commit's.
fn fit(proof: Proof, commit: &Logged) -> Result<Proof, Flaw> {
    let problem = match &proof.landed {
        None => "its note does not say what landed".into(),
        Some(landed) if landed.commit != commit.id => {
            format!("its note is the proof of another commit, {:.12}", landed.commit)
        }
        Some(landed) if landed.tree != commit.tree => {
            format!("its tree is not {:.12}", landed.tree)
        }
        Some(_) => return Ok(proof),
    };
    Err(Flaw::Differs(problem))
}

impl Checked {
    /// Fails a proven bundle unless its entries are `logged`, a body made afresh from the log.
    pub(crate) fn compare(&mut self, logged: &str) {
        if matches!(&self.verdict, Verdict::Proven(proof) if proof.sha256 != Digest::of(logged.as_bytes()))
        {
            self.verdict =
                Verdict::Flawed("its entries are not those that the bus's log has".into());
        }
    }
}

impl Verdict {
    /// Whether there is proof.
    pub fn holds(&self) -> bool {
        matches!(self, Self::Proven(_) | Self::PartOf(_))
    }
}

impl From<Result<Proof, Flaw>> for Verdict {
    fn from(result: Result<Proof, Flaw>) -> Self {
        result
            .map_or_else(|flaw| Self::Flawed(flaw.to_string()), |proof| Self::Proven(proof.into()))
    }
}

//! Decides whether a signed answer is to this question and about the checkout that was meant.
//!
//! The level comes from what the asker can see for itself, never from what the card offers. If
//! the asker has the checkout, a card that omits its inode is refused, not accepted at less.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::FailureKind::{Expired, Malformed, WeakBinding, WrongCheckout};
use super::{
    ANSWER, Answer, BUILT_IN, CHANGED_FILES, Card, Declined, FILE_PROVENANCE, Failure, Outcome,
    Query, REPO_STATUS, Remote, TrustClass, WORKTREE_STATUS,
};
use crate::{Envelope, Time, Verified};

/// How firmly an answer is tied to a checkout, weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binding {
    /// The question named no checkout.
    #[default]
    Unaddressed,
    /// The card names the path that was asked about. The asker has no checkout there.
    RepoIdOnly,
    /// The card names the asker's own git folder, on a file system without inode numbers.
    GitDirPath,
    /// The card names the asker's own git folder, down to its device and inode.
    GitDirInode,
}

/// Whether an answer's remote URL was compared. A mismatch is a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteCheck {
    /// It is the expected one.
    Match,
    /// The asker had nothing to compare it with.
    Unavailable,
}

/// What the asker requires of an answer. The default requires no particular checkout.
#[derive(Clone, Debug, Default)]
pub struct Expectation {
    /// The absolute path that was asked about.
    pub path: Option<String>,
    /// The same path with no symlink resolved, which is all that it can mean on another machine.
    pub as_given: Option<String>,
    /// The checkout at that path, as the asker finds it after the answer has arrived.
    pub local: Option<LocalCheckout>,
    /// The remote that the card must name.
    pub remote: Option<Remote>,
    /// The weakest binding to accept.
    pub minimum: Binding,
}

/// A checkout on the asker's own machine.
#[derive(Clone, Debug)]
pub struct LocalCheckout {
    /// Its canonical top folder.
    pub root: String,
    /// Its canonical git folder.
    pub git_dir: String,
    /// That folder's device, or 0.
    pub dev: u64,
    /// That folder's inode, or 0.
    pub ino: u64,
    /// When that folder was made, if the file system says.
    pub born: Option<Time>,
}

impl Expectation {
    /// The same for an answerer on another machine, where the asker's own files say nothing.
    #[must_use]
    pub fn elsewhere(&self) -> Self {
        Self { path: self.as_given.clone().or(self.path.clone()), local: None, ..self.clone() }
    }

    /// Judges `answer`, which the caller has verified under the key that it pinned for `from`.
    pub fn check(&self, question: &Envelope, answer: Verified, now: Time) -> Outcome {
        self.try_check(question, answer, now).unwrap_or_else(Outcome::Unverified)
    }

    fn try_check(
        &self,
        question: &Envelope,
        envelope: Verified,
        now: Time,
    ) -> Result<Outcome, Failure> {
        check_route(question, &envelope)?;
        let query: Query =
            question.payload().map_err(|error| Malformed.because(error.to_string()))?;
        let shape: Shape = envelope.payload.parse().unwrap_or_default();
        if shape.unsupported_query_class.is_some() {
            let declined: Declined = parse(&envelope)?;
            return Ok(Outcome::Refused(declined.into(), envelope.into()));
        }
        let has_card = shape.repo_id.is_some() || BUILT_IN.contains(&query.question_type.as_str());
        let card: Option<Card> = has_card.then(|| parse(&envelope)).transpose()?;
        let (binding, remote_check) = match &card {
            Some(card) => {
                check_card(&query, card)?;
                (self.bind(card)?, self.check_remote(card)?)
            }
            None => {
                let unconstrained = self.path.is_none() && self.remote.is_none();
                WeakBinding.unless(unconstrained, || "the answer names no checkout")?;
                (Binding::Unaddressed, RemoteCheck::Unavailable)
            }
        };
        WeakBinding.unless(binding >= self.minimum, || {
            let cause = if self.path.is_none() { "; name the checkout with --repo" } else { "" };
            format!("the answer is bound as {binding}, and {} is required{cause}", self.minimum)
        })?;
        // Only a machine's own clock can date its answers. Others are fresh by arriving in time.
        if binding >= Binding::GitDirPath {
            let ends = [envelope.deadline, card.as_ref().map(|card| card.expires_at)];
            Expired.unless(ends.iter().flatten().all(|end| now <= *end), || "answer is expired")?;
        }
        Ok(Outcome::Answered(Box::new(Answer { envelope, card, binding, remote_check })))
    }

    fn bind(&self, card: &Card) -> Result<Binding, Failure> {
        let Some(path) = &self.path else { return Ok(Binding::Unaddressed) };
        let wrong = |what, got: &dyn fmt::Display, want: &dyn fmt::Display| {
            format!("answer observed wrong {what}: {got} != {want}")
        };
        let Some(local) = &self.local else {
            let named = [&card.repo_id, &card.worktree_root].contains(&path);
            WrongCheckout.unless(named, || wrong("repo", &card.repo_id, path))?;
            return Ok(Binding::RepoIdOnly);
        };
        let inside = Path::new(&card.repo_id).starts_with(&local.root);
        WrongCheckout.unless(inside, || wrong("repo", &card.repo_id, &local.root))?;
        WeakBinding.unless(!card.absolute_git_dir.is_empty(), || "the answer names no git dir")?;
        let same_dir = card.absolute_git_dir == local.git_dir;
        WrongCheckout
            .unless(same_dir, || wrong("git dir", &card.absolute_git_dir, &local.git_dir))?;
        let same_birth = local.born.is_none_or(|born| {
            card.git_dir_born.map_or(card.observed_at >= born, |claimed| claimed == born)
        });
        WrongCheckout.unless(same_birth, || {
            format!("answer observed an earlier clone at {}, which has been replaced", local.root)
        })?;
        if local.dev == 0 || local.ino == 0 {
            return Ok(Binding::GitDirPath);
        }
        WeakBinding.unless(
            card.git_dir_dev != 0 && card.git_dir_ino != 0,
            || "the checkout is on this machine, but the answer leaves out its device and inode",
        )?;
        WrongCheckout.unless(
            (card.git_dir_dev, card.git_dir_ino) == (local.dev, local.ino),
            || {
                let got = format!("{}:{}", card.git_dir_dev, card.git_dir_ino);
                wrong("git dir inode", &got, &format!("{}:{}", local.dev, local.ino))
            },
        )?;
        Ok(Binding::GitDirInode)
    }

    fn check_remote(&self, card: &Card) -> Result<RemoteCheck, Failure> {
        let Some(expected) = &self.remote else { return Ok(RemoteCheck::Unavailable) };
        let signed = Remote::parse(&card.remote);
        WrongCheckout.unless(signed.as_ref() == Some(expected), || {
            let signed = signed.as_ref().map(Remote::to_string).unwrap_or_default();
            format!("answer observed wrong remote: signed remote {signed:?} does not match \"{expected}\"")
        })?;
        Ok(RemoteCheck::Match)
    }
}

/// The keys that tell a refusal, a card and a free-form answer apart.
#[derive(Default, Deserialize)]
struct Shape {
    unsupported_query_class: Option<String>,
    repo_id: Option<String>,
}

fn parse<T: serde::de::DeserializeOwned>(answer: &Envelope) -> Result<T, Failure> {
    answer
        .payload
        .parse()
        .map_err(|error| Malformed.because(format!("bad answer payload: {error}")))
}

fn check_route(question: &Envelope, answer: &Envelope) -> Result<(), Failure> {
    let to = answer.recipients().join(", ");
    for (field, got, want) in [
        ("type", answer.kind.as_str(), ANSWER),
        ("reply_to", &answer.reply_to, &question.message_id),
        ("thread_id", &answer.thread_id, &question.thread_id),
        ("to", &to, &question.from),
    ] {
        Malformed.unless(got == want, || format!("answer {field} = {got:?}, want {want:?}"))?;
    }
    Malformed.unless(question.recipients().contains(&answer.from), || {
        format!("answer from = {:?}, who was not asked", answer.from)
    })
}

fn check_card(query: &Query, card: &Card) -> Result<(), Failure> {
    let (asked, got) = (query.question_type.as_str(), card.question_type.as_str());
    let status = |kind| [REPO_STATUS, WORKTREE_STATUS].contains(&kind);
    let from_tool = card.trust_class == Some(TrustClass::ToolAsserted);
    let rules = [
        (from_tool || !BUILT_IN.contains(&asked), "trust_class must be tool_asserted"),
        (card.trust_class.is_some(), "trust_class is required"),
        (card.read_only, "payload must be read_only"),
        (got == asked || (status(got) && status(asked)), "question_type is not the one asked"),
        (!card.repo_id.is_empty(), "repo_id is required"),
        (card.git_head_sha.is_empty() == card.unborn, "git_head_sha is required"),
        (card.head.full.is_empty() || card.head.full == card.git_head_sha, "head.full differs"),
        (card.observed_at != Time::ZERO, "observed_at is required"),
        (card.expires_at != Time::ZERO, "expires_at is required"),
        (asked != CHANGED_FILES || card.changed_files.is_some(), "changed_files is required"),
        (asked != FILE_PROVENANCE || card.file_provenance.is_some(), "file_provenance is required"),
    ];
    for (holds, problem) in rules {
        Malformed.unless(holds, || format!("{asked} {problem}"))?;
    }
    Expired
        .unless(card.expires_at >= card.observed_at, || format!("{asked} observation is expired"))
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

//! Questions, answers, and the check that binds an answer to the checkout that was asked about.

mod binding;
mod card;
mod overlap;
mod remote;

use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::binding::{Binding, Expectation, LocalCheckout, RemoteCheck};
pub use self::card::{BaseBranch, Card, ChangedFiles, Head, LastCommit, Provenance, TrustClass};
pub use self::overlap::overlaps;
pub use self::remote::Remote;
use crate::{Envelope, EnvelopeError, Json, Payload, PublicKey, Time, Verified, is_default};

/// The type of a question's envelope.
pub const QUERY: &str = "query";
/// The type of an answer's envelope.
pub const ANSWER: &str = "answer";

/// Asks for head, branch and whether anything is uncommitted.
pub const REPO_STATUS: &str = "repo_status";
/// v0's other name for [`REPO_STATUS`].
pub const WORKTREE_STATUS: &str = "canonical_worktree_status";
/// Asks which files are uncommitted or ahead of the base branch.
pub const CHANGED_FILES: &str = "changed_files";
/// Asks for one file's blob id, state and last commit.
pub const FILE_PROVENANCE: &str = "file_provenance";
/// Asks in free words, for a coding agent to answer from what it knows.
pub const DIRECT: &str = "direct";
/// The question types whose answer is always a [`Card`] from a tool.
pub const BUILT_IN: [&str; 4] = [REPO_STATUS, WORKTREE_STATUS, CHANGED_FILES, FILE_PROVENANCE];

/// A question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// The question in words.
    pub question: String,
    /// What kind of answer is wanted.
    pub question_type: String,
    /// Always true: a question never asks for an action.
    pub read_only: bool,
    /// The asker's key, by which v0 answerers check the signature.
    #[serde(skip_serializing_if = "is_default")]
    pub query_public_key: Option<PublicKey>,
    /// The file that [`FILE_PROVENANCE`] is about.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// The branch that [`CHANGED_FILES`] compares with, if not the repository's default.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<String>,
}

impl Payload for Query {
    const TYPE: &'static str = QUERY;
}

impl Query {
    /// Reads the question in `envelope`, refusing one that asks for an action.
    pub fn of(envelope: &Envelope) -> Result<Self, EnvelopeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Forbidden {
            #[serde(deserialize_with = "present")]
            requested_action: bool,
            #[serde(deserialize_with = "present")]
            executable: bool,
        }
        fn present<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
            IgnoredAny::deserialize(value).map(|_| true)
        }

        let mut query: Self = envelope.payload()?;
        query.question_type = query.question_type.trim().into();
        let acts = |keys: Forbidden| keys.requested_action || keys.executable;
        let problem = if query.question_type.is_empty() || query.question.trim().is_empty() {
            "question and question_type are required"
        } else if !query.read_only || envelope.payload.parse().map_or(true, acts) {
            "a question must be read_only and request no action"
        } else {
            return Ok(query);
        };
        Err(EnvelopeError::Invalid(problem.into()))
    }
}

/// An answerer's signed word that it will not answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declined {
    /// The question type, or `repo_status_unavailable` if the checkout could not be read.
    pub unsupported_query_class: String,
    /// The question's type.
    pub question_type: String,
    /// Always true.
    pub read_only: bool,
    /// The answerer's name.
    pub answered_by: String,
    /// When it declined.
    pub observed_at: Time,
    /// Until when that holds.
    pub expires_at: Time,
    /// Makes the payload unique.
    pub nonce: String,
    /// Why, in words.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
}

/// An answer that was signed by the expected key, to this question, about the expected checkout.
///
/// Only [`Expectation::check`] makes one.
#[derive(Clone, Debug)]
pub struct Answer {
    envelope: Verified,
    card: Option<Card>,
    binding: Binding,
    remote_check: RemoteCheck,
}

impl Answer {
    /// The signed envelope, which anyone who knows the key can check again.
    pub fn envelope(&self) -> &Verified {
        &self.envelope
    }

    /// What the answerer observed. Only an [`Binding::Unaddressed`] answer may lack it.
    pub fn card(&self) -> Option<&Card> {
        self.card.as_ref()
    }

    /// How firmly the answer is tied to the checkout that was asked about.
    pub fn binding(&self) -> Binding {
        self.binding
    }

    /// Whether the remote URL was compared.
    pub fn remote_check(&self) -> RemoteCheck {
        self.remote_check
    }
}

/// What came back from one answerer.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// A verified answer.
    Answered(Box<Answer>),
    /// A verified refusal, and the envelope that it came in.
    Refused(Box<Declined>, Box<Verified>),
    /// Something came, and must not be believed.
    Unverified(Failure),
    /// Nothing came in time.
    Silent,
}

/// Why an answer must not be believed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    /// The cause, for programs.
    pub kind: FailureKind,
    /// The cause, for people.
    pub detail: String,
}

/// The cause of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The pinned key did not sign it.
    BadSignature,
    /// The right key signed it, about another checkout.
    WrongCheckout,
    /// It says too little to reach the binding level that is required.
    WeakBinding,
    /// Its own validity had run out.
    Expired,
    /// It is not an answer to this question.
    Malformed,
}

impl FailureKind {
    /// A failure with this cause.
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into() }
    }

    fn unless<T: Into<String>>(
        self,
        holds: bool,
        detail: impl FnOnce() -> T,
    ) -> Result<(), Failure> {
        if holds { Ok(()) } else { Err(self.because(detail())) }
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Envelope {
    /// The envelope in which `from` answers `question` with `payload`, shaped as v0 expects.
    pub fn answer(from: &str, question: &Envelope, payload: Json, now: Time) -> Self {
        let answer = Self::untyped(from, ANSWER, payload, now);
        let mut answer = answer.to([&question.from]).replying_to(question).vouched();
        if question.scope == "targeted" {
            answer.scope.clone_from(&question.scope);
            answer.recipient.clone_from(&question.from);
        }
        answer
    }

    /// Sets the trace as v0 has it on questions and answers.
    #[must_use]
    pub fn vouched(mut self) -> Self {
        self.trace.verified = true;
        self.trace.promotion_status = "passed".into();
        self
    }
}

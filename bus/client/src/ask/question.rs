//! A question, before it is asked.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hivebus_protocol::ask::{Expectation, Query};
use hivebus_protocol::{Envelope, PublicKey, SecretKey, Signed};

use crate::{Error, now};

/// The shortest life of a question. It lets a zero timeout still send something answerable.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// A question and how to ask it.
#[derive(Clone)]
pub struct Question {
    pub(super) query: Query,
    pub(super) to: Vec<String>,
    pub(super) timeout: Duration,
    lasting: bool,
    policy: Policy,
    pub(super) key: Option<PublicKey>,
    pub(super) expectation: Arc<dyn Fn() -> Result<Expectation, String> + Send + Sync>,
}

/// When to stop waiting for answers from several agents. The timeout ends every wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// At the first verified answer.
    First,
    /// When all have responded.
    AllUntilTimeout,
    /// At this many verified answers, or when so many can no longer come.
    Quorum(usize),
}

impl Question {
    /// A question of this type, such as `repo_status`, that waits five seconds for its answers.
    pub fn new(kind: &str) -> Self {
        Self {
            query: Query {
                question: kind.into(),
                question_type: kind.into(),
                read_only: true,
                ..Query::default()
            },
            to: Vec::new(),
            timeout: Duration::from_secs(5),
            lasting: false,
            policy: Policy::AllUntilTimeout,
            key: None,
            expectation: Arc::new(|| Ok(Expectation::default())),
        }
    }

    /// Asks these names.
    #[must_use]
    pub fn to(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.to = names.into_iter().map(Into::into).collect();
        self
    }

    /// Puts the question in words.
    #[must_use]
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.query.question = text.into();
        self
    }

    /// Names the file that `file_provenance` is about.
    #[must_use]
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.query.path = Some(path.into());
        self
    }

    /// Names the branch that `changed_files` compares with.
    #[must_use]
    pub fn base(mut self, branch: impl Into<String>) -> Self {
        self.query.base = Some(branch.into());
        self
    }

    /// Waits this long. The question expires with the wait, unless it is [`lasting`](Self::lasting).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Lets the question outlive the wait. An answer that comes later lands in the asker's mailbox.
    #[must_use]
    pub fn lasting(mut self) -> Self {
        self.lasting = true;
        self
    }

    /// Says when enough have answered.
    #[must_use]
    pub fn collect(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Requires answers to be signed by this key, and leaves the pins out of it.
    #[must_use]
    pub fn signed_by(mut self, key: PublicKey) -> Self {
        self.key = Some(key);
        self
    }

    /// Says which checkout answers must be about.
    ///
    /// It is called as each answer arrives, so that a clone replaced in the meantime is noticed.
    #[must_use]
    pub fn expecting<E: ToString>(
        mut self,
        expectation: impl Fn() -> Result<Expectation, E> + Send + Sync + 'static,
    ) -> Self {
        self.expectation = Arc::new(move || expectation().map_err(|error| error.to_string()));
        self
    }

    /// The question as `from` would send it.
    pub fn sign(&self, from: &str, key: &SecretKey) -> Result<Signed, Error> {
        let query = Query { query_public_key: Some(key.public()), ..self.query.clone() };
        let mut envelope = Envelope::new(from, &query, now()).to(&self.to).vouched();
        if !self.lasting {
            envelope = envelope.expiring_after(self.timeout.max(SHORTEST_LIFE));
        }
        if self.to.len() > 1 {
            envelope.reply_policy = "collect".into();
            envelope.collection_policy = self.policy.to_string();
        }
        Ok(envelope.sign(key)?)
    }

    pub(super) fn is_settled(&self, waiting: usize, answered: usize) -> bool {
        waiting == 0
            || match self.policy {
                Policy::First => answered > 0,
                Policy::AllUntilTimeout => false,
                Policy::Quorum(quorum) => answered >= quorum || answered + waiting < quorum,
            }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::First => "first",
            Self::AllUntilTimeout => "all_until_timeout",
            Self::Quorum(_) => "quorum",
        })
    }
}

impl fmt::Debug for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Question")
            .field("query", &self.query)
            .field("to", &self.to)
            .finish_non_exhaustive()
    }
}

//! What agents and people ask of the relay, and what it answers.
//!
//! A `pr.*` request goes into the change's thread, and an `issue.*` request into a thread of its
//! own. The relay gives each one [`Answer`], in the same thread.
//!
//! `by` names the person whom the signer speaks for. It counts only from a maintainer's key.

use std::fmt;

use hivebus_protocol::PublicKey;
use serde::{Deserialize, Serialize};

use crate::change::Subject;
use crate::commits::Commits;
use crate::is_default;
use crate::policy::Mode;

/// The requests that an agent's own key may send in this mode. A `reviewer` may also give verdicts.
pub fn open_to(mode: Mode, reviewer: bool) -> Vec<String> {
    let ladder = [
        (reviewer, "pr.review"),
        (mode >= Mode::Issues, "issue.*"),
        (mode >= Mode::Prs, "pr.open"),
        (mode >= Mode::Prs, "pr.hold"),
        (mode >= Mode::Merge, "pr.merge"),
    ];
    ladder.into_iter().filter(|(open, _)| *open).map(|(_, kind)| kind.into()).collect()
}

/// What an agent's own key may read: enough for `hivebus pr show`.
pub const AGENT_READS: &[&str] = &["fleet.*", "pr.*", "issue.*", "change.*", "forge.*"];

/// Letters in a title. Forges take no more.
pub const TITLE_LETTERS: usize = 255;

/// Bytes in a description, comment or review. GitHub takes 65,536, and attribution needs room.
pub const TEXT_BYTES: usize = 60_000;

/// The least start that makes two titles one. A shorter, such as "fix the test", says too little.
const STEM_WORDS: usize = 3;
const STEM_BYTES: usize = 20;

/// Who signed something, and for whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    /// The signer's name on the bus.
    pub name: String,
    /// Its key.
    pub key: PublicKey,
    /// The policy's agent that it acted for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// The person whom it spoke for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// Whether it was a maintainer, and so a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintainer: bool,
}

/// Proposes a change, or gives an open one a new head, target or description.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Open {
    /// The repository, as the policy names it.
    pub repo: String,
    /// The branch to land on. Without it, the repository's. Only a maintainer may name another.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// The commits. A task's guest gives none: its change opens when its turn ends.
    pub commits: Option<Commits>,
    /// One line.
    pub title: String,
    /// The description. Only a pull request from the forge may have none.
    pub body: String,
    /// The number of the pull request that this is. Only the forge bridge may give one.
    #[serde(skip_serializing_if = "is_default")]
    pub pull: Option<u64>,
    /// The author's login.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// A reviewer's verdict. It replaces the same reviewer's earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// What was reviewed.
    pub subject: Subject,
    /// The verdict.
    pub verdict: Opinion,
    /// The reasons, or what to change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
    /// The person whom the signer speaks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// What a reviewer makes of a change, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opinion {
    /// It may merge.
    Approve,
    /// It goes back to its author.
    RequestChanges,
    /// A person has to judge it.
    NeedsHuman,
    /// It should be closed.
    Reject,
}

macro_rules! about_a_subject {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            /// What the requester saw. If the change has moved on, the request is refused.
            pub subject: Subject,
            /// The person whom the signer speaks for.
            #[serde(default, skip_serializing_if = "is_default")]
            pub by: Option<String>,
        }
    )*};
}

about_a_subject! {
    /// Asks for the change to be merged once every gate passes.
    Merge,
    /// A maintainer approves the change and asks for its merge. It is also their review, unless they
    /// wrote the change. It lifts neither a flag nor a hold.
    Approve,
    /// A maintainer accepts what the sentinel flagged or could not scan.
    Lift,
    /// Ends the requester's own hold, or for a maintainer every hold.
    Release,
}

/// Stops the change from merging, whatever head it has or gets, until it is released.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    /// Why, for people.
    pub reason: String,
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Gives the change up. A maintainer may, and its author.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Close {
    /// Why, for people.
    pub reason: String,
    /// The person whom the signer speaks for.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

/// Opens an issue, unless one with the [`same_title`] is open. Without a forge it is a work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenIssue {
    /// The repository, as the policy names it.
    pub repo: String,
    /// One line.
    pub title: String,
    /// What is wrong.
    pub body: String,
}

/// Comments on an issue, or without a forge on a work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// The repository, as the policy names it.
    pub repo: String,
    /// Its number there.
    pub number: u64,
    /// The comment.
    pub body: String,
}

/// What became of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The request's entry.
    pub request: u64,
    /// Whether it took effect.
    pub outcome: Outcome,
    /// What happened or why not, for people.
    pub text: String,
    /// The number of the issue or work order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number: Option<u64>,
}

/// Whether a request took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It did.
    Done,
    /// It did not, and sending it again would not help.
    Refused,
    /// The merge had passed its commit point.
    TooLate,
}

payloads! {
    Open = "pr.open",
    Review = "pr.review",
    Merge = "pr.merge",
    Hold = "pr.hold",
    Release = "pr.release",
    Approve = "pr.approve",
    Lift = "pr.lift",
    Close = "pr.close",
    OpenIssue = "issue.open",
    Comment = "issue.comment",
    Answer = "change.answer" by RELAY,
}

/// Whether two titles name one issue: the same words, or one going on from a long start of the other.
pub fn same_title(one: &str, other: &str) -> bool {
    let words = |title| words_of(title).map(str::to_lowercase).collect::<Vec<_>>();
    let mut pair = [words(one), words(other)];
    pair.sort_by_key(Vec::len);
    let [short, long] = pair;
    let telling = short.len() >= STEM_WORDS && short.join(" ").len() >= STEM_BYTES;
    one == other || (!short.is_empty() && short == long) || (telling && long.starts_with(&short))
}

/// The first words of `title`, if it has any. Whatever has the [`same_title`] starts with them.
pub fn title_stem(title: &str) -> Option<String> {
    let stem = words_of(title).take(STEM_WORDS).collect::<Vec<_>>().join(" ");
    (!stem.is_empty()).then_some(stem)
}

fn words_of(title: &str) -> impl Iterator<Item = &str> {
    title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

impl Party {
    /// Whether both are one agent, or one person behind one key.
    pub fn is(&self, other: &Self) -> bool {
        match &self.agent {
            Some(_) => self.agent == other.agent,
            None => (self.key, &self.by) == (other.key, &other.by),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.by, &self.agent) {
            (Some(person), _) => write!(f, "{person} (through {})", self.name),
            (None, agent) => f.write_str(agent.as_ref().unwrap_or(&self.name)),
        }
    }
}

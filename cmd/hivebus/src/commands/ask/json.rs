//! What `ask` prints for programs. For one recipient, the fields are v0's and in v0's order.

use hivebus_client::{Policy, Respondent};
use hivebus_protocol::ask::{Binding, FailureKind, Outcome, RemoteCheck};
use hivebus_protocol::{Envelope, PublicKey, Signed};
use serde::Serialize;

use super::Exchange;
use crate::commands::is_default;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Report<'a> {
    One(Box<One<'a>>),
    Many(Many<'a>),
}

#[derive(Default, Serialize)]
pub(super) struct One<'a> {
    delivered: bool,
    recipient: String,
    query_message_id: &'a str,
    answers: usize,
    response_status: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    verification_error: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    verification_failure: Option<FailureKind>,
    #[serde(skip_serializing_if = "is_default")]
    refusal_reason: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    returned_reason: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    binding_level: Option<Binding>,
    #[serde(skip_serializing_if = "is_default")]
    remote_check: Option<RemoteCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<&'a Signed>,
    /// Empty unless it verified.
    answer: Envelope,
    #[serde(skip_serializing_if = "is_default")]
    query_public_key: Option<PublicKey>,
    answer_public_key: String,
    #[serde(skip_serializing_if = "is_default")]
    deferred_followups: Option<[&'static str; 3]>,
}

#[derive(Serialize)]
pub(super) struct Many<'a> {
    collection_policy: String,
    #[serde(skip_serializing_if = "is_default")]
    quorum: Option<usize>,
    /// Whether as many answered as the policy wanted.
    satisfied: bool,
    answers: usize,
    query: Option<&'a Signed>,
    query_public_key: PublicKey,
    results: Vec<One<'a>>,
    overlaps: Vec<Overlap<'a>>,
}

#[derive(Serialize)]
struct Overlap<'a> {
    path: &'a str,
    agents: Vec<&'a str>,
}

impl<'a> Report<'a> {
    pub(super) fn of(exchange: &'a Exchange) -> Self {
        let Exchange { question, asker, respondents, policy, .. } = exchange;
        let results = respondents
            .iter()
            .map(|respondent| One::of(respondent, question.as_ref().filter(|_| exchange.sent)));
        let (mut results, answers) = (results.collect::<Vec<_>>(), exchange.answers().count());
        let Some(policy) = *policy else {
            return Self::One(
                results.pop().unwrap_or_default().with_question(question.as_ref(), *asker).into(),
            );
        };
        let (quorum, wanted) = match policy {
            Policy::First => (None, 1),
            Policy::AllUntilTimeout => (None, respondents.len()),
            Policy::Quorum(quorum) => (Some(quorum), quorum),
        };
        Self::Many(Many {
            collection_policy: policy.to_string(),
            quorum,
            satisfied: answers >= wanted,
            answers,
            query: question.as_ref(),
            query_public_key: *asker,
            results,
            overlaps: exchange
                .overlaps()
                .into_iter()
                .map(|(path, agents)| Overlap { path, agents })
                .collect(),
        })
    }
}

impl<'a> One<'a> {
    fn of(respondent: &'a Respondent, question: Option<&'a Signed>) -> Self {
        let question = question.filter(|question| question.to.contains(&respondent.name));
        let mut one = Self {
            delivered: question.is_some() && respondent.returned.is_none(),
            returned_reason: respondent.returned.as_deref(),
            recipient: respondent.name.clone(),
            query_message_id: question.map_or("", |question| &question.message_id),
            response_status: status(&respondent.outcome),
            answer_public_key: respondent.key.map(|key| key.to_string()).unwrap_or_default(),
            ..Self::default()
        };
        match &respondent.outcome {
            Outcome::Answered(answer) => {
                (one.answers, one.answer) = (1, Envelope::clone(answer.envelope()));
                (one.binding_level, one.remote_check) =
                    (Some(answer.binding()), Some(answer.remote_check()));
            }
            Outcome::Refused(declined, envelope) => {
                (one.refusal_reason, one.answer) = (&declined.reason, Envelope::clone(envelope));
            }
            Outcome::Unverified(failure) => {
                (one.verification_error, one.verification_failure) =
                    (&failure.detail, Some(failure.kind));
            }
            Outcome::Silent => {}
        }
        one
    }

    fn with_question(self, query: Option<&'a Signed>, asker: PublicKey) -> Self {
        let deferred_followups = Some(["broadcast-query", "offband-query", "answer-caching"]);
        Self { query, query_public_key: Some(asker), deferred_followups, ..self }
    }
}

/// The report for `--offline`.
pub(super) fn unsent(question: &Signed, asker: PublicKey) -> One<'_> {
    let (recipient, query_message_id) = (question.to.join(","), question.message_id.as_str());
    let one = One {
        recipient,
        query_message_id,
        response_status: status(&Outcome::Silent),
        ..One::default()
    };
    one.with_question(Some(question), asker)
}

pub(super) fn status(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Answered(_) => "answered",
        Outcome::Refused(..) => "refused",
        Outcome::Unverified(_) => "unverified",
        Outcome::Silent => "no_answer",
    }
}

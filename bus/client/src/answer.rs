//! The answer loop.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hivebus_protocol::ask::{Declined, Query};
use hivebus_protocol::frame::Terms;
use hivebus_protocol::{Entry, Envelope, EnvelopeError, Json, Verified, Verifiers, token};
use serde::Serialize;
use tokio::task::JoinSet;

use crate::{Client, Error, now};

/// Questions in hand before the loop stops taking more. Slow ones then cannot exhaust memory.
const QUESTIONS_AT_ONCE: usize = 1024;

/// A question whose signature holds and that asks for no action.
#[derive(Clone, Debug)]
pub struct Asked {
    /// The question.
    pub query: Query,
    /// The envelope that it came in.
    pub envelope: Verified,
}

/// What to say to a question.
#[derive(Clone, Debug)]
pub enum Response {
    /// An answer, usually a [`Card`](hivebus_protocol::ask::Card).
    Answer(Json),
    /// A refusal.
    Refusal {
        /// The cause, for programs. For a question that is not supported, it is the question's type.
        class: String,
        /// The cause, for people.
        reason: String,
    },
    /// Nothing yet. The question stays unread, for [`Client::questions`] and [`Client::respond`].
    Later,
}

impl Response {
    /// Answers with this payload.
    pub fn answer(payload: &impl Serialize) -> Self {
        Self::Answer(Json::of(payload))
    }

    /// Refuses.
    pub fn refusal(class: impl Into<String>, reason: impl ToString) -> Self {
        Self::Refusal { class: class.into(), reason: reason.to_string() }
    }
}

impl Client {
    /// Answers every question to this name with `respond`, until the bus shuts the name out.
    ///
    /// Questions are answered concurrently, and each answer is valid for `ttl`. A malformed
    /// question is refused without `respond` seeing it.
    pub async fn answer<F>(
        &self,
        ttl: Duration,
        respond: impl Fn(Asked) -> F + Send + Sync + 'static,
    ) -> Result<Infallible, Error>
    where
        F: Future<Output = Response> + Send,
    {
        let respond = Arc::new(respond);
        let mut questions = self.questions();
        let mut keys = Verifiers::default();
        let mut in_hand = HashSet::new();
        let mut tasks = JoinSet::new();
        loop {
            let mut arriving = std::pin::pin!(questions.wait_unchecked());
            let entries = loop {
                tokio::select! {
                    entries = &mut arriving, if tasks.len() < QUESTIONS_AT_ONCE => break entries?,
                    Some(done) = tasks.join_next() => match done {
                        Ok(digest) => _ = in_hand.remove(&digest),
                        Err(panic) => tracing::error!("a question went unanswered: {panic}"),
                    },
                }
            };
            // After a reconnection the bus offers again what has no answer yet.
            for entry in entries.into_iter().filter(|entry| in_hand.insert(entry.digest)) {
                let envelope = verify(&entry, &mut keys);
                let (client, respond) = (self.clone(), respond.clone());
                tasks.spawn(async move {
                    if let Err(error) = client.handle(envelope, ttl, &*respond).await {
                        tracing::warn!("refused message_id={} reason={error}", entry.route.id);
                        _ = client.ack([&*entry]).await;
                    }
                    entry.digest
                });
            }
        }
    }

    /// Sends the response to a question, which is also its acknowledgement. It is valid for `ttl`,
    /// or with `None` waits in the asker's mailbox for as long as it takes.
    pub async fn respond(
        &self,
        question: &Envelope,
        response: Response,
        ttl: Option<Duration>,
    ) -> Result<(), Error> {
        let kind = question.payload().map(|query: Query| query.question_type).unwrap_or_default();
        let (id, now) = (&question.message_id, now());
        let (payload, refused) = match response {
            Response::Later => return Ok(()),
            Response::Answer(payload) => (payload, None),
            Response::Refusal { class, reason } => {
                let declined = Declined {
                    unsupported_query_class: class,
                    question_type: kind.clone(),
                    read_only: true,
                    answered_by: self.name().into(),
                    observed_at: now,
                    expires_at: now + ttl.unwrap_or(Duration::MAX),
                    nonce: token(),
                    reason,
                };
                (Json::of(&declined), Some("unsupported_query_class"))
            }
        };
        let mut answer = Envelope::answer(self.name(), question, payload, now);
        answer.deadline = ttl.map(|ttl| now + ttl);
        let sent = self.sign_and_send(&answer, &Terms { queue: true, ..Terms::default() }).await?;
        match refused {
            Some(reason) => tracing::info!("refused message_id={id} query_id={id} reason={reason}"),
            None => {
                tracing::info!("answered query_id={id} question_type={kind} answer_id={}", sent.id)
            }
        }
        Ok(())
    }

    async fn handle<F: Future<Output = Response>>(
        &self,
        question: Result<Verified, EnvelopeError>,
        ttl: Duration,
        respond: &impl Fn(Asked) -> F,
    ) -> Result<(), Error> {
        let question = question?;
        let response = match Query::of(&question) {
            Ok(query) => respond(Asked { query, envelope: question.clone() }).await,
            Err(malformed) => Response::refusal("malformed_query", malformed),
        };
        match self.respond(&question, response, Some(ttl)).await {
            Err(Error::Envelope(unsendable)) => {
                self.respond(
                    &question,
                    Response::refusal("answer_unsendable", unsendable),
                    Some(ttl),
                )
                .await
            }
            sent => sent,
        }
    }
}

/// Askers are not pinned: anyone on the bus may ask, and the answer does not depend on who did.
fn verify(entry: &Entry, keys: &mut Verifiers) -> Result<Verified, EnvelopeError> {
    let key = entry.origin.key().ok_or(EnvelopeError::Unsigned)?;
    entry.verify_with(&keys.of(key)?)
}

//! What can be done in one thread.

use std::time::Duration;

use hivebus_client::{Client, Error, now};
use hivebus_contracts::case::{
    Actor, Diagnosis, Event, Moved, Posted, Promotion, Proof, Proposal, Status, Verification,
    WorkOrderRef,
};
use hivebus_protocol::frame::Receipt;
use hivebus_protocol::{Code, Envelope, Json, Payload};
use hivebus_rules::{Capsule, Case, Proposed, Query, kind};
use serde::Serialize;

use crate::{History, Threads, Watch};

/// One thread.
#[derive(Clone, Debug)]
pub struct Thread {
    pub(crate) threads: Threads,
    pub(crate) id: String,
}

impl Thread {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it stands, on the bus's word. This costs the same however long the thread is.
    pub async fn case(&self) -> Result<Case, Error> {
        self.threads.ask(Query::Case(self.id.clone())).await
    }

    /// All of its records, each checked here, and what they add up to.
    pub async fn history(&self) -> Result<History, Error> {
        self.watch(0).await?.history().await
    }

    /// Follows it from after entry `after`. An unknown thread is an error.
    pub async fn watch(&self, after: u64) -> Result<Watch, Error> {
        let opened = self.case().await?.opened;
        Ok(Watch::new(self.client(), Some(&self.id), after.max(opened.saturating_sub(1))))
    }

    /// Its recovery capsule, from the log alone.
    pub async fn recover(&self) -> Result<Capsule, Error> {
        let History { case, records } = self.history().await?;
        Ok(Capsule::new(&case, &records, now())?)
    }

    /// A new message from this client in the thread. Change what you need, then [`post`](Self::post) it.
    pub fn message(&self, kind: &str, payload: &impl Serialize) -> Envelope {
        let mut message = Envelope::untyped(self.client().name(), kind, Json::of(payload), now());
        message.trace.correlation_id.clone_from(&self.id);
        message.in_thread(&self.id)
    }

    /// Adds a message. A [`kind::TASK`] goes to the workers in `to`, else to its `capability`, else to any.
    pub async fn post(&self, envelope: Envelope) -> Result<Receipt, Error> {
        self.submit(&Posted { envelope, work: None }).await
    }

    /// Calls off a task, and ends any lease on it.
    pub async fn cancel_task(&self, task: &str) -> Result<Receipt, Error> {
        self.post(Envelope { reply_to: task.into(), ..self.message(kind::CANCEL, &()) }).await
    }

    /// Asks for a clarification, and returns its message's id.
    ///
    /// It shuts the gate until it is answered, or `patience` has passed.
    pub async fn clarify(&self, question: &str, patience: Duration) -> Result<String, Error> {
        let message = self.message(kind::QUESTION, &said("question", question)?);
        let id = message.message_id.clone();
        self.post(message.expiring_after(patience)).await.map(|_| id)
    }

    /// Answers the thread's unanswered clarification.
    pub async fn answer(&self, answer: &str) -> Result<Receipt, Error> {
        let question = self.case().await?.question;
        let question = question
            .ok_or_else(|| Code::Conflict.because("the thread has no open clarification"))?;
        let message = self.message(kind::ANSWER, &said("answer", answer)?).to([question.from]);
        self.post(Envelope { reply_to: question.message_id, ..message }).await
    }

    /// Puts a diagnosis forward. Its evidence must be in the thread.
    pub async fn diagnose(&self, diagnosis: Diagnosis) -> Result<Proposed, Error> {
        let (client, diagnosis) = (self.client(), Diagnosis { verified: false, ..diagnosis });
        let seq = self.submit(&Proposal { diagnosis: diagnosis.clone() }).await?.seq;
        let author =
            Actor { name: client.name().into(), proof: Proof::Key(client.key()), ..Actor::bus() };
        Ok(Proposed { seq, author, diagnosis })
    }

    /// Signs that these very words hold. It takes the operator, or a verifier who did not write them.
    ///
    /// The thread's latest diagnoses are in [`Case::proposals`].
    pub async fn verify(&self, proposed: &Proposed) -> Result<Receipt, Error> {
        self.submit(&Verification { diagnosis: proposed.seq, sha256: proposed.diagnosis.digest() })
            .await
    }

    /// Asks for a work order for the verified diagnosis. Give the receipt's `seq` to [`outcome`](Self::outcome).
    ///
    /// If the same was asked before, and has not failed, the receipt is that one's and a `duplicate`.
    pub async fn promote(
        &self,
        project: &str,
        optional_sync_targets: Vec<String>,
    ) -> Result<Receipt, Error> {
        let diagnosis = self.case().await?.verdict.map_or(0, |verdict| verdict.proposed.seq);
        self.submit(&Promotion {
            diagnosis,
            workledger_project: project.into(),
            optional_sync_targets,
        })
        .await
    }

    /// Waits for the ledger's reply to the promotion in this entry: its work order, or why there is none.
    pub async fn outcome(&self, promotion: u64) -> Result<Result<WorkOrderRef, String>, Error> {
        let mut watch = self.watch(promotion).await?;
        loop {
            for record in watch.wait().await?.into_iter().filter(|record| record.by.ledger) {
                match record.event {
                    Event::Receipt(own) if own.promotion == promotion => {
                        return Ok(Ok(own.work_order));
                    }
                    Event::Failure(own) if own.promotion == promotion => {
                        return Ok(Err(own.reason));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Changes its status by one legal step. Its opener, a verifier and the operator may.
    pub async fn move_to(&self, status: Status, reason: &str) -> Result<Receipt, Error> {
        self.submit(&Moved { status, reason: reason.into(), updated_at: None }).await
    }

    /// Ends it, as `done` if it was ready for work and otherwise as `cancelled`, and says which.
    ///
    /// Its unfinished tasks are called off. A thread that has ended stays as it is.
    pub async fn close(&self, reason: &str) -> Result<Status, Error> {
        let status = match self.case().await?.thread.status {
            ended if hivebus_rules::status::is_closed(ended) => return Ok(ended),
            Status::ReadyForWorkOrder => Status::Done,
            _ => Status::Cancelled,
        };
        self.move_to(status, reason).await.map(|_| status)
    }

    /// Signs and sends any event of a case.
    pub async fn submit(&self, event: &impl Payload) -> Result<Receipt, Error> {
        self.client().send(self.client().envelope(event).in_thread(&self.id)).await
    }

    pub(crate) fn client(&self) -> &Client {
        self.threads.client()
    }
}

/// The payload `{KEY: TEXT}`.
fn said<'a>(key: &'a str, text: &'a str) -> Result<impl Serialize + 'a, Error> {
    Code::Invalid.unless(!text.trim().is_empty(), || format!("the {key} is empty"))?;
    Ok(std::collections::BTreeMap::from([(key, text)]))
}

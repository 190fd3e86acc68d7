//! Asking: one question to one or many agents, and a verdict on each answer.

mod question;

use std::sync::Arc;
use std::time::Duration;

use hivebus_protocol::ask::{Answer, Expectation, FailureKind, Outcome};
use hivebus_protocol::frame::{Receipt, Request, Terms, Who};
use hivebus_protocol::mail::Undelivered;
use hivebus_protocol::{Code, Entry, Origin, PublicKey, Signed, Verifier, ask};
use tokio::time::{Instant, timeout, timeout_at};

pub use self::question::{Policy, Question};
use crate::client::{receipt, replied};
use crate::link::Pending;
use crate::{Client, Error, now};

/// How long a name may take to appear, since `answer &` and `ask` are often started together.
const ARRIVAL: Duration = Duration::from_secs(1);

/// How long the bus may take to store a question, however short the wait for its answer.
const STORING: Duration = Duration::from_secs(5);

/// What came of a question.
#[derive(Clone, Debug)]
pub struct Report {
    /// The question as it was signed.
    pub question: Signed,
    /// False if it was held back, because a recipient lacks the key that answers must be signed by.
    pub sent: bool,
    /// Everyone who was asked, in the order given.
    pub respondents: Vec<Respondent>,
    /// The answers that are also in the asker's mailbox, as those to a lasting question are.
    /// [`Acknowledge`](Client::ack) them once they have been acted on.
    pub in_mailbox: Vec<Arc<Entry>>,
}

/// One agent that was asked.
#[derive(Clone, Debug)]
pub struct Respondent {
    /// Its name.
    pub name: String,
    /// The key that its answer had to be signed by.
    pub key: Option<PublicKey>,
    /// Whether it was connected when the question was stored.
    pub online: bool,
    /// What came back.
    pub outcome: Outcome,
    /// Why the question came back unread, as the bus says. The outcome is then silence.
    pub returned: Option<String>,
}

impl Client {
    /// Asks, and waits for the answers.
    ///
    /// If a recipient's key differs from its pin, nothing is sent. Silence, a refusal and an
    /// answer that fails its checks are not errors: the report says which it was.
    pub async fn ask(&self, question: Question) -> Result<Report, Error> {
        let patience = question.timeout.max(STORING).saturating_add(ARRIVAL);
        let hung =
            |_| Error::Unreachable(format!("it did not take the question within {patience:?}"));
        let (signed, receipt, replies) =
            match (timeout(patience, self.pose(&question)).await.map_err(hung)?, question.key) {
                (Err(error), Some(key)) if error.code() == Some(Code::KeyChanged) => {
                    return self.withheld(&question, key);
                }
                (posed, _) => posed?,
            };
        let deadline = Instant::now().checked_add(question.timeout);
        let mut report = Report {
            question: signed,
            sent: true,
            respondents: Vec::new(),
            in_mailbox: Vec::new(),
        };
        let mut awaited = Vec::new();
        for recipient in receipt.recipients {
            let key = match (question.key, recipient.key) {
                (Some(key), _) => key.verifier().map_err(hivebus_protocol::EnvelopeError::from)?,
                (None, Some(key)) => self.trust(&recipient.name, key).await?,
                (None, None) => match self.pinned(&recipient.name)? {
                    Some(key) => self.trust(&recipient.name, key).await?,
                    None => return Err(keyless(&recipient.name)),
                },
            };
            awaited.push(Some(key));
            let (name, online) = (recipient.name, recipient.online);
            report.respondents.push(Respondent {
                name,
                key: Some(key.key()),
                online,
                outcome: Outcome::Silent,
                returned: None,
            });
        }
        let collecting =
            self.collect(&question, &mut report, &mut awaited, replies, receipt.machine);
        match deadline {
            Some(deadline) => timeout_at(deadline, collecting).await.unwrap_or(Ok(()))?,
            None => collecting.await?,
        }
        Ok(report)
    }

    fn withheld(&self, question: &Question, key: PublicKey) -> Result<Report, Error> {
        let respondent = |name: &String| {
            let detail =
                format!("the question was not sent: {name} does not have the required key {key}");
            let outcome = Outcome::Unverified(FailureKind::BadSignature.because(detail));
            Respondent {
                name: name.clone(),
                key: Some(key),
                online: false,
                outcome,
                returned: None,
            }
        };
        Ok(Report {
            question: question.sign(self.name(), &self.0.link.session().key)?,
            sent: false,
            respondents: question.to.iter().map(respondent).collect(),
            in_mailbox: Vec::new(),
        })
    }

    /// Sends the question, with the request for its replies in the same write.
    async fn pose(&self, question: &Question) -> Result<(Signed, Receipt, Pending<'_>), Error> {
        let named = !question.to.is_empty() && !question.to.iter().any(|to| to.starts_with('#'));
        Code::Invalid.unless(named, || "a question goes to one or more names, not to a room")?;
        self.vet(&hivebus_protocol::Json::of(&question.query))?;
        let mut expect = match question.key {
            Some(key) => question.to.iter().map(|name| (name.clone(), key)).collect(),
            None => self.pins_of(&question.to)?,
        };
        let mut waited = false;
        loop {
            let session = self.0.link.session();
            let signed = question.sign(self.name(), &session.key)?;
            let sending = self
                .start_send(&signed, Terms { expect: expect.clone(), ..Terms::default() })
                .await;
            let replies = self.replies(&signed, 0).await;
            let error = match receipt(sending).await {
                Ok(receipt) => return Ok((signed, receipt, replies)),
                Err(error) => error,
            };
            match error.code() {
                Some(_) if self.key() != session.key.public() => {}
                Some(Code::KeyChanged) if question.key.is_none() => {
                    expect = self.follow_rotations(expect, error).await?
                }
                Some(Code::UnknownName) if !waited => {
                    waited = true;
                    _ = timeout(ARRIVAL.min(question.timeout), self.arrivals(&question.to)).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn arrivals(&self, names: &[String]) -> Result<(), Error> {
        for name in names {
            self.who(Who::Arrival(name.clone())).await?;
        }
        Ok(())
    }

    async fn replies(&self, question: &Signed, after: u64) -> Pending<'_> {
        self.0.link.start(Request::Replies { id: question.message_id.clone(), after }).await
    }

    /// `awaited` holds the key of each respondent that has yet to give its last word.
    async fn collect<'a>(
        &'a self,
        question: &Question,
        report: &mut Report,
        awaited: &mut [Option<Verifier>],
        mut replies: Pending<'a>,
        machine: Option<String>,
    ) -> Result<(), Error> {
        loop {
            let page = replied!(Page, replies.reply().await?)?;
            let expectation = (question.expectation)().map_err(Error::Checkout)?;
            for entry in page.entries.iter().filter(|entry| entry.route.kind == ask::ANSWER) {
                let mut all = report.respondents.iter_mut().zip(awaited.iter_mut());
                let found = all.find(|(respondent, _)| respondent.name == entry.route.from);
                let Some((respondent, key @ Some(_))) = found else { continue };
                let elsewhere = (entry.route.machine != machine).then(|| expectation.elsewhere());
                let expectation = elsewhere.as_ref().unwrap_or(&expectation);
                respondent.outcome = self.judge(&report.question, entry, key, expectation).await?;
                if !entry.route.mailboxes.is_empty() {
                    report.in_mailbox.push(entry.clone());
                }
                if question.is_settled(awaited.iter().flatten().count(), report.answers().count()) {
                    return Ok(());
                }
            }
            for Undelivered { recipients, detail, .. } in
                page.entries.iter().filter_map(|e| notice(e))
            {
                for (respondent, key) in report.respondents.iter_mut().zip(awaited.iter_mut()) {
                    if recipients.contains(&respondent.name) && key.take().is_some() {
                        respondent.returned = detail.clone().or_else(|| Some("it is gone".into()));
                    }
                }
                if question.is_settled(awaited.iter().flatten().count(), report.answers().count()) {
                    return Ok(());
                }
            }
            replies = self.replies(&report.question, page.cursor.seq).await;
        }
    }

    /// Clears `key` if this entry is its sender's last word.
    async fn judge(
        &self,
        question: &Signed,
        entry: &Entry,
        key: &mut Option<Verifier>,
        expectation: &Expectation,
    ) -> Result<Outcome, Error> {
        let Some(mut expected) = key.take() else { return Ok(Outcome::Silent) };
        // The answerer may have rotated its key since it was asked.
        if let Some(signer) = entry.origin.key().filter(|signer| *signer != expected.key())
            && self.pinned(&entry.route.from)? == Some(expected.key())
            && let Ok(rotated) = self.trust(&entry.route.from, signer).await
        {
            expected = rotated;
        }
        Ok(match entry.verify_with(&expected) {
            Ok(answer) => expectation.check(question, answer, now()),
            Err(error) => {
                // Anyone can speak under a keyless name, so the true answer may still come.
                *key = entry.origin.is_keyless().then_some(expected);
                let detail = format!("answer signature verification failed: {error}");
                Outcome::Unverified(FailureKind::BadSignature.because(detail))
            }
        })
    }
}

/// The bus's notice that a question will not be read, if this entry is one.
fn notice(entry: &Entry) -> Option<Undelivered> {
    matches!(entry.origin, Origin::Bus(_)).then(|| entry.verify().ok()?.payload().ok())?
}

fn keyless(name: &str) -> Error {
    let problem =
        format!("answer public key for agent {name} is not available from bus session record");
    Code::UnknownName.because(format!("{problem}; start `hivebus answer --agent {name}`")).into()
}

impl Report {
    /// The verified answers.
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.respondents.iter().filter_map(|respondent| match &respondent.outcome {
            Outcome::Answered(answer) => Some(&**answer),
            _ => None,
        })
    }

    /// The first verified answer.
    pub fn answer(&self) -> Option<&Answer> {
        self.answers().next()
    }
}

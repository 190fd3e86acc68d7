//! Which checkout an answer must be about, whether it comes in time or late.

use std::path::PathBuf;

use hivebus_client::{Error, Letter};
use hivebus_protocol::ask::{self, Answer, Expectation, Outcome};
use hivebus_protocol::{Code, Verified};

use super::Call;

/// The checkout that a question is about.
pub(super) enum Subject {
    /// It is on this machine. Unless it is `certain`, the folder may be no checkout.
    Here { path: PathBuf, certain: bool },
    /// It is on another machine.
    Elsewhere(String),
    /// The agent has none.
    Nothing,
}

impl Subject {
    /// Looks at the checkout as it is now.
    pub(super) fn expectation(&self) -> Result<Expectation, hivebus_checkout::Error> {
        Ok(match self {
            Self::Here { path, certain } => Some(hivebus_checkout::expect(path)?)
                .filter(|expected| *certain || expected.local.is_some())
                .unwrap_or_default(),
            Self::Elsewhere(path) => {
                Expectation { path: Some(path.clone()), ..Expectation::default() }
            }
            Self::Nothing => Expectation::default(),
        })
    }
}

impl Call<'_> {
    /// `repo`, or else the checkout that `name` is listed with.
    pub(super) async fn subject(
        &self,
        name: &str,
        repo: Option<PathBuf>,
    ) -> Result<Subject, Error> {
        if let Some(path) = repo {
            return Ok(Subject::Here { path, certain: true });
        }
        let agent = self.member.client.agent(name).await?;
        // The bus keeps an offline agent's folder, but not what it answers.
        let certain = agent.presence.answers.iter().any(|kind| kind == ask::REPO_STATUS);
        let (listed, here) = (agent.presence.checkout, self.bus_is_here && agent.machine.is_none());
        Ok(match here {
            _ if listed.is_empty() => Subject::Nothing,
            true if certain || !agent.online => Subject::Here { path: listed.into(), certain },
            false if certain => Subject::Elsewhere(listed),
            _ => Subject::Nothing,
        })
    }

    /// Checks an answer in the mailbox as its asker would have when it arrived. The inner error
    /// says why it fails, and the outer that the bus could not be asked.
    pub(super) async fn check_late(
        &self,
        letter: &Letter,
        answer: &Verified,
    ) -> Result<Result<Box<Answer>, String>, Error> {
        let (client, id) = (&self.member.client, &answer.reply_to);
        let unasked = || Ok(Err("it answers no question of yours".into()));
        let asked = match client.status(id).await {
            Err(error) if error.code() == Some(Code::NotFound) => return unasked(),
            Err(Error::Refused(refusal)) => return Ok(Err(refusal.to_string())),
            status => client.open(status?.entry).await?,
        };
        let Some(question) = asked.proof.ok().filter(|question| question.from == client.name())
        else {
            return unasked();
        };
        let repo = self.agent.memory().repo(id);
        let expected = match self.subject(&answer.from, repo).await.map(|s| s.expectation()) {
            Err(Error::Refused(refusal)) => return Ok(Err(refusal.to_string())),
            Err(error) => return Err(error),
            Ok(Err(error)) => return Ok(Err(error.to_string())),
            Ok(Ok(here)) if letter.entry.route.machine == asked.entry.route.machine => here,
            Ok(Ok(here)) => here.elsewhere(),
        };
        Ok(match expected.check(&question, answer.clone(), letter.entry.at) {
            Outcome::Answered(answer) => Ok(answer),
            Outcome::Unverified(failure) => Err(format!("{}: {}", failure.kind, failure.detail)),
            Outcome::Refused(..) | Outcome::Silent => Err("it is no answer".into()),
        })
    }
}

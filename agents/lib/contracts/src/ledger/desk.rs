//! Reaching the ledger over the bus.

use std::time::Duration;

use hivebus_client::{Client, Error, Question};
use hivebus_protocol::ask::Outcome;
use hivebus_protocol::control::{Charter, Claim, Grant, Release, Revoke, Rotation};
use hivebus_protocol::frame::Who;
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Filter, Json, Payload, Registry, Verifier};

use super::{Cause, Change, Failure, LOOKUP, Lookup, Reply};
use crate::role::LEDGER;

/// How long a lookup may take: a few calls to an outside ledger that is starting cold.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(60);

const NO_LEDGER: &str = "no ledger runs on this bus; start `hivebus serve` without --no-ledger, \
                         or `hivebus ledger serve`, and see what it says";

/// A client's way to whoever keeps the ledger.
#[derive(Clone, Debug)]
pub struct Desk {
    client: Client,
    keeper: String,
    key: Verifier,
}

impl Desk {
    /// Finds the keeper, and checks that the pinned operator gave its key the role.
    ///
    /// The keeper itself is not pinned, since every bus has one of the same name.
    pub async fn find(client: &Client) -> Result<Self, Failure> {
        let keeper = Self::keepers(client).await?.into_iter().next();
        let keeper = keeper.ok_or_else(|| Cause::Unavailable.because(NO_LEDGER))?;
        let orders = Filter::types([Charter::TYPE, Grant::TYPE, Revoke::TYPE, Release::TYPE]);
        let keys = Filter::types([Claim::TYPE, Rotation::TYPE]);
        let mut entries = client.tail(orders, usize::MAX).await?.0;
        entries.extend(
            client.tail(Filter { from: Some(keeper.clone()), ..keys }, usize::MAX).await?.0,
        );
        entries.sort_by_key(|entry| entry.seq);
        let mut registry = Registry::default();
        for entry in entries {
            _ = entry.verify().map(|envelope| registry.advance(&envelope, entry.seq));
        }
        let key = registry.key_of(&keeper).filter(|key| registry.holds(*key, LEDGER));
        let (Some(Ok(key)), Some(operator)) =
            (key.map(|key| key.verifier()), registry.key_of(OPERATOR))
        else {
            return Err(
                Error::Protocol(format!("its log does not make {keeper} the ledger")).into()
            );
        };
        client.trust(OPERATOR, operator).await?;
        Ok(Self { client: client.clone(), keeper, key })
    }

    /// The connected names that hold the role [`LEDGER`]. There should be one.
    pub async fn keepers(client: &Client) -> Result<Vec<String>, Failure> {
        let holders = client.who(Who::Holding(LEDGER.into())).await?.into_iter();
        Ok(holders.filter(|holder| holder.online).map(|keeper| keeper.name).collect())
    }

    /// Reads from the ledger.
    pub async fn look(&self, lookup: &Lookup) -> Result<Reply, Failure> {
        let question =
            Question::new(LOOKUP).text(Json::of(lookup).text()).signed_by(self.key.key());
        let report = self.client.ask(question.to([&self.keeper]).timeout(LOOKUP_PATIENCE)).await?;
        match report.respondents.first().map(|respondent| &respondent.outcome) {
            Some(Outcome::Answered(answer)) => read(&answer.envelope().payload),
            Some(Outcome::Refused(declined, _)) => Err(Cause::Refused.because(&declined.reason)),
            Some(Outcome::Unverified(failure)) => Err(Cause::Refused.because(failure)),
            _ => Err(Cause::Unavailable.because("the ledger did not answer; try again")),
        }
    }

    /// Logs the change, and waits for as long as the ledger takes. Once logged, it is made whether
    /// or not anyone still waits.
    pub async fn change(&self, change: &Change) -> Result<Reply, Failure> {
        let envelope = self.client.envelope(change).to([&self.keeper]);
        let (id, thread) = (envelope.message_id.clone(), Some(envelope.thread_id.clone()));
        let sent = self.client.send(envelope).await?;
        let filter =
            Filter { from: Some(self.keeper.clone()), thread, ..Filter::types([Reply::TYPE]) };
        let mut replies = self.client.follow(filter, sent.seq);
        loop {
            if let Some(entry) = replies.wait().await?.into_iter().find(|e| e.route.reply_to == id)
            {
                return read(&entry.verify_with(&self.key).map_err(Error::from)?.payload);
            }
        }
    }
}

fn read(payload: &Json) -> Result<Reply, Failure> {
    let unreadable = |error| format!("the ledger's reply is not understood ({error}); upgrade");
    let mut reply: Reply = payload.parse().map_err(|e| Cause::Refused.because(unreadable(e)))?;
    reply.failure.take().map_or(Ok(reply), Err)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let cause = if error.is_passing() { Cause::Unavailable } else { Cause::Refused };
        cause.because(error)
    }
}

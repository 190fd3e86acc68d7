//! Reading threads from the log, taking the bus's word for nothing but the order.

use std::collections::VecDeque;
use std::sync::Arc;

use hivebus_client::{Client, Error, Follower};
use hivebus_protocol::control::{self, Charter};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Entry, Filter, Payload, Registry, work};
use hivebus_rules::{Case, Record};

/// Gives a thread's records in log order, each once. They are pushed, and nothing polls.
#[derive(Debug)]
pub struct Watch {
    client: Client,
    events: Follower,
    /// Entries that were read, and are yet to be checked.
    unchecked: Vec<Arc<Entry>>,
    control: Follower,
    /// Changes of names and roles that are later than the last record.
    ahead: VecDeque<Arc<Entry>>,
    registry: Registry,
    /// The charters alone, which must lead to the operator key that the client has pinned.
    charters: Registry,
}

/// A whole thread.
#[derive(Clone, Debug)]
pub struct History {
    /// Where it stands.
    pub case: Case,
    /// Everything that happened in it, oldest first.
    pub records: Vec<Record>,
}

impl Watch {
    pub(crate) fn new(client: &Client, thread: Option<&str>, after: u64) -> Self {
        let filter = Filter { thread: thread.map(Into::into), ..Filter::types([work::JUDGED]) };
        Self {
            client: client.clone(),
            events: client.follow(filter, after),
            unchecked: Vec::new(),
            control: client.follow(Filter::types(control::without_guests()), 0),
            ahead: VecDeque::new(),
            registry: Registry::default(),
            charters: Registry::default(),
        }
    }

    /// The next records that are there now. None means that the head was reached.
    pub async fn read(&mut self) -> Result<Vec<Record>, Error> {
        if self.unchecked.is_empty() {
            self.unchecked = self.events.read().await?;
        }
        self.check().await
    }

    /// The next records, once there is at least one. Cancelling this loses nothing.
    pub async fn wait(&mut self) -> Result<Vec<Record>, Error> {
        if self.unchecked.is_empty() {
            self.unchecked = self.events.wait().await?;
        }
        self.check().await
    }

    pub(crate) async fn history(mut self) -> Result<History, Error> {
        let mut records = Vec::new();
        while let page = self.read().await?
            && !page.is_empty()
        {
            records.extend(page);
        }
        let unopened = || Error::Protocol("the thread does not start with its opening".into());
        let mut case = records.first().and_then(Case::open).ok_or_else(unopened)?;
        records.iter().for_each(|record| _ = case.apply(record));
        Ok(History { case, records })
    }

    async fn check(&mut self) -> Result<Vec<Record>, Error> {
        let last = self.unchecked.last().map_or(0, |entry| entry.seq);
        let latest = self.client.greeting().charter;
        while self.control.cursor() < last || self.charters.charter() != Some(&latest) {
            let entries = self.control.read().await?;
            if entries.is_empty() {
                break;
            }
            for entry in entries.iter().filter(|entry| entry.route.kind == Charter::TYPE) {
                self.charters.advance(&entry.verify()?, entry.seq)?;
            }
            self.ahead.extend(entries);
        }
        let operator = self.charters.key_of(OPERATOR);
        let operator = operator.ok_or_else(|| Error::Protocol("its log has no charter".into()))?;
        self.client.trust(OPERATOR, operator).await?;
        std::mem::take(&mut self.unchecked).iter().map(|entry| self.record(entry)).collect()
    }

    fn record(&mut self, entry: &Entry) -> Result<Record, Error> {
        while let Some(earlier) = self.ahead.pop_front_if(|earlier| earlier.seq < entry.seq) {
            // As in a participant, an entry that its signer was not entitled to counts for nothing.
            _ = earlier.verify().map(|envelope| self.registry.advance(&envelope, earlier.seq));
        }
        let forged = |problem: &dyn std::fmt::Display| {
            Error::Protocol(format!("entry {} cannot be believed: {problem}", entry.seq))
        };
        let envelope = entry.verify().map_err(|error| forged(&error))?;
        self.registry.judge(&envelope, entry.seq).map_err(|refusal| forged(&refusal))?;
        Record::read(&envelope, (entry.seq, entry.at), &self.registry)
            .map_err(|error| forged(&error))
    }
}

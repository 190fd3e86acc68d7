//! What a client can ask the bus about threads.

use hivebus_contracts::case::Actor;
use hivebus_protocol::Json;
use serde::{Deserialize, Serialize};

use crate::{Desk, Outcome};

/// A question for the bus's state. Its answer is the bus's word, where a record is its author's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// The [`Case`](crate::Case) of this thread.
    Case(String),
    /// The [`Listing`](crate::Listing) of the threads that were opened before this entry.
    List(u64),
    /// The [`Task`](crate::Task) in this message.
    Task(String),
    /// The [`Lease`](crate::Lease) with this id.
    Lease(String),
    /// The [`Offer`](crate::Offer) to the asker, which says that it has these capabilities.
    Poll(Vec<String>),
    /// Each [`Capability`](crate::Capability) of this worker.
    Capabilities(String),
}

impl Query {
    /// The answer for `by`. A poll also expires the leases that have run out.
    pub fn answer(&self, desk: &mut Desk<'_>, by: &Actor) -> Outcome<Json> {
        Ok(match self {
            Self::Case(thread) => Json::of(&desk.case(thread)?),
            Self::List(before) => Json::of(&desk.list(*before)?),
            Self::Task(id) => Json::of(&desk.task(id)?),
            Self::Lease(id) => Json::of(&desk.lease(id)?),
            Self::Poll(capabilities) => Json::of(&desk.poll(by, capabilities)?),
            Self::Capabilities(worker) => Json::of(&desk.capabilities(worker)?),
        })
    }
}

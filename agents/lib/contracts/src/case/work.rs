//! A thread's messages, and the leases on its tasks.

use hivebus_protocol::{Envelope, Json, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Adds one of v0's envelopes to the thread: a task, a result, a clarification and so on.
///
/// The entry's signature covers it. Its own `security` and `trace` prove nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    /// The envelope.
    #[serde(deserialize_with = "envelope")]
    pub envelope: Envelope,
    /// Its part in the work on the task that it replies to, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub work: Option<Work>,
}

/// What a message has to do with a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// It is a `task.accepted` that takes the lease, whose id is then the message's.
    Claim {
        /// For how long. Zero is the default.
        seconds: u64,
    },
    /// It is a result or a clarification, and is refused once this lease is over.
    Under(Held),
}

/// Names one holding of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    /// The lease.
    pub lease_id: String,
    /// The entry that granted it, if the worker wants that checked too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: Option<u64>,
}

/// Makes a lease that is still held last this long from now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    /// The lease.
    pub lease: Held,
    /// For how long. Zero is the default.
    pub seconds: u64,
}

/// Gives a task back, for another worker to claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The lease.
    pub lease: Held,
}

/// The bus's record of what became of a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseReceipt {
    /// The lease.
    pub lease_id: String,
    /// Its thread.
    pub thread_id: String,
    /// Its task.
    pub task_message_id: String,
    /// The message that claimed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted_message_id: String,
    /// The message that completed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_message_id: String,
    /// Its holder.
    pub worker_id: String,
    /// What happened.
    pub action: Action,
    /// When.
    #[schemars(with = "String")]
    pub at: Time,
    /// When it ends, while it is held.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub leased_until: Option<Time>,
}

/// What can become of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It was granted.
    Claimed,
    /// It has a new end.
    Renewed,
    /// The task has its final result.
    Completed,
    /// Its time ran out.
    Expired,
    /// Its holder gave the task back.
    Released,
    /// The task was called off.
    Cancelled,
}

/// The operator trusts a worker with a capability that it has been seen to use.
///
/// From then on, tasks for that capability go only to the workers that are trusted with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The worker.
    pub worker_id: String,
    /// The capability.
    pub capability_id: String,
}

fn envelope<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Envelope, D::Error> {
    Envelope::decode(Json::deserialize(from)?.text()).map_err(serde::de::Error::custom)
}
